package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

var _ = Table.Add(rule{
	Code: "deadline-missed", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "Tasks that are held, or that the log tells of, are overdue",
	Check: func(d *diagnose.Diagnosis, report report) {
		const fix = "Abort them, and shrink the work buffer."
		told, now := map[string]bool{}, float64(d.Now.Unix())
		for _, p := range d.Dir.Projects {
			tell := func(counts func(*stock.Task) bool, noun, fix string) {
				var late []string
				oldest := now
				for i := range p.Tasks {
					if t := &p.Tasks[i]; counts(t) && t.Deadline > 0 && t.Deadline < now && !d.Undated {
						late, oldest = append(late, t.Name), min(oldest, t.Deadline)
					}
				}
				if late != nil {
					told[p.URL] = true
					report(finding.Finding{
						Subject: finding.Subject{Project: p.URL}, Tasks: late, Fix: fix,
						Message: fmt.Sprintf("%s: the deadline passed up to %s ago for %s: %s.", p.Title(), words.Span(now-oldest), words.Count(len(late), noun), names(late)),
					})
				}
			}
			tell(func(t *stock.Task) bool { return !t.Computed() }, "task", fix+" Keep one only if it is nearly done and the project takes late results.")
			// A failure has no credit to lose.
			tell(func(t *stock.Task) bool { return t.State == stock.Uploading || t.State == stock.Uploaded }, "finished but unreported task",
				"Do not abort them, as a late result may still get credit. Allow network activity, retry their uploads, and update the project.")
		}
		eachTrouble(d, func(f finding.Finding) {
			if !told[f.Subject.Project] {
				report(f)
			}
		}, eventlog.Overdue, func(_ eventlog.Task, f *finding.Finding) {
			f.Message, f.Fix = fmt.Sprintf("The deadline passed for %s: %s.", words.Count(len(f.Tasks), "task"), names(f.Tasks)), fix
		})
	},
})

// bottleneck is a resource, or a limit on the tasks of a project or app, that tasks have to pass.
type bottleneck struct {
	resource wire.Resource
	project  *stock.Project
	app      string
}

type dueTask struct {
	*stock.Task
	project *stock.Project
}

func dueTasks(d *diagnose.Diagnosis) (due []dueTask) {
	for _, p := range d.Dir.Projects {
		due = slices.Grow(due, len(p.Tasks))
		for i := range p.Tasks {
			if t := &p.Tasks[i]; !t.Computed() && !t.Suspended && !p.Suspended && !p.NonCPUIntensive && t.Deadline > float64(d.Now.Unix()) && !d.Undated {
				due = append(due, dueTask{t, p})
			}
		}
	}
	slices.SortFunc(due, func(a, b dueTask) int { return cmp.Compare(a.Deadline, b.Deadline) })
	return due
}

// lateness has a project's tasks that cannot finish in time, and the seconds and the limit of the worst.
type lateness struct {
	tasks      []string
	needs, has float64
	limit      string
}

// heldTooLong runs the tasks held in order of deadline, with no bottleneck ever idle.
func heldTooLong(d *diagnose.Diagnosis, report report) {
	// The client's estimates are rough, so a near miss is not told.
	const margin = 1.1
	width := map[wire.Resource]float64{wire.CPU: float64(d.UsableCPUs(false))}
	for _, r := range wire.GPUs() {
		width[r] = float64(len(d.CardsOf(r)))
	}
	throttle := max(d.Dir.Preferences.Stock.CPUUsageLimitPct, d.Dir.Preferences.Stock.IdleCPUUsagePct) / 100
	queued, late := map[bottleneck]float64{}, map[*stock.Project]*lateness{}
	for _, t := range dueTasks(d) {
		usage, config := t.Usage(), &t.project.AppConfig.Stock
		r, seconds := usage.Resource(), t.project.Remaining(t.Task)
		if app := t.project.App(t.App); width[r] == 0 || r == wire.CPU && d.Dir.Host.CPUs == 0 || app != nil && app.NonCPUIntensive {
			continue
		}
		seconds /= min(max(cmp.Or(d.Dir.Time.OnFraction, 1)*cmp.Or(d.Dir.Time.ActiveFraction, 1), 0.1), 1)
		// The client's estimates leave out the time for which it throttles a task.
		if r == wire.CPU && throttle > 0 {
			seconds /= min(throttle, 1)
		}
		needs, limit := seconds, ""
		pass := func(b bottleneck, share, width float64, name string) {
			if width > 0 {
				total := queued[b] + seconds*share/width
				if queued[b] = total; total > needs*1.001 {
					needs, limit = total, name
				}
			}
		}
		pass(bottleneck{resource: r}, min(usage.Instances(), width[r]), width[r], "")
		pass(bottleneck{project: t.project}, 1, float64(config.ProjectMaxConcurrent), "project_max_concurrent")
		pass(bottleneck{project: t.project, app: t.App}, 1, float64(config.App(t.App).MaxConcurrent), "max_concurrent")
		if has := t.Deadline - float64(d.Now.Unix()); needs > margin*has {
			l := cmp.Or(late[t.project], &lateness{})
			if late[t.project], l.tasks = l, append(l.tasks, t.Name); needs-has > l.needs-l.has {
				l.needs, l.has, l.limit = needs, has, limit
			}
		}
	}
	for _, p := range d.Dir.Projects {
		if l := late[p]; l != nil {
			report(l.finding(p, throttle))
		}
	}
}

func (l *lateness) finding(p *stock.Project, throttle float64) finding.Finding {
	f := finding.Finding{
		Subject: finding.Subject{Project: p.URL}, Tasks: l.tasks, Fix: "Abort them, so that they go to another host. Then shrink the work buffer, or compute for more of the day.",
		Message: fmt.Sprintf("%s: %s cannot finish in time. The worst needs %s with what is ahead of it, and is due in %s.", p.Title(), words.Count(len(l.tasks), "task"), words.Span(l.needs), words.Span(l.has)),
	}
	if l.limit != "" {
		f.Message += " What holds them back is " + l.limit + " in app_config.xml."
		f.Fix = "Raise the limit with `fetchagent appconfig limit`, or abort them and shrink the work buffer."
	}
	if throttle > 0 && throttle < 1 {
		f.Message += fmt.Sprintf(" By cpu_usage_limit, CPU tasks run %.0f%% of the time.", 100*throttle)
	}
	return f
}

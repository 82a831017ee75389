package rules

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// These rules find tasks that neither fail nor get on.

// unfinished returns what stands of tasks, but for those that the state shows to be over.
func unfinished(d *diagnose.Diagnosis, kind eventlog.Kind) []eventlog.Condition {
	all := within(d, 7*day, d.Standing(kind))
	if all == nil {
		return nil
	}
	computed := map[string]bool{}
	for _, p := range d.Dir.Projects {
		for i := range p.Tasks {
			computed[p.Tasks[i].Name] = p.Tasks[i].Computed()
		}
	}
	return keep(all, func(c eventlog.Condition) bool {
		over, held := computed[c.Args[0]]
		// Old clients name no task, so nothing tells when theirs has finished.
		return !over && (held || !d.Local) && (c.Args[0] != "" || d.Age(c.Line) <= day)
	})
}

func tasksWords(tasks []string) string {
	if tasks == nil {
		return "A task"
	}
	return fmt.Sprintf("%s (%s)", words.Count(len(tasks), "task"), names(tasks))
}

func postponedFor(e *eventlog.Line) float64 {
	seconds, _ := strconv.ParseFloat(e.Args[1], 64)
	return seconds
}

var _ = Table.Add(rule{
	Code: "task-postponed", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "An unfinished task was put off for an hour or more, or 3 times. Needs a log",
	Check: func(d *diagnose.Diagnosis, report report) {
		eachProject(keep(unfinished(d, eventlog.TaskPostponed), func(c eventlog.Condition) bool {
			return len(c.Events) >= failuresToBlame || slices.ContainsFunc(c.Events, func(e *eventlog.Line) bool { return postponedFor(e) >= 3600 })
		}), func(all []eventlog.Condition) {
			last, tasks := latest(all), subjects(all, eventlog.TaskPostponed)
			f := fromLog(d, all, fmt.Sprintf("%s had to be put off, the last for %s. The app's reason: %s. Meanwhile the client may ask for no other work.",
				tasksWords(tasks), words.Span(postponedFor(last.Line)), quoted(cmp.Or(last.Args[2], "none given"))),
				"Cure what the app names; for a virtual machine, run fewer at once and update VirtualBox. Restarting the client tries again at once. If it comes back, abort the tasks.")
			f.Tasks = tasks
			report(f)
		})
	},
})

var _ = Table.Add(rule{
	Code: "task-restarting", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "An unfinished task has exited without finishing 3 times or more. Needs a log",
	Check: func(d *diagnose.Diagnosis, report report) {
		eachProject(keep(unfinished(d, eventlog.TaskRestarted), func(c eventlog.Condition) bool { return len(c.Events) >= failuresToBlame }), func(all []eventlog.Condition) {
			tasks := subjects(all, eventlog.TaskRestarted)
			f := fromLog(d, all, fmt.Sprintf("%s exited without finishing, the last %d times, and went back to a checkpoint each time: %s.",
				tasksWords(tasks), len(latest(all).Events), quoted(latest(all).Event())),
				"Read stderr.txt in the task's slot. Keep virus scanners out of the data directory, set cpu_usage_limit to 100, and update a GPU's driver. If it goes on, abort the task or reset the project.")
			f.Tasks = tasks
			report(f)
		})
	},
})

var _ = Table.Add(rule{
	Code: "memory-short", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "Tasks need more memory than the preferences allow. A log can show it",
	Check: func(d *diagnose.Diagnosis, report report) {
		told := false
		for _, p := range d.Dir.Projects {
			if f := tooBig(d, p); f.Tasks != nil {
				told = true
				report(f)
			}
		}
		// This machine's files are newer than what its client said when it started.
		logged := unfinished(d, eventlog.TaskTooBig)
		if !d.Local {
			logged = append(logged, d.Standing(eventlog.MemoryShort)...)
		}
		if !told {
			eachProject(logged, func(all []eventlog.Condition) {
				report(fromLog(d, all, "Tasks cannot run for lack of memory: "+sayings(all)+".",
					"Raise ram_max_used_busy_pct and ram_max_used_idle_pct with `fetchagent config set`, run fewer tasks at once, or choose a smaller app."))
			})
		}
	},
})

func tooBig(d *diagnose.Diagnosis, p *stock.Project) (f finding.Finding) {
	prefs, total := d.Dir.Preferences.Stock, float64(d.Dir.Host.Memory)
	allowed, need := max(prefs.UsableRAM(total, true), prefs.UsableRAM(total, false)), 0.0
	for i := range p.Tasks {
		t := &p.Tasks[i]
		memory := t.Memory
		if t.Active != nil {
			memory = max(memory, t.Active.Memory)
		}
		if total > 0 && memory > allowed && !t.Computed() {
			f.Tasks, need = append(f.Tasks, t.Name), max(need, memory)
		}
	}
	f.Subject.Project = p.URL
	f.Message = fmt.Sprintf("%s has %s that may need %s, and the preferences allow %s of this computer's %s.",
		p.Title(), words.Count(len(f.Tasks), "task"), words.Size(need), words.Size(allowed), words.Size(total))
	f.Fix = fmt.Sprintf("Raise ram_max_used_idle_pct and ram_max_used_busy_pct to %.0f or more with `fetchagent config set`, or abort the tasks.", math.Ceil(100*need/total))
	if need > total {
		f.Fix = "No value of ram_max_used_idle_pct is enough. Abort the tasks, and choose a smaller app."
	}
	return f
}

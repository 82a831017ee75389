package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// failuresToBlame is how many it takes to rule out chance.
const failuresToBlame = 3

// FailsOnCard is an app that fails on one card and succeeds on another.
var FailsOnCard = Table.Add(rule{
	Code: "app-fails-on-device", Topic: finding.Tasks, Severity: finding.Error, Hides: append(slices.Clone(ofFailures), MemoryTight, Overstated),
	Meaning: "An app's last 3 tasks on a card failed, and on another card 2 or more, and 80%, succeeded. `--fix` excludes it there",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, a := range d.Apps {
			cards := d.Allowed(a)
			good := slices.IndexFunc(cards, func(c *diagnose.Card) bool {
				t := d.Tally(a.Project, a.Name, c)
				return 2*(t.Total-len(t.Failed)) >= failuresToBlame && 5*len(t.Failed) <= t.Total
			})
			for i, c := range cards {
				if t := d.Tally(a.Project, a.Name, c); good >= 0 && i != good && t.Streak >= failuresToBlame {
					f := finding.Finding{
						Subject: ofApp(a, c), Cause: string(diagnose.Failures), Tasks: t.Failed,
						Message: fmt.Sprintf("%s failed %s on the %s%s. It succeeds on the %s.",
							appWords(a.Project, a.Name), diagnose.OfLast(len(t.Failed), t.Total), words.Card(c.Device), lastExit(t), words.Card(cards[good].Device)),
					}
					f.Fix, f.Cure = keepOff(d, a, c, cards[good])
					report(f)
				}
			}
		}
	},
})

func lastExit(t diagnose.Tally) string {
	if t.ExitStatus == 0 {
		return ""
	}
	return ", the last with " + diagnose.ExitWords(t.ExitStatus)
}

// failedApps lists a project's apps that have had a failure. Failures of no known app come last, as "".
func failedApps(d *diagnose.Diagnosis, p *stock.Project) (names []string) {
	for _, run := range d.Runs {
		if run.Project == p.URL && run.Failed && !slices.Contains(names, run.App) {
			names = append(names, run.App)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(b, a) })
	return names
}

var failing = Table.Add(rule{
	Code: "tasks-failing", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "Over 10% of an app's last 20 tasks failed, within a week, and no cause was found. It quotes the line of their output that tells of an error. An error from 3 failures and 25%. " +
		"In a log, those are tasks that left no output or were aborted",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, s := range d.Stories {
			told := false
			for _, app := range failedApps(d, s.Project) {
				// The odd failure is the task's own, and those of no known app count only if there are no others.
				if t := d.Tally(s.Project, app, nil); 10*len(t.Failed) > t.Total && (app != "" || !told) {
					told = true
					reportFailures(d, s, app, t, report)
				}
			}
		}
	},
})

func reportFailures(d *diagnose.Diagnosis, s *diagnose.Story, app string, t diagnose.Tally, report report) {
	f := finding.Finding{
		Subject: finding.Subject{Project: s.Project.URL, App: app}, Cause: string(diagnose.Failures), Tasks: t.Failed,
		Message: fmt.Sprintf("%s failed %s%s. Failures cut the number of tasks that a project sends a day.", appWords(s.Project, app), diagnose.OfLast(len(t.Failed), t.Total), lastExit(t)),
		Fix:     "Read a failed task's output on the project's site. Leave `fetchagent watch` running to learn whether one card is to blame.",
	}
	if n := len(t.Failed); n >= failuresToBlame && 4*n >= t.Total {
		f.Severity = finding.Error
	}
	said, timedOut := "", 0
	for _, logged := range s.Tasks {
		switch {
		case !logged.Failed() || !slices.Contains(t.Failed, logged.Name):
		case logged.Trouble == eventlog.TimeLimit:
			timedOut++
		default:
			f.Lines, said = append(f.Lines, logged.Line), fmt.Sprintf(" The log says %q.", logged.Detail)
		}
	}
	for _, task := range t.Failed {
		if line := errorLine(d.Output(s.Project, task)); line != "" {
			said = fmt.Sprintf(" The output of %s says %s.", task, quoted(line))
			f.Fix = "Search the project's forum for those words, and update the driver if they are a GPU's. `fetchagent watch` learns whether one card is to blame."
			break
		}
	}
	if f.Message += said; overstatedInLog(loggedCards(d)) != nil {
		f.Message, f.Fix = f.Message+" Likely cause: tasks for the better card start on the lesser one.", "Run "+doctorFix+" to keep the app off the lesser card."
	}
	if timedOut < len(t.Failed) { // otherwise time-limit-exceeded has the cause of them all
		report(f)
	}
}

var _ = Table.Add(rule{
	Code: "time-limit-exceeded", Topic: finding.Tasks, Severity: finding.Error,
	Meaning: "Tasks were aborted at the time limit that follows from `flops`. Needs a log",
	Check: func(d *diagnose.Diagnosis, report report) {
		eachTrouble(d, report, eventlog.TimeLimit, func(last eventlog.Task, f *finding.Finding) {
			if i := slices.IndexFunc(d.Runs, func(r history.Run) bool { return r.Task == last.Name && r.Project == f.Subject.Project }); i >= 0 {
				f.Subject.App, f.Cause = d.Runs[i].App, string(diagnose.Failures)
			}
			f.Message = fmt.Sprintf("The client aborted %s at the time limit (%s), which follows from the server's estimate of speed. The log says %q.",
				words.Count(len(f.Tasks), "task"), names(f.Tasks), last.Detail)
			f.Fix = "If the tasks were making progress, flops is far too high: tell the project, and remove any <flops> from app_info.xml. If they hung, update the driver."
		})
	},
})

var _ = Table.Add(rule{
	Code: "task-stuck", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "A task has run 3 times its estimate, and made no progress for one estimate and at least 10 minutes",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, p := range d.Dir.Projects {
			for i := range p.Tasks {
				stuck(d, p, &p.Tasks[i], report)
			}
		}
	},
})

func stuck(d *diagnose.Diagnosis, p *stock.Project, t *stock.Task, report report) {
	const overrun, leastStall = 3, 600
	if app := p.App(t.App); t.Active == nil || t.Computed() || p.NonCPUIntensive || app != nil && app.NonCPUIntensive {
		return
	}
	estimate := p.Estimate(t)
	if elapsed, stalled, card := d.Stall(p, t); estimate > 0 && elapsed > overrun*estimate && stalled > max(estimate, leastStall) {
		f := finding.Finding{
			Subject: finding.Subject{Project: p.URL, App: t.App, Task: t.Name}, Cause: string(diagnose.NoGain),
			Message: fmt.Sprintf("Task %s of %s has run %s against an estimate of %s, and made no progress in the last %s.",
				t.Name, appWords(p, t.App), words.Span(elapsed), words.Span(estimate), words.Span(stalled)),
			Fix: "Suspend and resume it in the Manager. If that does not move it, abort it.",
		}
		if card != nil {
			f.Subject.Device = card.ID
		}
		report(f)
	}
}

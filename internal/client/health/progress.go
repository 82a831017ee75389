package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Progress tells what keeps tasks from advancing.
var Progress finding.Table[*api.Snapshot]

const (
	hour = 3600
	// A fault of a server, or an application's own wait, is told once it has lasted so long.
	transferPatience, taskPatience, reportPatience = hour / 6, hour, 3 * hour
)

// trouble is some tasks or files of a project that are held up for one kind of cause.
type trouble struct {
	names []string
	api.Setback
}

func (t *trouble) add(name string, s *api.Setback) {
	if t.names = append(t.names, name); len(t.names) == 1 || s.Since < t.Since {
		t.Setback = *s
	}
}

func heldUp(s *api.Snapshot, p *api.Project, counts func(*api.Task) bool) (t trouble) {
	for i := range s.Tasks {
		if task := &s.Tasks[i]; task.Setback != nil && task.Project == p.URL && counts(task) {
			t.add(task.Name, task.Setback)
		}
	}
	return t
}

func hostTrouble(code finding.Code, kind api.FaultKind, topic finding.Topic, meaning, fix string) finding.Rule[*api.Snapshot] {
	return finding.Rule[*api.Snapshot]{
		Code: code, Topic: topic, Severity: finding.Warning, Meaning: meaning,
		Check: func(s *api.Snapshot, report report) {
			for _, f := range s.Faults {
				if f.Kind == kind {
					report(finding.Finding{Message: f.Text, Fix: fix})
				}
			}
		},
	}
}

var (
	_ = Progress.Add(hostTrouble("config-unread", api.BadConfiguration, finding.Files,
		"A configuration file has a fault, so that some or all of it is not obeyed",
		"Mend the file; then send `run` a SIGHUP, or restart it."))
	_ = Progress.Add(hostTrouble("state-damaged", api.DamagedRecord, finding.Client,
		"A record of `state.db` could not be read. The others are in use",
		"Nothing more need be done for this record. Check the disk and the memory, in case they are failing."))
	_ = Progress.Add(hostTrouble("state-unwritable", api.UnwritableState, finding.Client,
		"`state.db` cannot be written, so nothing new starts", unwritableFix))
)

var _ = Progress.Add(finding.Rule[*api.Snapshot]{
	Code: "host-fault", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "Tasks wait for a fault of this computer to be mended, such as a full disk or a `noexec` mount",
	Check: eachProject(func(s *api.Snapshot, p *api.Project, report report) {
		if t := heldUp(s, p, func(t *api.Task) bool { return t.Setback.OfHost }); t.names != nil {
			report(finding.Finding{
				Tasks:   t.names,
				Message: fmt.Sprintf("%s of %s could not run for the last %s: %s.", words.Count(len(t.names), "task"), p.Title(), words.Span(s.Now-t.Since), t.Why),
				Fix:     hostFaultFix,
			})
		}
	}),
})

var _ = Progress.Add(finding.Rule[*api.Snapshot]{
	Code: "task-not-advancing", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "For over an hour, a task's runs have ended early without a checkpoint",
	Check: eachProject(func(s *api.Snapshot, p *api.Project, report report) {
		t := heldUp(s, p, func(t *api.Task) bool {
			return !t.Setback.OfHost && !t.Paused && s.Now-t.Setback.Since > taskPatience && (t.Running == nil || s.Now-t.Running.Since < taskPatience)
		})
		if t.names != nil {
			report(finding.Finding{
				Tasks:   t.names,
				Message: fmt.Sprintf("%s of %s got no further in the last %s. A run ended so: %s.", words.Count(len(t.names), "task"), p.Title(), words.Span(s.Now-t.Since), cmp.Or(t.Why, "the application asked to be run later")),
				Fix:     "Mend what is named, or give the task back with `fetchagent abort`.",
			})
		}
	}),
})

var _ = Progress.Add(finding.Rule[*api.Snapshot]{
	Code: "task-lacks-memory", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "Nothing runs, and tasks wait for more memory than the preferences allow",
	Check: eachProject(func(s *api.Snapshot, p *api.Project, report report) {
		waits := func(t api.Task) bool { return t.Project == p.URL && t.Obstacle == api.NoMemory }
		if s.Rest == "" && slices.ContainsFunc(s.Tasks, waits) && !slices.ContainsFunc(s.Tasks, func(t api.Task) bool { return t.Running != nil }) {
			report(finding.Finding{
				Message: "Tasks of " + p.Title() + " need more memory than the preferences allow, even with nothing else running.",
				Fix:     "Raise " + cmp.Or(s.Limits.Memory.Setting, "ram_max_used_idle_pct") + ", or give them back with `fetchagent abort`.",
			})
		}
	}),
})

var _ = Progress.Add(finding.Rule[*api.Snapshot]{
	Code: "transfers-failing", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "Uploads or downloads keep failing, or find no room on the disk",
	Check: eachProject(func(s *api.Snapshot, p *api.Project, report report) {
		for _, what := range []string{"download", "upload"} {
			var t trouble
			for i := range s.Transfers {
				f := &s.Transfers[i]
				if b := f.Setback; b != nil && f.Project == p.URL && f.Upload == (what == "upload") && (b.OfHost || f.Failures > 3 || s.Now-b.Since > transferPatience) {
					t.add(f.Name, b)
				}
			}
			if t.names != nil {
				report(finding.Finding{
					Subject: finding.Subject{File: t.names[0]}, Fix: transferFix(&t.Setback) + " They are tried again by themselves.",
					Message: fmt.Sprintf("%s of %s failed for the last %s: %s.", words.Count(len(t.names), what), p.Title(), words.Span(s.Now-t.Since), t.Why),
				})
			}
		}
	}),
})

var _ = Progress.Add(finding.Rule[*api.Snapshot]{
	Code: "reports-waiting", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "Results have waited for hours to be acknowledged",
	Check: eachProject(func(s *api.Snapshot, p *api.Project, report report) {
		var names []string
		for i := range s.Tasks {
			if t := &s.Tasks[i]; t.End != nil && t.Project == p.URL && t.State != api.TaskUploading && s.Now-t.End.At > reportPatience {
				names = append(names, t.Name)
			}
		}
		if names == nil || p.Last == nil || s.Offline || p.Last.Error == nil && p.Last.Reported == 0 {
			return
		}
		why := "it answers without acknowledging them"
		if p.Last.Error != nil {
			why = *p.Last.Error
		}
		report(finding.Finding{
			Tasks:   names,
			Message: fmt.Sprintf("%s could not be reported to %s for over %s: %s.", words.Count(len(names), "task"), p.Title(), words.Span(reportPatience), why),
			Fix:     unreachableFix,
		})
	}),
})

var _ = Progress.Add(finding.Rule[*api.Snapshot]{
	Code: "results-overdue", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "Finished tasks are past their deadline, and not yet reported",
	Check: eachProject(func(s *api.Snapshot, p *api.Project, report report) {
		var names []string
		oldest := s.Now
		for i := range s.Tasks {
			if t := &s.Tasks[i]; t.End != nil && t.End.State == wire.Uploaded && t.Project == p.URL && t.Deadline > 0 && t.Deadline < s.Now {
				names, oldest = append(names, t.Name), min(oldest, t.Deadline)
			}
		}
		if names != nil {
			report(finding.Finding{
				Tasks:   names,
				Message: fmt.Sprintf("The deadline passed up to %s ago for %s of %s.", words.Span(s.Now-oldest), words.Count(len(names), "finished but unreported task"), p.Title()),
				Fix:     "A late result may still get credit. Keep `run` going, with the network allowed; `fetchagent fetch --force` reports what has been uploaded.",
			})
		}
	}),
})

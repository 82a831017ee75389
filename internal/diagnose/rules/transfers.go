package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// stuckFiles are a project's transfers in one direction that keep failing.
type stuckFiles struct {
	files    []string
	failures int
	span     float64 // seconds
}

// add takes a transfer that has failed too often, and for too long, to be a passing fault.
func (s *stuckFiles) add(file string, failures int, seconds float64) {
	if failures >= failuresToBlame && seconds >= time.Hour.Seconds() {
		s.files, s.failures, s.span = append(s.files, file), max(s.failures, failures), max(s.span, seconds)
	}
}

// eachStuck goes by the state for what is stuck, and by the log for why. A copy's log may know more than its state.
func eachStuck(d *diagnose.Diagnosis, kind eventlog.Kind, noun string, tell func(*stock.Project, string)) {
	logged := map[string][]eventlog.Condition{}
	projects := slices.Clone(d.Dir.Projects)
	eachProject(within(d, 7*day, d.Standing(kind)), func(all []eventlog.Condition) {
		p := d.Named(all[0].Project)
		if logged[p.URL] = all; !slices.Contains(projects, p) && !d.HasState() {
			projects = append(projects, p)
		}
	})
	for _, p := range projects {
		var s stuckFiles
		for _, t := range p.Transfers {
			if t.Upload == (kind == eventlog.UploadFailed) && t.Began > 0 {
				s.add(t.File, t.Failures, float64(d.Now.Unix())-t.Began)
			}
		}
		if s.files == nil && !d.Local {
			for _, c := range logged[p.URL] {
				s.add(c.Args[0], len(c.Events), d.Age(c.Events[0]).Seconds())
			}
		}
		if s.files == nil && !d.HasState() {
			s = inTurn(d, logged[p.URL], noun)
		}
		if s.files == nil {
			continue
		}
		message := fmt.Sprintf("%s: %s failed up to %s over %s: %s.", cmp.Or(p.Title(), "A project"), words.Count(len(s.files), noun), words.Count(s.failures, "time"), words.Span(s.span), names(s.files))
		if all := logged[p.URL]; all != nil && latest(all).Args[1] != "" {
			message += " The error is " + quoted(latest(all).Args[1]) + "."
		}
		tell(p, message)
	}
}

// inTurn takes the transfers of a project together, since with many waiting the client may try another each time.
func inTurn(d *diagnose.Diagnosis, all []eventlog.Condition, noun string) (s stuckFiles) {
	if len(all) < failuresToBlame || latest(all).Time.Sub(all[0].Time) < time.Hour || slices.ContainsFunc(d.Log.Lines[all[0].Index:], func(l eventlog.Line) bool {
		return l.Kind == eventlog.Transferred && l.Project == all[0].Project && strings.HasPrefix(l.Event(), "Finished "+noun)
	}) {
		return s
	}
	for _, c := range all {
		s.files, s.failures = append(s.files, c.Args[0]), max(s.failures, len(c.Events))
	}
	s.span = d.Age(all[0].Events[0]).Seconds()
	return s
}

const retryTransfer = "Look at the project's server status page, and at any proxy or virus scanner; the log flag http_debug shows the cause. Then retry in the Manager's Transfers tab"

var _ = Table.Add(rule{
	Code: "uploads-stuck", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "An upload has failed 3 times or more, over an hour or more, and is not done, or was given up. A log can show it",
	Check: func(d *diagnose.Diagnosis, report report) {
		eachStuck(d, eventlog.UploadFailed, "upload", func(p *stock.Project, message string) {
			fix := retryTransfer + ". Do not abort them: that loses the results."
			if said := keep(within(d, day, d.Standing(eventlog.UploadRefused)), func(c eventlog.Condition) bool { return d.Named(c.Project).URL == p.URL }); said != nil {
				message += " The server says " + quoted(latest(said).Args[0]) + "."
				fix = "Only the project can cure that: tell it, and keep the results, which the client goes on trying. A second project keeps the host busy meanwhile."
			}
			report(finding.Finding{Subject: finding.Subject{Project: p.URL}, Message: message + " When many wait, the client stops asking the project for work.", Fix: fix})
		})
		eachProject(within(d, day, d.Standing(eventlog.UploadGivenUp)), func(all []eventlog.Condition) {
			report(fromLog(d, all, fmt.Sprintf("The client has given up %s, whose results are lost: %s.", words.Count(len(all), "upload"), sayings(all)),
				"Tell the project, unless you aborted them or the deadline had long passed."))
		})
	},
})

var _ = Table.Add(rule{
	Code: "downloads-stuck", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "A download has failed 3 times or more, over an hour or more, and is not done. A log can show it",
	Check: func(d *diagnose.Diagnosis, report report) {
		eachStuck(d, eventlog.DownloadFailed, "download", func(p *stock.Project, message string) {
			report(finding.Finding{
				Subject: finding.Subject{Project: p.URL}, Message: message + " While one is stalled, the client stops asking the project for work.",
				Fix: retryTransfer + ", or abort the download there.",
			})
		})
	},
})

var _ = Table.Add(rule{
	Code: "download-failed", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "A file failed its checksum or signature, or was given up, and no task of a later reply has started",
	Check: func(d *diagnose.Diagnosis, report report) {
		const fix = "Check for a proxy or virus scanner that alters files, then reset the project. If it happens again, the project's file or signature is wrong: tell it."
		told := map[string]bool{}
		eachProject(within(d, 7*day, d.Standing(eventlog.FileRejected)), func(all []eventlog.Condition) {
			if files := subjects(all, eventlog.FileRejected); !recovered(d, latest(all)) {
				f := fromLog(d, all, fmt.Sprintf("The client could not get %s whole (%s), so the tasks that need it fail: %s.", words.Count(len(files), "file"), names(files), sayings(all)), fix)
				told[f.Subject.Project] = true
				report(f)
			}
		})
		for _, p := range d.Dir.Projects {
			for i := range p.Tasks {
				if m := failedFile(&p.Tasks[i]); m != "" && !told[p.URL] {
					told[p.URL] = true
					report(finding.Finding{Subject: finding.Subject{Project: p.URL}, Message: fmt.Sprintf("%s: task %s failed because the client could not get %s whole.", p.Title(), p.Tasks[i].Name, m), Fix: fix})
				}
			}
		}
	},
})

// failedFile returns the file for lack of which a task has failed, or "".
func failedFile(t *stock.Task) string {
	if !strings.Contains(t.Stderr, "download error") {
		return ""
	}
	_, name, _ := strings.Cut(t.Stderr, "<file_name>")
	name, _, _ = strings.Cut(name, "<")
	return cmp.Or(name, "a file")
}

// recovered reports whether a project has sent tasks since an event, and one has started after that.
func recovered(d *diagnose.Diagnosis, c eventlog.Condition) bool {
	i := slices.IndexFunc(d.Log.Exchanges, func(x eventlog.Exchange) bool { return x.Index > c.Index && x.Project == c.Project && x.Tasks > 0 })
	return i >= 0 && slices.ContainsFunc(d.Log.Lines[d.Log.Exchanges[i].Index:], func(l eventlog.Line) bool { return l.Kind == eventlog.TaskStarted && l.Project == c.Project })
}

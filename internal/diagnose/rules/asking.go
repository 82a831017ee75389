package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
)

// blankReason matches the client's list of reasons where one resource has none.
var blankReason = regexp.MustCompile(`: *[;)]|\(\)`)

// notAskingCures has the next step for each reason of the client's that has one, by a part of its words.
var notAskingCures = [][2]string{
	{"task is suspended", resumeTasks},
	{"no new tasks", "Allow new tasks for the project in the Manager."},
	{"suspended via", "Resume the project in the Manager."},
	{"download is stalled", "Retry or abort the download in the Manager's Transfers tab."},
	{"too many uploads", "See in the Manager's Transfers tab why the uploads wait."},
	{"max_concurrent", "Raise the limit with `fetchagent appconfig limit`."},
}

const resumeTasks = "Resume or abort the suspended tasks: while there is one, the client asks that project for nothing."

var _ = Table.Add(rule{
	Code: "not-asking", Topic: finding.Requests, Severity: finding.Info,
	Meaning: "The last request asked for nothing, for a reason other than a full buffer. " +
		"A warning while a suspended task or waiting files stop all requests, or when the volunteer asked twice and a resource's reason was blank",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, s := range d.Stories {
			p := s.Project
			if f := notAsking(d, s); f.Message != "" {
				f.Subject.Project = p.URL
				report(placed(d, p.Title(), f))
			} else if i := slices.IndexFunc(p.Tasks, func(t stock.Task) bool { return t.Suspended && !t.Computed() }); i >= 0 && !p.Suspended && !p.NoNewWork {
				report(finding.Finding{
					Severity: finding.Warning, Subject: finding.Subject{Project: p.URL}, Fix: resumeTasks,
					Message: fmt.Sprintf("%s is asked for no work, because its task %s is suspended.", p.Title(), p.Tasks[i].Name),
				})
			}
		}
	},
})

func notAsking(d *diagnose.Diagnosis, s *diagnose.Story) (f finding.Finding) {
	last := s.LastRequest()
	// A log may end before the reply, and a request that asks for nothing has said all by then.
	if n := len(s.Requests); n > 0 && s.Requests[n-1].NotWanted != "" {
		last = s.Requests[n-1]
	}
	if last.Failure != "" || last.NotWanted == "" || s.Left {
		return f
	}
	since := func(kinds ...eventlog.Kind) bool {
		return slices.ContainsFunc(d.Log.Lines[last.Index:], func(l eventlog.Line) bool {
			return l.Project == last.Project && (l.Kind == eventlog.ProjectReset || slices.Contains(kinds, l.Kind))
		})
	}
	f.Lines, f.Fix = []int{last.Line}, "If it should be, `fetchagent plan --policy stock` gives its reason for each resource."
	blank := 0
	for _, x := range slices.Backward(s.Requests) {
		if !blankReason.MatchString(x.NotWanted) {
			break
		} else if x.Reason == "Requested by user" {
			blank++
		}
	}
	switch {
	case blank >= 2:
		f.Severity, f.Message = finding.Warning, fmt.Sprintf("You asked %d times, and the client asked for no work and left its reason blank: %s.", blank, quoted(last.NotWanted))
		f.Fix = "`fetchagent plan --policy stock` gives its reason for each resource. If a device is idle, restart the client; the log flag work_fetch_debug shows more."
		return f
	case strings.HasPrefix(last.NotWanted, "don't need"):
		return finding.Finding{}
	case strings.Contains(last.NotWanted, "task is suspended"):
		if since(eventlog.TaskResumed, eventlog.TaskDropped) {
			return finding.Finding{}
		}
		f.Severity = finding.Warning
	case strings.Contains(last.NotWanted, "download is stalled"), strings.Contains(last.NotWanted, "too many uploads"):
		// Where there is a state, its transfers tell whether they are stuck.
		if !since(eventlog.Transferred) && !d.HasState() {
			f.Severity = finding.Warning
		}
	}
	if i := slices.IndexFunc(notAskingCures, func(c [2]string) bool { return strings.Contains(last.NotWanted, c[0]) }); i >= 0 {
		f.Fix = notAskingCures[i][1]
	}
	f.Message = fmt.Sprintf("The client is not asking for work: %s.", last.NotWanted)
	return f
}

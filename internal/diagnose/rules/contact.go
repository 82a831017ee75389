package rules

import (
	"fmt"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
)

// These troubles pass by themselves, so only a project's last request matters.

func eachLastRequest(d *diagnose.Diagnosis, report report, check func(eventlog.Exchange) (message, fix string)) {
	for _, s := range d.Stories {
		last := s.LastRequest()
		// A log may end before the reply, and a request that asks for nothing has said all by then.
		if n := len(s.Requests); n > 0 && s.Requests[n-1].NotWanted != "" {
			last = s.Requests[n-1]
		}
		if message, fix := check(last); message != "" {
			report(placed(d, s.Project.Title(), finding.Finding{Subject: finding.Subject{Project: s.Project.URL}, Lines: []int{last.Line}, Message: message, Fix: fix}))
		}
	}
}

var _ = Table.Add(rule{
	Code: "request-failed", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "The last request to a project got no reply. Needs a log",
	Check: func(d *diagnose.Diagnosis, report report) {
		eachLastRequest(d, report, func(x eventlog.Exchange) (message, fix string) {
			if x.Failure == "" {
				return "", ""
			}
			return fmt.Sprintf("The last request got no reply: %s. If the server did handle it, the tasks that it sent are lost until it resends them.", x.Failure),
				"Check the connection and the project's status page. The client tries again by itself."
		})
	},
})

var _ = Table.Add(rule{
	Code: "not-asking", Topic: finding.Requests, Severity: finding.Info,
	Meaning: "The last request asked for nothing, for a reason other than a full buffer. Needs a log",
	Check: func(d *diagnose.Diagnosis, report report) {
		eachLastRequest(d, report, func(x eventlog.Exchange) (message, fix string) {
			if x.Failure != "" || x.NotWanted == "" || strings.HasPrefix(x.NotWanted, "don't need") {
				return "", ""
			}
			return fmt.Sprintf("The client is not asking for work: %s.", x.NotWanted), "If it should be, `fetchagent plan --policy stock` gives its reason for each resource."
		})
	},
})

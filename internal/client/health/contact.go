package health

import (
	"fmt"
	"net/url"
	"slices"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

var _ = Standing.Add(finding.Rule[*api.Snapshot]{
	Code: "project-moved", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "A project names another address as its own, and has not been followed there",
	Check: eachProject(func(_ *api.Snapshot, p *api.Project, report report) {
		if to, err := url.Parse(p.Offered); err == nil && p.Offered != "" {
			report(finding.Finding{
				Message: fmt.Sprintf("%s says that its address is now %s. It is still reached at %s: %s.", p.Title(), p.Offered, p.Master(), p.Declined),
				Fix: fmt.Sprintf("If the project's site says the same, `fetchagent attach %s --trust %s` follows with the next request, and keeps all tasks.",
					words.Shell(p.Master()), words.Shell(to.Host)),
			})
		}
	}),
})

// Notice is the code of a message by which a project asks the volunteer to act.
var Notice = Received.Add(finding.Rule[*api.Exchange]{
	Code: "project-notice", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "The project marked a message as one that you should act on",
	Check: func(x *api.Exchange, report report) {
		for _, text := range x.Notices {
			report(finding.Finding{
				Subject: finding.Subject{Project: x.Project},
				Message: fmt.Sprintf("%s asks for your attention: %s", x.Title(), text),
				Fix:     "Do as it says, or ask on its site. Where it says to remove and add the project, `fetchagent attach` with your present key is enough.",
			})
		}
	},
})

var _ = Standing.Add(finding.Rule[*api.Snapshot]{
	Code: "agent-not-answering", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "`run` holds the data directory and does not answer",
	Check: func(s *api.Snapshot, report report) {
		if s.Frozen {
			report(finding.Finding{
				Message: "`fetchagent run` has been started and does not answer, so this is what it last stored.",
				Fix:     frozenFix,
			})
		}
	},
})

// failure says why the last request got no usable reply, if so.
func failure(p *api.Project) string {
	if p.Last == nil || p.Last.Error == nil || p.Failures == 0 {
		return ""
	}
	if p.Failures == 1 {
		return "the last request got no usable reply (" + *p.Last.Error + ")"
	}
	return fmt.Sprintf("the last %d requests got no usable reply (%s)", p.Failures, *p.Last.Error)
}

var _ = Progress.Add(finding.Rule[*api.Snapshot]{
	Code: "project-unreachable", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "fetchagent's last request got no usable reply. Info for the first two in a row, while no device is idle for it",
	Check: eachProject(func(s *api.Snapshot, p *api.Project, report report) {
		why := failure(p)
		if why == "" {
			return
		}
		f := finding.Finding{Message: fmt.Sprintf("%s cannot be reached: %s.", p.Title(), why), Fix: unreachableFix}
		if p.Failures < 3 && !slices.ContainsFunc(s.Devices, func(d api.Device) bool { return slices.Contains(d.Fixes(), unreachableFix) }) {
			f.Severity = finding.Info
		}
		report(f)
	}),
})

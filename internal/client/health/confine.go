package health

import (
	"fmt"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

var _ = Standing.Add(finding.Rule[*api.Snapshot]{
	Code: "applications-unconfined", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "Applications can reach all that the account can, as Landlock is missing. Info when you have chosen so, and on Windows",
	Check: func(s *api.Snapshot, report report) {
		const reach = "can read and write all that this account can, every project's key included"
		switch u := s.Unconfined; {
		case u == nil:
			for i := range s.Projects {
				if p := &s.Projects[i]; p.Confinement.Lifted {
					report(finding.Finding{
						Severity: finding.Info, Subject: finding.Subject{Project: p.URL},
						Message: fmt.Sprintf("The applications of %s are not confined, and %s.", p.Title(), reach),
						Fix:     fmt.Sprintf("`fetchagent confine %s --default` confines them again.", p.URL),
					})
				}
			}
		case len(s.Projects) == 0:
		case u.Impossible:
			report(finding.Finding{
				Severity: finding.Info, Message: fmt.Sprintf("Applications are not confined, as %s. They %s.", u.Why, reach),
				Fix: "Attach only projects that you trust.",
			})
		case u.Chosen:
			report(finding.Finding{
				Severity: finding.Info, Message: fmt.Sprintf("Applications are not confined, as %s. They %s.", u.Why, reach),
				Fix: "Leave that setting out, and widen single projects with `fetchagent confine`.",
			})
		default:
			report(finding.Finding{
				Message: fmt.Sprintf("Applications are not confined, as %s. They %s.", u.Why, reach),
				Fix:     "Use Linux 5.13 or later with landlock among its lsm= modules, and let any filter pass the landlock_* calls. Until then, use an account that owns nothing else.",
			})
		}
	},
})

var _ = Standing.Add(finding.Rule[*api.Snapshot]{
	Code: "application-denied", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "A confined application stopped with what looks like a refusal of access",
	Check: eachProject(func(s *api.Snapshot, p *api.Project, report report) {
		if p.Denial != "" && s.Unconfined == nil {
			report(finding.Finding{
				Subject: finding.Subject{App: p.Denied.App},
				Message: fmt.Sprintf("%s of %s may have been stopped by its confinement. It ended with: %s", words.Version(p.Denied), p.Title(), p.Denial),
				Fix: fmt.Sprintf("If it should reach that, open the path with `fetchagent confine %s --read PATH` or --write PATH, "+
					"or lift the project's confinement with --off. `fetchagent run --confine=false` lifts it for all.", p.URL),
			})
		}
	}),
})

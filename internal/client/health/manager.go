package health

import (
	"cmp"
	"fmt"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

var _ = Standing.Add(finding.Rule[*api.Snapshot]{
	Code: "manager-failed", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "The account manager could not be reached, refused the login, or changed its signing key",
	Check: func(s *api.Snapshot, report report) {
		if m := s.Manager; m != nil && m.Error != "" {
			report(finding.Finding{
				Message: fmt.Sprintf("The last request to %s failed: %s. The projects go on as they were.", cmp.Or(m.Name, m.URL), m.Error),
				Fix: fmt.Sprintf("After a change of password, run `fetchagent attach %s --email LOGIN`. If its site announces a new signing key, detach from it first.",
					words.Shell(m.URL)),
			})
		}
	},
})

var _ = Standing.Add(finding.Rule[*api.Snapshot]{
	Code: "manager-order-refused", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "An order of the account manager was not obeyed, as when a project's address is badly signed",
	Check: func(s *api.Snapshot, report report) {
		if m := s.Manager; m != nil {
			for _, why := range m.Refused {
				report(finding.Finding{
					Message: fmt.Sprintf("An order of %s was not obeyed: %s.", cmp.Or(m.Name, m.URL), why),
					Fix:     "Check your projects on the manager's site, and tell its staff if they are right.",
				})
			}
		}
	},
})

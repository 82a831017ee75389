// Package health holds the rules by which the agent finds fault with its own work.
package health

import (
	"fmt"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// Standing tells what the agent is holding against versions and cards. It reads no task.
var Standing finding.Table[*api.Snapshot]

// Received tells what the agent made of a reply, beyond what an audit can know.
var Received finding.Table[*api.Exchange]

type report = func(finding.Finding)

func eachProject(check func(*api.Snapshot, *api.Project, report)) func(*api.Snapshot, report) {
	return func(s *api.Snapshot, report report) {
		for i := range s.Projects {
			check(s, &s.Projects[i], func(f finding.Finding) {
				f.Subject.Project = s.Projects[i].URL
				report(f)
			})
		}
	}
}

// A finding and the devices that it keeps idle give the same fix.
const (
	frozenFix      = "If it was stopped with Ctrl-Z, `fg` in its terminal goes on. Otherwise restart it."
	unwritableFix  = "Make room on the disk, or mend what is named. Work then goes on by itself."
	hostFaultFix   = "See that the data directory has room, is not mounted noexec or read-only, and is all owned by the user who runs fetchagent. The tasks are tried again each minute."
	missingCardFix = "See `fetchagent probe`; `run` keeps probing, and goes on when the card is back. Tasks that were fetched with --host need the same --host."
	unreachableFix = "Check this computer's connection and the project's server status page. `fetchagent fetch --force` tries now."
)

func retry(p *api.Project) string {
	return fmt.Sprintf("`fetchagent work allow %s` tries again now.", words.Shell(p.URL))
}

func barFix(p *api.Project) string {
	return "Check the card's driver, cooling and clocks, and see `fetchagent history`. " + retry(p)
}

func closureFix(p *api.Project) string {
	return "Deselect the app in your preferences on the project's site, or mend the cause. " + retry(p)
}

func transferFix(s *api.Setback) string {
	if s.OfHost {
		return "Make room on the disk, allow more of it in the preferences, or mend what is named."
	}
	return "Check this computer's connection and proxy, and the project's server status page."
}

var _ = Standing.Add(finding.Rule[*api.Snapshot]{
	Code: "version-barred", Topic: finding.Versions, Severity: finding.Error,
	Meaning: "A version kept failing on a card, and is kept off it for a while",
	Check: eachProject(func(s *api.Snapshot, p *api.Project, report report) {
		for _, b := range p.Bars {
			report(finding.Finding{
				Subject: finding.Subject{App: b.Version.App, Device: b.Card},
				Message: fmt.Sprintf("%s of %s kept failing on %s, and is kept off that card for %s. The last task ended so: %s.",
					words.Version(b.Version), p.Title(), words.Cards(s.Host, "", b.Card), words.Span(b.Until-s.Now), b.LastFailure),
				Fix: barFix(p),
			})
		}
	}),
})

var _ = Standing.Add(finding.Rule[*api.Snapshot]{
	Code: "requests-stopped", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "Asking for some devices brought tasks that could not be done, and has stopped for a while",
	Check: eachProject(func(s *api.Snapshot, p *api.Project, report report) {
		for _, c := range p.Closures {
			brought := "tasks"
			if c.Version.App != "" {
				brought = words.Version(c.Version)
			}
			report(finding.Finding{
				Subject: finding.Subject{App: c.Version.App, Resource: string(c.Resource)},
				Message: fmt.Sprintf("%s is not asked for %s for %s, as that brought %s, which could not be done: %s.",
					p.Title(), words.Cards(s.Host, c.Resource, c.Cards...), words.Span(c.Until-s.Now), brought, c.Why),
				Fix: closureFix(p),
			})
		}
	}),
})

var _ = Standing.Add(finding.Rule[*api.Snapshot]{
	Code: "usable-memory-reported", Topic: finding.Cards, Severity: finding.Info,
	Meaning: "Since a failure, a project is told the video memory that is usable, not that on the board",
	Check: eachProject(func(_ *api.Snapshot, p *api.Project, report report) {
		if p.UsableMemory {
			report(finding.Finding{
				Message: p.Title() + " is told the memory that drivers leave usable, while a version is barred that may have come only for the memory on the board.",
			})
		}
	}),
})

var _ = Standing.Add(finding.Rule[*api.Snapshot]{
	Code: "card-missing", Topic: finding.Cards, Severity: finding.Warning,
	Meaning: "Tasks wait for a card that is no longer there, or that `cc_config.xml` now leaves out",
	Check: eachProject(func(_ *api.Snapshot, p *api.Project, report report) {
		if p.WaitingForCards > 0 && p.CardsLeftOut {
			report(finding.Finding{
				Message: fmt.Sprintf("%s of %s cannot start: cc_config.xml leaves out the cards that they were fetched for. They are given back at their deadline.",
					words.Count(p.WaitingForCards, "task"), p.Title()),
				Fix: "Use the cards again, as `fetchagent status` says for each, or give the tasks back with `fetchagent abort`.",
			})
		} else if p.WaitingForCards > 0 {
			report(finding.Finding{
				Message: fmt.Sprintf("%s of %s cannot start: no card here is what they were fetched for. They are given back at their deadline.",
					words.Count(p.WaitingForCards, "task"), p.Title()),
				Fix: missingCardFix,
			})
		}
	}),
})

var _ = Received.Add(finding.Rule[*api.Exchange]{
	Code: "signing-key-refused", Topic: finding.Requests, Severity: finding.Error,
	Meaning: "The project offered a new code-signing key that its old one had not signed",
	Check: func(x *api.Exchange, report report) {
		if x.KeyRefusal != "" {
			report(finding.Finding{
				Subject: finding.Subject{Project: x.Project},
				Message: fmt.Sprintf("The project offered another code-signing key, which was refused: %s. Programs signed with it will not be run.", x.KeyRefusal),
				Fix:     "Check on the project's site that it has changed its key. If so, run `fetchagent attach` again.",
			})
		}
	},
})

var _ = Received.Add(finding.Rule[*api.Exchange]{
	Code: "task-given-back", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "A task came that cannot be run here",
	Check: func(x *api.Exchange, report report) {
		tasks := map[string][]string{}
		var causes []string
		for _, t := range x.Tasks {
			if tasks[t.GivenBack] = append(tasks[t.GivenBack], t.Name); t.GivenBack != "" && len(tasks[t.GivenBack]) == 1 {
				causes = append(causes, t.GivenBack)
			}
		}
		for _, cause := range causes {
			report(finding.Finding{
				Subject: finding.Subject{Project: x.Project}, Tasks: tasks[cause],
				Message: fmt.Sprintf("%s will be given back with the next request: %s.", words.Count(len(tasks[cause]), "task"), cause),
				Fix:     "Deselect the app in your preferences on the project's site, then run `fetchagent work allow`.",
			})
		}
	},
})

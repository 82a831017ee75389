package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

var _ = Table.Add(rule{
	Code: "cpu-idle", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "Half or more of the CPUs that the volunteer wants used have no task. Those left out by preferences or a concurrency limit do not count. The message gives each project's reason",
	Check: func(d *diagnose.Diagnosis, report report) {
		load := d.CPULoad()
		if idle := load.Wanted - load.Busy; load.Projects != nil && idle >= max(load.Wanted/2, 1) {
			var causes, cures []string
			for _, p := range load.Projects {
				reason, why := d.WhyNoCPUWork(p)
				if causes = append(causes, p.Title()+": "+why); !slices.Contains(cures, idleCure(reason, p)) {
					cures = append(cures, idleCure(reason, p))
				}
			}
			which := "the " + words.Count(int(load.Wanted), "CPU")
			if load.Busy > 0 {
				which = words.Decimal(idle, 0) + " of " + which
			}
			if d.GuessedPreferences() {
				causes = append(causes, "The files have no preferences, which may allow fewer CPUs")
			}
			report(finding.Finding{
				Subject: ofResource(wire.CPU), Fix: cmp.Or(strings.Join(cures, " "), "Attach a project that has CPU apps."),
				Message: fmt.Sprintf("There is no task for %s to be used. %s.", which, strings.Join(causes, ". ")),
			})
		}
	},
})

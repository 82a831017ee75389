package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/schedlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// withheldInServerLog finds versions that a card misses by no more memory than its driver hides.
func withheldInServerLog(d *diagnose.Diagnosis, report report) {
	const hidden = 0.07
	for _, s := range d.Stories {
		if s.Served == nil {
			continue
		}
		r := s.Served[len(s.Served)-1]
		var classes []string
		var missed *schedlog.Version
		for _, v := range r.Versions {
			if v.Bar.OfMemory() && v.Bar.Have >= (1-hidden)*v.Bar.Need {
				missed, classes = v, append(classes, cmp.Or(v.PlanClass, "a version"))
			}
		}
		if missed == nil {
			continue
		}
		message := fmt.Sprintf("The server withholds %s: the minimum is %s, and the request gives %s, most likely of a board that has enough.",
			names(classes), words.Megabytes(missed.Bar.Need), words.Megabytes(missed.Bar.Have))
		if i := slices.IndexFunc(r.Versions, func(v *schedlog.Version) bool { return v.Chosen && v.App == missed.App }); i >= 0 {
			message += fmt.Sprintf(" It sends %s instead, at %s.", cmp.Or(r.Versions[i].PlanClass, "the plain version"), words.Speed(1e9*r.Versions[i].GFLOPS))
		}
		report(placed(d, s.Project.Title(), finding.Finding{
			Severity: finding.Warning, Subject: finding.Subject{Project: s.Project.URL, App: missed.App}, Cause: "understated-memory", Lines: []int{missed.Line}, Message: message,
			Fix: "The project can lower min_gpu_ram_mb by what drivers hide, about 7%. `fetchagent run` reports the memory on the board.",
		}))
	}
}

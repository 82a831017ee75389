package rules

import (
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// CALTarget is an old AMD card that a project's limit ranks wrongly.
var CALTarget = Table.Add(rule{
	Code: "cal-target-misnumbered", Topic: finding.Versions, Severity: finding.Info,
	Meaning: "A card passes or fails `min_cal_target` only because the wire's numbering is not the 2013 forum list's. " +
		"A warning if a limit let a version through. Needs the project, to be sure",
	Check: func(d *diagnose.Diagnosis, report report) {
		eachBatch(d, report, calAdmitted)
		eachExchange(d, report, calRefused)
	},
})

const calAdvice = "Tell the project that limits are compared with the target as sent: HD 4800 is 5, HD 4350 is 6, HD 4600 is 7, and HD 5000 starts at 8."

func calWords(block *wire.Coproc) string {
	return fmt.Sprintf("The %s sends CAL target %d (%s)", block.Name, block.Target, probe.CALChip(block.Target))
}

// listedTarget returns a CAL target's number in the list of 2013, which goes by
// age and strength, and in which projects have written their limits.
func listedTarget(target int) int {
	if target >= 4 && target <= 7 {
		return [...]int{7, 8, 5, 6}[target-4]
	}
	return target + 1
}

// calAdmitted finds an HD 4350 or 4600, whose targets lie above those of
// stronger cards, that passed a limit only by that accident.
func calAdmitted(x *audit.Result, b audit.Batch, report report) {
	block := x.Request.Coprocs.AMD
	if b.Resource != wire.AMD || block == nil || listedTarget(block.Target) > block.Target {
		return
	}
	if x.Project == nil {
		report(finding.Finding{
			Message: fmt.Sprintf("%s, above the stronger HD 4800's 5. A limit meant for newer cards may have let %s through.", calWords(block), words.Version(b.Version.VersionID)),
			Fix:     "Nothing to do if the tasks succeed. " + calAdvice,
		})
		return
	}
	i := slices.IndexFunc(x.Project.Classes, func(class selection.PlanClass) bool { return class.Name == b.Version.PlanClass })
	if i >= 0 && x.Project.Classes[i].MinCALTarget > listedTarget(block.Target) {
		report(finding.Finding{
			Severity: finding.Warning,
			Message: fmt.Sprintf("%s and got %s, whose limit of %d shuts out the stronger HD 4800. That limit fits the forum list of 2013, where it keeps this card out too: the version is for a higher target.",
				calWords(block), batchWords(b), x.Project.Classes[i].MinCALTarget),
			Fix: fmt.Sprintf("Deselect %s in your project preferences if the tasks fail. %s", b.Version.App, calAdvice),
		})
	}
}

// calRefused finds a version withheld by a limit that the card meets in the list's numbering.
func calRefused(x *audit.Result, report report) {
	block := x.Request.Coprocs.AMD
	if x.Model == nil || block == nil || block.Seconds <= 0 {
		return
	}
	var best *selection.Verdict
	for i, v := range x.Model.Verdicts {
		withheld := len(v.Failed) == 1 && v.Failed[0].Check == selection.CheckCALTarget && !v.Failed[0].AtMost &&
			(!block.HaveCAL || float64(listedTarget(block.Target)) >= v.Failed[0].Need)
		if v.Resource == wire.AMD && (withheld || v.Answer == selection.Yes) && (best == nil || v.RankFLOPS > best.RankFLOPS) {
			best = &x.Model.Verdicts[i]
		}
	}
	if best == nil || best.Answer == selection.Yes {
		return
	}
	effect := fmt.Sprintf("so %s, which needs %g, is withheld.", words.Version(best.Version), best.Failed[0].Need)
	message, fix := fmt.Sprintf("%s, %s In the forum list of 2013, which projects have copied, the card meets that limit.", calWords(block), effect), calAdvice
	if block.Target == 0 {
		message = fmt.Sprintf("The %s sends CAL target 0, as both the oldest card and every card without CAL do, %s", block.Name, effect)
		fix = "Ask the project for a plan class without min_cal_target."
	}
	report(finding.Finding{Subject: ofResource(wire.AMD), Message: message, Fix: fix})
}

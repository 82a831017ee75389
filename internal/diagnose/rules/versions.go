package rules

import (
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// SlowerVersion is a version that came where the card could have had a faster one.
var SlowerVersion = Table.Add(rule{
	Code: "slower-version", Topic: finding.Versions, Severity: finding.Info, Hides: []finding.Code{chosenByHistory},
	Meaning: "The card could have had a faster version, but for its reported memory, a quota, its driver, a lesser card's description, or chance. " +
		"A warning if understated memory is the cause. Needs the project, or its scheduler's log",
	Check: func(d *diagnose.Diagnosis, report report) {
		eachBatch(d, report, slower)
		withheldInServerLog(d, report)
	},
})

// fastest returns the version of the batch's app and resource that ranks
// clearly above the batch's own and fails no check but those excused, or nil.
func fastest(b audit.Batch, p *selection.Prediction, excused ...selection.Check) (best *selection.Verdict) {
	const clearly = 1.05
	sent := b.VerdictIn(p)
	if sent == nil || sent.RankFLOPS <= 0 {
		return nil
	}
	for i, v := range p.Verdicts {
		barred := slices.ContainsFunc(v.Obstacles(), func(f selection.Failure) bool { return !slices.Contains(excused, f.Check) })
		if !barred && v.Version.App == sent.Version.App && v.Resource == sent.Resource &&
			v.RankFLOPS > clearly*sent.RankFLOPS && (best == nil || v.RankFLOPS > best.RankFLOPS) {
			best = &p.Verdicts[i]
		}
	}
	return best
}

// withheld is a faster version, with the tests that kept it from the request as it stood.
type withheld struct {
	message string
	tests   []selection.Failure
}

func comparison(b audit.Batch, p *selection.Prediction, faster *selection.Verdict) string {
	return fmt.Sprintf("%s came, rated at %s, where %s is rated at %s.", batchWords(b), words.Speed(b.VerdictIn(p).RankFLOPS), words.Version(faster.Version), words.Speed(faster.RankFLOPS))
}

// withheldIn returns the faster version that a prediction allows, or nil.
func withheldIn(x *audit.Result, b audit.Batch, p *selection.Prediction, excused ...selection.Check) *withheld {
	v, open := fastest(b, p, excused...), fastest(b, x.Model)
	// What was open to the request as it stood went by chance, whatever else would allow it too.
	if v == nil || open != nil && open.Version == v.Version {
		return nil
	}
	w := &withheld{message: comparison(b, p, v)}
	if i := slices.IndexFunc(x.Model.Verdicts, func(was selection.Verdict) bool { return was.Version == v.Version }); i >= 0 {
		w.tests = x.Model.Verdicts[i].Obstacles()
	}
	return w
}

func withheldByMemory(x *audit.Result, b audit.Batch) *withheld {
	board, _ := x.Board(b.Resource)
	if board <= 0 || x.Model == nil || b.VerdictIn(x.Model) == nil {
		return nil
	}
	return withheldIn(x, b, x.WhatIf(func(req *wire.Request, _ *selection.Project) {
		if block := req.Coprocs.Of(b.Resource); block.TotalGlobalMem > 0 {
			block.TotalGlobalMem = max(block.TotalGlobalMem, board)
		}
	}, nil))
}

// slower looks for a faster version that the card could have had, and for what withheld it.
func slower(x *audit.Result, b audit.Batch, report report) {
	if x.Model == nil || b.VerdictIn(x.Model) == nil {
		return
	}
	if w := withheldByMemory(x, b); w != nil {
		f := finding.Finding{
			Cause: "understated-memory", Message: fmt.Sprintf("%s That one %s; %s.", w.message, failedTests(w.tests), boardWords(x.Board(b.Resource))),
			Fix: "Nothing to do: this project is told the usable memory, by a setting or since such a task failed.",
		}
		if !x.Ours {
			f.Severity, f.Fix = finding.Warning, "Fetch with `fetchagent run`, which reports the memory on the board, or ask the project to lower its minimum to what drivers show."
		}
		report(f)
		return
	}
	for _, card := range x.Counted[b.Resource] {
		if x.Ours || !card.Name.Known() || audit.IsNamed(card, x.Request.Coprocs.Of(b.Resource)) {
			continue
		}
		if w := withheldIn(x, b, x.AsCard(b.Resource, card)); w != nil {
			report(finding.Finding{
				Cause: "lesser-card", Message: fmt.Sprintf("%s The request describes a lesser card; the %s could have had it.", w.message, words.Card(card)),
				Fix: "Fetch with `fetchagent run`, which asks for each kind of card in turn.",
			})
			return
		}
	}
	because := func(reason audit.Reason, w *withheld) {
		report(explained(w.message, []audit.Cause{{Reason: reason, Likelihood: audit.Certain, Tests: w.tests}}, b.Resource, x.Ours))
	}
	if w := withheldIn(x, b, x.Model, selection.CheckQuota); w != nil {
		because(audit.Quota, w)
	} else if w := withheldIn(x, b, x.Model, selection.CheckDriver, selection.CheckCUDA, selection.CheckCAL, selection.CheckOpenCLRevision); w != nil {
		because(audit.Driver, w)
	} else if v := fastest(b, x.Model); v != nil && x.Project.Config.RandomFactor > 0 {
		report(finding.Finding{
			Cause: "chance", Message: comparison(b, x.Model, v) + " That is no fault: a server tries versions at random until a host has about 10 results with each.",
			Fix: "Nothing to do: the choice settles on the version that proves fastest here.",
		})
	}
}

var chosenByHistory = Table.Add(rule{
	Code: "version-chosen-by-history", Topic: finding.Versions, Severity: finding.Info,
	Meaning: "Measured run times overruled the plan classes. Needs the project",
	Check:   func(d *diagnose.Diagnosis, report report) { eachBatch(d, report, byHistory) },
})

func byHistory(x *audit.Result, b audit.Batch, report report) {
	if x.Model == nil {
		return
	}
	sent := b.VerdictIn(x.Model)
	if sent == nil || sent.Basis != selection.FromHost || !sent.Wins {
		return
	}
	if v := fastest(b, x.WhatIf(func(_ *wire.Request, p *selection.Project) { p.Records = nil }, nil)); v != nil {
		if rival := x.Recorded(v.Version); rival > 0 && rival < sent.Usage.FLOPS {
			report(finding.Finding{
				Message: fmt.Sprintf("The plan classes prefer %s, but it has run at %s on this host and %s at %s, so that came.",
					words.Version(v.Version), words.Speed(rival), words.Version(sent.Version), words.Speed(sent.Usage.FLOPS)),
				Fix: "Nothing to do. If the card or its driver has changed since, ask the project to reset this host's statistics.",
			})
		}
	}
}

var _ = Table.Add(rule{
	Code: "reply-differs-from-model", Topic: finding.Versions, Severity: finding.Warning,
	Meaning: "The model of the project could not have given this reply. Needs the project",
	Check: func(d *diagnose.Diagnosis, to report) {
		eachExchange(d, to, func(x *audit.Result, report report) {
			if x.ModelError != nil {
				report(finding.Finding{Message: fmt.Sprintf("The project's description cannot be used: %v.", x.ModelError), Fix: "Correct the project folder."})
			}
			for _, differs := range x.Differences {
				what := words.Count(differs.Came, "task")
				if differs.Version.App != "" {
					what += " of " + words.Version(differs.Version) + " for " + words.Resource(differs.Resource)
				}
				report(finding.Finding{
					Subject: ofResource(differs.Resource), Message: fmt.Sprintf("The reply has %s, and the model of this project has %d.", what, differs.Modelled),
					Fix: "Check that the project folder is as the server was at the time; `fetchagent explain` shows the model's reasons. An older server needs the options under <older_server>.",
				})
			}
		})
	},
})

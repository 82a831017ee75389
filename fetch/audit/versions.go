package audit

import (
	"slices"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func (c *checker) checkVersions() {
	for _, b := range c.batches {
		c.checkCALAdmitted(b)
		if c.model != nil && b.verdictIn(c.model) != nil {
			c.checkPlanClass(b)
			c.checkSpeed(b)
		}
	}
	if c.model != nil {
		c.checkCALRefused()
	}
}

// asCard predicts the reply to a request that describes one card truthfully.
func (c *checker) asCard(r wire.Resource, card *probe.Device) *selection.Prediction {
	alone := c.Host.Keep(func(d *probe.Device) bool { return d.ID == card.ID })
	block := coproc.Classes(alone, r, coproc.Options{})[0].Block
	block.Demand, block.Count = c.Request.Demand(r), c.instances(r)
	return c.whatIf(func(req *wire.Request, _ *selection.Project) { req.Coprocs.Set(r, &block) }, nil)
}

// checkPlanClass holds a version's plan class against each card that is less than its description.
func (c *checker) checkPlanClass(b batch) {
	for _, card := range b.tasks[0].Devices {
		if len(c.shortfalls(b.resource, card)) == 0 {
			continue
		}
		v := b.verdictIn(c.asCard(b.resource, card))
		if v == nil || len(deviceTests(v)) == 0 {
			continue
		}
		i := slices.IndexFunc(c.findings, func(f Finding) bool { return f.Code == TaskUnfit && f.Card == card && f.Version == v.Version })
		if i < 0 {
			c.add(b.finding(Finding{Code: TaskUnfit, Severity: finding.Error, Card: card, Tests: deviceTests(v)}))
		} else {
			c.findings[i].Tests = slices.DeleteFunc(deviceTests(v), func(f selection.Failure) bool { return f.Check == selection.CheckGPURAM })
		}
	}
}

// fastest returns the version of the batch's app and resource that ranks
// clearly above the batch's own and fails no check but those excused, or nil.
func (b batch) fastest(p *selection.Prediction, excused ...selection.Check) (best *selection.Verdict) {
	const clearly = 1.05
	sent := b.verdictIn(p)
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

// checkSpeed looks for a faster version that the card could have had, and for what withheld it.
func (c *checker) checkSpeed(b batch) {
	f := b.finding(Finding{Code: SlowerVersion, Severity: finding.Info})
	found := func(p *selection.Prediction, reason Reason, excused ...selection.Check) bool {
		v, open := b.fastest(p, excused...), b.fastest(c.model)
		// What was open to the request as it stood went by chance, whatever else would allow it too.
		if v == nil || reason != Chance && open != nil && open.Version == v.Version {
			return false
		}
		f.Faster, f.Expected, f.Actual = v.Version, v.RankFLOPS, b.verdictIn(p).RankFLOPS
		f.Causes = []Cause{{Reason: reason, Likelihood: Certain}}
		if i := slices.IndexFunc(c.model.Verdicts, func(was selection.Verdict) bool { return was.Version == v.Version }); i >= 0 && reason != Chance {
			f.Causes[0].Tests = c.model.Verdicts[i].Obstacles()
		}
		return true
	}
	board, card := c.board(b.resource)
	switch {
	case board > 0 && found(c.withMemory(b.resource, board), UnderstatedMemory):
		f.Card, f.Causes[0].Number = card, float64(board)
		// We report usable memory only on purpose.
		if !c.Ours {
			f.Severity = finding.Warning
		}
		c.findings = slices.DeleteFunc(c.findings, func(old Finding) bool { return old.Code == MemoryUnderstated && old.Resource == b.resource })
	case !c.Ours && slices.ContainsFunc(c.counted[b.resource], func(card *probe.Device) bool {
		f.Card = card
		return card.Name.Known() && !isNamed(card, c.Request.Coprocs.Of(b.resource)) && found(c.asCard(b.resource, card), LesserCard)
	}):
	case found(c.model, Quota, selection.CheckQuota),
		found(c.model, Driver, selection.CheckDriver, selection.CheckCUDA, selection.CheckCAL, selection.CheckOpenCLRevision),
		c.Project.Config.RandomFactor > 0 && found(c.model, Chance):
		f.Card = nil
	default:
		c.checkHistory(b)
		return
	}
	c.add(f)
}

func (c *checker) withMemory(r wire.Resource, board int64) *selection.Prediction {
	return c.whatIf(func(req *wire.Request, _ *selection.Project) {
		if block := req.Coprocs.Of(r); block.TotalGlobalMem > 0 {
			block.TotalGlobalMem = max(block.TotalGlobalMem, board)
		}
	}, nil)
}

// checkHistory explains a version that the plan classes alone would not have chosen.
func (c *checker) checkHistory(b batch) {
	sent := b.verdictIn(c.model)
	if sent.Basis != selection.FromHost {
		return
	}
	if v := b.fastest(c.whatIf(func(_ *wire.Request, p *selection.Project) { p.Records = nil }, nil)); v != nil && sent.Wins {
		if rival := c.recorded(v.Version); rival > 0 && rival < sent.Usage.FLOPS {
			c.add(b.finding(Finding{Code: ChosenByHistory, Severity: finding.Info, Faster: v.Version, Expected: rival, Actual: sent.Usage.FLOPS}))
		}
	}
}

// listedTarget returns a CAL target's number in the list of 2013, which goes by
// age and strength, and in which projects have written their limits.
func listedTarget(target int) int {
	if target >= 4 && target <= 7 {
		return [...]int{7, 8, 5, 6}[target-4]
	}
	return target + 1
}

// checkCALAdmitted finds an HD 4350 or 4600, whose targets lie above those of
// stronger cards, that passed a limit only by that accident.
func (c *checker) checkCALAdmitted(b batch) {
	block := c.Request.Coprocs.AMD
	if b.resource != wire.AMD || block == nil || listedTarget(block.Target) > block.Target {
		return
	}
	f := b.finding(Finding{Code: CALTarget, Severity: finding.Info, Actual: float64(block.Target), Text: block.Name})
	if c.Project != nil {
		i := slices.IndexFunc(c.Project.Classes, func(class selection.PlanClass) bool { return class.Name == b.version.PlanClass })
		if i < 0 || c.Project.Classes[i].MinCALTarget <= listedTarget(block.Target) {
			return
		}
		f.Severity, f.Expected = finding.Warning, float64(c.Project.Classes[i].MinCALTarget)
	}
	c.add(f)
}

// checkCALRefused finds a version withheld by a limit that the card meets in the list's numbering.
func (c *checker) checkCALRefused() {
	block := c.Request.Coprocs.AMD
	if block == nil || block.Seconds <= 0 {
		return
	}
	var best *selection.Verdict
	for i, v := range c.model.Verdicts {
		withheld := len(v.Failed) == 1 && v.Failed[0].Check == selection.CheckCALTarget && !v.Failed[0].AtMost &&
			(!block.HaveCAL || float64(listedTarget(block.Target)) >= v.Failed[0].Need)
		if v.Resource == wire.AMD && (withheld || v.Answer == selection.Yes) && (best == nil || v.RankFLOPS > best.RankFLOPS) {
			best = &c.model.Verdicts[i]
		}
	}
	if best != nil && best.Answer != selection.Yes {
		c.add(Finding{
			Code: CALTarget, Severity: finding.Info, Resource: wire.AMD, Version: best.Version,
			Expected: best.Failed[0].Need, Actual: float64(block.Target), Text: block.Name,
		})
	}
}

package stock

import "math"

// Estimate returns the running time that the client expects of a task before it starts.
func (p *Project) Estimate(t *Task) float64 {
	speed := t.Usage().FLOPS
	if speed <= 0 {
		return 0
	}
	if p.DontUseCorrection {
		return t.FLOP / speed
	}
	return t.FLOP / speed * p.DurationCorrection
}

// Remaining returns the running time that the client expects a task still to
// need. For one that has started, its own progress counts more the further it has come.
func (p *Project) Remaining(t *Task) float64 {
	estimate, a := p.Estimate(t), t.Active
	switch {
	case t.Computed():
		return 0
	case a == nil || a.Elapsed <= 0 && a.FractionDone <= 0:
		return estimate
	case a.FractionDone >= 1:
		return 0
	case a.FractionDone <= 0:
		// An app that reports no progress is taken to near its end ever more slowly.
		return a.Elapsed/-math.Expm1(-a.Elapsed/estimate) - a.Elapsed
	}
	whole := a.FractionElapsed / a.FractionDone
	if app := p.App(t.App); a.Elapsed <= estimate && (app == nil || !app.FractionDoneExact) {
		whole = a.FractionDone*whole + (1-a.FractionDone)*estimate
	}
	return max(whole-a.Elapsed, 0)
}

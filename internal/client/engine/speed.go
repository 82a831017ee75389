package engine

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// learnSpeed takes in the time of a finished task. Each card has its own
// figure: an average over unlike cards would have the slow one fetch too much.
func (e *Engine) learnSpeed(t *Task, cards []*probe.Device, seconds float64) {
	v := t.project.version(t.Version)
	if v == nil || seconds <= 0 {
		return
	}
	v.Finished++
	if t.Elapsed > 0 && t.Elapsed+t.Moved > 0 {
		seconds *= 1 + t.Moved/t.Elapsed
	}
	average := func(known float64) float64 { return e.cfg.rules().Speed(known, t.FLOP, seconds) }
	if t.Usage.GPUs == 0 {
		v.MeasuredFLOPS = average(v.MeasuredFLOPS)
	}
	for _, c := range cards {
		if v.CardFLOPS == nil {
			v.CardFLOPS = map[string]float64{}
		}
		v.CardFLOPS[c.ID] = average(v.CardFLOPS[c.ID])
	}
	t.project.findUntimed()
}

// moveTo keeps the time that a task has spent on other cards from passing for that of its next.
func (e *Engine) moveTo(t *Task, cards fetch.CardSet) {
	peak := 0.0
	for i := range cards.All {
		peak += e.room.Cards[i].FLOPS
	}
	if t.Elapsed == 0 {
		t.Moved = 0
	} else if peak > 0 && t.Peak > 0 {
		t.Moved = (t.Elapsed+t.Moved)*t.Peak/peak - t.Elapsed
	}
	t.Peak = peak
}

// measuredFLOPS returns a version's speed on the CPU or on the slowest of some cards, or 0 if unknown.
func (e *Engine) measuredFLOPS(v *state.Version, cards fetch.CardSet) (slowest float64) {
	if v == nil {
		return 0
	}
	if v.Usage.GPUs == 0 {
		return v.MeasuredFLOPS
	}
	for i := range cards.All {
		if flops := e.cardFLOPS(v, &e.cards[i]); flops > 0 {
			slowest = min(cmp.Or(slowest, flops), flops)
		}
	}
	return slowest
}

// cardFLOPS judges a card that has yet to finish a task by one that has, and their peak speeds.
func (e *Engine) cardFLOPS(v *state.Version, c *card) float64 {
	if flops := v.CardFLOPS[c.ID]; flops > 0 {
		return flops
	}
	for _, o := range e.cards {
		if flops := v.CardFLOPS[o.ID]; flops > 0 && o.PeakFLOPS.Value > 0 {
			return flops * c.PeakFLOPS.Value / o.PeakFLOPS.Value
		}
	}
	return 0
}

// findUntimed notes the resources on which none of the project's versions has a measured speed.
func (p *Project) findUntimed() {
	all := wire.Resources()
	p.untimed = slices.DeleteFunc(all[:], func(r wire.Resource) bool {
		return slices.ContainsFunc(p.Versions, func(v state.Version) bool {
			return v.Usage.Resource == r && (r == wire.CPU && v.MeasuredFLOPS > 0 || len(v.CardFLOPS) > 0)
		})
	})
}

// Speeds returns the measured speed of a project's versions on the devices that a call described.
func (e *Engine) Speeds(c *Call) map[wire.VersionID]float64 {
	speeds := map[wire.VersionID]float64{}
	for i := range c.Project.Versions {
		v := &c.Project.Versions[i]
		if flops := e.measuredFLOPS(v, c.described[v.Usage.Resource].cards); flops > 0 {
			speeds[v.ID] = flops
		}
	}
	return speeds
}

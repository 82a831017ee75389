package agent

import (
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/limits"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/probe"
)

func describeHold(e *engine.Engine, h limits.Hold) api.Hold {
	return api.Hold{Reason: api.Rest(h.Reason), Setting: h.Setting, Program: h.Program, Until: wallOrZero(e, h.Until)}
}

func describeLimits(e *engine.Engine, l *limits.Limits) api.Limits {
	out := api.Limits{
		Computing: describeHold(e, l.Computing), Network: describeHold(e, l.Network), InUse: l.InUse,
		CPUs: api.Cap(l.CPUs), Duty: api.Cap(l.Duty), Memory: api.Cap(l.Memory), Up: api.Cap(l.Up), Down: api.Cap(l.Down),
		Traffic: output.List(e.Settings().Traffic, func(t state.Traffic) api.Traffic { return api.Traffic(t) }),
	}
	if cards := e.Cards(); len(cards) > 0 && !slices.ContainsFunc(cards, func(d *probe.Device) bool { return l.Cards[d.ID].Allows() }) {
		out.GPUs = describeHold(e, l.Cards[cards[0].ID])
	}
	return out
}

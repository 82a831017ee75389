package cli

import (
	"testing"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestNothingAskedOfProjectsThatGroupTheCardsDifferently(t *testing.T) {
	cpu := PlannedAsk{Resource: wire.CPU, Reason: "full"}
	ask := func(label, reason string, cards ...string) PlannedAsk {
		return PlannedAsk{Resource: wire.NVIDIA, Devices: cards, Reason: reason, label: label}
	}
	apart := PlannedProject{name: "A", Asks: []PlannedAsk{cpu, ask("X", "full", "x"), ask("Y", "backed off", "y")}}
	together := PlannedProject{name: "B", Asks: []PlannedAsk{cpu, ask("X, Y", "paused", "x", "y")}}
	for want, projects := range map[string][]PlannedProject{
		"A: full. B, for X, Y: paused":                    {apart, together},
		"B: paused. A, for X: full. A, for Y: backed off": {together, apart},
		"full": {apart, apart},
	} {
		got := plannedRequest(Plan{Projects: projects}.nothingAsked()).Resources
		if got[wire.NVIDIA].Reason != want || got[wire.CPU].Reason != "full" {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

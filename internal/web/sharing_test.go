package web

import (
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/state"
)

func TestACardShowsItsTrialsAndLimits(t *testing.T) {
	m := demoMachine(t)
	m.SetCard(smallCard, state.Card{Auto: true}, m.world.Clock())
	m.LimitApp(m.Projects()[0], "fold", smallCard, 1, m.world.Clock())
	m.pass(12 * hour)
	contains(t, get(t, m.overview, "/"), "(cuda_2gb): one at a time; no more fit its memory.", "fold: at most 1 at once")
	contains(t, get(t, m.overview, "/status.json"), `"auto": true`, `"bound": "video-memory"`, `"gain": 1,`, `"sharing": null`)
}

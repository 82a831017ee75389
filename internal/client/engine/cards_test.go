package engine

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe"
)

// hostOf makes a host of cards written as "address model" or "address model UUID".
func hostOf(cards ...string) (h probe.Host) {
	for _, card := range cards {
		f := append(strings.Fields(card), "")
		h.Devices = append(h.Devices, probe.Device{
			ID: f[0], Vendor: probe.NVIDIA, CUDA: &probe.CUDAInfo{},
			Name: probe.Fact[string]{Value: f[1], Source: probe.CUDA}, UUID: probe.Fact[string]{Value: f[2], Source: probe.CUDA},
		})
	}
	return h
}

func TestAPauseFollowsItsCard(t *testing.T) {
	// The card at 1 is paused on the first host.
	for name, c := range map[string]struct {
		hosts  [][]string
		paused string
	}{
		"both move up":             {[][]string{{"1 small", "2 large"}, {"2 small", "3 large"}}, "2"},
		"they change places":       {[][]string{{"1 small", "2 large"}, {"1 large", "2 small"}}, "2"},
		"twins move up":            {[][]string{{"1 twin", "2 twin"}, {"2 twin", "3 twin"}}, "2"},
		"twins change places":      {[][]string{{"1 twin a", "2 twin b"}, {"1 twin b", "2 twin a"}}, "2"},
		"its twin stays":           {[][]string{{"1 twin", "2 twin"}, {"2 twin"}}, ""},
		"a twin is added before":   {[][]string{{"1 twin"}, {"0 twin", "1 twin"}}, "1"},
		"another takes its place":  {[][]string{{"1 small"}, {"1 large"}}, ""},
		"a like one does":          {[][]string{{"1 twin a"}, {"1 twin b"}}, ""},
		"it comes back elsewhere":  {[][]string{{"1 small"}, {"1 large"}, {}, {"1 large", "4 small"}}, "4"},
		"it comes back, and swaps": {[][]string{{"1 small"}, {"1 large"}, {"1 small"}}, "1"},
	} {
		e := New(&state.State{}, hostOf(c.hosts[0]...), testConfig(), epoch)
		e.SetCard("1", state.Card{Paused: true}, epoch)
		for i, cards := range c.hosts[1:] {
			if i%2 == 0 {
				e = New(&state.State{Host: e.Settings()}, hostOf(cards...), testConfig(), epoch)
			} else {
				e.SetHost(hostOf(cards...), epoch)
			}
		}
		paused := ""
		for _, card := range e.cards {
			if card.Paused {
				paused += card.ID
			}
		}
		if paused != c.paused {
			t.Errorf("%s: %q is paused, want %q", name, paused, c.paused)
		}
	}
}

func TestWhatWasLearntFollowsItsCard(t *testing.T) {
	w := newWorld(t, "gtx1660s-gtx1650", gpuProject(500), testConfig())
	w.pass(day)
	p := w.Projects()[0]
	p.Troubles = []state.Trouble{{Version: p.Versions[0].ID, Card: "0000:01:00.0", Strikes: 1}}
	moved := w.Host().Keep(func(*probe.Device) bool { return true })
	for i := range moved.Devices {
		moved.Devices[i].ID = strings.NewReplacer(":01:", ":02:", ":02:", ":03:").Replace(moved.Devices[i].ID)
	}
	w.SetHost(moved, w.now)
	var timed, busy []string
	for _, v := range p.Versions {
		timed = slices.AppendSeq(timed, maps.Keys(v.CardFLOPS))
	}
	for _, task := range w.Running() {
		busy = append(busy, w.Devices(task.run.on)[0].ID)
	}
	slices.Sort(timed)
	slices.Sort(busy)
	if want := []string{"0000:02:00.0", "0000:03:00.0"}; !slices.Equal(slices.Compact(timed), want) || !slices.Equal(busy, want) || p.Troubles[0].Card != want[0] {
		t.Errorf("speeds of %v, tasks on %v, troubles %+v", timed, busy, p.Troubles)
	}
}

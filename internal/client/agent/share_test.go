package agent

import (
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/tune"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestTuningIsTold(t *testing.T) {
	// measured has had ten tasks finish with each number, at so much of the card's work with one.
	measured := func(tasks int, cpus float64, gains ...float64) *tune.Record {
		rec := &tune.Record{Tasks: tasks}
		for i, gain := range gains {
			rec.Levels = append(rec.Levels, tune.Level{Finished: tune.Series{N: 10, Mean: float64(i+1) / gain}, CPUs: tune.Series{N: 1}, Reserved: cpus})
		}
		return rec
	}
	for want, tuning := range map[string]engine.Tuning{
		"one at a time, until that has been measured":     {Record: measured(1, 0), Most: 8},
		"trying 3 at once; 1 and 2 did 100% and 140%":     {Record: measured(3, 0, 1, 1.4), Most: 8},
		"one at a time; 1 and 2 did 100% and 75%":         {Record: measured(1, 0, 1, 0.75), Most: 2, Bound: engine.ByCPUs},
		"one at a time; more would put deadlines at risk": {Record: measured(1, 0, 1), Most: 1, Bound: engine.ByDeadlines},
		"2 at once, for 40% more work; 1 and 2 did 100% and 140%; no more fit its memory; 0.5 CPU set aside for each": {
			Record: measured(2, 0.5, 1, 1.4), Most: 2, Bound: engine.ByVideoMemory,
		},
	} {
		tuning.Project, tuning.Version = new(engine.Project), wire.VersionID{App: "fold", VersionNum: 102, PlanClass: "cuda"}
		if got := (api.Sharing{Tuning: []api.Tuning{describeTuning(tuning)}}).Words(); !slices.Equal(got, []string{"fold 1.02 (cuda): " + want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAppsOfOneNameAreToldApartByProject(t *testing.T) {
	lines := api.Sharing{Tuning: []api.Tuning{{Project: "a", App: "fold"}, {Project: "b", App: "fold"}, {Project: "b", App: "dock"}}}.Words()
	for i, start := range []string{"a, fold", "b, fold", "dock"} {
		if !strings.HasPrefix(lines[i], start) {
			t.Errorf("%q does not start with %q", lines[i], start)
		}
	}
}

package engine

import (
	"math"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/state"
)

func TestATaskThatMovesIsTimedForTheCardThatEndsIt(t *testing.T) {
	project := gpuProject(1)
	project.Versions = slices.DeleteFunc(project.Versions, func(v selection.Version) bool { return v.PlanClass == "cuda_5gb" })
	w := newWorld(t, mixed, project, testConfig())
	w.SetCard(largeCard, state.Card{Paused: true}, w.now)
	// The small card would take four hours, and does half.
	speedup := w.cards[0].PeakFLOPS.Value / w.cards[1].PeakFLOPS.Value
	var flop float64
	w.fate = func(task *Task) (float64, Exit) {
		if flop = task.FLOP; task.Cards()[0].ID == smallCard {
			return 4 * hour, Exit{Outcome: state.Finished}
		}
		return (4*hour - task.Elapsed) / speedup, Exit{Outcome: state.Finished}
	}
	w.pass(2 * hour)
	w.SetCard(largeCard, state.Card{}, w.now)
	w.SetCard(smallCard, state.Card{Paused: true}, w.now)
	w.pass(3 * hour)
	if got, want := w.projects[0].Versions[0].CardFLOPS[largeCard], speedup*flop/(4*hour); speedup < 1.5 || math.Abs(got/want-1) > 0.01 {
		t.Errorf("%g FLOPS, want %g; the card is %.1f times as fast", got, want, speedup)
	}
}

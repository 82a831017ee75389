package engine

import (
	"math"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/state"
)

func TestEachCardHasItsOwnSpeed(t *testing.T) {
	project := gpuProject(1000)
	project.Classes[0].MinGPURAMMB, project.Config.Limits.GPU.Tasks = 1e6, 0
	w := newWorld(t, mixed, project, testConfig())
	seconds := map[string]float64{largeCard: 10 * minute, smallCard: 3 * hour}
	w.fate = func(t *Task) (float64, Exit) { return seconds[t.Cards()[0].ID], Exit{Outcome: state.Finished} }
	w.pass(7 * hour)
	seen := map[float64]bool{}
	for _, task := range w.tasks {
		cards := task.Cards()
		if cards == nil {
			cards = w.Devices(task.MayRunOn())
		}
		want := 0.0
		for _, c := range cards {
			want = max(want, seconds[c.ID])
		}
		if seen[want] = true; want > 0 && math.Abs(task.estimate()-want) > 1 {
			t.Errorf("%s is thought to take %.0f s, want %.0f", task.Name, task.estimate(), want)
		}
	}
	if !seen[seconds[largeCard]] || !seen[seconds[smallCard]] {
		t.Errorf("the tasks held take %v seconds", seen)
	}
}

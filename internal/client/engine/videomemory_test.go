package engine

import (
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/state"
)

func (w *world) available(megabytes map[string]int64, seconds float64, tasks ...TaskMemory) {
	m := VideoMemory{Available: map[string]int64{}, Tasks: tasks, Until: w.now + seconds}
	for card, n := range megabytes {
		m.Available[card] = n << 20
	}
	w.SetVideoMemory(m)
}

func (w *world) held() bool {
	return slices.ContainsFunc(w.tasks, func(t *Task) bool { return t.Obstacle() == NoVideoMemory })
}

func TestATaskWaitsForVideoMemory(t *testing.T) {
	for name, release := range map[string]func(*world){
		"it comes free":         func(w *world) { w.available(map[string]int64{largeCard: 5937}, hour) },
		"it becomes unknown":    func(w *world) { w.available(nil, hour) },
		"no reading comes more": func(w *world) { w.pass(100) },
	} {
		w := newWorld(t, mixed, gpuProject(60), testConfig())
		w.available(map[string]int64{largeCard: 1000, smallCard: 3904}, 700)
		w.pass(600)
		if w.wantBusy(map[string]int{smallCard: 1}); !w.held() {
			t.Errorf("%s: no task says why it waits", name)
		}
		release(w)
		if w.wantBusy(map[string]int{smallCard: 1, largeCard: 1}); w.held() {
			t.Errorf("%s: a task still waits", name)
		}
	}
}

func TestASmallerTaskTakesWhatIsLeft(t *testing.T) {
	for _, auto := range []bool{false, true} {
		w := newWorld(t, mixed, gpuProject(60), testConfig())
		w.settings.Cards = map[string]state.Card{largeCard: {Auto: auto}}
		w.arrange(w.now)
		w.pass(600)
		w.available(map[string]int64{largeCard: 3000, smallCard: 0}, 30*day)
		w.pass(day)
		if ran := w.ran(state.Finished); ran["cuda_5gb "+largeCard] > 2 || ran["cuda_2gb "+smallCard] > 1 || ran["cuda_2gb "+largeCard] == 0 {
			t.Errorf("tuned %v: ran %v", auto, ran)
		}
	}
}

func TestADesktopHoldsNoTaskBack(t *testing.T) {
	project := gpuProject(60)
	for i := range project.Classes {
		if c := &project.Classes[i]; c.Name == "cuda_5gb" {
			c.MinGPURAMMB, c.UsedGPURAMMB = 5900, 5900
		}
	}
	w := newWorld(t, mixed, project, testConfig())
	w.available(map[string]int64{largeCard: 5500}, 30*day)
	if w.pass(day); w.ran(state.Finished)["cuda_5gb "+largeCard] == 0 {
		t.Errorf("ran %v", w.ran(state.Finished))
	}
}

func TestATaskIsTriedBeforeItWouldBeLate(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(4), testConfig())
	w.available(map[string]int64{largeCard: 0, smallCard: 0}, 100*day)
	w.pass(hour)
	w.wantBusy(map[string]int{})
	if w.pass(60 * day); w.count(selection.Valid) != 4 {
		t.Errorf("%d are valid", w.count(selection.Valid))
	}
}

func TestATaskThatTakesMoreThanItSaysGetsNoCompany(t *testing.T) {
	project := gpuProject(60)
	for i := range project.Classes {
		project.Classes[i].MinGPURAMMB, project.Classes[i].UsedGPURAMMB = 1000, 1000
	}
	w := newWorld(t, mixed, project, testConfig())
	w.pass(600)
	first := w.running[slices.IndexFunc(w.running, func(t *Task) bool { return t.Cards()[0].ID == largeCard })]
	seen := func(megabytes int64) {
		w.available(map[string]int64{largeCard: 5937}, hour, TaskMemory{first.Project, first.Name, map[string]int64{largeCard: megabytes << 20}})
	}
	seen(5500)
	w.settings.Cards = map[string]state.Card{largeCard: {Tasks: 2}}
	w.arrange(w.now)
	w.wantBusy(map[string]int{largeCard: 1, smallCard: 1})
	seen(2000)
	w.wantBusy(map[string]int{largeCard: 2, smallCard: 1})
}

func TestFailuresForWantOfMemoryThatIsTakenBarNoCard(t *testing.T) {
	for megabytes, barred := range map[int64]bool{0: false, 5937: true} {
		w := newWorld(t, mixed, gpuProject(20), testConfig())
		w.fate = func(*Task) (float64, Exit) { return 5, Exit{Outcome: state.Failed, Blame: state.TaskFault} }
		w.available(map[string]int64{largeCard: megabytes, smallCard: megabytes}, 100*day)
		w.pass(30 * day)
		if p := w.projects[0]; len(w.ran(state.Failed)) == 0 || len(p.Troubles) > 0 != barred {
			t.Errorf("with %d MB: failed %v, and holds %+v against them", megabytes, w.ran(state.Failed), p.Troubles)
		}
	}
}

func TestNoMoreIsFetchedForACardThatWaits(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(1000), testConfig())
	w.available(map[string]int64{largeCard: 0, smallCard: 0}, 100*day)
	w.pass(hour)
	tasks := len(w.tasks)
	if w.pass(2 * day); tasks == 0 || len(w.tasks) != tasks {
		t.Errorf("%d tasks became %d, in %d requests", tasks, len(w.tasks), len(w.calls))
	}
}

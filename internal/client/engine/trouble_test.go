package engine

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// failOn makes runs on one card go wrong: after some seconds, with a failure.
func (w *world) failOn(card string, seconds float64) {
	healthy := w.fate
	w.fate = func(t *Task) (float64, Exit) {
		if cards := t.Cards(); len(cards) > 0 && (card == "" || cards[0].ID == card) {
			return seconds, Exit{Outcome: state.Failed, End: state.End{ExitStatus: 2}}
		}
		return healthy(t)
	}
}

func TestFailingVersionIsKeptOffOneCard(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(1000), testConfig())
	w.failOn(smallCard, 2)
	w.pass(20 * hour)
	if got := w.count(selection.Failed); got != maxStrikes {
		t.Errorf("%d tasks failed, want %d", got, maxStrikes)
	}
	if busy := w.busy(); busy[largeCard] != 1 || busy[smallCard] != 0 {
		t.Errorf("running: %v", busy)
	}
	if p := w.projects[0]; !p.UsableMemory || w.calls[len(w.calls)-1].Coprocs.NVIDIA.TotalGlobalMem%(1<<30) == 0 {
		t.Error("board memory is still reported after a failure")
	}
}

func TestUsableMemoryNeedsEvidenceAndIsLifted(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(1000), testConfig())
	healthy, p := w.fate, w.projects[0]
	w.pass(1)
	w.Exited(w.running[0], Exit{Outcome: state.Failed}, w.now)
	if w.pass(hour); p.UsableMemory {
		t.Error("one failure is taken for a lack of memory")
	}
	w.pass(day)
	w.failOn(smallCard, 2)
	if w.pass(12 * hour); len(p.Troubles) == 0 || p.UsableMemory {
		t.Errorf("a version that has worked on the card is taken to lack memory: %+v", p.Troubles)
	}

	w = newWorld(t, mixed, gpuProject(1000), testConfig())
	w.failOn(smallCard, 2)
	w.pass(hour)
	p, w.fate = w.projects[0], healthy
	told := p.UsableMemory
	if w.SetWork(p, "", true, w.now); !told || p.UsableMemory {
		t.Errorf("usable memory: %v, and %v after work is allowed", told, p.UsableMemory)
	}
}

func TestTaskThatFailsOnABorrowedCardRunsAgainOnItsOwn(t *testing.T) {
	project := gpuProject(4)
	project.Versions = slices.DeleteFunc(project.Versions, func(v selection.Version) bool { return v.PlanClass == "cuda_5gb" })
	project.Jobs[0].FLOP /= 30
	w := newWorld(t, mixed, project, testConfig())
	healthy := w.fate
	// Jobs that come for the large card's description need its memory, and are the longer.
	w.fate = func(task *Task) (float64, Exit) {
		switch {
		case task.Description.Memory <= 4<<30:
			return 1, Exit{Outcome: state.Finished}
		case task.Cards()[0].ID == smallCard:
			return 2, Exit{Outcome: state.Failed}
		}
		return healthy(task)
	}
	w.pass(day)
	borrowed := w.ran(state.Failed)["cuda_2gb "+smallCard]
	if borrowed == 0 || w.count(selection.Valid) != 4 || len(w.projects[0].Troubles) > 0 {
		t.Errorf("%d failed on the small card; %d are valid; troubles %v", borrowed, w.count(selection.Valid), w.projects[0].Troubles)
	}
}

func TestTaskThatOnlyCheckpointsIsLeftAlone(t *testing.T) {
	project := gpuProject(1)
	project.Jobs[0].FLOP /= 50
	w := newWorld(t, mixed, project, testConfig())
	w.failOn("", 100*day)
	for range 100 {
		if w.pass(20 * minute); len(w.running) != 1 {
			t.Fatalf("it was stopped: %v", w.runs)
		}
		w.Progressed(w.running[0], Progress{Checkpointed: true}, w.now)
	}
}

func TestStalledTasksAreAborted(t *testing.T) {
	project := gpuProject(1000)
	project.Jobs[0].FLOP /= 50
	w := newWorld(t, mixed, project, testConfig())
	w.failOn(smallCard, 100*day)
	w.pass(20 * hour)
	if ran := w.ran(state.Aborted); len(ran) != 1 || ran["cuda_2gb "+smallCard] != 2 || w.busy()[smallCard] != 0 {
		t.Errorf("aborted %v; running %v", ran, w.busy())
	}
}

func TestSlowTaskThatProgressesIsLeftAlone(t *testing.T) {
	project := gpuProject(1)
	project.Jobs[0].FLOP /= 50
	w := newWorld(t, mixed, project, testConfig())
	w.failOn("", 100*day)
	for i := range 100 {
		w.pass(20 * minute)
		if len(w.running) != 1 {
			t.Fatalf("it was stopped: %v", w.runs)
		}
		w.Progressed(w.running[0], Progress{Fraction: float64(i+1) / 101}, w.now)
	}
}

// Every task that is given back lowers the quota, so what brought it must not be repeated.
func TestGivingBackNeverLoops(t *testing.T) {
	for name, spoil := range map[string]func(*world){
		"refused by the runner": func(w *world) {
			w.cfg.Check = func(*wire.Task) error { return errors.New("it needs VirtualBox") }
		},
		"too large for every card": func(w *world) {
			w.tamper = func(r *wire.Reply) {
				for i := range r.AppVersions {
					r.AppVersions[i].GPURAM = 64 << 30
				}
			}
		},
		"fails on every card": func(w *world) { w.failOn("", 2) },
	} {
		for _, untilIdle := range []bool{false, true} {
			cfg := testConfig()
			cfg.UntilIdle = untilIdle
			w := newWorld(t, mixed, gpuProject(100_000), cfg)
			spoil(w)
			w.pass(23 * hour)
			firstDay := len(w.server.Tasks())
			w.pass(3 * hour) // a barred version's tasks wait a day for their last try
			if waits := slices.ContainsFunc(w.tasks, func(t *Task) bool { return t.End == nil }); firstDay == 0 || firstDay > 20 || waits {
				t.Errorf("%s: %d tasks sent in a day, %d held", name, firstDay, len(w.tasks))
			}
			// Tasks that go straight back are tried after 1, 2, 4, 8 and 16 days, and a failing version daily, and whenever a bar ends.
			most := 6 * firstDay
			if len(w.runs) > 0 {
				most = firstDay + 4*60
			} else if !w.Idle() {
				t.Errorf("%s: %d tasks held", name, len(w.tasks))
			}
			if w.pass(60 * day); len(w.server.Tasks()) > most {
				t.Errorf("%s: %d tasks sent in a day, and %d in two months", name, firstDay, len(w.server.Tasks()))
			}
		}
	}
}

func TestBarEndsOnceTheCardWorks(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(1000), testConfig())
	healthy := w.fate
	w.failOn(smallCard, 2)
	w.pass(hour)
	w.fate = healthy
	w.pass(5 * day)
	if p := w.projects[0]; w.ran(state.Finished)["cuda_2gb "+smallCard] == 0 || len(p.Troubles)+len(p.Closures) > 0 {
		t.Errorf("ran %v; troubles %v; closures %v", w.ran(state.Finished), p.Troubles, p.Closures)
	}
}

// As when a finished task's outputs could not be collected, before a restart and again after it.
func TestTaskPostponedTwiceRunsOnce(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(1), testConfig())
	w.pass(1)
	for task := w.running[0]; task.NotBefore < w.now+2*minute; {
		w.Exited(task, Exit{Outcome: state.Postponed, Delay: max(task.NotBefore-w.now, 0) + minute}, w.now)
	}
	if len(w.postponed) != 1 {
		t.Fatalf("it waits %d times", len(w.postponed))
	}
	if w.pass(day); w.count(selection.Valid) != 1 {
		t.Errorf("runs: %+v", w.runs)
	}
}

func TestDamagedTasksNeverLoop(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(100_000), testConfig())
	w.tamper = func(r *wire.Reply) { r.Workunits = nil }
	if w.pass(30 * minute); len(w.calls) > 3*maxStrikes || len(w.tasks) > 0 {
		t.Errorf("%d requests; %d tasks held", len(w.calls), len(w.tasks))
	}
	w.tamper = nil
	if w.pass(day); w.count(selection.Valid) == 0 {
		t.Error("work did not come again once the project was mended")
	}
}

func TestSleepIsNoStall(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(1), testConfig())
	w.pass(1)
	task := w.running[0]
	night := 2 * stallFactor * max(task.estimate(), stallFloor)
	w.now, w.ends[task] = w.now+night, w.ends[task]+night
	w.Slept(night)
	if w.pass(1); !task.Running() || task.ElapsedAt(w.now) > 3 {
		t.Errorf("after %.0f s: %+v", task.ElapsedAt(w.now), task.End)
	}
}

func TestFailureOnAVanishedCardIsNotTheVersions(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(1), testConfig())
	w.pass(1)
	w.SetHost(w.host.Keep(func(*probe.Device) bool { return false }), w.now)
	w.Exited(w.running[0], Exit{Outcome: state.Failed}, w.now)
	if p := w.projects[0]; len(p.Troubles) > 0 || p.UsableMemory {
		t.Errorf("got %+v", p.Project)
	}
}

// Old servers read only work_req_seconds, and so send CPU tasks to a host that asks for GPU work.
func TestGivingBackWhatWasNotAskedForNeverLoops(t *testing.T) {
	cfg := testConfig()
	cfg.Check = func(*wire.Task) error { return errors.New("it needs VirtualBox") }
	w := newWorld(t, mixed, gpuProject(0), cfg)
	w.tamper = func(r *wire.Reply) {
		if len(w.calls) > 4*maxStrikes {
			t.Fatal("the engine keeps asking")
		}
		if w.calls[len(w.calls)-1].WantsWork() {
			r.AppVersions = []wire.AppVersion{{VersionID: wire.VersionID{App: "vm"}}}
			r.Workunits = []wire.Workunit{{Name: "w", App: "vm", FLOP: 1e12}}
			r.Results = []wire.Result{{Name: fmt.Sprint("t", len(w.calls)), Workunit: "w", Deadline: w.now + day}}
		}
		for _, report := range w.calls[len(w.calls)-1].Reports {
			r.Acks = append(r.Acks, wire.Named{Name: report.Name})
		}
	}
	if w.pass(30 * minute); len(w.tasks) > 0 || w.serial == 0 {
		t.Errorf("%d tasks came, and %d are held", w.serial, len(w.tasks))
	}
}

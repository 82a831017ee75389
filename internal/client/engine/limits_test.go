package engine

import (
	"math"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/limits"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// step carries out what is due at once, and counts it by kind.
func (w *world) step() map[Kind]int {
	counts := map[Kind]int{}
	for actions, _ := w.Step(w.now); len(actions) > 0; actions, _ = w.Step(w.now) {
		for _, a := range slices.Clone(actions) {
			counts[a.Kind]++
			w.carryOut(a)
		}
	}
	return counts
}

func cpuWorld(t *testing.T, edit func(*Config)) *world {
	project, cfg := testproject.Demo(), testConfig()
	project.Jobs[0].Count, project.Jobs[1].Count = 12, 0
	edit(&cfg)
	w := newWorld(t, "cpu-only", project, cfg)
	w.fate = func(t *Task) (float64, Exit) { return 10*hour - t.Elapsed, Exit{Outcome: state.Finished} }
	w.pass(1)
	return w
}

func TestAUserStopsTheDisplaysCardUntilIdle(t *testing.T) {
	w := busyWorld(t)
	w.SetReadings(limits.Readings{LastInput: w.now, Displays: map[string]bool{smallCard: true, largeCard: false}}, w.now)
	w.wantBusy(map[string]int{"": 4, largeCard: 1})
	w.pass(3 * minute)
	w.wantBusy(map[string]int{"": 4, smallCard: 1, largeCard: 1})
}

func TestUnderLoadTasksStandStillAndLoseNothing(t *testing.T) {
	w := busyWorld(t)
	running := slices.Clone(w.running)
	elapsed := running[0].ElapsedAt(w.now)
	w.SetReadings(limits.Readings{Load: 0.9}, w.now)
	if did := w.step(); did[Suspend] != len(running) || did[Quit] > 0 || w.Idle() {
		t.Errorf("with %d running: %v", len(running), did)
	}
	w.now += hour
	w.SetReadings(limits.Readings{}, w.now)
	if did := w.step(); did[Start] != len(running) || !slices.Equal(w.running, running) || running[0].ElapsedAt(w.now) != elapsed {
		t.Errorf("afterwards %v, and %v s have become %v", did, elapsed, running[0].ElapsedAt(w.now))
	}

	w.SetReadings(limits.Readings{Load: 0.9}, w.now)
	w.step()
	w.SetPaused(true)
	if w.step(); len(w.running) > 0 {
		t.Errorf("%d keep their devices through a pause", len(w.running))
	}
}

func TestMemoryInUse(t *testing.T) {
	const gb = 1 << 30
	for size, want := range map[float64]int{3 * gb: 2, 9 * gb: 0} { // of 16, half in use and 90% if not
		w := cpuWorld(t, func(*Config) {})
		for _, task := range w.tasks {
			task.Memory = size
			w.Progressed(task, Progress{Checkpointed: true}, w.now)
			w.Measured(task, size, 0)
		}
		w.step()
		idle := len(w.running)
		if !w.Needs(w.now).Input || idle != int(14.4*gb/size) {
			t.Errorf("%d tasks of %v run, and it senses %+v", idle, size, w.Needs(w.now))
		}
		w.SetReadings(limits.Readings{LastInput: w.now}, w.now)
		if did := w.step(); len(w.running) != want || did[Quit] != idle-want || did[Start] > 0 || w.tasks[len(w.tasks)-1].Obstacle() != NoMemory {
			t.Errorf("in use, %d tasks of %v run after %v", len(w.running), size, did)
		}
		if w.pass(3*minute + 1); len(w.running) != idle {
			t.Errorf("idle again, %d tasks of %v run", len(w.running), size)
		}
	}
}

func TestTheTaskWithMostSwapWaits(t *testing.T) {
	w := cpuWorld(t, func(c *Config) { c.Prefs.SwapMaxUsedPct = 50 })
	small, large := w.running[0], w.running[1]
	w.Measured(small, 1, 0.9e9)
	if w.step(); !small.Running() {
		t.Fatal("it was stopped under the limit")
	}
	w.Measured(large, 1, 1.5e9)
	if did := w.step(); did[Quit] != 1 || large.Running() || !small.Running() {
		t.Errorf("%v", did)
	}
}

func TestTheThrottleCountsInEstimates(t *testing.T) {
	w := cpuWorld(t, func(c *Config) { c.Prefs.IdleCPUUsagePct = 5 })
	task := w.running[0]
	before := task.ElapsedAt(w.now)
	w.Throttled(task, 95)
	if ran := task.ElapsedAt(w.now+100) - before; ran != 5 || w.availability() != 0.05 || w.gpuAvailability() != 0.05 {
		t.Errorf("it ran %v s, and %v of the time is expected", ran, w.availability())
	}
}

func TestProjectsTakeTurnsAtCheckpoints(t *testing.T) {
	w := cpuWorld(t, func(c *Config) { c.Client.NCPUs = 1 })
	first := w.running[0]
	w.pass(minute)
	second := w.Attach("http://127.0.0.1/second/", w.now)
	second.NoNewWork = true
	record := *first.Task
	record.Name, record.Serial, record.Started, record.Elapsed = "other", 999, false, 0
	waiting := &Task{Task: &record}
	w.hold(second, waiting, w.now)
	w.arrange(w.now)

	checkpoint := func(after float64) *Task {
		w.pass(after)
		task := w.running[0]
		w.Progressed(task, Progress{Fraction: task.ElapsedAt(w.now) / (10 * hour), Checkpointed: true}, w.now)
		w.step()
		return w.running[0]
	}
	if checkpoint(50*minute) != first {
		t.Error("it gave way within its period")
	}
	if w.pass(30 * minute); w.running[0] != first {
		t.Error("it gave way without a checkpoint")
	}
	if checkpoint(0) != waiting {
		t.Error("it did not give way")
	}
	if checkpoint(hour) != waiting {
		t.Error("the project that has had less gave way")
	}
	if checkpoint(hour).project != first.project {
		t.Error("the first project got no further turn")
	}
}

func TestWhatProjectsLearn(t *testing.T) {
	cfg := testConfig()
	cfg.Client = appconfig.ClientConfig{DeviceName: "attic", NoDiskUsage: true, NoOpenCL: true, MaxTasksReported: 1}
	w := newWorld(t, mixed, gpuProject(40), cfg)
	w.SetConditions(Conditions{DiskTotal: 1 << 40, DiskFree: 1 << 39, DiskUsed: 99})
	w.pass(day)
	most := 0
	for _, r := range w.calls {
		if most = max(most, len(r.Reports)); r.Host.DomainName != "attic" || r.DiskUsage.UsedTotal != 0 || r.Coprocs.NVIDIA.HaveOpenCL {
			t.Fatalf("%+v, %+v, %+v", r.Host, r.DiskUsage, r.Coprocs.NVIDIA)
		}
	}
	if w.cfg.Client.SuppressNetInfo = true; most != 1 || w.HostInfo(w.now).DomainName != "" || w.host.Devices[0].OpenCL == nil {
		t.Errorf("%d reports at once, from %q", most, w.HostInfo(w.now).DomainName)
	}
}

func TestOverdueTasks(t *testing.T) {
	for days, aborted := range map[float64]bool{-1: false, 0.1: true, 5: false} {
		w := cpuWorld(t, func(c *Config) { c.Client.MaxOverdueDays = &days })
		task := w.running[0]
		task.Deadline = w.now
		if w.pass(3 * hour); aborted != (task.End != nil && task.End.State == wire.Aborted && task.End.ExitStatus == boinc.ExitOverdue) {
			t.Errorf("with %v days: %+v", days, task.End)
		}
	}
}

func TestAnAppsOwnOptions(t *testing.T) {
	apps := appconfig.AppConfig{Apps: []appconfig.App{{Name: "sieve", FractionDoneExact: true, ReportResultsImmediately: true}}}
	w := cpuWorld(t, func(c *Config) { c.Setups = map[string]Setup{projectURL: {Apps: apps}} })
	task := w.running[0]
	w.Progressed(task, Progress{Fraction: 0.25}, w.now)
	if left := task.Remaining(w.now); left != 3*task.ElapsedAt(w.now) {
		t.Errorf("%v s are left after %v", left, task.ElapsedAt(w.now))
	}
	if task.End = (&state.End{At: w.now}); w.reportTime(task, w.now) != w.now {
		t.Error("its report waits")
	}
}

func TestHalfLifeOfRecentWork(t *testing.T) {
	w := cpuWorld(t, func(c *Config) { c.Client.RECHalfLifeDays = 2 })
	p := w.projects[0]
	p.RecentWork, p.RecentAt, p.peakFLOPS = 100, w.now, 0
	if p.accrue(w.now + 4*day); math.Abs(p.RecentWork-25) > 1e-6 {
		t.Error(p.RecentWork)
	}
}

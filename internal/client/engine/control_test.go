package engine

import (
	"math"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/limits"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func busyWorld(t *testing.T) *world {
	project := testproject.Demo()
	project.Jobs[0].Count, project.Jobs[1].Count = 2000, 2000
	w := newWorld(t, mixed, project, testConfig())
	w.pass(minute)
	return w
}

func (w *world) atWork() (cpu, gpu bool) {
	on := func(cards bool) bool {
		return slices.ContainsFunc(w.running, func(t *Task) bool { return t.Usage.GPUs > 0 == cards })
	}
	return on(false), on(true)
}

func TestModes(t *testing.T) {
	never := state.Switch{Lasting: state.Never}
	brief := state.Switch{Temporary: state.Never, Until: epoch + 3*minute}
	for name, c := range map[string]struct {
		modes           state.Modes
		battery         bool
		first, cpu, gpu bool // first: cards work at once; the others are for later
	}{
		"battery":           {battery: true},
		"always":            {state.Modes{Computing: state.Switch{Lasting: state.Always}}, true, true, true, true},
		"never":             {modes: state.Modes{Computing: never, GPUs: state.Switch{Lasting: state.Always}}},
		"no GPUs":           {modes: state.Modes{GPUs: never}, cpu: true},
		"a brief pause":     {modes: state.Modes{Computing: brief}, cpu: true, gpu: true},
		"a brief GPU pause": {modes: state.Modes{GPUs: brief}, cpu: true, gpu: true},
		"briefly always":    {modes: state.Modes{Computing: state.Switch{Lasting: state.Never, Temporary: state.Always, Until: brief.Until}}, first: true},
	} {
		w := busyWorld(t)
		w.cfg.Prefs.RunOnBatteries = false
		w.SetReadings(limits.Readings{OnBattery: c.battery}, w.now)
		w.SetModes(c.modes)
		w.pass(1)
		_, first := w.atWork()
		w.pass(2 * minute)
		if cpu, gpu := w.atWork(); first != c.first || cpu != c.cpu || gpu != c.gpu {
			t.Errorf("%s: cards at first %v; then the CPU %v and cards %v", name, first, cpu, gpu)
		}
	}
}

func TestNetworkNeverEndsTransfersAndRequests(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(1000), testConfig())
	w.tamper = ownInputs
	actions, _ := w.Step(w.now)
	w.carryOut(actions[0])
	actions, _ = w.Step(w.now)
	actions = slices.Clone(actions)
	w.SetModes(state.Modes{Network: state.Switch{Temporary: state.Never, Until: w.now + day}})
	if next, _ := w.Step(w.now); len(next) == 0 || len(next) != len(w.moves) || next[0].Kind != Cancel {
		t.Errorf("with %d transfers under way: %+v", len(w.moves), next)
	}
	for _, a := range actions {
		w.carryOut(a)
	}
	calls := len(w.calls)
	if w.pass(day - 1); len(w.calls) != calls {
		t.Error("a request was made")
	}
	if w.pass(2); len(w.calls) == calls {
		t.Error("no request followed")
	}
}

func TestPausedTaskMakesWayAndGoesOnLater(t *testing.T) {
	for _, resource := range []wire.Resource{wire.CPU, wire.NVIDIA} {
		w := busyWorld(t)
		busy := len(w.running)
		task := w.running[slices.IndexFunc(w.running, func(t *Task) bool { return t.Usage.Resource == resource })]
		w.SetTaskPaused(task, true, w.now)
		if w.pass(day); task.Running() || task.Stage != state.Ready || len(w.running) != busy {
			t.Errorf("%s: paused, it is %s; %d of %d run", resource, task.Stage, len(w.running), busy)
		}
		w.SetTaskPaused(task, false, w.now)
		if w.pass(day); task.End == nil || task.End.State != wire.Uploaded {
			t.Errorf("%s: resumed, it ended as %+v", resource, task.End)
		}
	}
}

func TestShareFractions(t *testing.T) {
	w := busyWorld(t)
	asker, resting := w.Attach("http://127.0.0.1/asker/", w.now), w.Attach("http://127.0.0.1/resting/", w.now)
	w.Attach("http://127.0.0.1/empty/", w.now)
	resting.NoNewWork = true
	if r := w.newRequest(asker, w.now); r.ShareFraction != 1./4 || r.RunnableShareFraction != 1./2 || r.PotentialShareFraction != 1./3 {
		t.Errorf("%v of all, %v of the runnable, %v of the potential", r.ShareFraction, r.RunnableShareFraction, r.PotentialShareFraction)
	}
}

func TestTimeStatsTellOffFromPausedFromNoGPUs(t *testing.T) {
	const lost = 0.067 // of a day, at a half-life of ten
	never := state.Switch{Lasting: state.Never}
	for name, c := range map[string]struct {
		modes        state.Modes
		on, cpu, gpu float64
	}{
		"off":     {on: 1 - lost, cpu: 1, gpu: 1},
		"paused":  {state.Modes{Computing: never}, 1, 1 - lost, 1 - lost},
		"no GPUs": {state.Modes{GPUs: never}, 1, 1, 1 - lost},
	} {
		w := busyWorld(t)
		if w.SetModes(c.modes); c.on < 1 {
			w.now += day
			w.pass(1)
		} else {
			w.pass(day)
		}
		s := w.newRequest(w.projects[0], w.now).TimeStats
		if math.Abs(s.OnFraction-c.on)+math.Abs(s.ActiveFraction-c.cpu)+math.Abs(s.GPUActiveFraction-c.gpu) > 0.005 {
			t.Errorf("%s: %+v", name, s)
		}
	}
}

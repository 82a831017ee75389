package engine

import (
	"maps"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/limits"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// The cards of the mixed host.
const (
	mixed     = "gtx1660s-gtx1650"
	smallCard = "0000:01:00.0"
	largeCard = "0000:02:00.0"
)

func TestEachCardRunsWhatFitsIt(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(60), testConfig())
	w.pass(30 * day)
	ran := w.ran(state.Finished)
	if w.count(selection.Valid) != 60 || ran["cuda_5gb "+largeCard] == 0 || ran["cuda_2gb "+smallCard] == 0 || ran["cuda_5gb "+smallCard] > 0 {
		t.Errorf("%d valid; ran %v", w.count(selection.Valid), ran)
	}
	if len(w.tasks) > 0 {
		t.Errorf("%d tasks are still held", len(w.tasks))
	}
}

// busy counts the running tasks by card, with "" for the CPU.
func (w *world) busy() map[string]int {
	counts := map[string]int{}
	for _, t := range w.running {
		for _, id := range deviceIDs(t, t.Cards()) {
			counts[id]++
		}
	}
	return counts
}

func (w *world) wantBusy(want map[string]int) {
	w.t.Helper()
	w.pass(1)
	if got := w.busy(); !maps.Equal(got, want) {
		w.t.Errorf("running: got %v, want %v", got, want)
	}
}

func TestSharedCardKeepsWithinItsMemory(t *testing.T) {
	project := gpuProject(60)
	project.Classes[1].MinGPURAMMB = 1500
	w := newWorld(t, mixed, project, testConfig())
	w.SetCard(smallCard, state.Card{Tasks: 4}, w.now)
	w.SetCard(largeCard, state.Card{Tasks: 4}, w.now)
	// Two of 1500 MB in 3904; and beside one of 5000 MB in 5937, none.
	w.wantBusy(map[string]int{smallCard: 2, largeCard: 1})
}

func TestPauses(t *testing.T) {
	w := newWorld(t, mixed, testproject.Demo(), testConfig())
	all := map[string]int{"": 4, smallCard: 1, largeCard: 1}
	w.wantBusy(all)

	w.SetCard(largeCard, state.Card{Paused: true}, w.now)
	w.wantBusy(map[string]int{"": 4, smallCard: 1})
	w.SetCard(largeCard, state.Card{}, w.now)
	w.wantBusy(all)

	for name, set := range map[string]func(on bool){
		"everything": w.SetPaused,
		"project":    func(on bool) { w.EditProject(w.projects[0], w.now, func(p *state.Project) { p.Paused = on }) },
		"battery":    func(on bool) { w.SetReadings(limits.Readings{OnBattery: on}, w.now) },
	} {
		t.Log(name)
		set(true)
		w.wantBusy(map[string]int{})
		if !slices.ContainsFunc(w.tasks, (*Task).Suspended) {
			t.Error("tasks without a checkpoint were not kept in memory")
		}
		set(false)
		w.wantBusy(all)
	}
}

func TestPreferencesLimitWhatRuns(t *testing.T) {
	for name, tc := range map[string]struct {
		edit func(*Config)
		want int
	}{
		"share of CPUs": {func(c *Config) { c.Prefs.IdleMaxCPUsPct = 50 }, 2},
		"memory":        {func(c *Config) { c.Prefs.RAMMaxUsedIdlePct = 1 }, 3}, // 164 MB, and tasks of 50
		"hours":         {func(c *Config) { c.Prefs.Computing.Daily = appconfig.Hours{Start: 1, End: 2} }, 0},
		"max_concurrent": {func(c *Config) {
			c.Setups = map[string]Setup{projectURL: {Apps: appconfig.AppConfig{Apps: []appconfig.App{{Name: "sieve", MaxConcurrent: 1}}}}}
		}, 1},
	} {
		w := newWorld(t, "cpu-only", testproject.Demo(), testConfig())
		w.pass(1)
		cfg := testConfig()
		tc.edit(&cfg)
		w.SetPaused(true)
		w.pass(1)
		w.Configure(cfg, w.now)
		w.SetPaused(false)
		if w.pass(1); len(w.running) != tc.want {
			t.Errorf("%s: %d running, want %d", name, len(w.running), tc.want)
		}
	}
}

func TestTaskOnTwoCards(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(4), testConfig())
	w.tamper = func(r *wire.Reply) {
		for i := range r.AppVersions {
			r.AppVersions[i].Coproc, r.AppVersions[i].GPURAM = &wire.CoprocUse{Type: "NVIDIA", Count: 2}, 0
		}
	}
	w.cfg.Report.Policy = coproc.Floor
	w.Configure(w.cfg, w.now)
	if w.wantBusy(map[string]int{smallCard: 1, largeCard: 1}); len(w.running) != 1 {
		t.Errorf("%d tasks run", len(w.running))
	}
}

func TestDeadlineAtRiskTakesTheDevice(t *testing.T) {
	for name, tc := range map[string]struct {
		host          string
		group, places int
		resource      wire.Resource
	}{
		"a CPU task is suspended": {"cpu-only", 0, 4, wire.CPU},
		"a GPU task exits":        {"gtx1060-3gb-6gb", 1, 1, wire.NVIDIA},
	} {
		t.Run(name, func(t *testing.T) {
			project := testproject.Demo()
			project.Jobs, project.Classes[1].MinGPURAMMB = []selection.Jobs{project.Jobs[tc.group]}, 1e6
			project.Jobs[0].Count = tc.places
			w := newWorld(t, tc.host, project, testConfig())
			w.tamper = func(r *wire.Reply) {
				for i := range r.Workunits {
					r.Workunits[i].FLOP = r.AppVersions[0].FLOPS * 4 * day
				}
			}
			w.pass(hour)

			rush := project.Jobs[0]
			rush.Count, rush.FLOP, rush.DelaySeconds = 1, w.tasks[0].FLOPS*hour, 6*hour
			if err := w.server.AddJobs(rush); err != nil {
				t.Fatal(err)
			}
			w.tamper = nil
			_, d := w.Plan(w.projects[0], fetch.Forced, w.now)
			ask := &d.Requests[0].Asks[len(d.Requests[0].Asks)-1]
			if ask.Demand = (wire.Demand{Seconds: 1}); tc.resource != wire.CPU {
				ask.Class = 0
			}
			w.carryOut(Action{Kind: Contact, Call: w.Begin(&d.Requests[0], w.now)})
			if len(w.tasks) != tc.places+1 {
				t.Fatalf("%d tasks held", len(w.tasks))
			}
			if w.pass(6 * hour); w.count(selection.Valid) != 1 {
				t.Errorf("the pressing task was not returned in time: %v", w.runs)
			}
			if w.pass(5 * day); w.count(selection.Valid) != tc.places+1 {
				t.Errorf("%d valid", w.count(selection.Valid))
			}
		})
	}
}

func TestWideTaskIsNotPassedOverForEver(t *testing.T) {
	project := testproject.Demo()
	project.Jobs = project.Jobs[:1]
	project.Jobs[0].Count, project.Jobs[0].FLOP = 1000, 5e9*hour
	w := newWorld(t, "cpu-only", project, testConfig())
	w.fate = func(t *Task) (float64, Exit) {
		return float64(1+t.Serial%7)*700 - min(t.Elapsed, 600), Exit{Outcome: state.Finished}
	}
	wide := ""
	w.tamper = func(r *wire.Reply) {
		if wide == "" && len(r.Results) > 6 {
			wide = r.Results[6].Name
			r.Workunits[6].CPUs = 4
		}
	}
	w.pass(12 * hour)
	if task, _ := w.server.Task(wide); task.State != selection.Valid {
		t.Errorf("after 12 hours it is %v", task.State)
	}
}

func TestTasksWaitForAMissingCard(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(8), testConfig())
	w.SetCard(largeCard, state.Card{}, w.now)
	w.pass(1)
	w.SetPaused(true)
	w.pass(1)
	whole := w.host
	w.SetHost(whole.Keep(func(d *probe.Device) bool { return d.ID != largeCard }), w.now)
	w.SetPaused(false)
	w.pass(day)
	if !w.MissingCards() || w.ran(state.Finished)["cuda_5gb "+smallCard] > 0 || w.count(selection.Failed) > 0 {
		t.Fatalf("missing: %v; ran %v", w.MissingCards(), w.ran(state.Finished))
	}
	w.SetHost(whole, w.now)
	if w.pass(4 * day); w.count(selection.Valid) != 8 || w.MissingCards() {
		t.Errorf("%d valid", w.count(selection.Valid))
	}
}

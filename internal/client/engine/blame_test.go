package engine

import (
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func cpuProject(jobs int) *selection.Project {
	p := testproject.Demo()
	p.Jobs = p.Jobs[:1]
	p.Jobs[0].Count, p.Config.SendAborts = jobs, false
	return p
}

// restart goes on from what is stored, after some seconds by the wall clock.
func (w *world) restart(seconds float64) {
	s := &state.State{Host: w.settings, Clock: w.Clock(w.now)}
	for _, p := range w.projects {
		s.Projects = append(s.Projects, p.Project)
		for _, f := range p.files {
			s.Files = append(s.Files, f.File)
		}
	}
	for _, t := range w.tasks {
		s.Tasks = append(s.Tasks, *t.Task)
	}
	w.now += seconds
	conditions := w.conditions
	w.Engine = New(s, w.host, w.cfg, w.now)
	w.SetConditions(conditions)
}

func TestInputsThatCannotBeHadHoldUpNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		bad     int
		failure TransferFailure
	}{
		"one is refused": {1, TransferFailure{Message: "403"}}, "four are": {4, TransferFailure{Message: "403"}},
		"one is gone": {1, TransferFailure{Permanent: true}}, "one has no room": {1, TransferFailure{Blame: state.HostFault}},
	} {
		w := newWorld(t, "cpu-only", cpuProject(c.bad), testConfig())
		var bad []string
		w.tamper, w.refuse = ownInputs, func(f *state.File) *TransferFailure {
			if !slices.Contains(bad, f.Name) && len(bad) < c.bad {
				bad = append(bad, f.Name)
			}
			if slices.Contains(bad, f.Name) {
				return &c.failure
			}
			return nil
		}
		w.pass(hour)
		if err := w.server.AddJobs(cpuProject(4).Jobs[0]); err != nil {
			t.Fatal(err)
		}
		if w.pass(day); w.count(selection.Valid) != 4 || len(w.projects[0].Closures)+len(w.projects[0].Troubles) > 0 {
			t.Errorf("%s: %d valid; %+v", name, w.count(selection.Valid), w.projects[0].Project)
		}
	}
}

func TestDownloadsThatAllFailBringLittleWork(t *testing.T) {
	shared := func(r *wire.Reply) {
		ownInputs(r)
		for i := range r.Workunits {
			r.Workunits[i].Inputs = append(r.Workunits[i].Inputs, wire.FileRef{Name: "shared"})
		}
		r.Files = append(r.Files, wire.File{Name: "shared"})
	}
	for name, fails := range map[string]func(string) bool{"all": func(string) bool { return true }, "a shared one": func(name string) bool { return name == "shared" }} {
		for _, permanent := range []bool{false, true} {
			w := newWorld(t, "cpu-only", cpuProject(100_000), testConfig())
			w.tamper, w.refuse = shared, func(f *state.File) *TransferFailure {
				if fails(f.Name) {
					return &TransferFailure{Permanent: permanent}
				}
				return nil
			}
			w.pass(1)
			first := len(w.server.Tasks())
			if w.pass(day); len(w.server.Tasks()) > 12*first {
				t.Errorf("%s, for good: %v: %d tasks came at first, and %d in a day", name, permanent, first, len(w.server.Tasks()))
			}
			w.refuse = nil
			if w.pass(2 * day); w.count(selection.Valid) == 0 {
				t.Errorf("%s, for good: %v: work did not resume", name, permanent)
			}
		}
	}
}

func TestFaultsOfFilesAndOfTheHostCountAgainstNoVersion(t *testing.T) {
	for _, x := range []Exit{
		{Outcome: state.Postponed, Blame: state.HostFault, Delay: minute},
		{Outcome: state.Postponed, Blame: state.FileFault},
	} {
		w := newWorld(t, mixed, gpuProject(4), testConfig())
		sound := w.fate
		w.fate = func(*Task) (float64, Exit) { return 0, x }
		if w.pass(2 * hour); len(w.runs) > 4*130 || len(w.tasks) == 0 || w.tasks[0].Setback.Blame != x.Blame {
			t.Errorf("%s: %d runs", x.Blame, len(w.runs))
		}
		w.fate = sound
		if p := w.projects[0]; len(p.Troubles)+len(p.Closures) > 0 {
			t.Errorf("%s: %+v", x.Blame, p.Project)
		}
		if w.pass(2 * day); w.count(selection.Valid) != 4 {
			t.Errorf("%s: %d valid once it was mended", x.Blame, w.count(selection.Valid))
		}
	}
}

func TestOnlyTheProjectsClockMakesTasksLateAfterARestart(t *testing.T) {
	for _, truly := range []bool{true, false} {
		w := newWorld(t, "cpu-only", cpuProject(8), testConfig())
		w.pass(1)
		unstarted, leap := len(w.tasks)-len(w.running), 30.0*day
		if !truly {
			w.tamper = func(r *wire.Reply) { r.SentAt = w.now - leap }
		}
		w.restart(leap)
		w.pass(minute)
		late := 0
		for _, task := range w.server.Tasks() {
			if task.Report != nil && task.Report.ExitStatus == boinc.ExitUnstartedLate {
				late++
			}
		}
		if unstarted == 0 || late != map[bool]int{true: unstarted}[truly] {
			t.Errorf("a month has truly passed: %v; %d of %d were given up", truly, late, unstarted)
		}
	}
}

func (w *world) request(p *Project) *wire.Request {
	_, d := w.Plan(p, fetch.Forced, w.now)
	c := w.Begin(&d.Requests[0], w.now)
	w.Failed(c, CallFailure{Ours: true}, w.now)
	return c.Request
}

func TestAProjectThatIsToSendNothingIsToldSo(t *testing.T) {
	for name, edit := range map[string]func(*state.Project){
		"": func(*state.Project) {}, "paused": func(p *state.Project) { p.Paused = true },
		"no new work": func(p *state.Project) { p.NoNewWork = true }, "detaching": func(p *state.Project) { p.Detaching = true },
	} {
		w := newWorld(t, "cpu-only", cpuProject(1), testConfig())
		if w.EditProject(w.projects[0], w.now, edit); w.request(w.projects[0]).DontSendWork != (name != "") {
			t.Errorf("%q: dont_send_work is wrong", name)
		}
	}
}

func TestWorkloadAndCrossProjectID(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(2), testConfig())
	w.tamper = func(r *wire.Reply) { r.WantsWorkload, r.CPID, r.EmailHash, r.UserCreatedAt = true, "new", "mail", 200 }
	w.pass(1)
	p := w.projects[0]
	older, stranger := w.Attach("http://127.0.0.1/older/", w.now), w.Attach("http://127.0.0.1/stranger/", w.now)
	older.Account, stranger.Account = state.Account{CPID: "old", EmailHash: "mail", CPIDTime: 100}, state.Account{CPID: "oldest", EmailHash: "other", CPIDTime: 1}
	r := w.request(p)
	if first := r.Workload.Tasks[0]; r.CPID != "old" || len(r.Workload.Tasks) != 2 || first.Name != w.tasks[0].Name || first.NVIDIA != 1 || first.Remaining == 0 || first.Deadline < w.now {
		t.Errorf("%q, %+v", r.CPID, r.Workload)
	}
	if r := w.request(stranger); w.calls[0].Workload != nil || r.Workload != nil || r.CPID != "oldest" {
		t.Errorf("unasked: %q, %+v", r.CPID, r.Workload)
	}
}

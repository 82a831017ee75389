package engine

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestRequestsKeepTheRules(t *testing.T) {
	project := testproject.Demo()
	project.Config.MinIntervalSeconds = 60
	w := newWorld(t, "demo", project, testConfig())
	w.pass(10 * day)
	if w.count(selection.Valid) != 42 {
		t.Errorf("%d valid", w.count(selection.Valid))
	}
	for i, r := range w.calls {
		if r.Seqno != int64(i) || (r.HostID == 0) != (i == 0) || r.Held == nil || !r.AllowMultipleClients {
			t.Errorf("request %d: seqno %d, host %d, list %v", i, r.Seqno, r.HostID, r.Held)
		}
		if r.WantsWork() && r.WorkSeconds == 0 {
			t.Errorf("request %d wants work, and its work_req_seconds is 0", i)
		}
		if i > 0 && r.TimeStats.Now < w.calls[i-1].TimeStats.Now+61 {
			t.Errorf("request %d came within the delay", i)
		}
	}
	if slices.ContainsFunc(w.server.Tasks(), func(t selection.Task) bool { return t.Resends > 0 }) {
		t.Error("the server took a held task for lost")
	}
}

func TestDamagedTaskIsReportedUntilAcknowledged(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(3), testConfig())
	damaged, ignored := "", 0
	w.tamper = func(r *wire.Reply) {
		if damaged == "" {
			damaged, r.Workunits = r.Results[0].Name, r.Workunits[1:]
		} else if len(r.Acks) > 0 && ignored < 3 {
			r.Acks = nil
			ignored++
		}
	}
	w.pass(hour)
	reports := 0
	for _, r := range w.calls {
		for _, report := range r.Reports {
			if report.Name == damaged && !report.Succeeded() && strings.Contains(report.Stderr, "no workunit") {
				reports++
			}
		}
	}
	if reports != 4 || len(w.tasks) != 2 || len(w.calls) > 8 {
		t.Errorf("%d reports in %d requests; %d tasks held", reports, len(w.calls), len(w.tasks))
	}
}

func TestAcknowledgementOfAnUnreportedTaskIsIgnored(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(2), testConfig())
	w.tamper = func(r *wire.Reply) {
		for _, task := range w.tasks {
			r.Acks = append(r.Acks, wire.Named{Name: task.Name})
		}
	}
	if w.pass(hour); len(w.tasks) != 2 || len(w.calls) < 2 {
		t.Errorf("%d tasks held after %d requests", len(w.tasks), len(w.calls))
	}
}

func TestServerAborts(t *testing.T) {
	w := newWorld(t, "cpu-only", testproject.Demo(), testConfig())
	w.pass(1)
	first, second, waiting := w.running[0], w.running[1], w.tasks[len(w.tasks)-1]
	w.obey(w.projects[0], &wire.Reply{
		Aborts:            []wire.Named{{Name: first.Name}, {Name: "unknown"}},
		AbortsIfUnstarted: []wire.Named{{Name: second.Name}, {Name: waiting.Name}},
	}, w.now)
	w.pass(2 * hour)
	for task, want := range map[*Task]int{first: boinc.ExitAbortedByProject, second: 0, waiting: boinc.ExitAbortedByProject} {
		if got, _ := w.server.Task(task.Name); got.Report != nil != (want != 0) || want != 0 && got.Report.ExitStatus != want {
			t.Errorf("%s: reported as %+v, want status %d", task.Name, got.Report, want)
		}
	}
}

func TestFailedCallBacksOffAndKeepsItsNumber(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(3), testConfig())
	actions, _ := w.Step(w.now)
	w.Failed(actions[0].Call, CallFailure{RetryAfter: 2 * hour}, w.now)
	if w.pass(2*hour - 1); len(w.calls) > 0 {
		t.Error("Retry-After was not obeyed")
	}
	if w.pass(2); len(w.calls) == 0 || w.calls[0].Seqno != 1 {
		t.Errorf("then came %d requests", len(w.calls))
	}
}

func TestDetachGivesEverythingBack(t *testing.T) {
	w := newWorld(t, "demo", testproject.Demo(), testConfig())
	w.pass(1)
	held := len(w.tasks)
	w.Detach(w.projects[0], false, w.now)
	w.pass(1)
	if w.count(selection.Failed) != held || len(w.server.Tasks()) != held || len(w.projects)+len(w.tasks)+len(w.running) > 0 {
		t.Errorf("%d of %d given back; %d sent; %d held", w.count(selection.Failed), held, len(w.server.Tasks()), len(w.tasks))
	}
}

func TestUntilIdleDoesAllTheWork(t *testing.T) {
	cfg := testConfig()
	cfg.UntilIdle = true
	project := testproject.Demo()
	project.Config.MinIntervalSeconds = 6
	w := newWorld(t, "demo", project, cfg)
	for w.pass(1); !w.Idle() && w.now < epoch+30*day; {
		w.pass(hour)
	}
	if !w.Idle() || w.count(selection.Valid) != 42 {
		t.Errorf("idle: %v, with %d valid", w.Idle(), w.count(selection.Valid))
	}
}

// Tasks may end while a reply is on its way that was empty because they were held.
func TestUntilIdleDoesAllTheWorkOfASlowProject(t *testing.T) {
	for seed := range uint64(200) {
		cfg, random := testConfig(), rand.New(rand.NewPCG(seed, 0))
		cfg.UntilIdle = true
		w := newWorld(t, "demo", testproject.Demo(), cfg)
		w.fate = func(*Task) (float64, Exit) { return 1 + random.Float64(), Exit{Outcome: state.Finished} }
		w.lag = func() float64 { return random.ExpFloat64() * float64(seed%10) }
		for w.pass(1); !w.Idle() && w.now < epoch+hour; {
			w.pass(0.1)
		}
		if !w.Idle() || w.count(selection.Valid) != 42 {
			t.Errorf("seed %d: idle: %v, with %d valid", seed, w.Idle(), w.count(selection.Valid))
		}
	}
}

func TestFilesGoWithTheirLastUser(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(2), testConfig())
	w.tamper = func(r *wire.Reply) {
		r.Files = []wire.File{{Name: "app"}, {Name: "shared"}, {Name: "table", Sticky: true}}
		for i := range r.Workunits {
			r.Workunits[i].Inputs = []wire.FileRef{{Name: "shared"}, {Name: "table"}}
		}
		for i := range r.AppVersions {
			r.AppVersions[i].Files = []wire.FileRef{{Name: "app"}}
		}
	}
	w.pass(1)
	w.Abort(w.tasks[0], w.now)
	if w.pass(1); len(w.tasks) != 1 || w.deleted != nil {
		t.Errorf("with %d tasks left, deleted %v", len(w.tasks), w.deleted)
	}
	if w.pass(5 * day); !slices.Equal(w.deleted, []string{"shared"}) || len(w.calls[len(w.calls)-1].StickyFiles) != 1 {
		t.Errorf("at the end, deleted %v", w.deleted)
	}
	w.obey(w.projects[0], &wire.Reply{DeleteFiles: []string{"table", "app_config.xml"}}, w.now)
	if w.pass(1); !slices.Equal(w.deleted, []string{"shared", "table"}) {
		t.Errorf("on the server's order, deleted %v", w.deleted)
	}
}

func TestLateTasksAreGivenBackUnstarted(t *testing.T) {
	w := newWorld(t, "cpu-only", testproject.Demo(), testConfig())
	w.pass(1)
	w.SetPaused(true)
	w.pass(8 * day)
	if len(w.tasks) != 4 || slices.ContainsFunc(w.tasks, func(t *Task) bool { return !t.Started || t.Stage != state.Ready }) {
		t.Errorf("%d tasks held", len(w.tasks))
	}
}

func TestUntilIdleWaitsOutNoEarlierBackoff(t *testing.T) {
	cfg := testConfig()
	w := newWorld(t, mixed, gpuProject(3), cfg)
	actions, _ := w.Step(w.now)
	w.Failed(actions[0].Call, CallFailure{}, w.now)
	cfg.UntilIdle = true
	w.Engine = New(&state.State{Host: w.settings, Projects: []state.Project{w.projects[0].Project}}, w.host, cfg, w.now)
	if w.pass(1); len(w.calls) == 0 {
		t.Errorf("it waits for %.0f s", w.projects[0].NextRequest()-w.now)
	}
}

func TestReplyOfTasksThatAreHeldCountsAsEmpty(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(1), testConfig())
	var first *wire.Reply
	w.tamper = func(r *wire.Reply) {
		if first == nil {
			first = new(*r)
		}
		if *r = *first; len(w.calls) > 10 {
			t.Fatal("the engine keeps asking")
		}
	}
	if w.pass(minute); len(w.tasks) != 1 {
		t.Errorf("%d tasks are held", len(w.tasks))
	}
}

func TestFirstRequestHeedsAnAppsLimit(t *testing.T) {
	cfg := testConfig()
	cfg.Setups = map[string]Setup{projectURL: {Apps: appconfig.AppConfig{Apps: []appconfig.App{{Name: "sieve", MaxConcurrent: 1}}}}}
	w := newWorld(t, "cpu-only", testproject.Demo(), cfg)
	w.pass(1)
	if got, most := w.calls[0].CPUSeconds, w.buffer().High(); got == 0 || got > most {
		t.Errorf("asked for %g s, where one CPU can take %g", got, most)
	}
}

func TestAStickyFileIsListedAsPresentOnceItIs(t *testing.T) {
	w := newWorld(t, mixed, gpuProject(1), testConfig())
	w.tamper = func(r *wire.Reply) {
		r.Files = []wire.File{{Name: "table", Sticky: true}}
		r.Workunits[0].Inputs = []wire.FileRef{{Name: "table"}}
	}
	next := func() *Call {
		_, d := w.Plan(w.projects[0], fetch.Forced, w.now)
		return w.Begin(&d.Requests[0], w.now)
	}
	w.carryOut(Action{Kind: Contact, Call: next()})
	before := next().Request.StickyFiles
	w.drain(&w.projects[0].downloads, state.Retry{}, Download, w.now)
	w.Transferred(w.moves[0], Moved{}, w.now)
	if after := next().Request.StickyFiles; before[0].Status != 0 || after[0].Status != 1 {
		t.Errorf("listed as %v, and after the download as %v", before, after)
	}
}

package engine

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	epoch      = 1.8e9
	projectURL = "http://127.0.0.1/test/"
)

// world drives an engine against the server model, on a clock of its own.
type world struct {
	*Engine
	t      *testing.T
	now    float64
	server *selection.Server
	ends   map[*Task]float64

	// fate says how a run goes; by default it finishes in its estimated time.
	fate   func(*Task) (seconds float64, x Exit)
	refuse func(*state.File) *TransferFailure
	tamper func(*wire.Reply)
	// lag says how long an answer of the project takes; by default no time. late holds those on their way.
	lag     func() (seconds float64)
	late    []answer
	calls   []*wire.Request
	runs    []state.Run
	deleted []string
}

type answer struct {
	at      float64
	deliver func()
}

func (w *world) answer(deliver func()) {
	if w.lag == nil {
		deliver()
		return
	}
	w.late = append(w.late, answer{w.now + w.lag(), deliver})
	slices.SortStableFunc(w.late, func(a, b answer) int { return cmp.Compare(a.at, b.at) })
}

func builtin(t *testing.T, name string) probe.Host {
	t.Helper()
	host, err := probe.Builtin(name)
	if err != nil {
		t.Fatal(err)
	}
	return host
}

func testConfig() Config {
	return Config{Prefs: appconfig.DefaultPreferences(), Random: rand.New(rand.NewPCG(1, 2)).Float64}
}

// gpuProject has only GPU jobs, of a 5 GB version and a 2 GB one.
func gpuProject(jobs int) *selection.Project {
	p := testproject.Demo()
	p.Jobs = p.Jobs[1:]
	p.Jobs[0].Count = jobs
	return p
}

func newWorld(t *testing.T, host string, project *selection.Project, cfg Config) *world {
	t.Helper()
	server, err := selection.NewServer(project, nil)
	if err != nil {
		t.Fatal(err)
	}
	w := &world{t: t, now: epoch, server: server, ends: map[*Task]float64{}}
	w.fate = func(t *Task) (float64, Exit) { return t.FLOP/t.FLOPS - t.Elapsed, Exit{Outcome: state.Finished} }
	w.Engine = New(&state.State{Host: state.Host{CPID: "c", Name: "n"}}, builtin(t, host), cfg, w.now)
	w.SetConditions(Conditions{DiskTotal: 1 << 40, DiskFree: 1 << 39})
	w.Attach(projectURL, w.now)
	return w
}

// pass lets some seconds go by.
func (w *world) pass(seconds float64) {
	w.t.Helper()
	end := w.now + seconds
	for range 1_000_000 {
		actions, wake := w.Step(w.now)
		w.runs = append(w.runs, w.Changes().Runs...)
		w.Stored()
		for _, a := range slices.Clone(actions) {
			w.carryOut(a)
		}
		if len(actions) > 0 {
			continue
		}
		next := func() {}
		if len(w.late) > 0 && w.late[0].at <= wake {
			first := w.late[0]
			next, wake = func() { w.late = w.late[1:]; first.deliver() }, first.at
		}
		for _, t := range w.running {
			if w.ends[t] <= wake {
				next, wake = func() { _, x := w.fate(t); w.Exited(t, x, w.now) }, w.ends[t]
			}
		}
		if w.now = min(wake, end); wake > end {
			return
		}
		next()
	}
	w.t.Fatal("the engine spins")
}

func (w *world) carryOut(a Action) {
	switch t := a.Task; a.Kind {
	case Contact:
		req := *a.Call.Request
		req.Authenticator = testproject.AnyKey
		w.calls = append(w.calls, &req)
		reply := w.server.Handle(&req, w.now)
		if w.tamper != nil {
			w.tamper(reply)
		}
		w.answer(func() { w.Replied(a.Call, reply, w.now) })
	case Download, Upload:
		moved := Moved{MD5: cmp.Or(a.Move.File.MD5, "sum"), Bytes: a.Move.File.Size}
		if w.refuse != nil {
			moved.Failure = w.refuse(&a.Move.File)
		}
		w.answer(func() { w.Transferred(a.Move, moved, w.now) })
	case Start:
		seconds, _ := w.fate(t)
		w.ends[t] = w.now + seconds
	case Quit, Abort:
		w.Exited(t, Exit{Outcome: state.Stopped}, w.now)
	case Discard:
		w.deleted = append(w.deleted, a.Files...)
		w.Discarded(a.Project, a.Files)
	case Cancel, Delivered, Suspend, Release, Forget:
	}
}

func (w *world) count(s selection.TaskState) (n int) {
	for _, t := range w.server.Tasks() {
		if t.State == s {
			n++
		}
	}
	return n
}

// ran counts the runs that ended in one way, by plan class and card: "cuda_5gb 0000:02:00.0".
func (w *world) ran(outcome state.Outcome) map[string]int {
	counts := map[string]int{}
	for _, r := range w.runs {
		for _, card := range r.Cards {
			if r.Outcome == outcome {
				counts[r.Version.PlanClass+" "+card]++
			}
		}
	}
	return counts
}

// ownInputs gives each task of a reply an input, which is named after its workunit.
func ownInputs(r *wire.Reply) {
	for i := range r.Workunits {
		w := &r.Workunits[i]
		w.Inputs, r.Files = []wire.FileRef{{Name: w.Name}}, append(r.Files, wire.File{Name: w.Name, URLs: []string{projectURL + w.Name}})
	}
}

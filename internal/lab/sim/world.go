package sim

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
)

// How long things take.
const (
	requestSeconds  = 3
	transferSeconds = 2
	failureSeconds  = 30 // of a task on a card that cannot run it
	// progressSeconds is the least time between two readings of the tasks' progress.
	progressSeconds = minute
)

// maxTasks bounds the memory of one run, to about a gigabyte.
const maxTasks = 1_000_000

// world is one policy's run: it carries out the engine's actions, and tells it what comes of them.
type world struct {
	*truth
	engine *engine.Engine
	now    float64
	agenda agenda

	sites      []*site
	jobs       []*job // by the engine's serial number, from 1
	running    []*job
	progressAt float64
	meter
	counts Counts
}

func play(ctx context.Context, facts *truth, policy Policy) (Result, error) {
	w, err := newWorld(facts, policy)
	if err != nil {
		return Result{}, err
	}
	var actions []engine.Action
	for steps, still := 0, 0; w.now < w.Seconds; steps++ {
		switch {
		case steps%1024 == 0 && ctx.Err() != nil:
			return Result{}, ctx.Err()
		case len(w.jobs) > maxTasks:
			return Result{}, fmt.Errorf("more than %d tasks; simulate fewer days or longer jobs", maxTasks)
		case still > maxTasks:
			return Result{}, errors.New("the engine does not let time pass")
		}
		pending, wake := w.engine.Step(w.clock())
		actions = append(actions[:0], pending...)
		w.takeChanges()
		for i := range actions {
			w.carryOut(&actions[i])
		}
		before := w.now
		if w.advance(wake - epoch); w.now > before {
			still = 0
		}
		still++
	}
	return w.result(), nil
}

func newWorld(facts *truth, policy Policy) (*world, error) {
	w := &world{truth: facts, jobs: []*job{nil}, meter: newMeter(facts)}
	cfg := policy.config()
	cfg.Prefs, cfg.Setups, cfg.Random = appconfig.DefaultPreferences(), map[string]engine.Setup{}, stream(w.Seed, forAgent).Float64
	cfg.Prefs.WorkBufMinDays, cfg.Prefs.WorkBufAdditionalDays = w.Buffer.Min/day, w.Buffer.Extra/day
	stored := &state.State{Host: state.Host{CPID: "simulated", Name: "simulated"}}
	for i := range w.projects {
		s, err := w.newSite(i)
		if err != nil {
			return nil, err
		}
		w.sites = append(w.sites, s)
		cfg.Setups[s.url] = engine.Setup{Apps: s.AppConfig}
		stored.Projects = append(stored.Projects, state.Project{URL: s.url, Account: state.Account{ProjectPreferences: s.preferences}})
	}
	w.engine = engine.New(stored, w.Host, cfg, w.clock())
	w.engine.SetConditions(engine.Conditions{DiskTotal: diskBytes, DiskFree: diskBytes})
	return w, nil
}

// clock returns the time as the engine and the servers read it.
func (w *world) clock() float64 { return epoch + w.now }

// advance goes on to the next event or, if that is sooner, to when the engine wants to wake.
func (w *world) advance(wake float64) {
	next := min(wake, w.Seconds)
	if len(w.agenda.events) > 0 {
		next = min(next, w.agenda.events[0].at)
	}
	if next > w.now {
		w.measure(next)
		w.now = next
	}
	if w.now >= w.progressAt {
		w.reportProgress()
	}
	for len(w.agenda.events) > 0 && w.agenda.events[0].at <= w.now {
		heap.Pop(&w.agenda).(*event).happen()
	}
}

func (w *world) carryOut(a *engine.Action) {
	switch t := a.Task; a.Kind {
	case engine.Contact:
		call := a.Call
		w.after(requestSeconds, func() { w.siteOf(call.Project).answer(w, call) })
	case engine.Download:
		w.after(transferSeconds, func() { w.engine.Downloaded(t, w.siteOf(t.Owner()).transfer(), w.clock()) })
	case engine.Upload:
		w.after(transferSeconds, func() { w.engine.Uploaded(t, w.siteOf(t.Owner()).transfer(), w.clock()) })
	case engine.Start:
		w.start(w.jobs[t.Serial])
	case engine.Suspend:
		w.halt(w.jobs[t.Serial])
	case engine.Quit, engine.Abort:
		w.halt(w.jobs[t.Serial])
		w.after(0, func() { w.engine.Exited(t, engine.Exit{Outcome: state.Stopped}, w.clock()) })
	case engine.Discard:
		w.engine.Discarded(a.Project, a.Files)
	case engine.Cancel, engine.Release, engine.Forget:
	}
}

func (w *world) siteOf(p *engine.Project) *site {
	return w.sites[slices.IndexFunc(w.sites, func(s *site) bool { return s.url == p.URL })]
}

// takeChanges notes the tasks that the engine has given up without running them.
func (w *world) takeChanges() {
	for _, t := range w.engine.Changes().Tasks {
		if t.End != nil {
			w.jobs[t.Serial].setWaiting(false)
		}
	}
	w.engine.Stored()
}

type event struct {
	at     float64
	order  int // events of one instant happen in the order in which they were planned
	happen func()
}

// agenda is a heap of events, the next first.
type agenda struct {
	events  []*event
	planned int
}

func (a *agenda) Len() int      { return len(a.events) }
func (a *agenda) Swap(i, j int) { a.events[i], a.events[j] = a.events[j], a.events[i] }
func (a *agenda) Push(e any)    { a.events = append(a.events, e.(*event)) }

func (a *agenda) Less(i, j int) bool {
	x, y := a.events[i], a.events[j]
	return x.at < y.at || x.at == y.at && x.order < y.order
}

func (a *agenda) Pop() any {
	last := a.events[len(a.events)-1]
	a.events = a.events[:len(a.events)-1]
	return last
}

func (w *world) after(seconds float64, happen func()) {
	w.agenda.planned++
	// Rounded as the engine's clock is, or it could be woken a hair before its time.
	heap.Push(&w.agenda, &event{w.clock() + seconds - epoch, w.agenda.planned, happen})
}

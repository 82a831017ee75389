package sim

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// How long things take.
const (
	requestSeconds  = 3
	transferSeconds = 2
	failureSeconds  = 3 // of a task on a card that cannot run it
	// progressSeconds is the least time between two readings of the tasks' progress.
	progressSeconds = minute
)

// maxTasks bounds the memory of one run, to about a gigabyte.
const maxTasks = 1_000_000

// World is the virtual host, under one policy: it carries out the engine's
// actions, and tells it what comes of them.
type World struct {
	*truth
	Script
	Engine *engine.Engine
	config engine.Config
	now    float64
	agenda agenda

	sites      []*site
	jobs       []*job // by the engine's serial number, from 1
	running    []*job
	progressAt float64
	meter
	counts Counts
}

// Script stages and watches what a scenario cannot describe. Any of it may be nil.
type Script struct {
	// Serve stands in for [World.Handle], and for chance in losing the reply.
	Serve func(project int, call *engine.Call) (reply *wire.Reply, arrives bool)
	// Replied stands in for [engine.Engine.Replied], which it must call.
	Replied func(*engine.Call, *wire.Reply, float64) engine.Receipt
	// Fate gives the speed of a task that is starting, which then is just as large as
	// its project says, and whether it crashes although its cards meet its plan class.
	Fate func(*engine.Task) (flops float64, crashes bool)
	// FailureSeconds is how long a task lasts on a card that cannot run it, if not the usual.
	FailureSeconds float64
	// Undaunted favours the stock client: it does not back off after a failed task.
	Undaunted bool
	// Ran is told of each run that has ended.
	Ran func(state.Run)
}

// NewWorld returns a scenario at its start.
func NewWorld(s *Scenario, policy Policy) (*World, error) {
	facts, err := newTruth(s)
	if err != nil {
		return nil, err
	}
	return newWorld(facts, policy)
}

func play(ctx context.Context, facts *truth, policy Policy) (Result, error) {
	w, err := newWorld(facts, policy)
	if err == nil {
		err = w.Run(ctx, w.Seconds)
	}
	if err != nil {
		return Result{}, err
	}
	return w.Result(), nil
}

// Run lets some seconds pass.
func (w *World) Run(ctx context.Context, seconds float64) error {
	end := w.now + seconds
	var actions []engine.Action
	for steps, still := 0, 0; w.now < end; steps++ {
		switch {
		case steps%1024 == 0 && ctx.Err() != nil:
			return ctx.Err()
		case len(w.jobs) > maxTasks:
			return fmt.Errorf("more than %d tasks; simulate fewer days or longer jobs", maxTasks)
		case still > maxTasks:
			return errors.New("the engine does not let time pass")
		}
		pending, wake := w.Engine.Step(w.Clock())
		actions = append(actions[:0], pending...)
		w.takeChanges()
		for i := range actions {
			w.carryOut(&actions[i])
		}
		before := w.now
		if w.advance(min(wake-Epoch, end)); w.now > before {
			still = 0
		}
		still++
	}
	w.takeChanges()
	return nil
}

func newWorld(facts *truth, policy Policy) (*World, error) {
	w := &World{truth: facts, jobs: []*job{nil}, meter: newMeter(facts)}
	cfg := policy.config()
	cfg.Prefs, cfg.Setups, cfg.Random = appconfig.DefaultPreferences(), map[string]engine.Setup{}, stream(w.Seed, forAgent).Float64
	stored := &state.State{Host: state.Host{CPID: "simulated", Name: "simulated"}}
	for i := range w.projects {
		s, err := w.newSite(i)
		if err != nil {
			return nil, err
		}
		w.sites = append(w.sites, s)
		cfg.Setups[s.url] = engine.Setup{Apps: s.AppConfig}
		record := state.Project{URL: s.url, Account: state.Account{ProjectPreferences: s.preferences}}
		if s.KnowsHost {
			record.HostID, record.Seqno = 1, 1
		}
		if s.AttachAt > 0 {
			record.NoNewWork = true
			w.after(s.AttachAt, func() { w.Engine.SetWork(w.Engine.Project(s.url), "", true, w.Clock()) })
		}
		stored.Projects = append(stored.Projects, record)
	}
	w.config, w.Engine = cfg, engine.New(stored, w.Host, cfg, w.Clock())
	w.SetBuffer(w.Buffer)
	w.Engine.SetConditions(engine.Conditions{DiskTotal: diskBytes, DiskFree: diskBytes})
	return w, nil
}

// SetBuffer changes the volunteer's buffer.
func (w *World) SetBuffer(b fetch.Buffer) {
	w.config.Prefs.WorkBufMinDays, w.config.Prefs.WorkBufAdditionalDays = b.Min/day, b.Extra/day
	w.Engine.Configure(w.config, w.Clock())
}

// Clock returns the time as the engine and the servers read it.
func (w *World) Clock() float64 { return Epoch + w.now }

// advance goes on to the next event or, if that is sooner, to the time given.
func (w *World) advance(next float64) {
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

func (w *World) carryOut(a *engine.Action) {
	switch t := a.Task; a.Kind {
	case engine.Contact:
		call := a.Call
		w.after(requestSeconds, func() { w.siteOf(call.Project).answer(w, call) })
	case engine.Download, engine.Upload:
		move, site := a.Move, w.siteOf(a.Project)
		w.after(transferSeconds, func() { w.Engine.Transferred(move, engine.Moved{Failure: site.transfer()}, w.Clock()) })
	case engine.Start:
		w.start(w.jobs[t.Serial])
	case engine.Suspend:
		w.halt(w.jobs[t.Serial])
	case engine.Quit, engine.Abort:
		w.halt(w.jobs[t.Serial])
		w.after(0, func() { w.Engine.Exited(t, engine.Exit{Outcome: state.Stopped}, w.Clock()) })
	case engine.Discard:
		w.Engine.Discarded(a.Project, a.Files)
	case engine.Cancel, engine.Delivered, engine.Release, engine.Forget:
	}
}

func (w *World) siteOf(p *engine.Project) *site {
	return w.sites[slices.IndexFunc(w.sites, func(s *site) bool { return s.url == p.URL })]
}

// takeChanges notes the tasks that the engine has given up without running them.
func (w *World) takeChanges() {
	for _, t := range w.Engine.Changes().Tasks {
		if t.End != nil {
			w.jobs[t.Serial].setWaiting(false)
		}
	}
	if w.Ran != nil {
		for _, run := range w.Engine.Changes().Runs {
			w.Ran(run)
		}
	}
	w.Engine.Stored()
}

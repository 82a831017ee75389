// Package agent carries out what the engine decides: it makes the requests,
// moves the files and runs the tasks. One lock guards the engine. Whatever
// takes time happens in a goroutine outside it, and comes back as an event.
package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/handover"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/client/transfer"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/sys/owned"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/probe/detect"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Options say where and how an agent works. Dir and Log are required.
type Options struct {
	Dir string
	Log *slog.Logger
	// Probe describes the host. It may be nil for orders that need none.
	Probe  func(context.Context) (probe.Host, error)
	Policy fetch.Policy
	Rules  engine.Rules
	Report coproc.Options
	// LoopbackOnly refuses every other host, as a replayed host must.
	LoopbackOnly bool
	// Stall is how long a server may send nothing; 0 is each client's default.
	Stall time.Duration

	// Wall is the wall clock; [time.Now] if nil.
	Wall func() time.Time

	Purpose Purpose
	// Turn is how long another command is waited for; 0 is half a minute.
	Turn time.Duration
	// Transport, if set, stands in for the network, and so for the proxy and the rates.
	Transport http.RoundTripper

	// The rest concerns [Agent.Run].
	UntilIdle bool
	// Calls are made by the main loop, and only while the engine can be reached.
	Calls <-chan func()
	Bars  *transfer.Bars
	// OnRun, if set, is called once the agent has begun to run.
	OnRun func(*Agent)
	// Env is added to the applications' environment.
	Env            []string
	NormalPriority bool
	Sensors        Sensors
	// Cards, if set, reads what they are doing.
	Cards *telemetry.Follower
	// Unconfined lets every project's applications reach all that we can.
	Unconfined bool
}

// Agent has a data directory to itself until it is closed.
type Agent struct {
	Options
	// Log also makes events.
	Log      *slog.Logger
	events   api.Ring
	db       *statedb.DB
	files    *store.Store
	runner   *runner.Runner
	clock    steadyClock
	manager  managing
	disk     transfer.Disk
	allowed  atomic.Pointer[allowance]
	work     sync.WaitGroup
	removing sync.WaitGroup
	probing  sync.Mutex   // so that no probe overtakes a later one
	stall    atomic.Int64 // Stall, or else that of cc_config.xml

	keys keyring
	// scratch holds the copy of the state that was opened for reading, if any.
	scratch string
	frozen  bool

	mu     sync.Mutex
	engine *engine.Engine
	config engine.Config
	web    []byte // the preferences from a site that config follows
	// running is the context of [Agent.Run], and nil outside it.
	running context.Context
	quit    context.CancelFunc // ends it
	// backlog holds the actions that wait for their changes to be stored.
	backlog      []engine.Action
	storeErr     error
	logged       *engine.Call // the last whose request was stored
	timer        *time.Timer
	changed      chan struct{} // closed and replaced at every update
	processes    map[*engine.Task]*process
	transfers    map[*engine.Move]*moving
	failures     map[string]error         // of each project's last request, by URL
	removals     map[string]chan struct{} // by URL; closed when the last that was begun has ended
	damage       []string                 // records that were found damaged
	configFaults []string
	woke         chan struct{} // the machine has slept
	meter        activity.Meter
	obeying      obeying
	reported     []api.Reported
	began        float64 // to run
}

// Open takes the data directory, which it creates if need be.
func Open(ctx context.Context, o Options) (_ *Agent, err error) {
	a := &Agent{
		Options: o, changed: make(chan struct{}), woke: make(chan struct{}, 1), obeying: newObeying(),
		processes: map[*engine.Task]*process{}, transfers: map[*engine.Move]*moving{},
		failures: map[string]error{}, removals: map[string]chan struct{}{},
	}
	a.Log = a.logOf("")
	a.manager.news, a.manager.unserved = make(chan struct{}, 1), map[string][]wire.Resource{}
	if a.disk.Room, a.clock.wall = a.room, o.Wall; o.Wall == nil {
		a.clock.wall = time.Now
	}
	if err := notTheStockClients(o.Dir); err != nil {
		return nil, err
	}
	// Probing can take seconds, for which other commands should not be locked out.
	var host probe.Host
	if o.Probe != nil {
		if host, err = o.Probe(ctx); err != nil {
			return nil, err
		}
		host = host.ForApplications()
	}
	dir, err := a.takeState(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			a.Close()
		}
	}()
	if a.scratch == "" {
		if err := handover.Settle(&owned.Dir{Path: o.Dir}, a.db); err != nil {
			return nil, err
		}
	}
	stored, err := a.db.Load()
	if err != nil {
		return nil, err
	}
	if a.files, err = store.Open(dir); err != nil {
		return nil, err
	}
	a.loadKeys(stored.Projects)
	a.runner = runner.New(a.files)
	a.runner.NormalPriority = o.NormalPriority

	projects := make([]*state.Project, len(stored.Projects))
	for i := range projects {
		projects[i] = &stored.Projects[i]
	}
	_ = a.readConfig(projects, stored.Host.Manager) // its faults are findings
	a.clock.resume(stored.Clock)
	a.engine, a.damage = engine.New(stored, host, a.config, a.clock.now()), stored.Damage
	a.obeyLimits(a.clock.now())
	for _, record := range a.damage {
		a.Log.Warn("a record of the state is damaged", "record", record)
	}
	return a, nil
}

// Close releases the data directory.
func (a *Agent) Close() error {
	a.removing.Wait()
	a.obeying.link.CloseIdleConnections()
	var err error
	if a.files != nil {
		err = a.files.Close()
	}
	return errors.Join(err, a.db.Close(), os.RemoveAll(a.scratch))
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// storeRetry is how often a state that cannot be written is tried again.
const storeRetry = 2.0

// update applies an event, stores what it changed, and then acts on it. After
// an error the changes and actions are kept, and go through with a later update.
func (a *Agent) update(event func(now float64)) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer func() {
		close(a.changed)
		a.changed = make(chan struct{})
	}()
	now := a.tellTime()
	a.countTraffic(now)
	event(now)

	wake := now + storeRetry
	// While nothing can be stored, nothing new is begun.
	if a.running == nil || a.running.Err() != nil || a.storeErr != nil && a.commit() != nil {
		a.backlog = append(a.backlog, a.engine.Pending()...)
	} else {
		var actions []engine.Action
		actions, wake = a.engine.Step(now)
		a.backlog = append(a.backlog, actions...)
	}
	if err := a.commit(); err != nil {
		wake = min(wake, now+storeRetry)
	} else {
		for _, action := range a.backlog {
			a.carryOut(action)
		}
		a.backlog = nil
	}
	a.obeyLimits(now)
	if a.running != nil {
		a.meter.Occupy(time.Now(), a.loads())
	}
	if a.timer != nil {
		a.timer.Reset(seconds(min(wake-a.clock.now(), 3600)))
	}
	return a.storeErr
}

// event is update for a goroutine, which has nobody to return an error to.
func (a *Agent) event(event func(now float64)) { _ = a.update(event) }

func (a *Agent) commit() error {
	if call := a.engine.Call(); call != nil && call != a.logged {
		// What was asked is on the disk before it is sent.
		a.logged = call
		a.engine.Changes().PutExchange(call.Project.URL, &state.Exchange{At: a.clock.now(), Request: string(call.Request.Encode())})
	}
	a.engine.Changes().Clock = a.engine.Clock(a.clock.now())
	err := a.commitKeys(a.engine.Changes(), a.db.Commit)
	if err == nil {
		a.moveRuns(a.engine.Changes().MovedCards)
		a.engine.Stored()
	}
	switch {
	case a.running == nil:
	case err != nil && a.storeErr == nil:
		a.Log.Error("nothing new starts until the state can be written", "error", err)
	case err == nil && a.storeErr != nil:
		a.Log.Info("the state can be written again")
	}
	a.storeErr = err
	return err
}

// read looks at the engine.
func (a *Agent) read(look func(now float64)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	look(a.tellTime())
}

// await returns when done, which is called under the lock, reports true.
func (a *Agent) await(ctx context.Context, done func() bool) error {
	for {
		var ok bool
		var changed chan struct{}
		if a.read(func(float64) { ok, changed = done(), a.changed }); ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// carryOut is called under the lock.
func (a *Agent) carryOut(action engine.Action) {
	switch p, t := action.Project, action.Task; action.Kind {
	case engine.Contact:
		a.contact(action.Call)
	case engine.Download, engine.Upload:
		a.startTransfer(action.Move)
	case engine.Cancel:
		if live := a.transfers[action.Move]; live != nil {
			live.cancel()
		}
	case engine.Delivered:
		a.tell(t, func(process *runner.Process) {
			if err := process.UploadStatus(action.Files[0], action.Status); err != nil {
				a.logOf(p.URL).Warn("cannot tell a task of its upload", "file", action.Files[0], "error", err)
			}
		})
	case engine.Start:
		a.start(t)
	case engine.Suspend:
		a.logIf(t.Project, "cpu_sched", "task_debug").Info("suspended", "task", t.Name)
		a.tell(t, (*runner.Process).Suspend)
	case engine.Quit:
		a.logIf(t.Project, "cpu_sched", "task_debug").Info("told to exit", "task", t.Name)
		if live := a.processes[t]; live != nil {
			live.dismissed = true
		}
		a.tell(t, (*runner.Process).Quit)
	case engine.Abort:
		status, message := t.End.ExitStatus, t.End.Message
		a.tell(t, func(p *runner.Process) { p.Abort(status, message) })
	case engine.Release:
		owner := store.Owner{Project: p.URL, Task: t.Name}
		a.remove(p.URL, func() error { return a.files.FreeSlot(owner) }, nil)
	case engine.Discard:
		a.remove(p.URL, func() error { return a.discard(p.URL, action.Files) }, func() { a.engine.Discarded(p, action.Files) })
	case engine.Forget:
		a.remove(p.URL, func() error { return a.files.RemoveProject(p.URL, action.Files, a.keys.mask) }, nil)
	}
}

// loads counts the tasks on each device. It is called under the lock.
func (a *Agent) loads() activity.Loads {
	loads := activity.Loads{activity.CPU: 0}
	for _, card := range a.engine.Cards() {
		loads[card.ID] = 0
	}
	for _, t := range a.engine.Running() {
		if t.Usage.Resource == wire.CPU {
			loads[activity.CPU]++
		}
		for _, card := range t.Cards() {
			loads[card.ID]++
		}
	}
	return loads
}

// measure reads the disk. It walks the data directory, so it is called outside the lock.
func (a *Agent) measure() engine.Conditions {
	total, free, err := detect.Disk(a.Dir)
	if err != nil {
		a.Log.Warn("cannot tell the free disk space, so projects will send no work", "error", err)
	}
	used := a.files.Usage()
	a.read(func(float64) { a.allowed.Store(&allowance{a.config.Prefs, used}) })
	return engine.Conditions{DiskTotal: total, DiskFree: free, DiskUsed: used}
}

func (a *Agent) transport(loopbackOnly bool) http.RoundTripper {
	base := cmp.Or[http.RoundTripper](a.Transport, a.obeying.link)
	if a.LoopbackOnly || loopbackOnly {
		base = schedclient.LoopbackOnly(base)
	}
	return keyGuard{traced{base, a}, a}
}

func (a *Agent) client(loopbackOnly bool) *schedclient.Client {
	return &schedclient.Client{Transport: a.transport(loopbackOnly), Stall: time.Duration(a.stall.Load())}
}

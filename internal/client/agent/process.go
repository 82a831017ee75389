package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/sys/logging"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/detect"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// process is a task that is starting or has started.
type process struct {
	*runner.Process // nil while it starts
	orders          []func(*runner.Process)
	dismissed       bool // told to quit
}

// tell gives a process an order, as soon as it has started.
func (a *Agent) tell(t *engine.Task, order func(*runner.Process)) {
	switch p := a.processes[t]; {
	case p == nil:
	case p.Process == nil:
		p.orders = append(p.orders, order)
	default:
		order(p.Process)
	}
}

func (a *Agent) start(t *engine.Task) {
	if a.processes[t] != nil {
		a.logIf(t.Project, "cpu_sched", "task_debug").Info("resumed", "task", t.Name)
		a.tell(t, (*runner.Process).Resume)
		return
	}
	if a.config.Client.ExitBeforeStart {
		a.exitFor("exit_before_start")
		return
	}
	a.processes[t] = &process{}
	ctx, serial, spec := a.running, t.Serial, a.runSpec(t)
	a.logIf(t.Project, "task", "cpu_sched", "coproc_debug").Info("started", "task", t.Name, "on", words.Place(t.Cards()))
	var cleared chan struct{}
	if t.Redone > 0 || t.Pinned || t.Crowded != nil {
		cleared = a.removals[t.Project] // its old slot may still be there
	}
	a.work.Go(func() {
		if cleared != nil {
			<-cleared
		}
		var exit engine.Exit
		if err := a.loadSpec(&spec, serial); err != nil {
			exit = a.exitOf(err)
		} else {
			exit = a.runTask(ctx, t, spec)
		}
		exit.Ordered = (exit.Outcome == state.Stopped || exit.Outcome == state.Postponed && exit.Delay == 0) && ctx.Err() != nil
		// The task keeps its card meanwhile. If the card has gone, the next ones would all fail too.
		aborted := exit.ExitStatus == boinc.ExitAbortedByUser || exit.ExitStatus == boinc.ExitAbortedByProject
		var ordered bool
		a.read(func(float64) { ordered = a.processes[t].dismissed })
		if exit.Outcome != state.Finished && !aborted && (!ordered || exit.Outcome == state.Failed) && len(spec.Devices) > 0 {
			a.reprobe(ctx)
		}
		a.event(func(now float64) {
			delete(a.processes, t)
			a.exited(t, exit, now)
		})
	})
}

func (a *Agent) exited(t *engine.Task, exit engine.Exit, now float64) {
	standing := func() []finding.Finding {
		return health.Standing.Check(describeProjects(a.engine, []*engine.Project{t.Owner()}, now))
	}
	a.keys.maskIn(&exit)
	if exit.Denial != "" {
		exit.Message += "; its confinement may be the cause, which `fetchagent confine` widens"
	}
	a.logExit(t, exit)
	before := standing()
	if t.End == nil && (exit.Outcome == state.Finished || exit.Outcome == state.Failed) {
		a.meter.Ended(t.Project, exit.Outcome == state.Failed)
	}
	a.engine.NoteAccess(t, exit.Outcome, fmt.Sprintf("%.300s", exit.Denial))
	crowded := t.Crowded
	if a.engine.Exited(t, exit, now); t.Crowded != crowded {
		a.logOf(t.Project).Info("it will run again alone, and fewer will share that card", "task", t.Name, "among", t.Crowded.Tasks)
	}
	if t.End != nil && a.config.Client.ExitAfterFinish {
		a.exitFor("exit_after_finish")
	}
	for _, f := range standing() {
		if !slices.ContainsFunc(before, func(old finding.Finding) bool { return old.Message == f.Message }) {
			logging.Finding(a.logOf(t.Project), f)
		}
	}
}

// runSpec returns what the engine knows of a run. It is called under the lock.
func (a *Agent) runSpec(t *engine.Task) runner.Spec {
	p := t.Owner()
	prefs := &a.config.Prefs
	options := &a.config.Client
	spec := runner.Spec{
		Project: p.URL, Anonymous: t.Anonymous, Env: a.Env, Confine: a.confinementOf(p),
		Account:          a.accountOf(p),
		Host:             runner.Host{HostInfo: a.engine.HostInfo(a.clock.now()), Coprocs: a.engine.CoprocsFor(t)},
		Preferences:      appipc.NewPreferences(*prefs),
		CheckpointPeriod: seconds(prefs.CheckpointSeconds),
		MemoryLimit:      int64(a.engine.InForce().MostMemory),
		Priorities:       runner.Priorities{Plain: options.ProcessPriority, Special: options.SpecialPriority, Unchanged: options.NoPriorityChange},
		StderrHead:       options.StderrHead,
	}
	spec.Room = func(dir string) int64 {
		now, _ := a.room(dir)
		return now
	}
	spec.Task.Workunit.Usage, spec.Task.Result.Deadline = t.Occupies(""), a.engine.Wall(t.Deadline)
	spec.Task.Files, spec.Task.Workunit.Inputs = t.FilesFor()
	for _, d := range t.Cards() {
		spec.Devices = append(spec.Devices, NumbersOf(d))
	}
	if cards := t.Cards(); len(cards) > 0 {
		spec.Env = slices.Concat(spec.Env, detect.OpenCLEnv(a.engine.Host().OpenCLDriver(cards[0])))
	}
	return spec
}

// accountOf returns what a project's applications are told of the account, but for its key.
func (a *Agent) accountOf(p *engine.Project) runner.Account {
	account, shares := &p.Account, 0.0
	for _, other := range a.engine.Projects() {
		shares += other.Share()
	}
	return runner.Account{
		HostID: p.HostID, UserID: account.UserID, UserName: account.UserName, TeamID: account.TeamID, TeamName: account.TeamName,
		UserCredit: account.UserCredit.Total, UserAverage: account.UserCredit.Average,
		HostCredit: account.HostCredit.Total, HostAverage: account.HostCredit.Average,
		Share: p.Share() / cmp.Or(shares, 1), ProjectPreferences: appipc.ProjectSpecific(account.ProjectPreferences, account.Venue),
	}
}

// informTasks passes a change of credit or preferences on to the tasks that have a process. It is called under the lock.
func (a *Agent) informTasks() {
	for t := range a.processes {
		account, prefs := a.accountOf(t.Owner()), appipc.NewPreferences(a.config.Prefs)
		a.tell(t, func(p *runner.Process) { p.Inform(account, prefs) })
	}
}

// loadSpec adds what only the database knows.
func (a *Agent) loadSpec(spec *runner.Spec, serial uint64) error {
	stored, err := a.db.Spec(serial)
	if err != nil {
		return err
	}
	known, t := spec.Task, &spec.Task
	*t = *stored.Task
	known.Workunit.Cmdline = cmp.Or(known.Workunit.Cmdline, t.Usage().Cmdline)
	t.Workunit.Usage, t.Result.Deadline = known.Workunit.Usage, known.Result.Deadline
	t.Workunit.Inputs = slices.Concat(known.Workunit.Inputs, t.Workunit.Inputs)
	// Of any file but an output, the record knows better.
	t.Files = slices.Concat(known.Files, slices.DeleteFunc(t.Files, func(f wire.File) bool {
		return !slices.ContainsFunc(t.Result.Outputs, func(ref wire.FileRef) bool { return ref.Name == f.Name })
	}))
	spec.Account.Key, err = a.db.Key(spec.Project)
	return err
}

// NumbersOf gives a card's numbers as the application's own API counts.
func NumbersOf(d *probe.Device) runner.Device {
	device := runner.Device{Number: d.CUDAOrdinal.Or(d.CALIndex).Or(d.StockNumber).Value, OpenCLIndex: -1}
	if d.OpenCLIndex.Known() {
		device.OpenCLIndex = d.OpenCLIndex.Value
	}
	return device
}

// runTask sees one run of a task through.
func (a *Agent) runTask(ctx context.Context, t *engine.Task, spec runner.Spec) engine.Exit {
	proc, err := a.runner.Start(ctx, spec)
	if err != nil {
		return a.notStarted(&spec, err)
	}
	a.read(func(float64) {
		p := a.processes[t]
		p.Process = proc
		for _, order := range p.orders {
			order(proc)
		}
	})
	noteCPU := a.cpuWatch(t, proc)
	end := proc.Wait(ctx, func(e runner.Event) {
		switch e.Kind {
		case runner.Progressed: // nothing is stored or decided for it
			a.read(func(now float64) { a.engine.Progressed(t, engine.Progress{Fraction: e.FractionDone}, now) })
		case runner.Checkpointed:
			a.logIf(t.Project, "checkpoint_debug").Info("checkpointed", "task", t.Name)
			a.event(func(now float64) {
				a.engine.Progressed(t, engine.Progress{Fraction: e.FractionDone, Checkpointed: true}, now)
			})
		case runner.Measured:
			noteCPU()
			a.measured(t, e)
		case runner.TrickledUp:
			a.event(func(now float64) { a.engine.Trickled(t, e.Trickle, now) })
		case runner.WantsUpload:
			a.event(func(float64) { a.engine.Offer(t, e.File) })
		}
	})
	return a.conclude(t, &spec, &end)
}

// recoverSlots takes up the tasks that ended while we were not there, and frees slots that no task needs.
func (a *Agent) recoverSlots(ctx context.Context) (err error) {
	for _, owner := range a.files.Slots() {
		var t *engine.Task
		if p := a.engine.Project(owner.Project); p != nil {
			t = p.Task(owner.Task)
		}
		// One that is to start afresh must not find the failure of its last run.
		if t == nil || t.Stage != state.Ready && t.Stage != state.Received || t.Crowded != nil && !t.Started {
			err = errors.Join(err, a.files.FreeSlot(owner))
			continue
		}
		if t.Stage == state.Received {
			continue // its next start finds how it ended
		}
		spec := a.runSpec(t)
		if specErr := a.loadSpec(&spec, t.Serial); specErr != nil {
			err = errors.Join(err, specErr)
			continue
		}
		end, endErr := a.runner.Recover(ctx, owner.Project, &spec.Task)
		if err = errors.Join(err, endErr); end != nil {
			exit := a.conclude(t, &spec, end)
			a.event(func(now float64) { a.exited(t, exit, now) })
		}
	}
	return err
}

// sleep returns early when ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

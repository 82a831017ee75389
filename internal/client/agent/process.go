package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/sys/logging"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// process is a task that is starting or has started.
type process struct {
	*runner.Process // nil while it starts
	orders          []func(*runner.Process)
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
		a.tell(t, (*runner.Process).Resume)
		return
	}
	a.processes[t] = &process{}
	ctx, serial, spec := a.running, t.Serial, a.runSpec(t)
	a.logOf(t.Project).Info("started", "task", t.Name, "on", words.Place(t.Cards()))
	a.work.Go(func() {
		err := a.loadSpec(&spec, serial)
		exit := a.exitOf(err)
		if err == nil {
			exit = a.runTask(ctx, t, spec)
		}
		exit.Ordered = exit.Outcome == state.Stopped && ctx.Err() != nil
		// The task keeps its card meanwhile. If the card has gone, the next ones would all fail too.
		aborted := exit.ExitStatus == boinc.ExitAbortedByUser || exit.ExitStatus == boinc.ExitAbortedByProject
		if exit.Outcome == state.Failed && !aborted && len(spec.Devices) > 0 {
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
	a.logExit(t, exit)
	before := standing()
	if t.End == nil && (exit.Outcome == state.Finished || exit.Outcome == state.Failed) {
		a.meter.Ended(t.Project, exit.Outcome == state.Failed)
	}
	a.engine.Exited(t, exit, now)
	for _, f := range standing() {
		if !slices.ContainsFunc(before, func(old finding.Finding) bool { return old.Message == f.Message }) {
			logging.Finding(a.logOf(t.Project), f)
		}
	}
}

// runSpec returns what the engine knows of a run. It is called under the lock.
func (a *Agent) runSpec(t *engine.Task) runner.Spec {
	p := t.Owner()
	prefs, account := &a.config.Prefs, &p.Account
	spec := runner.Spec{
		Project: p.URL, Anonymous: t.Anonymous, Env: a.Env,
		Account: runner.Account{
			HostID: p.HostID, UserID: account.UserID, UserName: account.UserName,
			TeamID: account.TeamID, TeamName: account.TeamName, ProjectPreferences: account.ProjectPreferences,
		},
		Host:             runner.Host{HostInfo: a.engine.HostInfo(clock()), Coprocs: a.engine.CoprocsFor(t)},
		Preferences:      a.engine.Preferences(),
		CheckpointPeriod: seconds(prefs.CheckpointSeconds),
		MemoryLimit:      int64(prefs.UsableRAM(float64(a.engine.Host().System.Memory), false)),
	}
	spec.Task.Workunit.Usage = t.Occupies("")
	for _, d := range t.Cards() {
		spec.Devices = append(spec.Devices, NumbersOf(d))
	}
	return spec
}

// loadSpec adds what only the database knows.
func (a *Agent) loadSpec(spec *runner.Spec, serial uint64) error {
	stored, err := a.db.Spec(serial)
	if err != nil {
		return err
	}
	usage := spec.Task.Workunit.Usage
	usage.Cmdline = cmp.Or(usage.Cmdline, stored.Task.Usage().Cmdline)
	spec.Task, spec.Key = *stored.Task, stored.CodeSignKey
	spec.Task.Workunit.Usage = usage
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
		return a.exitOf(err)
	}
	a.read(func(float64) {
		p := a.processes[t]
		p.Process = proc
		for _, order := range p.orders {
			order(proc)
		}
	})
	uploadCtx, stopUploads := context.WithCancel(ctx)
	var uploads sync.WaitGroup
	end := proc.Wait(ctx, func(e runner.Event) {
		switch e.Kind {
		case runner.Progressed: // nothing is stored or decided for it
			a.read(func(now float64) { a.engine.Progressed(t, engine.Progress{Fraction: e.FractionDone}, now) })
		case runner.Checkpointed:
			a.event(func(now float64) {
				a.engine.Progressed(t, engine.Progress{Fraction: e.FractionDone, Checkpointed: true}, now)
			})
		case runner.TrickledUp:
			a.event(func(now float64) { a.engine.Trickled(t, e.Trickle, now) })
		case runner.WantsUpload:
			uploads.Go(func() { a.uploadEarly(uploadCtx, spec.Project, proc, e.File) })
		}
	})
	stopUploads()
	uploads.Wait()
	return a.conclude(spec.Project, &spec.Task, &end)
}

// uploadEarly sends an output that a running task asks to have sent. What has
// not arrived when the task ends goes with its other outputs.
func (a *Agent) uploadEarly(ctx context.Context, url string, proc *runner.Process, f wire.File) {
	for pause := time.Second; ctx.Err() == nil; pause = min(4*pause, 4*time.Hour) {
		if a.await(ctx, a.engine.MayUseNetwork) != nil {
			return
		}
		failure := transferFailure(a.uploadFiles(ctx, url, f))
		if failure == nil || failure.Permanent {
			status := 0
			if failure != nil {
				status = boinc.ExitUploadFailed
			}
			if err := proc.UploadStatus(f.Name, status); err != nil {
				a.Log.Warn("cannot tell a task of its upload", "file", f.Name, "error", err)
			}
			return
		}
		sleep(ctx, max(pause, seconds(failure.RetryAfter)))
	}
}

// conclude collects the outputs of a task that has finished.
func (a *Agent) conclude(url string, task *wire.Task, end *runner.End) engine.Exit {
	exit := engine.Exit{End: state.End{ExitStatus: end.ExitStatus, Message: end.Message}, Delay: end.Delay.Seconds()}
	switch end.Outcome {
	case runner.Finished:
		outputs, err := a.runner.Collect(url, task)
		exit.Outcome, exit.Outputs = state.Finished, outputs
		if err != nil {
			exit = a.exitOf(err)
		}
	case runner.Failed:
		exit.Outcome = state.Failed
	case runner.Restart:
		if exit.Outcome = state.Stopped; end.DiskFull {
			exit = a.exitOf(fmt.Errorf("the application failed, and will be run again: %w", syscall.ENOSPC))
		}
	case runner.Postponed:
		exit.Outcome = state.Postponed
	}
	exit.Elapsed, exit.CPUSeconds, exit.Stderr = end.ElapsedSeconds, end.CPUSeconds, end.Stderr
	exit.PeakMemory, exit.PeakDisk = end.PeakMemory, end.PeakDisk
	return exit
}

// exitOf fails a task for an error that is its own, and puts it off for any other.
func (a *Agent) exitOf(err error) engine.Exit {
	if err == nil {
		return engine.Exit{}
	}
	if f, ok := errors.AsType[*runner.Failure](err); ok {
		return engine.Exit{Outcome: state.Failed, End: state.End{ExitStatus: f.ExitStatus, Message: f.Message}}
	}
	exit := engine.Exit{Outcome: state.Postponed, End: state.End{Message: explainFull(err).Error()}, Delay: 60}
	if a.UntilIdle || errors.Is(err, context.Canceled) {
		exit.Delay = 0
	}
	return exit
}

// recoverSlots takes up the tasks that ended while we were not there, and frees slots that no task needs.
func (a *Agent) recoverSlots(ctx context.Context) (err error) {
	for _, owner := range a.files.Slots() {
		var t *engine.Task
		if p := a.engine.Project(owner.Project); p != nil {
			t = p.Task(owner.Task)
		}
		if t == nil || t.Stage != state.Ready {
			err = errors.Join(err, a.files.FreeSlot(owner))
			continue
		}
		spec, specErr := a.db.Spec(t.Serial)
		if specErr != nil {
			return specErr
		}
		end, endErr := a.runner.Recover(ctx, owner.Project, spec.Task)
		if err = errors.Join(err, endErr); end != nil {
			exit := a.conclude(owner.Project, spec.Task, end)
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

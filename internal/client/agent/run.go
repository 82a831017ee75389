package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient"
)

// CanRun says why tasks cannot be run on this system, if so.
func CanRun() error {
	if err := runner.Supported(); err != nil {
		return fmt.Errorf("%w; on this system, use `fetchagent doctor` and `fetchagent watch` beside the stock client", err)
	}
	return nil
}

// Run fetches, runs, uploads and reports until ctx ends or, with UntilIdle,
// until nothing is left. It lets tasks checkpoint before it returns. Meanwhile
// it takes orders from other processes.
func (a *Agent) Run(ctx context.Context) error {
	a.syncBeforeBatch(ctx)
	if err := errors.Join(CanRun(), a.checkProjects()); err != nil {
		return err
	}
	for _, fault := range a.configFaults {
		a.Log.Warn("configuration", "problem", fault)
	}
	if err := a.recoverSlots(ctx); err != nil {
		a.Log.Warn("cannot read a slot", "error", err)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stopListening, err := api.Serve(ctx, a.Dir, a)
	if err != nil {
		return explainFull(err)
	}
	a.read(func(float64) { a.eraseKeys() }) // which a kill, or an older release, may have left
	obey := a.beginObeying(ctx, stop)
	conditions, timer := a.measure(), time.NewTimer(time.Hour)
	a.event(func(now float64) {
		a.running, a.quit, a.timer, a.began = ctx, stop, timer, now
		a.engine.SetConditions(conditions)
		if a.Cards != nil {
			a.takeVideoMemory(a.Cards.Seed(a.engine.Host()), now)
		}
	})
	if u := a.unconfined(); u != nil && !u.Chosen && !u.Impossible {
		a.Log.Warn("applications are not confined", "why", u.Why)
	}
	if a.OnRun != nil {
		a.OnRun(a)
	}
	a.work.Go(func() { a.watchMachine(ctx) })
	a.work.Go(obey)
	if a.Cards != nil {
		a.work.Go(func() { a.followCards(ctx) })
	}
	a.work.Go(func() { a.markTime(ctx) })
	a.work.Go(func() { a.followManager(ctx) })
	if a.UntilIdle {
		a.work.Go(func() {
			_ = a.await(ctx, func() bool { return a.engine.Idle() && a.storeErr == nil })
			stop()
		})
	} else {
		a.work.Go(func() { a.readFeeds(ctx) })
	}
	for ctx.Err() == nil {
		select {
		case <-timer.C:
			a.event(func(float64) {})
		case call := <-a.Calls:
			a.read(func(float64) {}) // waits for whoever holds the lock
			call()
		case <-ctx.Done():
		}
	}
	return a.shutDown(stopListening)
}

func (a *Agent) shutDown(stopListening func()) error {
	a.read(func(float64) {
		a.backlog = nil // what was never begun because the disk was full must not begin now
		if n := len(a.processes); n > 0 {
			a.Log.Info("stopping; tasks will go on from their checkpoints", "tasks", n)
		}
	})
	a.work.Wait() // for up to a minute, in which status still answers
	stopListening()
	err := a.update(func(float64) { a.running = nil })
	a.abortOnExit()
	if err == nil && a.UntilIdle && a.engine.Idle() {
		// It may be idle only because a project could not be used.
		for _, p := range a.engine.Projects() {
			err = errors.Join(err, a.failures[p.URL])
		}
	}
	return err
}

func (a *Agent) checkProjects() error {
	projects := a.engine.Projects()
	if len(projects) == 0 && a.UntilIdle {
		return errNoProjects
	} else if len(projects) == 0 {
		a.Log.Info("no project is attached yet; `fetchagent attach URL` takes effect at once")
	}
	for _, p := range projects {
		if a.LoopbackOnly && !schedclient.IsLoopback(p.URL) {
			return replayedError(p.URL)
		}
	}
	return nil
}

func replayedError(url string) error {
	return fmt.Errorf("a replayed host talks only to loopback, and %s is elsewhere; add --allow-remote if the project should hear of cards that are not here", url)
}

// How often the machine is looked at.
const (
	measurePeriod = time.Minute
	firstReprobe  = 5 * time.Second
	lastReprobe   = 10 * time.Minute
)

// watchMachine follows the disk, and probes again: after sleep,
// now and then, and sooner while a card is missing.
func (a *Agent) watchMachine(ctx context.Context) {
	pause := firstReprobe
	var tidied uint64
	for probed := time.Now(); ; {
		wait := measurePeriod
		if a.lacksCards() {
			wait = min(wait, pause)
		} else {
			pause = firstReprobe
		}
		due := false
		select {
		case <-ctx.Done():
			return
		case <-a.woke:
			due = true
		case <-time.After(wait):
			due = time.Since(probed) >= lastReprobe || a.lacksCards() && time.Since(probed) >= pause
			conditions := a.measure()
			a.event(func(float64) { a.engine.SetConditions(conditions) })
			tidied = a.tidy(tidied)
		}
		if due {
			a.reprobe(ctx)
			probed, pause = time.Now(), min(2*pause, lastReprobe)
		}
	}
}

// markTime bounds the work that a kill takes out of the history: to a thirtieth of
// this run's, and to no more than tasks lose since their checkpoints.
func (a *Agent) markTime(ctx context.Context) {
	for pause := 0.0; ctx.Err() == nil; sleep(ctx, seconds(pause)) {
		a.event(func(now float64) {
			a.engine.MarkTime()
			pause = min(max((now-a.began)/30, 2), max(a.config.Prefs.CheckpointSeconds, 60))
		})
	}
}

// lacksCards reports whether a task waits for a card, or a card for its driver, or a driver did not answer.
func (a *Agent) lacksCards() (lacks bool) {
	a.read(func(float64) {
		lacks = a.engine.MissingCards() || slices.ContainsFunc(a.engine.Host().Devices, func(d probe.Device) bool {
			return !d.Usable() && d.Unusable != probe.Unsupported && d.Unusable != probe.PassedOn && d.Unusable != probe.Shadowed
		}) || slices.ContainsFunc(a.engine.Host().Observations, func(o probe.Observation) bool { return o.Outcome.Broken() })
	})
	return lacks
}

func (a *Agent) reprobe(ctx context.Context) {
	a.probing.Lock()
	defer a.probing.Unlock()
	host, err := a.Probe(ctx)
	if ctx.Err() != nil {
		return
	} else if err != nil {
		a.Log.Warn("cannot probe the host again", "error", err)
		return
	}
	host = host.ForApplications()
	a.event(func(now float64) {
		a.logCardChanges(a.engine.Host(), host)
		a.engine.SetHost(host, now)
	})
}

// moveRuns has the history follow cards to their new addresses. It is called under the lock.
func (a *Agent) moveRuns(moves []map[string]string) {
	if len(moves) == 0 {
		return
	}
	if err := a.db.EditRuns(func(r *state.Run) { moveRun(r, moves) }); err != nil {
		a.Log.Warn("the history still has cards at their old addresses", "error", err)
	}
}

func moveRun(r *state.Run, moves []map[string]string) {
	for _, move := range moves {
		for i, id := range r.Cards {
			r.Cards[i] = cmp.Or(move[id], id)
		}
	}
}

// Reload takes new options and reads the configuration files again. A file that has a fault is an error, and keeps its settings.
func (a *Agent) Reload(report coproc.Options, stall time.Duration) (err error) {
	a.event(func(now float64) {
		old := a.config
		a.Report, a.Stall = report, stall
		err = a.reconfigure(now)
		a.informTasks()
		a.forgiveChanged(old, now)
		select {
		case a.woke <- struct{}{}: // and so probes again
		default:
		}
	})
	return err
}

// forgiveChanged asks again the projects whose empty replies the old configuration may have caused.
func (a *Agent) forgiveChanged(old engine.Config, now float64) {
	same := old.Prefs == a.config.Prefs && old.Report == a.config.Report && reflect.DeepEqual(old.Client, a.config.Client)
	for _, p := range a.engine.Projects() {
		if !same || !reflect.DeepEqual(old.Setups[p.URL], a.config.Setups[p.URL]) {
			a.engine.Forgive(p, now)
			a.dropAdvice(p, false)
		}
	}
}

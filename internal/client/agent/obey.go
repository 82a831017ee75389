package agent

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/client/limits"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/sys/link"
	"github.com/fetchagent/fetchagent/internal/sys/logging"
	"github.com/fetchagent/fetchagent/internal/sys/procs"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// obeying is the agent's own part in what the volunteer has set. The lock guards it.
type obeying struct {
	link *link.Link
	// resense and rethrottle wake the loops that sleep while nothing needs them.
	resense, rethrottle chan struct{}
	// options is cc_config.xml, for those who do not hold the lock.
	options *atomic.Pointer[appconfig.ClientConfig]
	// stop ends [Agent.Run].
	stop func()

	unobeyed []api.Unobeyed
	unsensed []api.Unsensed

	// These are as last acted on.
	limits     limits.Limits
	modes      state.Modes
	yieldsDisk bool
}

func newObeying() obeying {
	o := obeying{link: link.New(), resense: make(chan struct{}, 1), rethrottle: make(chan struct{}, 1), options: new(atomic.Pointer[appconfig.ClientConfig])}
	o.options.Store(&appconfig.ClientConfig{})
	return o
}

func accessOf(c *appconfig.ClientConfig) api.Access {
	return api.Access{AnyHost: c.AllowRemoteGUIRPC, NoAttach: c.DisallowAttach, SimpleViewOnly: c.SimpleGUIOnly, LogLines: max(*cmp.Or(c.EventLogLines, new(api.KeptEvents)), 0)}
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// obeyConfig acts on the files that have just been read, and returns why the proxy cannot be used, if so.
func (a *Agent) obeyConfig(unobeyed []api.Unobeyed) error {
	o, c := &a.obeying, &a.config.Client
	const usualTimeout, usualRate = 300, 10
	window := cmp.Or(max(c.TransferTimeoutSeconds, 0), usualTimeout)
	route := link.Route{Direct: c.Proxy.Direct(), Window: max(seconds(float64(window)), a.Stall), LeastBytes: int64(window) * int64(cmp.Or(c.LeastBytesPerSecond, usualRate))}
	route.Proxy, route.Err = c.Proxy.URL()
	route.Auth, route.HTTP10 = link.Auth(strings.ToLower(c.ProxyAuth)), c.HTTP10
	o.options.Store(new(*c))
	o.link.SetRoute(route)
	a.stall.Store(int64(cmp.Or(a.Stall, seconds(float64(max(c.TransferTimeoutSeconds, 0))))))

	if a.running != nil && !reflect.DeepEqual(unobeyed, o.unobeyed) {
		a.logSettings(api.Limits{Unobeyed: unobeyed})
	}
	o.unobeyed = unobeyed
	wake(o.resense)
	return route.Err
}

func (a *Agent) logSettings(l api.Limits) {
	for _, f := range health.Settings.Check(&l) {
		logging.Finding(a.Log, f)
	}
}

// beginObeying takes the first readings, before any task can start. It returns what is to go on beside [Agent.Run].
func (a *Agent) beginObeying(ctx context.Context, stop func()) (goOn func()) {
	s := &senses{Sensors: a.Sensors}
	a.read(func(now float64) {
		a.obeying.stop, s.Began = stop, now
		a.logSettings(api.Limits{Unobeyed: a.obeying.unobeyed})
	})
	a.sense(ctx, s)
	return func() {
		a.work.Go(func() { a.throttle(ctx) })
		a.watchUse(ctx, s)
	}
}

func (a *Agent) countTraffic(now float64) {
	if up, down := a.obeying.link.Moved(); up+down > 0 {
		a.engine.AddTraffic(up, down, now)
	}
}

// obeyLimits follows each step of the engine.
func (a *Agent) obeyLimits(now float64) {
	o, l, c := &a.obeying, a.engine.InForce(), &a.config.Client
	o.link.SetRates(l.Up.Value, l.Down.Value)
	if a.running == nil || a.running.Err() != nil {
		return
	}
	if modes := a.engine.Settings().Modes; modes != o.modes {
		o.modes = modes
		wake(o.resense)
	}
	if l.Duty != o.limits.Duty {
		wake(o.rethrottle)
	}
	if l.MostMemory != o.limits.MostMemory {
		for t := range a.processes {
			a.tell(t, limitMemory(l.MostMemory))
		}
	}
	if c.LowerClientPriority != o.yieldsDisk {
		o.yieldsDisk = c.LowerClientPriority
		if err := procs.YieldDisk(o.yieldsDisk); err != nil {
			a.Log.Warn("cannot obey lower_client_priority", "error", err)
		}
	}
	a.logHold("computing", o.limits.Computing, l.Computing, now)
	a.logHold("use of the network", o.limits.Network, l.Network, now)
	if !maps.Equal(l.Cards, o.limits.Cards) {
		for _, card := range a.engine.Cards() {
			a.logHold("work on "+words.Card(card), o.limits.Cards[card.ID], l.Cards[card.ID], now)
		}
	}
	o.limits = *l
	if c.ExitWhenIdle && len(a.engine.Projects()) > 0 && l.Computing.Allows() && l.Network.Allows() && a.engine.Idle() && a.storeErr == nil {
		a.exitFor("exit_when_idle")
	}
}

// logHold leaves out pauses, which the volunteer has just ordered.
func (a *Agent) logHold(what string, was, is limits.Hold, now float64) {
	switch {
	case was.Reason == is.Reason, is.Reason == limits.Paused:
	case !is.Allows():
		a.Log.Info(what + " stops " + describeHold(a.engine, is).Words(a.engine.Wall(now)))
	case was.Reason != limits.Paused:
		a.Log.Info(what + " goes on")
	}
}

func (a *Agent) exitFor(setting string) {
	if a.running != nil && a.running.Err() == nil {
		a.Log.Info("exiting, as cc_config.xml asks", "setting", setting)
		a.obeying.stop()
	}
}

// abortOnExit gives back what is not computed and tells each project, if cc_config.xml asks for that.
func (a *Agent) abortOnExit() {
	var projects []*engine.Project
	a.event(func(now float64) {
		if a.config.Client.AbortJobsOnExit {
			projects = a.engine.AbortAll(now)
		}
	})
	ctx, cancel := context.WithTimeout(context.Background(), 2*replyGrace)
	defer cancel()
	for _, p := range projects {
		var wait time.Duration
		if a.read(func(now float64) { wait = seconds(p.NotBefore - now) }); wait > replyGrace {
			continue // they are reported after the next start
		}
		sleep(ctx, wait)
		call, err := a.begin(ctx, func(now float64) *fetch.Request {
			_, d := a.engine.Plan(p, fetch.Reporting, now)
			return &d.Requests[0]
		})
		if err != nil {
			return
		}
		x, _ := a.exchange(ctx, call, a.client(false))
		a.logExchange(x)
	}
}

func limitMemory(bytes float64) func(*runner.Process) {
	return func(p *runner.Process) { p.LimitMemory(int64(bytes)) }
}

func (a *Agent) measured(t *engine.Task, e runner.Event) {
	a.logIf(t.Project, "mem_usage_debug").Info("memory", "task", t.Name, "resident", words.Size(e.ResidentBytes), "swapped", words.Size(e.SwappedBytes))
	var over bool
	if a.read(func(float64) { over = a.engine.Measured(t, float64(e.ResidentBytes), float64(e.SwappedBytes)) }); over {
		a.event(func(float64) {})
	}
}

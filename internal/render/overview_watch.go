package render

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/watch"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// WatchOverview describes the stock client.
func WatchOverview(s watch.Sight) *Overview {
	w, now := diagnosed{s.Evidence, s.Diagnosis}, float64(time.Now().UnixMilli())/1000
	v := &Overview{Command: "watch", Time: int64(now), Window: activity.WindowFor(s.History.Stretches, now)}
	v.Findings = output.List(s.Findings, func(f diagnose.Finding) finding.Finding { return w.finding(f).Finding })
	for i, f := range s.Findings {
		if f.Code == diagnose.NotRunning || f.Code == diagnose.NoProjects || f.Code == diagnose.Suspended {
			v.Notice = new(v.Findings[i].Message)
		}
	}
	v.Devices = output.List(s.Cards, func(c *diagnose.Card) DeviceOverview { return w.cardOverview(c, s.Work[c]) })
	host := &s.Dir.Host
	cpu := cpuOverview(host.CPUModel, s.Dir.Preferences.Stock.UsableCPUs(host.CPUs, true), host.Memory)
	v.Devices = append(v.Devices, w.withWork(cpu, s.Work[nil]))

	logged := map[string]eventlog.Exchange{}
	for _, x := range eventlog.Parse(s.Log, time.Local).Exchanges() {
		if x.Answered || x.Failure != "" {
			logged[x.Project] = x
		}
	}
	var keys []wire.Secret
	v.Projects = output.List(s.Dir.Projects, func(p *stock.Project) ProjectOverview {
		if x := s.Exchanges[p.URL]; x != nil {
			keys = append(keys, x.Key)
		}
		return ProjectOverview{
			URL: p.URL, Name: stockProjectName(p), Tasks: len(p.Tasks), Notes: projectNotes(p.Suspended, p.NoNewWork, p.NotBefore-now),
			Last: exchangeOverview(w.lastExchange(p, logged[stockProjectName(p)])),
		}
	})
	for _, run := range s.Runs {
		if i := slices.IndexFunc(s.Cards, func(c *diagnose.Card) bool { return c.Key == run.Card }); run.Failed && run.Card != "" && i >= 0 {
			v.failed(s.Cards[i].ID, cmp.Or(run.Ended, now))
		}
	}
	return v.finish(s.History.Stretches, s.Totals, keys)
}

func (w diagnosed) withWork(d DeviceOverview, work *diagnose.Work) DeviceOverview {
	d.Queued, d.QueuedSeconds = work.Queued, math.Round(work.QueuedSeconds)
	d.Running = output.List(work.Running, func(s diagnose.Started) RunningTask {
		t := RunningTask{Name: s.Name, Project: stockProjectName(s.Project), Version: s.PlanClass, Fraction: min(max(s.Active.FractionDone, 0), 1)}
		if s.Held != nil {
			// The state file has only the last checkpoint.
			held := *s.Held
			held.Active = &stock.Active{FractionDone: t.Fraction, Elapsed: s.Active.Elapsed, FractionElapsed: s.Active.Elapsed}
			t.Version = words.Version(wire.VersionID{App: held.App, VersionNum: s.Version, PlanClass: s.PlanClass})
			t.Remaining = new(math.Round(s.Project.Remaining(&held)))
		}
		return t
	})
	switch stopped := w.e.Local && !w.e.Running; {
	case len(d.Running) > 0:
		d.State = DeviceWorking
	case w.e.Live == nil && !stopped:
		d.State = DeviceUnknown
	case w.e.Live != nil && w.e.Live.Status.Tasks != 0:
		d.State = DevicePaused
	}
	return d
}

func (w diagnosed) cardOverview(c *diagnose.Card, work *diagnose.Work) DeviceOverview {
	d := w.withWork(cardOverview(c.Device), work)
	switch {
	case c.Unused != "":
		d.State, d.Why = DeviceUnused, []string{idleReasons[c.Unused]}
		return d
	case c.State == diagnose.StateFailing:
		d.State = DeviceFailing
	case slices.ContainsFunc(c.Uses, func(u diagnose.Use) bool { return u.Reason == diagnose.Paused }):
		d.State = DevicePaused
	}
	for _, u := range c.Uses {
		why := stockProjectName(u.Project) + ": " + w.why(c, u)
		if u.State == c.State && u.State != diagnose.StateWorking && u.Reason != diagnose.Stopped && u.Reason != diagnose.Paused && !slices.Contains(d.Why, why) {
			d.Why = append(d.Why, why)
		}
	}
	return d
}

// lastExchange goes by the files, and by the log for a request that failed and so left none.
func (w diagnosed) lastExchange(p *stock.Project, logged eventlog.Exchange) *state.Summary {
	x := w.e.Exchanges[p.URL]
	var s state.Summary
	switch {
	case logged.Failure != "":
		s.At, s.Error = float64(logged.Time.Unix()), logged.Failure
	case x != nil && x.Paired:
		tasks := FetchedTasks(audit.Check(audit.Exchange{Request: x.Request, Reply: x.Reply, Host: w.d.Host()}).Tasks)
		s.At, s.Tasks, s.Came = float64(x.Answered.Unix()), len(tasks), batches(tasks)
		s.Messages = telling(output.List(x.Reply.Messages, func(m wire.Message) string { return strings.TrimSpace(m.Text()) }))
	default:
		return nil
	}
	if x != nil && x.Request != nil {
		s.Reported, s.Asked = len(x.Request.Reports), stockAsks(x.Request)
	}
	return &s
}

// stockAsks gives the reasons that a request's numbers show, as the client states none.
func stockAsks(r *wire.Request) (asks []state.Ask) {
	for _, resource := range wire.Resources() {
		d := r.Demand(resource)
		ask := state.Ask{Devices: words.Resource(resource), Seconds: d.Seconds, Reason: "the client's buffer had room for that much"}
		if d.Seconds == 1 {
			ask.Reason = "a token request, as the client makes of a new project"
		} else if d.Instances > 0 {
			ask.Reason = fmt.Sprintf("the client wanted a task at once for %s of them", words.Decimal(d.Instances, 1))
		}
		if d.Seconds > 0 {
			asks = append(asks, ask)
		}
	}
	return asks
}

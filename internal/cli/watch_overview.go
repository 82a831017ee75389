package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/diagnose/watch"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/internal/web"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

type diagnosed struct{ *diagnose.Diagnosis }

// WatchOverview describes the stock client.
func WatchOverview(s watch.Sight) *web.Overview {
	w, now := diagnosed{s.Diagnosis}, float64(time.Now().UnixMilli())/1000
	v := &web.Overview{Command: "watch", Time: int64(now), Window: activity.WindowFor(s.History.Stretches, now)}
	v.Findings = s.Findings
	for _, f := range s.Findings {
		if f.Code == rules.NotRunning || f.Code == rules.NoProjects || f.Code == rules.Suspended {
			v.Notice = new(f.Message)
		}
	}
	v.Devices = output.List(s.Cards, func(c *diagnose.Card) web.DeviceOverview { return w.withWork(web.CardOverview(c.Device), c, s.Work[c]) })
	host := &s.Dir.Host
	cpu := web.CPUOverview(host.CPUModel, s.Dir.Preferences.Stock.UsableCPUs(host.CPUs, true), host.Memory)
	v.Devices = append(v.Devices, w.withWork(cpu, nil, s.Work[nil]))

	var keys []wire.Secret
	v.Projects = output.List(s.Dir.Projects, func(p *stock.Project) web.ProjectOverview {
		if x := s.Exchanges[p.URL]; x != nil {
			keys = append(keys, x.Key)
		}
		return web.ProjectOverview{
			URL: p.URL, Name: p.Title(), Tasks: len(p.Tasks), Notes: web.ProjectNotes(p.Suspended, p.NoNewWork, p.NotBefore-now),
			Last: w.lastExchange(p, s.Story(p).LastRequest()),
		}
	})
	for _, run := range s.Runs {
		if i := slices.IndexFunc(s.Cards, func(c *diagnose.Card) bool { return c.Key == run.Card }); run.Failed && run.Card != "" && i >= 0 {
			v.Failed(s.Cards[i].ID, cmp.Or(run.Ended, now))
		}
	}
	return v.Finish(s.History.Stretches, s.Totals, keys...)
}

func (w diagnosed) withWork(d web.DeviceOverview, c *diagnose.Card, work *diagnose.Work) web.DeviceOverview {
	d.Standing, d.Queue = rules.Standing(w.Diagnosis, c, work), work.Queue
	if c != nil {
		d.Live = new(w.Telemetry.Live(c.ID))
	}
	d.Running = output.List(work.Running, func(s diagnose.Started) web.RunningTask {
		t := web.RunningTask{Name: s.Name, Project: s.Project.Title(), Version: s.PlanClass, Fraction: min(max(s.Active.FractionDone, 0), 1)}
		if s.Held != nil {
			// The state file has only the last checkpoint.
			held := *s.Held
			held.Active = &stock.Active{FractionDone: t.Fraction, Elapsed: s.Active.Elapsed, FractionElapsed: s.Active.Elapsed}
			t.Version = words.Version(wire.VersionID{App: held.App, VersionNum: s.Version, PlanClass: s.PlanClass})
			t.Remaining = new(math.Round(s.Project.Remaining(&held)))
		}
		return t
	})
	return d
}

// lastExchange goes by the files, and by the log for a request that failed and so left none.
func (w diagnosed) lastExchange(p *stock.Project, logged eventlog.Exchange) *api.Summary {
	x := w.Exchanges[p.URL]
	s := api.Summary{Messages: []string{}, Asked: []api.Ask{}, Came: []api.Batch{}}
	switch {
	case logged.Failure != "":
		s.Time, s.Error = logged.Time.Unix(), &logged.Failure
	case x != nil && x.Paired:
		tasks := FetchedTasks(audit.Check(audit.Exchange{Request: x.Request, Reply: x.Reply, Host: w.Host()}).Tasks)
		for _, t := range tasks {
			s.Count(words.Version(wire.VersionID{App: t.App, VersionNum: t.VersionNum, PlanClass: t.PlanClass}), t.place())
		}
		s.Time = x.Answered.Unix()
		s.Messages = words.Telling(output.List(x.Reply.Messages, func(m wire.Message) string { return strings.TrimSpace(m.Text()) }))
	default:
		return nil
	}
	if x != nil && x.Request != nil {
		s.Reported, s.Asked = len(x.Request.Reports), append(s.Asked, stockAsks(x.Request)...)
	}
	return &s
}

// stockAsks gives the reasons that a request's numbers show, as the client states none.
func stockAsks(r *wire.Request) (asks []api.Ask) {
	for _, resource := range wire.Resources() {
		d := r.Demand(resource)
		ask := api.Ask{Devices: words.Resource(resource), Seconds: d.Seconds, Reason: "the client's buffer had room for that much"}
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

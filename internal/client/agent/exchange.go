package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// replyGrace is how long a reply is still waited for once a run is told to stop. It may hold tasks.
const replyGrace = 10 * time.Second

// contact makes a call that the engine has begun by itself.
func (a *Agent) contact(call *engine.Call) {
	ctx := a.running
	a.work.Go(func() {
		x, _ := a.exchange(ctx, call, a.client(false))
		a.logExchange(x)
	})
}

// exchange sends a call whose sequence number is stored, and stores the reply.
// The error is that of storing; a failed request is part of the result.
func (a *Agent) exchange(stop context.Context, call *engine.Call, client *schedclient.Client) (x *api.Exchange, err error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	grace := time.Second // a command is being waited for
	a.read(func(float64) {
		if a.running != nil {
			stop, grace = a.running, replyGrace
		}
	})
	defer context.AfterFunc(stop, func() { time.AfterFunc(grace, cancel) })()

	p, sent := call.Project, *call.Request
	var answer schedclient.Answer
	var failure error
	var route state.Route
	if sent.Authenticator, failure = a.db.Key(p.URL); failure == nil {
		dated, clock := *client, witness{RoundTripper: client.Transport}
		dated.Transport = &clock
		if answer, route, failure = a.callProject(ctx, dated, call, &sent); failure == nil {
			answer.Reply.SentAt = clock.sentAt
		}
	}
	err = a.afterRemovals(p.URL, func(now float64) {
		// Unless the volunteer has attached it anew meanwhile.
		if route.Address != "" && slices.Equal(p.Schedulers, call.Schedulers) && slices.Equal(p.Route.Trusted, route.Trusted) {
			a.engine.SetRoute(p, route)
			a.engine.SetSchedulers(p, answer.Schedulers)
		}
		if failure != nil {
			a.engine.Failed(call, callFailure(ctx, failure), now)
			x = sentExchange(call)
			x.Error = failure.Error()
			a.meter.Unanswered(p.URL, 1)
		} else {
			var receipt engine.Receipt
			a.noteReports(call, answer.Reply)
			if x, receipt = Receive(a.engine, call, answer.Reply, now); receipt.NewPreferences {
				if err := a.reconfigure(now); err != nil {
					a.Log.Warn("a configuration file keeps its earlier settings", "error", err)
				}
			}
			a.informTasks()
			takeAbout(&p.Project, answer.Reply, time.Now(), a.config.Client.CreditDays)
			a.manager.note(x)
			a.meter.Answered(p.URL, call.Request.WantsWork(), len(x.Tasks))
		}
		if a.keys.maskIn(x); failure == nil {
			Remember(a.engine, p, x)
		}
		a.failures[p.URL] = x.Failure()
		a.engine.Changes().PutExchange(p.URL, &state.Exchange{At: now, Request: string(call.Request.Encode()), Reply: a.keys.mask(wire.Redact(answer.Text, sent.Authenticator))})
		a.engine.Changes().PutSummary(p.URL, Summarize(x, a.engine.Host(), a.engine.Wall(now)))
	})
	if failure == nil {
		for _, trickle := range answer.Reply.Trickles {
			if err := a.runner.TrickleDown(p.URL, trickle); err != nil {
				a.logOf(p.URL).Warn("cannot pass on a message to a task", "project", p.URL, "error", err)
			}
		}
	}
	return x, err
}

func callFailure(ctx context.Context, err error) engine.CallFailure {
	var e *schedclient.Error
	if !errors.As(err, &e) {
		return engine.CallFailure{}
	}
	return engine.CallFailure{Delivered: e.Delivered, RetryAfter: e.RetryAfter.Seconds(), Ours: ctx.Err() != nil}
}

func sentExchange(call *engine.Call) *api.Exchange {
	p := call.Project
	plan := planOf(&call.Snapshot, fetch.Decision{Asks: call.Plan.Asks})
	plan.Asks = slices.DeleteFunc(plan.Asks, func(a fetch.Ask) bool { return a.Seconds == 0 })
	return &api.Exchange{Project: p.URL, ProjectName: p.Name, HostID: p.HostID, Plan: plan, Reported: len(call.Request.Reports)}
}

// Receive audits a reply, gives it to the engine, and describes what came of it.
func Receive(e *engine.Engine, call *engine.Call, reply *wire.Reply, now float64) (*api.Exchange, engine.Receipt) {
	history := audit.History{Speeds: e.Speeds(call), Served: servedBefore(call)}
	result := audit.Check(audit.Exchange{
		Request: call.Request, Reply: reply, Host: new(e.Host()), Ours: call.Request.ClientBrand != "",
		Now: time.Unix(int64(e.Wall(now)), 0), History: history,
	})
	findings := rules.OfExchange(result)
	receipt := e.Replied(call, reply, now)

	x := sentExchange(call)
	x.Refusals = verdicts(call, &result)
	x.Messages = output.List(reply.Messages, func(m wire.Message) string { return strings.TrimSpace(m.Text()) })
	if receipt.KeyError != nil {
		x.KeyRefusal = receipt.KeyError.Error()
	}
	givenBack := map[string]string{}
	for _, t := range receipt.New {
		if t.End != nil {
			givenBack[t.Name] = t.End.Message
		}
	}
	for _, sent := range result.Tasks {
		t := api.Arrival{
			Name: sent.Result.Name, Version: wire.VersionID{App: sent.App.Name, VersionNum: sent.Version.VersionNum, PlanClass: sent.Result.PlanClass},
			Resource: sent.Resource(), Cards: cardIDs(sent.Devices), GPURAM: sent.Version.GPURAM, Resent: sent.Resent, Damaged: sent.Damage != nil,
		}
		if held := call.Project.Task(t.Name); held != nil && !t.Damaged {
			// The engine knows of exclusions and bars, and the audit does not.
			t.Cards, t.Deadline, t.GivenBack = cardIDs(e.Devices(held.MayRunOn())), sent.Result.Deadline, givenBack[t.Name]
			if flops := sent.Usage().FLOPS; flops >= 1 {
				t.Seconds = sent.Workunit.FLOP / flops
			}
		}
		x.Tasks = append(x.Tasks, t)
	}
	for i, f := range findings {
		if isRefusal(f) {
			x.Refusal = f.Message
		}
		if f.Code == rules.Refused && f.Cause == string(audit.Account) {
			findings[i].Fix = keyFix(call.Project)
		}
	}
	for i, m := range reply.Messages {
		told := func(f finding.Finding) bool {
			return f.Code == rules.Refused && f.Severity != finding.Info && strings.Contains(f.Message, strings.TrimSuffix(x.Messages[i], "."))
		}
		if m.Priority == "notice" && !slices.ContainsFunc(findings, told) && !slices.Contains(x.Notices, x.Messages[i]) {
			x.Notices = append(x.Notices, x.Messages[i])
		}
	}
	x.Findings = slices.Concat(findings, health.Received.Check(x))
	return x, receipt
}

// Summarize returns what is stored of an exchange.
func Summarize(x *api.Exchange, host probe.Host, now float64) *state.Summary {
	var came api.Summary
	for _, t := range x.Tasks {
		place := "nothing: damaged"
		if !t.Damaged {
			place = words.Cards(host, t.Resource, t.Cards...)
		}
		came.Count(words.Version(t.Version), place)
	}
	return &state.Summary{
		At: now, Tasks: len(x.Tasks), Messages: words.Telling(x.Messages), Error: x.Error, Findings: x.Findings, Reported: x.Reported,
		Asked: asks(x), Came: output.List(came.Came, func(b api.Batch) state.Batch { return state.Batch(b) }),
	}
}

func asks(x *api.Exchange) []state.Ask {
	return output.List(x.Plan.Asks, func(a fetch.Ask) state.Ask {
		return state.Ask{Devices: words.ShortName(words.AskedDevices(&x.Plan.Basis, a)), Seconds: a.Seconds, Reason: words.Reason(&x.Plan.Basis, a)}
	})
}

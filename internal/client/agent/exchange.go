package agent

import (
	"context"
	"errors"
	"time"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/render"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// replyGrace is how long a reply is still waited for once we are told to stop. It may hold tasks.
const replyGrace = 10 * time.Second

// contact makes a call that the engine has begun by itself.
func (a *Agent) contact(call *engine.Call) {
	ctx := a.running
	a.work.Go(func() {
		x, _ := a.exchange(ctx, call, a.client(false))
		x.Log(a.Log)
	})
}

// exchange sends a call whose sequence number is stored, and stores the reply.
// The error is that of storing; a failed request is part of the result.
func (a *Agent) exchange(stop context.Context, call *engine.Call, client *schedclient.Client) (x render.Exchange, err error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	defer context.AfterFunc(stop, func() { time.AfterFunc(replyGrace, cancel) })()

	p, sent := call.Project, *call.Request
	var answer schedclient.Answer
	var failure error
	if sent.Authenticator, failure = a.db.Key(p.URL); failure == nil {
		answer, failure = client.Call(ctx, schedclient.Project{MasterURL: p.URL, Schedulers: call.Schedulers, Stale: call.Stale}, &sent)
	}
	err = a.update(func(now float64) {
		a.engine.SetSchedulers(p, answer.Schedulers)
		if failure != nil {
			a.engine.Failed(call, callFailure(ctx, failure), now)
			x = render.FailedExchange(call, failure)
			a.meter.Unanswered(p.URL, 1)
		} else {
			x = a.takeReply(call, answer.Reply, now)
			a.meter.Answered(p.URL, call.Request.WantsWork(), len(x.Tasks))
		}
		a.failures[p.URL] = x.Failure()
		a.engine.Changes().PutExchange(p.URL, &state.Exchange{At: now, Request: string(call.Request.Encode()), Reply: wire.Redact(answer.Text, sent.Authenticator)})
		a.engine.Changes().PutSummary(p.URL, x.Summary(now))
	})
	if failure == nil {
		for _, trickle := range answer.Reply.Trickles {
			if err := a.runner.TrickleDown(p.URL, trickle); err != nil {
				a.Log.Warn("cannot pass on a message to a task", "project", p.URL, "error", err)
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

func (a *Agent) takeReply(call *engine.Call, reply *wire.Reply, now float64) render.Exchange {
	history := audit.History{Speeds: a.engine.Speeds(call), Served: map[wire.Resource]bool{}}
	for _, v := range call.Project.Versions {
		history.Served[v.Usage.Resource] = true
	}
	host := a.engine.Host()
	result := audit.Check(audit.Exchange{
		Request: call.Request, Reply: reply, Host: &host, Ours: call.Request.ClientBrand != "",
		Now: time.Unix(int64(now), 0), History: history,
	})
	receipt := a.engine.Replied(call, reply, now)
	if receipt.NewPreferences {
		if err := a.reconfigure(now); err != nil {
			a.Log.Warn("the new preferences are not in force", "error", err)
		}
	}
	return render.NewExchange(a.engine, call, reply, result, receipt)
}

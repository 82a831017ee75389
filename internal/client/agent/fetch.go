package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient"
)

// fetching is a Fetch under way.
type fetching struct {
	*Agent
	order  api.Fetch
	result *api.Fetched
	// only is the one project to plan for, or nil; open holds those that may be contacted.
	only *engine.Project
	open []*engine.Project
	// contacted holds those that have been, and reported those contacted only to report.
	contacted, reported []*engine.Project
	guarded             bool
}

// Fetch implements [api.Agent].
func (a *Agent) Fetch(ctx context.Context, o api.Fetch) (_ *api.Fetched, err error) {
	defer a.keys.maskError(&err)
	f := fetching{Agent: a, order: o}
	conditions := a.measure()
	a.read(func(now float64) {
		a.engine.SetConditions(conditions)
		err = f.prepare(now)
	})
	if err != nil {
		return nil, err
	}
	defer a.event(func(float64) { a.engine.ClearPasses() })
	var failures []error
	for len(f.open) > 0 && ctx.Err() == nil {
		call, err := a.begin(ctx, f.next)
		if err != nil {
			return f.result, err
		}
		if call == nil {
			if !f.waitOutDelay(ctx) {
				break
			}
			continue
		}
		x, err := a.exchange(ctx, call, a.client(f.guarded))
		if err != nil {
			return f.result, fmt.Errorf("the reply could not be stored, and is asked for again next time: %w", err)
		}
		f.result.Exchanges = append(f.result.Exchanges, *x)
		f.contacted = append(f.contacted, call.Project)
		a.read(func(float64) {
			if a.engine.Pass(call); a.running != nil {
				a.logExchange(x)
			}
		})
		if err := x.Failure(); err != nil || o.Force {
			failures = append(failures, err)
			f.open = slices.DeleteFunc(f.open, func(p *engine.Project) bool { return p == call.Project })
		}
	}
	return f.result, errors.Join(append(failures, ctx.Err())...)
}

func (f *fetching) prepare(now float64) error {
	projects, err := f.findProjects(f.order.Project)
	if err != nil {
		return err
	}
	if len(projects) == 1 && (f.order.Project != "" || f.order.Force) {
		f.only = projects[0]
	}
	f.engine.ClearPasses()
	snapshot, decision := f.engine.Plan(f.only, f.occasion(), now)
	standing, allowed := describeProjects(f.engine, projects, now), f.engine.Limits(now)
	f.result = &api.Fetched{
		Host: standing.Host, DryRun: f.order.DryRun, Now: f.engine.Wall(now), Plan: planOf(snapshot, decision), Limits: describeLimits(f.engine, &allowed),
		Findings: append(probe.Rules.Check(standing.Host), health.Standing.Check(standing)...),
	}
	f.keys.maskIn(f.result.Findings)
	f.guarded = f.running == nil && !f.order.TakeWork
	for _, p := range projects {
		switch remote := !schedclient.IsLoopback(p.URL); {
		case f.order.DryRun:
		case remote && f.guarded:
			f.result.Withheld = append(f.result.Withheld, p.URL)
			f.engine.PassProject(p)
		case remote && f.LoopbackOnly:
			return replayedError(p.URL)
		default:
			f.open = append(f.open, p)
		}
	}
	return nil
}

func (f *fetching) occasion() fetch.Occasion {
	if f.order.Force {
		return fetch.Forced
	}
	return fetch.Named
}

// next returns the request to make now, or nil.
func (f *fetching) next(now float64) *fetch.Request {
	// A project can be detached meanwhile, by the last reply or by another command.
	if f.open = slices.DeleteFunc(f.open, func(p *engine.Project) bool { return f.engine.Project(p.URL) != p }); len(f.open) == 0 {
		return nil
	}
	if f.order.Force {
		f.only = f.open[0]
	}
	request, p := f.wanted(now)
	if request != nil && !request.WantsWork() {
		f.reported = append(f.reported, p)
	}
	return request
}

// wanted returns the request that would be made at some time.
func (f *fetching) wanted(at float64) (*fetch.Request, *engine.Project) {
	_, d := f.engine.Plan(f.only, f.occasion(), at)
	for i, r := range d.Requests {
		if p := f.engine.Projects()[r.Project]; slices.Contains(f.open, p) {
			return &d.Requests[i], p
		}
	}
	for _, p := range f.open {
		if p.HasReports() && p.NextRequest() <= at && !slices.Contains(f.reported, p) {
			_, d := f.engine.Plan(p, fetch.Reporting, at)
			return &d.Requests[0], p
		}
	}
	return nil, nil
}

// waitOutDelay waits until a project that we have just contacted may be asked
// for the rest, and reports whether it did. A running agent sees to the rest itself.
func (f *fetching) waitOutDelay(ctx context.Context) bool {
	var soonest *engine.Project
	var wait time.Duration
	f.read(func(now float64) {
		slices.SortFunc(f.contacted, func(a, b *engine.Project) int { return cmp.Compare(a.NextRequest(), b.NextRequest()) })
		for _, p := range f.contacted {
			if at := p.NextRequest(); at > now && f.running == nil && slices.Contains(f.open, p) {
				if _, asked := f.wanted(at); asked != nil {
					soonest, wait = asked, seconds(at-now)
					return
				}
			}
		}
	})
	switch {
	case soonest == nil:
		return false
	case wait > f.order.Wait:
		f.result.Postponed, f.result.PostponedFor = soonest.URL, wait.Seconds()
		return false
	case wait > 2*time.Second:
		f.Log.Info("waiting out the project's delay before the next request", "project", soonest.URL, "wait", wait.Round(time.Second))
	}
	sleep(ctx, wait+time.Millisecond)
	return true
}

// begin starts the call that choose asks for, if any, once no other is under
// way. The call's sequence number and text are on the disk when it returns.
func (a *Agent) begin(ctx context.Context, choose func(now float64) *fetch.Request) (call *engine.Call, err error) {
	for busy := true; busy && err == nil; {
		if err := a.await(ctx, func() bool { return a.engine.Call() == nil }); err != nil {
			return nil, err
		}
		err = a.update(func(now float64) {
			if busy = a.engine.Call() != nil; busy {
				return
			}
			if request := choose(now); request != nil {
				call = a.engine.Begin(request, now)
			}
		})
	}
	if err != nil && call != nil {
		a.event(func(now float64) { a.engine.Failed(call, engine.CallFailure{Ours: true}, now) })
		return nil, err
	}
	return call, err
}

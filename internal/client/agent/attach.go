package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Attach implements [api.Agent].
func (a *Agent) Attach(ctx context.Context, o api.Attach) (view api.Attached, err error) {
	client := a.client(false)
	schedulers, err := client.Schedulers(ctx, o.URL)
	if err != nil {
		return view, err
	}
	key := wire.Secret(o.Key)
	if key == "" {
		config, _ := client.Config(ctx, o.URL) // it only says where else the lookup may be
		if key, err = client.LookupAccount(ctx, o.URL, config, o.Email, o.Password); err != nil {
			return view, err
		}
	}
	view = api.Attached{URL: o.URL, Schedulers: schedulers}
	stored := a.afterRemovals(o.URL, func(now float64) {
		for _, other := range a.engine.Projects() {
			if other.URL != o.URL && boinc.ProjectDirName(other.URL) == boinc.ProjectDirName(o.URL) {
				err = fmt.Errorf("%s is attached already, under the address %s", o.URL, other.URL)
				return
			}
		}
		view.Again, view.Running = a.engine.Project(o.URL) != nil, a.running != nil
		a.engine.SetSchedulers(a.engine.Attach(o.URL, now), schedulers)
		a.engine.Changes().PutKey(o.URL, key)
		if err := a.reconfigure(now); err != nil {
			a.Log.Warn("a configuration file has a fault", "error", err)
		}
	})
	return view, cmp.Or(err, stored)
}

// Detach implements [api.Agent].
func (a *Agent) Detach(ctx context.Context, o api.Detach) (view api.Detached, err error) {
	var p *engine.Project
	var running bool
	conditions := a.measure()
	view.Abandoned = o.Abandon
	stored := a.update(func(now float64) {
		if p, err = a.findProject(o.Project); err != nil {
			return
		}
		running = a.running != nil
		switch {
		case o.Abandon:
		case p.Uploading() > 0 && !running:
			err = fmt.Errorf("finished results (%d) are yet to be uploaded; `fetchagent run` sends them, and --abandon throws them away", p.Uploading())
			return
		case p.Held() > 0 && a.LoopbackOnly && !schedclient.IsLoopback(p.URL):
			err = replayedError(p.URL)
			return
		}
		view.URL, view.Tasks = p.URL, p.Held()
		a.engine.SetConditions(conditions)
		a.engine.Detach(p, o.Abandon, now)
	})
	if err = cmp.Or(err, stored); err != nil {
		return view, err
	}
	if running {
		ctx, cancel := context.WithTimeout(ctx, max(o.Wait, time.Second))
		defer cancel()
		view.Pending = a.await(ctx, func() bool { return a.engine.Project(p.URL) != p }) != nil
	} else if err := a.giveBack(ctx, p, o.Wait); err != nil {
		return view, fmt.Errorf("%w\nThe project stays attached until it has its tasks back: run detach again, or add --abandon to leave without telling it", err)
	}
	return view, a.afterRemovals(p.URL, func(float64) {})
}

// giveBack reports tasks until the project has acknowledged them all.
func (a *Agent) giveBack(ctx context.Context, p *engine.Project, patience time.Duration) error {
	for a.engine.Project(p.URL) != nil {
		wait := seconds(p.NotBefore - a.clock.now())
		if wait > patience {
			return fmt.Errorf("the project allows no request for another %v", wait.Round(time.Second))
		}
		if sleep(ctx, wait); ctx.Err() != nil {
			return ctx.Err()
		}
		held := p.Held()
		call, err := a.begin(ctx, func(now float64) *fetch.Request {
			_, d := a.engine.Plan(p, fetch.Forced, now)
			return &d.Requests[0]
		})
		if err != nil {
			return err
		}
		x, err := a.exchange(ctx, call, a.client(false))
		switch {
		case err != nil:
			return err
		case x.Error != "":
			return errors.New(x.Error)
		case p.Held() >= held:
			return fmt.Errorf("the project did not acknowledge the tasks; it said %q", x.Messages)
		}
	}
	return nil
}

package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/render"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Attach joins a project, by Key or else by Email and Password. It asks the
// scheduler nothing, so the key is first tried by the next request.
type Attach struct {
	URL string // as [schedclient.MasterURL] spells it
	// These are plain strings because they cross the socket.
	Key, Email, Password string
}

func (a *Agent) attach(ctx context.Context, o *Attach) (output.View, error) {
	client := a.client(false)
	schedulers, err := client.Schedulers(ctx, o.URL)
	if err != nil {
		return nil, err
	}
	key := wire.Secret(o.Key)
	if key == "" {
		config, _ := client.Config(ctx, o.URL) // it only says where else the lookup may be
		if key, err = client.LookupAccount(ctx, o.URL, config, o.Email, o.Password); err != nil {
			return nil, err
		}
	}
	view := render.Attached{URL: o.URL, Schedulers: schedulers}
	stored := a.update(func(now float64) {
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
			a.Log.Warn("the configuration was not read again", "error", err)
		}
	})
	if err = cmp.Or(err, stored); err != nil {
		return nil, err
	}
	return view, nil
}

// Detach gives a project's tasks back and forgets it.
type Detach struct {
	Project string
	// Abandon forgets the project without telling it.
	Abandon bool
	// Wait is how long the project's delay is waited out.
	Wait time.Duration
}

func (a *Agent) detach(ctx context.Context, o *Detach) (output.View, error) {
	var p *engine.Project
	var err error
	var running bool
	conditions := a.measure()
	view := render.Detached{Abandoned: o.Abandon}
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
		return nil, err
	}
	if running {
		ctx, cancel := context.WithTimeout(ctx, max(o.Wait, time.Second))
		defer cancel()
		view.Pending = a.await(ctx, func() bool { return a.engine.Project(p.URL) != p }) != nil
	} else if err := a.giveBack(ctx, p, o.Wait); err != nil {
		return nil, fmt.Errorf("%w\nThe project stays attached until it has its tasks back: run detach again, or add --abandon to leave without telling it", err)
	}
	return view, nil
}

// giveBack reports tasks until the project has acknowledged them all.
func (a *Agent) giveBack(ctx context.Context, p *engine.Project, patience time.Duration) error {
	for a.engine.Project(p.URL) != nil {
		wait := seconds(p.NotBefore - clock())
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
		case x.Error != nil:
			return errors.New(*x.Error)
		case p.Held() >= held:
			return fmt.Errorf("the project did not acknowledge the tasks; it said %q", x.Messages)
		}
	}
	return nil
}

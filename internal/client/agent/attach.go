package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Attach implements [api.Agent].
func (a *Agent) Attach(ctx context.Context, o api.Attach) (view api.Attached, err error) {
	defer a.keys.maskError(&err)
	key, route := wire.Secret(o.Key), state.Route{Address: o.URL}
	a.keys.add(key)
	var barred bool
	a.read(func(float64) {
		barred = a.config.Client.DisallowAttach
		if p := a.attachedAs(o.URL); p != nil {
			o.URL, view.Again, route.SecureHost, route.Trusted = p.URL, true, secureHost(p), p.Route.Trusted
			if schedclient.SecureHost(p.Master()) != "" {
				route.Address = schedclient.Secured(route.Address, route.SecureHost)
			}
		}
	})
	if barred && !view.Again {
		return view, errors.New("cc_config.xml has disallow_attach, so no project can be added")
	}
	if route.Trusted, err = trustedHosts(route.Trusted, o.Trust); err != nil {
		return view, err
	}
	keepsKey := key == "" && o.Email == ""
	if keepsKey && !view.Again {
		return view, fmt.Errorf("%s is not attached, so name your account too", o.URL)
	}
	client := a.client(false)
	client.Trusted = route.Trusted
	home, err := client.Home(ctx, route.Address)
	config := siteConfig(ctx, client, cmp.Or(home.URL, route.Address), err)
	if view.Manager = config.AccountManager; view.Manager {
		return view, fmt.Errorf("%s is an account manager, not a project", o.URL)
	} else if err != nil {
		return view, err
	}
	route.Address, route.SecureHost = home.URL, cmp.Or(schedclient.SecureHost(home.URL), route.SecureHost)
	if key == "" && !keepsKey {
		if key, err = client.LookupAccount(ctx, schedclient.Secured(home.URL, route.SecureHost), config, o.Email, o.Password); err != nil {
			return view, explainRedirect(err, home.URL)
		}
	}
	view.URL, view.Schedulers = home.URL, schedclient.Safest(home.Schedulers, route.SecureHost)
	stored := a.afterRemovals(o.URL, func(now float64) {
		// An order that was withdrawn has been told as failed.
		if err = cmp.Or(a.folderTaken(o.URL), ctx.Err()); err != nil {
			return
		}
		view.Running, view.KeptKey = a.running != nil, keepsKey
		p := a.engine.Attach(o.URL, now)
		a.engine.SetRoute(p, route)
		a.engine.SetSchedulers(p, view.Schedulers)
		if keepsKey {
			p.History.RetryAt = 0 // what was refused can be followed now
		} else {
			a.keepFromManager(p, key, now)
			p.CodeSignKey = "" // the next is believed, as on the first day; only the volunteer can say so
			a.replaceKey(p, key, now)
		}
		if err := a.reconfigure(now); err != nil {
			a.Log.Warn("the configuration was not read again", "error", err)
		}
	})
	return view, cmp.Or(err, stored)
}

// folderTaken refuses an address whose folder would be another project's. It is called under the lock.
func (a *Agent) folderTaken(url string) error {
	for _, other := range a.engine.Projects() {
		if other.URL != url && boinc.ProjectDirName(other.URL) == boinc.ProjectDirName(url) {
			return fmt.Errorf("%s is attached already, under the address %s", url, other.URL)
		}
	}
	return nil
}

// replaceKey is called under the lock.
func (a *Agent) replaceKey(p *engine.Project, key wire.Secret, now float64) {
	old, _ := a.db.Key(p.URL) // one that cannot be read is not this one
	last, _ := a.db.Summary(p.URL)
	corrected := old != key && last != nil && slices.ContainsFunc(last.Findings, func(f finding.Finding) bool { return isRefusal(f) || f.Code == health.Notice })
	a.engine.Renew(p, corrected, now)
	a.engine.Changes().PutKey(p.URL, key)
	a.dropAdvice(p, corrected)
}

// isRefusal reports whether a project has refused the account or the host.
func isRefusal(f finding.Finding) bool { return f.Code == rules.Refused && f.Severity == finding.Error }

// dropAdvice takes back what the last reply had the volunteer do, once they have acted. The next reply says what still holds.
func (a *Agent) dropAdvice(p *engine.Project, refusalToo bool) {
	if last, _ := a.db.Summary(p.URL); last != nil && (refusalToo || !slices.ContainsFunc(last.Findings, isRefusal)) {
		last.Findings, last.Messages = nil, nil
		a.engine.Changes().PutSummary(p.URL, last)
	}
}

// Detach implements [api.Agent].
func (a *Agent) Detach(ctx context.Context, o api.Detach) (view api.Detached, err error) {
	defer a.keys.maskError(&err)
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
		case p.Managed != nil && !p.Detaching:
			err = a.managedError(p)
			return
		case p.Uploading() > 0 && !running:
			err = fmt.Errorf("finished results (%d) are yet to be uploaded; `fetchagent run` sends them, and --abandon throws them away", p.Uploading())
			return
		case p.Held() > 0 && a.LoopbackOnly && !schedclient.IsLoopback(p.URL):
			err = replayedError(p.URL)
			return
		}
		view.URL, view.Tasks = p.Master(), p.Held()
		if view.AtStake = atStake(p, o.Careful, o.Abandon); view.AtStake != nil {
			return
		}
		a.engine.SetConditions(conditions)
		a.engine.Detach(p, o.Abandon, now)
	})
	if err = cmp.Or(err, stored); err != nil || view.AtStake != nil {
		return view, err
	}
	if running {
		ctx, cancel := context.WithTimeout(ctx, max(o.Wait, time.Second))
		defer cancel()
		view.Pending = a.await(ctx, func() bool { return a.engine.Project(p.URL) != p }) != nil
	} else if err := a.giveBack(ctx, p, o.Wait); err != nil {
		return view, fmt.Errorf("%w\nThe project stays attached until it has its tasks back: run detach again, or add --abandon to leave without telling it", err)
	}
	if err = a.afterRemovals(p.URL, func(float64) {}); !view.Pending {
		view.Folder, view.Kept = a.files.Left(p.URL)
	}
	return view, err
}

func atStake(p *engine.Project, careful, finishedToo bool) *api.AtStake {
	if n := p.AtStake(finishedToo); careful && n > 0 {
		return &api.AtStake{Project: p.Master(), Tasks: n}
	}
	return nil
}

// Reset implements [api.Agent].
func (a *Agent) Reset(_ context.Context, o api.Reset) (view api.WasReset, err error) {
	var p *engine.Project
	stored := a.update(func(now float64) {
		if p, err = a.findProject(o.Project); err != nil {
			return
		}
		if view.URL, view.AtStake = p.Master(), atStake(p, o.Careful, false); view.AtStake == nil {
			view.Tasks = a.engine.Reset(p, now)
			a.dropAdvice(p, false)
			a.remove(p.URL, func() error { return a.files.RemoveHome(p.URL) }, nil)
		}
	})
	if err = cmp.Or(err, stored); err != nil {
		return view, err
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

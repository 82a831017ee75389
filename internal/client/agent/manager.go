package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/acctmgr"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// managing is what is known of the account manager beyond its record.
type managing struct {
	turn sync.Mutex // one contact at a time
	// news wakes [Agent.followManager] after a contact.
	news chan struct{}
	// unserved holds, by URL, the resources for which a project's last reply brought nothing. The agent's lock guards it.
	unserved map[string][]wire.Resource
}

func (m *managing) note(x *api.Exchange) {
	m.unserved[x.Project] = nil
	for _, ask := range x.Plan.Asks {
		if !slices.ContainsFunc(x.Tasks, func(t api.Arrival) bool { return t.Resource == ask.Resource }) {
			m.unserved[x.Project] = append(m.unserved[x.Project], ask.Resource)
		}
	}
}

// managerContact is one request to a manager.
type managerContact struct {
	// stored is the record in force, which is nil before the first reply. with is the one to use.
	stored *state.Manager
	with   state.Manager
	secret wire.Secret
	// joining leaves no trace of a failure, as the login may be mistyped.
	joining bool
}

var errNoManager = errors.New("no account manager is in use; `fetchagent attach URL` joins one")

func (a *Agent) managerRecord() (m *state.Manager) {
	a.read(func(float64) { m = a.engine.Settings().Manager })
	return m
}

// JoinManager implements [api.Agent].
func (a *Agent) JoinManager(ctx context.Context, o api.JoinManager) (view api.Synced, err error) {
	defer func() { view.ErrorNum = acctmgr.ErrorNumber(err) }()
	url, err := schedclient.MasterURL(o.URL)
	if err != nil {
		return view, err
	}
	a.manager.turn.Lock()
	defer a.manager.turn.Unlock()
	c := managerContact{stored: a.managerRecord(), joining: true}
	if c.stored != nil {
		if c.with = *c.stored; !appconfig.SameProject(c.stored.URL, url) {
			return view, fmt.Errorf("a host has one account manager, and this one's is %s; `fetchagent detach %[1]s` leaves it", c.stored.URL)
		}
	}
	switch c.with.URL, c.with.Login = url, strings.TrimSpace(o.Login); {
	case o.Authenticator != "":
		c.with.Login, c.secret = "", wire.Secret(o.Authenticator)
	case c.with.Login == "" || o.Password+o.PasswordHash == "":
		return view, errors.New("an account manager needs your login name and password there")
	default:
		c.secret = cmp.Or(wire.Secret(o.PasswordHash), acctmgr.PasswordHash(c.with.Login, o.Password))
	}
	return a.contactManager(ctx, c)
}

// SyncManager implements [api.Agent].
func (a *Agent) SyncManager(ctx context.Context) (view api.Synced, err error) {
	defer func() { view.ErrorNum = acctmgr.ErrorNumber(err) }()
	a.manager.turn.Lock()
	defer a.manager.turn.Unlock()
	c := managerContact{stored: a.managerRecord()}
	if c.stored == nil {
		return view, errNoManager
	}
	if c.secret, err = a.db.Key(state.ManagerKey); err != nil {
		return view, err
	}
	c.with = *c.stored
	return a.contactManager(ctx, c)
}

// LeaveManager implements [api.Agent]. It does not wait for a contact that is under way.
func (a *Agent) LeaveManager(context.Context) (view api.Synced, err error) {
	stored := a.update(func(now float64) {
		m := a.engine.Settings().Manager
		if m == nil {
			err = errNoManager
			return
		}
		if err = a.keepPreferences(m); err != nil {
			return
		}
		view = a.synced(m)
		view.Messages, view.Refused = []string{}, []string{}
		a.engine.SetManager(nil, now)
		a.engine.Changes().PutKey(state.ManagerKey, "")
		_ = a.reconfigure(now) // its faults are findings
		a.Log.Info("left the account manager", "manager", m.URL)
	})
	return view, cmp.Or(err, stored)
}

// synced is called under the lock.
func (a *Agent) synced(m *state.Manager) api.Synced {
	view := api.Synced{
		URL: m.URL, Name: m.Name, Running: a.running != nil, Projects: []string{}, Attached: []string{}, Detached: []string{},
		Messages: append([]string{}, m.Messages...), Refused: append([]string{}, m.Refused...),
	}
	for _, p := range a.engine.Projects() {
		if p.Managed != nil && !p.Detaching {
			view.Projects = append(view.Projects, p.URL)
		}
	}
	return view
}

func (a *Agent) contactManager(ctx context.Context, c managerContact) (view api.Synced, err error) {
	defer func() {
		select {
		case a.manager.news <- struct{}{}:
		default:
		}
	}()
	a.keys.add(c.secret)
	var host acctmgr.Host
	conditions := a.measure()
	a.read(func(now float64) {
		a.engine.SetConditions(conditions)
		host, err = a.managedHost(now)
	})
	if err != nil {
		return view, err
	}
	for i, p := range host.Projects {
		host.Projects[i].DiskUsage = a.files.ProjectUsage(p.URL)
	}
	m := &c.with
	request := acctmgr.Request(acctmgr.Session{
		Login: m.Login, Secret: c.secret, PreviousCPID: m.PreviousCPID, Opaque: m.Opaque,
		Dynamic: m.Dynamic, SendAllTasks: m.SendAllTasks, SendActiveTasks: m.SendActiveTasks,
	}, host)
	reply, err := a.client(false).CallManager(ctx, m.URL, request)
	a.keys.maskError(&err)
	if ctx.Err() != nil {
		return view, ctx.Err() // the order was withdrawn
	}
	stored := a.update(func(now float64) {
		if a.engine.Settings().Manager != c.stored {
			err = errors.New("the account manager was left meanwhile")
			return
		}
		if err == nil {
			view, err = a.obeyManager(&c, request, reply, now)
		}
		if err != nil && !c.joining {
			failed := *c.stored
			failed.Failures, failed.Error = failed.Failures+1, err.Error()
			failed.NextContact = now + acctmgr.Backoff(failed.Failures, rand.Float64())
			a.engine.SetManager(&failed, now)
			a.Log.Warn("the account manager's request failed", "manager", m.URL, "error", err)
		}
	})
	return view, cmp.Or(err, stored)
}

// managedHost is called under the lock.
func (a *Agent) managedHost(now float64) (acctmgr.Host, error) {
	h := acctmgr.Host{Snapshot: Describe(a.engine, now, nil), Description: a.engine.Description(now), WebPreferences: a.webPreferences()}
	for i, p := range a.engine.Projects() {
		key, err := a.db.Key(p.URL)
		if err != nil {
			return h, err
		}
		t := a.engine.Tally(p, now)
		h.Projects = append(h.Projects, acctmgr.Project{
			Project: h.Snapshot.Projects[i], Master: p.Master(), Key: key, OwnKey: p.Managed != nil && p.Managed.OwnKey,
			DetachWhenDone: p.DetachWhenDone, Ended: p.Ended, Failures: p.History.Failures, Unserved: a.manager.unserved[p.URL],
			Tally: wire.Tally{
				CPUSeconds: &t.CPUSeconds, CPUCredit: &t.CPUCredit, GPUSeconds: &t.GPUSeconds, GPUCredit: &t.GPUCredit,
				Succeeded: &t.Succeeded, Failed: &t.Failed,
			},
		})
	}
	return h, nil
}

// managerPeriod is how often the agent looks whether something calls for a contact before its time.
const managerPeriod = time.Minute

// followManager contacts the manager when it has asked for that, when a device lacks
// work, and when a project that is to be left has no task any more.
func (a *Agent) followManager(ctx context.Context) {
	var hunger acctmgr.Hunger
	for ctx.Err() == nil {
		wait, due := managerPeriod, false
		a.read(func(now float64) {
			m := a.engine.Settings().Manager
			if m == nil || !a.engine.MayUseNetwork() || a.storeErr != nil {
				return
			}
			wait = min(wait, seconds(m.NextContact-now))
			due = wait <= 0 || m.Failures == 0 &&
				(slices.ContainsFunc(a.engine.Projects(), drained) || m.Dynamic && hunger.Asks(Describe(a.engine, now, nil)))
		})
		if due {
			if _, err := a.SyncManager(ctx); err == nil {
				continue
			}
			// It is logged and backed off, unless the state itself is the trouble.
			sleep(ctx, managerPeriod)
			continue
		}
		select {
		case <-ctx.Done():
		case <-a.manager.news:
		case <-time.After(wait):
		}
	}
}

// syncBeforeBatch makes a contact that is due before an UntilIdle run, which might else end without the manager's projects.
func (a *Agent) syncBeforeBatch(ctx context.Context) {
	due := false
	a.read(func(now float64) {
		m := a.engine.Settings().Manager
		due = a.UntilIdle && m != nil && m.NextContact <= now && a.engine.MayUseNetwork()
	})
	if due {
		_, _ = a.SyncManager(ctx) // a failure is logged
	}
}

func drained(p *engine.Project) bool {
	return p.Managed != nil && p.DetachWhenDone && !p.Detaching && p.Held() == 0
}

// siteConfig returns what a site says of itself, which may be nothing. It is not asked if its home page showed it to be silent.
func siteConfig(ctx context.Context, client *schedclient.Client, url string, homePage error) *wire.ProjectConfig {
	if e, ok := errors.AsType[*schedclient.Error](homePage); ok && (e.Cause == schedclient.Unreachable || e.Cause == schedclient.Stalled) {
		return &wire.ProjectConfig{}
	}
	config, _ := client.Config(ctx, url)
	return cmp.Or(config, &wire.ProjectConfig{})
}

// keepFromManager notes that the volunteer is giving a managed project another key. It is called under the lock.
func (a *Agent) keepFromManager(p *engine.Project, key wire.Secret, now float64) {
	if old, _ := a.db.Key(p.URL); p.Managed != nil && old != key {
		own := *p.Managed
		own.OwnKey = true
		a.engine.Manage(p, now, func(s *state.Project) { s.Managed = &own })
	}
}

// managedError refuses to leave a project that the manager would only attach again. It is called under the lock.
func (a *Agent) managedError(p *engine.Project) error {
	m := cmp.Or(a.engine.Settings().Manager, &state.Manager{})
	return fmt.Errorf("%s would be attached again by the account manager; remove it at %s, or first leave the manager with `fetchagent detach %s`",
		p.URL, m.URL, words.Shell(m.URL))
}

func describeManager(e *engine.Engine) *api.Manager {
	m := e.Settings().Manager
	if m == nil {
		return nil
	}
	return &api.Manager{
		URL: m.URL, Name: m.Name, UserName: cmp.Or(m.UserName, m.Login), TeamName: m.TeamName, Dynamic: m.Dynamic, NoProjectNotices: m.NoProjectNotices,
		NextContact: e.Wall(m.NextContact), LastContact: m.LastContact, Error: m.Error, Messages: slices.Clone(m.Messages), Refused: slices.Clone(m.Refused),
	}
}

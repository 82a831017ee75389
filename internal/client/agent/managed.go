package agent

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/acctmgr"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// keptLines bounds the messages and refusals of one reply that are stored.
const keptLines = 20

// obeyManager carries out a reply, or nothing of it. It is called under the lock.
func (a *Agent) obeyManager(c *managerContact, request *wire.ManagerRequest, reply *wire.ManagerReply, now float64) (api.Synced, error) {
	host, err := a.managedHost(now)
	if err != nil {
		return api.Synced{}, err
	}
	mask := a.masker(reply)
	for _, text := range []*string{&reply.Error, &reply.ErrorMessage, &reply.Name, &reply.UserName, &reply.TeamName} {
		*text = mask(*text)
	}
	lines := func(all []string) []string { return output.List(all[:min(len(all), keptLines)], mask) }
	barred := ""
	if a.config.Client.DisallowAttach {
		barred = "cc_config.xml has <disallow_attach>"
	}
	verdict, err := acctmgr.Judge(reply, c.with.SigningKey, host.Projects, barred)
	if err != nil {
		return api.Synced{}, err
	}
	m := answered(c.with, reply)
	m.PreviousCPID, m.Messages, m.Refused = request.CPID, lines(reply.Messages), lines(verdict.Refused)
	m.LastContact, m.NextContact = a.engine.Wall(now), now+acctmgr.Repeat(reply)
	a.engine.SetManager(m, now)
	if secret := cmp.Or(reply.Authenticator, c.secret); c.joining || secret != c.secret {
		a.engine.Changes().PutKey(state.ManagerKey, secret)
	}

	var attached, detached []string
	for _, o := range verdict.Orders {
		if o.New {
			attached = append(attached, o.Project)
			a.logOf(o.Project).Info("attached by the account manager", "project", o.Project)
		}
		if !o.Detach {
			a.manage(o, m.Dynamic, now)
		}
	}
	for _, p := range a.engine.Projects() {
		// A project that has drained is left only now, so that the manager has heard of all that was done.
		if drained(p) || slices.ContainsFunc(verdict.Orders, func(o acctmgr.Order) bool { return o.Detach && o.Project == p.URL }) {
			detached = append(detached, p.URL)
			a.logOf(p.URL).Info("detached by the account manager", "project", p.URL)
			a.engine.Detach(p, false, now)
		}
	}
	_ = a.reconfigure(now) // its faults are findings

	a.Log.Info("the account manager answered", "manager", cmp.Or(m.Name, m.URL), "next", words.Span(m.NextContact-now))
	for _, text := range m.Messages {
		a.Log.Info("message", "manager", cmp.Or(m.Name, m.URL), "text", text)
	}
	for _, text := range m.Refused {
		a.Log.Warn("an order of the account manager is not obeyed", "problem", text)
	}
	view := a.synced(m)
	view.Attached, view.Detached = append(view.Attached, attached...), append(view.Detached, detached...)
	return view, nil
}

// masker returns what fits a reply's texts to be shown. They may quote the reply's own keys, which are not all stored.
func (a *Agent) masker(reply *wire.ManagerReply) func(string) string {
	secrets := []wire.Secret{reply.Authenticator}
	for _, account := range reply.Accounts {
		secrets = append(secrets, account.Key)
	}
	return func(text string) string { return fmt.Sprintf("%.1000s", words.Redacted(a.keys.mask(text), secrets)) }
}

// answered returns the record after a reply that is obeyed.
func answered(m state.Manager, reply *wire.ManagerReply) *state.Manager {
	if reply.Authenticator != "" {
		m.UserName, m.Login = cmp.Or(m.UserName, m.Login), ""
	}
	m.Name, m.UserName, m.TeamName = cmp.Or(reply.Name, m.Name), cmp.Or(reply.UserName, m.UserName), reply.TeamName
	m.SigningKey, m.Opaque, m.Venue = reply.SigningKey, cmp.Or(reply.Opaque, m.Opaque), cmp.Or(reply.Venue, m.Venue)
	m.Dynamic, m.NoProjectNotices, m.SendAllTasks, m.SendActiveTasks = reply.Dynamic, reply.NoProjectNotices, reply.SendAllTasks, reply.SendActiveTasks
	if sent := reply.GlobalPreferences; sent != "" && (m.Dynamic || modified(sent) >= modified(m.GlobalPreferences)) {
		m.GlobalPreferences = sent
	}
	if k := reply.Keywords; k != nil {
		m.KeywordsYes, m.KeywordsNo = k.Yes, k.No
	}
	m.Failures, m.Error = 0, ""
	return &m
}

// manage attaches a project if need be, and sets it as the manager says.
func (a *Agent) manage(o acctmgr.Order, dynamic bool, now float64) {
	p := a.engine.Attach(o.Project, now)
	if o.NewKey != "" {
		// Unlike the volunteer's new key, this one leaves the project's signing key pinned.
		a.engine.Changes().PutKey(p.URL, o.NewKey)
	}
	a.engine.Manage(p, now, func(s *state.Project) {
		before := *cmp.Or(s.Managed, &state.Managed{})
		s.Managed = &state.Managed{NoWorkFor: o.Refused(), OwnKey: o.OwnKey}
		if o.Share != nil && *o.Share >= 0 {
			s.Managed.Share = o.Share
		}
		noNewWork := o.NoNewWork
		if s.Managed.DetachWhenDone = follow(&s.DetachWhenDone, o.DetachWhenDone, before.DetachWhenDone); s.Managed.DetachWhenDone {
			noNewWork = new(true)
		}
		s.Managed.NoNewWork = follow(&s.NoNewWork, noNewWork, before.NoNewWork)
		follow(&s.Paused, o.Suspend, false)
		if o.Update || o.New {
			s.ContactBy, s.History.RetryAt = now, 0
		}
		if dynamic {
			s.Account.UserCredit = state.Credit{Total: o.UserCredit, Average: o.UserAverageCredit}
		}
		if dynamic && o.New {
			s.Tally = state.Tally{
				CPUSeconds: stated(o.CPUSeconds), CPUCredit: stated(o.CPUCredit), GPUSeconds: stated(o.GPUSeconds), GPUCredit: stated(o.GPUCredit),
				Succeeded: stated(o.Succeeded), Failed: stated(o.Failed),
			}
		}
	})
	if o.AbortUnstarted {
		a.engine.AbortUnstarted(p, now)
	}
}

// follow sets a flag as the manager says. Where it says nothing, what it had set
// ends, and what the volunteer has set stays. It reports whether the flag is the manager's.
func follow(flag, order *bool, wasItsOwn bool) bool {
	if order != nil {
		*flag = *order
	} else if wasItsOwn {
		*flag = false
	}
	return order != nil && *order
}

func stated[T any](value *T) T { return *cmp.Or(value, new(T)) }

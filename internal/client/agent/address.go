package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func secureHost(p *engine.Project) string {
	return cmp.Or(p.Route.SecureHost, schedclient.SecureHost(p.Master()))
}

// attachedAs returns the project that has or first had an address, under either scheme. It is called under the lock.
func (a *Agent) attachedAs(address string) *engine.Project {
	for _, p := range a.engine.Projects() {
		if appconfig.SameProject(p.URL, address) || appconfig.SameProject(p.Master(), address) {
			return p
		}
	}
	return nil
}

// callProject makes a request, and returns the route to take next time.
func (a *Agent) callProject(ctx context.Context, client schedclient.Client, call *engine.Call, sent *wire.Request) (schedclient.Answer, state.Route, error) {
	p := call.Project
	var route state.Route
	a.read(func(float64) {
		route = p.Route
		route.Address, route.SecureHost = p.Master(), secureHost(p)
	})
	client.Trusted = route.Trusted
	answer, err := client.Call(ctx, schedclient.Project{MasterURL: route.Address, Schedulers: call.Schedulers, Stale: call.Stale, SecureHost: route.SecureHost}, sent)
	if route.SecureHost = answer.SecureHost; err != nil {
		return answer, route, explainRedirect(err, route.Address)
	}
	named, err := schedclient.MasterURL(answer.Reply.MasterURL)
	if err != nil {
		return answer, route, nil //nolint:nilerr // a reply need not name one
	}
	if !appconfig.SameProject(named, route.Address) || schedclient.SecureHost(route.Address) != "" {
		named = schedclient.Secured(named, route.SecureHost)
	}
	const requestsBetweenTries = 16
	switch {
	case named == route.Address:
		route.Offered, route.Declined = "", ""
	case named != route.Offered || sent.Seqno%requestsBetweenTries == 0:
		home, err := a.visit(ctx, &client, p, route.Address, named)
		if err != nil {
			route.Offered, route.Declined = named, a.keys.mask(err.Error())
			break
		}
		a.logOf(p.URL).Info("the project has a new address", "from", route.Address, "to", home.URL)
		route = state.Route{Address: home.URL, SecureHost: cmp.Or(schedclient.SecureHost(home.URL), route.SecureHost), Trusted: route.Trusted}
		answer.Schedulers = home.Schedulers
	}
	return answer, route, nil
}

// visit reads the page at the address that a project says it has moved to, unless its key must not follow.
func (a *Agent) visit(ctx context.Context, client *schedclient.Client, p *engine.Project, from, to string) (schedclient.Home, error) {
	var owner *engine.Project
	if a.read(func(float64) { owner = a.attachedAs(to) }); owner != nil && owner != p {
		return schedclient.Home{}, errors.New("that is another attached project's")
	} else if !client.MayMove(from, to) {
		return schedclient.Home{}, errors.New("it is in another domain")
	}
	// The reply waits meanwhile to be stored.
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	return client.Home(ctx, to)
}

// explainRedirect adds the way to accept a redirect to a stranger.
func explainRedirect(err error, master string) error {
	if e, ok := errors.AsType[*schedclient.Error](err); ok && e.Stranger != "" {
		return fmt.Errorf("%w; if the project's site says that it is theirs, run `fetchagent attach %s --trust %s`", err, words.Shell(master), words.Shell(e.Stranger))
	}
	return err
}

// trustedHosts adds hosts, as people type them, to a list.
func trustedHosts(list, typed []string) ([]string, error) {
	list = slices.Clone(list)
	for _, name := range typed {
		address, err := schedclient.MasterURL(name)
		if err != nil {
			return nil, fmt.Errorf("--trust: %w", err)
		}
		if u, err := url.Parse(address); err == nil && !slices.Contains(list, u.Host) {
			list = append(list, u.Host)
		}
	}
	return list, nil
}

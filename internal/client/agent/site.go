package agent

import (
	"context"
	"errors"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/schedclient"
)

// SiteConfig implements [api.Agent].
func (a *Agent) SiteConfig(ctx context.Context, url string) (string, error) {
	return a.client(false).ConfigText(ctx, url)
}

// FindAccount implements [api.Agent].
func (a *Agent) FindAccount(ctx context.Context, o api.FindAccount) (api.FoundAccount, error) {
	key, err := a.client(false).Account(ctx, o.URL, o.Login)
	if refusal, ok := errors.AsType[*schedclient.AccountError](err); ok {
		return api.FoundAccount{Refusal: refusal}, nil
	}
	return api.FoundAccount{Key: string(key)}, err
}

// DetachWhenDone implements [api.Agent].
func (a *Agent) DetachWhenDone(_ context.Context, o api.DetachWhenDone) (api.Changed, error) {
	if o.Project == "" {
		return api.Changed{}, errors.New("name the project to leave")
	}
	return a.changeProjects([]string{o.Project}, func(p *engine.Project, now float64) { a.engine.SetDetachWhenDone(p, !o.Cancel, now) })
}

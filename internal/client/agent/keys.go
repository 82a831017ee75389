package agent

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/plain"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// keyring holds every key that this process has known, so that no text shows one.
type keyring struct {
	mu        sync.RWMutex
	spellings []wire.Secret
}

func (k *keyring) add(key wire.Secret) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range []wire.Secret{key, wire.Secret(url.QueryEscape(string(key))), wire.Secret(strings.ToUpper(string(key)))} {
		if !slices.Contains(k.spellings, s) {
			k.spellings = append(k.spellings, s)
		}
	}
}

func (k *keyring) mask(text string) string {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return words.Redacted(text, k.spellings)
}

// maskIn masks all the text that a pointer or slice leads to.
func (k *keyring) maskIn(root any) { plain.EditStrings(root, k.mask) }

// maskError is for a deferred call.
func (k *keyring) maskError(err *error) {
	if *err != nil && k.mask((*err).Error()) != (*err).Error() {
		*err = errors.New(k.mask((*err).Error()))
	}
}

// loadKeys reads those of the projects, and the account manager's.
func (a *Agent) loadKeys(projects []state.Project) {
	key, _ := a.db.Key(state.ManagerKey) // one that cannot be read cannot be sent either
	a.keys.add(key)
	for i := range projects {
		key, _ := a.db.Key(projects[i].URL)
		a.keys.add(key)
	}
}

// commitKeys runs store, and keeps the keys that it adds or ends out of all text and of the disk's free pages.
func (a *Agent) commitKeys(c *state.Changes, store func(*state.Changes) error) error {
	for _, key := range c.Keys {
		a.keys.add(key)
	}
	err := store(c)
	if err == nil && len(c.Keys)+len(c.RemovedProjects) > 0 {
		a.eraseKeys()
	}
	return err
}

func (a *Agent) eraseKeys() {
	err := a.db.EditRuns(func(r *state.Run) { r.Message = a.keys.mask(r.Message) })
	if err = errors.Join(err, a.db.EraseDeleted()); err != nil {
		a.Log.Warn("a former account key may be left in the state", "error", err)
	}
}

// keyGuard is for the addresses that a project gives for files, which may hold its key.
type keyGuard struct {
	next http.RoundTripper
	*Agent
}

func (g keyGuard) RoundTrip(r *http.Request) (*http.Response, error) {
	holdsKey := func(text string) bool { return g.keys.mask(text) != text }
	address := r.URL.String()
	if !holdsKey(address + " " + r.Referer()) {
		return g.next.RoundTrip(r)
	}
	r = r.Clone(r.Context())
	r.Header.Del("Referer")
	g.read(func(float64) {
		for _, p := range g.engine.Projects() {
			if key, _ := g.db.Key(p.URL); words.Redacted(address, []wire.Secret{key, wire.Secret(url.QueryEscape(string(key)))}) != address {
				address = schedclient.Secured(address, secureHost(p))
			}
		}
	})
	if u, err := url.Parse(address); err == nil {
		r.URL, r.Host = u, u.Host
	}
	return g.next.RoundTrip(r)
}

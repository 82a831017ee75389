package state

import "github.com/fetchagent/fetchagent/schedclient/wire"

// Changes is what one commit stores. Removals of tasks and projects come last.
type Changes struct {
	Host *Host
	// Clock goes with any other change, and is none by itself.
	Clock    Clock
	Projects []*Project
	Tasks    []*Task
	Specs    []Spec
	Files    []*File
	Runs     []Run
	// These three are by project URL.
	Keys      map[string]wire.Secret
	Exchanges map[string]*Exchange
	Summaries map[string]*Summary

	// MovedCards holds, in order, the changes of ID that the stored runs are to follow.
	MovedCards []map[string]string

	RemovedTasks    []uint64 // serials
	RemovedProjects []string
	// RemovedFiles come first, as a name can be used again.
	RemovedFiles []FileID
}

// PutKey adds a project's account key.
func (c *Changes) PutKey(url string, key wire.Secret) { set(&c.Keys, url, key) }

// PutExchange adds a project's last exchange.
func (c *Changes) PutExchange(url string, x *Exchange) { set(&c.Exchanges, url, x) }

// PutSummary adds the outcome of a project's last exchange.
func (c *Changes) PutSummary(url string, s *Summary) { set(&c.Summaries, url, s) }

func set[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// Empty reports whether there is nothing to store.
func (c *Changes) Empty() bool {
	return c.Host == nil && len(c.Projects)+len(c.Tasks)+len(c.Specs)+len(c.Files)+len(c.RemovedFiles)+len(c.Runs)+len(c.Keys)+
		len(c.Exchanges)+len(c.Summaries)+len(c.RemovedTasks)+len(c.RemovedProjects) == 0
}

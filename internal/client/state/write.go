package state

import (
	"encoding/binary"
	"encoding/json"
	"errors"

	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// MaxRuns bounds the history.
const MaxRuns = 10_000

// Changes is what one commit stores. Removals come last.
type Changes struct {
	Host     *Host
	Projects []*Project
	Tasks    []*Task
	Specs    []Spec
	Runs     []Run
	// These three are by project URL.
	keys      map[string]wire.Secret
	exchanges map[string]*Exchange
	summaries map[string]*Summary

	RemovedTasks    []uint64 // serials
	RemovedProjects []string
}

// PutKey adds a project's account key.
func (c *Changes) PutKey(url string, key wire.Secret) { set(&c.keys, url, key) }

// PutExchange adds a project's last exchange.
func (c *Changes) PutExchange(url string, x *Exchange) { set(&c.exchanges, url, x) }

// PutSummary adds the outcome of a project's last exchange.
func (c *Changes) PutSummary(url string, s *Summary) { set(&c.summaries, url, s) }

func set[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

// Empty reports whether there is nothing to store.
func (c *Changes) Empty() bool {
	return c.Host == nil && len(c.Projects)+len(c.Tasks)+len(c.Specs)+len(c.Runs)+len(c.keys)+
		len(c.exchanges)+len(c.summaries)+len(c.RemovedTasks)+len(c.RemovedProjects) == 0
}

// Commit stores all of the changes, on the disk, or none.
func (db *DB) Commit(c *Changes) error {
	if c.Empty() {
		return nil
	}
	err := db.bolt.Update(func(tx *bbolt.Tx) error {
		return errors.Join(c.putProjects(tx), c.putTasks(tx), c.putRuns(tx), c.remove(tx))
	})
	if err != nil {
		return writeError(db.bolt.Path(), err)
	}
	return nil
}

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func put[T any](b *bbolt.Bucket, key []byte, record *T) error {
	value, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return b.Put(key, value)
}

func (c *Changes) putProjects(tx *bbolt.Tx) (err error) {
	if c.Host != nil {
		err = put(meta.in(tx), hostKey, c.Host)
	}
	for _, p := range c.Projects {
		err = errors.Join(err, put(projects.in(tx), []byte(p.URL), p))
	}
	for url, key := range c.keys {
		err = errors.Join(err, keys.in(tx).Put([]byte(url), []byte(key)))
	}
	for url, x := range c.exchanges {
		err = errors.Join(err, put(exchanges.in(tx), []byte(url), x))
	}
	for url, s := range c.summaries {
		err = errors.Join(err, put(summaries.in(tx), []byte(url), s))
	}
	return err
}

func (c *Changes) putTasks(tx *bbolt.Tx) (err error) {
	// keys only rise, so pages need no room for insertions.
	tasks.in(tx).FillPercent, specs.in(tx).FillPercent = 0.9, 1
	for _, t := range c.Tasks {
		err = errors.Join(err, put(tasks.in(tx), number(t.Serial), t))
	}
	for _, s := range c.Specs {
		err = errors.Join(err, put(specs.in(tx), number(s.Serial), &s))
	}
	return err
}

func (c *Changes) putRuns(tx *bbolt.Tx) error {
	b := runs.in(tx)
	for i := range c.Runs {
		n, err := b.NextSequence()
		if err = errors.Join(err, put(b, number(n), &c.Runs[i])); err == nil && n > MaxRuns {
			err = b.Delete(number(n - MaxRuns))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Changes) remove(tx *bbolt.Tx) (err error) {
	for _, serial := range c.RemovedTasks {
		err = errors.Join(err, tasks.in(tx).Delete(number(serial)), specs.in(tx).Delete(number(serial)))
	}
	for _, url := range c.RemovedProjects {
		for _, b := range []bucket{projects, keys, exchanges, summaries} {
			err = errors.Join(err, b.in(tx).Delete([]byte(url)))
		}
	}
	return err
}

package statedb

import (
	"encoding/binary"
	"encoding/json"
	"errors"

	"github.com/fetchagent/fetchagent/internal/client/state"

	"go.etcd.io/bbolt"
)

// MaxRuns bounds the history.
const MaxRuns = 10_000

// Commit stores all of the changes, on the disk, or none.
func (db *DB) Commit(c *state.Changes) error {
	if c.Empty() {
		return nil
	}
	err := db.bolt.Update(func(tx *bbolt.Tx) error {
		return errors.Join(putProjects(tx, c), putTasks(tx, c), putRuns(tx, c), remove(tx, c))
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

func putProjects(tx *bbolt.Tx, c *state.Changes) (err error) {
	if c.Host != nil {
		err = put(meta.in(tx), hostKey, c.Host)
	}
	for _, p := range c.Projects {
		err = errors.Join(err, put(projects.in(tx), []byte(p.URL), p))
	}
	for url, key := range c.Keys {
		err = errors.Join(err, keys.in(tx).Put([]byte(url), []byte(key)))
	}
	for url, x := range c.Exchanges {
		err = errors.Join(err, put(exchanges.in(tx), []byte(url), x))
	}
	for url, s := range c.Summaries {
		err = errors.Join(err, put(summaries.in(tx), []byte(url), s))
	}
	return err
}

func putTasks(tx *bbolt.Tx, c *state.Changes) (err error) {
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

func putRuns(tx *bbolt.Tx, c *state.Changes) error {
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

func remove(tx *bbolt.Tx, c *state.Changes) (err error) {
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

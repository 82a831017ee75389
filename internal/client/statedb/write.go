package statedb

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/client/state"

	"go.etcd.io/bbolt"
)

// MaxRuns bounds the history.
const MaxRuns = 10_000

// maxReplyBytes is how much of a reply is kept. Its tasks are stored anyway.
const maxReplyBytes = 256 << 10

// Commit stores all of the changes, on the disk, or none.
func (db *DB) Commit(c *state.Changes) (err error) {
	defer catchDamage(db.path, &err)()
	if err = db.keepInPlace(); err == nil && !c.Empty() {
		err = db.bolt.Update(func(tx *bbolt.Tx) error { return apply(tx, c) })
	}
	if err != nil {
		return writeError(db.path, err)
	}
	return nil
}

func apply(tx *bbolt.Tx, c *state.Changes) error {
	return errors.Join(putProjects(tx, c), putTasks(tx, c), putSpecs(tx, c.Specs), putFiles(tx, c), putRuns(tx, c), remove(tx, c))
}

func putFiles(tx *bbolt.Tx, c *state.Changes) (err error) {
	b := files.in(tx)
	for _, id := range c.RemovedFiles {
		err = errors.Join(err, b.Delete(within(id.Project, id.Name)))
	}
	// bbolt takes many keys in linear time only if they rise.
	b.FillPercent = 0.9
	for _, f := range slices.SortedFunc(slices.Values(c.Files), func(a, b *state.File) int {
		return cmp.Or(strings.Compare(a.Project, b.Project), strings.Compare(a.Name, b.Name))
	}) {
		err = errors.Join(err, put(b, within(f.Project, f.Name), f))
	}
	return err
}

func putProjects(tx *bbolt.Tx, c *state.Changes) (err error) {
	if c.Clock.At > 0 {
		err = put(meta.in(tx), clockKey, &c.Clock)
	}
	if c.Host != nil {
		err = errors.Join(err, put(meta.in(tx), hostKey, c.Host))
	}
	for _, p := range c.Projects {
		err = errors.Join(err, put(projects.in(tx), []byte(p.URL), p))
	}
	for url, key := range c.Keys {
		err = errors.Join(err, keys.in(tx).Put([]byte(url), []byte(key)))
	}
	for url, x := range c.Exchanges {
		kept := *x
		kept.Reply = x.Reply[:min(len(x.Reply), maxReplyBytes)]
		err = errors.Join(err, put(exchanges.in(tx), []byte(url), &kept))
	}
	for url, s := range c.Summaries {
		err = errors.Join(err, put(summaries.in(tx), []byte(url), s))
	}
	return err
}

func putTasks(tx *bbolt.Tx, c *state.Changes) (err error) {
	b := tasks.in(tx)
	b.FillPercent = 0.9 // keys only rise, so pages need little room for insertions
	for _, t := range c.Tasks {
		err = errors.Join(err, put(b, number(t.Serial), t))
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
		for _, b := range []bucket{files, programs} {
			c, prefix := b.in(tx).Cursor(), within(url, "")
			for key, _ := c.Seek(prefix); err == nil && bytes.HasPrefix(key, prefix); key, _ = c.Seek(key) {
				err = c.Delete()
			}
		}
	}
	return err
}

package statedb

import (
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/state"

	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func (db *DB) view(read func(tx *bbolt.Tx) error) (err error) {
	db.swap.RLock()
	defer db.swap.RUnlock()
	defer catchDamage(db.path, &err)()
	if err := db.bolt.View(read); err != nil {
		return damaged(db.path, err)
	}
	return nil
}

// get returns nil for a key that is not there, and for a damaged record, which the next exchange replaces.
func get[T any](db *DB, b bucket, key []byte) (record *T, err error) {
	err = db.view(func(tx *bbolt.Tx) error {
		if record = new(T); decode(b.in(tx).Get(key), record) != nil {
			record = nil
		}
		return nil
	})
	return record, err
}

// Key returns a project's account key.
func (db *DB) Key(url string) (key wire.Secret, err error) {
	err = db.view(func(tx *bbolt.Tx) error {
		key = wire.Secret(keys.in(tx).Get([]byte(url)))
		return nil
	})
	return key, err
}

// Exchange returns the last exchange with a project, or nil.
func (db *DB) Exchange(url string) (*state.Exchange, error) {
	return get[state.Exchange](db, exchanges, []byte(url))
}

// Summary returns the outcome of the last exchange with a project that has one, or nil.
func (db *DB) Summary(url string) (*state.Summary, error) {
	return get[state.Summary](db, summaries, []byte(url))
}

// Runs returns those of the last [MaxRuns] runs that ended after an instant, the oldest
// first, and before them one more if the history reaches further back.
func (db *DB) Runs(since float64) (recent []state.Run, err error) {
	err = db.view(func(tx *bbolt.Tx) error {
		c := runs.in(tx).Cursor()
		for key, value := c.Last(); key != nil; key, value = c.Prev() {
			var run state.Run
			if decode(value, &run) != nil {
				continue
			}
			if recent = append(recent, run); run.End <= since {
				break
			}
		}
		return nil
	})
	slices.Reverse(recent)
	return recent, err
}

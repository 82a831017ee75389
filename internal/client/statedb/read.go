package statedb

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/state"

	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func (db *DB) view(read func(tx *bbolt.Tx) error) (err error) {
	defer catchDamage(db.bolt.Path(), &err)()
	if err := db.bolt.View(read); err != nil {
		return damaged(db.bolt.Path(), err)
	}
	return nil
}

// get returns nil for a key that is not there.
func get[T any](db *DB, b bucket, key []byte) (record *T, err error) {
	err = db.view(func(tx *bbolt.Tx) error {
		if value := b.in(tx).Get(key); value != nil {
			return json.Unmarshal(value, &record)
		}
		return nil
	})
	return record, err
}

func all[T any](db *DB, b bucket) (records []T, err error) {
	err = db.view(func(tx *bbolt.Tx) error {
		records = make([]T, 0, b.in(tx).Stats().KeyN)
		return b.in(tx).ForEach(func(_, value []byte) error {
			records = append(records, *new(T))
			return json.Unmarshal(value, &records[len(records)-1])
		})
	})
	return records, err
}

// Load reads the state.
func (db *DB) Load() (*state.State, error) {
	host, err := get[state.Host](db, meta, hostKey)
	if err != nil {
		return nil, err
	}
	s := &state.State{Host: *host}
	if host.Paused {
		s.Host.Paused, s.Host.Modes.Computing = false, state.Switch{Lasting: state.Never}
	}
	if s.Projects, err = all[state.Project](db, projects); err != nil {
		return nil, err
	}
	if s.Tasks, err = all[state.Task](db, tasks); err != nil {
		return nil, err
	}
	shared := map[coproc.Description]*coproc.Description{}
	for i := range s.Tasks {
		if d := s.Tasks[i].Description; d != nil && shared[*d] == nil {
			shared[*d] = d
		} else if d != nil {
			s.Tasks[i].Description = shared[*d]
		}
	}
	return s, nil
}

// Key returns a project's account key.
func (db *DB) Key(url string) (key wire.Secret, err error) {
	err = db.view(func(tx *bbolt.Tx) error {
		key = wire.Secret(keys.in(tx).Get([]byte(url)))
		return nil
	})
	return key, err
}

// Spec returns a task as its project sent it.
func (db *DB) Spec(serial uint64) (*state.Spec, error) {
	spec, err := get[state.Spec](db, specs, number(serial))
	if spec == nil && err == nil {
		return nil, fmt.Errorf("task %d is not in the state", serial)
	}
	return spec, err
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
			recent = append(recent, state.Run{})
			if err := json.Unmarshal(value, &recent[len(recent)-1]); err != nil || recent[len(recent)-1].End <= since {
				return err
			}
		}
		return nil
	})
	slices.Reverse(recent)
	return recent, err
}

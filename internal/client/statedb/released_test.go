package statedb

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/state"

	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

// keptWhole checks that each record of a bucket loses nothing by being read as a T and written again.
func keptWhole[T any](tx *bbolt.Tx, b bucket) error {
	if b.in(tx).Stats().KeyN == 0 {
		return fmt.Errorf("%s is empty", b)
	}
	return b.in(tx).ForEach(func(key, stored []byte) error {
		if string(key) == string(formatKey) {
			return nil
		}
		var record T
		var before, after any
		err := errors.Join(json.Unmarshal(stored, &record), json.Unmarshal(stored, &before))
		again, _ := json.Marshal(&record)
		return errors.Join(err, json.Unmarshal(again, &after), within(string(b), before, after))
	})
}

// within allows after to have further keys.
func within(path string, before, after any) (err error) {
	switch before := before.(type) {
	case map[string]any:
		after, _ := after.(map[string]any)
		for key, value := range before {
			err = errors.Join(err, within(path+"."+key, value, after[key]))
		}
	case []any:
		after, _ := after.([]any)
		if len(after) != len(before) {
			return fmt.Errorf("%s had %d items, and has %d", path, len(before), len(after))
		}
		for i := range before {
			err = errors.Join(err, within(path, before[i], after[i]))
		}
	default:
		if before != after {
			return fmt.Errorf("%s was %v, and is %v", path, before, after)
		}
	}
	return err
}

func TestReleasedStateOpensWhole(t *testing.T) {
	db := open(t, sharedtest.UnpackSample(t, "released/0.1.0/state.tar.gz"))
	s, err := db.Load()
	if err != nil {
		t.Fatal(err)
	}
	if key, _ := db.Key(s.Projects[0].URL); len(s.Tasks) != 17 || len(s.Projects[0].Troubles) != 1 || len(s.Host.Cards) != 2 || len(key) != 32 {
		t.Errorf("got %d tasks, %+v and %+v", len(s.Tasks), s.Host, s.Projects)
	}
	err = db.bolt.View(func(tx *bbolt.Tx) error {
		return errors.Join(
			keptWhole[state.Host](tx, meta), keptWhole[state.Project](tx, projects), keptWhole[state.Task](tx, tasks), keptWhole[state.Spec](tx, specs),
			keptWhole[state.Exchange](tx, exchanges), keptWhole[state.Summary](tx, summaries), keptWhole[state.Run](tx, runs),
		)
	})
	if err != nil {
		t.Error(err)
	}
}

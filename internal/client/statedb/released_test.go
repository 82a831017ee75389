package statedb

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/state"

	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

// rawRecords returns the records of a state of format 1, by bucket and key.
func rawRecords(t *testing.T, dir string) map[bucket]map[string]map[string]any {
	bolt, err := bbolt.Open(filepath.Join(dir, FileName), 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer bolt.Close()
	all := map[bucket]map[string]map[string]any{}
	for _, b := range []bucket{meta, projects, tasks, specs, exchanges, summaries, runs} {
		all[b] = map[string]map[string]any{}
		err := bolt.View(func(tx *bbolt.Tx) error {
			return b.in(tx).ForEach(func(key, value []byte) error {
				if record := map[string]any{}; json.Unmarshal(value, &record) == nil {
					all[b][string(key)] = record
				}
				return nil
			})
		})
		if err != nil || len(all[b]) == 0 {
			t.Fatalf("%s is empty: %v", b, err)
		}
	}
	return all
}

// keptWhole checks that a record has lost nothing of what was stored.
func keptWhole(path string, before map[string]any, record any) error {
	var after any
	again, err := json.Marshal(record)
	return errors.Join(err, json.Unmarshal(again, &after), contained(path, before, after))
}

// contained allows after to have further keys, and to leave out what is empty.
func contained(path string, before, after any) (err error) {
	switch before := before.(type) {
	case map[string]any:
		after, _ := after.(map[string]any)
		for key, value := range before {
			err = errors.Join(err, contained(path+"."+key, value, after[key]))
		}
	case []any:
		after, _ := after.([]any)
		if len(after) != len(before) {
			return fmt.Errorf("%s had %d items, and has %d", path, len(before), len(after))
		}
		for i := range before {
			err = errors.Join(err, contained(path, before[i], after[i]))
		}
	default:
		if before != after && (after != nil || !reflect.ValueOf(before).IsZero()) {
			return fmt.Errorf("%s was %v, and is %v", path, before, after)
		}
	}
	return err
}

func TestReleasedStateOpensWhole(t *testing.T) {
	dir := sharedtest.UnpackSample(t, "released/0.1.0/state.tar.gz")
	old, db := rawRecords(t, dir), open(t, dir)
	s, err := db.Load()
	if err != nil {
		t.Fatal(err)
	}
	if key, _ := db.Key(s.Projects[0].URL); len(s.Tasks) != 17 || len(s.Projects[0].Troubles) != 1 || len(s.Host.Cards) != 2 || len(key) != 32 {
		t.Errorf("got %d tasks, %+v and %+v", len(s.Tasks), s.Host, s.Projects)
	}
	p, url := &s.Projects[0], s.Projects[0].URL
	file := func(name any) state.File {
		i := slices.IndexFunc(s.Files, func(f state.File) bool { return f.Name == name })
		if i < 0 {
			t.Fatalf("file %v has no record", name)
		}
		return s.Files[i]
	}
	sticky, _ := old[projects][url]["sticky"].(map[string]any)
	for name := range sticky {
		if f := file(name); !f.Sticky || f.State != state.Present {
			t.Errorf("a sticky file became %+v", f)
		}
	}
	// Files have moved to records of their own, and work fetch learns its history anew.
	for _, moved := range []string{"sticky", "garbage", "history"} {
		delete(old[projects][url], moved)
	}
	exchange, _ := db.Exchange(url)
	summary, _ := db.Summary(url)
	past, _ := db.Runs(0)
	err = errors.Join(keptWhole("host", old[meta]["host"], s.Host), keptWhole("project", old[projects][url], p),
		keptWhole("exchange", old[exchanges][url], exchange), keptWhole("summary", old[summaries][url], summary))
	for i := range len(old[runs]) {
		err = errors.Join(err, keptWhole("run", old[runs][string(number(uint64(i+1)))], past[i]))
	}
	for _, task := range s.Tasks {
		key := number(task.Serial)
		spec, specErr := db.Spec(task.Serial)
		delete(old[specs][string(key)], "code_sign_key")
		err = errors.Join(err, specErr, keptWhole("spec", old[specs][string(key)], spec), keptWhole("task", old[tasks][string(key)], struct {
			state.Task
			Files []string `json:"files"`
		}{task, slices.Concat(task.Inputs, task.Outputs)}))
		for _, name := range append(names(spec.Task.Version.Files), task.Inputs...) {
			if f := file(name); f.MD5 == "" || len(f.Sources()) == 0 {
				t.Errorf("it could not be fetched again: %+v", f)
			}
		}
	}
	if err != nil || len(sticky) == 0 || s.Damage != nil {
		t.Error(err, sticky, s.Damage)
	}
}

func TestStoredPauseIsTheModeNever(t *testing.T) {
	dir := sharedtest.UnpackSample(t, "released/0.1.0/state.tar.gz")
	bolt, err := bbolt.Open(filepath.Join(dir, FileName), 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(bolt.Update(func(tx *bbolt.Tx) error { return meta.in(tx).Put(hostKey, []byte(`{"paused":true}`)) }), bolt.Close()); err != nil {
		t.Fatal(err)
	}
	if s, err := open(t, dir).Load(); err != nil || s.Host.Modes.Computing.At(0) != state.Never {
		t.Errorf("got %+v, %v", s, err)
	}
}

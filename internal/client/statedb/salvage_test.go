package statedb

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func TestDamageCostsOnlyTheRecordsThatItHits(t *testing.T) {
	const held, perPage = 300, 40
	dir := t.TempDir()
	db := open(t, dir)
	c := state.Changes{Projects: []*state.Project{{URL: url}}}
	for i := range uint64(held) {
		c.Tasks = append(c.Tasks, &state.Task{TaskID: state.TaskID{Project: url, Name: fmt.Sprint("task", i+1)}, Serial: i + 1, Deadline: 1234567})
	}
	commit(t, db, &c)
	db.Close()
	whole, size := []byte(sharedtest.Read(t, dir, FileName)), os.Getpagesize()
	name := bytes.Index(whole, []byte(`"task150"`))
	record, page := bytes.LastIndex(whole[:name], []byte(`{"project"`)), name/size*size
	for what, c := range map[string]struct {
		spoil func([]byte)
		most  int
	}{
		"a digit":         {func(b []byte) { b[name+bytes.Index(b[name:], []byte("1234567"))]++ }, 1},
		"a key":           {func(b []byte) { clear(b[record-8 : record+8]) }, 1},
		"a page's head":   {func(b []byte) { clear(b[page : page+16]) }, perPage * size / 4096},
		"a page":          {func(b []byte) { clear(b[page : page+size]) }, perPage * size / 4096},
		"a page of noise": {func(b []byte) { copy(b[page:], bytes.Repeat([]byte{0xa5}, size)) }, perPage * size / 4096},
	} {
		dir, content := t.TempDir(), bytes.Clone(whole)
		c.spoil(content)
		if err := os.WriteFile(filepath.Join(dir, FileName), content, 0o600); err != nil {
			t.Fatal(err)
		}
		db := open(t, dir)
		s, err := db.Load()
		if lost := held - len(s.Tasks); err != nil || lost < 1 || lost > c.most || s.Damage == nil {
			t.Fatalf("%s: %d lost, %v, %v", what, lost, s.Damage, err)
		}
		commit(t, db, &s.Repairs)
		db.Close()
		if again, err := open(t, dir).Load(); err != nil || again.Damage != nil || len(again.Tasks) != len(s.Tasks) {
			t.Errorf("%s, once repaired: %v, %v", what, again.Damage, err)
		}
	}
}

package statedb

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/fetchagent/fetchagent/internal/client/state"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/bbolt"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const url = "https://project.example/"

func open(t *testing.T, dir string) *DB {
	t.Helper()
	db, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func commit(t *testing.T, db *DB, c *state.Changes) {
	t.Helper()
	if err := db.Commit(c); err != nil {
		t.Fatal(err)
	}
}

func TestWhatIsCommittedIsThereAgain(t *testing.T) {
	reply, err := wire.ParseReply(sharedtest.Read(t, sharedtest.Sample(t, "recordings/lifecycle/http/04-scheduler.reply")))
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(t.TempDir(), "new")
	db := open(t, dir)
	want, err := db.Load()
	if err != nil || len(want.Host.CPID) != 32 {
		t.Fatalf("a new state: %+v, %v", want, err)
	}
	want.Projects = []state.Project{{URL: url, Seqno: 7}}
	want.Tasks = []state.Task{
		{TaskID: state.TaskID{Project: url, Name: "z"}, Serial: 2, Stage: state.Ready, Description: &coproc.Description{Resource: wire.NVIDIA, Memory: 6 << 30}},
		{TaskID: state.TaskID{Project: url, Name: "a"}, Serial: 300, Stage: state.Done, End: &state.End{ExitStatus: 2}},
	}
	spec := state.Spec{Serial: 2, Task: &reply.Tasks(&wire.Request{})[0], Project: url}
	c := state.Changes{Projects: []*state.Project{&want.Projects[0]}, Tasks: []*state.Task{&want.Tasks[1], &want.Tasks[0]}, Specs: []state.Spec{spec}}
	c.PutKey(url, "secret")
	commit(t, db, &c)
	db.Close()

	db = open(t, dir)
	got, err := db.Load()
	gotSpec, specErr := db.Spec(2)
	key, keyErr := db.Key(url)
	if diff := cmp.Diff(want, got) + cmp.Diff(&spec, gotSpec); diff != "" || key != "secret" || errors.Join(err, specErr, keyErr) != nil {
		t.Error(diff, err, specErr, keyErr)
	}
	sharedtest.OwnerOnly(t, filepath.Join(dir, FileName))

	commit(t, db, &state.Changes{RemovedTasks: []uint64{2, 300}, RemovedProjects: []string{url}})
	got, _ = db.Load()
	if key, _ := db.Key(url); len(got.Projects)+len(got.Tasks) > 0 || key != "" {
		t.Errorf("after removal: %+v", got)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	db := open(t, t.TempDir())
	var c state.Changes
	for i := range MaxRuns + 5 {
		c.Runs = append(c.Runs, state.Run{End: float64(i)})
	}
	commit(t, db, &c)
	if runs, err := db.Runs(0); len(runs) != MaxRuns || runs[0].End != 5 {
		t.Errorf("%d runs, %v", len(runs), err)
	}
}

func TestSecondOpenIsRefused(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	if _, err := Open(dir); !errors.Is(err, ErrInUse) {
		t.Errorf("got %v", err)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	if err := db.bolt.Update(func(tx *bbolt.Tx) error { return meta.in(tx).Put(formatKey, []byte("99")) }); err != nil {
		t.Fatal(err)
	}
	db.Close()
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), `format "99"`) {
		t.Errorf("got %v", err)
	}
}

func TestDamageIsNamedAndLeftAlone(t *testing.T) {
	dir := t.TempDir()
	open(t, dir).Close()
	whole, page := sharedtest.Read(t, dir, FileName), os.Getpagesize()
	for name, content := range map[string]string{
		"not a database": strings.Repeat("x", len(whole)),
		"cut short":      whole[:2*page],
		"overwritten":    whole[:2*page] + strings.Repeat("\xff", len(whole)-2*page),
		"no free list":   whole[:2*page] + strings.ReplaceAll(whole[2*page:], "\x00\x00\x00\x10\x00", "\x00\x00\x00\x11\x00"),
		"emptied":        "",
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, FileName), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "is damaged") || sharedtest.Read(t, dir, FileName) != content {
			t.Errorf("%s: %v", name, err)
		}
		// As the message advises. Windows moves no file that is still open.
		if err := os.Rename(filepath.Join(dir, FileName), filepath.Join(dir, "away")); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestFullDiskIsNamed(t *testing.T) {
	if err := writeError("state.db", &os.PathError{Op: "write", Err: syscall.ENOSPC}); !strings.Contains(err.Error(), "the disk is full") {
		t.Error(err)
	}
}

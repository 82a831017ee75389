package change

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

func content(t *testing.T, path string) string {
	t.Helper()
	got, err := Read(path)
	if err != nil {
		t.Fatal(err)
	}
	if got == nil {
		return "absent"
	}
	return string(got)
}

func TestApplyAndUndo(t *testing.T) {
	dir, j := t.TempDir(), Journal(filepath.Join(t.TempDir(), "backups"))
	a, b := filepath.Join(dir, "a.xml"), filepath.Join(dir, "b.xml")
	now := time.Unix(1e9, 0)
	for i, files := range [][]File{
		{{a, nil, []byte{}}},
		{{a, []byte{}, []byte("two")}, {b, nil, []byte("new")}},
	} {
		if _, err := j.Apply(files, now.Add(time.Duration(i)*time.Second)); err != nil {
			t.Fatal(err)
		}
	}
	for _, want := range []string{"two new", " absent", "absent absent"} {
		if got := content(t, a) + " " + content(t, b); got != want {
			t.Errorf("files are %q, want %q", got, want)
		}
		if _, err := j.Undo(nil); errors.Is(err, ErrNothingToUndo) != (want == "absent absent") {
			t.Errorf("undo from %q: %v", want, err)
		}
	}
}

func TestOtherPeoplesEditsAreKept(t *testing.T) {
	path, j := filepath.Join(t.TempDir(), "a.xml"), Journal(t.TempDir())
	if _, err := j.Apply([]File{{path, nil, []byte("ours")}}, time.Now()); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte("theirs"), 0o644); err != nil {
		t.Fatal(err)
	}
	_, applyErr := j.Apply([]File{{path, []byte("ours"), []byte("again")}}, time.Now())
	_, undoErr := j.Undo(nil)
	if applyErr == nil || undoErr == nil || !strings.Contains(undoErr.Error(), "edited after") || content(t, path) != "theirs" {
		t.Errorf("apply: %v; undo: %v; the file is %q", applyErr, undoErr, content(t, path))
	}
}

func TestAFailureChangesNothing(t *testing.T) {
	dir, j := t.TempDir(), Journal(t.TempDir())
	good := filepath.Join(dir, "a.xml")
	_, err := j.Apply([]File{{good, nil, []byte("x")}, {filepath.Join(good, "b.xml"), nil, []byte("y")}}, time.Now())
	if err == nil || content(t, good) != "absent" || j.folders() != nil {
		t.Errorf("%v; the first file is %q; backups %v", err, content(t, good), j.folders())
	}
}

func TestTheJournalIsBounded(t *testing.T) {
	path, j := filepath.Join(t.TempDir(), "a.xml"), Journal(t.TempDir())
	var before []byte
	for i := range Kept + 2 {
		after := []byte(strconv.Itoa(i))
		if _, err := j.Apply([]File{{path, before, after}}, time.Unix(int64(i), 0)); err != nil {
			t.Fatal(err)
		}
		before = after
	}
	if n := len(j.folders()); n != Kept {
		t.Errorf("%d backups", n)
	}
}

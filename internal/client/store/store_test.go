package store

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

const url = "http://127.0.0.1:8080/tiny/"

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func open(t *testing.T, dir string) *Store {
	s := must(Open(dir))
	t.Cleanup(func() { s.Close() })
	return s
}

func put(d *Dir, name, content string) error {
	return d.Write(name, FileMode, func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	})
}

func TestNoNameLeavesItsDirectory(t *testing.T) {
	dir := t.TempDir()
	p := must(open(t, dir).Project(url))
	precious := filepath.Join(dir, "state")
	check(os.WriteFile(precious, []byte("kept"), FileMode))
	names := []string{"../../state", "a/../../../state", precious}
	if sharedtest.CanSymlink(t) {
		check(os.Symlink("../../state", filepath.Join(p.Path(), "link")))
		names = append(names, "link")
	}
	check(put(p.Partial, "x", "new"))
	check(p.Mkdir("a", dirMode))
	for _, name := range names {
		if _, _, err := p.Sum(name); err == nil {
			t.Errorf("%s was read", name)
		}
		if put(p.Dir, name, "new") == nil {
			t.Errorf("%s was written", name)
		}
		if name != "link" && (p.Partial.Move("x", p.Dir, name) == nil || p.Discard(name) == nil) {
			t.Errorf("%s was replaced or removed", name)
		}
	}
	if got := string(must(os.ReadFile(precious))); got != "kept" {
		t.Errorf("the file outside now holds %q", got)
	}
}

func TestSlotsKeepTheirOwnersAcrossARestart(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	a, b, c := Owner{url, "a"}, Owner{url, "b"}, Owner{url, "c"}
	first := must(s.Slot(a))
	check(put(first.Dir, "locked/left", "x"))
	check(first.Chmod("locked", 0o500))
	check(put(must(s.Slot(b)).Dir, "checkpoint", "x"))
	if mode := must(first.Stat(".")).Mode().Perm(); mode != dirMode && runtime.GOOS != "windows" {
		t.Errorf("a slot has mode %o", mode)
	}
	check(s.FreeSlot(a))
	check(os.MkdirAll(filepath.Join(dir, "slots", "7", "half-emptied"), dirMode))
	check(s.Close())

	s = open(t, dir)
	if slot := must(s.Slot(c)); slot.Number != 0 || slot.Has("locked") {
		t.Errorf("the new slot is %d, with old files: %v", slot.Number, slot.Has("locked"))
	}
	if got := s.Slots(); !slices.Equal(got, []Owner{c, b}) || !s.FindSlot(b).Has("checkpoint") || s.top.Has("slots/7") {
		t.Errorf("slots: %v", got)
	}
}

func TestUsageAndRemoval(t *testing.T) {
	s := open(t, t.TempDir())
	p := must(s.Project(url))
	partial, _ := PartialNames("sub/file")
	check(put(p.Dir, "sub/file", "12345"))
	check(put(p.Partial, partial, "123"))
	check(put(must(s.Project("http://other.example/")).Dir, "file", "1"))
	inSlot := must(s.Slot(Owner{url, "a"})).Usage(".")
	if got := s.Usage(); got != inSlot+9 {
		t.Errorf("%d bytes are used beside the slot", got-inSlot)
	}
	check(p.Discard("sub/file"))
	check(p.Discard("sub/file"))
	if got := s.Usage(); got != inSlot+1 {
		t.Errorf("%d bytes are left", got-inSlot)
	}
	check(put(p.Dir, "app", "12345"))
	check(s.RemoveProject(url, []string{"app"}, strings.Clone))
	if s.Usage() != 1 || len(s.Slots()) != 0 {
		t.Errorf("%d bytes and slots %v are left", s.Usage(), s.Slots())
	}
}

func TestSumNoticesAReplacedFile(t *testing.T) {
	p := must(open(t, t.TempDir()).Project(url))
	for _, letter := range []string{"a", "b"} {
		content := strings.Repeat(letter, 1<<17)
		check(put(p.Partial, "x", content))
		check(p.Partial.Move("x", p.Dir, "app"))
		for range 2 {
			if sum, size, err := p.Sum("app"); sum != codesign.Sum([]byte(content)) || size != 1<<17 {
				t.Errorf("%s: got %s, %d, %v", letter, sum, size, err)
			}
		}
	}
}

func TestBadName(t *testing.T) {
	s, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if err := s.top.WriteFile("file", nil, FileMode); err != nil {
		t.Fatal(err)
	}
	names := map[string]bool{"file/below": true, "absent": false, "file": false}
	if sharedtest.CanSymlink(t) {
		check(s.top.Symlink("../outside", "link"))
		names["link"] = true
	}
	for name, want := range names {
		if _, err := s.top.Stat(name); BadName(err) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

package inuse

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAFileInUseIsWaitedFor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	scanner, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	tries := 0
	remove := func() error { tries++; return os.Remove(path) }
	if err := Wait(remove); !held(err) || tries < 2 {
		t.Errorf("while it is open: %v after %d tries", err, tries)
	}
	if err := Wait(func() error { defer scanner.Close(); return remove() }); err != nil {
		t.Errorf("once it is closed: %v", err)
	}
	tries = 0
	if err := Wait(remove); !os.IsNotExist(err) || tries != 1 {
		t.Errorf("when it is gone: %v after %d tries", err, tries)
	}
}

package stock

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestALockFileThatOutlivesItsClient(t *testing.T) {
	dir := t.TempDir()
	f, err := os.Create(filepath.Join(dir, "lockfile"))
	if err != nil {
		t.Fatal(err)
	}
	// Unlike the client's kind of lock, this one is seen from within its own process.
	if err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		t.Fatal(err)
	}
	_, held := Locate(dir)
	f.Close()
	if _, after := Locate(dir); !held || after {
		t.Errorf("running while the lock is held: %v; after: %v", held, after)
	}
}

package stock

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Hold takes the client's lock, which keeps it from starting until that is closed.
func Hold(dir string) (io.Closer, error) {
	f, err := os.OpenFile(filepath.Join(dir, "lockfile"), os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	// Unlike the client's kind of lock, this one outlasts our closing the file elsewhere.
	if err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); err != nil {
		if f.Close(); errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
			return nil, ErrRunning
		}
		return nil, fmt.Errorf("locking %s: %w", f.Name(), err)
	}
	return f, nil
}

// Stopped returns an error unless the client and its applications have all ended. Pass held after [Hold].
func Stopped(dir string, held bool) error {
	// With allow_multiple_clients it takes no lock.
	if _, locked := lockHolder(dir); locked && !held || workingIn(dir) != 0 {
		return ErrRunning
	}
	slots, _ := os.ReadDir(filepath.Join(dir, "slots")) // there may be none
	for _, slot := range slots {
		if pid, locked := holderOf(filepath.Join(dir, "slots", slot.Name(), "boinc_lockfile")); locked {
			return fmt.Errorf("an application (process %d) is still at work in slot %s of %s; it ends within a minute of its client, so try again then", pid, slot.Name(), dir)
		}
	}
	return nil
}

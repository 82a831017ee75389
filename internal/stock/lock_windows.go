package stock

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/windows"
)

// mutexName is the client's lock. It is one for the whole machine, and no client starts while it exists.
var mutexName = `Global\BoincSingleInstance`

// lockHolder reports whether a client runs in a directory. The mutex does not tell
// where, and is taken for that of the installed client. Any other shows by its open files.
func lockHolder(dir string) (pid int, held bool) {
	if writesIn(dir) {
		return 0, true
	} else if !isInstalled(dir) {
		return 0, false
	}
	mutex, err := windows.OpenMutex(windows.SYNCHRONIZE, false, windows.StringToUTF16Ptr(mutexName))
	if err == nil {
		_ = windows.CloseHandle(mutex)
	}
	// That of a client which runs as a service is another account's.
	return 0, err == nil || errors.Is(err, windows.ERROR_ACCESS_DENIED)
}

func isInstalled(dir string) bool {
	want, _ := os.Stat(dir)
	return slices.ContainsFunc(Places(), func(place string) bool {
		info, _ := os.Stat(place)
		return os.SameFile(info, want)
	})
}

// writesIn looks at the logs that a client keeps open, also with allow_multiple_clients, when it takes no lock.
func writesIn(dir string) bool {
	return beingWritten(filepath.Join(dir, "time_stats_log")) || beingWritten(filepath.Join(dir, "stdoutdae.txt"))
}

func beingWritten(path string) bool {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return false
	}
	f, err := windows.CreateFile(name, windows.GENERIC_READ, windows.FILE_SHARE_READ|windows.FILE_SHARE_DELETE, nil, windows.OPEN_EXISTING, 0, 0)
	if err == nil {
		_ = windows.CloseHandle(f)
	}
	return errors.Is(err, windows.ERROR_SHARING_VIOLATION)
}

type closer func() error

func (c closer) Close() error { return c() }

// Hold takes the client's lock, which keeps it from starting until that is closed.
func Hold(dir string) (io.Closer, error) {
	mutex, err := windows.CreateMutex(nil, false, windows.StringToUTF16Ptr(mutexName))
	lock := closer(func() error {
		if mutex == 0 {
			return nil
		}
		return windows.CloseHandle(mutex)
	})
	switch taken := errors.Is(err, windows.ERROR_ALREADY_EXISTS) || errors.Is(err, windows.ERROR_ACCESS_DENIED); {
	case taken && isInstalled(dir):
		return nil, errors.Join(ErrRunning, lock.Close())
	case !taken && err != nil:
		return nil, fmt.Errorf("locking %s: %w", mutexName, err)
	}
	// A client of another directory keeps this one's from starting just as well.
	return lock, nil
}

// Stopped returns an error unless the client and its applications have all ended. Pass held after [Hold].
func Stopped(dir string, held bool) error {
	if _, locked := lockHolder(dir); locked && !held || writesIn(dir) {
		return ErrRunning
	}
	slots, _ := os.ReadDir(filepath.Join(dir, "slots")) // there may be none
	for _, slot := range slots {
		if beingWritten(filepath.Join(dir, "slots", slot.Name(), "boinc_lockfile")) {
			return fmt.Errorf("an application is still at work in slot %s of %s; it ends within a minute of its client, so try again then", slot.Name(), dir)
		}
	}
	return nil
}

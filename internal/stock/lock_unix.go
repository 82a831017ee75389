//go:build unix

package stock

import (
	"os"
	"path/filepath"
	"syscall"
)

// lockHolder asks who holds the lock, without taking it. The file outlives the
// client, and flock would succeed beside its kind of lock.
func lockHolder(dir string) (pid int, held bool) { return holderOf(filepath.Join(dir, "lockfile")) }

func holderOf(path string) (pid int, held bool) {
	f, err := os.Open(path)
	if err != nil {
		return 0, false
	}
	defer f.Close()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	if syscall.FcntlFlock(f.Fd(), syscall.F_GETLK, &lock) != nil || lock.Type == syscall.F_UNLCK {
		return 0, false
	}
	return max(int(lock.Pid), 0), true
}

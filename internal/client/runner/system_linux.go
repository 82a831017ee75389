package runner

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
)

func tryLock(f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

// isOurs tells a home directory from the system's folder that some accounts have for one.
func isOurs(path string) bool {
	var info unix.Stat_t
	return unix.Stat(path, &info) == nil && int(info.Uid) == os.Geteuid()
}

func mayRun(path string) bool { return unix.Access(path, unix.X_OK) == nil }

// segment is System V shared memory, which applications from before version 6 of the API need.
type segment struct {
	id int
	// mu also makes the processor store a message's text before its flag.
	mu    sync.Mutex
	bytes []byte
}

func newSegment() (sharedMemory, error) {
	key := 1 + rand.IntN(math.MaxInt32-1)
	id, err := unix.SysvShmGet(key, appipc.MemoryBytes, unix.IPC_CREAT|unix.IPC_EXCL|0o600)
	if err != nil {
		return sharedMemory{}, fmt.Errorf("creating System V shared memory: %w", err)
	}
	s := &segment{id: id}
	if s.bytes, err = unix.SysvShmAttach(id, 0, 0); err != nil {
		removeSegment(id)
		return sharedMemory{}, fmt.Errorf("attaching System V shared memory: %w", err)
	}
	return sharedMemory{s, key, id}, nil
}

// removeSegment is called by both the agent and the supervisor, since either may be killed.
func removeSegment(id int) { _, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) }

func (s *segment) ReadAt(p []byte, offset int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return copy(p, s.bytes[offset:]), nil
}

func (s *segment) WriteAt(p []byte, offset int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return copy(s.bytes[offset:], p), nil
}

func (s *segment) Close() error {
	removeSegment(s.id)
	return unix.SysvShmDetach(s.bytes)
}

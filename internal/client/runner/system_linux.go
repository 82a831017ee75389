package runner

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/sys/procs"
)

var native system = &linux{family: procs.Own()}

// linux has a list of our processes that all running tasks share.
type linux struct {
	mu     sync.Mutex
	family *procs.Family
	taken  time.Time
	tree   procs.Tree
}

func (l *linux) measure(s *supervisor, maxAge time.Duration) (resident, swapped int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.taken) >= maxAge*9/10 {
		l.tree, l.taken = l.family.Read(), time.Now()
	}
	for _, p := range l.tree.Below(s.pid) {
		resident, swapped = resident+p.ResidentBytes, swapped+l.family.SwappedBytes(p.PID)
	}
	return resident, swapped
}

func (*linux) tryLock(f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

func (*linux) spell(dir string) string { return dir }

func (*linux) environment(j *job) []string {
	return []string{"LD_LIBRARY_PATH=" + strings.TrimSuffix(j.project.FromSlot(".")+":.:../..:"+os.Getenv("LD_LIBRARY_PATH"), ":")}
}

func (*linux) hostFault(start syscall.Errno) error {
	switch start {
	case unix.EAGAIN, unix.ENOMEM, unix.ENFILE, unix.ETXTBSY:
		return fmt.Errorf("the application could not be started: %w", start)
	case unix.EACCES, unix.EPERM, unix.EROFS, unix.EIO, unix.EMFILE:
		return fmt.Errorf("the system will not run the application, as on a noexec mount or for another user's file: %w", start)
	}
	return nil
}

func (*linux) newMemory(j *job) (sharedMemory, error) {
	if !j.apiAtLeast(6, 0) {
		return newSegment()
	}
	// Written out, because a hole in a mapped file is a crash on a full disk.
	if err := j.slot.Replace(appipc.MemoryFile, make([]byte, appipc.MemoryBytes)); err != nil {
		return sharedMemory{}, err
	}
	f, err := j.slot.OpenFile(appipc.MemoryFile, os.O_RDWR, 0)
	return sharedMemory{Memory: f, key: appipc.MappedFile, segment: noSegment}, err
}

// newSegment makes System V shared memory, which applications from before version 6 of the API need.
func newSegment() (sharedMemory, error) {
	key := 1 + rand.IntN(math.MaxInt32-1)
	id, err := unix.SysvShmGet(key, appipc.MemoryBytes, unix.IPC_CREAT|unix.IPC_EXCL|store.FileMode)
	if err != nil {
		return sharedMemory{}, fmt.Errorf("creating System V shared memory: %w", err)
	}
	bytes, err := unix.SysvShmAttach(id, 0, 0)
	if err != nil {
		removeSegment(id)
		return sharedMemory{}, fmt.Errorf("attaching System V shared memory: %w", err)
	}
	release := func() error {
		removeSegment(id)
		return unix.SysvShmDetach(bytes)
	}
	return sharedMemory{Memory: &appipc.Mapped{Bytes: bytes, Release: release}, key: key, segment: id}, nil
}

// removeSegment is called by both the agent and the supervisor, since either may be killed.
func removeSegment(id int) { _, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) }

// isOurs tells a home directory from the system's folder that some accounts have for one.
func isOurs(path string) bool {
	var info unix.Stat_t
	return unix.Stat(path, &info) == nil && int(info.Uid) == os.Geteuid()
}

func mayRun(path string) bool { return unix.Access(path, unix.X_OK) == nil }

package runner

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/sys/confine"
)

// system is what running a task needs of an operating system. Each has it as the variable native.
type system interface {
	// tryLock takes a lock that lasts until every copy of the descriptor is closed.
	tryLock(*os.File) (locked bool, err error)
	newMemory(*job) (sharedMemory, error)
	// spell returns an absolute path as applications can read it, or else "".
	spell(dir string) string
	// environment returns the variables by which an application finds what came with it.
	environment(*job) []string
	// supervise starts a run in dir. It holds the lock of the exit file until it has written an [exit] there.
	supervise(dir string, o orders, exit, stderr *os.File) (*supervisor, error)
	// measure returns the bytes of a run's processes, as of at most maxAge ago.
	measure(s *supervisor, maxAge time.Duration) (resident, swapped int64)
	// hostFault returns nil if a program that has been checked, and does not start, is itself to blame.
	hostFault(start syscall.Errno) error
}

// sharedMemory is a run's memory, with the names under which others find it.
type sharedMemory struct {
	appipc.Memory
	// key and name are for init_data.xml.
	key     int
	name    string
	segment int // the System V identifier, or noSegment
}

const noSegment = -1

// orders tell a supervisor what to run.
type orders struct {
	Args []string // the program, then its arguments
	// line is the arguments as the project wrote them, for a system where each program splits its own.
	line     string
	Env      []string // on top of the supervisor's own
	Priority priority
	Segment  int // System V memory to remove at the end, or noSegment
	// Confined says that a ruleset, made of policy, comes with them.
	Confined bool
	policy   *confine.Policy
}

// supervisor is the agent's hold on a run's processes.
type supervisor struct {
	pid int
	// kill ends them all. It may be called at any time.
	kill func()
	// members lists them, on a system that does not keep them below pid.
	members func() []uint32 //nolint:unused // only Windows is such a system
	// done is closed when they are gone and the exit file is written.
	done chan struct{}
}

// A disk with less than this counts as full, which allows for what has been deleted since a write failed.
const leastFreeBytes = 16 << 20

// isOurOwn reports whether a variable is meant for this process alone: the
// service manager's, and an account key.
func isOurOwn(variable string) bool {
	return slices.ContainsFunc([]string{
		"NOTIFY_SOCKET=", "WATCHDOG_", "LISTEN_FD", "LISTEN_PID=", "JOURNAL_STREAM=", "INVOCATION_ID=", "SYSTEMD_EXEC_PID=",
		"MEMORY_PRESSURE_", "CREDENTIALS_DIRECTORY=", "STATE_DIRECTORY=", "CACHE_DIRECTORY=", "RUNTIME_DIRECTORY=", "FETCHAGENT_KEY=",
	}, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}

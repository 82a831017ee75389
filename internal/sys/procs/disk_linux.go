package procs

import (
	"os"

	"golang.org/x/sys/unix"
)

// YieldDisk has this process, and those that it starts, use the disk only when no other does; or no longer so.
func YieldDisk(yield bool) error {
	const whoThread, idleClass = 1, 3 << 13
	var class uintptr
	if yield {
		class = idleClass
	}
	for _, thread := range pids(os.DirFS("/proc/self/task")) {
		if _, _, errno := unix.Syscall(unix.SYS_IOPRIO_SET, whoThread, uintptr(thread), class); errno != 0 && errno != unix.ESRCH {
			return errno
		}
	}
	return nil
}

// MayRaisePriority reports whether this process may give another the nice value -15.
func MayRaisePriority() bool {
	var limit unix.Rlimit
	return os.Geteuid() == 0 || unix.Getrlimit(unix.RLIMIT_NICE, &limit) == nil && limit.Cur >= 20+15
}

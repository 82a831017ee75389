package procs

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// YieldDisk has this process use the disk only when no other does; or no longer so.
func YieldDisk(yield bool) error {
	const veryLow, normal = 0, 2
	var level uint32 = normal
	if yield {
		level = veryLow
	}
	return windows.NtSetInformationProcess(windows.CurrentProcess(), windows.ProcessIoPriority, unsafe.Pointer(&level), uint32(unsafe.Sizeof(level)))
}

// MayRaisePriority is true, as only real-time priority needs a privilege.
func MayRaisePriority() bool { return true }

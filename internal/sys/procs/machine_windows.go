package procs

import (
	"errors"
	"os"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// listed is a process as Windows shows it to any user, without its being opened, which games forbid.
type listed struct {
	name    string
	parent  int
	born    int64
	cpu     time.Duration
	lowered bool // below normal priority
}

func list() (map[int]listed, error) {
	size := uint32(1 << 19)
	for {
		buffer := make([]uint64, size/7) // a little more, as processes come meanwhile
		at := unsafe.Pointer(&buffer[0])
		if err := windows.NtQuerySystemInformation(windows.SystemProcessInformation, at, uint32(8*len(buffer)), &size); errors.Is(err, windows.STATUS_INFO_LENGTH_MISMATCH) {
			continue
		} else if err != nil {
			return nil, os.NewSyscallError("NtQuerySystemInformation", err)
		}
		const normal = 8
		all := map[int]listed{}
		for {
			p := (*windows.SYSTEM_PROCESS_INFORMATION)(at)
			if p.UniqueProcessID != 0 { // which has the idle time
				all[int(p.UniqueProcessID)] = listed{
					name: p.ImageName.String(), parent: int(p.InheritedFromUniqueProcessID), born: p.CreateTime,
					cpu: time.Duration(p.UserTime+p.KernelTime) * tick, lowered: p.BasePriority < normal,
				}
			}
			if p.NextEntryOffset == 0 {
				return all, nil
			}
			at = unsafe.Add(at, p.NextEntryOffset)
		}
	}
}

// MachineRuns returns those of some programs that run. Case, directories and a missing .exe make no difference.
func MachineRuns(programs []string) ([]string, error) {
	all, err := list()
	key := func(name string) string { return strings.TrimSuffix(baseName(name), ".exe") }
	seen := map[string]bool{}
	for _, p := range all {
		seen[key(p.name)] = p.name != ""
	}
	return slices.DeleteFunc(slices.Clone(programs), func(program string) bool { return !seen[key(program)] }), err
}

// MachineLoad returns what is [Load.Read] elsewhere. A process that comes and goes between two calls is missed.
func MachineLoad() func() (float64, error) {
	var last map[int]listed
	var lastAt time.Time
	return func() (float64, error) {
		before, span := last, time.Since(lastAt)
		var err error
		if last, err = list(); err != nil {
			return 0, err
		}
		if lastAt = time.Now(); before == nil || span <= 0 {
			return 0, nil
		}
		cpus := float64(windows.GetActiveProcessorCount(windows.ALL_PROCESSOR_GROUPS))
		return min(othersTime(before, last, os.Getpid()).Seconds()/span.Seconds()/cpus, 1), nil
	}
}

// othersTime leaves out the family of head, and those that have said by their priority that they can wait.
func othersTime(before, now map[int]listed, head int) (total time.Duration) {
	for pid, p := range now {
		if p.lowered || descends(now, pid, head) {
			continue
		}
		if total += p.cpu; before[pid].born == p.born {
			total -= before[pid].cpu
		}
	}
	return total
}

func descends(all map[int]listed, pid, head int) bool {
	for steps := 0; pid != head && pid != 0 && steps < len(all); steps++ {
		pid = parentOf(all, pid)
	}
	return pid == head
}

// parentOf returns 0 for an orphan. Windows goes on naming a parent that has ended, and soon gives its number to another.
func parentOf(all map[int]listed, pid int) int {
	if parent, lives := all[all[pid].parent]; !lives || parent.born > all[pid].born {
		return 0
	}
	return all[pid].parent
}

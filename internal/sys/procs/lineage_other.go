//go:build !windows

package procs

import "os"

// refresh reads only the processes that are new, or have lost their parent.
func (l *Lineage) refresh() {
	all := pids(l.Proc)
	parents := make(map[int]int, len(all))
	for _, pid := range all {
		parents[pid] = 0
	}
	for _, pid := range all {
		parent, known := l.parents[pid]
		if _, lives := parents[parent]; !known || parent != 0 && !lives {
			p, _ := readStat(l.Proc, pid)
			parent = p.Parent
		}
		parents[pid] = parent
	}
	l.parents = parents
}

// HostPIDs reports whether process IDs here are the kernel's own, as drivers give them. In a container they are not.
func HostPIDs() bool {
	const first = "pid:[4026531836]" // PROC_PID_INIT_INO
	namespace, err := os.Readlink("/proc/self/ns/pid")
	return err != nil || namespace == first
}

// Package procs reads what the machine's processes do, from Linux's /proc or a
// tree like it, or from Windows. Processes that end meanwhile are passed over.
package procs

import (
	"bytes"
	"io/fs"
	"os"
	"strconv"
)

// Process is one of a [Family]. Times are in the kernel's ticks.
type Process struct {
	PID, Parent int
	Nice        int64
	UserTicks   int64
	// AllTicks adds the system's time, and all that of the children that it has waited for.
	AllTicks      int64
	ResidentBytes int64
}

// Family is a process and its descendants. It is not safe for concurrent use.
type Family struct {
	Proc fs.FS
	Head int
	// strangers are not descendants and never will be, so they are read only once.
	strangers map[int]bool
}

// Own returns the family of this process.
func Own() *Family { return &Family{Proc: os.DirFS("/proc"), Head: os.Getpid()} }

// Tree lists processes by their parents.
type Tree map[int][]Process

// Below returns all descendants of a process.
func (t Tree) Below(pid int) []Process {
	all := append([]Process(nil), t[pid]...)
	for i := 0; i < len(all); i++ {
		all = append(all, t[all[i].PID]...)
	}
	return all
}

// Read returns the family, with its head as the child of 0.
func (f *Family) Read() Tree {
	tree := Tree{}
	const outside = -1
	for _, pid := range pids(f.Proc) {
		p, ok := Process{PID: pid}, true
		if !f.strangers[pid] {
			p, ok = readStat(f.Proc, pid)
		}
		if pid == f.Head {
			p.Parent = 0
		} else if p.Parent == 0 {
			p.Parent = outside
		}
		if ok {
			tree[p.Parent] = append(tree[p.Parent], p)
		}
	}
	f.strangers = make(map[int]bool, len(f.strangers))
	for _, p := range tree.Below(outside) {
		f.strangers[p.PID] = true
	}
	return tree
}

// SwappedBytes returns how much of a process is in swap.
func (f *Family) SwappedBytes(pid int) int64 {
	status, _ := fs.ReadFile(f.Proc, strconv.Itoa(pid)+"/status")
	_, rest, _ := bytes.Cut(status, []byte("\nVmSwap:"))
	kilobytes, _, _ := bytes.Cut(rest, []byte("kB"))
	return number(bytes.TrimSpace(kilobytes)) << 10
}

func pids(proc fs.FS) (all []int) {
	entries, _ := fs.ReadDir(proc, ".")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			all = append(all, pid)
		}
	}
	return all
}

func readStat(proc fs.FS, pid int) (Process, bool) {
	// Fields are counted from the one after the name, which may hold anything.
	const parent, user, system, childUser, childSystem, nice, resident = 1, 11, 12, 13, 14, 16, 21
	stat, _ := fs.ReadFile(proc, strconv.Itoa(pid)+"/stat")
	f := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(f) <= resident {
		return Process{}, false
	}
	return Process{
		PID: pid, Parent: int(number(f[parent])), Nice: number(f[nice]), UserTicks: number(f[user]),
		AllTicks:      number(f[user]) + number(f[system]) + number(f[childUser]) + number(f[childSystem]),
		ResidentBytes: number(f[resident]) * int64(os.Getpagesize()),
	}, true
}

func number(text []byte) int64 {
	n, _ := strconv.ParseInt(string(text), 10, 64)
	return n
}

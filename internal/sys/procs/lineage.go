package procs

import (
	"bytes"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Lineage follows several families at little cost. It is not safe for concurrent use.
type Lineage struct {
	Proc    fs.FS
	parents map[int]int
	names   map[int]string // on a system that lists them along with the parents
	threads map[int]threadTimes
	timedAt time.Time
}

// Families returns each head with its descendants, as they are now.
func (l *Lineage) Families(heads []int) map[int][]int {
	families := map[int][]int{}
	if len(heads) == 0 {
		return families
	}
	l.refresh()
	for pid := range l.parents {
		// The bound is against a loop, which IDs that are used again can make.
		for at, steps := pid, 0; at != 0 && steps < 64; at, steps = l.parents[at], steps+1 {
			if slices.Contains(heads, at) {
				families[at] = append(families[at], pid)
				break
			}
		}
	}
	return families
}

// Knows reports whether a process was there when the families were last sought.
func (l *Lineage) Knows(pid int) bool {
	_, known := l.parents[pid]
	return known
}

// threadTimes is a thread's schedstat.
type threadTimes struct{ running, waiting time.Duration }

// Share is what a family had of the CPUs, as parts of the time.
type Share struct {
	// Running is the sum of its threads, and Waiting the most that one spent ready to run.
	Running, Waiting float64
}

// Shares returns those of each family since the last call, where the kernel keeps count.
func (l *Lineage) Shares(families map[int][]int, now time.Time) map[int]Share {
	shares, threads, span := map[int]Share{}, map[int]threadTimes{}, float64(now.Sub(l.timedAt))
	for head, family := range families {
		for _, pid := range family {
			tasks, err := fs.Sub(l.Proc, strconv.Itoa(pid)+"/task")
			if err != nil {
				continue
			}
			for _, id := range pids(tasks) {
				stat, _ := fs.ReadFile(tasks, strconv.Itoa(id)+"/schedstat")
				f := bytes.Fields(stat)
				if len(f) < 2 || number(f[0]) == 0 {
					continue
				}
				t := threadTimes{time.Duration(number(f[0])), time.Duration(number(f[1]))}
				threads[id] = t
				if last, ok := l.threads[id]; ok && span > 0 && t.running >= last.running {
					s := shares[head]
					shares[head] = Share{s.Running + float64(t.running-last.running)/span, min(max(s.Waiting, float64(t.waiting-last.waiting)/span), 1)}
				}
			}
		}
	}
	l.threads, l.timedAt = threads, now
	return shares
}

// Name returns a process's short name, or "".
func (l *Lineage) Name(pid int) string {
	if comm, err := fs.ReadFile(l.Proc, strconv.Itoa(pid)+"/comm"); err == nil {
		return strings.TrimSpace(string(comm))
	}
	if l.parents == nil || l.names != nil && l.names[pid] == "" {
		l.refresh()
	}
	return l.names[pid]
}

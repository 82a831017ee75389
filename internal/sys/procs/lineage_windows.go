package procs

func (l *Lineage) refresh() {
	all, _ := list() // then no family is known
	l.take(all)
}

func (l *Lineage) take(all map[int]listed) {
	l.parents, l.names = map[int]int{}, map[int]string{}
	for pid, p := range all {
		l.parents[pid], l.names[pid] = parentOf(all, pid), p.name
	}
}

// HostPIDs reports whether process IDs here are those that drivers give.
func HostPIDs() bool { return true }

package procs

import (
	"bytes"
	"errors"
	"io/fs"
)

// Load measures the CPU time of the programs outside a family. Those that run
// niced have said that they can wait, and do not count.
type Load struct {
	Family *Family
	last   sample
}

type sample struct {
	total, busy, nice, own int64
	ownNice                map[int]int64 // by PID
}

// Read returns their part of all the CPUs' time since the last call, from 0 to 1. The first call gives 0.
func (l *Load) Read() (float64, error) {
	stat, err := fs.ReadFile(l.Family.Proc, "stat")
	if err != nil {
		return 0, err
	}
	const user, nice, system, steal = 1, 2, 3, 8
	line, _, _ := bytes.Cut(stat, []byte("\n"))
	f := bytes.Fields(line)
	if len(f) <= steal || string(f[0]) != "cpu" {
		return 0, errors.New("/proc/stat has no line for the CPUs")
	}
	s, last := sample{busy: number(f[user]) + number(f[nice]) + number(f[system]), nice: number(f[nice]), ownNice: map[int]int64{}}, l.last
	for _, ticks := range f[user : steal+1] {
		s.total += number(ticks)
	}
	othersNice := s.nice - last.nice
	for _, p := range l.Family.Read().Below(0) {
		if s.own += p.AllTicks; p.Nice > 0 {
			s.ownNice[p.PID] = p.UserTicks
			othersNice -= p.UserTicks - last.ownNice[p.PID]
		}
	}
	// The family's time falls only when a process went unseen, and then nothing can be told.
	if l.last = s; last.total == 0 || s.total <= last.total || s.own < last.own {
		return 0, nil
	}
	others := s.busy - last.busy - (s.own - last.own) - max(othersNice, 0)
	return min(max(float64(others)/float64(s.total-last.total), 0), 1), nil
}

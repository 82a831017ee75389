package place

import (
	"cmp"
	"math"
	"slices"
)

// Load is what running tasks take of a host. A copy can be used to try a change.
type Load struct {
	host         *Host
	cpus, memory float64
	cpuTasks     int
	vacant       CardSet // not paused, and with some part free
	portion      [MaxCards]float64
	promised     [MaxCards]int64 // video memory
	overrun      [MaxCards]int64
	seats        []seat
}

// Idle returns the load of no task.
func (h *Host) Idle() Load { return Load{host: h, vacant: (1<<len(h.Cards) - 1) &^ h.Paused} }

// Add counts a task of a lane when n is 1, and takes it off with -1.
func (u *Load) Add(l *Lane, memory float64, on CardSet, n int) {
	u.cpus += float64(n) * l.CPUsOn(on)
	u.memory += float64(n) * memory
	if l.GPUs == 0 && l.CPUs > 0 {
		u.cpuTasks += n
	}
	if on != 0 && l.App.PerCard != nil {
		u.sit(seat{l.App, on}, n)
	}
	for i := range on.All {
		u.portion[i] += float64(n) * u.host.Portion(l, i)
		u.promised[i] += int64(n) * l.VideoMemory
		if u.vacant &^= 1 << i; u.portion[i] < 1-Tolerance && !u.host.Paused.Has(i) {
			u.vacant |= 1 << i
		}
	}
}

// FreeCPUs returns the CPUs that no task takes. It is negative when they are overfilled.
func (u *Load) FreeCPUs() float64 { return float64(u.host.CPUs) - u.cpus }

// FreePart returns the part of a card that no task takes.
func (u *Load) FreePart(card int) float64 { return 1 - u.portion[card] }

// Full reports that nothing more can start, not even an urgent task.
func (u *Load) Full() bool { return u.vacant == 0 && u.FreeCPUs() <= Tolerance && u.cpuTasks > 0 }

// Next returns the index of the lane whose first task should start now, or -1, and its cards.
func (u *Load) Next() (first int, on CardSet) {
	first, h := -1, u.host
	noCPU := !u.hasCPUs(0)
	for i, l := range h.Lanes {
		// Most lanes can be passed over at a glance.
		if !l.Waiting || l.Cards&u.vacant == 0 && (l.GPUs > 0 || noCPU && l.CPUs > 0 && !l.Urgent) {
			continue
		}
		if first >= 0 && !h.Before(l, h.Lanes[first]) || l.Places() <= 0 {
			continue
		}
		if cards, ok := u.Fit(l); ok {
			first, on = i, cards
		}
	}
	return first, on
}

// Fit reports whether there are devices and memory for a lane's first task, and on
// which cards. It does not look at [Lane.Places].
func (u *Load) Fit(l *Lane) (on CardSet, ok bool) {
	if !u.hasMemory(l.Next.Memory) {
		return 0, false
	}
	if l.GPUs == 0 {
		// GPU tasks that take every CPU must not make a CPU task late.
		return 0, l.CPUs == 0 || u.hasCPUs(l.CPUs) || l.Urgent && u.cpuTasks == 0
	}
	for range l.Width() {
		best := -1
		for i := range (l.Cards & u.vacant &^ on &^ l.Kept).All {
			if l.Spare.Has(i) && !l.Urgent && u.wanted(i) {
				continue
			}
			if u.Admits(l, i) && (best < 0 || u.compareCards(l, i, best) < 0) {
				best = i
			}
		}
		if best < 0 {
			return 0, false
		}
		on |= 1 << best
	}
	return on, true
}

// wanted reports whether a task could start on a card that is not a spare one of its lane.
func (u *Load) wanted(card int) bool {
	return slices.ContainsFunc(u.host.Lanes, func(l *Lane) bool {
		return l.Waiting && l.own().Has(card) && l.Width() == 1 && l.Places() > 0 &&
			u.hasMemory(l.Next.Memory) && u.Admits(l, card)
	})
}

// hasMemory lets a task that is too large for the limit run alone.
func (u *Load) hasMemory(size float64) bool {
	return u.memory <= 1 || u.memory+size <= u.host.Memory || u.host.Memory == 0
}

// MemoryFor returns how many more tasks of a size the memory holds.
func (u *Load) MemoryFor(size float64) float64 {
	switch {
	case !u.hasMemory(size):
		return 0
	case size <= 0 || u.host.Memory == 0:
		return Unlimited
	}
	return max(math.Floor((u.host.Memory-u.memory)/size), 1)
}

// hasCPUs lets them be overfilled by less than one, so that a GPU task's fraction does not idle a whole CPU.
func (u *Load) hasCPUs(cpus float64) bool {
	free := u.FreeCPUs() - Tolerance
	return free > 0 && cpus < free+1
}

// CPUsFor returns how many more tasks of so many CPUs can start.
func (u *Load) CPUsFor(cpus float64) float64 {
	if !u.hasCPUs(cpus) {
		return 0
	}
	free := u.FreeCPUs() - Tolerance
	return min(math.Ceil(free/cpus), math.Ceil((free+1)/cpus)-1)
}

// CardFor returns how many more tasks that take a portion of it and so much video memory a
// card holds. Alone, a task may reach past the usable memory.
func (u *Load) CardFor(card int, portion float64, videoMemory int64) float64 {
	if !u.vacant.Has(card) {
		return 0
	}
	c, promised := &u.host.Cards[card], u.promised[card]
	tasks := math.Floor((u.FreePart(card) + Tolerance) / portion)
	if c.Memory == 0 || videoMemory <= 0 && promised <= c.Memory {
		return tasks
	}
	inMemory := math.Floor(float64(c.Memory-promised) / float64(videoMemory))
	if promised == 0 {
		inMemory = max(inMemory, 1)
	}
	return min(tasks, inMemory)
}

// compareCards prefers the lane's own card, then one with memory to spare, then the emptier, then the
// one that fewer other lanes are waiting for, and then the faster.
func (u *Load) compareCards(l *Lane, i, j int) int {
	h := u.host
	return cmp.Or(
		cmp.Compare(l.Spare>>i&1, l.Spare>>j&1),
		cmp.Compare(h.Cards[i].risk(l.VideoMemory), h.Cards[j].risk(l.VideoMemory)),
		cmp.Compare(u.portion[i], u.portion[j]),
		cmp.Compare(h.suitors(i), h.suitors(j)),
		cmp.Compare(h.Cards[j].FLOPS, h.Cards[i].FLOPS),
	)
}

// risk ranks the chance that a task runs out of memory on the card.
func (c *Card) risk(videoMemory int64) int {
	switch {
	case videoMemory <= c.Memory:
		return 0
	case c.Memory == 0:
		return 1
	}
	return 2
}

func (h *Host) suitors(card int) (n int) {
	for _, l := range h.Lanes {
		if l.Waiting && l.own().Has(card) {
			n++
		}
	}
	return n
}

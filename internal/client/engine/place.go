package engine

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/probe/coproc"
)

// tolerance absorbs the rounding of fractions such as 0.33 and 1/3.
const tolerance = 1e-3

// load is what running tasks take.
type load struct {
	cpus, memory float64
	cpuTasks     int
	portion      [fetch.MaxCards]float64
	promised     [fetch.MaxCards]int64 // video memory
}

// add counts a task with sign 1, and takes it off with -1.
func (u *load) add(e *Engine, t *Task, sign float64) { u.addOn(e, t, t.run.on, sign) }

func (u *load) addOn(e *Engine, t *Task, on fetch.CardSet, sign float64) {
	u.cpus += sign * t.lane.usage.CPUs
	u.memory += sign * t.Memory
	if t.lane.usage.GPUs == 0 && t.lane.usage.CPUs > 0 {
		u.cpuTasks += int(sign)
	}
	for i := range on.All {
		u.portion[i] += sign * e.cards[i].portion(t.lane.usage.GPUs)
		u.promised[i] += int64(sign) * t.GPURAM
	}
}

// place starts what fits, in order of need, and stops what may no longer run.
func (e *Engine) place(now float64) {
	used := e.stopForbidden(now)
	if !e.allowed.computing {
		return
	}
	waiting := make([]*lane, 0, 16)
	for _, l := range e.lanes {
		if len(l.ready) > 0 && !l.project.Paused {
			waiting = append(waiting, l)
		}
	}
	for len(waiting) > 0 {
		l := e.nextLane(waiting, now)
		t := l.ready[0]
		on, ok := e.room(&used, t)
		if !ok {
			on, ok = e.preempt(&used, t, now)
		}
		if ok {
			e.start(t, on, now)
			used.add(e, t, 1)
		} else if l.blockedSince == 0 && l.running == 0 {
			l.blockedSince = now
		}
		if !ok || len(l.ready) == 0 {
			waiting = slices.DeleteFunc(waiting, func(o *lane) bool { return o == l })
		}
	}
	for _, l := range e.lanes {
		l.reserved = 0
	}
}

// nextLane returns the lane to try next. The usual order gives way where it
// would start a task only to stop it, or take room that was made for another.
func (e *Engine) nextLane(waiting []*lane, now float64) *lane {
	first := slices.MinFunc(waiting, compareLanes)
	for _, l := range waiting {
		switch {
		case l.ready[0].claims:
			return l
		case e.needsLastPlace(l, first, now), e.waitedLong(l, now) && first.yieldsTo(l):
			first = l
		}
	}
	return first
}

// compareLanes puts GPUs first, since their tasks need CPUs too; then deadlines
// at risk; then, under one limit, the faster cards; then the tasks that fewest
// cards can run; then the project that is owed most.
func compareLanes(a, b *lane) int {
	x, y := a.ready[0], b.ready[0]
	byDeadline := cmp.Or(cmp.Compare(x.Deadline, y.Deadline), cmp.Compare(x.Serial, y.Serial))
	if c := cmp.Or(falseFirst(a.usage.GPUs == 0, b.usage.GPUs == 0), falseFirst(!a.urgent, !b.urgent)); c != 0 {
		return c
	}
	if a.critical != b.critical && !a.sharesLimitWith(b) {
		return falseFirst(!a.critical, !b.critical)
	}
	if a.urgent {
		return byDeadline
	}
	bySpeed := 0
	if a.sharesLimitWith(b) {
		bySpeed = cmp.Compare(b.fastest, a.fastest)
	}
	return cmp.Or(
		falseFirst(!x.Started, !y.Started),
		bySpeed,
		cmp.Compare(a.cards.Len(), b.cards.Len()),
		cmp.Compare(a.project.served(), b.project.served()),
		byDeadline,
	)
}

// stopForbidden returns the load of the tasks that go on, or have yet to exit.
func (e *Engine) stopForbidden(now float64) (used load) {
	paused := e.pausedCards()
	cpus := 0.0 // of CPU tasks alone, as GPU tasks start whatever the CPUs do
	for _, t := range slices.Clone(e.running) {
		if t.lane.usage.GPUs == 0 && !t.run.stopping {
			cpus += t.lane.usage.CPUs
		}
		overCPUs := t.lane.usage.GPUs == 0 && cpus > float64(e.cpus+1)-tolerance
		if !e.allowed.computing || t.project.Paused || t.run.on&paused != 0 || overCPUs {
			e.stop(t, now)
		}
		if t.Running() {
			used.add(e, t, 1)
		}
	}
	return used
}

func (e *Engine) pausedCards() (set fetch.CardSet) {
	for i := range e.cards {
		if e.cards[i].Paused {
			set |= 1 << i
		}
	}
	return set
}

// room reports whether a task can start now, and on which cards.
func (e *Engine) room(used *load, t *Task) (on fetch.CardSet, ok bool) {
	if e.placesFor(t.lane).left() <= 0 {
		return 0, false
	}
	return e.freeDevices(used, t)
}

// freeDevices is [Engine.room] with no regard to max_concurrent.
func (e *Engine) freeDevices(used *load, t *Task) (on fetch.CardSet, ok bool) {
	l := t.lane
	// A task too large for the limit may still run alone.
	if used.memory > 1 && used.memory+t.Memory > e.memory {
		return 0, false
	}
	if l.usage.GPUs == 0 {
		// GPU tasks' fractions of a CPU cost a whole one only when they add up to it.
		fits := used.cpus < float64(e.cpus)-tolerance && used.cpus+l.usage.CPUs < float64(e.cpus+1)-tolerance
		// GPU tasks that take every CPU must not make a CPU task late.
		return 0, fits || l.usage.CPUs == 0 || l.urgent && used.cpuTasks == 0
	}
	for range l.width() {
		best := -1
		for i := range (l.cards &^ on).All {
			if e.cardHasRoom(used, i, t) && (best < 0 || e.compareCards(used, t, i, best) < 0) {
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

func (e *Engine) cardHasRoom(used *load, i int, t *Task) bool {
	c := &e.cards[i]
	if c.Paused || used.portion[i]+c.portion(t.lane.usage.GPUs) > 1+tolerance {
		return false
	}
	if used.promised[i] == 0 || e.stock() {
		return true
	}
	room, _ := coproc.RoomFor(used.promised[i]+t.GPURAM, c.Device)
	return room <= coproc.RoomUnknown
}

// compareCards prefers a card with memory to spare, then the emptier, and then
// the one that fewer other lanes are waiting for.
func (e *Engine) compareCards(used *load, t *Task, i, j int) int {
	if e.stock() {
		return cmp.Compare(used.portion[i], used.portion[j])
	}
	a, _ := coproc.RoomFor(t.GPURAM, e.cards[i].Device)
	b, _ := coproc.RoomFor(t.GPURAM, e.cards[j].Device)
	return cmp.Or(
		cmp.Compare(a, b),
		cmp.Compare(used.portion[i], used.portion[j]),
		cmp.Compare(e.suitors(i), e.suitors(j)),
		cmp.Compare(e.cards[j].PeakFLOPS.Value, e.cards[i].PeakFLOPS.Value),
	)
}

func (e *Engine) suitors(card int) (n int) {
	for _, l := range e.lanes {
		if len(l.ready) > 0 && l.cards.Has(card) {
			n++
		}
	}
	return n
}

func (e *Engine) start(t *Task, on fetch.CardSet, now float64) {
	l, p := t.lane, t.project
	l.remove(t)
	l.blockedSince, t.gaveWay, t.claims = 0, false, false
	if t.run == nil {
		t.run = &run{progressAt: t.Elapsed}
		if on != 0 {
			t.run.cards = e.Devices(on)
		}
	}
	r := t.run
	r.on, r.started, r.since, r.suspended, r.urgent = on, now, now, false, l.urgent
	r.peakFLOPS = l.usage.CPUs * e.host.Benchmark.FLOPS
	if on != 0 {
		r.measuredFLOPS = e.measuredFLOPS(p.version(t.Version), on)
	}
	for i := range on.All {
		// BOINC takes a GPU to reach a fifth of its peak.
		r.peakFLOPS += e.cards[i].portion(l.usage.GPUs) * e.cards[i].PeakFLOPS.Value / 5
	}
	p.accrue(now)
	p.peakFLOPS += r.peakFLOPS
	p.running++
	l.running++
	e.running = append(e.running, t)
	if !t.Started {
		t.Started = true
		e.saveTask(t)
	}
	e.emit(Start, t)
}

// stop takes a task off its devices for a while. A GPU task must exit to free
// its card; a CPU task stays in memory if that is wished, or if it would lose all its work.
func (e *Engine) stop(t *Task, now float64) {
	switch r := t.run; {
	case r.stopping:
	case t.Usage.GPUs == 0 && (e.cfg.Prefs.LeaveAppsInMemory || !r.checkpointed):
		e.logRun(t, stopped, now)
		e.vacate(t, now)
		r.suspended = true
		e.enqueue(t, now)
		e.emit(Suspend, t)
	default:
		r.stopping = true
		e.emit(Quit, t)
	}
}

// vacate gives up a running task's devices.
func (e *Engine) vacate(t *Task, now float64) {
	p := t.project
	t.Elapsed = t.ElapsedAt(now)
	p.accrue(now)
	p.peakFLOPS = max(p.peakFLOPS-t.run.peakFLOPS, 0)
	p.running--
	t.lane.running--
	e.running = slices.DeleteFunc(e.running, func(o *Task) bool { return o == t })
	e.replace = true
}

package engine

import (
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/place"
)

// showLanes brings what placement sees of the lanes and their projects up to date.
func (e *Engine) showLanes() {
	e.room.Lanes = e.room.Lanes[:0]
	for _, l := range e.lanes {
		e.room.Lanes = append(e.room.Lanes, &l.Lane)
		// Running tasks count ahead, or one project would take every free device.
		p := l.project
		p.placed.Share, p.placed.Served = p.share, 0
		p.placed.Serve(fetch.RecentWork(p.RecentWork, p.peakFLOPS*hour, 0))
		if l.Waiting = len(l.ready) > 0 && !p.Paused; l.Waiting {
			t := l.ready[0]
			l.Next = place.Task{Deadline: t.Deadline, Memory: t.Memory, Serial: t.Serial, Started: t.Started}
		}
	}
}

// addTo counts a running task in a load when n is 1, and takes it off with -1.
func (t *Task) addTo(used *place.Load, n int) {
	used.Add(&t.lane.Lane, t.Memory, t.run.on, n)
	t.addOverrun(used, n)
}

// place starts what fits, in order of need, and stops what may no longer run.
func (e *Engine) place(now float64) {
	e.shedMemory(now)
	e.showVideoMemory(now)
	used := e.stopForbidden(now)
	if !e.limits.Computing.Allows() {
		return
	}
	waiting := make([]*lane, 0, 16)
	for _, l := range e.lanes {
		if len(l.ready) > 0 && !l.project.Paused && !e.awaitsMemory(l.ready[0]) {
			waiting = append(waiting, l)
		} else if len(l.ready) > 0 {
			l.obstacle = NoMemory // a paused project is told first
		}
	}
	e.takeTurns(&used, waiting, now)
	for len(waiting) > 0 {
		e.showLanes()
		l := e.nextLane(waiting, now)
		t := l.ready[0]
		l.Kept = e.keptFrom(l, &used, now)
		on, ok := used.Fit(&l.Lane)
		if !ok || l.Places() <= 0 {
			l.passOver(&used)
			on, ok = e.preempt(&used, t, now)
		}
		if !ok {
			e.queueFor(l)
		}
		if l.Kept = 0; ok {
			e.start(t, on, now)
			t.addTo(&used, 1)
		} else if l.blockedSince == 0 && l.Running == 0 {
			l.blockedSince = now
		}
		if !ok || len(l.ready) == 0 {
			waiting = slices.DeleteFunc(waiting, func(o *lane) bool { return o == l })
		}
	}
	for _, l := range e.lanes {
		l.Reserve(-l.reserved)
		l.reserved = 0
	}
}

// nextLane returns the lane to try next. The usual order gives way where it
// would start a task only to stop it, or take room that was made for another.
func (e *Engine) nextLane(waiting []*lane, now float64) *lane {
	first := waiting[0]
	for _, l := range waiting[1:] {
		if e.room.Before(&l.Lane, &first.Lane) {
			first = l
		}
	}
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

// stopForbidden returns the load of the tasks that go on, or have yet to exit.
func (e *Engine) stopForbidden(now float64) place.Load {
	used := e.room.Idle()
	cpus := 0.0 // of CPU tasks alone, as GPU tasks start whatever the CPUs do
	reserved := e.reservedCPUs()
	for _, t := range slices.Clone(e.running) {
		if t.lane.GPUs == 0 && !t.run.stopping {
			cpus += t.lane.CPUs
		}
		taken := cpus
		// One urgent task runs even if the cards leave it no CPU.
		if t.lane.CPUs > 0 && (cpus > t.lane.CPUs || !t.lane.Urgent && !t.run.urgent) {
			taken += reserved
		}
		overCPUs := t.lane.GPUs == 0 && taken > float64(e.room.CPUs+1)-place.Tolerance
		if e.halts(t, now) || t.project.Paused || t.run.on&e.room.Paused != 0 || overCPUs || e.evicted(t) {
			e.stop(t, now)
		}
		if t.Running() {
			t.addTo(&used, 1)
		}
	}
	return used
}

func (e *Engine) start(t *Task, on fetch.CardSet, now float64) {
	l, p := t.lane, t.project
	l.remove(t)
	e.moveIn(t, on, now)
	l.blockedSince, t.gaveWay, t.claims = 0, false, false
	if t.run == nil {
		t.run = &run{progressAt: t.Elapsed}
		if on != 0 {
			t.run.cards = e.Devices(on)
		}
	}
	r := t.run
	r.on, r.started, r.since, r.suspended, r.frozen, r.urgent = on, now, now, false, false, l.Urgent
	r.peakFLOPS, r.elapsedBefore = l.CPUs*e.host.Benchmark.FLOPS, t.Elapsed
	if on != 0 {
		e.moveTo(t, on)
		r.measuredFLOPS = e.measuredFLOPS(p.version(t.Version), on)
	}
	for i := range on.All {
		// BOINC takes a GPU to reach a fifth of its peak.
		r.peakFLOPS += e.room.Portion(&l.Lane, i) * e.cards[i].PeakFLOPS.Value / 5
	}
	p.accrue(now)
	p.peakFLOPS += r.peakFLOPS
	p.running++
	l.Count(1)
	e.running = append(e.running, t)
	t.Started = true
	e.beginStint(t, now)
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
		e.quit(t)
	}
}

// vacate gives up a running task's devices.
func (e *Engine) vacate(t *Task, now float64) {
	p := t.project
	t.Elapsed = t.ElapsedAt(now)
	p.accrue(now)
	p.peakFLOPS = max(p.peakFLOPS-t.run.peakFLOPS, 0)
	p.running--
	t.lane.Count(-1)
	e.running = slices.DeleteFunc(e.running, func(o *Task) bool { return o == t })
	e.replace = true
}

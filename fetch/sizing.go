package fetch

import (
	"math"
	"slices"
)

// read adds up the gauges of a lane.
func (d *devicePlanner) read(l *lane) {
	l.room, l.devices = room{dry: d.horizon}, float64(l.cards.Len())
	if l.Class == None {
		l.devices = float64(d.s.CPUs)
	}
	if !l.open {
		return
	}
	for pool := range d.pools(l) {
		g, c := &d.gaugesOf(l.Project)[pool], &d.claims[pool]
		l.dry, l.capped = min(l.dry, g.dry), l.capped || g.capped
		if c.whole {
			continue
		}
		// A project under a limit of its own sees only a part of the room, and
		// what others claim comes out of the rest first.
		seconds, instances := c.seconds, c.instances
		if g.capped {
			seconds, instances = 0, 0
		}
		l.shortfall += max(g.shortfall-seconds, 0)
		l.idleNow += max(g.idleNow-instances, 0)
		l.idleLow += max(g.idleLow-instances, 0)
		l.idleSoon += max(g.idleSoon-instances, 0)
	}
	l.Reason.Busy, l.Reason.Beyond = l.dry, l.dry >= d.horizon
}

// backoffEnd returns when a lane may next cause a request.
func (d *devicePlanner) backoffEnd(l *lane) float64 {
	b := l.history.Backoff
	if d.why == Forced || b.Until <= d.s.Now {
		return 0
	}
	// By then the level is, at the earliest:
	reaches := func(level float64) float64 {
		if l.dry <= level {
			return 0
		}
		return d.s.Now + max((l.dry-level)*l.availability, forecastFloor)
	}
	end := b.Until
	if !b.Futile && !d.supplied(l) {
		end = min(end, max(b.Since+l.idlePause(), reaches(fetchTime)))
	}
	if 2*d.counted(l) <= b.Held && b.Held > 0 {
		return 0 // other projects' queues must not keep this one from its share
	}
	if d.counted(l) < b.Held {
		// There is room under the limit. Waiting for half the queue to go saves a request for each task.
		end = min(end, reaches(max(b.Busy/2, fetchTime)))
	} else if d.projects[l.Project].tasks < b.Held {
		d.wake.after(l.dry/2, forecastFloor) // there will be, once an upload ends
	}
	return end
}

// idlePause returns how long a backoff may keep a device empty. A project that
// had work lately is likely to have more soon, so the pause is a small part of
// the time for which it has had none. The more devices wait, the more a pause costs.
func (l *lane) idlePause() float64 {
	b := &l.history.Backoff
	if b.Held > 0 {
		return idleBackoff // a limit is lifted by tasks that finish, not by time
	}
	pause := max((b.Since-l.history.ServedAt)/droughtParts, firstPause) / math.Sqrt(max(l.idleSoon, 1))
	return min(max(pause, shortestPause), idleBackoff)
}

func (d *devicePlanner) supplied(l *lane) bool {
	for pool := range d.pools(l) {
		if !d.claims[pool].supplied {
			return false
		}
	}
	return true
}

func (l *lane) backoffReason(until float64) Reason {
	if held := l.history.Backoff.Held; held > 0 {
		return Reason{Code: ServerLimit, Until: until, Count: held}
	}
	return Reason{Code: BackedOff, Until: until}
}

// size works out what each open lane would ask for.
func (d *devicePlanner) size(p *Project, lanes []lane) {
	for i := range lanes {
		l := &lanes[i]
		l.backedOff = l.open && d.backoffEnd(l) > d.s.Now
	}
	for i := range lanes {
		l := &lanes[i]
		if better := d.betterCapped(l, lanes); better != nil {
			l.yields = Reason{Code: LeavesRoom, Max: better.history.Most}
		}
		if l.open && l.Class != None && (!l.backedOff || d.counted(l) < l.history.Backoff.Held) {
			d.cover(l, lanes)
		}
	}
	for i := range lanes {
		if l := &lanes[i]; l.open {
			d.sizeLane(p, l)
		}
	}
}

// cover has a class ask for the better cards that it counts, in two cases. Their
// own class is backed off: a limit per GPU grows with the count, so it may be
// served when they are not. Or work is short and it gets the same version: its
// tasks can then feed any card, while theirs would queue beside an idle one.
func (d *devicePlanner) cover(l *lane, lanes []lane) {
	pools := d.s.Projects[l.Project].History.Ration > 0 && l.idleSoon > 0 && !l.backedOff && l.history.ServedAt > 0
	for i := range lanes {
		other := &lanes[i]
		switch {
		case other == l || !other.open || !d.counts(l, other):
			continue
		case other.backedOff:
			until := d.backoffEnd(other)
			d.wake.at(until)
			other.refuse(other.backoffReason(until))
		case pools && other.history.ServedAt > 0 && l.history.getsAllOf(&other.history):
			other.refuse(Reason{Code: OtherClass})
		default:
			continue
		}
		l.cards, other.open = l.cards|other.cards, false
		d.read(l)
		l.backedOff = d.backoffEnd(l) > d.s.Now
	}
}

func (d *devicePlanner) sizeLane(p *Project, l *lane) {
	low, held := d.low, d.projects[l.Project].tasks
	// Some projects are asked only at the last moment, for a task a device.
	sparing := l.yields
	switch {
	case p.Share <= 0:
		sparing = Reason{Code: Backup, Bound: d.lastCall}
	case d.s.Buffer.Minimal:
		sparing = Reason{Code: BufferFull, Bound: d.lastCall}
	case held > maxRunnable:
		sparing = Reason{Code: TooManyTasks, Count: held, Max: maxRunnable}
	}
	if sparing.Code != "" {
		low = d.lastCall
	}
	l.due = l.dry <= low
	if !l.due {
		d.wake.after((l.dry-low)*l.availability, forecastFloor)
	}
	rival, preferred := d.rival(l)
	switch {
	case l.dry >= d.high && !l.due && l.capped:
		l.refuse(limitReason(ConcurrencyLimit, p, candidates(p, l.Resource)))
	case l.dry >= d.high && !l.due:
		l.refuse(Reason{Code: BufferFull, Bound: d.low})
	case sparing.Code != "" && !l.due:
		l.refuse(sparing)
	case l.shortfall == 0 && l.idleSoon == 0 && rival == None:
		l.refuse(Reason{Code: BufferFull, Bound: low})
		d.wake.after(0, forecastFloor)
	case l.shortfall == 0 && l.idleSoon == 0, preferred && !l.due, sparing.Code != "" && l.idleSoon == 0:
		l.refuse(Reason{Code: Outranked, Rival: rival})
	default:
		d.demand(p, l, sparing.Code != "")
	}
	if l.backedOff && l.Seconds > 0 {
		until := d.backoffEnd(l)
		d.wake.at(until)
		// It may ride along on another's request, unless that could only do harm.
		if l.due = false; len(l.gluttedApps) > 0 {
			l.refuse(l.backoffReason(until))
		}
	}
}

// rival returns a project with a claim on the lane, and whether all its pools have one.
func (d *devicePlanner) rival(l *lane) (project int, all bool) {
	project, all = None, true
	for pool := range d.pools(l) {
		if c := d.claims[pool]; c.preferred {
			project = c.by
		} else {
			all = false
		}
	}
	return project, all
}

// ask sets a lane's reason for asking.
func (l *lane) ask(r Reason) {
	r.Busy, r.Beyond = l.Reason.Busy, l.Reason.Beyond
	l.Reason = r
}

// demand asks for the lane's room, less what could not be done in time.
func (d *devicePlanner) demand(p *Project, l *lane, sparing bool) {
	l.Seconds, l.Instances, l.partial = max(l.shortfall, 1), l.idleNow, l.capped
	if l.Seconds < l.history.TaskSeconds*l.idleLow/l.grain {
		// One long task would meet the seconds, and leave each other device to ask in turn.
		l.Instances = l.idleLow
	}
	switch {
	case sparing && l.yields.Code != "" && p.Share > 0 && !d.s.Buffer.Minimal:
		// It takes a third of the better class's limit at a time, to save requests.
		tasks := (l.yields.Max + 2) / 3
		l.Seconds, l.Instances = max(min(l.Seconds, (float64(tasks)-0.5)*l.history.TaskSeconds), 1), l.idleSoon
		l.ask(Reason{Code: Rationed, Count: tasks})
	case sparing, d.mayMeetLimit(p, l):
		l.fillIdle()
	case l.capped:
		l.ask(limitReason(LimitBound, p, candidates(p, l.Resource)))
	case l.due:
		l.ask(Reason{Code: BufferLow, Bound: d.low})
	default:
		l.ask(Reason{Code: TopUp, Bound: d.high})
	}
	b := d.backlog(p, l)
	l.EstimatedDelay = b.ahead / b.devices
	if l.idleSoon > 0 {
		l.EstimatedDelay = min(l.EstimatedDelay, l.dry)
	}
	d.boundByApps(p, l, &b)
	// Room that the project's own tasks leave, being too wide for it, is never filled.
	if spare := b.devices*d.high - b.ownInBuffer; l.Seconds > 0 && spare < 1 {
		l.refuse(Reason{Code: Surplus, Queued: b.own / b.devices, Bound: d.high})
		d.wake.after(-spare/b.devices, d.high/10)
	} else if l.Seconds > 0 {
		l.Seconds = min(l.Seconds, spare)
		d.boundByDeadlines(p, l, &b)
	}
}

// mayMeetLimit reports whether a resource that has had no task yet may be sent
// an app whose places others hold. A first task tells, where a buffer would starve.
func (d *devicePlanner) mayMeetLimit(p *Project, l *lane) bool {
	return !p.hasVersion(l.Resource) && slices.ContainsFunc(p.Apps, func(a App) bool { return a.MaxConcurrent > 0 && len(a.Versions) > 0 })
}

func (l *lane) fillIdle() {
	l.Seconds, l.Instances = 1, l.idleSoon
	l.ask(Reason{Code: FillIdle})
}

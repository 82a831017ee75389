package fetch

import (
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
	l.stretch = d.stretch(l)
}

// stretch allows for a server that takes each card to be as slow as the one that
// is described. Asked for an hour of a faster card, it would send less.
func (d *devicePlanner) stretch(l *lane) float64 {
	if l.Class == None || d.s.Classes[l.Class].PeakFLOPS <= 0 {
		return 1
	}
	got, sum := new(Delivery), 0.0
	if l.past.served != nil {
		got = &l.past.served.Got[0]
	}
	v := d.s.Projects[l.Project].version(got.App, got.PlanClass)
	for i := range l.cards.All {
		times := max(d.host.Cards[i].FLOPS/d.s.Classes[l.Class].PeakFLOPS, 1)
		tasks, gain := v.sharing(i)
		if v.Speeds != nil && got.FLOPS > 0 {
			// A server that learns from tasks that shared a card takes the card to be as slow as they were.
			times = min(times*tasks, gain*v.Speeds[i]/got.FLOPS)
		} else {
			times *= gain
		}
		sum += times * v.counted(got, i)
	}
	return max(sum/l.devices, 1)
}

// taskSeconds returns the device-seconds that one of the lane's tasks is expected to take, or 0 if unknown.
func (l *lane) taskSeconds() float64 { return l.past.taskSeconds / l.stretch }

// size works out what each open lane would ask for.
func (d *devicePlanner) size(p *Project, lanes []lane) {
	for l, better := range d.lesserAndBetter(lanes) {
		d.leavePolling(l, better)
	}
	for i := range lanes {
		l := &lanes[i]
		l.backedOff = l.open && d.backoffEnd(l) > d.s.Now
	}
	for l, better := range d.lesserAndBetter(lanes) {
		d.leaveRoom(l, better)
	}
	for l, better := range d.lesserAndBetter(lanes) {
		d.cover(l, better)
	}
	for i := range lanes {
		if l := &lanes[i]; l.open {
			d.sizeLane(p, l)
		}
	}
}

// lesserAndBetter yields each pair of open lanes of which the first's class counts the second's cards too.
func (d *devicePlanner) lesserAndBetter(lanes []lane) func(func(l, better *lane) bool) {
	return func(yield func(l, better *lane) bool) {
		for i := 1; i < len(lanes); i++ {
			for k := 1; k < len(lanes); k++ {
				l, better := &lanes[i], &lanes[k]
				if l.open && better.open && l.Class != better.Class && !better.trial &&
					better.cards&^d.s.Classes[l.Class].Counted == 0 && !yield(l, better) {
					return
				}
			}
		}
	}
}

// leaveRoom allows for a limit per GPU being held against all the vendor's tasks.
// A buffer for the lesser cards would take the places of the better version.
func (d *devicePlanner) leaveRoom(l, better *lane) {
	most := better.ownLimit()
	if most == 0 || l.trial || l.past.servedAt == 0 || l.sparing.Code != "" {
		return
	}
	// It takes a third of them at a time, to save requests, if that leaves two for each better card.
	tasks := max(min((most+2)/3, most-2*better.cards.Len()), 1)
	if l.sparing, l.low = (Reason{Code: LeavesRoom, Count: tasks, Max: most}), d.lastCall; most <= (l.cards | better.cards).Len() {
		l.low = 0 // there is no place for a task that waits
	}
}

// ranOut reports whether the project had nothing for a lane that it has served, and soon takes another request.
func (d *devicePlanner) ranOut(l *lane) bool {
	return l.past.served != nil && l.past.emptySince > 0 && !l.past.futile && l.limits == nil && !longDelay(&d.s.Projects[l.Project])
}

// leavePolling has the better lane alone look for the next batch, as often as either
// needs. What is refused to it would be refused to the lesser, which follows once it is served.
func (d *devicePlanner) leavePolling(l, better *lane) {
	if d.ranOut(l) && l.past.until > 0 && d.ranOut(better) && better.dry <= better.low && !d.supplied(l) {
		turn := *l
		turn.past.askedAt = max(l.past.askedAt, better.past.askedAt)
		better.past.until = min(better.past.until, d.nextPoll(&turn))
		l.past.until, l.follows = max(l.past.until, l.past.askedAt+longestPause), true
	}
}

// cover has a lane ask for better cards too while their own class is refused.
// A limit per GPU grows with the count, so it may be served when they are not.
// It does so too when there are not requests enough for both.
func (d *devicePlanner) cover(l, better *lane) {
	switch {
	case better.backedOff && !d.expectsWork(better) && (!l.backedOff || l.limits != nil) && !d.ranOut(l):
		d.wake.at(d.backoffEnd(better))
		better.refuse(d.backoffReason(better))
	case d.cannotTakeTurns(l, better):
		better.refuse(Reason{Code: OtherClass})
	default:
		return
	}
	l.cards, better.open = l.cards|better.cards, false
	d.read(l)
	l.backedOff = d.backoffEnd(l) > d.s.Now
}

// cannotTakeTurns reports whether a long delay would leave better cards dry while a lesser class has
// its turn. That is so at its first, and for as long as a reply cannot bring what lasts for two.
func (d *devicePlanner) cannotTakeTurns(l, better *lane) bool {
	p := &d.s.Projects[l.Project]
	delay := p.History.Delay
	switch {
	case !longDelay(p) || l.backedOff && l.past.served == nil || l.dry > l.low || better.past.served == nil:
		return false
	case l.past.last == nil:
		return better.dry < max(delay, better.low)
	}
	own := better.past.served
	return better.dry < delay && l.past.served != nil && l.past.served.short() && own.short() && own.total().Seconds < 2*delay*better.devices*better.stretch
}

func (d *devicePlanner) sizeLane(p *Project, l *lane) {
	// A first trial does not wait, or the server would settle on the version that it has sent so far.
	l.due = l.dry <= l.low || l.trial && (l.past.last == nil || l.past.last.Limit) && !l.backedOff && l.sparing.Code == "" && l.shortfall > 0
	if !l.due {
		d.wake.after((l.dry-l.low)*l.availability, forecastFloor)
	}
	rival, preferred := d.rival(l)
	// A report uses up a backup's turn, so it must bring what lasts until the next.
	sparing := l.sparing.Code != "" && (d.why != Reporting || l.high <= fetchTime || l.sparing.Code != Backup || rival != None)
	switch {
	case l.dry >= d.high && !l.due && l.capped:
		l.refuse(limitReason(ConcurrencyLimit, p, candidates(p, l.Resource)))
	case l.dry >= d.high && !l.due:
		l.refuse(Reason{Code: BufferFull, Bound: d.low})
	case sparing && !l.due:
		l.refuse(l.sparing)
	case l.shortfall == 0 && l.idleSoon == 0 && rival == None:
		l.refuse(Reason{Code: BufferFull, Bound: l.low})
		d.wake.after(0, forecastFloor)
	case l.shortfall == 0 && l.idleSoon == 0, preferred && !l.due, sparing && l.idleSoon == 0:
		l.refuse(Reason{Code: Outranked, Rival: rival})
	default:
		d.demand(p, l)
	}
	if l.backedOff && l.Seconds > 0 {
		d.wake.at(d.backoffEnd(l))
		// It may ride along on another's request, unless that could only do harm.
		if l.due = false; len(l.gluttedApps) > 0 || l.sparing.Code == Failing {
			l.refuse(d.backoffReason(l))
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
func (d *devicePlanner) demand(p *Project, l *lane) {
	l.Seconds, l.Instances, l.partial = max(l.shortfall, 1), l.idleNow, l.capped || l.trial
	if l.Seconds < l.taskSeconds()*l.idleLow/l.grain {
		// One long task would meet the seconds, and leave each other device to ask in turn.
		l.Instances = l.idleLow
	}
	switch {
	case l.sparing.Code == LeavesRoom:
		tasks := l.sparing.Count
		l.Seconds, l.Instances = max(min(l.Seconds, (float64(tasks)-0.5)*l.taskSeconds()), 1), l.idleSoon
		l.ask(Reason{Code: Rationed, Count: tasks})
	case l.sparing.Code != "" && l.high > fetchTime:
		l.Instances = l.idleSoon
		l.ask(Reason{Code: FillIdle, Bound: l.high})
	case l.sparing.Code != "", d.mayMeetLimit(p, l):
		l.fillIdle()
	case l.trial:
		l.Seconds, l.Instances = min(l.Seconds, little(p)*l.devices), l.devices
		l.ask(Reason{Code: Trial})
	case l.capped:
		l.ask(limitReason(LimitBound, p, candidates(p, l.Resource)))
	case l.due:
		l.ask(Reason{Code: BufferLow, Bound: l.low})
	default:
		l.ask(Reason{Code: TopUp, Bound: l.high})
	}
	if l.longShot() {
		l.Instances = min(l.Instances, l.grain)
	}
	b := d.backlog(p, l)
	l.EstimatedDelay = b.ahead / b.devices
	if l.idleSoon > 0 {
		l.EstimatedDelay = min(l.EstimatedDelay, l.dry)
	}
	d.boundByApps(p, l, &b)
	d.boundByTrust(l, &b)
	// Room that the project's own tasks leave, being too wide for it, is never filled.
	top := max(l.high, d.high)
	if spare := b.devices*top - b.ownInBuffer; l.Seconds > 0 && spare < 1 {
		l.refuse(Reason{Code: Surplus, Queued: b.own / b.devices, Bound: top})
		d.wake.after(-spare/b.devices, top/10)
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

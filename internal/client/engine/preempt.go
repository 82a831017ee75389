package engine

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
)

// preempt stops as few tasks as will give t its devices and a place, and none
// unless it gets both. It reports whether t can start at once. While a task
// that must exit does so, the room is kept for t.
func (e *Engine) preempt(used *load, t *Task, now float64) (on fetch.CardSet, ok bool) {
	l, claimed := t.lane, t.claims
	t.claims = false
	var victims []*Task
	if on, ok = e.freeDevices(used, t); !ok && (claimed || e.mayPreempt(l, now)) {
		victims, on, ok = e.deviceHolders(used, t, now)
	}
	if !ok {
		return 0, false
	}
	if p := e.placesFor(l); p.left() <= 0 && (p.left() < 0 || !slices.ContainsFunc(victims, p.heldBy)) {
		holder := e.placeHolder(t, p, now)
		if holder == nil {
			return 0, false
		}
		victims = append(victims, holder)
	}
	for _, o := range victims {
		o.gaveWay = true
		if e.stop(o, now); !o.Running() {
			used.add(e, o, -1)
		}
	}
	if !slices.ContainsFunc(victims, (*Task).Running) {
		return on, true
	}
	used.addOn(e, t, on, 1)
	l.reserved, t.claims = 1, true
	return 0, false
}

// mayPreempt reports whether a lane may take devices: when waiting would make its
// first task late or cost it its place, or when narrower tasks keep slipping in before it.
func (e *Engine) mayPreempt(l *lane, now float64) bool {
	if e.waitedLong(l, now) && e.passedOver(l) && e.placesFor(l).left() > 0 {
		return true
	}
	return l.urgent && (e.slack(l.ready[0], now) < e.soonestFree(l, now)+reviewPeriod || e.wouldLosePlace(l))
}

func (e *Engine) waitedLong(l *lane, now float64) bool {
	return l.blockedSince > 0 && now-l.blockedSince >= e.cfg.Prefs.SchedulingMinutes*minute
}

func (e *Engine) passedOver(l *lane) bool {
	return slices.ContainsFunc(e.running, func(t *Task) bool {
		return t.run.started > l.blockedSince && t.yieldsTo(l)
	})
}

// yieldsTo reports whether a running task owes its device only to being narrower than the lane's.
func (t *Task) yieldsTo(l *lane) bool {
	return t.holdsDeviceOf(l) && !t.run.urgent && t.lane.yieldsTo(l)
}

func (l *lane) yieldsTo(wide *lane) bool {
	narrower := l.usage.GPUs < wide.usage.GPUs || wide.usage.GPUs == 0 && l.usage.CPUs < wide.usage.CPUs
	return narrower && l.competesWith(wide) && !l.urgent && l.project.served() >= wide.project.served()
}

// canWaitFor reports whether o would be in time after t. The margin keeps two tasks from taking turns.
func (e *Engine) canWaitFor(o, t *Task, now float64) bool {
	return o.Deadline > t.Deadline && e.slack(o, now) > doubt*t.Remaining(now)+reviewPeriod
}

// deviceHolders returns the fewest tasks whose devices would do for t, the least pressed first.
func (e *Engine) deviceHolders(used *load, t *Task, now float64) (holders []*Task, on fetch.CardSet, ok bool) {
	for _, o := range e.running {
		canWait := t.lane.urgent && e.canWaitFor(o, t, now)
		if o.holdsDeviceOf(t.lane) && (o.run.stopping || canWait || o.yieldsTo(t.lane)) {
			holders = append(holders, o)
		}
	}
	slices.SortFunc(holders, compareVictims)
	trial := *used
	for i, o := range holders {
		trial.add(e, o, -1)
		if _, ok = e.freeDevices(&trial, t); ok {
			holders = e.inTheWay(&trial, t, holders[:i+1])
			on, ok = e.freeDevices(&trial, t)
			return holders, on, ok
		}
	}
	return nil, 0, false
}

// inTheWay puts back into a load the tasks that t can start beside, and returns the rest.
func (e *Engine) inTheWay(trial *load, t *Task, removed []*Task) (rest []*Task) {
	for _, o := range slices.Backward(removed) {
		trial.add(e, o, 1)
		if _, ok := e.freeDevices(trial, t); !ok {
			trial.add(e, o, -1)
			rest = append(rest, o)
		}
	}
	return rest
}

// placeHolder returns the running task that should give t its place, if any:
// one on the CPU when t is for a card, or one that can wait when t cannot.
func (e *Engine) placeHolder(t *Task, p places, now float64) (holder *Task) {
	l := t.lane
	if p.left() < 0 || l.usage.GPUs == 0 && !l.urgent {
		return nil
	}
	soonest := never
	for _, o := range e.running {
		if p.heldBy(o) {
			soonest = min(soonest, o.Remaining(now))
		}
	}
	cannotWait := l.urgent && e.slack(t, now) < soonest+reviewPeriod
	for _, o := range e.running {
		if !p.heldBy(o) || holder != nil && compareVictims(o, holder) >= 0 {
			continue
		}
		if o.run.stopping || e.yieldsToCard(o, t, now) || cannotWait && e.canWaitFor(o, t, now) {
			holder = o
		}
	}
	return holder
}

// yieldsToCard reports whether o is on the CPU and in no hurry, and t is for a card.
func (e *Engine) yieldsToCard(o, t *Task, now float64) bool {
	return t.Usage.GPUs > 0 && o.Usage.GPUs == 0 && !o.run.urgent && !o.lane.urgent && e.slack(o, now) > doubt*t.Remaining(now)
}

// compareVictims puts first the task that is leaving anyway, and then the least pressed.
func compareVictims(a, b *Task) int {
	return cmp.Or(falseFirst(!a.run.stopping, !b.run.stopping), cmp.Compare(b.Deadline, a.Deadline))
}

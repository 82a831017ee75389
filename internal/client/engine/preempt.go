package engine

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/place"
)

// preempt stops as few tasks as will give t its devices and a place, and none
// unless it gets both. It reports whether t can start at once. While a task
// that must exit does so, the room is kept for t.
func (e *Engine) preempt(used *place.Load, t *Task, now float64) (on fetch.CardSet, ok bool) {
	l, claimed := t.lane, t.claims
	t.claims = false
	var victims []*Task
	if on, ok = used.Fit(&l.Lane); !ok && (claimed || e.mayPreempt(l, now)) {
		victims, on, ok = e.deviceHolders(used, t, now)
	}
	if !ok {
		return 0, false
	}
	if left := l.Places(); left < 0 || left == 0 && !slices.ContainsFunc(victims, l.placeHeldBy) {
		holder := e.placeHolder(t, now)
		if holder == nil {
			return 0, false
		}
		victims = append(victims, holder)
	}
	for _, o := range victims {
		o.gaveWay = true
		if e.stop(o, now); !o.Running() {
			o.addTo(used, -1)
		}
	}
	if !slices.ContainsFunc(victims, (*Task).Running) {
		return on, true
	}
	used.Add(&l.Lane, t.Memory, on, 1)
	l.Reserve(1)
	l.reserved, t.claims = 1, true
	return 0, false
}

// mayPreempt reports whether a lane may take devices: when waiting would make its
// first task late or cost it its place, or when narrower tasks keep slipping in before it.
func (e *Engine) mayPreempt(l *lane, now float64) bool {
	if e.waitedLong(l, now) && e.passedOver(l) && l.Places() > 0 {
		return true
	}
	return l.Urgent && (e.slack(l.ready[0], now) < e.soonestFree(l, now)+reviewPeriod || e.wouldLosePlace(l))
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
	narrower := l.GPUs < wide.GPUs || wide.GPUs == 0 && l.CPUs < wide.CPUs
	return narrower && l.CompetesWith(&wide.Lane) && !l.Urgent && l.Project.Served >= wide.Project.Served
}

// canWaitFor reports whether o would be in time after t. The margin keeps two tasks from taking turns.
func (e *Engine) canWaitFor(o, t *Task, now float64) bool {
	return o.Deadline > t.Deadline && e.slack(o, now) > place.Doubt*t.Remaining(now)+reviewPeriod
}

// deviceHolders returns the fewest tasks whose devices would do for t, the least pressed first.
func (e *Engine) deviceHolders(used *place.Load, t *Task, now float64) (holders []*Task, on fetch.CardSet, ok bool) {
	for _, o := range e.running {
		canWait := t.lane.Urgent && e.canWaitFor(o, t, now)
		if o.holdsDeviceOf(t.lane) && (o.run.stopping || canWait || o.yieldsTo(t.lane)) {
			holders = append(holders, o)
		}
	}
	slices.SortFunc(holders, compareVictims)
	trial := *used
	for i, o := range holders {
		o.addTo(&trial, -1)
		if _, ok = trial.Fit(&t.lane.Lane); ok {
			holders = inTheWay(&trial, t, holders[:i+1])
			on, ok = trial.Fit(&t.lane.Lane)
			return holders, on, ok
		}
	}
	return nil, 0, false
}

// inTheWay puts back into a load the tasks that t can start beside, and returns the rest.
func inTheWay(trial *place.Load, t *Task, removed []*Task) (rest []*Task) {
	for _, o := range slices.Backward(removed) {
		o.addTo(trial, 1)
		if _, ok := trial.Fit(&t.lane.Lane); !ok {
			o.addTo(trial, -1)
			rest = append(rest, o)
		}
	}
	return rest
}

// placeHolder returns the running task that should give t its place, if any:
// one on the CPU when t is for a card, or one that can wait when t cannot.
func (e *Engine) placeHolder(t *Task, now float64) (holder *Task) {
	l := t.lane
	if l.Places() < 0 || l.GPUs == 0 && !l.Urgent {
		return nil
	}
	soonest := never
	for _, o := range e.running {
		if l.placeHeldBy(o) {
			soonest = min(soonest, o.Remaining(now))
		}
	}
	cannotWait := l.Urgent && e.slack(t, now) < soonest+reviewPeriod
	for _, o := range e.running {
		if !l.placeHeldBy(o) || holder != nil && compareVictims(o, holder) >= 0 {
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
	return t.Usage.GPUs > 0 && o.Usage.GPUs == 0 && !o.run.urgent && !o.lane.Urgent && e.slack(o, now) > place.Doubt*t.Remaining(now)
}

// compareVictims puts first the task that is leaving anyway, and then the least pressed.
func compareVictims(a, b *Task) int {
	return cmp.Or(falseFirst(!a.run.stopping, !b.run.stopping), cmp.Compare(b.Deadline, a.Deadline))
}

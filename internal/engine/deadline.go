package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
)

const (
	// doubt stretches estimates when they are held against deadlines.
	doubt = 1.25
	// reportMargin is left before a deadline, to upload and report in.
	reportMargin = hour
)

// markUrgent finds the lanes that would be late on their fair part of the
// devices. Those go first, earliest deadline first, and so get more than it.
func (e *Engine) markUrgent(now float64) {
	for _, l := range e.lanes {
		was := l.urgent
		l.urgent = false
		if len(l.ready) == 0 {
			continue
		}
		// Running tasks hold the devices at first, and rivals take their part after.
		wait, pace := e.soonestFree(l, now), e.fairPace(l)*e.availability()
		queued := 0.0
		for _, t := range l.ready {
			remaining := doubt * t.Remaining(now)
			queued += remaining
			if now+wait+max(queued/pace, remaining/e.availability()) > e.aimFor(t) {
				l.urgent = true
				break
			}
		}
		e.replace = e.replace || l.urgent || was
	}
}

// aimFor returns when a task should be done, so that an outage of its project
// does not make it late. The stock client leaves its minimum buffer for that.
func (e *Engine) aimFor(t *Task) float64 {
	margin := (t.Deadline - t.ReceivedAt) / 3
	if e.stock() {
		margin = e.buffer().Low()
	}
	return t.Deadline - max(margin, reportMargin)
}

// spareCPUs returns how many CPUs the running GPU tasks leave to CPU tasks. It is
// at least one, since an urgent task starts even if they leave none.
func (e *Engine) spareCPUs() float64 {
	taken := 0.0
	for _, l := range e.lanes {
		if l.usage.GPUs > 0 {
			taken += float64(l.running) * l.usage.CPUs
		}
	}
	return max(float64(e.cpus)-math.Floor(taken+tolerance), 1)
}

// fairPace returns how many of a lane's tasks run at once when every rival lane has its share.
func (e *Engine) fairPace(l *lane) float64 {
	const leastShare = 1e-6
	shares := 0.0
	for _, o := range e.lanes {
		if len(o.ready)+o.running > 0 && (o == l || o.competesWith(l)) {
			shares += max(o.project.share, leastShare)
		}
	}
	atOnce := e.spareCPUs() / max(l.usage.CPUs, tolerance)
	if l.usage.GPUs > 0 {
		atOnce = float64(l.cards.Len()) / l.usage.GPUs
	}
	atOnce *= max(l.project.share, leastShare) / shares
	config := &l.project.setup.Apps
	for _, limit := range [...]int{config.ProjectMaxConcurrent, config.App(l.version.App).MaxConcurrent} {
		if limit > 0 {
			atOnce = min(atOnce, float64(limit))
		}
	}
	return atOnce
}

func (l *lane) competesWith(o *lane) bool {
	return l.cards&o.cards != 0 || l.usage.GPUs == 0 && o.usage.GPUs == 0
}

// soonestFree returns how long it is until a running task leaves a device that the lane can use.
func (e *Engine) soonestFree(l *lane, now float64) float64 {
	soonest := never
	for _, t := range e.running {
		if t.holdsDeviceOf(l) {
			soonest = min(soonest, t.Remaining(now))
		}
	}
	if soonest == never {
		return 0
	}
	return soonest
}

func (t *Task) holdsDeviceOf(l *lane) bool {
	return t.run.on&l.cards != 0 || l.usage.GPUs == 0 && t.lane.usage.GPUs == 0
}

// mayPreempt reports whether a lane that finds no room may take it: when waiting
// would make its first task late, or when narrower tasks keep slipping in before it.
func (e *Engine) mayPreempt(l *lane, now float64) bool {
	if e.atLimit(l) {
		return false
	}
	if l.blockedSince > 0 && now-l.blockedSince >= e.cfg.Prefs.SchedulingMinutes*minute && e.passedOver(l) {
		return true
	}
	return l.urgent && e.slack(l.ready[0], now) < e.soonestFree(l, now)+reviewPeriod
}

func (e *Engine) passedOver(l *lane) bool {
	return slices.ContainsFunc(e.running, func(t *Task) bool {
		return t.run.started > l.blockedSince && t.yieldsTo(l)
	})
}

// yieldsTo reports whether a running task owes its place only to being narrower than the lane's.
func (t *Task) yieldsTo(l *lane) bool {
	narrower := t.lane.usage.GPUs < l.usage.GPUs || l.usage.GPUs == 0 && t.lane.usage.CPUs < l.usage.CPUs
	return narrower && t.holdsDeviceOf(l) && !t.lane.urgent && t.project.served() >= l.project.served()
}

// slack returns how long a task can wait and still be in time.
func (e *Engine) slack(t *Task, now float64) float64 {
	return t.Deadline - reportMargin - now - doubt*t.Remaining(now)/e.availability()
}

// preempt stops as few tasks as will make room for t, the least pressed first.
// It reports whether t can start at once: a task that must exit takes a while.
func (e *Engine) preempt(used *load, t *Task, now float64) (on fetch.CardSet, ok bool) {
	var candidates []*Task
	for _, o := range e.running {
		// The margin keeps two tasks from taking turns.
		canWait := t.lane.urgent && o.Deadline > t.Deadline && e.slack(o, now) > doubt*t.Remaining(now)+reviewPeriod
		if o.holdsDeviceOf(t.lane) && (o.run.stopping || canWait || o.yieldsTo(t.lane)) {
			candidates = append(candidates, o)
		}
	}
	slices.SortFunc(candidates, func(a, b *Task) int {
		return cmp.Or(falseFirst(!a.run.stopping, !b.run.stopping), cmp.Compare(b.Deadline, a.Deadline))
	})
	trial := *used
	for i, o := range candidates {
		trial.add(e, o, -1)
		if on, ok = e.room(&trial, t); !ok {
			continue
		}
		for _, victim := range candidates[:i+1] {
			if on != 0 && victim.run.on&on == 0 {
				continue
			}
			if e.stop(victim, now); !victim.Running() {
				used.add(e, victim, -1)
			}
		}
		// Until it has started, nothing else may take the room.
		t.lane.urgent = true
		return e.room(used, t)
	}
	return 0, false
}

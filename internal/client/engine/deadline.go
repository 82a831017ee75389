package engine

import "github.com/fetchagent/fetchagent/internal/place"

// markUrgent finds the lanes whose deadlines are at risk.
func (e *Engine) markUrgent(now float64) {
	e.showLanes()
	for _, l := range e.lanes {
		e.room.Review(&l.Lane, e.queue(l, now))
	}
}

func (e *Engine) queue(l *lane, now float64) place.Queue {
	rules, buffer := e.cfg.rules(), e.buffer()
	return place.Queue{From: now + e.soonestFree(l, now), Availability: e.availability(), Tasks: func(yield func(place.Due) bool) {
		for _, t := range l.ready {
			if !yield(place.Due{Remaining: t.Remaining(now), Deadline: t.Deadline, Margin: rules.Margin(t.Deadline-t.ReceivedAt, buffer)}) {
				return
			}
		}
	}}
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
	return t.run.on&l.Cards != 0 || l.GPUs == 0 && t.lane.GPUs == 0
}

// slack returns how long a task can wait and still be in time.
func (e *Engine) slack(t *Task, now float64) float64 {
	return t.Deadline - place.ReportMargin - now - place.Doubt*t.Remaining(now)/e.availability()
}

package engine

import (
	"maps"
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/limits"
	"github.com/fetchagent/fetchagent/internal/client/state"
)

func (e *Engine) facts(now float64) limits.Facts {
	return limits.Facts{
		Prefs: &e.cfg.Prefs, Client: &e.cfg.Client, Modes: e.settings.Modes, Host: &e.host,
		Traffic: e.settings.Traffic, Readings: e.readings, Now: now, Local: e.localTime(now),
	}
}

// Limits returns what the modes and the preferences allow now.
func (e *Engine) Limits(now float64) limits.Limits { return limits.Decide(e.facts(now)) }

// InForce returns the limits as of the last [Engine.Step], to read only.
func (e *Engine) InForce() *limits.Limits { return &e.limits }

// MayUseNetwork reports whether the limits in force allow that.
func (e *Engine) MayUseNetwork() bool { return e.limits.Network.Allows() }

// Needs returns the readings that are worth taking.
func (e *Engine) Needs(now float64) limits.Needs {
	var running, largest float64
	for _, t := range e.running {
		running += t.Memory
	}
	for _, l := range e.lanes {
		if len(l.ready) > 0 {
			largest = max(largest, l.ready[0].Memory)
		}
	}
	return limits.Needed(e.facts(now), running+largest*float64(e.hostCPUs()+len(e.cards)))
}

// SetReadings takes what has been sensed, and reports whether [Engine.Step] is due sooner for it.
func (e *Engine) SetReadings(r limits.Readings, now float64) bool {
	before := e.reviewAt
	e.readings = r
	e.reconsider(now)
	return e.reviewAt < before
}

// trafficDays is how many days' traffic is kept, unless the preferences count over more.
const trafficDays = 62

// AddTraffic counts bytes that were sent and received.
func (e *Engine) AddTraffic(up, down int64, now float64) {
	more := state.Traffic{Day: state.DayOf(e.localTime(now)), Up: up, Down: down}
	e.settings.Traffic = state.AddTraffic(e.settings.Traffic, more, max(trafficDays, e.cfg.Prefs.TransferLimitDays))
	e.changes.Host = &e.settings
	e.reconsider(now)
}

// reconsider spares a review, which looks at every task, while the limits stay as they are.
func (e *Engine) reconsider(now float64) {
	if l := e.Limits(now); l.Same(&e.limits) {
		e.reviewAt = min(e.reviewAt, l.Next)
	} else {
		e.reviewAt = 0
	}
}

// applyLimits puts those of the moment in force.
func (e *Engine) applyLimits(now float64) {
	l, old := e.Limits(now), &e.limits
	if l.CPUs != old.CPUs || l.Memory != old.Memory || !maps.EqualFunc(l.Cards, old.Cards, func(limits.Hold, limits.Hold) bool { return true }) {
		e.arrange(now)
	} else if !l.Same(old) {
		e.planAt = 0
	}
	e.limits = l
}

func (e *Engine) cardSettings(id string) state.Card {
	c := e.settings.Cards[id]
	c.Paused = c.Paused || !e.limits.Cards[id].Allows()
	return c
}

// halts reports whether the hold on computing takes a running task off its devices. Other programs'
// load comes and goes, so under it a task only stands still, and keeps even its card.
func (e *Engine) halts(t *Task, now float64) bool {
	why := e.limits.Computing.Reason
	if light := t.Usage.CPUs == 0 && t.Usage.GPUs == 0; light && (e.cfg.Client.DontSuspendNCI || why == limits.Load || why == limits.Battery) {
		why = ""
	}
	// A card's memory may not outlast the machine's sleep.
	still := why == limits.Load || why == limits.Sleep && t.Usage.GPUs == 0
	if r := t.run; still && !r.frozen {
		t.Elapsed, r.frozen = t.ElapsedAt(now), true
		e.emit(Suspend, t)
	} else if why == "" && r.frozen {
		r.since, r.frozen = now, false
		e.emit(Start, t)
	}
	return why != "" && !still
}

// Frozen reports whether a task keeps its devices and stands still, for other programs' load or for sleep.
func (t *Task) Frozen() bool { return t.Running() && t.run.frozen }

// Throttled notes that a running task has been kept still for some seconds.
func (e *Engine) Throttled(t *Task, seconds float64) {
	if t.Running() {
		t.run.since += seconds
	}
}

// Measured notes the bytes that a task's processes have in memory and in swap.
// It reports whether [Engine.Step] has something to do about that.
func (e *Engine) Measured(t *Task, resident, swapped float64) bool {
	if t.run == nil {
		return false
	}
	t.run.resident, t.run.swapped, t.Memory = resident, swapped, max(t.Memory, resident)
	resident = 0
	for _, o := range e.running {
		resident += o.run.resident
	}
	over := e.room.Memory > 0 && resident > e.room.Memory || swapped > 0 && e.limits.Swap.Value > 0
	e.replace = e.replace || over
	return over
}

// shedMemory stops the latest tasks for which the limit has no room. It goes by what they
// do use, and starting goes by what they may, so one that is stopped does not start again at once.
func (e *Engine) shedMemory(now float64) {
	var used float64
	for _, t := range slices.Clone(e.running) {
		switch r := t.run; {
		case r.stopping:
		case e.room.Memory == 0 || used+r.resident <= e.room.Memory || used == 0 && !e.awaitsMemory(t):
			used += r.resident
		case r.checkpointed:
			e.quit(t)
		default:
			e.stop(t, now)
		}
	}
	e.shedSwap(now)
}

// awaitsMemory reports whether a task is too large even alone, and will have more room when the computer's use changes.
func (e *Engine) awaitsMemory(t *Task) bool {
	return t.Memory > e.room.Memory && e.room.Memory < e.limits.MostMemory
}

// shedSwap has the task that takes most of it exit for a while, if all take too much.
func (e *Engine) shedSwap(now float64) {
	if e.limits.Swap.Value == 0 {
		return
	}
	var used float64
	var largest *Task
	for _, t := range e.tasks {
		if r := t.run; r != nil && !r.stopping {
			if used += r.swapped; largest == nil || r.swapped > largest.run.swapped {
				largest = t
			}
		}
	}
	if used > e.limits.Swap.Value {
		e.dequeue(largest)
		largest.NotBefore = max(largest.NotBefore, now+reviewPeriod)
		e.quit(largest)
	}
}

func (e *Engine) quit(t *Task) {
	t.run.stopping = true
	e.emit(Quit, t)
}

package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// reviewPeriod is how often the engine looks at all that only time changes.
const reviewPeriod = 10 * minute

func (e *Engine) localTime(now float64) time.Time {
	return time.Unix(int64(e.Wall(now)), 0).In(cmp.Or(e.cfg.Zone, time.UTC))
}

func (e *Engine) review(now float64) {
	e.noteDowntime(now)
	if e.liftBars(now) {
		e.arrange(now)
	}
	e.applyLimits(now)
	e.reviewAt = min(now+reviewPeriod, e.limits.Next)
	for _, m := range e.moves {
		if !e.MayUseNetwork() {
			e.cancel(m.file) // it goes on later, from where it stopped
		}
	}
	for _, t := range e.tasks {
		if e.giveUpOverdue(t, now); now > t.Deadline && t.lane != nil && t.run == nil {
			e.giveUpLate(t, now)
		}
	}
	for _, t := range e.running {
		if e.checkStall(t, now); t.Setback != nil && t.Setback.Blame == state.HostFault && now > t.run.started+minute {
			e.recovered(t)
		}
		if t.run.checkpointed {
			e.saveTask(t)
		}
	}
	for _, p := range e.projects {
		p.accrue(now)
		if stalled := p.downloadsStalled(now); stalled != p.wasStalled { // time alone may end that
			p.wasStalled = stalled
			e.planSoon(now)
		}
		e.expireStickyFiles(p, now)
		if p.running > 0 {
			e.saveProject(p)
		}
	}
	e.dropUnusedLanes()
	e.retestStuck(now)
	e.markUrgent(now)
	e.replace = true
}

// giveUpLate returns an overdue task that has not begun, or whose card has not come back.
func (e *Engine) giveUpLate(t *Task, now float64) {
	switch noCard := t.lane.fit.Len() < t.lane.Width(); {
	case t.Started && !noCard || !e.surelyLate(t, now):
	case noCard:
		e.abort(t, wire.Aborted, boinc.ExitMissingGPU, "its card did not come back before the deadline", now)
	default:
		e.abort(t, wire.Aborted, boinc.ExitUnstartedLate, "it was not started before the deadline", now)
	}
}

// dropUnusedLanes keeps years of versions from piling up.
func (e *Engine) dropUnusedLanes() {
	e.lanes = slices.DeleteFunc(e.lanes, func(l *lane) bool {
		if len(l.ready)+l.Running > 0 || slices.ContainsFunc(e.tasks, func(t *Task) bool { return t.lane == l }) {
			return false
		}
		delete(e.laneOf, l.laneKey)
		return true
	})
}

// noteDowntime keeps the fraction of the time in which the host does not
// compute. A gap between reviews is time that it was off or asleep.
func (e *Engine) noteDowntime(now float64) {
	const halfLife = 10 * day
	s := &e.settings
	seconds := now - s.DowntimeAt
	if s.DowntimeAt > 0 && seconds >= 0 {
		if seconds < reviewPeriod {
			return
		}
		// A long holiday says little about the days after it.
		weight := -math.Expm1(-min(seconds, 2*day) * math.Ln2 / halfLife)
		blend := func(fraction *float64, was bool) {
			if *fraction *= 1 - weight; was {
				*fraction += weight
			}
		}
		off := seconds > 3*reviewPeriod
		down := off || !e.limits.Computing.Allows()
		blend(&s.Offtime, off)
		if blend(&s.Downtime, down); !down {
			blend(&s.GPUDowntime, len(e.cards) > 0 && e.room.Paused.Len() == len(e.cards))
		}
	}
	s.DowntimeAt = now
	e.changes.Host = s
}

// availability is the fraction of the coming days in which tasks are expected to run.
func (e *Engine) availability() float64 {
	scheduled := e.scheduled
	if e.settings.Modes.Computing.Lasting == state.Always {
		scheduled = 1
	}
	return max(min(1-e.settings.Downtime, scheduled), leastAvailability) * e.limits.Duty.Value
}

const leastAvailability = 0.1

// gpuAvailability is [Engine.availability] for tasks on cards.
func (e *Engine) gpuAvailability() float64 {
	return max(e.availability()*(1-e.settings.GPUDowntime), leastAvailability*e.limits.Duty.Value)
}

// TimeStats splits availability as a server joins it: the part of the time that
// we are on, times the part of that in which a resource may compute.
func (e *Engine) TimeStats(now float64) wire.TimeStats {
	on := max(1-e.settings.Offtime, e.availability())
	return wire.TimeStats{OnFraction: on, ConnectedFraction: -1, ActiveFraction: e.availability() / on, GPUActiveFraction: e.gpuAvailability() / on, Now: e.Wall(now)}
}

// scheduledFraction returns the part of a week that a schedule allows.
func scheduledFraction(s appconfig.Schedule) float64 {
	if s == (appconfig.Schedule{}) {
		return 1
	}
	const samples = 7 * day / reviewPeriod
	allowed := 0.0
	for i := range int64(samples) {
		if s.Allows(time.Unix(i*reviewPeriod, 0).UTC()) {
			allowed++
		}
	}
	return allowed / samples
}

// MissingCards reports whether some task waits for a card that is not there.
func (e *Engine) MissingCards() bool {
	return slices.ContainsFunc(e.lanes, func(l *lane) bool { return l.fit.Len() < l.Width() })
}

// WaitsForCard reports whether the task needs a card that is not there.
func (t *Task) WaitsForCard() bool {
	return t.Stage != state.Done && t.lane != nil && t.lane.fit.Len() < t.lane.Width()
}

// WaitingForCards counts a project's tasks that need a card that is not there.
func (e *Engine) WaitingForCards(p *Project) (n int) {
	if !e.MissingCards() {
		return 0
	}
	for _, t := range p.tasks {
		if t.WaitsForCard() {
			n++
		}
	}
	return n
}

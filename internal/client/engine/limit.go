package engine

import (
	"math"
	"slices"
)

// Under a max_concurrent a task needs a device and a place. Left to chance the
// two may never be free together: the lane whose task has just ended has both,
// and so would keep the place for ever.

// places holds how many more of a lane's tasks each limit allows.
type places struct {
	lane         *lane
	project, app int
}

func (p places) left() int { return min(p.project, p.app) }

// heldBy reports whether a running task counts against every limit that is reached.
func (p places) heldBy(t *Task) bool {
	return t.project == p.lane.project && (p.app > 0 || t.Version.App == p.lane.version.App)
}

const unlimited = math.MaxInt32

// limits returns a lane's places when no task runs.
func (l *lane) limits() places {
	config := &l.project.setup.Apps
	p := places{l, unlimited, unlimited}
	if most := config.ProjectMaxConcurrent; most > 0 {
		p.project = most
	}
	if most := config.App(l.version.App).MaxConcurrent; most > 0 {
		p.app = most
	}
	return p
}

func (e *Engine) placesFor(l *lane) places {
	p := l.limits()
	if p.left() == unlimited {
		return p
	}
	for _, o := range e.lanes {
		if o.project == l.project {
			p.project -= o.running + o.reserved
			if o.version.App == l.version.App {
				p.app -= o.running + o.reserved
			}
		}
	}
	return p
}

// sharesLimitWith reports whether two lanes compete for places.
func (l *lane) sharesLimitWith(o *lane) bool {
	if l.project != o.project {
		return false
	}
	config, app := &l.project.setup.Apps, l.version.App
	return config.ProjectMaxConcurrent > 0 || app == o.version.App && config.App(app).MaxConcurrent > 0
}

// needsLastPlace reports whether a lane is more pressed than one that would go
// first, and cannot do without the place that that one would take.
func (e *Engine) needsLastPlace(l, first *lane, now float64) bool {
	pressed := l.urgent && (!first.urgent || l.ready[0].Deadline < first.ready[0].Deadline)
	return pressed && l.sharesLimitWith(first) && e.placesFor(l).left() == 1 && (l.running == 0 || e.atRisk(l, float64(l.running), now))
}

// wouldLosePlace reports whether another lane is waiting for the last place.
func (e *Engine) wouldLosePlace(l *lane) bool {
	return e.placesFor(l).left() == 1 && slices.ContainsFunc(e.lanes, func(o *lane) bool {
		return o != l && len(o.ready) > 0 && (o.cards&^e.pausedCards()).Len() >= o.width() && o.sharesLimitWith(l)
	})
}

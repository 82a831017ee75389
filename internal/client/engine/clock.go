package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// The engine's clock never jumps with the wall clock, so no wait depends on that.
// Only deadlines come from elsewhere. They are held on the engine's clock, by
// each project's Skew, and move when a reply shows that to be wrong.

// Wall returns what the wall clock, as it is set now, reads at an instant.
func (e *Engine) Wall(instant float64) float64 { return instant - e.skew }

// Clock returns the reading to store.
func (e *Engine) Clock(now float64) state.Clock { return state.Clock{At: now, Skew: e.skew} }

// SetSkew notes how far the engine's clock is ahead of the wall clock, and reports whether that is news.
func (e *Engine) SetSkew(skew float64) bool {
	if skew == e.skew {
		return false
	}
	e.doubt(math.Abs(skew - e.skew))
	e.skew, e.reviewAt, e.changes.Host = skew, 0, &e.settings
	return true
}

// doubt notes seconds by which our clock may be wrong.
func (e *Engine) doubt(seconds float64) {
	for _, p := range e.projects {
		p.Unwitnessed += seconds
		e.saveProject(p)
	}
}

// clockTolerance is more than a reply takes to arrive.
const clockTolerance = 10 * minute

// compareClocks takes in the time of a reply. A server's clock can be wrong too,
// so against time that we have measured it is believed only if it is far behind.
func (e *Engine) compareClocks(p *Project, reply *wire.Reply, now float64) {
	ahead := now - p.Skew - cmp.Or(reply.SentAt, e.Wall(now))
	if ahead < day {
		ahead = min(ahead, p.Unwitnessed)
	}
	p.Unwitnessed = 0
	if p.askedTheTime {
		p.askedTheTime = false
		for _, t := range e.tasks {
			if t.project == p && t.NotBefore > now && t.Setback == nil && !t.Started {
				t.NotBefore = 0
			}
		}
		defer e.arrange(now)
	}
	if math.Abs(ahead) < clockTolerance {
		return
	}
	p.Skew += ahead
	for _, t := range e.tasks {
		if t.project == p {
			t.Deadline += ahead
			e.saveTask(t)
		}
	}
	e.reviewAt = 0
}

// surelyLate reports whether a task's deadline has passed, whatever the wall clock did while
// nobody watched. If that is in doubt the project is asked, and the task waits a little for the answer.
func (e *Engine) surelyLate(t *Task, now float64) bool {
	const patience = 5 * minute
	p := t.project
	if now-p.Unwitnessed > t.Deadline {
		return true
	}
	if !p.askedTheTime {
		p.askedTheTime, p.askedAt, p.reportAt = true, now, min(p.reportAt, now)
	}
	if until := p.askedAt + patience; !t.Started && t.NotBefore < until && now < until {
		if t.NotBefore = until; t.Stage == state.Ready && slices.Contains(t.lane.ready, t) {
			t.lane.remove(t)
			e.enqueue(t, now)
		}
	}
	return false
}

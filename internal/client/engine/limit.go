package engine

import (
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/state"
)

// Under a max_concurrent a task needs a device and a place. Left to chance the
// two may never be free together: the lane whose task has just ended has both,
// and so would keep the place for ever.

// placeHeldBy reports whether a running task counts against every limit of the lane that is reached.
func (l *lane) placeHeldBy(t *Task) bool {
	return t.project == l.project && (l.App.Left() > 0 || t.lane.App == l.App)
}

// needsLastPlace reports whether a lane is more pressed than one that would go
// first, and cannot do without the place that that one would take.
func (e *Engine) needsLastPlace(l, first *lane, now float64) bool {
	pressed := l.Urgent && (!first.Urgent || l.Next.Deadline < first.Next.Deadline)
	return pressed && l.SharesLimitWith(&first.Lane) && l.Places() == 1 && (l.Running == 0 || e.queue(l, now).AtRisk(float64(l.Running)))
}

// wouldLosePlace reports whether another lane is waiting for the last place.
func (e *Engine) wouldLosePlace(l *lane) bool {
	return l.Places() == 1 && slices.ContainsFunc(e.lanes, func(o *lane) bool {
		return o != l && o.Waiting && (o.Cards&^e.room.Paused).Len() >= o.Width() && o.SharesLimitWith(&l.Lane)
	})
}

// LimitApp sets the most tasks of an app that a card runs at once; 0 is no limit.
func (e *Engine) LimitApp(p *Project, app, card string, most int, now float64) {
	e.EditProject(p, now, func(s *state.Project) {
		s.CardLimits = slices.DeleteFunc(s.CardLimits, func(l state.CardLimit) bool { return l.App == app && l.Card == card })
		if most > 0 {
			s.CardLimits = append(s.CardLimits, state.CardLimit{App: app, Card: card, Tasks: most})
		}
	})
}

// perCard returns an app's limits as [place.Limit] holds them.
func (e *Engine) perCard(p *Project, app string) (most []int) {
	for _, l := range p.CardLimits {
		for i := range e.cardWithID(l.Card).All {
			if l.App != app {
				continue
			}
			if most == nil {
				most = make([]int, len(e.cards))
			}
			most[i] = l.Tasks
		}
	}
	return most
}

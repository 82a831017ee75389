package engine

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/place"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// What the tuner measures holds for tasks of one version. So a tuned card is let to one version at
// a time, and others start there only while it has nothing to start. Once its turn has run out,
// a version that is ahead in the usual order takes over, and fills the room as the old tasks end.

// tenancy is a version's turn on a card.
type tenancy struct {
	tenant
	until float64 // 0 before its first task has started
	cpus  float64 // that the card's tasks take, also between one's end and the next one's start
}

type tenant struct {
	project *Project
	version wire.VersionID
	alone   bool
}

func (l *lane) tenant() tenant { return tenant{l.project, l.version, l.alone} }

func (e *Engine) tenancy(card int) *tenancy {
	id := e.cards[card].ID
	if e.tenancies[id] == nil {
		e.tenancies[id] = new(tenancy)
	}
	return e.tenancies[id]
}

// let gives the tuned ones of some cards to a lane's version.
func (e *Engine) let(l *lane, cards fetch.CardSet) {
	for card := range (cards & e.tuned).All {
		if held := e.tenancy(card); held.tenant != l.tenant() {
			held.tenant, held.until = l.tenant(), 0
		}
	}
}

// moveIn notes that a task starts on some cards. A turn outlasts several, since a card does less while it changes hands.
func (e *Engine) moveIn(t *Task, on fetch.CardSet, now float64) {
	const tasks = 2.5
	e.let(t.lane, on)
	for card := range (on & e.tuned).All {
		held := e.tenancy(card)
		held.until = cmp.Or(held.until, now+max(e.cfg.Prefs.SchedulingMinutes*minute, tasks*t.estimate()))
	}
}

// queueFor has a lane that found no room take over the cards that are not kept from it.
func (e *Engine) queueFor(l *lane) {
	if (l.obstacle == NoCard || l.obstacle == NoVideoMemory) && l.Width() == 1 {
		for card := range (l.Cards &^ l.Spare &^ l.Kept).All {
			if e.room.Cards[card].Holds(&l.Lane) {
				e.let(l, 1<<card)
			}
		}
	}
}

// keptFrom returns the cards that a lane must leave to their tenants.
func (e *Engine) keptFrom(l *lane, used *place.Load, now float64) (kept fetch.CardSet) {
	for card := range (l.Cards & e.tuned).All {
		held := e.tenancy(card)
		// A task that is to run alone tells whether a failure counts, so it does not wait for a turn.
		inTurn := (held.until == 0 || now < held.until) && !l.Urgent && !l.alone
		wants := func(o *lane) bool {
			return o.tenant() == held.tenant && o.Waiting && o.Width() == 1 && (o.Cards &^ o.Spare).Has(card) && o.Places() > 0 &&
				e.room.Cards[card].Holds(&o.Lane) && used.MemoryFor(o.Next.Memory) > 0 && !e.awaitsMemory(o.ready[0]) && (inTurn || e.room.Before(&o.Lane, &l.Lane))
		}
		if held.tenant != l.tenant() && !l.ready[0].claims && slices.ContainsFunc(e.lanes, wants) {
			kept |= 1 << card
		}
	}
	return kept
}

// reservedCPUs returns those that are set aside for the tasks on tuned cards.
func (e *Engine) reservedCPUs() (cpus float64) {
	for _, t := range e.running {
		if t.run.on&e.tuned != 0 {
			cpus += t.lane.CPUsOn(t.run.on)
		}
	}
	return cpus
}

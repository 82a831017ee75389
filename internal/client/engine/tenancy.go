package engine

import (
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/place"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// What the tuner measures holds for tasks of one version. So a tuned card is let to one version
// at a time, for a scheduling period, and others take only the room that it cannot fill. After
// that, a version that is ahead in the usual order gets the card once its tasks have ended.

// tenancy is a version's turn on a card.
type tenancy struct {
	tenant
	since float64
	cpus  float64 // that the card's tasks take, also between one's end and the next one's start
}

type tenant struct {
	project *Project
	version wire.VersionID
	alone   bool
}

func (l *lane) tenant() tenant { return tenant{l.project, l.version, l.alone} }

// cutsIn reports whether the lane need not wait for a turn to run out. A task that is to run alone tells whether a failure counts.
func (l *lane) cutsIn() bool { return l.Urgent || l.alone }

func (e *Engine) tenancy(card int) *tenancy {
	id := e.cards[card].ID
	if e.tenancies[id] == nil {
		e.tenancies[id] = new(tenancy)
	}
	return e.tenancies[id]
}

func (e *Engine) runOut(held *tenancy, now float64) bool {
	return now-held.since >= e.cfg.Prefs.SchedulingMinutes*minute
}

// moveIn begins the turn of a lane that starts a task on cards that their tenant has left.
func (e *Engine) moveIn(l *lane, on fetch.CardSet, now float64) {
	for card := range (on & e.tuned).All {
		held := e.tenancy(card)
		if held.tenant != l.tenant() && !slices.ContainsFunc(e.runningOn(card), func(t *Task) bool { return t.lane.tenant() == held.tenant }) {
			held.tenant, held.since = l.tenant(), now
		}
	}
}

// keptFrom returns the cards that a lane must leave to others: those that
// are being vacated, and those that a tenant among the waiting lanes can fill.
func (e *Engine) keptFrom(l *lane, vacating fetch.CardSet, waiting []*lane, used *place.Load, now float64) fetch.CardSet {
	if l.ready[0].claims {
		return 0
	}
	kept := vacating
	for card := range (l.Cards & e.tuned).All {
		held := e.tenancy(card)
		if l.cutsIn() || held.tenant == l.tenant() || e.runOut(held, now) && used.FreePart(card) > 1-place.Tolerance {
			continue
		}
		if slices.ContainsFunc(waiting, func(o *lane) bool {
			return o.tenant() == held.tenant && (o.Cards &^ o.Spare).Has(card) && o.Places() > 0 && used.MemoryFor(o.Next.Memory) > 0 && used.Admits(&o.Lane, card)
		}) {
			kept |= 1 << card
		}
	}
	return kept
}

// vacatedFor returns the cards on which nothing more is to start, so that a lane that was passed over gets its turn.
func (e *Engine) vacatedFor(l *lane, now float64) (cards fetch.CardSet) {
	if l.obstacle != NoCard || l.Width() != 1 {
		return 0
	}
	for card := range (l.Cards &^ l.Spare & e.tuned).All {
		if held := e.tenancy(card); held.tenant != l.tenant() && (l.cutsIn() || e.runOut(held, now)) {
			cards |= 1 << card
		}
	}
	return cards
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

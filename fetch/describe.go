package fetch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Telling cards apart costs requests, count under a limit per GPU, and freedom in
// placing. So each card is asked for with the description that most cards share,
// unless a better one has earned it something. A plan class sets minimums, so what
// came for a description is on offer to every card that meets it.

// offer is a version that a project has sent.
type offer struct {
	*Version
	app, planClass string
	reach          CardSet // the cards that it is known to be meant for
	at             float64 // when it last came
}

func (d *devicePlanner) classWithID(r wire.Resource, id string) int {
	return slices.IndexFunc(d.s.Classes, func(c Class) bool { return c.Resource == r && c.ID == id })
}

// narrowest returns the class that counts some cards and the fewest others, or None.
func (d *devicePlanner) narrowest(cards CardSet) int {
	best := None
	for i, c := range d.s.Classes {
		if cards&^c.Counted == 0 && (best == None || c.Counted.Len() < d.s.Classes[best].Counted.Len()) {
			best = i
		}
	}
	return best
}

// broadest returns the class that counts a card and the most others of a set.
func (d *devicePlanner) broadest(card int, within CardSet) int {
	best := d.narrowest(1 << card)
	for i, c := range d.s.Classes {
		if c.Counted.Has(card) && c.Counted&^within == 0 && c.Counted.Len() > d.s.Classes[best].Counted.Len() {
			best = i
		}
	}
	return best
}

func (d *devicePlanner) offersOf(p *Project, r wire.Resource) (offers []offer) {
	// Going back in time: what has been served since, and which classes have been refused since.
	var servedTo []CardSet
	refused := make([]bool, len(d.s.Classes))
	asked := make([]bool, len(d.s.Classes))
	for k := len(p.History.Exchanges) - 1; k >= 0; k-- {
		x := &p.History.Exchanges[k]
		a := x.answerFor(r)
		class := d.classWithID(r, a.Class)
		if a == &noAnswer || class == None || p.refusal(r, a.Class).Code == Failing {
			continue
		}
		counted := d.s.Classes[class].Counted
		if !asked[class] && a.Only == "" {
			asked[class], refused[class] = true, len(a.Got) == 0 && !x.Limit
		}
		// A class that now gets nothing, while a better one gets work, has lost what it had.
		if len(a.Got) == 0 || refused[class] && slices.ContainsFunc(servedTo, func(o CardSet) bool { return o != counted && o&^counted == 0 }) {
			continue
		}
		servedTo = append(servedTo, counted)
		for _, got := range a.Got {
			i := slices.IndexFunc(offers, func(o offer) bool { return o.app == got.App && o.planClass == got.PlanClass })
			if i < 0 {
				i, offers = len(offers), append(offers, offer{p.version(got.App, got.PlanClass), got.App, got.PlanClass, 0, x.At})
			}
			offers[i].reach |= counted
		}
	}
	for i := range offers {
		// What two descriptions pass, so does that which they have in common.
		if class := d.narrowest(offers[i].reach); class != None {
			offers[i].reach = d.s.Classes[class].Counted
		}
	}
	return offers
}

// outrun reports whether a faster version of the same app is on offer for a card.
func outrun(offers []offer, v *Version, card int) bool {
	return slices.ContainsFunc(offers, func(o offer) bool { return o.reach.Has(card) && o.Outruns(v, card) })
}

// classFor returns the broadest class that gets all that is worth having on a card.
// If nothing is, and a broad one gets nothing at all, it is that which brings the failing versions.
func (d *devicePlanner) classFor(p *Project, offers []offer, card int) int {
	good, all, anyGood := ^CardSet(0), ^CardSet(0), false
	for _, o := range offers {
		if !o.reach.Has(card) {
			continue
		}
		if all &= o.reach; !o.Barred.Has(card) && !outrun(offers, o.Version, card) {
			good, anyGood = good&o.reach, true
		}
	}
	class := d.broadest(card, good)
	if c := &d.s.Classes[class]; anyGood || all == good || p.History.pastOf(way{c.Resource, c.ID, ""}, d.s.Now).emptySince == 0 {
		return class
	}
	return d.broadest(card, all)
}

// appendCardLanes adds a lane for each set of a vendor's cards that a project is asked for together.
func (d *devicePlanner) appendCardLanes(lanes []lane, project int, r wire.Resource) []lane {
	var cards CardSet
	for _, c := range d.s.Classes {
		if c.Resource == r {
			cards |= c.Own
		}
	}
	if cards == 0 {
		return lanes
	}
	p, first := &d.s.Projects[project], len(lanes)
	offers := d.offersOf(p, r)
	for card := range cards.All {
		class := d.classFor(p, offers, card)
		i := slices.IndexFunc(lanes[first:], func(l lane) bool { return l.Class == class })
		if i < 0 {
			i, lanes = len(lanes)-first, append(lanes, lane{Ask: Ask{Project: project, Resource: r, Class: class}, offers: offers})
		}
		lanes[first+i].Cards |= 1 << card
	}
	slices.SortFunc(lanes[first:], func(a, b lane) int { return a.Class - b.Class })
	for i, n := first, len(lanes); i < n; i++ {
		l := &lanes[i]
		switch spoiled := l.Cards & d.spoiled(p, way{r, d.s.Classes[l.Class].ID, ""}); spoiled {
		case 0:
		case l.Cards:
			d.fallBack(l)
		default:
			rest := *l
			rest.Cards, l.Cards = spoiled, l.Cards&^spoiled
			d.fallBack(&rest)
			lanes = append(lanes, rest)
		}
	}
	return lanes
}

// current yields the version of each app that last came in a way, and when.
func current(p *Project, w way) func(func(*Version, float64) bool) {
	return func(yield func(*Version, float64) bool) {
		apps := make([]string, 0, 8)
		for k := len(p.History.Exchanges) - 1; k >= 0; k-- {
			x := &p.History.Exchanges[k]
			a := x.answerTo(w)
			for i := 0; a != nil && i < len(a.Got); i++ {
				if got := &a.Got[i]; !slices.Contains(apps, got.App) {
					if apps = append(apps, got.App); !yield(p.version(got.App, got.PlanClass), x.At) {
						return
					}
				}
			}
		}
	}
}

// spoiled returns the cards that all that a way brings is barred from.
func (d *devicePlanner) spoiled(p *Project, w way) CardSet {
	cards, found := ^CardSet(0), false
	if slices.ContainsFunc(p.Versions, func(v Version) bool { return v.Barred != 0 }) {
		for v := range current(p, w) {
			cards, found = cards&v.Barred, true
		}
	}
	if !found {
		return 0
	}
	return cards
}

// barred returns the cards that all of an app's versions are barred from.
func (l *lane) barred(app string) CardSet {
	cards, found := ^CardSet(0), false
	for _, o := range l.offers {
		if o.app == app {
			cards, found = cards&(o.Barred|^o.reach), found || o.Barred != 0
		}
	}
	if !found {
		return 0
	}
	return cards
}

// fallBack finds another way for cards whose class brings only versions that fail
// on them. The server would go on sending those, so it is told of one API alone.
// Failing that, one task is tried now and then, unless other cards are trying them anyway.
func (d *devicePlanner) fallBack(l *lane) {
	p, class := &d.s.Projects[l.Project], &d.s.Classes[l.Class]
	whole := way{l.Resource, class.ID, ""}
	untried, apis := API(""), [...]API{OpenCL, Native}
	for v := range current(p, whole) {
		if strings.Contains(v.PlanClass, "opencl") {
			apis = [...]API{Native, OpenCL}
		}
	}
	for _, only := range apis {
		w := way{l.Resource, class.ID, only}
		switch past := p.History.pastOf(w, d.s.Now); {
		case !class.TwoAPIs:
		case past.served != nil && (past.emptySince == 0 || past.askedAt-past.servedAt < day) && l.Cards&^d.spoiled(p, w) != 0:
			l.Only = only
			return
		case past.last == nil || d.s.Now-past.askedAt > memory:
			untried = cmp.Or(untried, only)
		}
	}
	if untried != "" {
		l.Only, l.most = untried, oneTask
		return
	}
	l.sparing = Reason{Code: Failing}
	for v := range current(p, whole) {
		if class.Counted&d.active&^v.Barred != 0 {
			l.Reason = Reason{Code: Failing, Until: v.BarredUntil}
		}
	}
}

// reserve keeps the look-ahead from filling a card with a lesser class's version while it can have its own.
func (d *devicePlanner) reserve(lanes []lane) {
	for i := range lanes {
		l := &lanes[i]
		for _, lesser := range l.offers {
			earned := func(o offer) bool {
				return o.app == lesser.app && o.reach == d.s.Classes[l.Class].Counted && o.reach != lesser.reach && o.reach&^lesser.reach == 0
			}
			// If the lane is sent the lesser version too, asking for more would only pile that up.
			if slices.ContainsFunc(l.offers, earned) && !l.lastGot(&lesser) && d.expectsWork(l) {
				d.reserved = append(d.reserved, reservation{l.Project, lesser.app, lesser.planClass, l.cards})
			}
		}
	}
}

// lastGot reports whether a version was among the last tasks that the lane was sent.
func (l *lane) lastGot(o *offer) bool {
	return l.past.served != nil && slices.ContainsFunc(l.past.served.Got, func(got Delivery) bool { return got.App == o.app && got.PlanClass == o.planClass })
}

package fetch

import "slices"

// While the usual description gets nothing, a better one's last success counts for droughtPeriod.
const droughtPeriod = 2 * hour

// trialPeriod returns how long a trial that earned nothing is believed: a day, or 200 request
// delays. But a server picks among versions partly by chance, so the first trials are repeated at
// three times the age of the history, unless each would have to wait for a limit's places.
func (d *devicePlanner) trialPeriod(p *Project, l *lane) float64 {
	h := &p.History
	period := max(day, 200*h.Delay)
	if h.Since == 0 || l.ownLimit() > 0 {
		return period
	}
	return within((d.s.Now-h.Since)*2/3, max(10*h.Delay, firstPause), period)
}

// withTrials gives a lane of its own to the cards whose exact description is due
// for a trial, and then closes the lanes whose classes may not be asked with.
func (d *devicePlanner) withTrials(lanes []lane) []lane {
	p := &d.s.Projects[lanes[0].Project]
	for i := 1; i < len(lanes); i++ {
		l := &lanes[i]
		if !l.open || l.Only != "" || l.sparing.Code == Failing {
			continue
		}
		class := d.dueTrial(p, l)
		if class == None {
			continue
		}
		if d.read(l); !d.affordsTrial(p, l, class) {
			continue
		}
		trial, counted := *l, d.s.Classes[class].Counted
		trial.Class, trial.Cards, trial.cards = class, l.Cards&counted, l.cards&counted
		if d.recall(&trial); trial.past.last != nil {
			// It takes the lane's turn, and so waits as the lane would.
			trial.past.until, trial.past.askedAt, trial.past.servedAt, trial.past.served = l.past.until, l.past.askedAt, l.past.servedAt, l.past.served
			trial.past.futile, trial.limits = l.past.futile, nil
		}
		trial.trial, trial.most = d.s.Wary, 0
		if l.Cards, l.cards = l.Cards&^counted, l.cards&^counted; l.cards == 0 {
			*l = trial
		} else {
			lanes = slices.Insert(lanes, i, trial)
			i++
		}
	}
	for i := range lanes {
		l := &lanes[i]
		if refusal := p.refusal(l.Resource, l.classID); l.open && refusal.Code != "" {
			l.open, l.Reason = false, refusal
			d.wake.at(refusal.Until)
		}
	}
	return lanes
}

// dueTrial returns the better class that has waited longest to be tried for some of a lane's cards, or None.
func (d *devicePlanner) dueTrial(p *Project, l *lane) int {
	held := p.refusal(l.Resource, l.classID).Code != ""
	if l.past.last == nil && !held && slices.ContainsFunc(p.History.Exchanges, func(x Exchange) bool { return x.answerFor(l.Resource) != &noAnswer }) {
		return None // a better class goes first only when nothing at all is known
	}
	drought := l.past.emptySince > 0 && l.limits == nil
	since := d.s.Now - d.trialPeriod(p, l)
	switch {
	case drought:
		since = d.s.Now - droughtPeriod
	case l.getsSlower(p):
		since = l.past.servedAt
	}
	best, bestAt, polledAt := None, 0.0, l.past.askedAt
	for class, c := range d.s.Classes {
		if class == l.Class || c.Counted&^d.s.Classes[l.Class].Counted != 0 || !d.worthTrying(l, class) || p.refusal(l.Resource, c.ID).Code != "" {
			continue
		}
		w := way{l.Resource, c.ID, ""}
		past := p.History.pastOf(w, d.s.Now)
		if drought && past.emptySince > 0 {
			polledAt = max(polledAt, past.askedAt)
		}
		tried := past.last != nil && (drought && past.askedAt >= l.past.askedAt || !drought && past.askedAt > since)
		if tried && past.emptySince > 0 && past.last.Limit {
			// That showed nothing if the limit had no room for its count, and now there is some.
			room := d.placesFor(p, class)
			tried = scopeOf(l.Resource).count(past.last.Held) < room || d.held(l.Project, scopeOf(l.Resource)) >= room
		}
		if !tried && !d.earnedNothing(p, l, c.Counted, since) && l.cards&c.Counted&^d.spoiled(p, w) != 0 && (best == None || past.askedAt < bestAt) {
			best, bestAt = class, past.askedAt
		}
	}
	if l.past.until > 0 && l.past.last != nil {
		l.past.askedAt = polledAt
		l.past.until = l.past.backoffFrom(l.past.emptySince)
	}
	return best
}

// worthTrying reports whether a class says all that is true of one of a lane's cards,
// or all that the card has in common with those that are sent some other version.
func (d *devicePlanner) worthTrying(l *lane, class int) bool {
	for card := range (l.cards & d.s.Classes[class].Counted).All {
		joins := func(o offer) bool { return !o.reach.Has(card) && d.narrowest(o.reach|1<<card) == class }
		if d.narrowest(1<<card) == class || slices.ContainsFunc(l.offers, joins) {
			return true
		}
	}
	return false
}

// earnedNothing reports whether a class at least as good as that of some cards has lately been served, and yet left them in the lane.
func (d *devicePlanner) earnedNothing(p *Project, l *lane, cards CardSet, since float64) bool {
	for i := range p.History.Exchanges {
		x := &p.History.Exchanges[i]
		if a := x.answerFor(l.Resource); x.At > since && len(a.Got) > 0 {
			if class := d.classWithID(l.Resource, a.Class); class != None && d.s.Classes[class].Counted&^cards == 0 && d.s.Classes[class].Counted&l.Cards != 0 {
				return true
			}
		}
	}
	return false
}

// placesFor returns what a limit per GPU would allow a class, going by those that have met it, or 0.
func (d *devicePlanner) placesFor(p *Project, class int) (tasks int) {
	want := &d.s.Classes[class]
	for _, c := range d.s.Classes {
		if w := (way{c.Resource, c.ID, ""}); c.Resource == want.Resource && p.History.pastOf(w, d.s.Now).served != nil {
			tasks = max(tasks, p.History.ownLimit(w).tasks*want.Counted.Len()/c.Counted.Len())
		}
	}
	return tasks
}

// affordsTrial reports whether a trial now would tell something and leave no card
// idle. A limit per GPU is lower for the trial's count, so a lane at its limit first lets its queue run down.
func (d *devicePlanner) affordsTrial(p *Project, l *lane, class int) bool {
	delay := p.History.Delay
	if longDelay(p) && l.dry < 2*delay && (l.past.emptySince == 0 || l.limits != nil) {
		return false
	}
	room := d.placesFor(p, class)
	if level := max(fetchTime, 3*delay); l.ownLimit() > 0 && d.held(l.Project, scopeOf(l.Resource)) >= room && l.dry > level && d.why != Forced {
		l.open = false
		l.refuse(Reason{Code: LeavesRoom, Max: room})
		d.wake.at(d.reaches(l, level))
		return false
	}
	return true
}

// getsSlower reports whether the lane was last sent a version that a better description would tell against.
// The fewer results a server has of a version, the more it rates it by the card described.
func (l *lane) getsSlower(p *Project) bool {
	for i := 0; l.past.served != nil && i < len(l.past.served.Got); i++ {
		got := p.version(l.past.served.Got[i].App, l.past.served.Got[i].PlanClass)
		for card := range l.cards.All {
			if slices.ContainsFunc(l.offers, func(o offer) bool { return o.reach.Has(card) && o.Outruns(got, card) && o.Finished < got.Finished }) {
				return true
			}
		}
	}
	return false
}

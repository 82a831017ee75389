package fetch

import (
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// lane is the CPU, or some cards that one project is asked for under one class.
type lane struct {
	Ask
	past  past
	cards CardSet // those of Ask.Cards that the settings leave to the project
	// offers are the versions that the project has sent for the resource.
	offers []offer
	// limits are those on tasks in progress that its last exchange ended at.
	limits         []limit
	grain, devices float64
	low, high      float64 // the levels of its buffer
	// most, unless 0, is all that the project may have queued for each device, as it is not trusted with more.
	most  float64
	trial bool
	// stretch is the seconds that the server counts for one of the lane's.
	stretch float64
	open    bool // no setting rules it out
	// due is set when the lane's need is enough to cause a request.
	due bool
	// partial is set when the project can fill only a part of the room.
	partial bool
	// follows is set when another lane finds out for it when there is work again.
	follows bool
	// sparing, if set, is why it is asked only at the last moment.
	sparing Reason
	room
}

// room is the gauges of a lane's pools, added up.
type room struct {
	dry, shortfall    float64
	idleNow, idleSoon float64
	idleLow           float64
	capped            bool
}

// pools yields the pools of a lane.
func (d *devicePlanner) pools(l *lane) func(func(int) bool) {
	return func(yield func(int) bool) {
		if l.Class == None {
			yield(d.cpuPool)
		} else {
			l.cards.All(yield)
		}
	}
}

// openLanes returns a project's lanes, and sets up their gauges.
func (d *devicePlanner) openLanes(project int) []lane {
	lanes := append(make([]lane, 0, 4), lane{Ask: Ask{Project: project, Resource: wire.CPU, Class: None}})
	for _, r := range wire.GPUs() {
		lanes = d.appendCardLanes(lanes, project, r)
	}
	for i := range lanes {
		d.recall(&lanes[i])
		d.open(&lanes[i])
	}
	d.reserve(lanes)
	return lanes
}

// recall brings to mind what came of asking in the lane's way.
func (d *devicePlanner) recall(l *lane) {
	if l.Class != None {
		l.classID = d.s.Classes[l.Class].ID
	}
	h := &d.s.Projects[l.Project].History
	l.past = h.pastOf(l.way(), d.s.Now)
	l.limits = h.limitsMet(l.way(), l.past.last)
}

// open finds the devices of a lane that settings leave to the project.
func (d *devicePlanner) open(l *lane) {
	p := &d.s.Projects[l.Project]
	own, paused := d.s.CPUs, d.s.CPUPaused
	if l.Class != None {
		own, paused = l.Cards.Len(), l.Cards&d.active == 0
		l.cards = l.Cards & d.active &^ barredCards(p, l.Resource)
	}
	l.availability = d.s.Availability.of(l.Resource)
	noApps := slices.Contains(p.History.NoApps, l.Resource) && d.why != Forced && d.s.Now < p.History.NoAppsAt+day
	switch refusal := p.refusal(l.Resource, ""); {
	case refusal.Code != "":
		l.Reason = refusal
		d.wake.at(refusal.Until)
	case l.Reason.Code != "":
		d.wake.at(l.Reason.Until)
	case paused:
		l.Reason = Reason{Code: Paused, Count: own}
	case l.Class != None && l.cards == 0:
		l.Reason = Reason{Code: Excluded, Count: own}
	case p.OwnApps && !p.hasVersion(l.Resource):
		l.Reason = Reason{Code: NoApps}
	case noApps:
		l.Reason = Reason{Code: NoApps}
		d.wake.at(p.History.NoAppsAt + day)
	default:
		l.open, l.grain = true, grain(p, l.Resource)
	}
	if !l.open {
		return
	}
	d.setLevels(p, l)
	for pool := range d.pools(l) {
		g := &d.gaugesOf(l.Project)[pool]
		g.grain, g.low, g.high = l.grain, l.low, l.high
		// One refusal may be chance, but only where there has been work before.
		g.reserves = d.why == Forced || l.past.emptySince == l.past.askedAt && l.past.served != nil || l.past.emptySince == 0 || l.limits != nil
		if d.projects[l.Project].limited {
			g.apps = limitedApps(p, l.Resource, pool)
		}
	}
}

// candidates yields the apps whose tasks a request for a resource may bring:
// those known to run on it or, failing that, any.
func candidates(p *Project, r wire.Resource) func(func(int, *App) bool) {
	return func(yield func(int, *App) bool) {
		known := p.hasVersion(r)
		for i := range p.Apps {
			if a := &p.Apps[i]; (!known || len(a.Versions) == 0 || a.runsOn(r)) && !yield(i, a) {
				return
			}
		}
	}
}

// soleApp reports whether a request for a resource can bring only one app, as far as is known.
func soleApp(p *Project, r wire.Resource) bool {
	n := 0
	for range candidates(p, r) {
		n++
	}
	return n == 1 && p.hasVersion(r)
}

// barredCards returns the cards that none of a project's apps may use.
func barredCards(p *Project, r wire.Resource) CardSet {
	if len(p.Apps) == 0 {
		return p.Excluded
	}
	barred := ^CardSet(0)
	for _, a := range candidates(p, r) {
		barred &= a.Excluded
	}
	return barred | p.Excluded
}

// limitedApps marks the apps that may use a pool, or none if one of them has no limit.
func limitedApps(p *Project, r wire.Resource, pool int) (apps uint64) {
	if !p.hasVersion(r) && p.hasVersions() {
		return 0 // its work may be for an app that has not been met
	}
	for i, a := range candidates(p, r) {
		switch {
		case r != wire.CPU && a.Excluded.Has(pool):
		case a.MaxConcurrent == 0 || i >= 64, len(a.Versions) > 0 && !a.runsOn(r):
			// An app that has come only for other resources must not keep this one from ever asking.
			return 0
		default:
			apps |= 1 << i
		}
	}
	return apps
}

// grain returns the least that one of the project's tasks takes of a pool.
func grain(p *Project, r wire.Resource) float64 {
	least := 0.0
	for _, a := range p.Apps {
		for _, u := range a.Versions {
			if n := u.instances(); u.Resource == r && n > 0 && (least == 0 || n < least) {
				least = n
			}
		}
	}
	if least == 0 || r != wire.CPU && least > 1 {
		return 1
	}
	return within(least, minUsage, maxUsage)
}

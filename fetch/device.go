package fetch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// forecastFloor is the least wait that the device policy bases on a forecast.
const forecastFloor = 10

// idleBackoff is the longest that a backoff keeps a device empty.
const idleBackoff = hour

// devicePlanner goes through the projects by priority, and gives each the idle
// time that it can fill and that no better one has claimed.
type devicePlanner struct {
	*deviceRules
	why    Occasion
	wake   wakeup
	lanes  []lane  // by project, then the CPU and each class
	claims []claim // by pool
	out    Decision
}

// lane is the CPU or a class, as one project sees it.
type lane struct {
	*Ask
	history Lane
	cards   CardSet // that it is asked for; none for the CPU
	grain   float64
	open    bool // no setting rules it out
	// due is set when the lane's need is enough to cause a request.
	due bool
	// partial is set when the project can fill only a part of the room.
	partial bool
	room
}

// room is the gauges of a lane's pools, added up.
type room struct {
	dry, shortfall    float64
	idleNow, idleSoon float64
	capped            bool
}

// claim is what projects of better priority have taken of a pool.
type claim struct {
	by                 int
	whole              bool
	preferred          bool // by will supply the pool when it runs low
	seconds, instances float64
}

func planDevice(s *Snapshot, only int, why Occasion) Decision {
	d := devicePlanner{deviceRules: newDeviceRules(s), why: why, wake: newWakeup(s.Now)}
	defer d.release()
	d.claims = make([]claim, len(d.free))
	order := d.byPriority()
	if why == Named || why == Forced {
		order = []int{only}
	}
	n := 1 + len(s.Classes)
	d.out.Asks, d.lanes = make([]Ask, n*len(order)), make([]lane, n*len(order))
	for k, p := range order {
		for c := range n {
			d.lanes[k*n+c].Ask = &d.out.Asks[k*n+c]
			d.openLane(&d.lanes[k*n+c], p, c-1)
		}
		if s.Projects[p].InFlight && p != only {
			d.claimUnanswered(p, d.lanes[k*n:][:n])
		}
	}
	d.run()
	for k, p := range order {
		before := len(d.out.Requests)
		d.planProject(p, d.lanes[k*n:][:n], p == only)
		if p == only {
			d.out.Requests, d.out.Asks = d.out.Requests[before:], d.out.Asks[k*n:][:n]
			break
		}
	}
	d.out.Next = d.wake.next
	return d.out
}

// byPriority puts first the project that has had least for its share, counting
// its queue as done. Backups come last.
func (d *devicePlanner) byPriority() []int {
	projects := d.s.Projects
	order := make([]int, len(projects))
	for i := range order {
		order[i] = i
	}
	rank := func(i int) (backup, had float64) {
		had = RecentWork(projects[i].RecentWork, d.projects[i].flop, 0)
		if projects[i].Share <= 0 {
			return 1, had
		}
		return 0, had / projects[i].Share
	}
	slices.SortFunc(order, func(a, b int) int {
		backupA, hadA := rank(a)
		backupB, hadB := rank(b)
		return cmp.Or(cmp.Compare(backupA, backupB), cmp.Compare(hadA, hadB),
			cmp.Compare(projects[b].Share, projects[a].Share), strings.Compare(projects[a].URL, projects[b].URL))
	})
	return order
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

// openLane finds the devices of a lane that settings leave to the project, and
// sets up their gauges.
func (d *devicePlanner) openLane(l *lane, project, class int) {
	p := &d.s.Projects[project]
	*l.Ask = Ask{Project: project, Resource: wire.CPU, Class: class}
	own, paused := d.s.CPUs, d.s.CPUPaused
	if class != None {
		c := &d.s.Classes[class]
		l.Resource, l.classID = c.Resource, c.ID
		own, paused = c.Own.Len(), c.Own&d.active == 0
		l.cards = c.Own & d.active &^ barredCards(p, c.Resource)
	}
	l.availability = d.s.Availability.of(l.Resource)
	l.history = p.History.lane(l.Resource, l.classID)
	noApps := slices.Contains(p.History.NoApps, l.Resource) && d.why != Forced && d.s.Now < p.History.NoAppsAt+day
	switch {
	case slices.Contains(p.Refused, l.Resource), class != None && slices.Contains(p.RefusedClasses, l.classID):
		l.Reason = Reason{Code: Refused}
	case paused:
		l.Reason = Reason{Code: Paused, Count: own}
	case class != None && l.cards == 0:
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
	for pool := range d.pools(l) {
		g := &d.gaugesOf(project)[pool]
		g.grain, g.reserves = l.grain, d.why == Forced || l.history.Backoff.Interval <= firstBackoff
		if d.projects[project].limited {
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
	for i, a := range candidates(p, r) {
		switch {
		case r != wire.CPU && a.Excluded.Has(pool):
		case a.MaxConcurrent == 0 || i >= 64:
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
	return least
}

// barReason says why a project wants no work at all, if so.
func (d *devicePlanner) barReason(p *Project) Reason {
	switch limit := uploadLimit(d.s); {
	case p.Suspended:
		return Reason{Code: Suspended}
	case p.NoNewWork:
		return Reason{Code: NoNewWork}
	case p.DownloadStalled:
		return Reason{Code: DownloadStalled}
	case p.Uploading > limit:
		return Reason{Code: TooManyUploads, Count: p.Uploading, Max: limit}
	}
	return Reason{}
}

func (d *devicePlanner) planProject(project int, lanes []lane, named bool) {
	p := &d.s.Projects[project]
	anyway := named && d.why != Named
	for i := range lanes {
		d.read(&lanes[i])
	}
	bar, wait, trimmed := d.barReason(p), waitReason(p, d.s.Now), false
	switch {
	case bar.Code != "":
		refuseAll(lanes, bar)
	case p.NonCPUIntensive:
		d.keepOne(lanes)
	case !p.InFlight && d.recoverLost(p, lanes):
	default:
		d.size(p, lanes)
		trimmed = d.steer(p, lanes)
	}
	due := slices.ContainsFunc(lanes, func(l lane) bool { return l.due })
	if wait.Code != "" && !anyway {
		d.await(lanes, wait, due)
		return
	}
	first := len(d.out.Requests)
	for more := due || named; more; {
		r := d.request(lanes)
		r.held, r.trimmed = d.projects[project].tasks+p.Uploading, trimmed
		if anyway || r.WantsWork() {
			d.out.Requests = append(d.out.Requests, r)
		}
		more = !anyway && slices.ContainsFunc(lanes, func(l lane) bool { return l.due })
	}
	d.closeLanes(lanes, d.out.Requests[first:])
}

func (l *lane) refuse(r Reason) {
	r.Busy, r.Beyond = l.Reason.Busy, l.Reason.Beyond
	l.Reason, l.Demand, l.due = r, wire.Demand{}, false
}

func refuseAll(lanes []lane, r Reason) {
	for i := range lanes {
		lanes[i].refuse(r)
	}
}

// await holds a project's needs over until it may be contacted. It keeps its
// claim on devices that will not run dry meanwhile, lest a delay of seconds
// hand its share to another project.
func (d *devicePlanner) await(lanes []lane, wait Reason, due bool) {
	if due {
		d.wake.at(wait.Until)
	}
	for i := range lanes {
		l := &lanes[i]
		if l.Seconds == 0 && (l.Reason.Code != Outranked || l.Reason.Rival != l.Project) {
			continue
		}
		left := wait.Until - d.s.Now
		if wait.Code == InFlight {
			left = fetchTime
		}
		if wait.Code != Unreachable && left < min(l.dry/2, hour) {
			d.claim(l, l.due)
		}
		l.refuse(wait)
	}
}

// request takes the hungriest class of each vendor into a request.
func (d *devicePlanner) request(lanes []lane) Request {
	r := Request{Project: lanes[0].Project, Asks: make([]Ask, 0, len(lanes))}
	for _, res := range wire.Resources() {
		var best *lane
		for i := range lanes {
			if l := &lanes[i]; l.Resource == res && (best == nil || l.hungrier(best)) {
				best = l
			}
		}
		if best == nil {
			continue
		}
		ask := *best.Ask
		if !best.open {
			ask.Demand = wire.Demand{} // it went in an earlier request
		} else if ask.Seconds > 0 {
			d.claim(best, true)
			best.open, best.due = false, false
		}
		r.Asks = append(r.Asks, ask)
		r.WorkSeconds = max(r.WorkSeconds, ask.Seconds)
	}
	return r
}

func (l *lane) hungrier(other *lane) bool {
	wants, otherWants := l.open && l.Seconds > 0, other.open && other.Seconds > 0
	switch {
	case wants != otherWants:
		return wants
	case l.due != other.due:
		return l.due
	}
	return wants && l.dry < other.dry
}

// closeLanes withdraws the top-ups that found no request to ride on.
func (d *devicePlanner) closeLanes(lanes []lane, made []Request) {
	for i := range lanes {
		l := &lanes[i]
		switch {
		case !l.open || l.Seconds == 0:
		case l.backedOff:
			l.refuse(l.backoffReason(d.backoffEnd(l)))
		case len(made) > 0:
			l.refuse(Reason{Code: OtherClass})
		default:
			d.claim(l, false)
			l.refuse(Reason{Code: BufferFull, Bound: d.s.Buffer.Low()})
		}
	}
}

// claim keeps a lane's pools from projects of worse priority: from all their
// requests if it is firm, and otherwise only from their top-ups.
func (d *devicePlanner) claim(l *lane, firm bool) {
	if l.backedOff {
		return
	}
	for pool := range d.pools(l) {
		c := &d.claims[pool]
		if !c.whole {
			c.by, c.preferred = l.Project, true
		}
		if firm {
			n := float64(max(l.cards.Len(), 1))
			c.whole = c.whole || !l.partial
			c.seconds, c.instances = c.seconds+l.Seconds/n, c.instances+l.Instances/n
		}
	}
}

// claimUnanswered keeps other projects from being asked for what is on its way.
func (d *devicePlanner) claimUnanswered(project int, lanes []lane) {
	for i := range lanes {
		if lanes[i].unanswered(&d.s.Projects[project]) != nil {
			d.claim(&lanes[i], true)
		}
	}
}

// keepOne asks a project that is not CPU-intensive for a task when it has none.
func (d *devicePlanner) keepOne(lanes []lane) {
	l := &lanes[0]
	refuseAll(lanes[1:], Reason{Code: NoApps})
	switch until := d.backoffEnd(l); {
	case !l.open:
	case d.projects[l.Project].tasks+d.s.Projects[l.Project].Uploading > 0:
		l.refuse(Reason{Code: HasOne})
	case until > d.s.Now:
		l.refuse(l.backoffReason(until))
		d.wake.at(until)
	default:
		l.Seconds, l.Reason.Code, l.due, l.partial = 1, KeepOne, true, true
	}
}

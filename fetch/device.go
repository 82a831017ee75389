package fetch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// forecastFloor is the least wait that the device policy bases on a forecast.
const forecastFloor = 10

// devicePlanner goes through the projects by priority, and gives each the idle
// time that it can fill and that no better one has claimed.
type devicePlanner struct {
	*deviceRules
	why    Occasion
	wake   wakeup
	lanes  [][]lane // by project, in order of priority
	claims []claim  // by pool
	out    Decision
}

// claim is what projects of better priority have taken of a pool.
type claim struct {
	by                 int
	whole              bool
	preferred          bool // by will supply the pool when it runs low
	supplied           bool // some project that is not backed off could fill it now
	seconds, instances float64
}

func planDevice(s *Snapshot, only int, why Occasion) Decision {
	d := devicePlanner{deviceRules: newDeviceRules(s), why: why, wake: newWakeup(s.Now)}
	defer d.release()
	d.claims = make([]claim, d.cpuPool+1)
	order := d.byPriority()
	if why == Named || why == Forced {
		order = []int{only}
	}
	for _, p := range order {
		d.lanes = append(d.lanes, d.openLanes(p))
	}
	d.run()
	for k, p := range order {
		if d.lanes[k] = d.withTrials(d.lanes[k]); s.Projects[p].InFlight && p != only {
			d.claimUnanswered(d.lanes[k])
		}
	}
	d.findSuppliers(order)
	for k, p := range order {
		before := len(d.out.Requests)
		d.planProject(p, d.lanes[k], p == only)
		if p == only {
			d.out.Requests, d.out.Asks = d.out.Requests[before:], nil
		}
		for i := range d.lanes[k] {
			d.out.Asks = append(d.out.Asks, d.lanes[k][i].Ask)
		}
		if p == only {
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

// findSuppliers marks the pools that would be fed even if no backoff were cut
// short, by planning once with every backoff in full. Backups do not count.
func (d *devicePlanner) findSuppliers(order []int) {
	overdue := func(lanes []lane) bool {
		return slices.ContainsFunc(lanes, func(l lane) bool {
			return l.open && !l.past.futile && l.past.until > d.s.Now && l.past.askedAt+longestPause <= d.s.Now
		})
	}
	if len(order) < 2 || !slices.ContainsFunc(d.lanes, overdue) {
		return
	}
	claims, wake := slices.Clone(d.claims), d.wake
	for i := range d.claims {
		d.claims[i].supplied = true
	}
	for k, p := range order {
		if d.s.Projects[p].Share > 0 {
			d.planProject(p, slices.Clone(d.lanes[k]), false)
		}
	}
	for i := range claims {
		claims[i].supplied = d.claims[i].whole
	}
	d.claims, d.wake, d.out.Requests = claims, wake, nil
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
	bar, wait := d.barReason(p), waitReason(p, d.s.Now)
	switch {
	case bar.Code != "":
		refuseAll(lanes, bar)
	case p.NonCPUIntensive:
		d.keepOne(lanes)
	case !p.InFlight && d.recoverLost(p, lanes):
	default:
		d.size(p, lanes)
		d.steer(p, lanes)
	}
	due := slices.ContainsFunc(lanes, func(l lane) bool { return l.due })
	if wait.Code != "" && !anyway {
		d.await(lanes, wait, due)
		return
	}
	first := len(d.out.Requests)
	for more := due || named; more; {
		r := d.request(lanes)
		r.pile, r.uploading = d.projects[project].pile, p.Uploading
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
		ask := best.Ask
		if !best.open {
			ask.Demand = wire.Demand{} // it went in an earlier request
		} else if ask.Seconds > 0 {
			d.claim(best, true)
			if ask.Seconds > 1 && ask.Reason.Code != Recovering {
				ask.Seconds *= best.stretch
			}
			ask.Instances *= d.crowd(best)
			best.Ask, best.open, best.due = ask, false, false
		}
		r.Asks = append(r.Asks, ask)
		r.WorkSeconds = max(r.WorkSeconds, ask.Seconds)
	}
	return r
}

// longShot reports whether the lane asks for one task, which is likely to fail.
func (l *lane) longShot() bool { return l.sparing.Code == Failing || l.most == oneTask }

func (l *lane) hungrier(other *lane) bool {
	wants, otherWants := l.open && l.Seconds > 0, other.open && other.Seconds > 0
	switch {
	case wants != otherWants:
		return wants
	case l.due != other.due:
		return l.due
	case l.longShot() != other.longShot():
		return other.longShot()
	case l.trial != other.trial:
		return l.trial
	case wants && l.dry == other.dry:
		return l.past.askedAt < other.past.askedAt // or under a long delay one would take every turn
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
			l.refuse(d.backoffReason(l))
		case len(made) > 0:
			l.refuse(Reason{Code: OtherClass})
		default:
			d.claim(l, false)
			l.refuse(Reason{Code: BufferFull, Bound: l.low})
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
func (d *devicePlanner) claimUnanswered(lanes []lane) {
	for i := range lanes {
		if d.unanswered(&lanes[i], lanes) != nil {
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
		l.refuse(d.backoffReason(l))
		d.wake.at(until)
	default:
		l.Seconds, l.Reason.Code, l.due, l.partial = 1, KeepOne, true, true
	}
}

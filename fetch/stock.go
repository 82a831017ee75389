package fetch

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// stockPoll is how often the stock client considers work fetch.
const stockPoll = 60

// stockPlanner decides as the stock client does.
type stockPlanner struct {
	*stockRules
	complete bool // the look-ahead reached the end of the queue
	why      Occasion
	wake     wakeup
	// bids holds the projects by falling priority.
	bids []stockBid
}

// stockBid is a project's standing, and what it is asked.
type stockBid struct {
	project  int
	priority float64
	bar      Reason
	closed   [nResources]Reason
	asks     [nResources]Ask
}

func (b *stockBid) open(k int) bool { return b.bar.Code == "" && b.closed[k].Code == "" }

// rides reports whether a resource may join a request that is made anyway.
func (b *stockBid) rides(k int) bool {
	return b.closed[k].Code == "" || b.closed[k].Code == BackedOff
}

func planStock(s *Snapshot, only int, why Occasion) Decision {
	st := stockPlanner{stockRules: newStockRules(s), why: why, wake: newWakeup(s.Now)}
	defer st.release()
	st.complete = st.run()
	st.rank()
	var chosen *stockBid
	if why == routine {
		chosen = st.choose()
	} else {
		chosen = st.piggyback(only)
	}
	var out Decision
	if chosen != nil {
		out.Requests = []Request{st.request(chosen)}
	}
	out.Asks = make([]Ask, 0, len(st.bids)*(1+len(s.Classes)))
	for i := range st.bids {
		if b := &st.bids[i]; only == None || b.project == only {
			out.Asks = st.appendAsks(out.Asks, b, chosen)
		}
	}
	out.Next = st.wake.next
	return out
}

// resources yields the resources that the host has.
func (st *stockPlanner) resources(yield func(int) bool) {
	for k := range st.pools {
		if (k == cpu || st.pools[k].size > 0) && !yield(k) {
			return
		}
	}
}

// rank orders the projects by recent work against share, less a term for what they have queued.
func (st *stockPlanner) rank() {
	s := st.s
	competes := func(p *Project) bool {
		return !p.NonCPUIntensive && !p.Suspended && !p.NoNewWork && !p.Stock.MasterPagePending && p.NextRequest() <= s.Now
	}
	var shares, work float64
	for i := range s.Projects {
		if p := &s.Projects[i]; competes(p) {
			shares, work = shares+p.Share, work+p.RecentWork
		}
	}
	hostFLOPS := float64(s.CPUs) * s.CPUFLOPS
	for _, pool := range st.pools[1:] {
		if pool.size > 0 {
			hostFLOPS += 0.2 * s.Classes[pool.class].PeakFLOPS * pool.size * pool.size // the count really is squared
		}
	}
	st.bids = make([]stockBid, len(s.Projects))
	for i := range st.bids {
		p, b := &s.Projects[i], &st.bids[i]
		b.project, b.bar = i, st.barReason(i)
		switch had := p.RecentWork / cmp.Or(work, 1); {
		case p.NonCPUIntensive || p.Suspended || shares == 0:
		case p.Share == 0:
			b.priority = -1000 - had
		default:
			b.priority = -had * shares / p.Share
		}
		if hostFLOPS > 0 {
			b.priority -= st.projects[i].flop / (st.high * hostFLOPS)
		}
		for k := range st.resources {
			b.closed[k] = st.closedReason(i, k)
		}
	}
	slices.SortStableFunc(st.bids, func(a, b stockBid) int { return cmp.Compare(b.priority, a.priority) })
}

func (st *stockPlanner) barReason(project int) Reason {
	p, runnable := &st.s.Projects[project], 0
	for _, share := range &st.shares[project] {
		runnable += share.tasks
	}
	switch limit := uploadLimit(st.s); {
	case p.Suspended:
		return Reason{Code: Suspended}
	case p.Stock.MasterPagePending:
		return Reason{Code: MasterPagePending}
	case p.NoNewWork:
		return Reason{Code: NoNewWork}
	case p.NonCPUIntensive && st.projects[project].tasks+p.Uploading > 0:
		return Reason{Code: HasOne}
	case p.DownloadStalled:
		return Reason{Code: DownloadStalled}
	case st.projects[project].suspended > 0:
		return Reason{Code: TaskSuspended, Count: st.projects[project].suspended}
	case p.Uploading > limit:
		return Reason{Code: TooManyUploads, Count: p.Uploading, Max: limit}
	case runnable > maxRunnable:
		return Reason{Code: TooManyTasks, Count: runnable, Max: maxRunnable}
	case st.why == Forced:
		return Reason{}
	}
	st.wake.at(p.NextRequest())
	return waitReason(p, st.s.Now)
}

// closedReason says why a resource is closed to a project. A backoff comes last,
// since alone it does not keep the resource from riding along.
func (st *stockPlanner) closedReason(project, k int) Reason {
	p, pool, share, res := &st.s.Projects[project], &st.pools[k], &st.shares[project][k], wire.Resources()[k]
	usable := pool.size - float64(share.excluded)
	enough := st.s.Buffer.Low() * usable / pool.size
	until := p.History.backoff(res, "").Until
	class := ""
	if k != cpu {
		class = st.s.Classes[pool.class].ID
	}
	switch refusal := p.refusal(res, class); {
	case st.paused(cpu):
		return Reason{Code: Paused, Count: int(pool.size)} // paused GPUs alone do not stop it
	case refusal.Code != "":
		st.wake.at(refusal.Until)
		return refusal
	case k != cpu && pool.cards&^p.Excluded == 0:
		return Reason{Code: Excluded, Count: int(pool.size)}
	case slices.Contains(p.History.NoApps, res), p.OwnApps && !p.hasVersion(res), p.NonCPUIntensive && k != cpu:
		return Reason{Code: NoApps}
	case p.NonCPUIntensive:
	case p.Share == 0 && pool.saturated > st.s.Buffer.lastCall():
		st.forecast(k, pool.saturated-st.s.Buffer.lastCall())
		return Reason{Code: Backup, Bound: st.s.Buffer.lastCall()}
	case share.excluded > 0 && float64(share.tasks) >= usable && share.seconds > enough:
		st.forecast(k, (share.seconds-enough)/max(min(float64(share.tasks), 4*usable), 1))
		return Reason{Code: Surplus, Queued: share.seconds, Bound: enough}
	case st.projects[project].limited && share.lastLimit > st.high:
		st.forecast(k, share.lastLimit-st.high)
		return limitReason(ConcurrencyLimit, p, p.allApps)
	}
	if until > st.s.Now && st.why != Forced {
		st.wake.at(until)
		return Reason{Code: BackedOff, Until: until}
	}
	return Reason{}
}

// forecast notes that a decision may change once a resource has worked for so long.
func (st *stockPlanner) forecast(k int, seconds float64) {
	st.wake.after(seconds*st.s.Availability.of(wire.Resources()[k]), stockPoll)
}

// starved counts the cards that exclusions leave unused and the project could use.
func (st *stockPlanner) starved(project, k int) int {
	if !st.pools[k].exclusions {
		return 0
	}
	return (st.shares[project][k].usable &^ st.pools[k].touched).Len()
}

// choose finds the first project by priority with an open resource that needs work.
func (st *stockPlanner) choose() *stockBid {
	for i := range st.bids {
		if b := &st.bids[i]; st.token(b) {
			return b
		}
	}
	var claimed [nResources]*stockBid
	for i := range st.bids {
		b := &st.bids[i]
		if b.bar.Code != "" || st.s.Projects[b.project].NonCPUIntensive {
			continue
		}
		trigger := st.scan(b, &claimed)
		if trigger == None {
			continue
		}
		for k := range st.resources {
			switch {
			case k == trigger:
				st.fill(b, k, st.s.Buffer.Low())
			case !b.rides(k):
			case claimed[k] == nil || claimed[k] == b:
				st.fill(b, k, st.high)
			case st.pools[k].saturated < st.high:
				b.asks[k].Reason = Reason{Code: Outranked, Rival: claimed[k].project}
			}
		}
		if slices.ContainsFunc(b.asks[:], func(a Ask) bool { return a.Seconds > 0 }) {
			return b
		}
		st.wake.after(0, stockPoll)
	}
	return nil
}

// scan claims a project's open resources in order, up to the first that needs work, which it returns.
func (st *stockPlanner) scan(b *stockBid, claimed *[nResources]*stockBid) int {
	for k := range st.resources {
		if !b.open(k) {
			continue
		}
		claimed[k] = cmp.Or(claimed[k], b)
		share, spare := &st.shares[b.project][k], st.pools[k].saturated-st.s.Buffer.Low()
		switch {
		case st.starved(b.project, k) > 0:
			return k
		case spare >= 0:
			st.forecast(k, spare)
		case st.projects[b.project].limited && share.ownShortfall == 0:
			p := &st.s.Projects[b.project]
			b.asks[k].Reason = limitReason(ConcurrencyLimit, p, p.allApps)
			st.forecast(k, min(share.firstUnused-st.high, hour))
		default:
			return k
		}
	}
	return None
}

// token sizes the requests that ask for one second whatever the buffer holds,
// and reports whether one is due.
func (st *stockPlanner) token(b *stockBid) bool {
	p := &st.s.Projects[b.project]
	switch {
	case p.Stock.FirstContact && p.NextRequest() <= st.s.Now && !p.InFlight:
		for k := range st.resources {
			if p.Share > 0 && !p.NoNewWork && st.shares[b.project][k].excluded < int(st.pools[k].size) {
				b.asks[k].Seconds, b.asks[k].Reason = 1, Reason{Code: FirstContact}
			}
		}
		return true
	case p.NonCPUIntensive && b.open(cpu):
		b.asks[cpu].Seconds, b.asks[cpu].Reason = 1, Reason{Code: KeepOne}
		return true
	}
	return false
}

// piggyback sizes a request to one project: each resource is topped up unless a
// project of better priority could supply it.
func (st *stockPlanner) piggyback(project int) *stockBid {
	at := slices.IndexFunc(st.bids, func(b stockBid) bool { return b.project == project })
	b := &st.bids[at]
	if wait := waitReason(&st.s.Projects[project], st.s.Now); st.why == Reporting && b.bar == wait {
		b.bar = Reason{}
	}
	if !st.token(b) && b.bar.Code == "" && !st.s.Projects[project].NonCPUIntensive {
		for k := range st.resources {
			rival := slices.IndexFunc(st.bids[:at], func(o stockBid) bool { return o.open(k) && o.priority != b.priority })
			switch {
			case !b.rides(k), st.why == Named && !b.open(k):
			case rival >= 0 && st.why == Reporting:
				b.asks[k].Reason = Reason{Code: Outranked, Rival: st.bids[rival].project}
			default:
				st.fill(b, k, st.high)
			}
		}
	}
	if st.why == Named && !slices.ContainsFunc(b.asks[:], func(a Ask) bool { return a.Seconds > 0 }) {
		return nil
	}
	return b
}

// fill sizes the request for a resource that is saturated for less than level,
// or that has starved cards.
func (st *stockPlanner) fill(b *stockBid, k int, level float64) {
	p, pool, a := &st.s.Projects[b.project], &st.pools[k], &b.asks[k]
	starved := st.starved(b.project, k)
	switch low := pool.saturated < level; {
	case !low && starved == 0:
	case !low:
		a.Seconds, a.Instances = float64(starved)*st.high, float64(starved)
		a.Reason = Reason{Code: StarvedCards, Count: starved}
		if p.Share == 0 || st.s.Buffer.Minimal {
			a.Seconds = 1
		}
	case p.Share == 0 && pool.idleNow == 0:
		a.Reason = Reason{Code: Backup}
	case p.Share == 0:
		a.Seconds, a.Instances, a.Reason = 1, 1, Reason{Code: FillIdle}
	case st.s.Buffer.Minimal:
		a.Seconds, a.Instances, a.Reason = 1, pool.size, Reason{Code: FillIdle}
	default:
		st.fillBuffer(b, k)
	}
}

func (st *stockPlanner) fillBuffer(b *stockBid, k int) {
	p, pool, share, a := &st.s.Projects[b.project], &st.pools[k], &st.shares[b.project][k], &b.asks[k]
	usable := pool.size - float64(share.excluded)
	a.Reason = Reason{Code: BufferLow, Bound: st.s.Buffer.Low()}
	if pool.saturated >= a.Reason.Bound {
		a.Reason = Reason{Code: TopUp, Bound: st.high}
	}
	if st.projects[b.project].limited {
		// The project's own figure replaces the host's, for later projects too.
		pool.shortfall, a.Reason = share.ownShortfall, limitReason(LimitBound, p, p.allApps)
	} else {
		a.Instances = max(pool.idleNow, min(pool.size*st.openShare(b, k), usable)-share.usage)
	}
	a.Seconds = pool.shortfall * usable / pool.size
	if dcf := p.Stock.DurationCorrection; pool.shortfall > 0 && dcf != 0 && (dcf < 0.02 || dcf > 80) {
		a.Seconds, a.Reason = 1, Reason{Code: WildEstimates, Bound: dcf}
	}
	switch {
	case a.Seconds > 0:
	case a.Instances > 0:
		a.Seconds = 1
	case usable == 0:
		a.Reason = Reason{Code: Excluded, Count: share.excluded}
	case st.projects[b.project].limited:
		a.Reason.Code = ConcurrencyLimit
	default:
		a.Reason = Reason{}
	}
}

// openShare returns a project's fraction of the shares to which a resource is open.
func (st *stockPlanner) openShare(b *stockBid, k int) float64 {
	if !b.open(k) || st.s.Projects[b.project].NextRequest() > st.s.Now {
		return 0
	}
	total := 0.0
	for i := range st.bids {
		if p := &st.s.Projects[st.bids[i].project]; st.bids[i].open(k) && !p.NonCPUIntensive {
			total += p.Share
		}
	}
	return st.s.Projects[b.project].Share / total
}

func (st *stockPlanner) request(b *stockBid) Request {
	p := &st.s.Projects[b.project]
	if !st.complete {
		// Only the end of the queue shows which tasks are late.
		st.thorough = true
		st.complete = st.run()
	}
	r := Request{Project: b.project, WorkSeconds: b.asks[cpu].Seconds}
	for k := range st.resources {
		a := &b.asks[k]
		if a.Seconds > 0 && a.Reason.Code != FirstContact {
			a.EstimatedDelay = st.pools[k].delay()
		}
		if p.OwnApps && p.hasVersion(wire.Resources()[k]) {
			r.WorkSeconds = max(r.WorkSeconds, a.Seconds)
		}
	}
	r.Asks = st.appendAsks(nil, b, b)
	return r
}

// appendAsks completes a project's asks with the reasons of those that want nothing.
func (st *stockPlanner) appendAsks(asks []Ask, b, chosen *stockBid) []Ask {
	for k := range st.resources {
		a, pool := b.asks[k], &st.pools[k]
		a.Project, a.Resource, a.Class = b.project, wire.Resources()[k], pool.class
		if a.Class != None {
			a.Cards = st.s.Classes[a.Class].Own
		}
		a.backedOff = b.closed[k].Code == BackedOff
		switch {
		case a.Reason.Code != "":
		case b.bar.Code != "":
			a.Reason = b.bar
		case b.closed[k].Code != "":
			a.Reason = b.closed[k]
		case chosen != nil && chosen != b && pool.saturated < st.s.Buffer.Low():
			a.Reason = Reason{Code: Outranked, Rival: chosen.project}
		default:
			a.Reason = Reason{Code: BufferFull, Bound: st.s.Buffer.Low()}
		}
		a.Reason.Busy, a.Reason.Beyond = pool.saturated, !st.complete && pool.saturated >= st.clock
		asks = append(asks, a)
	}
	return asks
}

// learnAsStock backs off each resource that was asked for and got nothing,
// unless it was backed off already.
func (h *History) learnAsStock(r *Request, x *Exchange) {
	h.Unanswered, h.Attempts = nil, 0
	for _, a := range r.Asks {
		switch {
		case x.answerFor(a.Resource).tasks() > 0:
			h.endBackoff(a.Resource)
		case a.Seconds > 0 && !a.backedOff && a.Reason.Code != FirstContact:
			interval := min(max(2*h.backoff(a.Resource, "").Interval, firstBackoff), day)
			h.endBackoff(a.Resource)
			h.Lanes = append(h.Lanes, Lane{Resource: a.Resource, Backoff: Backoff{x.At, x.At + interval*(0.5+x.Chance), interval}})
		}
	}
}

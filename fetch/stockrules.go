package fetch

import (
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// stockRules plays the queue as the stock client does. It knows a vendor's cards
// only as a count, and after every step it chooses afresh what runs, draining
// one project's queue before it turns to the next.
type stockRules struct {
	*lookahead
	high  float64
	pools [nResources]stockPool
	// shares holds each project's part in each pool.
	shares [][nResources]stockShare
	// halted marks the projects that have reached a limit in this step.
	halted []bool
	// quirky is set when a concurrency limit makes the length of steps matter.
	quirky bool
	// thorough is set to play to the end, for the sake of late tasks.
	thorough bool
	sampled  bool
	// The CPUs were last filled up to this project and place in its queue. If
	// only a CPU task has ended since and no limit applies, choosing afresh would
	// come to the same as going on from there.
	nextProject int
	nextLink    *int32
	canGoOn     bool
	crowded     bool // GPU tasks alone fill the CPUs, and one CPU task runs all the same
}

// stockPool is all the devices of a resource.
type stockPool struct {
	class      int
	cards      CardSet
	size, used float64
	exclusions bool
	touched    CardSet // by some task, as far as the stock client can tell

	idleNow, shortfall float64
	saturated          float64   // the end of the last stretch with no device idle
	lateWork           []float64 // by device
}

// stockShare is one project's part in a pool.
type stockShare struct {
	queue
	used     float64
	tasks    int
	usage    float64 // of all its tasks together
	seconds  float64
	usable   CardSet // by some app
	excluded int     // cards barred to some app

	// For a project with a concurrency limit:
	couldUse, ownShortfall float64
	firstUnused, lastLimit float64
}

func newStockRules(s *Snapshot) *stockRules {
	r := &stockRules{high: s.Buffer.High(), shares: make([][nResources]stockShare, len(s.Projects))}
	r.halted = make([]bool, len(s.Projects))
	r.pools[cpu] = stockPool{class: None, size: float64(s.CPUs)}
	var inUse CardSet
	for i, c := range s.Classes {
		if k := resourceIndex(c.Resource); k > cpu && r.pools[k].size == 0 {
			r.pools[k] = stockPool{class: i, cards: c.Counted, size: float64(c.Counted.Len())}
			inUse |= c.Counted
		}
	}
	r.lookahead = newLookahead(s, inUse)
	for p := range r.shares {
		for k := range r.pools {
			r.shares[p][k].queue = emptyQueue
			if r.pools[k].size > 0 {
				r.setUpShare(p, k)
			}
		}
	}
	for i := range r.jobs {
		j := &r.jobs[i]
		if j.cards &= r.pools[j.resource].cards; j.resource != cpu && (j.cards == 0 || s.Tasks[j.task].Cards == 0) {
			continue
		}
		shares := &r.shares[j.project]
		own := &shares[j.resource]
		r.push(&own.queue, int32(i))
		own.tasks, own.seconds, own.usage = own.tasks+1, own.seconds+j.left, own.usage+j.gpus
		shares[cpu].usage += j.cpus
	}
	return r
}

func (r *stockRules) setUpShare(project, k int) {
	p, pool, share := &r.s.Projects[project], &r.pools[k], &r.shares[project][k]
	var barredToSome CardSet
	limit, widest := p.MaxConcurrent, 1.0
	for _, a := range p.Apps {
		barredToSome |= a.Excluded | p.Excluded
		share.usable |= pool.cards &^ (a.Excluded | p.Excluded)
		if a.MaxConcurrent > 0 && (limit == 0 || a.MaxConcurrent < limit) {
			limit = a.MaxConcurrent
		}
		for _, u := range a.Versions {
			// A version for another resource counts with its CPUs, even on a GPU.
			if resourceIndex(u.Resource) == k {
				widest = max(widest, u.instances())
			} else {
				widest = max(widest, u.CPUs)
			}
		}
	}
	if len(p.Apps) == 0 {
		share.usable = pool.cards
	}
	share.excluded = (barredToSome & pool.cards).Len()
	share.couldUse, share.firstUnused = min(float64(limit)*widest, pool.size), math.Inf(1)
	barred := (barredToSome|p.Excluded)&pool.cards != 0
	pool.exclusions = pool.exclusions || barred && r.s.StockWatches == nil || slices.Contains(r.s.StockWatches, wire.Resources()[k])
	r.quirky = r.quirky || limit > 0
}

func (r *stockRules) dispatch() {
	if r.canGoOn {
		r.goOn()
		return
	}
	r.preempt()
	r.nextProject = len(r.shares)
	clear(r.halted)
	r.pools[cpu].used = 0
	for k := nResources - 1; k >= cpu; k-- {
		pool := &r.pools[k]
		if pool.size == 0 {
			continue
		}
		if k != cpu {
			pool.used = 0
		} else {
			r.crowded = pool.used >= pool.size
		}
		// Without CPU tasks a project's CPU use is never reset, and so piles up.
		for p := range r.shares {
			if share := &r.shares[p][k]; share.head != None {
				share.used = 0
			}
		}
		for p := range r.shares {
			if r.drain(p, k, &r.shares[p][k].head) {
				break
			}
		}
	}
	if !r.sampled {
		r.sampled = true
		for k := range r.pools {
			r.pools[k].idleNow = max(r.pools[k].size-r.pools[k].used, 0)
		}
	}
}

func (r *stockRules) goOn() {
	first, link := r.nextProject, r.nextLink
	if r.pools[cpu].used >= r.pools[cpu].size {
		return
	}
	r.nextProject = len(r.shares)
	for p := first; p < len(r.shares); p++ {
		if p > first {
			link = &r.shares[p][cpu].head
		}
		if r.drain(p, cpu, link) {
			return
		}
	}
}

// drain starts a project's jobs in order until the pool is full, which the last
// may overfill. Any limit that is reached ends the project's turn, and from then
// on it gets one look at the head of each queue.
func (r *stockRules) drain(project, k int, link *int32) (full bool) {
	pool, share := &r.pools[k], &r.shares[project][k]
	for *link != None {
		j := &r.jobs[*link]
		if j.done {
			*link = j.next
		} else {
			r.start(*link)
			r.occupy(j)
			if r.quirky && r.atLimit(j) {
				share.lastLimit, r.halted[project] = r.clock, true
			}
			if pool.used >= pool.size {
				if k == cpu {
					r.nextProject, r.nextLink = project, &j.next
				}
				return true
			}
			if k != cpu && share.used >= pool.size-float64(share.excluded) {
				break
			}
			link = &j.next
		}
		if r.halted[project] {
			break
		}
	}
	return false
}

func (r *stockRules) occupy(j *job) {
	shares, pool := &r.shares[j.project], &r.pools[j.resource]
	if j.resource == cpu || !r.paused(int(j.resource)) {
		r.pools[cpu].used += j.cpus
		shares[cpu].used += j.cpus
	}
	if j.resource == cpu {
		return
	}
	pool.used += j.gpus
	shares[j.resource].used += j.gpus
	if pool.exclusions {
		// The project's whole queue is taken to spread over the first cards that this app may use.
		left := shares[j.resource].usage
		for i := range j.cards.All {
			if left > 0 {
				pool.touched |= 1 << i
			}
			left--
		}
	}
}

// paused reports whether no device of a resource computes.
func (r *stockRules) paused(k int) bool {
	for i := range r.pools[k].cards.All {
		if !r.s.Cards[i].Paused {
			return false
		}
	}
	return k != cpu || r.s.CPUPaused
}

// step takes an hour at most, or a tenth of a wait of over ten hours.
func (r *stockRules) step(end float64) float64 {
	if wait := end - r.clock; r.quirky && wait > hour {
		end = r.clock + max(hour, wait/10)
	}
	r.account(end)
	return end
}

func (r *stockRules) account(end float64) {
	inBuffer := max(min(end, r.high)-r.clock, 0)
	for k := range r.pools {
		pool := &r.pools[k]
		if pool.size == 0 {
			continue
		}
		if idle := pool.size - pool.used; idle > epsilon {
			pool.shortfall += idle * inBuffer
		} else {
			pool.saturated = end
		}
		for p := 0; r.quirky && p < len(r.shares); p++ {
			if share := &r.shares[p][k]; share.couldUse-share.used > epsilon {
				share.ownShortfall += (share.couldUse - share.used) * inBuffer
				share.firstUnused = min(share.firstUnused, r.clock)
			}
		}
	}
}

// finished charges a task that ends within the minimum buffer of its deadline,
// or later, to the least loaded devices.
func (r *stockRules) finished(j *job) {
	if r.canGoOn = !r.quirky && !r.crowded && j.resource == cpu; r.canGoOn {
		r.pools[cpu].used -= j.cpus
	}
	t := &r.s.Tasks[j.task]
	if r.s.Now+r.clock <= t.Deadline-r.s.Buffer.Low() {
		return
	}
	seconds := within(t.Remaining, 0, maxSeconds) / r.s.Availability.of(t.Resource)
	r.pools[cpu].addLate(seconds, j.cpus)
	if j.resource != cpu {
		r.pools[j.resource].addLate(seconds, j.gpus)
	}
}

func (p *stockPool) addLate(seconds, devices float64) {
	if devices < 1 || p.size == 0 {
		return
	}
	if p.lateWork == nil {
		p.lateWork = make([]float64, int(p.size))
	}
	least := 0
	for i, w := range p.lateWork {
		if w < p.lateWork[least] {
			least = i
		}
	}
	for i := range int(devices) {
		p.lateWork[(least+i)%len(p.lateWork)] += seconds
	}
}

func (p *stockPool) delay() float64 {
	if p.lateWork == nil {
		return 0
	}
	return slices.Min(p.lateWork)
}

// settled stops well past the buffer if every pool is full until then, or has
// no task left. Any other pool could still fill up later, and so count as saturated.
func (r *stockRules) settled() bool {
	if r.thorough || r.quirky || r.clock < r.high+4*hour {
		return false
	}
	for k := range r.pools {
		if pool := &r.pools[k]; pool.saturated < r.high && (pool.used > 0 || k == cpu && pool.size > 0) {
			return false
		}
	}
	return true
}

// run plays on, and reports whether it has come to the end of the queue.
func (r *stockRules) run() (complete bool) {
	if r.play(r); len(r.running) > 0 {
		return false
	}
	r.pools[cpu].used = 0
	if r.clock < r.high {
		r.account(r.high)
	}
	return true
}

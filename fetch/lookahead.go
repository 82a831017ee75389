package fetch

import (
	"slices"
	"sync"

	"math"

	"github.com/fetchagent/fetchagent/internal/place"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Resources are numbered in the order of wire.Resources.
const (
	cpu        = 0
	nResources = 5
)

func resourceIndex(r wire.Resource) int {
	switch r {
	case wire.CPU:
		return cpu
	case wire.NVIDIA:
		return 1
	case wire.AMD:
		return 2
	case wire.Intel:
		return 3
	case wire.Apple:
		return 4
	}
	return None
}

// epsilon absorbs rounding in sums of fractional devices.
const epsilon = 1e-6

// Bounds far beyond any real task keep a damaged one from stalling the look-ahead.
const (
	minUsage, maxUsage = 0.01, 4096
	maxSeconds         = 1e10
)

// within clamps x, and takes NaN for the least.
func within(x, least, most float64) float64 {
	if x > most {
		return most
	} else if x >= least {
		return x
	}
	return least
}

// job is a task in the look-ahead. It holds no pointer, so that the collector
// need not scan a long queue.
type job struct {
	left       float64 // seconds on the clock, allowing for the time that the host is off
	cpus, gpus float64
	cards      CardSet // where it may run, exclusions taken out
	on         CardSet
	task       int32
	project    int32
	app        int32 // index into lookahead.apps, or None
	next       int32 // in its queue, or None
	line       int32 // index into deviceRules.lines
	resource   uint8
	done       bool
}

func (j *job) instances() float64 {
	if j.resource == cpu {
		return j.cpus
	}
	return j.gpus
}

// queue is a list of jobs, linked through job.next.
type queue struct{ head, tail int32 }

var emptyQueue = queue{None, None}

// holding is what a project has, played or not.
type holding struct {
	place.Project
	firstApp  int32     // its apps' place in lookahead.apps
	limited   bool      // it or one of its apps has a concurrency limit
	seated    bool      // one of its apps has limits for single cards
	tasks     int       // all
	pile      stockpile // the same, by resource
	suspended int       // of them
	flop      float64   // left in them
}

// rules is a policy's part in the look-ahead.
type rules interface {
	// dispatch starts the jobs that should run from now on.
	dispatch()
	// step is told when the next job ends. It accounts for the time up to then,
	// or up to an earlier time at which it wants to dispatch again, and returns that time.
	step(end float64) float64
	// finished is told of a job that has ended.
	finished(j *job)
	// settled reports that nothing later can change the decision.
	settled() bool
}

// lookahead plays the queue forward from one task's end to the next. It keeps
// the clock, the running jobs and the concurrency counts. Which job runs where,
// and what is measured, is left to the rules.
type lookahead struct {
	s        *Snapshot
	clock    float64 // seconds from now
	jobs     []job
	projects []holding
	apps     []place.Limit
	running  []int32
	ends     []float64 // of the running jobs
}

// A simulation plans thousands of times, so the buffers are used again.
var lookaheads = sync.Pool{New: func() any { return new(lookahead) }}

// newLookahead makes a job of each task that is free to run on the given cards.
func newLookahead(s *Snapshot, cards CardSet) *lookahead {
	l := lookaheads.Get().(*lookahead)
	*l = lookahead{
		s: s, jobs: slices.Grow(l.jobs[:0], len(s.Tasks)),
		projects: l.projects[:0], apps: l.apps[:0], running: l.running[:0], ends: l.ends[:0],
	}
	for i := range s.Projects {
		p := &s.Projects[i]
		h := holding{firstApp: int32(len(l.apps)), limited: p.MaxConcurrent > 0}
		h.Most, h.Share = p.MaxConcurrent, p.Share
		h.Serve(p.RecentWork)
		for _, a := range p.Apps {
			l.apps = append(l.apps, place.Limit{Most: a.MaxConcurrent, PerCard: a.PerCard})
			h.seated = h.seated || a.PerCard != nil
			h.limited = h.limited || a.MaxConcurrent > 0
		}
		l.projects = append(l.projects, h)
	}
	for i := range s.Tasks {
		l.add(i, cards)
	}
	return l
}

func (l *lookahead) release() {
	l.s = nil
	lookaheads.Put(l)
}

func (l *lookahead) add(task int, cards CardSet) {
	t := &l.s.Tasks[task]
	p, h := &l.s.Projects[t.Project], &l.projects[t.Project]
	h.tasks++
	h.flop += t.Remaining * t.FLOPS
	if t.Suspended {
		h.suspended++
	}
	r := resourceIndex(t.Resource)
	if r != None {
		h.pile[r]++
	}
	if t.Suspended || t.Stalled || p.Suspended || p.NonCPUIntensive || r == None {
		return
	}
	j := job{cpus: within(t.CPUs, 0, maxUsage), task: int32(task), project: int32(t.Project), app: None, next: None, resource: uint8(r)}
	available := l.s.Availability.CPU
	if r != cpu {
		available, j.gpus, j.cards = l.s.Availability.GPU, within(t.GPUs, minUsage, maxUsage), cards&^p.Excluded
	} else if j.cpus = max(j.cpus, minUsage); t.NeedsNetwork {
		available = l.s.Availability.Online
	}
	j.left = within(t.Remaining, 0, maxSeconds) / fraction(available)
	for i := range p.Apps {
		if a := &p.Apps[i]; a.Name == t.App {
			j.app = h.firstApp + int32(i)
			j.cards &^= a.Excluded
			break
		}
	}
	l.jobs = append(l.jobs, j)
}

func (l *lookahead) push(q *queue, i int32) {
	if q.head == None {
		q.head = i
	} else {
		l.jobs[q.tail].next = i
	}
	q.tail = i
}

// atLimit reports whether a concurrency limit over the job has been reached.
func (l *lookahead) atLimit(j *job) bool {
	return l.projects[j.project].Left() <= 0 || j.app != None && l.apps[j.app].Left() <= 0
}

func (l *lookahead) count(j *job, n int) {
	l.projects[j.project].Running += n
	if j.app != None {
		l.apps[j.app].Running += n
	}
}

func (l *lookahead) start(i int32) {
	j := &l.jobs[i]
	l.count(j, 1)
	l.running, l.ends = append(l.running, i), append(l.ends, l.clock+j.left)
}

// preempt stops all running jobs, which keep their progress.
func (l *lookahead) preempt() {
	for k, i := range l.running {
		j := &l.jobs[i]
		j.left = max(l.ends[k]-l.clock, 0)
		l.count(j, -1)
	}
	l.running, l.ends = l.running[:0], l.ends[:0]
}

// play runs until the rules are settled or nothing more can run. In the second
// case the last dispatch has left every device idle.
func (l *lookahead) play(r rules) {
	for r.dispatch(); len(l.running) > 0 && !r.settled(); r.dispatch() {
		first := soonest(l.ends)
		end := l.ends[first]
		if l.clock = r.step(end); l.clock < end {
			continue
		}
		j, last := &l.jobs[l.running[first]], len(l.running)-1
		l.running[first], l.ends[first] = l.running[last], l.ends[last]
		l.running, l.ends = l.running[:last], l.ends[:last]
		l.count(j, -1)
		j.done = true
		r.finished(j)
	}
}

// soonest returns the index of the first of the least of some times. They are not
// negative, so their bits are in the same order, and those compare without a branch to mispredict.
func soonest(times []float64) int {
	least := uint64(math.MaxUint64)
	for _, t := range times {
		least = min(least, math.Float64bits(t))
	}
	return slices.Index(times, math.Float64frombits(least))
}

// uploadLimit is how many tasks a project may have waiting to upload and still be asked.
func uploadLimit(s *Snapshot) int {
	n := s.CPUs
	for _, c := range s.Classes {
		n = max(n, c.Counted.Len())
	}
	return 2 * n
}

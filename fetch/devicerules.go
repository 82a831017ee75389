package fetch

import (
	"cmp"
	"math"
	"slices"
)

// deviceRules plays the queue as an agent that knows its cards runs it: GPUs
// first, each task on a card that may run it, none past a concurrency limit and
// none interrupted. On the way it measures the idle time that each project could fill.
//
// A pool is one card or, after the cards, all the CPUs.
type deviceRules struct {
	*lookahead
	horizon             float64
	high, low, lastCall float64
	free                []float64 // devices, by pool
	cpuPool             int
	bySpeed             []int   // the pools, fastest first and the CPUs last
	active              CardSet // in a class and not paused
	vacant              CardSet // active, with room left
	lines               []line
	gauges              []gauge // by project, then by pool
	onCPU               []int   // running CPU tasks, by project
}

// line is a queue of jobs that can start under the same conditions.
type line struct {
	lineKey
	queue
}

type lineKey struct {
	cards        CardSet
	project, app int32 // None unless it has a limit
	resource     uint8
	wide         bool // several CPUs, or whole cards
	running      bool
}

// gauge measures the idle time of one pool that one project could fill.
type gauge struct {
	// grain is the least that one of its tasks takes of the pool, or 0 if it may not use the pool.
	grain float64
	// apps marks those of its first 64 apps that may use the pool, if all of them have a limit.
	apps uint64
	// reserves is set unless the project has had nothing for the pool, which is then unlikely to use its part of a limit.
	reserves bool

	dry               float64 // when there is first room for a task
	shortfall         float64 // device-seconds, up to the top of the buffer
	idleNow, idleSoon float64 // devices
	idleLow           float64 // devices with less than the minimum queued
	capped            bool    // a concurrency limit hid some of the room
}

func newDeviceRules(s *Snapshot) *deviceRules {
	d := &deviceRules{high: s.Buffer.High(), low: s.Buffer.refill(), lastCall: s.Buffer.lastCall(), cpuPool: len(s.Cards)}
	// Seeing past the buffer tells when it will next run low.
	d.horizon = max(d.high, s.Buffer.Low()+4*hour)
	var classed CardSet
	fastestFirst := func(a, b Class) int { return cmp.Compare(b.PeakFLOPS, a.PeakFLOPS) }
	for _, c := range slices.SortedStableFunc(slices.Values(s.Classes), fastestFirst) {
		d.bySpeed = slices.AppendSeq(d.bySpeed, (c.Own &^ classed).All)
		classed |= c.Own
	}
	d.bySpeed = append(d.bySpeed, d.cpuPool)
	d.free = make([]float64, len(s.Cards)+1)
	for i := range classed.All {
		if !s.Cards[i].Paused {
			d.active |= 1 << i
			d.free[i] = 1
		}
	}
	d.vacant = d.active
	if !s.CPUPaused {
		d.free[d.cpuPool] = float64(s.CPUs)
	}
	d.lookahead = newLookahead(s, classed)
	d.gauges = make([]gauge, len(s.Projects)*len(d.free))
	for i := range d.gauges {
		d.gauges[i].dry = d.horizon
	}
	d.onCPU = make([]int, len(s.Projects))
	d.lineUp()
	return d
}

func (d *deviceRules) gaugesOf(project int) []gauge {
	return d.gauges[project*len(d.free):][:len(d.free)]
}

func (d *deviceRules) lineUp() {
	d.lines = make([]line, 0, 8)
	at := 0
	for i := range d.jobs {
		j := &d.jobs[i]
		t := &d.s.Tasks[j.task]
		j.cards &= t.Cards
		j.cpus = min(j.cpus, float64(d.s.CPUs))
		key := lineKey{cards: j.cards & d.active, project: None, app: None, resource: j.resource, running: t.Running}
		key.wide = j.gpus >= 1 || j.resource == cpu && j.cpus > 1
		if t.Running && t.On&key.cards != 0 {
			key.cards &= t.On
		}
		if j.resource == cpu && d.s.CPUPaused || j.resource != cpu && key.cards == 0 {
			continue
		}
		if d.projects[j.project].limited {
			key.project, key.app = j.project, j.app
		}
		if at == len(d.lines) || d.lines[at].lineKey != key {
			for at = 0; at < len(d.lines) && d.lines[at].lineKey != key; {
				at++
			}
			if at == len(d.lines) {
				d.lines = append(d.lines, line{key, emptyQueue})
			}
		}
		d.push(&d.lines[at].queue, int32(i))
	}
}

// before orders lines: GPUs first, then what is running already, then what has
// the fewest cards to choose from, then by arrival.
func (a *line) before(b *line) bool {
	switch {
	case (a.resource == cpu) != (b.resource == cpu):
		return b.resource == cpu
	case a.running != b.running:
		return a.running
	case a.cards.Len() != b.cards.Len():
		return a.cards.Len() < b.cards.Len()
	}
	return a.head < b.head
}

func (d *deviceRules) dispatch() {
	for d.vacant != 0 || d.free[d.cpuPool] > epsilon {
		best, place := None, CardSet(0)
		for i := range d.lines {
			l := &d.lines[i]
			if best != None && !l.before(&d.lines[best]) {
				continue
			}
			if on, fits := d.place(l); fits && !d.atLimit(&d.jobs[l.head]) {
				best, place = i, on
			}
		}
		if best == None {
			return
		}
		l := &d.lines[best]
		j := &d.jobs[l.head]
		j.on = place
		d.occupy(j, 1)
		d.start(l.head)
		if l.head = j.next; l.head == None {
			d.lines = slices.Delete(d.lines, best, best+1)
		}
	}
}

// place finds room for the first job of a line. The CPUs may be overfilled by
// less than one, so that a GPU task's fraction does not idle a whole CPU.
func (d *deviceRules) place(l *line) (on CardSet, fits bool) {
	j := &d.jobs[l.head]
	if l.resource == cpu {
		free := d.free[d.cpuPool]
		return 0, free > epsilon && j.cpus < free+1-epsilon
	}
	need := j.gpus
	for i := range (l.cards & d.vacant).All {
		if d.free[i] > min(j.gpus, 1)-epsilon {
			on |= 1 << i
			if need--; need < epsilon {
				return on, true
			}
		}
	}
	return 0, false
}

// occupy takes a job's devices when n is 1, and gives them back when it is -1.
func (d *deviceRules) occupy(j *job, n int) {
	d.free[d.cpuPool] -= float64(n) * j.cpus
	if j.resource == cpu {
		d.onCPU[j.project] += n
	}
	for i := range j.on.All {
		d.free[i] -= float64(n) * min(j.gpus, 1)
		d.vacant &^= 1 << i
		if d.free[i] > epsilon {
			d.vacant |= 1 << i
		}
	}
}

func (d *deviceRules) finished(j *job) { d.occupy(j, -1) }

func (d *deviceRules) settled() bool { return d.clock >= d.horizon }

func (d *deviceRules) step(end float64) float64 {
	if end > d.clock && (d.vacant != 0 || d.free[d.cpuPool] > epsilon) {
		for p := range d.projects {
			d.measure(p, end)
		}
	}
	return end
}

func (d *deviceRules) run() {
	d.play(d)
	if !d.settled() {
		d.step(d.horizon)
	}
}

// measure adds the room that there is until end to a project's gauges.
func (d *deviceRules) measure(project int, end float64) {
	h, gauges := &d.projects[project], d.gaugesOf(project)
	taken := 0.0 // places under the project's limits that new tasks on faster pools would take
	for k, pool := range d.bySpeed {
		g, free := &gauges[pool], d.free[pool]
		if g.grain == 0 || free < epsilon {
			continue
		}
		tasks := math.Floor(free/g.grain + epsilon)
		if pool == d.cpuPool {
			tasks = math.Ceil((free+1)/g.grain-epsilon) - 1
		}
		if h.limited {
			if places := d.places(project, k, taken); places < tasks {
				tasks, g.capped = places, g.capped || d.clock < d.high
			}
			if g.reserves {
				taken += tasks
			}
		}
		if tasks <= 0 {
			continue
		}
		room := min(free, tasks*g.grain)
		g.dry = min(g.dry, d.clock)
		g.shortfall += room * max(min(end, d.high)-d.clock, 0)
		if d.clock == 0 {
			g.idleNow = room
		}
		if d.clock <= d.low {
			g.idleLow = max(g.idleLow, room)
		}
		if d.clock <= d.lastCall {
			g.idleSoon = max(g.idleSoon, room)
		}
	}
}

// places returns how many more of a project's tasks its limits let run on the kth fastest pool.
func (d *deviceRules) places(project, k int, taken float64) float64 {
	h, gauges, pool := &d.projects[project], d.gaugesOf(project), d.bySpeed[k]
	places := math.Inf(1)
	if h.limit > 0 {
		places = float64(h.limit-h.running) - taken
		if pool != d.cpuPool {
			places += float64(d.onCPU[project]) // a GPU task goes ahead of these
		}
	}
	if apps := gauges[pool].apps; apps != 0 {
		sum := 0.0
		for i := range CardSet(apps).All {
			a := d.apps[int(h.firstApp)+i]
			sum += float64(a.limit - a.running)
		}
		if slices.ContainsFunc(d.bySpeed[:k], func(faster int) bool { return gauges[faster].apps&apps != 0 }) {
			sum -= taken
		}
		places = min(places, sum)
	}
	return places
}

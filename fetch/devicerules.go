package fetch

import (
	"cmp"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/internal/place"
)

// deviceRules plays the queue as the agent runs it, by the same placement, but
// stops no task for another. On the way it measures the idle time that each
// project could fill.
//
// A pool is one card or, after the cards, all the CPUs.
type deviceRules struct {
	*lookahead
	horizon             float64
	high, low, lastCall float64
	cpuPool             int
	classed             CardSet
	bySpeed             []int   // the pools, fastest first and the CPUs last
	active              CardSet // in a class and not paused

	host          place.Host
	lines         []*line    // beside host.Lanes
	load, gpuLoad place.Load // of all running tasks, and of those on cards
	reviewAt      float64
	reserved      []reservation

	gauges     []gauge // by project, then by pool
	cardsKnown bool    // no card has been taken or left since their gauges found room
	onCPU      []int   // running CPU tasks, by project
}

// line is a lane of the placement, and the jobs that wait in it.
type line struct {
	place.Lane
	queue
	project, app int32
	unsorted     bool
	leastMemory  float64
}

// reviews is how often in the horizon an urgent line is looked at again, which reads its whole queue.
const reviews = 8

func newDeviceRules(s *Snapshot) *deviceRules {
	d := &deviceRules{high: s.Buffer.High(), low: s.Buffer.refill(), lastCall: s.Buffer.lastCall(), cpuPool: len(s.Cards)}
	// Seeing past the buffer tells when it will next run low.
	d.horizon = max(d.high, s.Buffer.Low()+4*hour)
	d.host = place.Host{Memory: s.Memory, Cards: make([]place.Card, len(s.Cards))}
	if !s.CPUPaused {
		d.host.CPUs = s.CPUs
	}
	for _, c := range s.Classes {
		for i := range (c.Own &^ d.classed).All {
			d.bySpeed = append(d.bySpeed, i)
			d.host.Cards[i] = place.Card{FLOPS: cmp.Or(s.Cards[i].FLOPS, c.PeakFLOPS), Memory: s.Cards[i].Memory, Tasks: s.Cards[i].Tasks}
			if !s.Cards[i].Paused {
				d.active |= 1 << i
			}
		}
		d.classed |= c.Own
	}
	slices.SortStableFunc(d.bySpeed, func(a, b int) int { return cmp.Compare(d.host.Cards[b].FLOPS, d.host.Cards[a].FLOPS) })
	d.bySpeed, d.host.Paused = append(d.bySpeed, d.cpuPool), ^d.active
	d.load, d.gpuLoad, d.onCPU = d.host.Idle(), d.host.Idle(), make([]int, len(s.Projects))
	d.lookahead = newLookahead(s, d.classed)
	d.gauges = make([]gauge, len(d.projects)*(d.cpuPool+1))
	for i := range d.gauges {
		d.gauges[i].dry = d.horizon
	}
	return d
}

// reservation is cards that the look-ahead keeps a version off, since they are to be asked a better one for.
type reservation struct {
	project        int
	app, planClass string
	cards          CardSet
}

// lineUp queues the jobs: those that have begun first, and the rest by deadline.
func (d *deviceRules) lineUp() {
	for i := range int32(len(d.jobs)) {
		j := &d.jobs[i]
		t := &d.s.Tasks[j.task]
		j.cards &= t.Cards
		for _, r := range d.reserved {
			if r.project == t.Project && r.app == t.App && r.planClass == t.PlanClass && !t.Running && j.cards&d.active&^r.cards != 0 {
				j.cards &^= r.cards
			}
		}
		j.cpus = min(j.cpus, float64(d.s.CPUs))
		if j.resource == cpu && d.host.CPUs == 0 || j.resource != cpu && j.cards&d.active == 0 {
			continue
		}
		l := d.lineFor(j, t)
		if t.Memory < l.leastMemory {
			l.leastMemory = t.Memory
		}
		switch {
		case t.Running && d.keepsItsCards(l, i):
		case t.Running && l.head != None:
			j.next, l.head = l.head, i
		default:
			l.unsorted = l.unsorted || l.head != None && t.Deadline < d.task(l.tail).Deadline
			d.push(&l.queue, i)
		}
	}
	for _, l := range d.lines {
		if l.unsorted {
			d.sort(l)
		}
		d.show(l, l.head)
	}
}

func (d *deviceRules) task(job int32) *Task { return &d.s.Tasks[d.jobs[job].task] }

func (d *deviceRules) lineFor(j *job, t *Task) *line {
	cards := j.cards & d.active
	for i, l := range d.lines {
		if l.project == j.project && l.app == j.app && l.Cards == cards && l.Spare == t.Spare && l.CPUs == j.cpus && l.GPUs == j.gpus && l.VideoMemory == t.VideoMemory &&
			slices.Equal(l.Shares, t.Shares) {
			j.line = int32(i)
			return l
		}
	}
	l := &line{queue: emptyQueue, project: j.project, app: j.app, leastMemory: t.Memory, Lane: place.Lane{
		Project: &d.projects[j.project].Project, CPUs: j.cpus, GPUs: j.gpus, VideoMemory: t.VideoMemory, Cards: cards, Spare: t.Spare, Shares: t.Shares,
	}}
	if j.app == None {
		l.App = new(place.Limit)
	} else {
		l.App = &d.apps[j.app]
	}
	j.line, d.lines, d.host.Lanes = int32(len(d.lines)), append(d.lines, l), append(d.host.Lanes, &l.Lane)
	return l
}

// keepsItsCards starts a running job where it is, if that is known and still allowed.
func (d *deviceRules) keepsItsCards(l *line, job int32) bool {
	d.show(l, job)
	pinned := l.Lane
	pinned.Spare = 0
	if pinned.Cards &= d.task(job).On; pinned.Cards == 0 || l.Places() <= 0 {
		return false
	}
	on, ok := d.load.Fit(&pinned)
	if ok {
		d.begin(job, on)
	}
	return ok
}

func (d *deviceRules) sort(l *line) {
	var jobs []int32
	for i := l.head; i != None; i = d.jobs[i].next {
		jobs = append(jobs, i)
	}
	turn := func(job int32) float64 {
		if t := d.task(job); !t.Running {
			return t.Deadline
		}
		return math.Inf(-1)
	}
	slices.SortFunc(jobs, func(a, b int32) int { return cmp.Or(cmp.Compare(turn(a), turn(b)), cmp.Compare(a, b)) })
	l.queue = emptyQueue
	for _, i := range jobs {
		d.jobs[i].next = None
		d.push(&l.queue, i)
	}
}

// show tells the placement which job of a line is next.
func (d *deviceRules) show(l *line, job int32) {
	if l.Waiting = job != None; l.Waiting {
		t := d.task(job)
		l.Next = place.Task{Deadline: t.Deadline, Memory: t.Memory, Serial: uint64(job), Started: t.Running}
	}
}

func (d *deviceRules) review(l *line) {
	free := math.Inf(1)
	for k, i := range d.running {
		if j := &d.jobs[i]; j.on&l.Cards != 0 || j.resource == cpu && l.GPUs == 0 {
			free = min(free, d.ends[k])
		}
	}
	if math.IsInf(free, 1) {
		free = d.clock
	}
	// A job's time already allows for the host's being off.
	d.host.Review(&l.Lane, place.Queue{From: d.s.Now + free, Availability: 1, Tasks: func(yield func(place.Due) bool) {
		for i := l.head; i != None; i = d.jobs[i].next {
			t := d.task(i)
			if !yield(place.Due{Remaining: d.jobs[i].left, Deadline: t.Deadline, Margin: place.Margin(t.Deadline - cmp.Or(t.Received, d.s.Now))}) {
				return
			}
		}
	}})
}

func (d *deviceRules) dispatch() {
	if d.clock >= d.reviewAt {
		for _, l := range d.lines {
			if d.reviewAt == 0 || l.Urgent {
				d.review(l)
			}
		}
		d.reviewAt = d.clock + d.horizon/reviews
	}
	for !d.load.Full() {
		first, on := d.load.Next()
		if first == None {
			return
		}
		l := d.lines[first]
		d.begin(l.head, on)
		l.head = d.jobs[l.head].next
		d.show(l, l.head)
	}
}

func (d *deviceRules) begin(job int32, on CardSet) {
	j, t := &d.jobs[job], d.task(job)
	j.on = on
	d.occupy(j, 1)
	left := j.left
	j.left /= t.pace(on)
	d.start(job)
	j.left = left
	d.projects[j.project].Serve(RecentWork(0, t.Remaining*t.FLOPS, 0))
}

// pace returns how much faster than its estimate the task runs on some cards, on average.
func (t *Task) pace(on CardSet) float64 {
	if t.Speeds == nil || on == 0 || t.FLOPS <= 0 {
		return 1
	}
	sum := 0.0
	for i := range on.All {
		sum += cmp.Or(t.Speeds[i], t.FLOPS)
	}
	return within(sum/float64(on.Len())/t.FLOPS, 1e-3, 1e3)
}

// occupy takes a job's devices when n is 1, and gives them back when it is -1.
func (d *deviceRules) occupy(j *job, n int) {
	l, memory := &d.lines[j.line].Lane, d.s.Tasks[j.task].Memory
	l.Running += n
	if d.load.Add(l, memory, j.on, n); j.resource == cpu {
		d.onCPU[j.project] += n
	} else {
		d.gpuLoad.Add(l, memory, 0, n)
		d.cardsKnown = false
	}
}

func (d *deviceRules) finished(j *job) { d.occupy(j, -1) }

func (d *deviceRules) settled() bool { return d.clock >= d.horizon }

func (d *deviceRules) step(end float64) float64 {
	if end <= d.clock || d.load.Full() {
		return end
	}
	for card := 0; !d.cardsKnown && card < d.cpuPool; card++ {
		d.findRoom(card)
	}
	d.cardsKnown = true
	d.findRoom(d.cpuPool)
	for p := range d.projects {
		d.measure(p, end)
	}
	return end
}

func (d *deviceRules) run() {
	d.lineUp()
	d.sizeGauges()
	d.play(d)
	if !d.settled() {
		d.step(d.horizon)
	}
}

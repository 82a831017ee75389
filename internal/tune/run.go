package tune

import (
	"cmp"
	"math"
	"slices"
)

// A glimpse ends once it has so many seconds and reports, and they lie near enough to a line.
const glimpseSeconds, glimpseReports = 120, 5

// A finished task counts for the number of tasks that it had beside it for so much of its time.
const mostly = 0.9

// A version's first task compiles kernels and fills caches, which makes too much of one shorter than this.
const coldSeconds = 300

// Run follows one process of a task.
type Run struct {
	flop    float64
	resumed bool // its time in earlier runs is unknown
	elapsed float64
	// seconds[n-1] is its time as one of n tasks, and mixed that beside other versions.
	seconds []float64
	mixed   float64

	company []*Run // itself included
	alike   bool

	fraction     float64
	moved, timed bool // it has reported progress; its use of CPUs has been seen
	cpu          cpuReading
	line         line
	first        float64 // its first glimpse in this company
}

// NewRun begins to follow a task of an estimated size, which has run for some seconds before.
func NewRun(flop, elapsed, fraction float64) *Run {
	return &Run{flop: cmp.Or(max(flop, 0), 1), resumed: elapsed > 0, elapsed: elapsed, fraction: fraction}
}

// Among notes all that runs on the card from now on, this task included, and
// whether all are of its version. Only then does what they do tell anything.
func (t *Run) Among(company []*Run, alike bool, elapsed float64) {
	t.advance(elapsed)
	if len(company) != len(t.company) || alike != t.alike {
		t.line, t.first, t.cpu = line{}, 0, cpuReading{}
	}
	t.company, t.alike = company, alike
	for len(t.seconds) < len(company) {
		t.seconds = append(t.seconds, 0)
	}
}

// Crowd returns the most tasks that have been on the card at once during the run.
func (t *Run) Crowd() int { return len(t.seconds) }

func (t *Run) advance(elapsed float64) {
	seconds := elapsed - t.elapsed
	if t.elapsed = elapsed; len(t.company) == 0 {
		return
	}
	if t.seconds[len(t.company)-1] += seconds; !t.alike {
		t.mixed += seconds
	}
}

// Progressed notes a task's fraction done, and reports whether that has ended a glimpse.
func (r *Record) Progressed(t *Run, elapsed, fraction float64) bool {
	if fraction == t.fraction {
		return false
	}
	t.fraction, t.moved = fraction, true
	// A task that is still setting up leaves the card to the others.
	if !t.alike || t.line.n == 0 && slices.ContainsFunc(t.company, func(o *Run) bool { return !o.moved }) {
		return false
	}
	t.line.add(elapsed, fraction)
	slope, ok := t.line.slope()
	if !ok {
		return false
	}
	t.line = line{}
	r.measured(len(t.company))
	if cost := 1 / (slope * t.flop); t.first == 0 {
		t.first = cost
		r.level(len(t.company)).Glimpsed.add(cost)
	} else {
		r.Wobble.add(squaredGap(cost, t.first))
	}
	return true
}

func squaredGap(a, b float64) float64 { return math.Log(a/b) * math.Log(a/b) }

// UsedCPU notes the CPU time that a task has had so far. What it took to set itself up is left out.
func (r *Record) UsedCPU(t *Run, elapsed, cpuSeconds float64) {
	const least = 25 // seconds
	last := t.cpu
	if last.elapsed > 0 && elapsed < last.elapsed+least {
		return
	}
	if t.cpu = (cpuReading{elapsed, cpuSeconds}); last.elapsed > 0 && cpuSeconds >= last.seconds && t.alike {
		r.level(len(t.company)).uses((cpuSeconds - last.seconds) / (elapsed - last.elapsed))
		t.timed = true
	}
}

type cpuReading struct{ elapsed, seconds float64 }

// Finished notes a task's success, and returns the seconds that the whole of it would have taken alone.
func (r *Record) Finished(t *Run, elapsed, cpuSeconds float64) (alone float64) {
	t.advance(elapsed)
	r.measured(len(t.company))
	var total float64
	for i, seconds := range t.seconds {
		total, alone = total+seconds, alone+seconds*r.Pace(i+1)
	}
	if total <= 0 {
		return elapsed
	}
	alone *= elapsed / total
	longest, cold := slices.Max(t.seconds), !r.Warm && elapsed < coldSeconds
	if r.Warm = true; cold || t.resumed || longest-t.mixed < mostly*total {
		return alone
	}
	tasks := slices.Index(t.seconds, longest) + 1
	cost := alone / r.Pace(tasks) / t.flop
	// Progress too crooked for a glimpse casts doubt on those that there have been.
	slope, _ := t.line.slope()
	if r.level(tasks).Finished.add(cost); len(t.company) == tasks && (t.first > 0 || slope > 0) {
		r.Bias.add(squaredGap(cost, cmp.Or(t.first, 1/(slope*t.flop))))
	}
	if !t.timed { // it was too short to be watched
		r.level(tasks).uses(cpuSeconds / elapsed)
	}
	return alone
}

// line fits a straight line to points by least squares, so that neither
// noise in a report nor its coming late does more than lengthen a glimpse.
type line struct {
	n, start, span float64
	x, y           float64 // means
	xx, xy, yy     float64 // sums of products about them
}

func (l *line) add(x, y float64) {
	if l.n++; l.n == 1 {
		l.start = x
	}
	dx, dy := x-l.x, y-l.y
	l.span, l.x, l.y = x-l.start, l.x+dx/l.n, l.y+dy/l.n
	l.xx, l.xy, l.yy = l.xx+dx*(x-l.x), l.xy+dx*(y-l.y), l.yy+dy*(y-l.y)
}

// slope reports whether the line rises, at a rate that is known well enough.
func (l *line) slope() (slope float64, ok bool) {
	if l.n < glimpseReports || l.span < glimpseSeconds {
		return 0, false
	}
	slope = l.xy / l.xx
	err := math.Sqrt(max(l.yy-slope*l.xy, 0) / (l.n - 2) / l.xx)
	return slope, err < resolution*slope
}

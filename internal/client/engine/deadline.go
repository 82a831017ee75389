package engine

import "math"

const (
	// doubt stretches estimates when they are held against deadlines.
	doubt = 1.25
	// reportMargin is left before a deadline, to upload and report in.
	reportMargin = hour
)

// markUrgent finds the lanes that would be late on their fair part of the
// devices. Those go first, earliest deadline first, and so get more than it.
func (e *Engine) markUrgent(now float64) {
	for _, l := range e.lanes {
		was := l.urgent
		l.urgent = len(l.ready) > 0 && e.atRisk(l, e.fairPace(l), now)
		l.critical = l.urgent && e.outOfSlack(l, now)
		e.replace = e.replace || l.urgent || was
	}
}

// outOfSlack reports whether a lane that max_concurrent holds to a part of the devices
// needs all its places from now on. It cannot catch up once earlier deadlines are met.
func (e *Engine) outOfSlack(l *lane, now float64) bool {
	most := float64(l.limits().left())
	return most < e.fullPace(l) && e.endsAfter(l, most, now, func(t *Task) float64 { return t.Deadline - reportMargin })
}

// atRisk reports whether a lane would be late with so many tasks running at once.
func (e *Engine) atRisk(l *lane, atOnce, now float64) bool {
	return e.endsAfter(l, atOnce, now, e.aimFor)
}

func (e *Engine) endsAfter(l *lane, atOnce, now float64, due func(*Task) float64) bool {
	// Running tasks hold the devices at first, and rivals take their part after.
	wait, pace := e.soonestFree(l, now), atOnce*e.availability()
	queued := 0.0
	for _, t := range l.ready {
		remaining := doubt * t.Remaining(now)
		queued += remaining
		if now+wait+max(queued/pace, remaining/e.availability()) > due(t) {
			return true
		}
	}
	return false
}

// aimFor returns when a task should be done, so that an outage of its project
// does not make it late. The stock client leaves its minimum buffer for that.
func (e *Engine) aimFor(t *Task) float64 {
	margin := (t.Deadline - t.ReceivedAt) / 3
	if e.stock() {
		margin = e.buffer().Low()
	}
	return t.Deadline - max(margin, reportMargin)
}

// spareCPUs returns how many CPUs the running GPU tasks leave to CPU tasks. It is
// at least one, since an urgent task starts even if they leave none.
func (e *Engine) spareCPUs() float64 {
	taken := 0.0
	for _, l := range e.lanes {
		if l.usage.GPUs > 0 {
			taken += float64(l.running) * l.usage.CPUs
		}
	}
	return max(float64(e.cpus)-math.Floor(taken+tolerance), 1)
}

// fullPace returns how many of a lane's tasks its devices can run at once.
func (e *Engine) fullPace(l *lane) float64 {
	if l.usage.GPUs > 0 {
		return float64(l.cards.Len()) / l.usage.GPUs
	}
	return e.spareCPUs() / max(l.usage.CPUs, tolerance)
}

// fairPace returns how many of a lane's tasks run at once when every rival lane has its share.
func (e *Engine) fairPace(l *lane) float64 {
	const leastShare = 1e-6
	shares := 0.0
	for _, o := range e.lanes {
		if len(o.ready)+o.running > 0 && (o == l || o.competesWith(l)) {
			shares += max(o.project.share, leastShare)
		}
	}
	atOnce := e.fullPace(l) * (max(l.project.share, leastShare) / shares)
	// Other lanes are likely to keep the places that they have, but for the one that an urgent lane takes.
	return min(atOnce, float64(max(l.running+e.placesFor(l).left(), 1)))
}

func (l *lane) competesWith(o *lane) bool {
	return l.cards&o.cards != 0 || l.usage.GPUs == 0 && o.usage.GPUs == 0
}

// soonestFree returns how long it is until a running task leaves a device that the lane can use.
func (e *Engine) soonestFree(l *lane, now float64) float64 {
	soonest := never
	for _, t := range e.running {
		if t.holdsDeviceOf(l) {
			soonest = min(soonest, t.Remaining(now))
		}
	}
	if soonest == never {
		return 0
	}
	return soonest
}

func (t *Task) holdsDeviceOf(l *lane) bool {
	return t.run.on&l.cards != 0 || l.usage.GPUs == 0 && t.lane.usage.GPUs == 0
}

// slack returns how long a task can wait and still be in time.
func (e *Engine) slack(t *Task, now float64) float64 {
	return t.Deadline - reportMargin - now - doubt*t.Remaining(now)/e.availability()
}

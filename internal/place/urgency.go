package place

import (
	"cmp"
	"iter"
	"math"
)

const (
	// Doubt stretches estimates when they are held against deadlines.
	Doubt = 1.25
	// ReportMargin is left before a deadline, to upload and report in.
	ReportMargin = 3600
)

// Margin returns how long before its deadline a task that was allowed so many
// seconds should be done, so that an outage of its project does not make it late.
func Margin(allowed float64) float64 { return allowed / 3 }

// Due is a waiting task, as far as its deadline goes.
type Due struct{ Remaining, Deadline, Margin float64 }

// Queue is all that waits in a lane.
type Queue struct {
	// From is when a running task first leaves a device that the lane can use.
	From float64
	// Availability is the fraction of the time in which tasks run.
	Availability float64
	Tasks        iter.Seq[Due] // in the order in which they would start
}

// AtRisk reports whether a task would eat into its margin with so many running at once.
func (q Queue) AtRisk(atOnce float64) bool { return q.late(atOnce, true) }

func (q Queue) late(atOnce float64, withMargin bool) bool {
	queued := 0.0
	for t := range q.Tasks {
		margin := float64(ReportMargin)
		if withMargin && t.Margin > margin {
			margin = t.Margin
		}
		remaining, allowed := Doubt*t.Remaining, (t.Deadline-margin-q.From)*q.Availability
		if queued += remaining; queued > allowed*atOnce || remaining > allowed {
			return true
		}
	}
	return false
}

// Review marks a lane that would be late on its fair part of the devices. Such
// lanes go first, earliest deadline first, and so get more than that part. It
// reads the whole queue, so it is for now and then, and not for each start.
func (h *Host) Review(l *Lane, q Queue) {
	full := h.fullPace(l)
	l.Urgent = l.Waiting && q.AtRisk(h.fairPace(l, full))
	// A lane that a limit holds to a part of the devices cannot catch up once earlier deadlines are met.
	most := float64(min(cmp.Or(max(l.Project.Most, 0), Unlimited), cmp.Or(max(l.App.Most, 0), Unlimited)))
	l.Critical = l.Urgent && most < full && q.late(most, false)
}

// fullPace returns how many of a lane's tasks its devices can run at once.
func (h *Host) fullPace(l *Lane) float64 {
	if l.GPUs > 0 && l.Width() == 1 && (l.Shares != nil || l.App.PerCard != nil) {
		tasks := 0.0
		for i := range l.Cards.All {
			tasks += h.AtOnce(l, i)
		}
		return tasks
	}
	if l.GPUs > 0 {
		return float64(l.Cards.Len()) / l.GPUs
	}
	feeding := 0.0
	for _, o := range h.Lanes {
		if o.GPUs > 0 {
			feeding += float64(o.Running) * o.CPUsOn(o.Cards)
		}
	}
	// An urgent task starts even if GPU tasks leave no CPU.
	return max(float64(h.CPUs)-math.Floor(feeding+Tolerance), 1) / max(l.CPUs, Tolerance)
}

// fairPace returns how many of a lane's tasks run at once when every rival lane has its share.
func (h *Host) fairPace(l *Lane, full float64) float64 {
	const leastShare = 1e-6
	shares, undisputed := 0.0, l.Cards
	for _, o := range h.Lanes {
		if (o.Waiting || o.Running > 0) && (o == l || o.CompetesWith(l)) {
			shares += max(o.Project.Share, leastShare)
			if o != l {
				undisputed &^= o.Cards
			}
		}
	}
	part := max(l.Project.Share, leastShare) / shares
	if l.Width() == 1 && undisputed != 0 {
		// Such cards are its own whatever its share. If it hurried onto the others, they would run dry.
		part = max(part, float64(undisputed.Len())/float64(l.Cards.Len()))
	}
	// Other lanes are likely to keep the places that they have, but for the one that an urgent lane takes.
	return min(full*part, float64(max(l.Running+l.Places(), 1)))
}

package fetch

import (
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// The server fills one resource after another in a fixed order, so when it has
// little to give, the first takes all. Only the sizes of a request can steer it.

// portion is a lane's part of a ration.
type portion struct {
	*lane
	each  float64 // device-seconds of a task; 0 if unknown
	tasks int
}

// idle returns how many tasks could start at once.
func (p *portion) idle() int { return int(math.Ceil(p.idleSoon/p.grain - epsilon)) }

func (p *portion) sated() bool {
	return p.tasks >= p.idle() && float64(p.tasks)*p.each >= p.Seconds
}

// nextStart estimates when one more task would start.
func (p *portion) nextStart(high float64) float64 {
	if p.tasks < p.idle() {
		return float64(p.tasks) * epsilon // so that idle lanes take turns
	}
	return max(high-p.shortfall/p.devices, 0) + float64(p.tasks)*p.each/p.devices
}

// steer shares out what a project is expected to give among the lanes that want
// work, and reports whether it cut any of them.
func (d *devicePlanner) steer(p *Project, lanes []lane) (trimmed bool) {
	if p.History.Ration == 0 {
		return false
	}
	parts := make([]portion, 0, len(lanes))
	for i := range lanes {
		// A lane that rides along only on the off chance is left as it is.
		if l := &lanes[i]; l.Seconds > 0 && (!l.backedOff || l.history.TaskSeconds > 0 || l.history.Backoff.CrowdedOut) {
			parts = append(parts, portion{lane: l, each: l.history.TaskSeconds})
		}
	}
	if len(parts) < 2 {
		return false
	}
	if slices.ContainsFunc(parts, func(p portion) bool { return p.each == 0 && p.idle() > 0 }) {
		// A task for each idle device feeds them all, and shows how long tasks take.
		for i := range parts {
			parts[i].tasks = parts[i].idle()
		}
	} else {
		setAside(p, parts)
		d.deal(p, parts)
	}
	keepOneDue(parts)
	for i := range parts {
		trimmed = parts[i].trim() || trimmed
	}
	return trimmed
}

// setAside gives an equal part of the ration to each lane that shares no app with
// another. It takes no job from them, and waiting for them to be full would keep a
// project with scarce CPU work off the GPU for good.
func setAside(p *Project, parts []portion) {
	if p.History.Ceiling > 0 || !p.hasVersions() {
		return
	}
	for i := range parts {
		part := &parts[i]
		if !slices.ContainsFunc(parts, func(o portion) bool { return o.lane != part.lane && p.hasAppFor(part.Resource, o.Resource) }) {
			part.tasks = max(p.History.Ration/len(parts), 1)
		}
	}
}

// deal hands out a ration task by task. Under a limit on tasks in progress each
// goes where it would start soonest, which keeps every device busy. When tasks
// are scarce each goes where it would end soonest, and the dealing goes on until
// it has reached every idle device.
func (d *devicePlanner) deal(p *Project, parts []portion) {
	limited := p.History.Ceiling > 0
	left := max(p.History.Ration, p.History.Ceiling-d.projects[parts[0].Project].tasks-p.Uploading)
	for range 4 * maxRunnable {
		var best *portion
		bestAt, anyIdle := math.Inf(1), false
		for i := range parts {
			part := &parts[i]
			if part.sated() || part.each == 0 && part.tasks > 0 {
				continue
			}
			at := part.nextStart(d.high)
			if !limited {
				at += part.each / part.grain
			}
			if at < bestAt {
				best, bestAt = part, at
			}
			anyIdle = anyIdle || part.tasks < part.idle()
		}
		// Tasks that end together are dealt together, or rounding would decide between them.
		if best == nil || left <= 0 && !anyIdle && (limited || !endsWithOthers(best, bestAt, parts, d.high)) {
			return
		}
		best.tasks++
		left--
	}
}

// endsWithOthers reports whether a task that ends at a given time would add
// next to nothing to the time that those already dealt take.
func endsWithOthers(next *portion, end float64, parts []portion, high float64) bool {
	for _, p := range parts {
		if p.lane != next.lane && p.tasks > 0 {
			if p.tasks--; end <= 1.02*(p.nextStart(high)+p.each/p.grain) {
				return true
			}
		}
	}
	return false
}

// keepOneDue makes sure that a lane that causes the request is part of it.
func keepOneDue(parts []portion) {
	var hungriest *portion
	for i := range parts {
		switch p := &parts[i]; {
		case p.due && p.tasks > 0:
			return
		case p.due && (hungriest == nil || p.dry < hungriest.dry):
			hungriest = p
		}
	}
	if hungriest != nil {
		hungriest.tasks = 1
	}
}

// trim cuts a lane's demand to its portion, and reports whether that is less.
func (p *portion) trim() bool {
	// The last task overshoots, so half a task short asks for exactly that many.
	seconds := max((float64(p.tasks)-0.5)*p.each, 1)
	switch {
	case p.tasks == 0:
		p.refuse(Reason{Code: HungrierFirst})
	case p.each > 0 && p.sated() || seconds >= p.Seconds:
		return false
	default:
		p.Seconds, p.Instances = seconds, min(p.Instances, float64(p.tasks)*p.grain)
		p.ask(Reason{Code: Rationed, Count: p.tasks})
	}
	return true
}

func (l *lane) unanswered(p *Project) *Asked {
	for i := range p.History.Unanswered {
		if a := &p.History.Unanswered[i]; a.Resource == l.Resource && a.Class == l.classID {
			return a
		}
	}
	return nil
}

// recoverLost repeats a request whose reply never came, and reports whether there is one.
//
// The server resends a lost task as the fastest version among the resources
// still wanted, and expires it if there is none. So the request describes the
// same cards, wants nothing else, and wants each resource until its last task is
// back, which takes a margin. A GPU gets no margin if it could use it to take
// the tasks of a resource that is served after it.
func (d *devicePlanner) recoverLost(p *Project, lanes []lane) bool {
	lost := func(l lane) bool { return l.open && l.unanswered(p) != nil }
	if len(p.History.Unanswered) == 0 || !slices.ContainsFunc(lanes, lost) {
		return false
	}
	for i := range lanes {
		l := &lanes[i]
		if !lost(*l) {
			if l.open {
				l.refuse(Reason{Code: LostReplyFirst})
			}
			continue
		}
		a := l.unanswered(p)
		l.Demand = wire.Demand{Seconds: a.Seconds, Instances: a.Instances, EstimatedDelay: a.Delay}
		if !couldTakeOthers(p, l.Resource) {
			l.Seconds += max(l.history.LongestSeconds, a.Seconds/10)
		}
		if l.Instances > 0 {
			l.Seconds = max(l.Seconds, 1)
		}
		l.due = l.Seconds > 0
		if l.ask(Reason{Code: Recovering}); !l.due {
			l.refuse(Reason{Code: LostReplyFirst})
		}
	}
	return slices.ContainsFunc(lanes, func(l lane) bool { return l.due })
}

// couldTakeOthers reports whether a GPU could be resent tasks that were meant for
// another resource of the lost request. Unless all is known, it could.
func couldTakeOthers(p *Project, r wire.Resource) bool {
	return r != wire.CPU && slices.ContainsFunc(p.History.Unanswered, func(other Asked) bool {
		return other.Resource != r && (p.hasAppFor(r, other.Resource) || !p.hasVersion(r) || !p.hasVersion(other.Resource))
	})
}

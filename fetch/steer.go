package fetch

import (
	"math"
	"slices"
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
func (p *portion) nextStart() float64 {
	if p.tasks < p.idle() {
		return float64(p.tasks) * epsilon // so that idle lanes take turns
	}
	return max(p.high-p.shortfall/p.devices, 0) + float64(p.tasks)*p.each/p.devices
}

// steer shares out what a project is expected to give among the lanes that want work.
func (d *devicePlanner) steer(p *Project, lanes []lane) {
	shared := p.History.sharedLimit()
	ration, more := max(shared.tasks-d.held(lanes[0].Project, shared.scope), 1), false
	if shared.tasks == 0 {
		shared.scope = everything
		ration, more = p.History.ration()
	}
	if ration == 0 {
		return
	}
	parts := make([]portion, 0, len(lanes))
	for i := range lanes {
		// A lane that rides along only on the off chance is left as it is.
		l := &lanes[i]
		if l.Seconds == 0 || !shared.scope.has(l.Resource) || l.backedOff && l.past.served == nil && !l.past.passedOver && l.limits == nil {
			continue
		}
		// Under a long delay, what is left for a vendor's other classes is gone before their turn.
		switch last := len(parts) - 1; {
		case last < 0 || parts[last].Resource != l.Resource || !longDelay(p) || shared.tasks > 0:
			parts = append(parts, portion{lane: l, each: l.taskSeconds()})
		case l.hungrier(parts[last].lane):
			parts[last] = portion{lane: l, each: l.taskSeconds()}
		}
	}
	if len(parts) < 2 {
		return
	}
	if slices.ContainsFunc(parts, func(p portion) bool { return p.each == 0 && p.idle() > 0 }) {
		// A task for each idle device feeds them all, and shows how long tasks take.
		for i := range parts {
			parts[i].tasks = parts[i].idle()
		}
	} else {
		if shared.tasks == 0 {
			setAside(p, parts, ration)
		}
		if deal(parts, ration, shared.tasks > 0); more {
			askForMore(parts, ration)
		}
	}
	keepOneDue(parts)
	for i := range parts {
		parts[i].trim()
	}
}

// setAside gives an equal part of the ration to each lane that shares no app with
// another. It takes no job from them, and waiting for them to be full would keep a
// project with scarce CPU work off the GPU for good.
func setAside(p *Project, parts []portion, ration int) {
	if !p.hasVersions() {
		return
	}
	for i := range parts {
		part := &parts[i]
		if !slices.ContainsFunc(parts, func(o portion) bool { return o.lane != part.lane && p.hasAppFor(part.Resource, o.Resource) }) {
			part.tasks = max(ration/len(parts), 1)
		}
	}
}

// deal hands out a ration task by task. Under a limit on tasks in progress each
// goes where it would start soonest, which keeps every device busy. When tasks
// are scarce each goes where it would end soonest, and the dealing goes on until
// it has reached every idle device.
func deal(parts []portion, left int, limited bool) {
	for range 4 * maxRunnable {
		var best *portion
		bestAt, anyIdle := math.Inf(1), false
		for i := range parts {
			part := &parts[i]
			if part.sated() || part.each == 0 && part.tasks > 0 {
				continue
			}
			at := part.nextStart()
			if !limited {
				at += part.each / part.grain
			}
			if at < bestAt {
				best, bestAt = part, at
			}
			anyIdle = anyIdle || part.tasks < part.idle()
		}
		// Tasks that end together are dealt together, or rounding would decide between them.
		if best == nil || left <= 0 && !anyIdle && (limited || !endsWithOthers(best, bestAt, parts)) {
			return
		}
		best.tasks++
		left--
	}
}

// endsWithOthers reports whether a task that ends at a given time would add
// next to nothing to the time that those already dealt take.
func endsWithOthers(next *portion, end float64, parts []portion) bool {
	for _, p := range parts {
		if p.lane != next.lane && p.tasks > 0 {
			if p.tasks--; end <= 1.02*(p.nextStart()+p.each/p.grain) {
				return true
			}
		}
	}
	return false
}

// askForMore adds tasks that the project may not have. They go to the lanes that
// the server fills last, where they take nothing from the others.
func askForMore(parts []portion, tasks int) {
	for i := range parts {
		for p := &parts[i]; tasks > 0 && p.each > 0 && !p.sated(); tasks-- {
			p.tasks++
		}
	}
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

// trim cuts a lane's demand to its portion.
func (p *portion) trim() {
	// The last task overshoots, so half a task short asks for exactly that many.
	seconds := max((float64(p.tasks)-0.5)*p.each, 1)
	switch {
	case p.tasks == 0:
		p.refuse(Reason{Code: HungrierFirst})
	case p.each > 0 && p.sated() || seconds >= p.Seconds:
	default:
		p.Seconds, p.Instances = seconds, min(p.Instances, float64(p.tasks)*p.grain)
		p.ask(Reason{Code: Rationed, Count: p.tasks})
	}
}

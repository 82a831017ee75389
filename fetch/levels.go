package fetch

import (
	"cmp"
	"math"
	"slices"
)

// A version that has yet to run on the cards gets a buffer of firstTaste. Once a task
// has run for settling, it gets secondTaste, and after a success the volunteer's.
const firstTaste, settling, secondTaste = hour / 2, 180, 2 * hour

// oneTask is the least work that can be asked for.
const oneTask = 1

// bridge returns the work that lasts from one request to the next, with a margin.
func bridge(p *Project) float64 { return min(1.25*p.History.Delay, 4*hour) }

// longDelay reports whether the wait between a project's requests outlasts the smallest buffer, so that each must count.
func longDelay(p *Project) bool { return p.History.Delay > fetchTime }

// little is the least buffer that does not leave a device idle.
func little(p *Project) float64 { return max(firstTaste, bridge(p)) }

// setLevels finds the buffer that a lane is to keep.
func (d *devicePlanner) setLevels(p *Project, l *lane) {
	l.low, l.high = d.low, max(d.high, bridge(p))
	switch held := d.projects[l.Project].tasks; {
	case l.sparing.Code != "":
		d.pauseAfterFailures(p, l)
	case p.Share <= 0:
		l.sparing = Reason{Code: Backup, Bound: d.lastCall}
	case d.s.Buffer.Minimal:
		l.sparing = Reason{Code: BufferFull, Bound: d.lastCall}
	case held > maxRunnable:
		l.sparing = Reason{Code: TooManyTasks, Count: held, Max: maxRunnable}
	case l.Class != None && d.s.Wary && l.most == 0:
		if most := d.trust(p, l); most < l.high {
			l.most = most
		}
	}
	switch l.sparing.Code {
	case "":
	case Backup:
		l.low, l.high = d.lastCall, max(fetchTime, bridge(p))
	default:
		l.low, l.high = d.lastCall, fetchTime
	}
}

// trust returns the most work that it is safe to hold of what a lane is likely to be sent.
func (d *devicePlanner) trust(p *Project, l *lane) float64 {
	if l.past.served == nil {
		return little(p)
	}
	most := maxSeconds
	for _, got := range l.past.served.Got {
		switch v := p.version(got.App, got.PlanClass); {
		case v.Works&^v.Barred&l.cards != 0:
		case l.cards&^v.Failing == 0:
			return oneTask
		case d.hasSettled(l, &got):
			most = min(most, secondTaste)
		default:
			most = min(most, firstTaste)
		}
	}
	for _, o := range l.offers {
		wavers := func(rival offer) bool {
			return rival.app == o.app && rival.planClass != o.planClass && l.cards&^rival.reach == 0 && rival.reach&^o.reach == 0 &&
				d.s.Now-min(rival.at, o.at) < day/4
		}
		switch {
		case l.cards&^o.reach != 0 || l.Only != "":
		case o.reach&d.active&^o.Barred == 0:
			most = min(most, firstTaste) // it may come again
		case l.lastGot(&o) && slices.ContainsFunc(l.offers, wavers):
			most = min(most, secondTaste) // the server is still choosing, by chance, and each request is a new draw
		}
	}
	return max(most, little(p))
}

// boundByTrust keeps the project's own queue within what it is trusted with. Other projects fill the rest.
func (d *devicePlanner) boundByTrust(l *lane, b *backlog) {
	queued := b.own / b.devices
	switch {
	case l.most == 0 || l.Seconds == 0 || l.Seconds <= (l.most-queued)*b.devices:
		return
	case queued <= l.most/2 || l.idleSoon > 0:
		l.Seconds = max((l.most-queued)*b.devices, oneTask)
		l.ask(Reason{Code: Unproven, Bound: l.most})
	default:
		l.refuse(Reason{Code: Unproven, Bound: l.most})
		d.wake.after(min(queued-l.most/2, max(l.dry-d.lastCall, settling))*l.availability, forecastFloor)
	}
	l.partial = true
}

// hasSettled reports whether a task of a version has been running on one of a lane's cards for a while.
func (d *devicePlanner) hasSettled(l *lane, got *Delivery) bool {
	for i := range d.s.Tasks {
		t := &d.s.Tasks[i]
		if t.Project != l.Project || t.Cards&l.cards == 0 || t.App != got.App || t.PlanClass != got.PlanClass {
			continue
		}
		if t.On&l.cards != 0 && t.Elapsed >= settling {
			return true
		}
		if t.On&l.cards != 0 || d.s.Now-t.Received < settling {
			d.wake.after(settling-t.Elapsed, forecastFloor)
		}
	}
	return false
}

// pauseAfterFailures spaces out the tries of a way that brings only barred versions.
// Each costs a task, but lowers that version's quota, until the server sends another.
func (d *devicePlanner) pauseAfterFailures(p *Project, l *lane) {
	if l.past.last == nil {
		return
	}
	retries := 0
	for v := range current(p, l.way()) {
		retries = max(retries, v.Retries)
	}
	since := l.past.askedAt - min(math.Ldexp(firstBackoff, 2*retries), day) + firstBackoff // the pauses grow fourfold
	l.past.until = l.past.backoffFrom(min(since, cmp.Or(l.past.emptySince, since)))
}

package fetch

import (
	"cmp"
	"math"
)

// past is what the stored exchanges say of one way of asking.
type past struct {
	// last is the latest exchange, at askedAt; served is the latest answer with work, at servedAt.
	last              *Exchange
	served            *Answer
	askedAt, servedAt float64
	// emptySince is when the answers without work began, if the last is one, and
	// until the end of the backoff that follows from them.
	emptySince, until float64
	refusals          int // that are still stored
	// futile is set when the project has shown that it has nothing that would feed the devices.
	futile bool
	// passedOver is set when the last tasks that it could have had all went to others.
	passedOver bool
	// Of the tasks last received: their mean and greatest seconds as the server reckons
	// them, and the least time allowed for one.
	taskSeconds, longestSeconds, span float64
}

func (h *History) pastOf(w way, now float64) (p past) {
	// A refusal right after work for another class shows that it is the description that gets none.
	workAt, conclusive, workSince := math.Inf(-1), false, false
	for i := range h.Exchanges {
		x := &h.Exchanges[i]
		a := x.answerFor(w.resource)
		if a.Forgiven && a.way() == w {
			p.last, p.emptySince, p.refusals, p.futile, p.askedAt = nil, 0, 0, false, 0
		}
		if a == &noAnswer || a.Forgiven {
			continue
		}
		own, served := a.way() == w, a.served()
		if got := a.total(); got.Tasks > 0 && (own || p.served == nil) {
			p.taskSeconds, p.longestSeconds, p.span = got.Seconds/float64(got.Tasks), got.Longest, cmp.Or(got.Span, p.span)
		}
		switch {
		case !own:
			workSince = workSince || served
		case served:
			p.served, p.servedAt, p.emptySince, p.refusals, p.futile, p.passedOver = a, x.At, 0, 0, false, false
		default:
			if x.tasks() > 0 {
				p.passedOver = p.emptySince == 0 && x.crowdedOut(a)
			}
			p.refusals++
			p.emptySince, p.futile = cmp.Or(p.emptySince, x.At), a.Unfit || len(a.Got) > 0
			conclusive = p.served == nil && (conclusive || x.At-workAt < firstBackoff+2*h.Delay)
		}
		if served {
			workAt = x.At
		}
		if own {
			p.last, p.askedAt, workSince = x, x.At, false
		}
	}
	p.setBackoff(h, w, now, workSince && !conclusive)
	return p
}

// setBackoff finds the pause that follows from the refusals. With outdated, work has come since the last.
func (p *past) setBackoff(h *History, w way, now float64, outdated bool) {
	switch {
	case p.last == nil || p.askedAt == 0:
		b := h.backoff(w.resource, w.class)
		p.askedAt, p.until = b.Since, b.Until
		if b.Until > 0 {
			p.emptySince = b.Since - max(b.Interval-firstBackoff, 0)
		}
	case p.emptySince == 0, p.askedAt > now:
	case p.passedOver && p.refusals == 1, outdated && !p.futile:
		// The refusal says nothing of what there is now.
	default:
		p.until = p.backoffFrom(p.emptySince)
	}
}

// backoffFrom lets a pause last about as long as the trouble before it, and so double, up to a day.
func (p *past) backoffFrom(since float64) float64 {
	first := float64(firstBackoff)
	if p.futile {
		first = hour
	}
	return p.askedAt + min(first+p.askedAt-since, day)*(0.5+p.last.Chance)
}

// crowdedOut reports whether a resource that the server fills before a's took all that there was.
func (x *Exchange) crowdedOut(a *Answer) bool {
	for i := range x.Answers {
		if o := &x.Answers[i]; resourceIndex(o.Resource) > resourceIndex(a.Resource) && o.tasks() > 0 {
			return a.tasks() == 0
		}
	}
	return false
}

// backoffEnd returns when a lane may next cause a request.
func (d *devicePlanner) backoffEnd(l *lane) (end float64) {
	if d.why == Forced || d.s.Eager && !l.past.futile && l.sparing.Code != Failing {
		return 0
	}
	for _, lim := range l.limits {
		end = max(end, d.roomUnder(l, lim))
	}
	if l.limits != nil && l.past.last.Limit || l.past.until <= d.s.Now {
		return end
	}
	until := l.past.until
	if !l.past.futile && l.sparing.Code != Failing && !l.follows && !d.supplied(l) {
		until = min(until, d.nextPoll(l))
	}
	return max(end, until)
}

// The pause in asking for one empty device is firstPause, or one of droughtParts
// of the time without work. For any number, it is from shortestPause to longestPause.
// Devices that have work can wait for one of queueParts of it.
const (
	firstPause, droughtParts    = 240, 16
	shortestPause, longestPause = 90, hour
	queueParts                  = 8
)

// nextPoll cuts short the backoff of devices that no other project supplies. One
// that had work lately is likely to have more soon, and others may take it within
// minutes. The more devices wait, and the less they have, the more a pause costs.
func (d *devicePlanner) nextPoll(l *lane) float64 {
	pause := max((l.past.askedAt-l.past.servedAt)/droughtParts, firstPause) / math.Sqrt(max(l.idleSoon, 1))
	earliest := l.past.askedAt + within(pause, shortestPause, longestPause)
	if l.past.served == nil {
		return max(earliest, d.reaches(l, fetchTime))
	}
	return max(earliest, l.past.askedAt+(d.s.Now+l.dry-l.past.askedAt)/queueParts)
}

// reaches returns the earliest time at which a lane has only so much work left, or 0 if it has no more now.
func (d *devicePlanner) reaches(l *lane, level float64) float64 {
	if l.dry <= level {
		return 0
	}
	return d.s.Now + max((l.dry-level)*l.availability, forecastFloor)
}

func (d *devicePlanner) supplied(l *lane) bool {
	for pool := range d.pools(l) {
		if !d.claims[pool].supplied {
			return false
		}
	}
	return true
}

func (d *devicePlanner) backoffReason(l *lane) Reason {
	r := Reason{Code: BackedOff, Until: d.backoffEnd(l)}
	if l.sparing.Code == Failing {
		r.Code = Failing
	}
	for _, lim := range l.limits {
		if d.roomUnder(l, lim) == r.Until {
			r.Code, r.Count = ServerLimit, lim.tasks
		}
	}
	return r
}

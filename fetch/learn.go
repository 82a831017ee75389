package fetch

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// limitBackoff follows a reply that names a limit. It is long because tasks
// that finish end it early, and until one does there is no point in asking.
const limitBackoff = 4 * hour

// learn is the device policy's reading of a reply.
func (h *History) learn(o *outcome) {
	h.Lanes = slices.Clone(h.Lanes)
	for i := range h.Lanes {
		// New tasks must not hide from a lane that others have been done since it met a limit.
		if b := &h.Lanes[i].Backoff; b.Held > 0 {
			b.Held += o.tasks
		}
	}
	before := *h
	for _, a := range o.request.Asks {
		if d := o.got[resourceIndex(a.Resource)]; d.tasks > 0 {
			l := h.lane(a.Resource, a.classID)
			l.TaskSeconds, l.LongestSeconds = d.seconds/float64(d.tasks), d.longest
			l.DeadlineSpan = cmp.Or(d.span, l.DeadlineSpan)
			if d.useful > 0 && l.Backoff.drought() {
				h.endDroughts(a.Resource, o.now)
			}
			if d.useful > 0 {
				l.Backoff, l.ServedAt, l.PlanClasses = Backoff{}, o.now, withRecent(l.PlanClasses, d.planClasses...)
			}
			h.setLane(l)
		}
	}
	h.noteMost(o)
	if !o.request.WantsWork() {
		return
	}
	h.settleUnanswered(o)
	// A server that resends sends nothing new, so neither reply shows what it has.
	if !o.resent && !o.tooSoon {
		short, shared := h.backOff(o, &before)
		h.ration(o, short, shared)
	}
}

// drought reports whether the backoff is for a mere lack of work.
func (b Backoff) drought() bool { return b.Interval > 0 && !b.Futile && b.Held == 0 }

// endDroughts follows work that has come for a resource after a time without.
// Its other classes may ask at once, and so may any lane that has had work before.
func (h *History) endDroughts(r wire.Resource, now float64) {
	for i := range h.Lanes {
		if l := &h.Lanes[i]; (l.Resource == r || l.ServedAt > 0) && l.Backoff.drought() {
			l.Backoff.Until = min(l.Backoff.Until, now)
		}
	}
}

// settleUnanswered takes resent tasks off the work that was lost. A reply holds
// only so many of them, so more may be waiting until one comes with none.
func (h *History) settleUnanswered(o *outcome) {
	rest, more := slices.Clone(h.Unanswered), false
	for i := range rest {
		a := &rest[i]
		if r := resourceIndex(a.Resource); r != None && !slices.Contains(h.NoApps, a.Resource) {
			a.Seconds, a.Instances = max(a.Seconds-o.got[r].seconds, 0), max(a.Instances-o.got[r].instances, 0)
			more = more || a.Seconds > 0 || a.Instances > 0
		}
	}
	h.Unanswered, h.Attempts = nil, 0
	if o.resent && more {
		h.Unanswered, h.Attempts = rest, 1
	}
}

// backOff pauses the lanes that the reply left wanting, and reports whether
// they had to share less than they asked for, and whether a named limit did that.
func (h *History) backOff(o *outcome, before *History) (short, shared bool) {
	servedEarlier := 0
	// The server works through the resources from the last to the CPU.
	for r, all := nResources-1, wire.Resources(); r >= 0; r-- {
		a, d := o.request.Of(all[r]), o.got[r]
		if a.Seconds == 0 || slices.Contains(h.NoApps, a.Resource) {
			continue
		}
		l := h.lane(a.Resource, a.classID)
		v := verdict{
			ask: &a, got: d, earlier: before.lane(a.Resource, a.classID).Backoff,
			futile:     d.useful == 0 && (d.tasks > 0 || o.unfit[r]),
			wanting:    d.seconds < 0.9*a.Seconds || d.instances < a.Instances-1,
			crowdedOut: d.tasks == 0 && servedEarlier > 0,
			atCeiling:  h.Ceiling > 0 && o.tasks > 0 && o.held() >= h.Ceiling,
		}
		own, common := l.ownLimit(o), h.sharedLimit(o, a.Resource)
		v.named = o.limit && (own || common)
		l.Capped = l.Capped || o.limit && own
		v.atCap = l.Capped && own && d.tasks > 0
		shared = shared || o.limit && common
		switch {
		case !v.wanting:
			short = false // what held earlier lanes back did not hold this one
		case v.futile || a.backedOff && v.earlier.Held == 0, l.Capped && own && !common:
		case d.tasks > 0 || o.tasks == 0 || v.earlier.Interval == 0 || v.earlier.Held > 0:
			short = true // but not for a lane that is never served while others are
		}
		l.Backoff = v.backoff(l.Backoff, o)
		h.setLane(l)
		servedEarlier += d.tasks
	}
	return short, shared
}

// verdict is how one lane fared in a reply.
type verdict struct {
	ask     *Ask
	got     delivery
	earlier Backoff // before the reply

	futile, wanting bool
	crowdedOut      bool // it got nothing, and a lane served before it got something
	named           bool // the reply named a limit, and it can have been this lane that met it
	atCap           bool // its tasks have brought it back to a limit of its own
	atCeiling       bool // the project has as many tasks as when it last named a limit
}

// backoff returns the lane's next backoff. b is its present one, which useful tasks have cleared.
func (v *verdict) backoff(b Backoff, o *outcome) Backoff {
	limited := v.atCap || v.wanting && (v.named || v.atCeiling)
	switch {
	case v.ask.backedOff && v.got.useful == 0:
		// Riding along makes no backoff longer, but counts as the hourly try.
		b.Since, limited = o.now, limited || b.Held > 0 && o.tasks > 0
		b.Held = 0
	case v.futile:
		b, limited = b.grown(hour, o), false
		b.Futile = true
	case limited:
		b = b.grown(limitBackoff, o)
	case v.ask.Reason.Code == Rationed && v.earlier.Held > 0 && v.earlier.Until > o.now && v.atCeiling:
		// It got just the places that were free, so asking again would only meet the limit.
		b, limited = v.earlier, true
	case v.got.tasks > 0:
	case v.crowdedOut && b.Interval == 0:
		// Others may have taken all there was. It gets one more try, with them trimmed.
		b = Backoff{Since: o.now, Until: o.now, Interval: firstBackoff / 2}
	default:
		b = b.grown(firstBackoff, o)
	}
	b.CrowdedOut = v.crowdedOut && v.earlier.Interval == 0 && !limited && !b.Futile || v.earlier.CrowdedOut && o.tasks == 0
	if limited && !b.Futile {
		b.Held, b.Busy = o.held(), v.ask.Reason.Busy+v.got.seconds/max(v.ask.devices, 1)
	}
	return b
}

// ration updates the estimate of what the project can give in one reply.
func (h *History) ration(o *outcome, short, shared bool) {
	held := o.held()
	switch {
	case shared:
		h.Ration, h.Ceiling = 1, max(held, 1)
	case o.limit:
		// Each resource has a limit of its own, so they take nothing from each other.
		h.Ration, h.Ceiling = 0, 0
	case short && h.Ceiling > 0 && held >= h.Ceiling:
		h.Ration, h.Ceiling = 1, held
	case short:
		h.Ration = max(o.tasks, 1)
	case o.tasks == 0 || held <= h.Ceiling:
		// Nothing shows that the project has more to give.
	case o.request.trimmed:
		h.Ration = 2 * max(min(h.Ration, maxRunnable), o.tasks)
	case o.tasks > h.Ration:
		h.Ration, h.Ceiling = 0, 0
	}
}

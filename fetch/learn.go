package fetch

import (
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// limitBackoff follows a reply that names a limit. It is long because tasks
// that finish end it early, and until one does there is no point in asking.
const limitBackoff = 4 * hour

// learn is the device policy's reading of a reply.
func (h *History) learn(o *outcome) {
	for _, a := range o.request.Asks {
		if d := o.got[resourceIndex(a.Resource)]; d.tasks > 0 {
			l := h.lane(a.Resource, a.classID)
			l.TaskSeconds, l.LongestSeconds = d.seconds/float64(d.tasks), d.longest
			if d.span > 0 {
				l.DeadlineSpan = d.span
			}
			if d.useful > 0 {
				l.Backoff = Backoff{}
			}
			h.setLane(l)
		}
	}
	if !o.request.WantsWork() {
		return
	}
	h.settleUnanswered(o)
	// A server that resends sends nothing new, so neither reply shows what it has.
	if !o.resent && !o.tooSoon {
		h.ration(o, h.backOff(o))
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

// backOff pauses the lanes that the reply left wanting, and reports whether the
// project gave less than it could have been expected to.
func (h *History) backOff(o *outcome) (short bool) {
	servedEarlier := 0
	// The server works through the resources from the last to the CPU.
	for r, all := nResources-1, wire.Resources(); r >= 0; r-- {
		a, d := o.request.Of(all[r]), o.got[r]
		crowdedOut := servedEarlier > 0
		servedEarlier += d.tasks
		if a.Seconds == 0 || a.backedOff || slices.Contains(h.NoApps, a.Resource) {
			continue
		}
		l := h.lane(a.Resource, a.classID)
		futile := d.useful == 0 && (d.tasks > 0 || o.unfit[r])
		wanting := d.seconds < 0.9*a.Seconds || d.instances < a.Instances-1
		// A lane that was never served while others are is no sign of scarcity.
		short = short || wanting && !futile && (d.tasks > 0 || o.tasks == 0 || l.Backoff.Interval == 0)
		switch {
		case futile:
			l.Backoff = l.Backoff.grown(hour, o)
			l.Backoff.Futile = true
		case wanting && (o.limit || h.Ceiling > 0 && o.tasks > 0 && o.request.held+o.tasks >= h.Ceiling):
			l.Backoff = l.Backoff.grown(limitBackoff, o)
			l.Backoff.Held = o.request.held + o.tasks
			l.Backoff.Busy = a.Reason.Busy + d.seconds/max(a.devices, 1)
		case d.tasks > 0:
			continue
		case crowdedOut && l.Backoff.Interval == 0:
			// Others may have taken all there was. It gets one more try, with them trimmed.
			l.Backoff = Backoff{Since: o.now, Until: o.now, Interval: firstBackoff / 2}
		default:
			l.Backoff = l.Backoff.grown(firstBackoff, o)
		}
		h.setLane(l)
	}
	return short
}

// ration updates the estimate of what the project can give in one reply.
func (h *History) ration(o *outcome, short bool) {
	held := o.request.held + o.tasks
	switch {
	case o.limit:
		h.Ration, h.Ceiling = 1, max(held, 1)
	case short && h.Ceiling > 0 && held >= h.Ceiling:
		h.Ration, h.Ceiling = 1, held
	case short:
		h.Ration = max(o.tasks, 1)
	case o.tasks == 0:
	case o.request.trimmed:
		h.Ration = 2 * max(min(h.Ration, maxRunnable), o.tasks)
	case h.Ration > 0 && held > h.Ceiling && o.tasks > h.Ration:
		h.Ration, h.Ceiling = 0, 0
	}
}

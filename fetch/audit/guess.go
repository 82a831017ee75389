package audit

import (
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	// longQueue is the work in store, in seconds, beyond which the shortest usual deadlines fail.
	longQueue = 2 * 86400
	// firstKnownServer is the oldest scheduler known to look past work_req_seconds.
	firstKnownServer = 803
)

// refusalCauses ranks what could have made a server send nothing. It is never empty.
func (o *Outline) refusalCauses() []Cause {
	var causes []Cause
	var open []wire.Resource
	for _, r := range o.Wanted {
		switch {
		case o.switchedOff[r]:
			causes = append(causes, Cause{Reason: SwitchedOff, Likelihood: Certain, Resource: r})
		case o.noApp[r]:
			causes = append(causes, Cause{Reason: NoApp, Likelihood: Certain, Resource: r})
		case len(o.modelled[r]) > 0:
			causes = append(causes, o.modelled[r]...)
		default:
			open = append(open, r)
		}
	}
	if len(causes) > 0 && len(open) == 0 {
		rank(causes)
		return causes
	}
	// What closes one resource does not explain the others, so it comes last.
	return append(o.guesses(open), causes...)
}

// guesses weighs the usual causes for resources that the project could serve.
// They are listed in the order of how often they turn out to be the one.
func (o *Outline) guesses(resources []wire.Resource) []Cause {
	held := o.heldFor(resources...)
	if all := o.heldFor(); o.maxJobs > 0 && all >= o.maxJobs {
		return []Cause{{Reason: OwnLimit, Likelihood: Certain, Number: float64(o.maxJobs)}}
	}
	var causes []Cause
	weigh := func(reason Reason, possible, likely bool, number float64) {
		if likely {
			causes = append(causes, Cause{Reason: reason, Likelihood: Likely, Number: number})
		} else if possible {
			causes = append(causes, Cause{Reason: reason, Number: number})
		}
	}
	served := slices.ContainsFunc(resources, func(r wire.Resource) bool { return o.Served[r] })
	delay := 0.0
	for _, f := range o.Flows {
		if slices.Contains(resources, f.Resource) {
			delay = max(delay, f.Asked.EstimatedDelay)
		}
	}
	queue := max(delay, o.bufferSeconds)
	// Advice on a driver comes only after versions were tested, so the request was read; and it bars none.
	tested := o.Said(wire.TopicDriverAdvice) != ""
	old := o.WorkSecondsZero && o.serverVersion < firstKnownServer && !tested
	// What was seen to be sent is not unsuited, unless the cards have changed since, and then none of its tasks is held.
	suited := slices.ContainsFunc(resources, func(r wire.Resource) bool { return o.seenSent[r] }) && (o.held == nil || held > 0)

	// A server that says "No tasks sent" goes on to name a quota, limit or deadline, as a rule.
	if o.Said(wire.TopicNoneSent) != "" {
		weigh(Unsuited, !suited && !tested, !served && !tested, 0)
		weigh(AppSelection, true, o.appsSelected > 0, float64(o.appsSelected))
		weigh(NoWork, true, o.ours && served && o.appsSelected == 0 && !tested, 0)
		weigh(Quota, o.failures > 0 || tested, tested, float64(o.failures))
		weigh(Pairing, true, false, 0)
		return likeliest(causes)
	}
	weigh(Quota, true, o.failures > 0 || tested, float64(o.failures))
	weigh(Limit, held > 0 || o.held == nil, isRound(held), float64(held))
	weigh(OldServer, old, old && o.serverVersion > 0 && !served, float64(o.serverVersion))
	weigh(Unsuited, !tested && (!served || o.held != nil && held == 0), o.ours && !tested && !served && held > 0, 0)
	weigh(AppSelection, o.switchedOff == nil, o.appsSelected > 0, float64(o.appsSelected))
	weigh(Deadline, delay > 0, queue >= longQueue, queue)
	weigh(NoWork, true, false, 0)
	weigh(Pairing, true, false, 0)
	return likeliest(causes)
}

// likeliest keeps a few guesses, and all for which there is evidence. A long list tells nothing.
func likeliest(causes []Cause) []Cause {
	const few = 4
	rank(causes)
	for len(causes) > few && causes[len(causes)-1].Likelihood == Possible {
		causes = causes[:len(causes)-1]
	}
	return causes
}

// isRound reports whether a number of tasks looks like a limit that someone chose.
func isRound(n int) bool { return n > 0 && (n%5 == 0 || n >= 8 && n&(n-1) == 0) }

// starvationCauses ranks what could have left one resource out of a reply. It is never empty.
func (o *Outline) starvationCauses(r wire.Resource) []Cause {
	if causes := o.modelled[r]; len(causes) > 0 {
		return causes
	}
	stated := o.statedCauses()
	limited := slices.ContainsFunc(stated, func(c Cause) bool { return c.Reason == Limit })
	if own := slices.DeleteFunc(stated, func(c Cause) bool { return c.Resource != r }); len(own) > 0 {
		return own
	}
	total := o.Received + o.heldFor()
	// If those that were served got less than they asked for, something ran out.
	ranOut := slices.ContainsFunc(o.Flows, func(f Flow) bool { return f.Resource != r && f.Served() && f.Seconds < f.Asked.Seconds })
	var causes []Cause
	switch capped := ranOut && o.Received >= 10 && (o.Received%10 == 0 || total%10 == 0); {
	case o.maxJobs > 0 && total >= o.maxJobs:
		return []Cause{{Reason: SharedCap, Likelihood: Certain, Number: float64(o.maxJobs)}}
	case limited || capped && total%10 == 0:
		causes = append(causes, Cause{Reason: SharedCap, Likelihood: Likely, Number: float64(total)})
	case capped:
		causes = append(causes, Cause{Reason: SharedCap, Likelihood: Likely, Number: float64(o.Received)})
	case ranOut:
		causes = append(causes, Cause{Reason: Taken, Likelihood: Likely, Number: float64(o.Received)})
	}
	for _, guess := range o.guesses([]wire.Resource{r}) {
		if guess.Reason != OldServer && (!ranOut || guess.Reason != NoWork) {
			causes = append(causes, guess)
		}
	}
	return causes
}

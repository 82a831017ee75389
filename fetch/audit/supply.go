package audit

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// resent reports whether the reply is a resend, beside which a server sends nothing new.
func (o *Outline) resent() bool {
	return o.Said(wire.TopicResent) != ""
}

// Starvation is a resource that got no work, or next to none, while another did.
type Starvation struct {
	Flow
	Causes []Cause // the likeliest first; never empty
}

// Starved leaves out the resources for which the reply says that no work is to be had.
func (o *Outline) Starved() (all []Starvation) {
	for _, f := range o.Flows {
		if o.isStarved(f) && !o.resent() && !o.noApp[f.Resource] && !o.switchedOff[f.Resource] {
			all = append(all, Starvation{f, o.starvationCauses(f.Resource)})
		}
	}
	return all
}

// isStarved reports whether a resource got nothing while another got work, or
// under a tenth of another's tasks and of its own request.
func (o *Outline) isStarved(f Flow) bool {
	return f.Asked.Seconds > 0 && slices.ContainsFunc(o.Flows, func(other Flow) bool {
		return other.Served() && (!f.Served() || f.Tasks > 0 && 10*f.Tasks <= other.Tasks && 10*f.Seconds < f.Asked.Seconds)
	})
}

func (o *Outline) refusal() []Cause {
	if o.Received > 0 {
		return nil
	}
	stated := o.statedCauses()
	// A bad key or a stopped project matters to a request that only reports, too.
	if !o.WantsWork && !slices.ContainsFunc(stated, func(c Cause) bool { return c.Reason.Severity() == finding.Error || c.Reason == Down }) {
		return nil
	}
	// Servers add that a resource is switched off whether or not it was asked for.
	stated = slices.DeleteFunc(stated, func(c Cause) bool { return c.Reason == SwitchedOff && !o.wants(c.Resource) })
	if len(stated) == 0 {
		return o.refusalCauses()
	}
	return o.withModel(stated)
}

// TurnedAway returns why the server did not consider the request at all, or nil.
func (o *Outline) TurnedAway() []Cause {
	if o.barred() || o.Refusal != nil && o.Refusal[0].Reason == Down {
		return o.Refusal[:1]
	}
	return nil
}

// Unserved ranks why one resource that was asked for got nothing, whatever the others got.
// It is nil if it got work, or if the reply shows nothing of what the project has.
func (o *Outline) Unserved(r wire.Resource) []Cause {
	stated := slices.DeleteFunc(o.statedCauses(), func(c Cause) bool { return c.Resource != r && c.Resource != "" })
	own := slices.DeleteFunc(slices.Clone(stated), func(c Cause) bool { return c.Resource != r })
	switch {
	case !slices.ContainsFunc(o.Flows, func(f Flow) bool { return f.Resource == r && !f.Served() }), o.resent(), o.Said(wire.TopicTooSoon) != "":
		return nil
	case o.switchedOff[r]:
		return []Cause{{Reason: SwitchedOff, Likelihood: Certain, Resource: r}}
	case o.noApp[r]:
		return []Cause{{Reason: NoApp, Likelihood: Certain, Resource: r}}
	case len(own) > 0:
		return own
	case o.Received > 0:
		return o.starvationCauses(r)
	case len(stated) > 0:
		return stated
	}
	return o.guesses([]wire.Resource{r})
}

// withModel adds to the server's reasons, which need not cover every resource
// and seldom have numbers, what the model knows beyond them.
func (o *Outline) withModel(stated []Cause) []Cause {
	all := slices.Clone(stated)
	for _, r := range o.Wanted {
		for _, c := range o.modelled[r] {
			switch i := slices.IndexFunc(stated, func(s Cause) bool { return s.Reason == c.Reason && cmp.Or(s.Resource, r) == r }); {
			case i < 0:
				all = append(all, c)
			case slices.Contains([]Reason{Quota, Limit, Deadline, Driver, Unsuited}, c.Reason):
				all[i].Tests = c.Tests
			}
		}
	}
	return all
}

func (o *Outline) wants(r wire.Resource) bool {
	return len(o.Wanted) == 0 || slices.Contains(o.Wanted, r)
}

// Sequel sums up the replies that came after one, to tell whether they have ended its trouble.
type Sequel struct {
	accepted bool // a request was not turned away for its key, platform or form
	tasks    bool
	fed      []wire.Resource
}

// Add takes account of a later reply.
func (s *Sequel) Add(o *Outline) {
	s.accepted = s.accepted || !o.barred() && (o.Refusal == nil || o.Refusal[0].Reason != Down)
	s.tasks = s.tasks || o.Received > 0
	for _, r := range wire.Resources() {
		if o.fed(r) && !slices.Contains(s.fed, r) {
			s.fed = append(s.fed, r)
		}
	}
}

// Clears reports whether what an earlier reply refused or fell short of has come since.
func (s *Sequel) Clears(o *Outline) bool {
	if o.barred() {
		return s.accepted
	}
	return s.tasks && !slices.ContainsFunc(o.Wanted, func(r wire.Resource) bool { return !o.fed(r) && !slices.Contains(s.fed, r) })
}

func (o *Outline) barred() bool {
	return o.Refusal != nil && o.Refusal[0].Reason.Severity() == finding.Error
}

// fed reports whether a resource got its share of work or, without figures, may have.
func (o *Outline) fed(r wire.Resource) bool {
	if o.Flows == nil {
		return o.Received > 0 && o.wants(r)
	}
	return slices.ContainsFunc(o.Flows, func(f Flow) bool { return f.Resource == r && f.Served() && !o.isStarved(f) })
}

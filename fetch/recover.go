package fetch

import (
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// unanswered returns what a lost request asked for the lane's resource, if the lane is the one to ask again.
func (d *devicePlanner) unanswered(l *lane, lanes []lane) *Asked {
	lost := d.s.Projects[l.Project].History.Unanswered
	i := slices.IndexFunc(lost, func(a Asked) bool { return a.Resource == l.Resource })
	if i < 0 || !l.open {
		return nil
	}
	counted := ^CardSet(0)
	if class := d.classWithID(l.Resource, lost[i].Class); class != None {
		counted = d.s.Classes[class].Counted
	}
	k := slices.IndexFunc(lanes, func(o lane) bool { return o.open && o.way() == lost[i].way() })
	if k < 0 {
		k = slices.IndexFunc(lanes, func(o lane) bool { return o.open && o.Resource == l.Resource && o.cards&counted != 0 })
	}
	if k < 0 || &lanes[k] != l {
		return nil
	}
	return &lost[i]
}

// recoverLost repeats a request whose reply never came, and reports whether there is one.
//
// The server resends a lost task as the fastest version among the resources
// still wanted, and expires it if there is none. So the request describes the
// same cards, wants nothing else, and wants each resource until its last task is
// back, which takes a margin. A GPU gets no margin if it could use it to take
// the tasks of a resource that is served after it.
func (d *devicePlanner) recoverLost(p *Project, lanes []lane) bool {
	if len(p.History.Unanswered) == 0 {
		return false
	}
	lost := make([]*Asked, len(lanes))
	for i := range lanes {
		lost[i] = d.unanswered(&lanes[i], lanes)
	}
	if !slices.ContainsFunc(lost, func(a *Asked) bool { return a != nil }) {
		return false
	}
	for i, a := range lost {
		l := &lanes[i]
		if a == nil {
			if l.open {
				l.refuse(Reason{Code: LostReplyFirst})
			}
			continue
		}
		if class := d.classWithID(a.Resource, a.Class); class != None {
			l.Class, l.classID, l.Only = class, a.Class, a.Only
		}
		l.Demand = wire.Demand{Seconds: a.Seconds, Instances: a.Instances, EstimatedDelay: a.Delay}
		if !couldTakeOthers(p, l.Resource) {
			l.Seconds += max(l.past.longestSeconds, a.Seconds/10)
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

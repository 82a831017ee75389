package fetch

import (
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// A reply says that some limit on tasks in progress was reached, and never
// which. But no limit can be lower than what the host has held before, so the
// most that it has held tells which lanes the message may be about.

// stockpile counts a project's tasks by resource.
type stockpile [nResources]int

func (s *stockpile) gpus() (n int) {
	for _, tasks := range s[cpu+1:] {
		n += tasks
	}
	return n
}

func (s *stockpile) all() int { return s[cpu] + s.gpus() }

// pile returns the tasks that are still to be computed after the reply.
func (o *outcome) pile() stockpile {
	pile := o.request.pile
	for r := range pile {
		pile[r] += o.got[r].tasks
	}
	return pile
}

// held is how many tasks the project has after the reply.
func (o *outcome) held() int { return o.request.pile.all() + o.request.uploading + o.tasks }

// noteMost raises the records of tasks held.
func (h *History) noteMost(o *outcome) {
	pile := o.pile()
	h.Most, h.MostOnGPUs = max(h.Most, pile.all()), max(h.MostOnGPUs, pile.gpus())
	for _, a := range o.request.Asks {
		r, l := resourceIndex(a.Resource), h.lane(a.Resource, a.classID)
		if o.got[r].tasks > 0 && pile[r] > l.Most {
			l.Most, l.Capped = pile[r], false
			h.setLane(l)
		}
	}
}

// sharedLimit reports whether a limit that several resources share could have been reached.
func (h *History) sharedLimit(o *outcome, r wire.Resource) bool {
	pile := o.pile()
	vendors := r != wire.CPU && slices.ContainsFunc(h.Lanes, func(l Lane) bool { return l.Resource != r && l.Resource != wire.CPU })
	return o.held() >= h.Most || vendors && pile.gpus()+o.request.uploading >= h.MostOnGPUs
}

// ownLimit reports whether a limit on the lane's resource could have been reached.
func (l *Lane) ownLimit(o *outcome) bool {
	held := o.pile()[resourceIndex(l.Resource)] + o.request.uploading
	return held > 0 && held >= l.Most
}

// counted returns the tasks that the lane's project holds against its limits.
func (d *devicePlanner) counted(l *lane) int {
	return d.projects[l.Project].tasks + d.s.Projects[l.Project].Uploading
}

// betterCapped returns a class whose cards a lane counts, that gets other
// versions and has met a limit. That limit is held against all the vendor's
// tasks, so a buffer for the lane would leave the better cards only its versions.
func (d *devicePlanner) betterCapped(l *lane, lanes []lane) *lane {
	for i := range lanes {
		if o := &lanes[i]; o != l && o.open && d.counts(l, o) && o.history.Capped &&
			l.history.ServedAt > 0 && !l.history.getsAllOf(&o.history) {
			return o
		}
	}
	return nil
}

// counts reports whether one class's description covers the cards of another.
func (d *devicePlanner) counts(l, other *lane) bool {
	return l.Class != None && other.Class != None && other.cards&^d.s.Classes[l.Class].Counted == 0
}

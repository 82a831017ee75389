package fetch

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// A reply says that some limit on tasks in progress was reached, and never
// which. But no limit is lower than what the host has held, so the most that it
// has held tells which the message may be about.

// stockpile counts a project's tasks by resource.
type stockpile = [nResources]int

// scope is the resources that a limit counts: a bit for each.
type scope uint8

const (
	everything scope = 1<<nResources - 1
	allGPUs          = everything &^ (1 << cpu)
)

func scopeOf(r wire.Resource) scope { return 1 << resourceIndex(r) }

func (s scope) has(r wire.Resource) bool { return s&scopeOf(r) != 0 }

func (s scope) count(pile stockpile) (n int) {
	for i, tasks := range pile {
		n += tasks * int(s>>i&1)
	}
	return n
}

// limit is the most tasks that a project seems to allow. With 0 tasks, it seems to have none.
type limit struct {
	scope scope
	tasks int
	// own is set when it holds for one way of asking, since a limit per GPU goes by the count described.
	own bool
}

// sharedLimit returns a limit for several resources that the last one named may have been.
func (h *History) sharedLimit() limit {
	for _, s := range [...]scope{everything, allGPUs} {
		most, named, asked := 0, 0, scope(0)
		for i := range h.Exchanges {
			x := &h.Exchanges[i]
			if most = max(most, s.count(x.Held)); x.Limit {
				named = s.count(x.Held) + x.Uploading
			}
			for k := range x.Answers {
				asked |= s & scopeOf(x.Answers[k].Resource)
			}
		}
		if several := asked&(asked-1) != 0; named > 0 && named >= most && (several || s == everything) {
			return limit{scope: s, tasks: named}
		}
	}
	return limit{}
}

// ownLimit is [History.sharedLimit] for one way of asking.
func (h *History) ownLimit(w way) limit {
	s, most, named := scopeOf(w.resource), 0, 0
	for i := range h.Exchanges {
		x := &h.Exchanges[i]
		switch a := x.answerTo(w); {
		case a == nil:
		case len(a.Got) > 0:
			most = max(most, s.count(x.Held))
		case x.Limit:
			named = s.count(x.Held) + x.Uploading
		}
	}
	if named == 0 || named < most {
		return limit{}
	}
	return limit{s, cmp.Or(most, named), true}
}

// limitsMet returns the limits at which a way's last exchange ended.
func (h *History) limitsMet(w way, last *Exchange) (met []limit) {
	if last == nil || !slices.ContainsFunc(h.Exchanges, func(x Exchange) bool { return x.Limit }) {
		return nil
	}
	for _, lim := range [...]limit{h.ownLimit(w), h.sharedLimit()} {
		if lim.tasks > 0 && lim.scope.has(w.resource) && lim.scope.count(last.Held)+last.Uploading >= lim.tasks {
			met = append(met, lim)
		}
	}
	return met
}

// ownLimit returns the tasks that the lane's own limit allows, or 0.
func (l *lane) ownLimit() int {
	if len(l.limits) > 0 && l.limits[0].own {
		return l.limits[0].tasks
	}
	return 0
}

// held returns the tasks that a project counts against a limit.
func (d *devicePlanner) held(project int, s scope) int {
	return s.count(d.projects[project].pile) + d.s.Projects[project].Uploading
}

// limitPause is the longest wait under a limit. Tasks that finish end it early,
// and until one does there is little point in asking.
const limitPause = 4 * hour

// roomUnder returns when it is worth asking again under a limit.
func (d *devicePlanner) roomUnder(l *lane, lim limit) float64 {
	last, held := l.past.last, d.held(l.Project, lim.scope)
	end := min(last.At+limitPause*(0.5+last.Chance), max(last.At+longestPause, d.reaches(l, fetchTime)))
	switch {
	case 2*held <= lim.tasks, last.At > d.s.Now:
		return 0 // other projects' queues must not keep this one from its share
	case held < lim.tasks:
		// Waiting for half the queue to go saves a request for each task.
		half := (d.s.Now + l.dry - last.At) / 2
		return min(end, d.reaches(l, max(half, fetchTime, 2*d.s.Projects[l.Project].History.Delay)))
	case held < lim.scope.count(last.Held)+last.Uploading:
		return min(end, d.reaches(l, fetchTime)) // the limit may be higher than has been seen
	case d.s.Projects[l.Project].Uploading > 0:
		d.wake.after(l.dry/2, forecastFloor)
	}
	return end
}

// expectsWork reports whether nothing but the lane's own queue stands in the way of its next request.
func (d *devicePlanner) expectsWork(l *lane) bool {
	if !l.open || l.limits == nil {
		return l.open && l.past.emptySince == 0
	}
	return !slices.ContainsFunc(l.limits, func(lim limit) bool { return lim.tasks <= d.others(l, lim.scope) }) &&
		(l.past.emptySince == 0 || l.past.last.Limit)
}

// others counts the tasks under a limit that will not free a place before the lane's cards fall idle.
func (d *devicePlanner) others(l *lane, s scope) (n int) {
	for i := range d.s.Tasks {
		t := &d.s.Tasks[i]
		if t.Project == l.Project && resourceIndex(t.Resource) != None && s.has(t.Resource) && t.On&l.cards == 0 && (t.Running || t.Cards&^t.Spare&^l.Cards != 0) {
			n++
		}
	}
	return n
}

// ration returns how many tasks the next reply is expected to hold: the most that any has
// since one fell short, or 0 if none has of late. more is set if there may be more to have.
func (h *History) ration() (tasks int, more bool) {
	for i := max(len(h.Exchanges)-recentExchanges, 0); i < len(h.Exchanges); i++ {
		switch x := &h.Exchanges[i]; {
		case x.Limit:
			tasks = 0 // each resource has a limit of its own, so they take nothing from each other
		case h.ranShort(x):
			tasks, more = max(x.tasks(), 1), false
		case tasks > 0 && x.tasks() > 0:
			tasks, more = max(tasks, x.tasks()), true
		}
	}
	return tasks, more
}

// ranShort reports whether the resources had to share less than they asked for.
func (h *History) ranShort(x *Exchange) bool {
	// The server fills the first of them last.
	for i := range x.Answers {
		a := &x.Answers[i]
		if a.Seconds == 0 || a.Unfit || len(a.Got) > 0 && !a.served() || h.limitsMet(a.way(), x) != nil {
			continue
		}
		// A way that is never served shows nothing.
		if p := h.pastOf(a.way(), x.At); p.served != nil || p.emptySince == x.At && x.crowdedOut(a) {
			return a.short()
		}
	}
	return false
}

package selection

import (
	"cmp"
	"math"
	"slices"
	"strconv"
)

// candidate is a group of jobs that the host might get.
type candidate struct {
	*group
	score int
	offer *offer // nil while it is to be chosen job by job
}

func (x *exchange) sendNew() {
	if !x.hungry() {
		return
	}
	if x.Config.Older.Dispatch != ByPass {
		x.sendJobByJob()
	} else {
		x.sendInPasses()
	}
	x.only = anyKind
}

func (x *exchange) sendInPasses() {
	order := [...]kind{apple, intel, amd, nvidia, cpu}
	if x.Config.Older.SharedGPULimit {
		order = [...]kind{nvidia, amd, intel, apple, cpu}
	}
	for _, k := range order {
		if x.only = anyKind; !x.wants(k) {
			continue
		}
		// What was decided for lost tasks holds for the first pass too.
		x.only = k
		for i := range x.choices {
			x.choices[i].pass = k
		}
		x.pass(k)
		x.choices = x.choices[:0]
	}
}

// pass settles on one version for each app, and then sends jobs for one resource.
func (x *exchange) pass(k kind) {
	var all []candidate
	for _, g := range x.queue {
		if g.left == 0 {
			continue
		}
		if o := x.choose(g.app, &g.Job, false); o != nil {
			all = x.addCandidate(all, g, o)
		}
	}
	for len(all) > 0 && !x.feederEmpty() && x.hungry() && x.wants(k) {
		i := x.next(all)
		c := &all[i]
		_, full := x.limitReached(c.app, c.offer.kind)
		if !full && x.outOfQuota(c.offer) {
			quota, _ := x.quotaReached(c.offer)
			x.stops[k] = []Failure{quota}
			return // for the other apps too
		}
		if full || !x.sendIfFeasible(c.group, c.offer) || c.left == 0 {
			all = drop(all, i)
		}
	}
}

// addCandidate keeps the list in order of falling score.
func (x *exchange) addCandidate(all []candidate, g *group, o *offer) []candidate {
	c, prefs := candidate{group: g, score: g.priority, offer: o}, &x.User.Preferences
	if g.app.Beta {
		if c.score++; !prefs.AllowBeta {
			return all
		}
	}
	if !x.isSelected(g.app) {
		if c.score--; !prefs.AllowOtherApps {
			return all
		}
	}
	at, _ := slices.BinarySearchFunc(all, c.score, lastOfScore)
	return slices.Insert(all, at, c)
}

// lastOfScore makes a binary search end behind the candidates that have a score.
func lastOfScore(c candidate, score int) int { return cmp.Or(cmp.Compare(score, c.score), -1) }

// isSelected also notes that the app has work, which the reply's reasons draw on.
func (x *exchange) isSelected(a *app) bool {
	if a.selected && !slices.Contains(x.withWork, a) {
		x.withWork = append(x.withWork, a)
	}
	return a.selected || len(x.User.Preferences.Apps) == 0
}

// next picks a job at random among those with the best score, and returns its group's index.
func (x *exchange) next(all []candidate) int {
	if x.random == nil || len(all) == 1 || all[1].score != all[0].score {
		return 0
	}
	end, _ := slices.BinarySearchFunc(all, all[0].score, lastOfScore)
	tied := 0
	for _, c := range all[:end] {
		tied += c.left
	}
	i := 0
	for n := x.random.IntN(tied); n >= all[i].left; i++ {
		n -= all[i].left
	}
	return i
}

// drop removes a candidate that has the best score, among which order does not matter.
func drop(all []candidate, i int) []candidate {
	all[i] = all[0]
	return all[1:]
}

// sendJobByJob follows the older and proposed rules, which choose a resource for each job.
func (x *exchange) sendJobByJob() {
	var all []candidate
	for _, g := range x.queue {
		if g.left > 0 {
			all = x.addCandidate(all, g, nil)
		}
	}
	var unfit []attempt
	for len(all) > 0 && !x.feederEmpty() && x.hungry() {
		i := x.next(all)
		g := all[i].group
		if o := x.assign(g, unfit); o == nil {
			all = drop(all, i)
		} else if !x.sendIfFeasible(g, o) {
			unfit = append(unfit, attempt{g, o.kind})
		} else if g.left == 0 {
			all = drop(all, i)
		}
	}
}

// attempt is a group of jobs on a resource.
type attempt struct {
	group *group
	kind  kind
}

// assign returns the version with the best claim to a job, by the project's rule.
func (x *exchange) assign(g *group, unfit []attempt) (best *offer) {
	claim := func(o *offer) float64 {
		switch rule := x.Config.Older.Dispatch; {
		case rule == ByFLOPS || x.pooled:
			return o.rank
		case rule == ByRequest:
			return x.want[o.kind].Seconds
		}
		return x.want[o.kind].Seconds / float64(x.machine.count[o.kind])
	}
	for k := range kinds {
		if x.only = k; !x.wants(k) {
			continue
		}
		o := x.choose(g.app, &g.Job, false)
		if o == nil || slices.Contains(unfit, attempt{g, o.kind}) || x.outOfQuota(o) {
			continue
		}
		if _, full := x.limitReached(g.app, o.kind); !full && (best == nil || claim(o) > claim(best)) {
			best = o
		}
	}
	x.only = anyKind
	return best
}

func (x *exchange) sendIfFeasible(g *group, o *offer) bool {
	var l checklist
	if x.testJob(&l, &g.Job, o); !l.passed() {
		x.noteUnfit(g.app, l.failed[0])
		x.stops[o.kind] = l.failed
		return false
	}
	g.left--
	x.feeder.taken++
	t := x.addTask(x.freshName(g.app), x.host, g.Job)
	if o.record != nil {
		o.record.JobsToday++
	} else {
		x.firsts = append(x.firsts, o.program)
	}
	x.send(t, o, g.DelaySeconds)
	return true
}

func (s *Server) freshName(a *app) string {
	for n := len(s.tasks) + 1; ; n++ {
		if name := a.Name + "_" + strconv.Itoa(n) + "_0"; s.byName[name] == nil {
			return name
		}
	}
}

// shipment is a task in the reply, with the version that it is sent in.
type shipment struct {
	task  *task
	offer *offer
}

// send adds a new or lost task to the reply.
func (x *exchange) send(t *task, o *offer, allowedSeconds float64) {
	t.program, t.peak, t.Version, t.Resource = o.program, o.peak, o.id, o.kind.resource()
	t.SentAt = math.Floor(x.now)
	t.Deadline = t.SentAt + math.Floor(allowedSeconds)
	x.spend(o, &t.Job, x.duration(&t.Job, o))
	x.sent = append(x.sent, shipment{t, o})
}

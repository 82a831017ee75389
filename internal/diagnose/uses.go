package diagnose

import (
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/stockplan"
)

// active returns the running client's account of a task that has started, or nil.
func (x *examiner) active(p *stock.Project, t *stock.Task) *guirpc.Task {
	if x.Live != nil {
		for i, live := range x.Live.Active {
			if live.Name == t.Name && live.Active != nil && x.Dir.Project(live.Project) == p {
				return &x.Live.Active[i]
			}
		}
	}
	return nil
}

// suspension returns why no GPU computes at present, or 0.
func (x *examiner) suspension() guirpc.Suspension {
	switch {
	case x.Dir.RunMode == stock.Never || x.Dir.GPUMode == stock.Never:
		return guirpc.UserRequest
	case x.Live == nil:
		return 0
	case x.Live.Status.Tasks != 0 && x.Live.Status.Tasks != guirpc.Throttled:
		return x.Live.Status.Tasks
	case x.Live.Status.GPUs != guirpc.Throttled:
		return x.Live.Status.GPUs
	}
	return 0
}

func (x *examiner) stopped() bool { return x.Local && !x.Running }

// placing counts the tasks that run.
type placing struct {
	onCard    map[*Card]map[*app]int
	ofApp     map[*app]int
	ofProject map[*stock.Project]int
	load      map[*Card]float64
}

func (pl placing) put(a *app, cards []*Card, share float64) {
	pl.ofApp[a]++
	pl.ofProject[a.project]++
	for _, c := range cards {
		if pl.onCard[c] == nil {
			pl.onCard[c] = map[*app]int{}
		}
		pl.onCard[c][a]++
		pl.load[c] += share
	}
}

func (pl placing) limited(a *app) bool {
	own, project := a.config.App(a.name).MaxConcurrent, a.config.ProjectMaxConcurrent
	return own > 0 && pl.ofApp[a] >= own || project > 0 && pl.ofProject[a.project] >= project
}

// place gives each card its uses and its state.
func (x *examiner) place() {
	pl := placing{map[*Card]map[*app]int{}, map[*app]int{}, map[*stock.Project]int{}, map[*Card]float64{}}
	switch {
	case x.stopped() || x.suspension() != 0:
	case x.Live != nil:
		x.observe(pl)
	default:
		x.assume(pl)
	}
	for _, c := range x.Cards {
		for _, p := range x.Dir.Projects {
			before := len(c.Uses)
			for _, a := range x.apps {
				if a.project == p && a.resource == c.Resource() {
					c.Uses = append(c.Uses, x.use(c, a, pl))
				}
			}
			if len(c.Uses) == before {
				c.Uses = append(c.Uses, x.use(c, &app{project: p, resource: c.Resource()}, pl))
			}
		}
		c.State = StateIdle
		for _, state := range []State{StateWorking, StateFailing} {
			if slices.ContainsFunc(c.Uses, func(u Use) bool { return u.State == state }) {
				c.State = state
			}
		}
	}
}

func (x *examiner) observe(pl placing) {
	for _, live := range x.Live.Active {
		p := x.Dir.Project(live.Project)
		if !live.Running() || p == nil {
			continue
		}
		gpuType, share, numbers := live.GPUs()
		// The state file may not have the task yet, so its version has to tell the app.
		var found *app
		for _, a := range x.apps {
			if a.project == p && a.resource.Type() == gpuType && (slices.ContainsFunc(a.tasks, func(t *stock.Task) bool { return t.Name == live.Name }) ||
				found == nil && slices.ContainsFunc(a.versions, func(v version) bool { return v.planClass == live.PlanClass })) {
				found = a
			}
		}
		if found == nil {
			pl.ofProject[p]++
		} else {
			pl.put(found, x.cardsNumbered(gpuType, numbers), share)
		}
	}
}

// assume places the queue as a client would that cannot be asked. The files do
// not say which card runs which task, only whether there is work for each.
func (x *examiner) assume(pl placing) {
	for _, a := range slices.SortedStableFunc(slices.Values(x.apps), func(a, b *app) int { return len(x.allowed(a)) - len(x.allowed(b)) }) {
		cards := slices.DeleteFunc(x.allowed(a), func(c *Card) bool { return c.Unused != "" })
		for _, t := range a.tasks {
			usage := t.Usage()
			share := min(usage.GPUs(), 1)
			free := slices.DeleteFunc(slices.Clone(cards), func(c *Card) bool { return pl.load[c]+share > 1.001 })
			if n := max(int(usage.GPUs()), 1); len(free) < n || pl.limited(a) || a.project.Suspended {
				break
			} else if !t.Suspended && t.State == stock.Downloaded {
				slices.SortStableFunc(free, func(a, b *Card) int { return int(1000 * (pl.load[a] - pl.load[b])) })
				pl.put(a, free[:n], share)
			}
		}
	}
}

func (x *examiner) use(c *Card, a *app, pl placing) Use {
	t := x.tallyOn(a, c)
	u := Use{Project: a.project, App: a.name, Need: a.need(), Running: pl.onCard[c][a], Queued: len(a.tasks), Failed: t.failed, Finished: t.total}
	here := func(f Finding) bool { return a.concerns(f) && (f.Card == c || f.Card == nil && f.Code == Failing) }
	u.State = StateFailing
	switch barred := x.barred(c, a); {
	case x.found(here, Unfit):
		u.Reason = TooSmall
	case x.found(here, Overcommitted):
		u.Reason = TooMany
	case x.found(here, Stuck):
		u.Reason = NoGain
	case barred == "" && x.found(func(f Finding) bool { return here(f) && f.Severity.Rank() == 0 && (t.total == 0 || t.failed > 0) }, FailsOnCard, Failing):
		u.Reason = Failures
	case u.Running > 0 && x.Live != nil:
		u.State, u.Reason = StateWorking, Running
	case u.Running > 0:
		u.State, u.Reason = StateWorking, Queued
	case barred != "":
		u.State, u.Reason = StateIdle, barred
	default:
		if u.State, u.Reason = StateIdle, x.lack(c, a, pl); u.Reason == NoTasks {
			u.Ask = x.ask(a)
		}
	}
	return u
}

// barred returns what keeps an app off a card whatever the queue holds, or "".
func (x *examiner) barred(c *Card, a *app) Reason {
	p := a.project
	switch {
	case c.Unused != "":
		return c.Unused
	case x.excluded(a, c):
		return Excluded
	case len(a.tasks) == 0 && (slices.Contains(p.Forbidden, a.resource) || slices.Contains(p.ForbiddenByManager, a.resource)):
		return Forbidden
	case len(a.tasks) == 0 && (slices.Contains(p.NoApps, a.resource) || p.Anonymous && a.name == ""):
		return NoApps
	case p.Suspended:
		return ProjectSuspended
	case x.stopped():
		return Stopped
	case x.suspension() != 0:
		return Paused
	}
	return ""
}

// lack returns why an app that may use a card has no task on it.
func (x *examiner) lack(c *Card, a *app, pl placing) Reason {
	ready, suspended := 0, 0
	for _, t := range a.tasks {
		if t.Suspended {
			suspended++
		} else if t.State == stock.Downloaded {
			ready++
		}
	}
	switch {
	case ready > pl.ofApp[a] && pl.limited(a):
		return Limited
	case ready > pl.ofApp[a]:
		return Waiting
	case suspended > 0:
		return TasksSuspended
	case len(a.tasks) > ready:
		return Downloading
	case ready > 0 && pl.load[c] > 0:
		return Elsewhere
	}
	return NoTasks
}

// ask returns what the client's work fetch makes of the app's project and resource.
func (x *examiner) ask(a *app) *fetch.Ask {
	if x.Plan == nil {
		plan, err := stockplan.Snapshot(x.Dir, fetch.Stock, float64(x.Now.Unix()))
		if err != nil {
			return nil
		}
		x.Plan, x.asks = plan, fetch.Stock.Plan(plan).Asks
	}
	if i := slices.IndexFunc(x.asks, func(ask fetch.Ask) bool {
		return x.Dir.Projects[ask.Project] == a.project && ask.Resource == a.resource
	}); i >= 0 {
		return &x.asks[i]
	}
	return nil
}

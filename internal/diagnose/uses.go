package diagnose

import (
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/stockplan"
)

// active returns the running client's account of a task that has started, or nil.
func (d *Diagnosis) active(p *stock.Project, t *stock.Task) *guirpc.Task {
	if d.Live != nil {
		for i, live := range d.Live.Active {
			if live.Name == t.Name && live.Active != nil && d.Dir.Project(live.Project) == p {
				return &d.Live.Active[i]
			}
		}
	}
	return nil
}

// Stopped reports whether the client is known not to run.
func (e *Evidence) Stopped() bool { return e.Local && !e.Running }

// Halted reports whether something keeps every card from working.
func (d *Diagnosis) Halted() bool {
	return d.Stopped() || len(d.Dir.Projects) == 0 || d.Suspension() != 0
}

// Idle reports whether a card is free to work, and has no task.
func (d *Diagnosis) Idle(c *Card) bool {
	return c.State == StateIdle && c.ShutOut() == "" && !d.Halted()
}

// placing counts the tasks that run.
type placing struct {
	onCard    map[*Card]map[*App]int
	ofApp     map[*App]int
	ofProject map[*stock.Project]int
	load      map[*Card]float64
}

func (pl placing) put(a *App, cards []*Card, share float64) {
	pl.ofApp[a]++
	pl.ofProject[a.Project]++
	for _, c := range cards {
		if pl.onCard[c] == nil {
			pl.onCard[c] = map[*App]int{}
		}
		pl.onCard[c][a]++
		pl.load[c] += share
	}
}

func (pl placing) limited(a *App) bool {
	own, project := a.config.App(a.Name).MaxConcurrent, a.config.ProjectMaxConcurrent
	return own > 0 && pl.ofApp[a] >= own || project > 0 && pl.ofProject[a.Project] >= project
}

// place gives each card its uses and its state.
func (d *Diagnosis) place() {
	pl := placing{map[*Card]map[*App]int{}, map[*App]int{}, map[*stock.Project]int{}, map[*Card]float64{}}
	switch {
	case d.Stopped() || d.Suspension() != 0:
	case d.Live != nil:
		d.observe(pl)
	default:
		d.assume(pl)
	}
	for _, c := range d.Cards {
		for _, p := range d.Dir.Projects {
			before := len(c.Uses)
			for _, a := range d.Apps {
				if a.Project == p && a.Resource == c.Resource() {
					c.Uses = append(c.Uses, d.use(c, a, pl))
				}
			}
			if len(c.Uses) == before {
				c.Uses = append(c.Uses, d.use(c, &App{Project: p, Resource: c.Resource()}, pl))
			}
		}
		c.State = StateIdle
		if c.Has(Running, Queued) {
			c.State = StateWorking
		}
	}
}

func (d *Diagnosis) observe(pl placing) {
	for _, live := range d.Live.Active {
		p := d.Dir.Project(live.Project)
		if !live.Running() || p == nil {
			continue
		}
		gpuType, share, numbers := live.GPUs()
		// The state file may not have the task yet, so its version has to tell the app.
		var found *App
		for _, a := range d.Apps {
			if a.Project == p && a.Resource.Type() == gpuType && (slices.ContainsFunc(a.Tasks, func(t *stock.Task) bool { return t.Name == live.Name }) ||
				found == nil && slices.ContainsFunc(a.versions, func(v version) bool { return v.planClass == live.PlanClass })) {
				found = a
			}
		}
		if found == nil {
			pl.ofProject[p]++
		} else {
			pl.put(found, d.cardsNumbered(gpuType, numbers), share)
		}
	}
}

// assume places the queue as a client would that cannot be asked. The files do
// not say which card runs which task, only whether there is work for each.
func (d *Diagnosis) assume(pl placing) {
	for _, a := range slices.SortedStableFunc(slices.Values(d.Apps), func(a, b *App) int { return len(d.Allowed(a)) - len(d.Allowed(b)) }) {
		cards := slices.DeleteFunc(d.Allowed(a), func(c *Card) bool { return c.Unused != "" || d.LacksOpenCL(a) })
		for _, t := range a.Tasks {
			usage := t.Usage()
			share := min(usage.GPUs(), 1)
			free := slices.DeleteFunc(slices.Clone(cards), func(c *Card) bool { return pl.load[c]+share > 1.001 })
			if n := max(int(usage.GPUs()), 1); len(free) < n || pl.limited(a) || a.Project.Suspended {
				break
			} else if !t.Suspended && t.State == stock.Downloaded {
				slices.SortStableFunc(free, func(a, b *Card) int { return int(1000 * (pl.load[a] - pl.load[b])) })
				pl.put(a, free[:n], share)
			}
		}
	}
}

func (d *Diagnosis) use(c *Card, a *App, pl placing) Use {
	barred := d.barred(c, a)
	u := Use{Project: a.Project, App: a.Name, Need: a.Need(), Running: pl.onCard[c][a], Queued: len(a.Tasks), barred: barred != ""}
	if a.Name != "" {
		t := d.Tally(a.Project, a.Name, c)
		u.Failed, u.Finished = len(t.Failed), t.Total
	}
	switch {
	case u.Running > 0 && d.Live != nil:
		u.State, u.Reason = StateWorking, Running
	case u.Running > 0:
		u.State, u.Reason = StateWorking, Queued
	case barred != "":
		u.State, u.Reason = StateIdle, barred
	default:
		if u.State, u.Reason = StateIdle, d.lack(c, a, pl); u.Reason == NoTasks {
			u.Ask = d.ask(a)
		}
	}
	return u
}

// barred returns what keeps an app off a card whatever the queue holds, or "".
func (d *Diagnosis) barred(c *Card, a *App) Reason {
	p := a.Project
	switch {
	case c.Unused != "":
		return c.Unused
	case d.excluded(a, c):
		return Excluded
	case len(a.Tasks) == 0 && (slices.Contains(p.Forbidden, a.Resource) || slices.Contains(p.ForbiddenByManager, a.Resource)):
		return Forbidden
	case len(a.Tasks) == 0 && (slices.Contains(p.NoApps, a.Resource) || p.Anonymous && a.Name == ""):
		return NoApps
	case d.LacksOpenCL(a):
		return NoOpenCL
	case p.Suspended:
		return ProjectSuspended
	case d.Stopped():
		return Stopped
	case d.Suspension() != 0:
		return Paused
	}
	return ""
}

// lack returns why an app that may use a card has no task on it.
func (d *Diagnosis) lack(c *Card, a *App, pl placing) Reason {
	ready, suspended := 0, 0
	for _, t := range a.Tasks {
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
	case len(a.Tasks) > ready:
		return Downloading
	case ready > 0 && pl.load[c] > 0:
		return Elsewhere
	}
	return NoTasks
}

// ask returns what the client's work fetch makes of the app's project and resource.
func (d *Diagnosis) ask(a *App) *fetch.Ask {
	if d.Plan == nil {
		plan, err := stockplan.Snapshot(d.Dir, fetch.Stock, float64(d.Now.Unix()))
		if err != nil {
			return nil
		}
		d.Plan, d.asks = plan, fetch.Stock.Plan(plan).Asks
	}
	if i := slices.IndexFunc(d.asks, func(ask fetch.Ask) bool {
		return d.Dir.Projects[ask.Project] == a.Project && ask.Resource == a.Resource
	}); i >= 0 {
		return &d.asks[i]
	}
	return nil
}

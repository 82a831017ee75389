package engine

import (
	"maps"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Attach adds a project, or returns the one that has the URL.
func (e *Engine) Attach(url string, now float64) *Project {
	p := e.Project(url)
	if p == nil {
		p = newProject(state.Project{URL: url}, now)
		e.projects = append(e.projects, p)
		// Stored changes put removals last, so one that is still pending would undo this.
		e.changes.RemovedProjects = slices.DeleteFunc(e.changes.RemovedProjects, func(u string) bool { return u == url })
	}
	p.abandoned = false
	e.EditProject(p, now, func(p *state.Project) { p.Detaching, p.DetachWhenDone = false, false })
	return p
}

// EditProject changes the volunteer's settings of a project.
func (e *Engine) EditProject(p *Project, now float64, edit func(*state.Project)) {
	edit(&p.Project)
	e.saveProject(p)
	e.arrange(now)
}

// SetWork allows or refuses new work for a resource, or with "" for all.
// Allowing it also forgives the failures that have stopped it.
func (e *Engine) SetWork(p *Project, r wire.Resource, allowed bool, now float64) {
	concerns := func(other wire.Resource) bool { return r == "" || other == r }
	e.EditProject(p, now, func(s *state.Project) {
		if all := wire.Resources(); r == "" {
			s.NoNewWork, s.DetachWhenDone = !allowed, s.DetachWhenDone && !allowed
		} else if s.NoNewWork {
			s.NoNewWork, s.NoWorkFor = false, all[:]
		}
		s.NoWorkFor = slices.DeleteFunc(s.NoWorkFor, concerns)
		if !allowed {
			if r != "" {
				s.NoWorkFor = append(s.NoWorkFor, r)
			}
			return
		}
		s.History, s.Refusals = s.History.Forgiven(r), forgiven(s.Refusals, r)
		s.Closures = slices.DeleteFunc(s.Closures, func(c state.Closure) bool { return concerns(c.Resource) })
		s.Troubles = slices.DeleteFunc(s.Troubles, func(tr state.Trouble) bool {
			v := p.version(tr.Version)
			return v == nil || concerns(v.Usage.Resource)
		})
	})
}

// Forgive ends the backoffs after empty replies, as the volunteer may have ended their cause.
func (e *Engine) Forgive(p *Project, now float64) {
	e.EditProject(p, now, func(s *state.Project) { s.History, s.Refusals = s.History.Forgiven(""), forgiven(s.Refusals, "") })
}

// Renew follows a new start with a project: nothing is held against it any longer.
// With wasRefused, the wait that it set for a key that it refused ends too.
func (e *Engine) Renew(p *Project, wasRefused bool, now float64) {
	e.EditProject(p, now, func(s *state.Project) {
		s.History, s.Troubles, s.Closures, s.Spoiled = s.History.Forgiven(""), nil, nil, nil
		s.Refusals = forgiven(s.Refusals, "")
		if s.History.Failures, s.History.RetryAt = 0, 0; wasRefused {
			s.NotBefore, s.Delay, s.Refusals = 0, 0, nil
		}
	})
}

// SetRoute notes how a project is reached.
func (e *Engine) SetRoute(p *Project, r state.Route) {
	if p.Route = r; r.Address == p.URL {
		p.Route.Address = ""
	}
	e.saveProject(p)
}

// SetSchedulers notes where a project's schedulers are.
func (e *Engine) SetSchedulers(p *Project, urls []string) {
	p.Schedulers = urls
	e.saveProject(p)
}

// SetModes replaces the volunteer's switches.
func (e *Engine) SetModes(m state.Modes) {
	e.settings.Modes = m
	e.changes.Host = &e.settings
	e.reviewAt, e.planAt = 0, 0
}

// SetPaused sets computing to [state.Never], or back to [state.Auto].
func (e *Engine) SetPaused(paused bool) {
	m := e.settings.Modes
	if m.Computing = (state.Switch{}); paused {
		m.Computing.Lasting = state.Never
	}
	e.SetModes(m)
}

// SetTaskPaused keeps one task from running, or lets it go on.
func (e *Engine) SetTaskPaused(t *Task, paused bool, now float64) {
	t.Paused, t.claims = paused, false
	e.saveTask(t)
	if paused && t.Running() {
		e.stop(t, now)
	}
	e.arrange(now)
}

// SetCard changes the settings of a card.
func (e *Engine) SetCard(id string, c state.Card, now float64) {
	cards := map[string]state.Card{}
	maps.Copy(cards, e.settings.Cards)
	if cards[id] = c; c == (state.Card{}) {
		delete(cards, id)
	}
	if e.settings.Cards = cards; !c.Auto {
		e.forgetTuning(id)
	}
	e.changes.Host = &e.settings
	e.arrange(now)
}

// Abort gives a task back at the volunteer's wish.
func (e *Engine) Abort(t *Task, now float64) {
	t.ReportAtOnce = true
	e.abort(t, wire.Aborted, boinc.ExitAbortedByUser, "the volunteer aborted it", now)
}

const whyDetached = "the volunteer detached from the project"

// Detach gives a project's tasks back, and forgets it once they have been
// acknowledged. Results that are computed are uploaded first. With abandon, it
// is forgotten as soon as nothing of it is under way, and is not told.
func (e *Engine) Detach(p *Project, abandon bool, now float64) {
	p.Detaching, p.Trickles, p.abandoned = true, nil, abandon
	e.saveProject(p)
	for _, t := range e.tasks {
		if t.project == p && (t.lane != nil || t.Carrier || abandon) {
			e.abort(t, wire.Aborted, boinc.ExitAbortedByUser, whyDetached, now)
		}
	}
	e.rescheduleReport(p, now)
}

// SetDetachWhenDone has a project take no new work, report at once, and be left when it has no task here.
func (e *Engine) SetDetachWhenDone(p *Project, on bool, now float64) {
	e.EditProject(p, now, func(p *state.Project) { p.DetachWhenDone = on })
	e.rescheduleReport(p, now)
}

// finishDetaches forgets the projects that are leaving and have nothing left here.
func (e *Engine) finishDetaches() {
	e.projects = slices.DeleteFunc(e.projects, func(p *Project) bool {
		// An account manager must first hear of the project's totals, and then has it detached.
		drained := p.DetachWhenDone && p.Managed == nil && len(p.Trickles) == 0
		if !p.Detaching && !drained || e.call != nil && e.call.Project == p {
			return false
		}
		if p.abandoned {
			e.drop(func(t *Task) bool { return t.project == p && t.reportable() })
		}
		if len(p.tasks) > 0 {
			return false
		}
		for _, m := range e.moves {
			if m.file.project == p {
				m.file.loose = false
				e.cancel(m.file)
				return false
			}
		}
		e.changes.RemovedProjects = append(e.changes.RemovedProjects, p.URL)
		e.actions = append(e.actions, Action{Kind: Forget, Project: p, Files: p.sentFiles()})
		return true
	})
}

package engine

import (
	"maps"
	"slices"

	"github.com/fetchagent/fetchagent/internal/runner"
	"github.com/fetchagent/fetchagent/internal/state"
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
	e.EditProject(p, now, func(p *state.Project) { p.Detaching = false })
	return p
}

// EditProject changes the volunteer's settings of a project.
func (e *Engine) EditProject(p *Project, now float64, edit func(*state.Project)) {
	edit(&p.Project)
	p.readPreferences()
	e.saveProject(p)
	e.arrange(now)
}

// SetSchedulers notes where a project's schedulers are.
func (e *Engine) SetSchedulers(p *Project, urls []string) {
	p.Schedulers = urls
	e.saveProject(p)
}

// SetPaused pauses or resumes all computing and fetching.
func (e *Engine) SetPaused(paused bool) {
	e.settings.Paused = paused
	e.changes.Host = &e.settings
	e.reviewAt = 0
}

// SetCard changes the settings of a card.
func (e *Engine) SetCard(id string, c state.Card, now float64) {
	cards := map[string]state.Card{}
	maps.Copy(cards, e.settings.Cards)
	if cards[id] = c; c == (state.Card{}) {
		delete(cards, id)
	}
	e.settings.Cards = cards
	e.changes.Host = &e.settings
	e.arrange(now)
}

// Abort gives a task back at the volunteer's wish.
func (e *Engine) Abort(t *Task, now float64) {
	t.ReportAtOnce = true
	e.abort(t, wire.Aborted, runner.ExitAbortedByUser, "the volunteer aborted it", now)
}

const whyDetached = "the volunteer detached from the project"

// Detach gives a project's tasks back, and forgets it once they have been
// acknowledged. Results that are computed are uploaded first.
func (e *Engine) Detach(p *Project, now float64) {
	p.Detaching, p.Trickles = true, nil
	e.saveProject(p)
	for _, t := range e.tasks {
		if t.project == p && t.lane != nil {
			e.abort(t, wire.Aborted, runner.ExitAbortedByUser, whyDetached, now)
		}
	}
	e.rescheduleReport(p, now)
	e.finishDetach(p)
}

// Abandon is [Engine.Detach] without telling the project. It reports false, and
// can be called again, while processes, transfers or a call have yet to end.
func (e *Engine) Abandon(p *Project, now float64) bool {
	e.Detach(p, now)
	p.reportAt = never
	settled := e.call == nil || e.call.Project != p
	for _, t := range p.tasks {
		e.abort(t, wire.Aborted, runner.ExitAbortedByUser, whyDetached, now)
		settled = settled && t.reportable()
	}
	if settled {
		e.drop(func(t *Task) bool { return t.project == p })
		e.finishDetach(p)
	}
	return settled
}

func (e *Engine) finishDetach(p *Project) {
	if !p.Detaching || len(p.tasks) > 0 || e.call != nil && e.call.Project == p || !slices.Contains(e.projects, p) {
		return
	}
	e.projects = slices.DeleteFunc(e.projects, func(o *Project) bool { return o == p })
	e.changes.RemovedProjects = append(e.changes.RemovedProjects, p.URL)
	e.actions = append(e.actions, Action{Kind: Forget, Project: p})
}

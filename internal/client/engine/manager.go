package engine

import (
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// SetManager replaces the account manager's record. With nil, its projects become the volunteer's own.
func (e *Engine) SetManager(m *state.Manager, now float64) {
	e.settings.Manager, e.changes.Host = m, &e.settings
	for _, p := range e.projects {
		if m == nil && p.Managed != nil {
			e.Manage(p, now, func(s *state.Project) { s.Managed = nil })
		}
	}
}

// Manage is [Engine.EditProject] for a change that may include [state.Project.Managed].
func (e *Engine) Manage(p *Project, now float64, edit func(*state.Project)) {
	e.EditProject(p, now, func(s *state.Project) {
		edit(s)
		p.readPreferences()
	})
}

// obeyManager lays the manager's settings over the account's.
func (p *Project) obeyManager() {
	if p.Managed == nil {
		return
	}
	if p.forbidden = append(p.forbidden, p.Managed.NoWorkFor...); p.Managed.Share != nil {
		p.share = min(*p.Managed.Share, maxShare)
	}
}

// AbortUnstarted gives back, at the manager's wish, the tasks in which no work is lost.
func (e *Engine) AbortUnstarted(p *Project, now float64) {
	for _, t := range e.tasks {
		if t.project == p && !t.Started && t.End == nil {
			e.abort(t, wire.Aborted, boinc.ExitAbortedByUser, "the account manager cancelled it", now)
		}
	}
}

// Description returns what every project is told of the host, with each vendor's best class of cards.
func (e *Engine) Description(now float64) *wire.Request {
	r := e.newRequest(newProject(state.Project{}, now), now)
	r.Coprocs = e.CoprocsFor(&Task{})
	return r
}

// keywords returns those that schedulers are to be told, or nil.
func (e *Engine) keywords() *wire.Keywords {
	if m := e.settings.Manager; m != nil && len(m.KeywordsYes)+len(m.KeywordsNo) > 0 {
		return &wire.Keywords{Yes: slices.Clone(m.KeywordsYes), No: slices.Clone(m.KeywordsNo)}
	}
	return nil
}

// Tally returns what has been done for a project, up to now.
func (e *Engine) Tally(p *Project, now float64) state.Tally {
	tally := p.Tally
	for _, t := range e.running {
		if t.project == p {
			e.count(&tally, t, now)
		}
	}
	return tally
}

// creditPerFLOP is BOINC's: a day at a billion operations a second earns 200.
const creditPerFLOP = 200.0 / day / 1e9

// count adds a running task's present stretch.
func (e *Engine) count(tally *state.Tally, t *Task, now float64) {
	// Sleep moves run.since on, and so leaves the elapsed time right.
	seconds := max(t.ElapsedAt(now)-t.run.elapsedBefore, 0)
	cpuFLOPS := t.lane.CPUs * e.host.Benchmark.FLOPS
	tally.CPUSeconds += seconds * t.lane.CPUs
	tally.CPUCredit += seconds * cpuFLOPS * creditPerFLOP
	if t.run.on != 0 {
		tally.GPUSeconds += seconds * t.lane.GPUs
		tally.GPUCredit += seconds * max(t.run.peakFLOPS-cpuFLOPS, 0) * creditPerFLOP
	}
}

// countEnd adds a task that has run to its end.
func (e *Engine) countEnd(p *Project, outcome state.Outcome) {
	switch outcome {
	case state.Finished:
		p.Tally.Succeeded++
	case state.Failed:
		p.Tally.Failed++
	default:
		return
	}
	e.saveProject(p)
}

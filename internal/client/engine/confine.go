package engine

import "github.com/fetchagent/fetchagent/internal/client/state"

// SetConfinement changes what a project's applications may reach, and forgives
// the failures that the old setting may have caused.
func (e *Engine) SetConfinement(p *Project, c state.Confinement, now float64) {
	if p.Denial != nil {
		p.Denial, p.Troubles, p.Closures = nil, nil, nil
	}
	e.EditProject(p, now, func(s *state.Project) { s.Confinement = c })
}

// NoteAccess keeps what a task's run has said of being refused access, until that version finishes a task.
func (e *Engine) NoteAccess(t *Task, outcome state.Outcome, denial string) {
	switch p := t.project; {
	case denial != "":
		p.Denial = &state.Denial{Version: t.Version, Said: denial}
		e.saveProject(p)
	case outcome == state.Finished && p.Denial != nil && p.Denial.Version.App == t.Version.App && p.Denial.Version.PlanClass == t.Version.PlanClass:
		p.Denial = nil
		e.saveProject(p)
	}
}

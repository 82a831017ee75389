package engine

import (
	"github.com/fetchagent/fetchagent/internal/client/state"
)

// A run goes into the history when it ends. So that a kill or a power cut does not
// lose it, its start is stored with its task, and the stored clock tells how far it got.

func (e *Engine) beginStint(t *Task, now float64) {
	t.Stint = &state.Stint{Start: e.Wall(now), CPUs: t.lane.CPUs}
	for _, c := range t.run.cards {
		t.Stint.Cards = append(t.Stint.Cards, c.ID)
	}
	e.saveTask(t)
}

// closeStints records the runs that were going on when the last agent ended without notice.
func (e *Engine) closeStints(last state.Clock) {
	for _, t := range e.tasks {
		s := t.Stint
		if s == nil {
			continue
		}
		if end := last.At - last.Skew; end > s.Start {
			e.changes.Runs = append(e.changes.Runs, state.Run{
				TaskID: t.TaskID, Version: t.Version, Cards: s.Cards, CPUs: s.CPUs, Start: s.Start, End: end,
				Outcome: state.Stopped, Message: "fetchagent ended without notice",
			})
		}
		t.Stint = nil
		e.saveTask(t)
	}
}

// MarkTime has the clock stored, if a task runs.
func (e *Engine) MarkTime() {
	if len(e.running) > 0 {
		e.changes.Host = &e.settings
	}
}

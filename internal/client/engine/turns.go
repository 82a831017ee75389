package engine

import (
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/place"
)

// endTurn notes a checkpoint. Only then can a task that has had its scheduling period give way and lose nothing.
func (e *Engine) endTurn(t *Task, now float64) {
	period := e.cfg.Prefs.SchedulingMinutes * minute
	if len(e.projects) > 1 && t.Running() && now-t.run.started >= period && t.Remaining(now) > period/4 {
		t.run.turnOver, e.replace = true, true
	}
}

// takeTurns hands the devices of such tasks to projects that are further below their shares.
func (e *Engine) takeTurns(used *place.Load, waiting []*lane, now float64) {
	for _, t := range slices.Clone(e.running) {
		over := t.run.turnOver
		if t.run.turnOver = false; !over || t.run.stopping || t.run.urgent || t.lane.Urgent || e.slack(t, now) < e.cfg.Prefs.SchedulingMinutes*minute {
			continue
		}
		e.showLanes()
		own, trial := t.project.placed, *used
		own.Serve(-fetch.RecentWork(0, t.run.peakFLOPS*hour, 0))
		t.addTo(&trial, -1)
		i := slices.IndexFunc(waiting, func(l *lane) bool {
			if l.project == t.project || l.project.share == 0 || l.Project.Served >= own.Served || l.ready[0].claims || !t.holdsDeviceOf(l) || l.Places() <= 0 {
				return false
			}
			_, fitsAnyway := used.Fit(&l.Lane)
			_, fits := trial.Fit(&l.Lane)
			return fits && !fitsAnyway
		})
		if i < 0 {
			continue
		}
		t.gaveWay, waiting[i].ready[0].claims = true, true
		if e.stop(t, now); !t.Running() {
			t.addTo(used, -1)
		}
	}
}

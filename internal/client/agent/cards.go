package agent

import (
	"context"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/sys/logging"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

// followCards keeps the cards' readings fresh, and logs each finding of them as it arises.
func (a *Agent) followCards(ctx context.Context) {
	var told []finding.Finding
	a.Cards.Run(ctx, a.scene, func(e *telemetry.Evidence) {
		var step bool
		if a.read(func(now float64) { step = a.takeVideoMemory(e, now) }); step {
			a.event(func(float64) {})
		}
		found := rules.OfTelemetry(e, true)
		a.keys.maskIn(found)
		for _, f := range found {
			if !slices.ContainsFunc(told, func(old finding.Finding) bool { return old.Code == f.Code && old.Subject == f.Subject }) {
				logging.Finding(a.logOf(f.Subject.Project), f)
			}
		}
		told = found
	})
}

func (a *Agent) scene() (s telemetry.Scene) {
	a.read(func(now float64) {
		e := a.engine
		allowed, used := e.InForce(), cardIDs(e.Cards())
		s.Host, s.AllowedCPUs, s.Throttled = e.Host(), e.CPUs(), allowed.Duty.Value < 1
		for _, d := range s.Host.Devices {
			set := e.Settings().Cards[d.ID]
			if set.Paused || !slices.Contains(used, d.ID) || !allowed.Cards[d.ID].Allows() || !allowed.Computing.Allows() {
				s.Resting = append(s.Resting, d.ID)
			}
			if set.Auto {
				s.Tuned = append(s.Tuned, d.ID)
			}
		}
		for _, t := range e.Running() {
			task := telemetry.Task{Project: t.Project, Name: t.Name, App: t.Version.App, Need: t.GPURAM, Still: t.Frozen(), Elapsed: t.ElapsedAt(now)}
			if task.Cards = cardIDs(t.Cards()); len(task.Cards) == 0 {
				continue
			}
			if p := a.processes[t]; p != nil && p.Process != nil {
				task.PID = p.Reading().PID
			}
			s.Tasks = append(s.Tasks, task)
		}
	})
	return s
}

// takeVideoMemory is called under the lock, and reports whether the engine has something to do.
func (a *Agent) takeVideoMemory(e *telemetry.Evidence, now float64) bool {
	m := engine.VideoMemory{Available: map[string]int64{}, Until: now + time.Until(e.Until).Seconds()}
	for _, c := range e.Cards {
		if c.Available != nil {
			m.Available[c.ID] = *c.Available
		}
	}
	m.Tasks = output.List(e.Runs, func(r telemetry.Run) engine.TaskMemory {
		return engine.TaskMemory{Project: r.Project, Name: r.Name, Bytes: e.MemoryOf(r)}
	})
	return a.engine.SetVideoMemory(m)
}

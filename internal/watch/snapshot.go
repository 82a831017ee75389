package watch

import (
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/doctor"
	"github.com/fetchagent/fetchagent/internal/stock/history"
)

// Snapshot is what a watcher knew after an examination. It is plain data, and never changes.
type Snapshot struct {
	Time     time.Time
	Running  bool // the client
	Cards    []CardStatus
	Findings []FindingStatus // the most important first
	History  history.History
}

// CardStatus is what a card is doing.
type CardStatus struct {
	ID, Name string
	State    doctor.State
	// Running counts its tasks; Failed and Finished, its recent ones.
	Running, Failed, Finished int
}

// FindingStatus is a finding that stands.
type FindingStatus struct {
	FindingKey
	Severity finding.Severity
	Since    time.Time
}

// Snapshot returns the latest, or nil before the first. Any goroutine may call it.
func (w *Watcher) Snapshot() *Snapshot { return w.snapshot.Load() }

func (w *Watcher) publish(e *doctor.Evidence, d *doctor.Diagnosis) {
	h := w.history
	h.Needs, h.Runs, h.Placements, h.Exchanges = slices.Clone(h.Needs), slices.Clone(h.Runs), slices.Clone(h.Placements), slices.Clone(h.Exchanges)
	h.Stretches = slices.Clone(h.Stretches)
	s := &Snapshot{Time: e.Now, Running: e.Running, History: h}
	for _, c := range d.Cards {
		status := CardStatus{ID: c.ID, Name: c.Name.Value, State: c.State}
		for _, u := range c.Uses {
			status.Running, status.Failed, status.Finished = status.Running+u.Running, status.Failed+u.Failed, status.Finished+u.Finished
		}
		s.Cards = append(s.Cards, status)
	}
	for _, f := range d.Findings {
		if key := keyOf(f); w.findings[key] != nil && w.findings[key].told {
			s.Findings = append(s.Findings, FindingStatus{key, f.Severity, w.findings[key].since})
		}
	}
	w.snapshot.Store(s)
}

package api

import (
	"slices"

	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Refusal is why a project last sent no work for some devices. It stands until they are asked for again.
type Refusal struct {
	// Resource is "" where the whole request was turned away. Cards is empty for the CPU.
	Resource wire.Resource
	Cards    []string
	// Cause is an audit.Reason, Why a clause, and Fix whole sentences.
	Cause, Why, Fix string
	// Lasting is set for what the cards themselves lack.
	Lasting bool
}

var onCPU = []string{activity.CPU}

// Devices returns the IDs of those that the task runs on, or else may run on.
func (t *Task) Devices() []string {
	switch {
	case t.Resource == wire.CPU:
		return onCPU
	case t.Running != nil:
		return t.Running.Cards
	}
	return t.Cards
}

// Queues counts each waiting task once, for the device that is likely to run it.
func (s *Snapshot) Queues() map[string]activity.Queue {
	waiting := make([]activity.Waiting, 0, len(s.Tasks))
	for i := range s.Tasks {
		if t := &s.Tasks[i]; t.Queued() {
			waiting = append(waiting, activity.Waiting{Devices: t.Devices(), Seconds: t.Remaining})
		}
	}
	return activity.Deal(waiting, func(id string) bool {
		return slices.ContainsFunc(s.Devices, func(d Device) bool { return d.ID == id && d.State == activity.Paused })
	})
}

// AddReadings gives each device its own. Nil evidence has none.
func (s *Snapshot) AddReadings(e *telemetry.Evidence) {
	for i := range s.Devices {
		d := &s.Devices[i]
		if d.Live = e.Live(d.ID); e.Card(d.ID) != nil && e.Card(d.ID).Now.FreeMemory != nil {
			d.FreeMemory = new(int64(*e.Card(d.ID).Now.FreeMemory))
		}
	}
}

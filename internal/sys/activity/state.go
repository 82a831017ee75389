package activity

import (
	"cmp"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/internal/text/output"
)

// State is what a device is doing.
type State string

// The states.
const (
	Working State = "working"
	Idle    State = "idle"
	Paused  State = "paused"
	Failing State = "failing"
	Unused  State = "unused"
	Unknown State = "unknown" // whoever runs the tasks does not answer
)

// States lists them all.
func States() []State { return []State{Working, Idle, Paused, Failing, Unused, Unknown} }

// Cause is one thing that keeps a device, or some of the CPUs, from work.
type Cause struct {
	// Code is from a closed list, so that it can be a metric's label.
	Code string `json:"code"`
	// Why is a clause without a full stop, and Fix is whole sentences.
	Why string `json:"why"`
	Fix string `json:"fix"`
}

// Standing is a device's state, and all that keeps it from more work.
type Standing struct {
	State  State   `json:"state"`
	Causes []Cause `json:"causes"`
	// SpareCPUs counts those without a task, where others are at work.
	SpareCPUs int `json:"spare_cpus,omitempty"`
}

// Add leaves out a cause that has been given.
func (s *Standing) Add(causes ...Cause) {
	for _, c := range causes {
		if !slices.Contains(s.Causes, c) {
			s.Causes = append(s.Causes, c)
		}
	}
}

// Whys lists the causes' words.
func (s Standing) Whys() []string {
	return output.List(s.Causes, func(c Cause) string { return c.Why })
}

// Fixes lists those of the causes, each once.
func (s Standing) Fixes() (fixes []string) {
	for _, c := range s.Causes {
		if !slices.Contains(fixes, c.Fix) {
			fixes = append(fixes, c.Fix)
		}
	}
	return fixes
}

// Waiting is a task that waits for any one of some devices.
type Waiting struct {
	Devices []string
	Seconds float64
}

// Queue is the waiting tasks that a device is expected to run.
type Queue struct {
	Tasks   int     `json:"queued"`
	Seconds float64 `json:"queued_seconds"`
}

// Deal gives each task to one device: of those that may run it, the one with the least to do.
// A device that is resting gets only what no other can take.
func Deal(tasks []Waiting, resting func(device string) bool) map[string]Queue {
	// Those with a choice come last, and so fill up what the others leave.
	slices.SortStableFunc(tasks, func(a, b Waiting) int { return len(a.Devices) - len(b.Devices) })
	queues, last := map[string]Queue{}, map[string]int{}
	for _, t := range tasks {
		if len(t.Devices) == 0 {
			continue
		}
		for _, id := range t.Devices {
			if _, known := queues[id]; !known {
				if queues[id] = (Queue{}); resting(id) {
					last[id] = 1
				}
			}
		}
		id := slices.MinFunc(t.Devices, func(a, b string) int {
			return cmp.Or(last[a]-last[b], cmp.Compare(queues[a].Seconds, queues[b].Seconds))
		})
		queues[id] = Queue{queues[id].Tasks + 1, queues[id].Seconds + math.Round(t.Seconds)}
	}
	return queues
}

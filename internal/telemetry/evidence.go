// Package telemetry sets what the cards are doing against the tasks that they were given, for
// fetchagent's tasks and the stock client's alike. It keeps the last minutes, which rules judge.
package telemetry

import (
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/probe"
)

// Scene is what a client has asked of the cards.
type Scene struct {
	Host  probe.Host
	Tasks []Task
	// Resting has the IDs of the cards that are not to work, and Tuned those whose number of tasks is found by measurement.
	Resting, Tuned []string
	// Throttled is set when the preferences stop tasks for a part of the time.
	Throttled bool
	// AllowedCPUs is how many the preferences let tasks use.
	AllowedCPUs int
	// Blind is set when there may be tasks that are not listed.
	Blind bool
}

// Task is a GPU task that holds its cards.
type Task struct {
	Project, Name, App string
	// PID heads its processes. It is 0 until there are any.
	PID   int
	Cards []string
	// Need is the bytes of video memory that it is said to take, or 0.
	Need int64
	// Still is set while it is suspended, and Doubtful when its card cannot be told from one of the same name.
	Still, Doubtful bool
	Elapsed         float64 // seconds
}

// Evidence is what is known at one time. Nothing changes it afterwards.
type Evidence struct {
	Cards []*Card
	Runs  []Run
	// Faults has the drivers that do not answer.
	Faults            []probe.Observation
	Throttled         bool
	CPUs, AllowedCPUs int
	// Minute is the unit of patience. It is 0 for a glance, which can tell only what does not come and go.
	Minute time.Duration
	// Until is when the oldest reading goes stale.
	Until time.Time
}

// Card is a card with its readings.
type Card struct {
	*probe.Device
	Resting, Tuned bool
	// Now is zero if there is no fresh reading.
	Now probe.Reading
	// Available is the bytes that its own tasks have or can get, if that is known.
	Available *int64
	// Past ends with now, and has no gap.
	Past []Moment
}

// Moment is a card at one sample. What is nil was unknown.
type Moment struct {
	At time.Time
	// Working is set when it had tasks, and none was suspended.
	Working  bool
	Load     *float64
	Throttle probe.Throttle
	// Foreign is the bytes that no task had.
	Foreign *int64
	// Waiting is the greatest part of the time that one of its tasks waited for a CPU.
	Waiting *float64
}

// Run is a task as the drivers see it.
type Run struct {
	Task
	// Memory has its bytes on each card where they are known.
	Memory map[string]int64
	CPU    *probe.CPUUse
	// Astray is the card that it computes on in place of its own, and AstrayFor how long it has been seen to.
	Astray    string
	AstrayFor time.Duration

	atHome bool // it is seen to compute on a card of its own
}

// Card returns the card with an ID, or nil.
func (e *Evidence) Card(id string) *Card {
	if e != nil {
		for _, c := range e.Cards {
			if c.ID == id {
				return c
			}
		}
	}
	return nil
}

// RunsOn returns the tasks that were given a card.
func (e *Evidence) RunsOn(id string) []Run {
	return slices.DeleteFunc(slices.Clone(e.Runs), func(r Run) bool { return !slices.Contains(r.Cards, id) })
}

// MemoryOf returns a task's bytes on each of its cards. Those whose sizes the driver does not tell share what the card's tasks have beyond the others'.
func (e *Evidence) MemoryOf(r Run) map[string]int64 {
	bytes := map[string]int64{}
	for _, id := range r.Cards {
		if seen, known := r.Memory[id]; known {
			bytes[id] = seen
		} else if c := e.Card(id); c != nil && c.Available != nil {
			rest, sharers := *c.Available-int64(*c.Now.FreeMemory), int64(0)
			for _, o := range e.RunsOn(id) {
				seen, known := o.Memory[id]
				if rest -= seen; !known {
					sharers++
				}
			}
			bytes[id] = max(rest, 0) / sharers
		}
	}
	return bytes
}

// Last returns the moments of a card's last minutes, or nil if it has not been followed for so long. Of a glance it returns all.
func (e *Evidence) Last(c *Card, minutes int) []Moment {
	if e.Minute == 0 {
		return c.Past
	}
	for i, m := range slices.Backward(c.Past) {
		if c.Past[len(c.Past)-1].At.Sub(m.At) >= time.Duration(minutes)*e.Minute {
			return c.Past[i:]
		}
	}
	return nil
}

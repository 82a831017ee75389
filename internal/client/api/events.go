package api

import (
	"log/slog"
	"sync"
)

// Event is something that the agent has told its log.
type Event struct {
	Number  uint64 // from 1, at each start
	At      float64
	Level   slog.Level
	Project string // URL, if it concerns one
	// Text is a finding's message, or else a fixed phrase such as "started".
	Text    string
	Details []Detail
}

// Detail is a named part of an event, such as its task.
type Detail struct{ Key, Value string }

// KeptEvents is how many a [Ring] holds.
const KeptEvents = 2000

// Ring keeps the last events. Its zero value is ready, and safe for concurrent use.
type Ring struct {
	mu     sync.Mutex
	last   uint64
	events []Event // number n is at (n-1) % KeptEvents
}

// Add gives an event the next number.
func (r *Ring) Add(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.events) < KeptEvents {
		r.events = append(r.events, Event{})
	}
	e.Number = r.last + 1
	r.events[r.last%KeptEvents], r.last = e, e.Number
}

// After returns the events with a higher number, the oldest first. A gap shows that some were lost.
func (r *Ring) After(number uint64) (events []Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for n := max(number, r.last-uint64(len(r.events))); n < r.last; n++ {
		events = append(events, r.events[n%KeptEvents])
	}
	return events
}

package sim

import "container/heap"

type event struct {
	at     float64
	order  int // events of one instant happen in the order in which they were planned
	happen func()
}

// agenda is a heap of events, the next first.
type agenda struct {
	events  []*event
	planned int
}

func (a *agenda) Len() int      { return len(a.events) }
func (a *agenda) Swap(i, j int) { a.events[i], a.events[j] = a.events[j], a.events[i] }
func (a *agenda) Push(e any)    { a.events = append(a.events, e.(*event)) }

func (a *agenda) Less(i, j int) bool {
	x, y := a.events[i], a.events[j]
	return x.at < y.at || x.at == y.at && x.order < y.order
}

func (a *agenda) Pop() any {
	last := a.events[len(a.events)-1]
	a.events = a.events[:len(a.events)-1]
	return last
}

func (w *World) after(seconds float64, happen func()) {
	w.agenda.planned++
	// Rounded as the engine's clock is, or it could be woken a hair before its time.
	heap.Push(&w.agenda, &event{w.Clock() + seconds - Epoch, w.agenda.planned, happen})
}

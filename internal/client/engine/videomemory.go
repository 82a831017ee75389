package engine

import (
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/place"
)

// VideoMemory is what the cards' drivers say of it, in bytes and by card ID. What they do not say holds nothing back.
type VideoMemory struct {
	// Available is what is free on a card, and what its tasks have there.
	Available map[string]int64
	Tasks     []TaskMemory
	// Until is when all this has gone stale.
	Until float64
}

// TaskMemory is what a running task is seen to have.
type TaskMemory struct {
	Project, Name string
	Bytes         map[string]int64
}

// SetVideoMemory takes new readings, and reports whether [Engine.Step] has something to do about them.
func (e *Engine) SetVideoMemory(m VideoMemory) bool {
	e.videoMemory = m
	waits := e.awaitsVideoMemory()
	e.replace = e.replace || waits
	return waits
}

func (e *Engine) awaitsVideoMemory() bool {
	return slices.ContainsFunc(e.lanes, func(l *lane) bool { return len(l.ready) > 0 && l.obstacle == NoVideoMemory })
}

// expireVideoMemory forgets readings that are stale, and returns when a task that waits for them need wait no longer.
func (e *Engine) expireVideoMemory(now float64) float64 {
	if e.videoMemory.Until != 0 && now >= e.videoMemory.Until {
		e.SetVideoMemory(VideoMemory{})
	}
	if e.videoMemory.Until == 0 || !e.awaitsVideoMemory() {
		return never
	}
	return e.videoMemory.Until
}

// showTaken tells placement how much of each card other programs have.
func (e *Engine) showTaken() {
	for i, c := range e.cards {
		card := &e.room.Cards[i]
		card.Taken = 0
		if available, known := e.videoMemory.Available[c.ID]; known {
			card.Taken = max(card.Memory-available, 0)
		}
	}
}

// crowdedOut reports whether other programs leave a task too little of one of some cards.
func (e *Engine) crowdedOut(t *Task, cards fetch.CardSet) bool {
	e.showTaken()
	for card := range cards.All {
		if !e.room.Cards[card].Holds(&place.Lane{VideoMemory: t.GPURAM}) {
			return true
		}
	}
	return false
}

// showVideoMemory brings what placement sees of it up to date.
func (e *Engine) showVideoMemory(now float64) {
	e.showTaken()
	for _, l := range e.lanes {
		// A project's figure is often a generous one, and a task that waits past its deadline is lost for certain.
		l.Regardless = e.videoMemory.Until != 0 && len(l.ready) > 0 && e.slack(l.ready[0], now) < reviewPeriod
	}
	for _, t := range e.running {
		t.run.videoMemory = nil
		if i := slices.IndexFunc(e.videoMemory.Tasks, func(m TaskMemory) bool { return m.Name == t.Name && m.Project == t.Project }); i >= 0 && t.run.on.Len() > 0 {
			t.run.videoMemory = make([]int64, len(e.cards))
			for card := range t.run.on.All {
				t.run.videoMemory[card] = e.videoMemory.Tasks[i].Bytes[e.cards[card].ID]
			}
		}
	}
}

// addOverrun counts what a running task has beyond what its version is said to need.
func (t *Task) addOverrun(used *place.Load, n int) {
	for card, bytes := range t.run.videoMemory {
		used.Overrun(card, int64(n)*max(bytes-t.lane.VideoMemory, 0))
	}
}

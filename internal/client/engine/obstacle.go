package engine

import (
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/place"
)

// Obstacle is why a task that is ready was not started.
type Obstacle string

// The obstacles; "" is none.
const (
	ProjectPaused Obstacle = "project-paused"
	AtLimit       Obstacle = "max-concurrent"
	NoMemory      Obstacle = "memory"
	NoCPU         Obstacle = "cpus"
	NoCard        Obstacle = "cards"
	NoVideoMemory Obstacle = "video-memory"
)

// passOver notes why the lane's first task cannot start beside a load.
func (l *lane) passOver(used *place.Load) {
	switch {
	case l.Places() <= 0:
		l.obstacle = AtLimit
	case used.MemoryFor(l.Next.Memory) < 1:
		l.obstacle = NoMemory
	case l.GPUs == 0:
		l.obstacle = NoCPU
	case used.LacksVideoMemory(&l.Lane):
		l.obstacle = NoVideoMemory
	default:
		l.obstacle = NoCard
	}
}

// Obstacle returns why the last placement passed over the task's lane, if the task waits in it.
func (t *Task) Obstacle() Obstacle {
	switch {
	case t.lane == nil || t.Running() || t.Paused:
		return ""
	case t.project.Paused:
		return ProjectPaused
	case t.Stage != state.Ready || len(t.lane.ready) == 0:
		return ""
	}
	return t.lane.obstacle
}

// MayRunOn returns the cards that a task may run on, for [Engine.Devices].
func (t *Task) MayRunOn() fetch.CardSet {
	if t.lane == nil {
		return 0
	}
	return t.lane.Cards
}

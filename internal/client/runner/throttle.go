package runner

import (
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
)

// Suspend stops the computation. The application keeps its memory, also on a GPU.
func (p *Process) Suspend() { p.setSuspended(true) }

// Resume undoes Suspend.
func (p *Process) Resume() { p.setSuspended(false) }

func (p *Process) setSuspended(on bool) {
	p.whileRunning(func() {
		if p.suspended = on; p.standOrGo() {
			p.save()
		}
	})
}

// Throttle is [Process.Suspend] for a moment, or its end, and is independent of it. It
// reports whether it holds the application: some are not to be throttled.
func (p *Process) Throttle(on bool) (held bool) {
	p.whileRunning(func() {
		p.throttled = on && !p.task.Version.DontThrottle && !p.task.App.NonCPUIntensive
		p.standOrGo()
		held = p.throttled
	})
	return held
}

// standOrGo reports whether it gave the application an order.
func (p *Process) standOrGo() bool {
	still := p.suspended || p.throttled
	switch {
	case p.killer != nil || still != p.suspendedAt.IsZero():
		return false
	case still:
		p.order, p.suspendedAt = appipc.Suspend, clock()
	default:
		p.order = appipc.Resume
		p.countPause()
	}
	return true
}

// LimitMemory replaces [Spec.MemoryLimit].
func (p *Process) LimitMemory(bytes int64) { p.whileRunning(func() { p.memoryLimit = bytes }) }

// Priorities are the volunteer's, from 0 for the lowest to 4; 2 is normal. Nil is the default.
type Priorities struct {
	// Special is for tasks that do more than compute on a CPU.
	Plain, Special *int
	Unchanged      bool
}

// of returns what replaces a task's usual priority.
func (c Priorities) of(usual priority) priority {
	level := c.Plain
	if usual != idle {
		level = c.Special
	}
	switch {
	case c.Unchanged:
		return unchanged
	case level == nil || *level < 0:
		return usual
	}
	return [...]priority{idle, low, unchanged, raised, highest}[min(*level, 4)]
}

package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/tune"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Task is a held task: its record, and what it is doing.
type Task struct {
	*state.Task

	project *Project
	lane    *lane // nil once it is computed
	run     *run  // nil unless it has a process
	acked   bool
	claims  bool // others are exiting for it
	gaveWay bool // it was stopped for another task
}

// run is a task's process.
type run struct {
	// videoMemory has the bytes that it is seen to have on each card, or is nil.
	videoMemory []int64

	cards []*probe.Device
	on    fetch.CardSet
	// since is when it last started or resumed; Task.Elapsed counts up to then.
	started, since float64
	elapsedBefore  float64 // when it last started or resumed
	progressAt     float64 // the elapsed time at which its fraction last rose
	peakFLOPS      float64
	measuredFLOPS  float64   // on its cards; 0 if unknown, or on the CPU
	followed       *tune.Run // on a tuned card

	resident, swapped float64 // bytes, as last measured

	checkpointed bool
	frozen       bool
	turnOver     bool
	suspended    bool
	stopping     bool
	urgent       bool // its lane was, when it started
}

// Owner returns the task's project.
func (t *Task) Owner() *Project { return t.project }

// Running reports whether the task occupies its devices.
func (t *Task) Running() bool { return t.run != nil && !t.run.suspended }

// Suspended reports whether the task waits in memory.
func (t *Task) Suspended() bool { return t.run != nil && t.run.suspended }

// Cards returns the cards that the task is running on.
func (t *Task) Cards() []*probe.Device {
	if t.run == nil {
		return nil
	}
	return t.run.cards
}

// StartedAt returns when the process of a running task was started.
func (t *Task) StartedAt() float64 { return t.run.started }

// Occupies returns what a task that is still to be computed takes while it
// runs, by the volunteer's configuration, which may also replace its arguments.
func (t *Task) Occupies(cmdline string) wire.Usage {
	usage := t.lane.usage()
	if t.run != nil {
		for i := range t.run.on.All {
			if n := t.lane.Share(i).Tasks; n > 0 {
				usage.GPUs = 1 / float64(n)
			}
		}
	}
	u := wireUsage(usage, t.FLOPS)
	u.Cmdline = cmp.Or(t.lane.cmdline, cmdline)
	return u
}

// Uses returns what the task takes while it runs: by the volunteer's configuration, until it is computed.
func (t *Task) Uses() fetch.Usage {
	if t.lane == nil {
		return t.Usage
	}
	return t.lane.usage()
}

// ElapsedAt returns how long the task has run.
func (t *Task) ElapsedAt(now float64) float64 {
	if t.Running() && !t.run.frozen {
		return t.Elapsed + max(now-t.run.since, 0)
	}
	return t.Elapsed
}

// resumesFirst is not so for a task that gave way, or it would take the room back.
func (t *Task) resumesFirst() bool { return t.Started && !t.gaveWay }

func (t *Task) flops() float64 {
	if t.run != nil && t.run.measuredFLOPS > 0 {
		return t.run.measuredFLOPS
	}
	if t.lane != nil && t.lane.measuredFLOPS > 0 {
		return t.lane.measuredFLOPS
	}
	return t.FLOPS
}

func (t *Task) estimate() float64 { return t.FLOP / t.flops() }

// Remaining returns the running time that the task is thought to need yet. The
// further it has come, the more its own pace counts against the estimate.
func (t *Task) Remaining(now float64) float64 {
	if t.lane == nil {
		return 0
	}
	estimate, elapsed, done := t.estimate(), t.ElapsedAt(now), t.Fraction
	if elapsed == 0 {
		return estimate
	}
	if done <= 0 {
		done = -math.Expm1(-elapsed / estimate)
	}
	whole := elapsed / done
	if elapsed < estimate && (t.Fraction <= 0 || !t.project.setup.Apps.App(t.Version.App).FractionDoneExact) {
		whole = done*whole + (1-done)*estimate
	}
	return max(whole-elapsed, 0)
}

func (t *Task) way() way { return way{t.Usage.Resource, t.Class} }

// hold takes a task into the indexes. Its lane is for the caller to set.
func (e *Engine) hold(p *Project, t *Task, now float64) {
	t.project, t.Project = p, p.URL
	e.tasks = append(e.tasks, t)
	p.tasks[t.Name] = t
	p.useFiles(t.Inputs...)
	if t.End != nil && t.Stage != state.Uploading {
		t.Stage = state.Done // it was being aborted
	}
	if t.Stage != state.Done {
		p.useFiles(t.Outputs...)
	}
	switch t.Stage {
	case state.Uploading:
		p.uploading++
	case state.Done:
		p.reportAt = min(p.reportAt, e.reportTime(t, now))
	case state.Received, state.Ready:
	}
}

// abort ends a task without a result, at whatever stage it is.
func (e *Engine) abort(t *Task, as wire.ResultState, status int, message string, now float64) {
	if t.Stage == state.Done || t.End != nil && t.run != nil {
		return
	}
	if t.End == nil {
		t.End = &state.End{At: now}
	} else if t.Stage == state.Uploading && t.End.State != wire.Uploaded {
		as, status, message = t.End.State, t.End.ExitStatus, t.End.Message // it had failed already
	}
	t.End.State, t.End.ExitStatus, t.End.Message, t.End.Outputs = as, status, message, nil
	if t.run != nil {
		t.run.stopping = true
		t.lane.remove(t) // if it is suspended
		e.saveTask(t)
		e.emit(Abort, t)
		return
	}
	e.advance(t, state.Done, now)
}

// advance moves a task that has no process to [state.Uploading] or [state.Done].
func (e *Engine) advance(t *Task, to state.Stage, now float64) {
	p := t.project
	if t.Stage == state.Uploading {
		p.uploading--
	}
	if t.lane != nil {
		if e.dequeue(t); len(t.lane.ready) == 0 {
			e.planAt = min(e.planAt, now) // its device may have nothing to go on with
		}
		t.lane = nil
		if t.Started {
			e.emit(Release, t)
		}
		e.planSoon(now)
	}
	t.Stage, t.Setback = to, nil
	e.saveTask(t)
	if to == state.Uploading {
		p.uploading++
	} else {
		e.releaseOutputs(t)
		p.reportAt = min(p.reportAt, e.reportTime(t, now))
	}
}

// dequeue undoes [Engine.enqueue].
func (e *Engine) dequeue(t *Task) {
	t.lane.remove(t)
	e.postponed = slices.DeleteFunc(e.postponed, func(o *Task) bool { return o == t })
}

// drop forgets the tasks that gone accepts.
func (e *Engine) drop(gone func(*Task) bool) {
	e.tasks = slices.DeleteFunc(e.tasks, func(t *Task) bool {
		if !gone(t) {
			return false
		}
		delete(t.project.tasks, t.Name)
		e.releaseFiles(t.project, t.Inputs...)
		e.changes.RemovedTasks = append(e.changes.RemovedTasks, t.Serial)
		return true
	})
}

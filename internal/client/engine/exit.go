package engine

import (
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Progress is what a running task says of itself.
type Progress struct {
	Fraction     float64
	Checkpointed bool
}

// Progressed notes a running task's progress.
func (e *Engine) Progressed(t *Task, p Progress, now float64) {
	r := t.run
	if r == nil {
		return
	}
	if p.Fraction > t.Fraction || p.Checkpointed {
		r.progressAt = t.ElapsedAt(now)
	}
	t.Fraction = min(max(p.Fraction, 0), 1)
	if rec := e.recordOf(t, r); rec != nil {
		rec.Progressed(r.followed, t.ElapsedAt(now), t.Fraction)
	}
	if p.Checkpointed {
		r.checkpointed = true
		e.endTurn(t, now)
		e.recovered(t)
		// Its slot keeps the checkpoint, so this can wait for the next review to be stored.
		t.Elapsed, r.since = t.ElapsedAt(now), now
	}
}

// Slept notes that the clock has gone on by some seconds, or been set back, with no task getting any further.
func (e *Engine) Slept(seconds float64) {
	for _, t := range e.running {
		t.run.since += seconds
	}
	e.reviewAt, e.planAt = 0, 0
}

// Exit is how a task's process ended.
type Exit struct {
	// Outcome is any but [state.Aborted].
	Outcome state.Outcome
	// End is the report of a task that has finished or failed. The engine sets its time and state.
	state.End
	// Elapsed is the running time that counts: in all, or up to the checkpoint. 0 leaves the engine's own figure.
	Elapsed float64
	// Delay is the wait that a postponed task asked for.
	Delay float64
	// Denial is what it said of being refused access, for [Engine.NoteAccess].
	Denial string
	// Ordered is set when the driver told it to quit, as on shutting down.
	Ordered bool

	// Blame says whose fault it is that the task failed or was postponed.
	Blame state.Blame
	// BadFiles are to be fetched again, and Altered tells how they were. StartsOver means that
	// the task's checkpoint has been thrown away with them, and Wasted that this was a whole run.
	BadFiles           []string
	StartsOver, Wasted bool
	Altered            string
}

var stopped = &Exit{Outcome: state.Stopped}

// Exited notes the end of a task's process. It also takes an end that is found
// in a slot after a restart.
func (e *Engine) Exited(t *Task, x Exit, now float64) {
	if t.Stage != state.Ready {
		return
	}
	ordered, cards := x.Ordered || t.run != nil && t.run.stopping, t.Cards()
	if t.End != nil {
		x.Outcome, x.ExitStatus, x.Message = state.Aborted, t.End.ExitStatus, t.End.Message
	}
	if t.Running() {
		e.logRun(t, &x, now)
		e.vacate(t, now)
	}
	ran := t.run
	t.run = nil
	e.dequeue(t)
	if x.Elapsed > 0 {
		t.Elapsed, t.CPUSeconds = x.Elapsed, x.CPUSeconds
	}

	if x.Outcome == state.Finished || x.Outcome == state.Failed {
		e.recovered(t)
	}

	e.countEnd(t.project, x.Outcome)
	end := x.End
	end.At = now
	switch x.Outcome {
	case state.Finished:
		end.State, t.End, t.Fraction = wire.Uploaded, &end, 1
		e.succeeded(t, cards, e.aloneSeconds(t, ran))
		e.sendOutputs(t, now)
	case state.Failed:
		if x.Blame == state.TaskFault && e.stepBack(t, ran) {
			e.runAgain(t, now)
			return
		}
		if x.Blame == state.TaskFault && e.failsBelowDescription(t, cards) {
			t.Pinned = true // some projects choose a job by the memory described, whatever its version
			e.runAgain(t, now)
			return
		}
		end.State, t.End = wire.ComputeError, &end
		if e.sendOutputs(t, now); x.Blame == state.TaskFault {
			e.failed(t, cards, false, now)
		}
	case state.Aborted:
		if end.State, t.End = t.End.State, &end; end.State != wire.ComputeError {
			end.Outputs = nil // nobody wants them
		}
		e.sendOutputs(t, now)
		if end.ExitStatus == boinc.ExitTimeLimit {
			e.failed(t, cards, true, now)
		}
	case state.Stopped, state.Postponed:
		if x.Outcome == state.Postponed && x.Blame == state.TaskFault && !ordered {
			e.stepBack(t, ran) // as applications do that find too little video memory
		}
		if t.Crowded != nil {
			t.lane = e.laneFor(t)
		}
		e.putOff(t, &x, ordered, now)
	}
}

// putOff has a task that has more to do wait for its next run.
func (e *Engine) putOff(t *Task, x *Exit, ordered bool, now float64) {
	e.saveTask(t)
	if x.Blame != state.TaskFault && t.Elapsed < 1 && t.Fraction == 0 {
		t.Elapsed = 0 // it never began
	}
	if x.Blame == state.FileFault {
		if x.StartsOver {
			t.Elapsed, t.Fraction, t.Doubt = 0, 0, nil
		}
		if x.Wasted {
			t.Redone, t.Altered = t.Redone+1, x.Altered
		}
		if t.Setback != nil && t.Setback.Blame == state.FileFault {
			t.NotBefore = now + min(max(now-t.Setback.Since, 1), hour) // something keeps spoiling them
		}
		t.Setback = t.Setback.Renewed(x.Blame, x.Message, now)
		e.doubtOthers(t, x.BadFiles, x.Altered)
		e.refetch(t, x.BadFiles, now)
		return
	}
	if !ordered {
		delay := x.Delay
		if t.Setback = t.Setback.Renewed(x.Blame, x.Message, now); x.Blame == state.HostFault {
			delay = min(delay, now-t.Setback.Since) // one that is new may soon pass
		}
		// At least a pause, so that an application that exits at once does not spin.
		t.NotBefore = now + min(max(delay, 1), day)
	}
	if e.enqueue(t, now); x.Blame == state.HostFault && !ordered {
		e.holdVersion(t, now)
	}
}

// holdVersion has the tasks wait that would meet the same fault of the host as one has.
func (e *Engine) holdVersion(met *Task, now float64) {
	p := met.project
	p.heldUntil = met.NotBefore + minute
	for _, t := range p.tasks {
		if t.Version == met.Version && t.Stage == state.Ready && t.run == nil {
			t.NotBefore, t.Setback = max(t.NotBefore, met.NotBefore), met.Setback
		}
	}
	e.arrange(now)
}

// recovered notes that a task is getting on, and so that the host can run its version.
func (e *Engine) recovered(t *Task) {
	if t.Setback == nil {
		return
	}
	if t.Setback.Blame == state.HostFault {
		t.project.heldUntil, e.planAt = 0, 0
		for _, o := range t.project.tasks {
			if o != t && o.Version == t.Version && o.Setback != nil && o.Setback.Blame == state.HostFault {
				o.Setback = nil
				e.saveTask(o)
			}
		}
	}
	t.Setback = nil
	e.saveTask(t)
}

func (e *Engine) logRun(t *Task, x *Exit, now float64) {
	e.count(&t.project.Tally, t, now)
	e.saveProject(t.project)
	entry := state.Run{
		TaskID: t.TaskID, Version: t.Version, CPUs: t.lane.CPUs, Start: e.Wall(t.run.started), End: e.Wall(now),
		Outcome: x.Outcome, ExitStatus: x.ExitStatus, Message: x.Message,
	}
	for _, c := range t.run.cards {
		entry.Cards = append(entry.Cards, c.ID)
	}
	e.changes.Runs, t.Stint = append(e.changes.Runs, entry), nil
	e.saveTask(t)
}

// maxTrickles bounds the messages that wait for one project. The oldest give way.
const maxTrickles = 1000

// Trickled queues a task's message to its project.
func (e *Engine) Trickled(t *Task, message wire.Trickle, now float64) {
	p := t.project
	p.Trickles = append(p.Trickles[max(len(p.Trickles)+1-maxTrickles, 0):], message)
	p.reportAt = min(p.reportAt, now)
	e.saveProject(p)
}

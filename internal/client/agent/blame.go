package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/client/store"
)

// These end a run by our own decision, which no file can have caused.
var imposed = []int{
	boinc.ExitAbortedByUser, boinc.ExitAbortedByProject, boinc.ExitAbortedByClient, boinc.ExitDiskLimit, boinc.ExitMemoryLimit,
}

var errDoubted = errors.New("a file that it uses was found missing or damaged while it was under way")

// conclude finds whose fault the end of a run is, and collects the outputs of one that is the last.
func (a *Agent) conclude(t *engine.Task, spec *runner.Spec, end *runner.End) engine.Exit {
	exit := engine.Exit{End: state.End{ExitStatus: end.ExitStatus, Message: end.Message}, Delay: end.Delay.Seconds()}
	switch end.Outcome {
	case runner.Finished:
		exit.Outcome = state.Finished
	case runner.Failed:
		exit.Outcome = state.Failed
	case runner.Postponed:
		exit.Outcome = state.Postponed
	case runner.Restart:
		if exit.Outcome = state.Stopped; end.HostFault != nil {
			exit = a.exitOf(end.HostFault)
		}
	}
	if exit.Outcome == state.Finished || exit.Outcome == state.Failed {
		if exit = a.collect(t, spec, exit); exit.StartsOver {
			return exit
		}
	}
	exit.Elapsed, exit.CPUSeconds, exit.Stderr = end.ElapsedSeconds, end.CPUSeconds, end.Stderr
	exit.PeakMemory, exit.PeakDisk, exit.Denial = end.PeakMemory, end.PeakDisk, end.Denial
	return exit
}

// collect believes neither a success nor a failure that a bad file may have caused.
func (a *Agent) collect(t *engine.Task, spec *runner.Spec, exit engine.Exit) engine.Exit {
	if exit.ExitStatus == boinc.ExitDiskLimit {
		// Not even its end can be stored on a disk that it has filled.
		a.clearAway(spec)
		return exit
	}
	outputs, err := a.runner.Collect(spec.Project, &spec.Task)
	failure, failed := errors.AsType[*runner.Failure](err)
	gone := errors.Is(err, runner.ErrSlotGone)
	switch exit.Outputs = outputs; {
	case exit.Outcome == state.Failed && slices.Contains(imposed, exit.ExitStatus):
		return exit
	case exit.Outcome == state.Failed:
	case failed:
		exit.Outcome, exit.ExitStatus, exit.Message = state.Failed, failure.ExitStatus, failure.Message
	case err != nil && !gone:
		return a.exitOf(err)
	}

	err = a.runner.Verify(spec)
	bad, _ := errors.AsType[*runner.BadFiles](err)
	var redone int
	var before string
	var doubt *state.Doubt // read after the check, as a file may be mended just before it
	a.read(func(float64) { redone, before, doubt = t.Redone, t.Altered, t.Doubt })
	if doubt != nil && err == nil {
		bad, err = new(runner.BadFiles), errDoubted
	}
	// One fault may be found by several tasks, the last of them after this one has started over for it.
	if doubt != nil && bad != nil && doubt.Altered != before {
		bad.Altered = cmp.Or(bad.Altered, doubt.Altered)
	}
	switch {
	case gone:
		bad, err = new(runner.BadFiles), runner.ErrSlotGone
	case bad == nil && err != nil && exit.Outcome == state.Finished:
		return a.exitOf(err)
	case bad == nil:
		return exit
	// An application may delete its input, and one that changes it does so every time.
	case bad.Altered == "" && exit.Outcome == state.Finished, bad.Altered != "" && bad.Altered == before:
		return exit
	}
	if redone >= engine.MaxRedone {
		return engine.Exit{Outcome: state.Failed, Blame: state.FileFault, End: state.End{
			ExitStatus: cmp.Or(exit.ExitStatus, boinc.ExitFileMissing), Message: fmt.Sprintf("in each of %d runs, %v", redone+1, err),
		}}
	}
	a.clearAway(spec)
	return engine.Exit{
		Outcome: state.Postponed, End: state.End{Message: err.Error()},
		Blame: state.FileFault, BadFiles: bad.Names, Altered: bad.Altered, StartsOver: true, Wasted: true,
	}
}

// clearAway deletes all that a task has written.
func (a *Agent) clearAway(spec *runner.Spec) {
	err := a.files.FreeSlot(store.Owner{Project: spec.Project, Task: spec.Task.Result.Name})
	for _, ref := range spec.Task.Result.Outputs {
		err = errors.Join(err, a.discard(spec.Project, []string{ref.Name}))
	}
	if err != nil {
		a.logOf(spec.Project).Warn("cannot clean up", "task", spec.Task.Result.Name, "error", err)
	}
}

// notStarted is [Agent.exitOf] for a task that could not be started. A checkpoint may have been made from a file that is wrong.
func (a *Agent) notStarted(spec *runner.Spec, err error) engine.Exit {
	exit := a.exitOf(err)
	if bad, ok := errors.AsType[*runner.BadFiles](err); ok && bad.Altered != "" {
		a.clearAway(spec)
		exit.StartsOver, exit.Altered = true, bad.Altered
	}
	return exit
}

// exitOf blames an error on its owner. Only the task's own fails it; what is nobody else's is the host's.
func (a *Agent) exitOf(err error) engine.Exit {
	exit := engine.Exit{Outcome: state.Postponed, End: state.End{Message: explainFull(err).Error()}}
	if f, ok := errors.AsType[*runner.Failure](err); ok {
		exit.Outcome, exit.ExitStatus = state.Failed, f.ExitStatus
	} else if bad, ok := errors.AsType[*runner.BadFiles](err); ok {
		exit.Blame, exit.BadFiles = state.FileFault, bad.Names
	} else if errors.Is(err, statedb.ErrDamaged) {
		exit.Outcome, exit.Blame, exit.ExitStatus = state.Failed, state.StateFault, boinc.ExitCannotStart
	} else if !errors.Is(err, context.Canceled) {
		if exit.Blame = state.HostFault; !a.UntilIdle {
			exit.Delay = 60
		}
	}
	return exit
}

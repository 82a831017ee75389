package runner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Start starts a task, from its checkpoint if it has run before. A task that
// has already finished or failed is not run again: Wait gives that end at once.
// [Process.Wait] must follow.
func (r *Runner) Start(ctx context.Context, spec Spec) (*Process, error) {
	if err := Check(&spec.Task); err != nil {
		return nil, err
	}
	if usage := spec.Task.Usage(); len(spec.Devices) != int(math.Ceil(usage.GPUs())) {
		return nil, failf(boinc.ExitMissingGPU, "the task uses %g GPUs and was given %d", usage.GPUs(), len(spec.Devices))
	}
	owner := store.Owner{Project: spec.Project, Task: spec.Task.Result.Name}
	project, err := r.store.Project(spec.Project)
	if err != nil {
		return nil, err
	}
	slot, err := r.store.Slot(owner)
	if err != nil {
		return nil, err
	}
	p := &Process{job: job{&spec.Task, project, slot}, runner: r, owner: owner, memoryLimit: spec.MemoryLimit, room: spec.Room}
	lock, err := p.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	p.load(recordFile, &p.record)
	p.record.StderrHead = spec.StderrHead
	if p.end = p.finalEnd(&p.record); p.end != nil {
		return p, nil
	}
	if p.roomLeft() < 0 {
		return nil, ErrNoRoom
	}
	if err = p.verify(&spec); err == nil && !slot.Has(recordFile) {
		if err = p.furnish(); store.BadName(err) {
			err = failf(boinc.ExitCannotStart, "the names of its files clash: %v", err)
		}
	}
	if err == nil {
		err = p.reset(lock)
	}
	if err == nil {
		err = p.launch(&spec, lock)
	}
	if err != nil {
		return nil, err
	}
	r.running.Store(owner, p)
	return p, nil
}

// Recover returns the end of a task that finished or failed without its end
// being saved, as when we were killed. It returns nil if the task has more to do.
func (r *Runner) Recover(ctx context.Context, project string, t *wire.Task) (*End, error) {
	j, err := r.started(project, t)
	if j == nil {
		return nil, err
	}
	lock, err := j.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	var rec record
	j.load(recordFile, &rec)
	return j.finalEnd(&rec), nil
}

// lock opens the exit file once the supervisor of any earlier run has let go of it.
func (j *job) lock(ctx context.Context) (*os.File, error) {
	f, err := j.slot.OpenFile(exitFile, os.O_RDWR|os.O_CREATE, store.FileMode)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		switch locked, err := native.tryLock(f); {
		case err != nil:
			return nil, errors.Join(err, f.Close())
		case locked:
			return f, nil
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(fmt.Errorf("an earlier run is still in %s: %w", j.slot.Path(), ctx.Err()), f.Close())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// reset removes the traces of the last run's end, and goes back to its checkpoint.
func (p *Process) reset(exit *os.File) error {
	rec := &p.record
	rec.Base, rec.Latest, rec.PausedSeconds = rec.Checkpoint.Times, rec.Checkpoint, 0
	// The blanks keep room for the supervisor's report, should the disk fill up.
	_, err := exit.WriteAt(fmt.Appendf(nil, "%*s", exitFileBytes, ""), 0)
	return errors.Join(err, p.slot.Delete(appipc.FinishFile), p.slot.Delete(appipc.TemporaryExitFile), p.slot.Save(recordFile, rec))
}

func (p *Process) launch(spec *Spec, exit *os.File) error {
	stderr, err := p.slot.OpenFile(appipc.StderrFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, store.FileMode)
	if err != nil {
		return err
	}
	defer stderr.Close()
	memory, err := native.newMemory(&p.job)
	if err != nil {
		return err
	}
	lines := p.commandLines(spec.Devices)
	o := orders{Args: p.arguments(lines), line: strings.Join(lines, " "), Env: append(native.environment(&p.job), spec.Env...), Segment: memory.segment}
	if !p.runner.NormalPriority {
		o.Priority = spec.Priorities.of(p.priority())
	}
	p.told = p.initData(spec, p.runner.store.Path(), p.record.Base, memory)
	err = p.slot.Replace(appipc.InitDataFile, p.told.Encode())
	if p.confined = spec.Confine != nil; p.confined && err == nil {
		err = p.confine(spec, &o)
	}
	if err == nil {
		p.supervisor, err = native.supervise(p.slot.Path(), o, exit, stderr)
	}
	if err != nil {
		return errors.Join(err, memory.Close())
	}
	p.memory, p.began = memory, clock()
	// Messages from before this run may be waiting.
	p.trickleDown = len(p.named(appipc.TrickleDownPrefix)) > 0
	p.uploadStatus = len(p.named(appipc.UploadStatusPrefix)) > 0
	return nil
}

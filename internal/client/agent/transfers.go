package agent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/client/transfer"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// filesAtOnce is how many of one task's files move in parallel.
const filesAtOnce = 2

// startTransfer gives move a copy of the task's record, which it may read outside the lock.
func (a *Agent) startTransfer(t *engine.Task, move func(context.Context, state.Task) error, answer func(*engine.Task, *engine.TransferFailure, float64)) {
	ctx, cancel := context.WithCancel(a.running)
	a.transfers[t] = cancel
	record, running := *t.Task, a.running
	if record.End != nil {
		record.End = new(*record.End)
	}
	a.work.Go(func() {
		defer cancel()
		err := move(ctx, record)
		if err != nil && running.Err() != nil {
			return // it goes on at the next start
		}
		failure := transferFailure(err)
		if failure != nil && ctx.Err() == nil {
			a.logOf(record.Project).Warn("transfer failed", "task", record.Name, "error", failure.Message, "again", !failure.Permanent)
		}
		a.event(func(now float64) {
			delete(a.transfers, t)
			answer(t, failure, now)
		})
	})
}

func transferFailure(err error) *engine.TransferFailure {
	if err == nil {
		return nil
	}
	f := &engine.TransferFailure{Message: explainFull(err).Error()}
	if e, ok := errors.AsType[*transfer.Error](err); ok {
		f.Permanent, f.RetryAfter = e.Permanent, e.RetryAfter.Seconds()
	}
	return f
}

func explainFull(err error) error {
	if store.DiskFull(err) {
		return fmt.Errorf("the disk is full: %w", err)
	}
	return err
}

func (a *Agent) download(ctx context.Context, t state.Task) error {
	spec, err := a.db.Spec(t.Serial)
	if err != nil {
		return err
	}
	refers := func(refs []wire.FileRef, f wire.File) bool {
		return slices.ContainsFunc(refs, func(r wire.FileRef) bool { return r.Name == f.Name })
	}
	inputs := slices.DeleteFunc(spec.Task.Files, func(f wire.File) bool { return refers(spec.Task.Result.Outputs, f) })
	return a.moveFiles(ctx, t.Project, inputs, func(ctx context.Context, c *transfer.Client, dir *store.Project, f wire.File, progress transfer.Progress) error {
		return c.Download(ctx, dir, f, transfer.Trust{Key: spec.CodeSignKey, Required: refers(spec.Task.Version.Files, f)}, progress)
	})
}

func (a *Agent) upload(ctx context.Context, t state.Task) error {
	return a.uploadFiles(ctx, t.Project, t.End.Outputs...)
}

func (a *Agent) uploadFiles(ctx context.Context, url string, files ...wire.File) error {
	return a.moveFiles(ctx, url, files, func(ctx context.Context, c *transfer.Client, dir *store.Project, f wire.File, progress transfer.Progress) error {
		if len(f.Destinations()) == 0 {
			return nil // an output that only stays here
		}
		return c.Upload(ctx, dir, f, progress)
	})
}

type mover func(context.Context, *transfer.Client, *store.Project, wire.File, transfer.Progress) error

func (a *Agent) moveFiles(ctx context.Context, url string, files []wire.File, move mover) error {
	dir, err := a.files.Project(url)
	if err != nil {
		return err
	}
	client := &transfer.Client{HTTP: &http.Client{Transport: a.transport(false)}, Stall: time.Duration(a.stall.Load())}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(filesAtOnce)
	for _, f := range files {
		group.Go(func() error {
			unlock, err := a.fileLocks.lock(ctx, fileID{url, f.Name})
			if err != nil {
				return err
			}
			defer unlock()
			var progress transfer.Progress
			if a.Bars != nil {
				var remove func()
				progress, remove = a.Bars.Add(f.Name)
				defer remove()
			}
			return move(ctx, client, dir, f, progress)
		})
	}
	return group.Wait()
}

type fileID struct{ project, name string }

// fileLocks keeps tasks that share a file from moving it at the same time.
type fileLocks struct {
	mu   sync.Mutex
	held map[fileID]chan struct{}
}

func (l *fileLocks) lock(ctx context.Context, id fileID) (unlock func(), err error) {
	for {
		l.mu.Lock()
		released, taken := l.held[id]
		if !taken {
			released = make(chan struct{})
			l.held[id] = released
		}
		l.mu.Unlock()
		if !taken {
			return func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				delete(l.held, id)
				close(released)
			}, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/client/transfer"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe/detect"
)

// moving is a transfer that is under way.
type moving struct {
	cancel context.CancelFunc
	began  float64
	// first is how many bytes were done when progress was first told.
	first, done, total atomic.Int64
}

func (a *Agent) startTransfer(m *engine.Move) {
	running := a.running
	ctx, cancel := context.WithCancel(running)
	live := &moving{cancel: cancel, began: a.clock.now()}
	live.done.Store(m.File.Moved)
	a.transfers[m] = live
	a.work.Go(func() {
		defer cancel()
		result, err := a.move(ctx, m, live)
		if err != nil && running.Err() != nil {
			return // it goes on at the next start
		}
		result.Failure = transferFailure(err)
		if a.keys.maskIn(result.Failure); err != nil && ctx.Err() == nil {
			a.logOf(m.File.Project).Warn("transfer failed", "error", result.Failure.Message, "again", !result.Failure.Permanent)
		}
		if err == nil {
			verb := map[bool]string{false: "downloaded", true: "uploaded"}[m.File.State == state.Unsent]
			a.logIf(m.File.Project, "file_xfer", "file_xfer_debug").Info(verb, "file", m.File.Name, "size", words.Size(result.Bytes))
		}
		a.event(func(now float64) {
			delete(a.transfers, m)
			a.engine.Transferred(m, result, now)
		})
	})
}

func (a *Agent) move(ctx context.Context, m *engine.Move, live *moving) (engine.Moved, error) {
	f := m.File.File
	dir, err := a.files.Project(m.File.Project)
	if err != nil {
		return engine.Moved{}, err
	}
	var show transfer.Progress
	if a.Bars != nil {
		var remove func()
		show, remove = a.Bars.Add(f.Name)
		defer remove()
	}
	progress := func(done, total int64) {
		live.first.CompareAndSwap(0, done)
		live.done.Store(done)
		if live.total.Store(total); show != nil {
			show(done, total)
		}
	}
	client := &transfer.Client{HTTP: &http.Client{Transport: a.transport(false)}, Stall: time.Duration(a.stall.Load()), Disk: &a.disk}
	if m.File.State == state.Unsent {
		err := client.Upload(ctx, dir, f, m.File.Afresh, progress)
		return engine.Moved{Bytes: live.done.Load()}, err
	}
	if a.obeying.options.Load().DontCheckFileSizes {
		f.Size, f.GzippedSize = 0, 0
	}
	if err := client.Download(ctx, dir, &f, transfer.Trust{Key: m.File.Key, Required: m.File.Signed && !m.File.Verified}, progress); err != nil {
		return engine.Moved{Bytes: live.done.Load()}, err
	}
	for _, name := range m.Links {
		err = errors.Join(err, dir.MakeParent(name), dir.WriteFile(name, appipc.Link(dir.FromSlot(f.Name)), store.FileMode))
	}
	return engine.Moved{Bytes: f.Size, MD5: f.MD5}, err
}

func transferFailure(err error) *engine.TransferFailure {
	if err == nil {
		return nil
	}
	f := &engine.TransferFailure{Message: fmt.Sprintf("%.1000s", explainFull(err))}
	if e, ok := errors.AsType[*transfer.Error](err); ok {
		f.Permanent, f.RetryAfter = e.Permanent, e.RetryAfter.Seconds()
	}
	if errors.Is(err, transfer.ErrSpoiled) {
		f.Blame = state.FileFault
	} else if transfer.Local(err) {
		f.Blame = state.HostFault
	}
	return f
}

func explainFull(err error) error {
	if store.DiskFull(err) {
		return fmt.Errorf("the disk is full: %w", err)
	}
	return err
}

// allowance is what the room on a disk depends on, besides the disk.
type allowance struct {
	prefs appconfig.Preferences
	used  int64 // bytes, as last measured
}

// room returns the bytes that the preferences let be written to a directory yet, which
// is negative once the space to be kept free is touched, and the size of its disk.
func (a *Agent) room(dir string) (now, ever int64) {
	total, free, err := detect.Disk(dir)
	allowed := a.allowed.Load()
	if err != nil || total == 0 || allowed == nil {
		return math.MaxInt64, math.MaxInt64
	}
	prefs, used := &allowed.prefs, allowed.used
	spare := free - int64(prefs.DiskMinFreeGB*(1<<30))
	// Past the share of the disk that is ours, only downloads wait: finishing tasks is what makes room.
	share := max(int64(prefs.UsableDisk(float64(total), float64(free), float64(used)))-used, 0)
	return min(spare, share), total
}

// Transfer implements [api.Agent].
func (a *Agent) Transfer(_ context.Context, o api.TransferOrder) (api.Changed, error) {
	return a.change(func(c *api.Changed, now float64) error {
		if o == (api.TransferOrder{}) && len(a.engine.Projects()) == 0 {
			return nil
		}
		projects, err := a.findProjects(o.Project)
		if err != nil {
			return err
		}
		var files []*engine.File
		for _, p := range projects {
			for f := range a.engine.Transfers(p) {
				if f.Name == o.File || o.File == "" && !o.Abort {
					files, c.Projects = append(files, f), append(c.Projects, p.URL)
				}
			}
		}
		switch c.Projects = slices.Compact(c.Projects); {
		case files == nil && (o.File != "" || o.Abort):
			return fmt.Errorf("no file named %q is waiting to be transferred; `fetchagent status -v` lists them", o.File)
		case o.Abort && len(files) > 1:
			return fmt.Errorf("several projects have a file named %q; choose one with --project", o.File)
		case o.Abort:
			a.engine.AbortTransfer(files[0], now)
			return nil
		}
		for _, f := range files {
			a.engine.RetryTransfer(f)
		}
		return nil
	})
}

func describeTransfers(e *engine.Engine) (all []api.Transfer) {
	for _, p := range e.Projects() {
		for f := range e.Transfers(p) {
			t := api.Transfer{
				Project: p.URL, Name: f.Name, Upload: f.State == state.Unsent, Size: f.Size, Done: f.Moved, Sticky: f.Sticky,
				Active: f.Move() != nil, Tasks: f.Waiting(), Failures: f.Retry.Failures, Setback: describeSetback(e, f.Setback),
			}
			if at := f.NextTry(); at > 0 && !t.Active {
				t.NextTry = e.Wall(at)
			}
			all = append(all, t)
		}
	}
	return all
}

// addProgress tells how far the transfers have come that are under way. It is called under the lock.
func (a *Agent) addProgress(all []api.Transfer, now float64) {
	for i := range all {
		t := &all[i]
		if !t.Active {
			continue
		}
		if live := a.transfers[a.engine.Project(t.Project).File(t.Name).Move()]; live != nil {
			t.Done, t.Size = live.done.Load(), max(t.Size, live.total.Load())
			if first := live.first.Load(); first > 0 {
				t.Speed = float64(t.Done-first) / max(now-live.began, 1)
			}
		}
	}
}

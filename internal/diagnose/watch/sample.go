package watch

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/stock/history"
)

// sample notes which card each running task is on, and how far it has come.
func (w *Watcher) sample(ctx context.Context) {
	defer func() {
		wait := w.Interval
		if time.Now().Before(w.eagerUntil) {
			wait /= 10 // a task that fails at once is listed as running for about a second
		} else if w.conn == nil {
			wait *= 6 // a client that starts writes its state, which wakes us
		}
		w.nextSample = time.Now().Add(wait)
	}()
	if w.conn == nil && !w.connect(ctx) {
		return
	}
	tasks, err := w.conn.Tasks(ctx, true)
	if err != nil {
		w.disconnect(ctx)
		return
	}
	w.stage(tasks, true)
	running := map[[2]string]bool{}
	for _, t := range tasks {
		if t.Running() {
			running[[2]string{t.Project, t.Name}] = true
			w.place(t)
		}
	}
	if !maps.Equal(running, w.running) {
		w.running, w.unsaved, w.eagerUntil = running, true, time.Now().Add(w.Interval)
		w.examineSoon()
	}
}

func (w *Watcher) place(t guirpc.Task) {
	p := w.history.Placement(t.Project, t.Name)
	if p == nil {
		w.history.Placements = append(w.history.Placements, history.Placement{Project: t.Project, Task: t.Name})
		p = &w.history.Placements[len(w.history.Placements)-1]
	}
	p.Type, _, p.Devices = t.GPUs()
	p.Seen = float64(time.Now().Unix())
	// Any movement counts, since a task that resumes from a checkpoint goes back first.
	if t.Active.FractionDone != p.FractionDone || t.Active.Elapsed < p.ProgressAt {
		p.FractionDone, p.ProgressAt = t.Active.FractionDone, t.Active.Elapsed
	}
}

func (w *Watcher) connect(ctx context.Context) bool {
	conn, running, err := w.Target.Connect(ctx, w.hostCPID)
	if conn == nil {
		// A client opens its port a moment after it starts.
		if running && w.eagerUntil.IsZero() {
			w.eagerUntil = time.Now().Add(4 * w.Interval)
		} else if time.Now().After(w.eagerUntil) && ctx.Err() == nil {
			w.troubled(err)
		}
		return false
	}
	w.conn, w.trouble, w.eagerUntil = conn, "", time.Now().Add(w.Interval)
	w.tell(Event{Kind: Connected})
	w.examineSoon()
	return true
}

func (w *Watcher) disconnect(ctx context.Context) {
	w.conn.Close()
	if w.conn = nil; ctx.Err() != nil {
		return
	}
	w.running, w.probed, w.eagerUntil = nil, nil, time.Time{}
	w.tell(Event{Kind: Disconnected})
	w.examineSoon()
	// After a restart a task may go to another card and fail before it is seen there.
	w.troubled(w.examine(ctx))
	w.history.Placements = slices.DeleteFunc(w.history.Placements, func(p history.Placement) bool { return len(p.Devices) > 0 })
}

package watch

import (
	"context"
	"hash/maphash"
	"runtime/debug"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/probe"
)

// Sight is the client at one moment. It holds the whole queue, so it is not to be kept.
type Sight struct {
	*diagnose.Diagnosis
	Work   map[*diagnose.Card]*diagnose.Work
	Totals activity.Totals
}

// lookPatience is how long a look waits for the watcher, and then for the client. Both
// together are less than the ten seconds after which Prometheus gives up.
const lookPatience = 3 * time.Second

// memo is a copy of what a look needs, for when the watcher is held up.
type memo struct {
	target  diagnose.Target
	history history.History
	totals  activity.Totals
}

func (w *Watcher) leaveMemo() activity.Totals {
	m := memo{w.Target, w.history, w.meter.Read(time.Now())}
	h := &m.history
	h.Needs, h.Runs, h.Placements, h.Stretches = slices.Clone(h.Needs), slices.Clone(h.Runs), slices.Clone(h.Placements), slices.Clone(h.Stretches)
	h.Exchanges = slices.Clone(h.Exchanges)
	if m.target.Probe = nil; w.probed != nil {
		host := *w.probed
		m.target.Probe = func() (probe.Host, error) { return host, nil }
	}
	w.memo.Store(&m)
	return m.totals
}

// Look examines the client now, and calls see before it returns. It does not wait
// long for a client that hangs, nor for the watcher, which may be waiting for that.
func (w *Watcher) Look(ctx context.Context, see func(Sight)) error {
	defer debug.FreeOSMemory()
	done := make(chan error, 1)
	select {
	case w.looks <- func(ctx context.Context) { done <- w.look(ctx, see) }:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(lookPatience):
	}
	m := w.memo.Load()
	d, err := w.glance(ctx, m.target, m.history)
	if err == nil {
		see(Sight{d, d.Work(), m.totals})
	}
	return err
}

func (w *Watcher) glance(ctx context.Context, t diagnose.Target, h history.History) (*diagnose.Diagnosis, error) {
	t.Patience = lookPatience
	e, err := diagnose.Gather(ctx, t, h, time.Now())
	if err != nil {
		return nil, err
	}
	e.Telemetry = w.cards.Evidence()
	return rules.Diagnose(e), nil
}

func (w *Watcher) look(ctx context.Context, see func(Sight)) error {
	d, err := w.glance(ctx, w.Target, w.history)
	if err != nil {
		return err
	}
	work := w.account(d)
	d.History = w.history
	see(Sight{d, work, w.leaveMemo()})
	return nil
}

// account counts what has happened since the client was last examined.
func (w *Watcher) account(d *diagnose.Diagnosis) map[*diagnose.Card]*diagnose.Work {
	work, loads := d.Work(), activity.Loads{}
	if d.Stopped() || d.Live != nil {
		loads[activity.CPU] = 0
		for _, s := range work[nil].Running {
			cpus := 1.0
			if s.Held != nil {
				cpus = s.Held.Usage().CPUs
			}
			loads[activity.CPU] += cpus
		}
		for _, c := range d.Cards {
			loads[c.ID] = float64(len(work[c].Running))
		}
	}
	now := time.Now()
	w.meter.Occupy(now, loads)
	w.stretch(now, loads)
	w.countEnds(d)
	w.countUnanswered(d.Log.Exchanges)
	return work
}

// stretch brings the timeline up to now.
func (w *Watcher) stretch(now time.Time, loads activity.Loads) {
	// Only the wall clock goes on during sleep, of which there is no record.
	if (now.Round(0).Sub(w.stretched.Round(0)) - now.Sub(w.stretched)).Abs() > 30*time.Second {
		w.open = nil
	}
	at, all := float64(now.UnixMilli())/1000, w.history.Stretches
	open := map[string]float64{}
	for i := range all {
		s := &all[i]
		if start, ok := w.open[s.Device]; ok && s.Start == start {
			s.End = at
			if load, known := loads[s.Device]; known && load == s.Load {
				open[s.Device] = start
			}
		}
	}
	for id, load := range loads {
		if _, ok := open[id]; !ok {
			all, open[id] = append(all, activity.Stretch{Device: id, Start: at, End: at, Load: load}), at
		}
	}
	w.history.Stretches = slices.DeleteFunc(all, func(s activity.Stretch) bool { return s.End < at-activity.Day })
	w.open, w.stretched = open, now
}

// countUnanswered goes by the log, since a failed request leaves no reply to read.
// The client's own count of them also rises when a task fails.
func (w *Watcher) countUnanswered(logged []eventlog.Exchange) {
	for _, x := range logged {
		for _, p := range w.projects {
			if x.Failure != "" && x.Project == p.name && x.Time.After(w.began) && x.Time.After(p.failedAt) {
				p.failedAt = x.Time
				w.meter.Unanswered(p.url, 1)
			}
		}
	}
}

var endSeed = maphash.MakeSeed()

// countEnds counts the tasks that had not ended last time. Hashes keep no part of the state file alive.
func (w *Watcher) countEnds(d *diagnose.Diagnosis) {
	ended := make(map[uint64]bool, len(d.Runs))
	for _, run := range d.Runs {
		key := maphash.Comparable(endSeed, [2]string{run.Project, run.Task})
		// The log tells of an end a moment before the state says how it went.
		if ended[key] = w.ended[key] || run.App != ""; w.ended == nil || w.ended[key] || !ended[key] {
			continue
		}
		if i := slices.IndexFunc(w.projects, func(p *project) bool { return p.url == run.Project }); i >= 0 {
			w.meter.Ended(w.projects[i].url, run.Failed)
		}
	}
	w.ended = ended
}

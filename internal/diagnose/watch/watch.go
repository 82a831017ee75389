// Package watch follows a running stock client, and keeps what it forgets.
//
// Four things go on, each at its own pace. Running tasks are sampled, since
// the client names a task's card only while it runs. Exchanges are read as their
// files are rewritten. The cards are read. And whenever any has news, the whole client is examined
// as doctor does it.
package watch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/change"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/probe"
)

// DefaultInterval is how often a quiet client is asked what runs.
const DefaultInterval = 5 * time.Second

// Options says what to watch.
type Options struct {
	Target      diagnose.Target
	HistoryPath string
	// Interval sets the pace: every other wait is a multiple or a fraction of it.
	Interval time.Duration
	// Journal, if set, lets the watcher cure the faults that make tasks fail.
	Journal change.Journal
	// Sampler, if set, reads what the cards are doing.
	Sampler telemetry.Sampler
	// OnEvent is called from the goroutine of [Watcher.Run].
	OnEvent func(Event)
	// Calls are made from that goroutine too, so they may use [Watcher.Retune].
	Calls <-chan func()
}

// EventKind says which fields of an [Event] are set.
type EventKind int

// The kinds of event.
const (
	Connected EventKind = iota + 1
	Disconnected
	Exchanged  // Project, Tasks, Findings
	TaskFailed // Project, Run, Card
	Raised     // Key, and one of Findings
	Cleared    // Key
	Fixed      // Changes, Backup, Outcome
	Troubled   // Err: something could not be read or written
)

// Event is something worth telling.
type Event struct {
	Kind     EventKind
	Time     time.Time
	Project  string // its name
	Tasks    int    // how many came
	Run      history.Run
	Card     *diagnose.Card
	Key      FindingKey
	Findings []finding.Finding
	Changes  []change.File
	Backup   change.Result
	Outcome  diagnose.Outcome
	Err      error
}

// Watcher follows one client.
type Watcher struct {
	Options
	history  history.History
	unsaved  bool
	examined bool // what the first examination finds is not news

	// What the last examination found, and the others need.
	hostCPID string
	projects []*project
	host     *probe.Host
	probed   *probe.Host
	findings map[FindingKey]*tracked
	cured    map[FindingKey]bool
	trouble  string // the last error told, which is not told again

	conn    *guirpc.Conn
	running map[[2]string]bool // by project and task
	// Until eagerUntil samples are taken quickly, because tasks are coming and going.
	eagerUntil                             time.Time
	nextSample, nextExchanges, nextExamine time.Time
	// earliestExamine keeps a busy client with a long queue from taking a core.
	earliestExamine time.Time

	cards  *telemetry.Follower
	roster *diagnose.Roster
	scene  atomic.Pointer[telemetry.Scene]

	looks     chan func(context.Context)
	memo      atomic.Pointer[memo]
	began     time.Time
	meter     activity.Meter
	ended     map[uint64]bool    // the tasks that the meter has counted
	open      map[string]float64 // by device, the start of the stretch that goes on
	stretched time.Time
}

// New loads the history. One that is damaged is set aside.
func New(o Options) (*Watcher, error) {
	w := &Watcher{Options: o, findings: map[FindingKey]*tracked{}, cured: map[FindingKey]bool{}}
	w.looks, w.began = make(chan func(context.Context)), time.Now()
	if o.Sampler != nil {
		w.cards = &telemetry.Follower{Sampler: o.Sampler, Period: min(2*o.Interval, telemetry.DefaultPeriod)}
	}
	var err error
	if w.history, err = history.Load(o.HistoryPath); errors.Is(err, history.ErrDamaged) {
		w.troubled(err)
		err = os.Rename(o.HistoryPath, o.HistoryPath+".damaged")
	}
	if o.Target.Probe != nil {
		// Cards change only across the client's restarts, and probing them is slow.
		w.Target.Probe = func() (probe.Host, error) {
			if w.probed == nil {
				host, err := o.Target.Probe()
				if err != nil {
					return host, err
				}
				w.probed = &host
			}
			return *w.probed, nil
		}
	}
	w.leaveMemo()
	return w, err
}

// Run watches until ctx ends. It fails only if the directory cannot be read to begin with.
func (w *Watcher) Run(ctx context.Context) error {
	changes, stop := w.notifications()
	defer stop()
	if err := w.examine(ctx); err != nil {
		return err
	}
	news, stopFollowing := w.followCards(ctx)
	defer stopFollowing()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return w.finish(ctx)
		case e := <-changes:
			w.noticed(filepath.Base(e.Name))
		case <-news:
			w.examineSoon()
		case look := <-w.looks:
			look(ctx)
		case call := <-w.Calls:
			call()
		case <-timer.C:
			w.step(ctx)
		}
		timer.Reset(min(time.Until(w.nextSample), time.Until(w.nextExchanges), time.Until(w.nextExamine)))
	}
}

// History returns what is known. It is for after [Watcher.Run] has returned.
func (w *Watcher) History() history.History { return w.history }

// Retune changes those two options, and looks at everything afresh.
func (w *Watcher) Retune(interval time.Duration, journal change.Journal) {
	w.Interval, w.Journal = interval, journal
	w.nextSample, w.nextExchanges, w.nextExamine = time.Now(), time.Now(), time.Now()
}

// notifications only hasten what polling would find anyway.
func (w *Watcher) notifications() (changes <-chan fsnotify.Event, stop func()) {
	files, err := fsnotify.NewWatcher()
	if err != nil {
		w.troubled(err)
		return nil, func() {}
	}
	if err := files.Add(w.Target.Dir); !errors.Is(err, os.ErrNotExist) {
		w.troubled(stock.Explain(err))
	}
	go func() {
		for range files.Errors { // an overflow loses nothing, but must be taken
		}
	}()
	return files.Events, func() { files.Close() }
}

func soon(next *time.Time, d time.Duration) {
	if at := time.Now().Add(d); at.Before(*next) {
		*next = at
	}
}

func (w *Watcher) examineSoon() {
	soon(&w.nextExamine, max(time.Until(w.earliestExamine), w.Interval/25))
}

func (w *Watcher) noticed(name string) {
	switch {
	case strings.HasPrefix(name, "sched_reply_"):
		soon(&w.nextExchanges, settle)
	case name == boinc.StateFile:
		// The client writes it when a task starts or ends.
		soon(&w.nextSample, w.Interval/100)
		if w.conn == nil || len(w.history.Placements) > len(w.running) {
			w.examineSoon()
		}
	case name == appconfig.ClientConfigFile || strings.HasPrefix(name, "account_"):
		w.examineSoon()
	}
}

func (w *Watcher) step(ctx context.Context) {
	if !time.Now().Before(w.nextSample) {
		w.sample(ctx)
	}
	if !time.Now().Before(w.nextExchanges) {
		w.readExchanges()
	}
	if !time.Now().Before(w.nextExamine) {
		if err := w.examine(ctx); ctx.Err() == nil {
			w.troubled(err)
		}
	}
}

// finish takes a last look, so that what ended just now is not lost.
func (w *Watcher) finish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	if w.conn != nil {
		w.conn.Close()
	}
	w.Journal = ""
	w.troubled(w.examine(ctx))
	return w.history.Save(w.HistoryPath)
}

func (w *Watcher) tell(e Event) {
	if e.Time = time.Now(); w.OnEvent != nil {
		w.OnEvent(e)
	}
}

func (w *Watcher) troubled(err error) {
	if err != nil && err.Error() != w.trouble {
		w.trouble = err.Error()
		w.tell(Event{Kind: Troubled, Err: err})
	}
}

package watch

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// FindingKey tells a finding from the others, across examinations.
type FindingKey struct {
	Code finding.Code
	finding.Subject
}

func (k FindingKey) String() string {
	return strings.TrimSpace(fmt.Sprint(k.Code, " ", cmp.Or(k.Task, k.App, k.File), " ", k.Device))
}

// keyOf copies its strings, as does all that is kept here: each is a slice of
// the state file, and would hold the whole of it in memory.
func keyOf(f finding.Finding) FindingKey {
	s := f.Subject
	s.Project, s.App, s.Task = strings.Clone(s.Project), strings.Clone(s.App), strings.Clone(s.Task)
	return FindingKey{f.Code, s}
}

type tracked struct {
	since time.Time
	told  bool
}

func (w *Watcher) examine(ctx context.Context) error {
	began := time.Now()
	w.nextExamine = began.Add(w.Interval) // should it fail
	e, err := diagnose.Gather(ctx, w.Target, w.history, began)
	if err != nil {
		return err
	}
	e.Telemetry = w.cards.Evidence()
	d := rules.Diagnose(e)
	w.follow(d)
	w.account(d)
	// Even with nothing new, a task can get stuck. With a long queue that is looked for less often.
	cost := time.Since(began)
	if !w.examined {
		cost = min(cost, w.Interval/25) // the first includes the probe
	}
	w.earliestExamine, w.nextExamine = time.Now().Add(max(20*cost, w.Interval/5)), time.Now().Add(max(4000*cost, 60*w.Interval))
	w.record(d)
	e.History = w.history // a cure diagnoses again
	w.report(d)
	w.cure(ctx, d)
	if w.unsaved || len(w.running) > 0 {
		err = w.history.Save(w.HistoryPath)
		w.unsaved = err != nil
	}
	w.examined = true
	w.leaveMemo()
	debug.FreeOSMemory() // a long queue's state would otherwise stay resident for minutes
	return err
}

// follow keeps what sampling and auditing need, and none of the queue.
func (w *Watcher) follow(d *diagnose.Diagnosis) {
	w.hostCPID, w.host = strings.Clone(d.Dir.Host.CPID), d.Host()
	w.Target.Local = d.Local // once seen running, it is no copy
	if w.roster = diagnose.RosterOf(d.Evidence); d.Live != nil {
		w.stage(d.Live.Active, true)
	} else {
		w.stage(nil, false)
	}
	var projects []*project
	for _, p := range d.Dir.Projects {
		kept := &project{url: strings.Clone(p.URL), files: p.Files, served: map[wire.Resource]bool{}, told: map[finding.Code]bool{}}
		if i := slices.IndexFunc(w.projects, func(old *project) bool { return old.url == p.URL }); i >= 0 {
			kept = w.projects[i]
		} else {
			soon(&w.nextExchanges, 0)
		}
		kept.name, projects = strings.Clone(p.Title()), append(projects, kept)
		w.learn(kept.url, d.Exchanges[p.URL])
	}
	w.projects = projects
}

// record moves the tasks that have ended on a GPU into the history.
func (w *Watcher) record(d *diagnose.Diagnosis) {
	known, ended := map[[2]string]history.Run{}, map[[2]string]bool{}
	for _, run := range w.history.Runs {
		known[[2]string{run.Project, run.Task}] = run
	}
	var runs []history.Run
	for _, run := range d.Runs[max(len(d.Runs)-10*history.MaxRuns, 0):] {
		key := [2]string{run.Project, run.Task}
		// The log tells of an end a moment before the state says how it went.
		if ended[key] = run.App != ""; run.App == "" || run.Card == "" && !run.Failed {
			continue
		}
		run.Project, run.Task, run.App = strings.Clone(run.Project), strings.Clone(run.Task), strings.Clone(run.App)
		run.Ended = cmp.Or(run.Ended, float64(d.Now.Unix()))
		runs, w.unsaved = append(runs, run), w.unsaved || known[key] != run
	}
	w.history.Runs = runs[max(len(runs)-history.MaxRuns, 0):]
	for _, run := range w.history.Runs {
		if p := d.Dir.Project(run.Project); run.Failed && !known[[2]string{run.Project, run.Task}].Failed && p != nil && w.examined {
			event := Event{Kind: TaskFailed, Project: p.Title(), Run: run}
			if i := slices.IndexFunc(d.Cards, func(c *diagnose.Card) bool { return c.Key == run.Card && c.Key != "" }); i >= 0 {
				event.Card = d.Cards[i]
			}
			w.tell(event)
		}
	}
	w.history.Placements = slices.DeleteFunc(w.history.Placements, func(p history.Placement) bool {
		const grace = 3600 // as long as the client remembers a task that it has reported
		project := d.Dir.Project(p.Project)
		held := project != nil && slices.ContainsFunc(project.Tasks, func(t stock.Task) bool { return t.Name == p.Task && !t.Computed() })
		return ended[[2]string{p.Project, p.Task}] || !held && p.Seen < float64(d.Now.Unix()-grace)
	})
}

// report tells of findings that are new, and of those that have gone.
func (w *Watcher) report(d *diagnose.Diagnosis) {
	present := map[FindingKey]bool{}
	for _, f := range d.Findings {
		if f.Severity == finding.Info || slices.ContainsFunc(w.projects, func(p *project) bool { return p.tells(f) }) {
			continue
		}
		key := keyOf(f)
		if present[key] = true; w.findings[key] == nil {
			w.findings[key] = &tracked{since: d.Now}
		}
		t := w.findings[key]
		// A card rests for a moment between two tasks, and a client between two runs.
		patience := 12 * w.Interval
		brief := slices.Contains([]finding.Code{rules.Idle, rules.Suspended, rules.NotRunning, rules.Unread}, f.Code)
		if brief && d.Local && !t.told && w.examined && d.Now.Sub(t.since) < patience {
			soon(&w.nextExamine, patience-d.Now.Sub(t.since))
		} else if !t.told {
			t.told = true
			w.tell(Event{Kind: Raised, Key: key, Findings: []finding.Finding{f}})
		}
	}
	for key, t := range w.findings {
		if !present[key] {
			if delete(w.findings, key); t.told {
				w.tell(Event{Kind: Cleared, Key: key})
			}
		}
	}
}

// cure treats the faults that make tasks fail, each once: if the volunteer
// undoes a change, it stays undone.
func (w *Watcher) cure(ctx context.Context, d *diagnose.Diagnosis) {
	wanted := func(f finding.Finding) bool {
		return slices.Contains([]finding.Code{rules.TaskUnfit, rules.Overcommitted, rules.FailsOnCard}, f.Code) && f.Cure != nil && !w.cured[keyOf(f)]
	}
	if w.Journal == "" || !slices.ContainsFunc(d.Findings, wanted) {
		return
	}
	files, err := rules.Prescribe(d.Evidence, wanted)
	for _, f := range d.Findings {
		if key := keyOf(f); wanted(f) {
			w.cured[key] = true
		}
	}
	event := Event{Kind: Fixed, Changes: files}
	if err == nil && len(files) > 0 {
		event.Backup, err = w.Journal.Apply(files, time.Now())
	}
	if w.troubled(err); err == nil && len(files) > 0 {
		event.Outcome = diagnose.Confirm(ctx, w.Target, d.Dir, files)
		w.tell(event)
		w.examineSoon()
	}
}

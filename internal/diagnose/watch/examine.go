package watch

import (
	"cmp"
	"context"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// FindingKey tells a finding from the others, across examinations.
type FindingKey struct {
	Code                     finding.Code
	Project, App, Card, Task string
	Path                     string
	Line                     int
}

// keyOf copies its strings, as does all that is kept here: each is a slice of
// the state file, and would hold the whole of it in memory.
func keyOf(f diagnose.Finding) FindingKey {
	key := FindingKey{Code: f.Code, App: strings.Clone(f.App), Task: strings.Clone(f.Task), Path: f.Path}
	if f.Project != nil {
		key.Project = strings.Clone(f.Project.URL)
	}
	if f.Card != nil {
		key.Card = f.Card.ID
	}
	if f.Config != nil {
		key.Line = f.Config.Line
	}
	return key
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
	d := diagnose.Diagnose(e)
	w.follow(e, d)
	w.account(e, d)
	// Even with nothing new, a task can get stuck. With a long queue that is looked for less often.
	cost := time.Since(began)
	if !w.examined {
		cost = min(cost, w.Interval/25) // the first includes the probe
	}
	w.earliestExamine, w.nextExamine = time.Now().Add(max(20*cost, w.Interval/5)), time.Now().Add(max(4000*cost, 60*w.Interval))
	w.record(e, d)
	e.History = w.history // a cure diagnoses again
	w.report(e, d)
	w.cure(ctx, e, d)
	if w.unsaved || len(w.running) > 0 {
		err = w.history.Save(w.HistoryPath)
		w.unsaved = err != nil
	}
	w.examined = true
	debug.FreeOSMemory() // a long queue's state would otherwise stay resident for minutes
	return err
}

// follow keeps what sampling and auditing need, and none of the queue.
func (w *Watcher) follow(e *diagnose.Evidence, d *diagnose.Diagnosis) {
	w.hostCPID, w.host = strings.Clone(e.Dir.Host.CPID), d.Host()
	w.Target.Local = e.Local // once seen running, it is no copy
	var projects []*project
	for _, p := range e.Dir.Projects {
		kept := &project{url: strings.Clone(p.URL), files: p.Files, served: map[wire.Resource]bool{}}
		if i := slices.IndexFunc(w.projects, func(old *project) bool { return old.url == p.URL }); i >= 0 {
			kept = w.projects[i]
		} else {
			soon(&w.nextExchanges, 0)
		}
		kept.name, projects = strings.Clone(cmp.Or(p.Name, p.URL)), append(projects, kept)
		w.learn(kept.url, e.Exchanges[p.URL])
	}
	w.projects = projects
}

// record moves the tasks that have ended on a GPU into the history.
func (w *Watcher) record(e *diagnose.Evidence, d *diagnose.Diagnosis) {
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
		run.Ended = cmp.Or(run.Ended, float64(e.Now.Unix()))
		runs, w.unsaved = append(runs, run), w.unsaved || known[key] != run
	}
	w.history.Runs = runs[max(len(runs)-history.MaxRuns, 0):]
	for _, run := range w.history.Runs {
		if p := e.Dir.Project(run.Project); run.Failed && !known[[2]string{run.Project, run.Task}].Failed && p != nil && w.examined {
			event := Event{Kind: TaskFailed, Project: cmp.Or(p.Name, p.URL), Run: run}
			if i := slices.IndexFunc(d.Cards, func(c *diagnose.Card) bool { return c.Key == run.Card && c.Key != "" }); i >= 0 {
				event.Card = d.Cards[i]
			}
			w.tell(event)
		}
	}
	w.history.Placements = slices.DeleteFunc(w.history.Placements, func(p history.Placement) bool {
		const grace = 3600 // as long as the client remembers a task that it has reported
		project := e.Dir.Project(p.Project)
		held := project != nil && slices.ContainsFunc(project.Tasks, func(t stock.Task) bool { return t.Name == p.Task && !t.Computed() })
		return ended[[2]string{p.Project, p.Task}] || !held && p.Seen < float64(e.Now.Unix()-grace)
	})
}

// report tells of findings that are new, and of those that have gone.
func (w *Watcher) report(e *diagnose.Evidence, d *diagnose.Diagnosis) {
	present := map[FindingKey]bool{}
	for _, f := range d.Findings {
		if f.Severity == finding.Info || f.Audit != nil && f.Project != nil && f.Code != audit.RequestFailed {
			continue // an exchange's findings were told with it
		}
		key := keyOf(f)
		if present[key] = true; w.findings[key] == nil {
			w.findings[key] = &tracked{since: e.Now}
		}
		t := w.findings[key]
		// A card rests for a moment between two tasks, and a client between two runs.
		patience := 12 * w.Interval
		brief := slices.Contains([]finding.Code{diagnose.Idle, diagnose.Suspended, diagnose.NotRunning, diagnose.Unread}, f.Code)
		if brief && e.Local && !t.told && w.examined && e.Now.Sub(t.since) < patience {
			soon(&w.nextExamine, patience-e.Now.Sub(t.since))
		} else if !t.told {
			t.told = true
			w.tell(Event{Kind: Raised, Key: key, Finding: f, Evidence: e, Diagnosis: d})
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
func (w *Watcher) cure(ctx context.Context, e *diagnose.Evidence, d *diagnose.Diagnosis) {
	wanted := func(f diagnose.Finding) bool {
		return slices.Contains([]finding.Code{diagnose.Unfit, diagnose.Overcommitted, diagnose.FailsOnCard}, f.Code) && f.Remedy.Exists() && !w.cured[keyOf(f)]
	}
	if w.Journal == "" || !slices.ContainsFunc(d.Findings, wanted) {
		return
	}
	files, err := diagnose.Prescribe(e, wanted)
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
		event.Outcome = diagnose.Confirm(ctx, w.Target, e.Dir, files)
		w.tell(event)
		w.examineSoon()
	}
}

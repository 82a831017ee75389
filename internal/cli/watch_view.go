package cli

import (
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/watch"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/sys/logging"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// watchView is the view of `watch`, which is printed when it ends.
type watchView struct {
	// Findings holds the latest of all that were told, in order.
	Findings  []watchedFinding `json:"findings"`
	Exchanges int              `json:"exchanges"`
	Failures  int              `json:"failed_tasks"`
	Changes   []*changeView    `json:"changes"`
	Needs     []watchedNeed    `json:"needs"`
	Runs      []watchedRun     `json:"runs"`

	verbose bool
	// last holds the codes of each project's last exchange.
	last map[string][]finding.Code
}

// watchedFinding is a finding with its times.
type watchedFinding struct {
	doctorFinding
	Time    int64  `json:"time"`
	Cleared *int64 `json:"cleared"`

	key watch.FindingKey
}

// watchedNeed is the GPU memory that an app version needs.
type watchedNeed struct {
	history.Need
	PlanClass *string `json:"plan_class"`
}

// watchedRun is a task that has ended.
type watchedRun struct {
	history.Run
	Card *string `json:"card"`
}

const maxWatched = 200

// newWatchView starts a view to which events are added.
func newWatchView(verbose bool) *watchView {
	return &watchView{Findings: []watchedFinding{}, Changes: []*changeView{}, verbose: verbose, last: map[string][]finding.Code{}}
}

// news leaves out of an exchange's findings what the one before it had too.
func (v *watchView) news(e watch.Event) []finding.Finding {
	findings, before := slices.Clone(e.Findings), v.last[e.Project]
	v.last[e.Project] = output.List(findings, func(f finding.Finding) finding.Code { return f.Code })
	return slices.DeleteFunc(findings, func(f finding.Finding) bool {
		return !v.verbose && (f.Severity == finding.Info || slices.Contains(before, f.Code))
	})
}

func (v *watchView) keep(f finding.Finding, e watch.Event) {
	v.Findings = append(slices.Delete(v.Findings, 0, max(len(v.Findings)+1-maxWatched, 0)), watchedFinding{newDoctorFinding(f), e.Time.Unix(), nil, e.Key})
}

// Add records an event and writes it for people. It returns the findings that it told of.
func (v *watchView) Add(w io.Writer, e watch.Event) (told []finding.Finding) {
	stamp := e.Time.Format(time.DateTime) + " "
	say := func(format string, args ...any) { output.Wrapped(w, stamp, fmt.Sprintf(format, args...)) }
	switch e.Kind {
	case watch.Connected:
		say("Following the client.")
	case watch.Disconnected:
		say("The client has stopped. Waiting for it.")
	case watch.Troubled:
		say("Trouble: %v", e.Err)
	case watch.Exchanged:
		v.Exchanges++
		say("%s answered a request with %s.", e.Project, words.Count(e.Tasks, "task"))
		told = v.news(e)
		writeFindings(w, "  ", told)
		for _, f := range told {
			f.Message = e.Project + ": " + f.Message
			v.keep(f, e)
		}
	case watch.TaskFailed:
		v.Failures++
		where := ""
		if e.Card != nil {
			where = " on the " + words.Card(e.Card.Device)
		}
		if e.Run.ExitStatus != 0 {
			where += " with " + diagnose.ExitWords(e.Run.ExitStatus)
		}
		say("%s: task %s of %s failed%s.", e.Project, e.Run.Task, e.Run.App, where)
	case watch.Raised:
		v.keep(e.Findings[0], e)
		say("Found:")
		told = e.Findings
		writeFindings(w, "  ", told)
	case watch.Cleared:
		for i, f := range v.Findings {
			if f.key == e.Key && f.Cleared == nil {
				v.Findings[i].Cleared = new(e.Time.Unix())
			}
		}
		say("No longer found: %s", e.Key)
	case watch.Fixed:
		c := newChangeView(e.Changes)
		c.Made(e.Backup, e.Outcome)
		v.Changes = append(v.Changes, c)
		say("Fixing:")
		c.WriteText(w)
	}
	return told
}

// End adds what the watcher knows at last.
func (v *watchView) End(h history.History) {
	v.Needs = output.List(h.Needs, func(n history.Need) watchedNeed { return watchedNeed{n, output.OrNull(n.PlanClass)} })
	v.Runs = output.List(h.Runs, func(r history.Run) watchedRun { return watchedRun{r, output.OrNull(r.Card)} })
}

// WriteText implements a view.
func (v *watchView) WriteText(w io.Writer) {
	fmt.Fprintf(w, "Saw %s and %s. The history has the needs of %s, and %s.\n",
		words.Count(v.Exchanges, "exchange"), words.Count(v.Failures, "failed task"), words.Count(len(v.Needs), "app version"), words.Count(len(v.Runs), "task"))
}

// Log is [watchView.Add] for a log of records, such as the journal.
func (v *watchView) Log(log *slog.Logger, e watch.Event) {
	told := v.Add(io.Discard, e)
	if e.Project != "" {
		log = log.With("project", e.Project)
	}
	switch e.Kind {
	case watch.Connected:
		log.Info("following the client")
	case watch.Disconnected:
		log.Info("the client has stopped; waiting for it")
	case watch.Troubled:
		log.Warn("trouble", "error", e.Err)
	case watch.Exchanged:
		log.Info("request", "received", e.Tasks)
	case watch.TaskFailed:
		if e.Card != nil {
			log = log.With("on", words.Card(e.Card.Device))
		}
		log.Warn("failed", "task", e.Run.Task, "app", e.Run.App, "status", e.Run.ExitStatus)
	case watch.Cleared:
		log.Info("no longer found: "+e.Key.String(), "code", e.Key.Code)
	case watch.Fixed:
		var change strings.Builder
		v.Changes[len(v.Changes)-1].WriteText(&change)
		log.Warn("changed the client's configuration", "change", strings.Join(strings.Fields(change.String()), " "))
	}
	for _, f := range told {
		logging.Finding(log, f)
	}
}

package render

import (
	"io"
	"log/slog"
	"strings"

	"github.com/fetchagent/fetchagent/internal/diagnose/watch"
	"github.com/fetchagent/fetchagent/internal/sys/logging"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// Log is [Watch.Add] for a log of records, such as the journal.
func (v *Watch) Log(log *slog.Logger, e watch.Event) {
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

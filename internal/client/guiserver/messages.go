package guiserver

import (
	"cmp"
	"context"
	"log/slog"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/plain"
)

// message is a [guirpc.Message] whose text has a line of its own: BoincTasks drops the rest of the line that opens it.
type message struct {
	Project  string `boinc:"project"`
	Priority int    `boinc:"pri"`
	Number   int    `boinc:"seqno"`
	Markup   string `boinc:"body,raw"`
	Time     int64  `boinc:"time"`
}

func getMessages(ctx context.Context, c *session, r request) (reply, error) {
	after, _ := r.Child("seqno").Float()
	events, err := c.agent.Events(ctx, uint64(min(max(after, 0), 1<<53)))
	if err != nil || len(events) == 0 {
		return within("msgs"), err
	}
	s, err := c.look(ctx)
	if err != nil {
		return nil, err
	}
	title := titles(s)
	return within("msgs", each("msg", events, func(e *api.Event) message {
		m := message{Number: int(e.Number), Time: int64(e.At), Project: cmp.Or(title[e.Project], e.Project), Priority: guirpc.InfoPriority, Markup: boincxml.Escape(sentence(e))}
		if e.Level >= slog.LevelError {
			m.Priority = guirpc.ErrorPriority
		} else if e.Level >= slog.LevelWarn {
			m.Priority = guirpc.AlertPriority
		}
		return m
	})), nil
}

// sentence words an event: "started: task a_0, on GTX 1650".
func sentence(e *api.Event) string {
	var details []string
	for _, d := range e.Details {
		switch {
		case d.Value == "", d.Key == "project" && e.Project != "":
		case d.Key == "text", d.Key == "error", d.Key == "why", d.Key == "problem":
			details = append(details, d.Value)
		default:
			details = append(details, d.Key+" "+d.Value)
		}
	}
	text := e.Text
	if details != nil && strings.HasSuffix(text, ".") {
		text += " (" + strings.Join(details, "; ") + ")"
	} else if details != nil {
		text += ": " + strings.Join(details, ", ")
	}
	return plain.Line(text)
}

func getMessageCount(ctx context.Context, c *session, _ request) (reply, error) {
	events, err := c.agent.Events(ctx, c.lastEvent)
	if len(events) > 0 {
		c.lastEvent = events[len(events)-1].Number
	}
	return element("seqno", int64(c.lastEvent)), err
}

package cli

import (
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Serving is the view of a test project that has begun to listen.
type Serving struct {
	URL      string `json:"url"`
	Versions int    `json:"app_versions"`
	Jobs     int    `json:"jobs"`
	// AnyKey is false for a project whose catalog names the account key.
	AnyKey     bool    `json:"accepts_any_key"`
	ManagerURL *string `json:"manager_url"`
}

// NewServing returns the view of a project and the folder that it was made from.
func NewServing(p *testproject.Project, source *selection.Project, manager bool) Serving {
	s := Serving{URL: p.URL, Versions: len(source.Versions), Jobs: p.Unsent(), AnyKey: source.User.Key == ""}
	if manager {
		s.ManagerURL = new(p.URL + testproject.ManagerPath)
	}
	return s
}

// WriteText writes the view for a terminal.
func (s Serving) WriteText(w io.Writer) {
	key, hint := "any", "Any account key will do."
	if !s.AnyKey {
		key, hint = "KEY", "The account key is the one in catalog.json."
	}
	fmt.Fprintf(w, "Serving %s with %s and %s. %s\n\n", s.URL, words.Count(s.Versions, "app version"), words.Count(s.Jobs, "job"), hint)
	fmt.Fprintf(w, "  fetchagent attach %s --key %s\n  boinccmd --project_attach %[1]s %[2]s\n\n", s.URL, key)
	if s.ManagerURL != nil {
		fmt.Fprintf(w, "Its account manager takes any login.\n\n  fetchagent attach %s --email me\n  boinccmd --join_acct_mgr %[1]s me password\n\n", *s.ManagerURL)
	}
	fmt.Fprintln(w, "Press Ctrl-C to stop.")
}

// LogServed writes a line for one request to a test project.
func LogServed(log *slog.Logger, x testproject.Exchange) {
	var attrs []slog.Attr
	add := func(key string, items []string) {
		if len(items) > 0 {
			attrs = append(attrs, slog.String(key, strings.Join(items, "; ")))
		}
	}
	if req := x.Request; req != nil {
		attrs = append(attrs, slog.Int64("host", max(req.HostID, x.Reply.HostID)), slog.Int("reported", len(req.Reports)))
		add("asked", askedFor(req))
		add("sent", output.List(selection.OutcomeOf(req, x.Reply).Tasks, taskGroupText))
	}
	add("messages", output.List(x.Reply.Messages, wire.Message.Text))
	if x.Dropped {
		attrs = append(attrs, slog.Bool("dropped", true))
	}
	log.Info("request", slog.GroupAttrs("", attrs...))
	if x.ForeignKey {
		log.Warn("this host trusts another signing key, and will refuse the project's programs; detach it and attach it again")
	}
}

func logManaged(log *slog.Logger, x testproject.ManagerExchange) {
	if x.Reply.ErrorNum != 0 {
		log.Warn("the account manager refused a request", "error_num", x.Reply.ErrorNum, "error", x.Reply.ErrorMessage)
		return
	}
	log.Info("request to the account manager", "host", x.Request.DomainName, "projects", len(x.Request.Projects), "orders", len(x.Reply.Accounts))
}

func askedFor(req *wire.Request) (asked []string) {
	for _, r := range wire.Resources() {
		if seconds := req.Demand(r).Seconds; seconds > 0 {
			asked = append(asked, words.Span(seconds)+" of "+words.Resource(r)+" work")
		}
	}
	if asked == nil && req.WorkSeconds > 0 {
		return []string{words.Span(req.WorkSeconds) + " of any work"}
	}
	return asked
}

func taskGroupText(g selection.TaskGroup) string {
	noun := words.Resource(g.Resource) + " task"
	if g.Resent {
		noun = "resent " + noun
	}
	return words.Count(g.Count, noun) + " of " + words.Version(wire.VersionID{App: g.App, VersionNum: g.VersionNum, PlanClass: g.PlanClass})
}

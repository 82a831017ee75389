package agent

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/sys/logging"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
)

// Events implements [api.Agent].
func (a *Agent) Events(_ context.Context, after uint64) ([]api.Event, error) {
	return a.events.After(after), nil
}

// logOf returns a log that also makes events, of one project or, with "", of none.
func (a *Agent) logOf(url string) *slog.Logger {
	return slog.New(logging.Edited(slog.NewMultiHandler(a.Options.Log.Handler(), recorder{ring: &a.events, project: url}), a.keys.mask))
}

// recorder makes events of log records, so that the two cannot tell different stories.
type recorder struct {
	ring    *api.Ring
	project string
	attrs   []slog.Attr
}

func (recorder) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (r recorder) WithGroup(string) slog.Handler { return r }

func (r recorder) WithAttrs(attrs []slog.Attr) slog.Handler {
	r.attrs = slices.Concat(r.attrs, attrs)
	return r
}

func (r recorder) Handle(_ context.Context, record slog.Record) error {
	// Printing copies, so that no event keeps a whole reply in memory.
	short := func(text string) string { return fmt.Sprintf("%.1000s", text) }
	e := api.Event{At: float64(record.Time.UnixMicro()) / 1e6, Level: record.Level, Project: r.project, Text: short(record.Message)}
	for _, attr := range slices.AppendSeq(slices.Clone(r.attrs), record.Attrs) {
		e.Details = append(e.Details, api.Detail{Key: attr.Key, Value: short(attr.Value.Resolve().String())})
	}
	r.ring.Add(e)
	return nil
}

func (a *Agent) logExchange(x *api.Exchange) {
	log := a.logOf(x.Project).With("project", x.Title())
	if x.Error != "" {
		log.Warn("request failed", "error", x.Error)
		return
	}
	asked := output.List(asks(x), func(a state.Ask) string { return a.Devices + ": " + words.Span(a.Seconds) })
	if a.logs("sched_ops") {
		log.Info("request", "asked", cmp.Or(strings.Join(asked, "; "), "nothing"), "reported", x.Reported, "received", len(x.Tasks))
	}
	a.logDetails(x)
	for _, m := range words.Telling(x.Messages) {
		if !slices.Contains(x.Notices, m) { // those follow as warnings
			log.Info("message", "text", m)
		}
	}
	for _, f := range x.Findings {
		logging.Finding(a.logOf(x.Project), f)
	}
}

func (a *Agent) logExit(t *engine.Task, x engine.Exit) {
	log := a.logOf(t.Project).With("task", t.Name, "on", words.Place(t.Cards()))
	switch {
	case t.End != nil:
		log.Info("aborted", "why", t.End.Message)
	case x.Outcome == state.Failed:
		log.Warn("failed", "status", x.ExitStatus, "why", x.Message)
	case x.Outcome == state.Postponed:
		log.Info("postponed", "for", words.Span(x.Delay), "why", x.Message)
	case a.logs("task"):
		log.Info(string(x.Outcome), "elapsed", words.Span(x.Elapsed))
	}
}

// logCardChanges logs the cards that a new probe has lost or gained.
func (a *Agent) logCardChanges(before, after probe.Host) {
	only := func(in, other probe.Host, report func(card string)) {
		for i := range in.Devices {
			if d, o := &in.Devices[i], other.Device(in.Devices[i].ID); d.Usable() && (o == nil || !o.Usable()) {
				report(words.Card(d))
			}
		}
	}
	only(before, after, func(card string) { a.Log.Warn("a card has gone; its tasks wait for it", "card", card) })
	only(after, before, func(card string) { a.Log.Info("a card has appeared", "card", card) })
}

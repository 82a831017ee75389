package logging

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/lmittmann/tint"
)

// Sink is a system's log, which keeps the time and the level itself. The line
// is the message with its attributes, and fields holds those again by name.
type Sink func(level slog.Level, line string, fields map[string]string) error

// UnderJournal reports whether systemd has connected stderr to the journal.
func UnderJournal() bool {
	connected, _ := journal.StderrIsJournalStream()
	return connected && journal.Enabled()
}

// Journal is systemd's journal.
func Journal(level slog.Level, line string, fields map[string]string) error {
	priority := journal.PriDebug
	switch {
	case level >= slog.LevelError:
		priority = journal.PriErr
	case level >= slog.LevelWarn:
		priority = journal.PriWarning
	case level >= slog.LevelInfo:
		priority = journal.PriInfo
	}
	fields["SYSLOG_IDENTIFIER"] = "fetchagent"
	return journal.Send(line, priority, fields)
}

// System writes to a sink.
func System(sink Sink, level slog.Leveler) slog.Handler {
	return systemHandler{sink: sink, level: level}
}

type systemHandler struct {
	sink  Sink
	level slog.Leveler
	// with holds the calls of WithAttrs and WithGroup, which each record's formatter is given again.
	with []func(slog.Handler) slog.Handler
}

func (h systemHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= h.level.Level()
}

func (h systemHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.with = append(slices.Clip(h.with), func(to slog.Handler) slog.Handler { return to.WithAttrs(attrs) })
	return h
}

func (h systemHandler) WithGroup(name string) slog.Handler {
	h.with = append(slices.Clip(h.with), func(to slog.Handler) slog.Handler { return to.WithGroup(name) })
	return h
}

func (h systemHandler) Handle(ctx context.Context, r slog.Record) error {
	var line strings.Builder
	fields := map[string]string{}
	format := tint.NewTextHandler(&line, &tint.Options{NoColor: true, ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == slog.LevelKey {
			return slog.Attr{}
		}
		if a = harmless(groups, a); a.Key != slog.MessageKey {
			fields[fieldName(groups, a.Key)] = a.Value.String()
		}
		return a
	}})
	for _, with := range h.with {
		format = with(format)
	}
	if err := format.Handle(ctx, r); err != nil {
		return err
	}
	return h.sink(r.Level, strings.TrimSuffix(line.String(), "\n"), fields)
}

// fieldName spells a key as the journal wants it.
func fieldName(groups []string, key string) string {
	return strings.ToUpper(strings.ReplaceAll(strings.Join(append(slices.Clip(groups), key), "_"), "-", "_"))
}

package logging

import (
	"context"
	"log/slog"
)

// Edited passes each message and value through edit, as to hide a secret.
func Edited(next slog.Handler, edit func(string) string) slog.Handler { return edited{next, edit} }

type edited struct {
	slog.Handler
	edit func(string) string
}

func (h edited) attr(a slog.Attr) slog.Attr {
	text := a.Value.Resolve().String()
	if after := h.edit(text); after != text {
		return slog.String(a.Key, after)
	}
	return a
}

func (h edited) Handle(ctx context.Context, r slog.Record) error {
	out := slog.NewRecord(r.Time, r.Level, h.edit(r.Message), r.PC)
	for a := range r.Attrs {
		out.AddAttrs(h.attr(a))
	}
	return h.Handler.Handle(ctx, out)
}

func (h edited) WithAttrs(attrs []slog.Attr) slog.Handler {
	own := make([]slog.Attr, len(attrs))
	for i, a := range attrs {
		own[i] = h.attr(a)
	}
	return edited{h.Handler.WithAttrs(own), h.edit}
}

func (h edited) WithGroup(name string) slog.Handler { return edited{h.Handler.WithGroup(name), h.edit} }

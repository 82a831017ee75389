// Package logging makes the handlers that write the log: for a terminal or a
// file, for the system's own log, and as JSON. None passes a control code on.
package logging

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/lmittmann/tint"

	"github.com/fetchagent/fetchagent/internal/text/plain"
)

// JSON writes one object a line.
func JSON(w io.Writer, level slog.Leveler) slog.Handler {
	return slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: harmless})
}

// Text writes lines for people. Those for a terminal have short times, and colour.
func Text(w io.Writer, level slog.Leveler, terminal bool) slog.Handler {
	o := &tint.Options{Level: level, TimeFormat: time.DateTime, NoColor: true, ReplaceAttr: wordLevel}
	if terminal {
		// Windows' older console shows colour codes as text.
		o.TimeFormat, o.NoColor = time.TimeOnly, os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" || runtime.GOOS == "windows"
	}
	return tint.NewTextHandler(w, o)
}

// Fault logs an error that was worded for people, one record a line.
func Fault(log *slog.Logger, err error) {
	for line := range strings.Lines(err.Error()) {
		log.Error(strings.TrimSpace(line))
	}
}

// wordLevel says nothing of an ordinary record's level, so that the others stand out.
func wordLevel(groups []string, a slog.Attr) slog.Attr {
	const grey, red, yellow = 8, 9, 11
	level, ok := a.Value.Any().(slog.Level)
	switch {
	case !ok || a.Key != slog.LevelKey:
		return harmless(groups, a)
	case level >= slog.LevelError:
		return tint.Attr(red, slog.String(a.Key, "error:"))
	case level >= slog.LevelWarn:
		return tint.Attr(yellow, slog.String(a.Key, "warning:"))
	case level < slog.LevelInfo:
		return tint.Attr(grey, slog.String(a.Key, "debug:"))
	}
	return slog.Attr{}
}

// harmless turns all that might hold a server's text into one line of plain text.
func harmless(_ []string, a slog.Attr) slog.Attr {
	if kind := a.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
		// tint takes U+FFFD for the end of a value.
		a.Value = slog.StringValue(strings.ReplaceAll(plain.Line(fmt.Sprint(a.Value.Any())), "\ufffd", "?"))
	}
	return a
}

package logging

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	t.Setenv("NO_COLOR", "1")
	for terminal, stamp := range map[bool]string{true: `\d\d:\d\d:\d\d`, false: `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`} {
		var out strings.Builder
		log := slog.New(Text(&out, slog.LevelInfo, terminal))
		log.Debug("hidden")
		log.Info("started", "on", "GTX 1650")
		log.Warn("failed", "status", 2)
		if !regexp.MustCompile(`^` + stamp + ` started on="GTX 1650"\n` + stamp + ` warning: failed status=2\n$`).MatchString(out.String()) {
			t.Errorf("got\n%s", &out)
		}
	}
}

func TestSystemKeepsTimeAndLevelOutOfTheLine(t *testing.T) {
	records := 0
	log := slog.New(System(func(level slog.Level, line string, fields map[string]string) error {
		records++
		if level != slog.LevelWarn || line != "failed task=a card.bus-id=2" || !maps.Equal(fields, map[string]string{"TASK": "a", "CARD_BUS_ID": "2"}) {
			t.Error(level, line, fields)
		}
		return nil
	}, slog.LevelWarn)).With("task", "a").WithGroup("card")
	log.Info("hidden")
	if log.Warn("failed", "bus-id", 2); records != 1 {
		t.Errorf("%d records", records)
	}
}

func TestNoControlCodePasses(t *testing.T) {
	t.Setenv("NO_COLOR", "")
	t.Setenv("TERM", "xterm")
	const hostile = "a\x1b[2J\x1b]0;title\a\u009b\u202e\r\n<0>b"
	type name string
	ownColours := regexp.MustCompile("\x1b\\[[0-9;]+m")
	var out strings.Builder
	for format, handler := range map[string]slog.Handler{
		"terminal": Text(&out, nil, true), "file": Text(&out, nil, false), "json": JSON(&out, nil),
		"system": System(func(_ slog.Level, line string, fields map[string]string) error {
			_, err := fmt.Fprintln(&out, line, fields)
			return err
		}, slog.LevelInfo),
	} {
		out.Reset()
		slog.New(handler).With("early", hostile).Error(hostile, "error", errors.New(hostile), "name", name(hostile), slog.Group("in", "list", []string{hostile}))
		got := ownColours.ReplaceAllString(strings.TrimSuffix(out.String(), "\n"), "")
		if strings.ContainsAny(got, "\x1b\a\u009b\u202e\r\n") || strings.Count(got, "<0>b") < 5 || format == "json" && !json.Valid([]byte(got)) {
			t.Errorf("%s: %q", format, got)
		}
	}
}

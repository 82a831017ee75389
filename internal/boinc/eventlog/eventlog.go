// Package eventlog reads the stock client's event log, as the client writes it and as people
// paste it. It classifies each event once, and finds the exchanges, tasks and cards among them,
// and the troubles that still stand at the end.
package eventlog

import (
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// MaxBytes is the largest log to read. The client starts a new one at 2 MB.
const MaxBytes = 64 * textfile.MB

// Line is one event.
type Line struct {
	Number  int       // where it starts in the text, from 1
	Time    time.Time // zero when it cannot be told
	Project string    // name or URL; empty for the client's own events
	Text    string
	Kind    Kind
	Args    [3]string // see the kinds
}

// Log is an event log.
type Log struct {
	// Lines has the oldest first, whatever the text has. Where dates such as 01/02/2024 leave open which
	// number is the month, the order that makes the log shortest is taken: intervals hold, but dates may not.
	Lines []Line

	foreign    map[string]foreign
	statements map[string]wire.Statement
}

// Parse reads a log whose clock is that of zone. Any text is a log: if no line has
// a stamp, each is an event. Otherwise the prose around the events is left out.
func Parse(text string, zone *time.Location) *Log {
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	var events []entry
	if strings.Contains(text, "</body>") && strings.Contains(text, "</msg>") {
		events = entriesOfRPC(text)
	} else {
		events = entries(text)
	}
	findProjects(events)
	log := &Log{make([]Line, len(events)), map[string]foreign{}, map[string]wire.Statement{}}
	stamps := make([]string, len(events))
	for i, e := range events {
		line := &log.Lines[i]
		line.Number, line.Text, stamps[i] = e.number, e.text, e.stamp
		if e.project != "---" {
			line.Project = e.project
		}
		log.classify(line, line.Project == "" && !e.loose)
	}
	if log.setTimes(stamps, zone); log.newestFirst() {
		slices.Reverse(log.Lines)
	}
	log.readInContext()
	return log
}

// newestFirst goes by the times or, where they do not tell, by events whose order is fixed.
func (l *Log) newestFirst() bool {
	var rising int
	var last time.Time
	for i := range l.Lines {
		if t := l.Lines[i].Time; !t.IsZero() {
			if !last.IsZero() {
				rising += t.Compare(last)
			}
			last = t
		}
	}
	if rising != 0 || len(l.Lines) < 2 {
		return rising < 0
	}
	first := func(k Kind) int { return slices.IndexFunc(l.Lines, func(line Line) bool { return line.Kind == k }) }
	end, answered := len(l.Lines)-1, first(RequestAnswered)
	return !last.IsZero() && (first(ClientStarted) == end && l.Lines[end-1].Project == "" && l.Lines[0].Kind != ConfigRejected || first(RequestSent) == end && answered >= 0)
}

func (l *Log) count(k Kind) (n int) {
	for i := range l.Lines {
		if l.Lines[i].Kind == k {
			n++
		}
	}
	return n
}

// Recognised reports whether the text is a log at all: whether an event has a time, or is one that tells something.
func (l *Log) Recognised() bool {
	return slices.ContainsFunc(l.Lines, func(line Line) bool { return line.Kind > Harmless || !line.Time.IsZero() })
}

// End returns the time of the last event that has one.
func (l *Log) End() time.Time {
	for i := range slices.Backward(l.Lines) {
		if t := l.Lines[i].Time; !t.IsZero() {
			return t
		}
	}
	return time.Time{}
}

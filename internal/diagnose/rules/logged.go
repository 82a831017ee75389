package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
)

// This file has the ways in which rules go through what stands at the end of a log.

const day = 24 * time.Hour

// eachProject groups conditions by their project, of which the client's own are one group.
func eachProject(all []eventlog.Condition, check func([]eventlog.Condition)) {
	var order []string
	groups := map[string][]eventlog.Condition{}
	for _, c := range all {
		if groups[c.Project] == nil {
			order = append(order, c.Project)
		}
		groups[c.Project] = append(groups[c.Project], c)
	}
	for _, project := range order {
		check(groups[project])
	}
}

func latest(all []eventlog.Condition) eventlog.Condition { return all[len(all)-1] }

// keep returns the conditions that pass a test, or nil.
func keep(all []eventlog.Condition, test func(eventlog.Condition) bool) (kept []eventlog.Condition) {
	for _, c := range all {
		if test(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// within keeps those whose last event is no further than a span from the end of the log.
func within(d *diagnose.Diagnosis, span time.Duration, all []eventlog.Condition) []eventlog.Condition {
	return keep(all, func(c eventlog.Condition) bool { return d.Age(c.Line) <= span })
}

// subjects names the files or tasks of the conditions of one kind.
func subjects(all []eventlog.Condition, kind eventlog.Kind) (names []string) {
	for _, c := range all {
		if c.Kind == kind && c.Args[0] != "" {
			names = append(names, c.Args[0])
		}
	}
	return names
}

// fromLog makes a finding of conditions. It concerns a project if they all do.
func fromLog(d *diagnose.Diagnosis, all []eventlog.Condition, message, fix string) finding.Finding {
	f, title := finding.Finding{Message: message, Fix: fix}, ""
	for _, c := range all {
		for _, e := range c.Events {
			f.Lines = append(f.Lines, e.Number)
		}
	}
	if name := all[0].Project; name != "" && !slices.ContainsFunc(all, func(c eventlog.Condition) bool { return c.Project != name }) {
		f.Subject.Project, title = d.Named(name).URL, d.Named(name).Title()
	}
	return placed(d, title, f)
}

// sayings quotes the last few different events.
func sayings(all []eventlog.Condition) string {
	const few = 3
	var said []string
	for _, c := range slices.Backward(all) {
		for _, e := range slices.Backward(c.Events) {
			if len(said) < few && !slices.Contains(said, quoted(e.Event())) {
				said = append(said, quoted(e.Event()))
			}
		}
	}
	slices.Reverse(said)
	return strings.Join(said, "; ")
}

// keyLike matches what may be an account key, which a program or a server can echo anywhere.
var keyLike = regexp.MustCompile(`\b(?:\d+_)?[0-9a-f]{32}\b`)

// quoted quotes words from outside, cut to a readable length.
func quoted(text string) string {
	const longest = 200
	text = keyLike.ReplaceAllString(text[:min(len(text), 4*longest+64)], "[redacted]")
	if runes := []rune(text); len(runes) > longest {
		text = string(runes[:longest]) + "..."
	}
	return `"` + strings.TrimSuffix(text, ".") + `"`
}

var _ = Table.Add(rule{
	Code: "client-error", Topic: finding.Sources, Severity: finding.Warning,
	Meaning: "Since it last started, and within the last day of its log, the client has logged an error that no other rule explains",
	Check: func(d *diagnose.Diagnosis, report report) {
		eachProject(within(d, day, d.Standing(eventlog.Fault)), func(all []eventlog.Condition) {
			report(fromLog(d, all, "The client reports a fault that no rule explains: "+sayings(all)+".",
				"Restart the client. If the message comes again, search BOINC's and the project's forums for it; `fetchagent bundle` packs what helpers there need."))
		})
	},
})

var alarming = regexp.MustCompile(`(?i)\b(?:error|fail|can't|cannot|couldn't|could not|unable|denied|invalid|crash|fatal)`)

// NotUnderstood is a log with events that may tell of a fault, and that no rule knows.
var NotUnderstood = Table.Add(rule{
	Code: "log-not-understood", Topic: finding.Sources, Severity: finding.Info,
	Meaning: "Events that no rule knows sound like errors. A warning if no event of the log was recognised",
	Check: func(d *diagnose.Diagnosis, report report) {
		const most = 1000 // the latest are enough to tell
		unknown := d.Log.Unknown()
		if n := len(unknown); n > 0 && n == len(d.Log.Lines) {
			report(finding.Finding{
				Severity: finding.Warning, Message: fmt.Sprintf("No event of the log was recognised, so it was not checked. The first is %s.", quoted(unknown[0].Text)),
				Fix: "Give the client's event log: stdoutdae.txt, or a copy from the Manager's Tools, Event Log.",
			})
			return
		}
		var odd []eventlog.Condition
		for _, line := range unknown[max(len(unknown)-most, 0):] {
			if d.Age(line) <= day && d.Recent(line.Number) && alarming.MatchString(line.Text[:min(len(line.Text), 200)]) {
				odd = append(odd, eventlog.Condition{Line: line, Events: []*eventlog.Line{line}})
			}
		}
		if odd != nil {
			report(fromLog(d, odd, "No rule knows these words, which may tell of a fault: "+sayings(odd)+".", "If something is wrong, search BOINC's forum for them."))
		}
	},
})

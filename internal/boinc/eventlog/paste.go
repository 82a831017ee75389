package eventlog

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// entry is an event, cut into its fields.
type entry struct {
	fields
	number int
}

// maxWrapped is the most lines that one event is taken to have been wrapped into.
const maxWrapped = 64

var endsInDate = regexp.MustCompile(`\t\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}$`)

// entries finds the events of a text. A line without a stamp goes on from a stamped one directly above it.
func entries(text string) []entry {
	// No event is shorter than this, as a rule, which bounds the room taken for a text of blank lines.
	const shortLine = 32
	found := make([]entry, 0, min(strings.Count(text, "\n")+1, len(text)/shortLine))
	var open []string // the lines of the last event, while it can go on
	finish := func() {
		if len(open) > 1 {
			found[len(found)-1].fields = split(strings.Join(open, " "))
		}
		open = open[:0]
	}
	number, stamped, cut := 0, false, ""
	for raw := range strings.Lines(text) {
		number++
		line := unquote(raw)
		if line == "" {
			finish()
			continue
		}
		// Where columns are set off by tabs, a stamp's own space may be the first place to wrap.
		if line, cut = cut+line, ""; len(line) < 2*maxStampBytes && strings.Contains(line, "\t") && endsInDate.MatchString(line[max(len(line)-16, 0):]) {
			cut = line + " "
			continue
		}
		f := split(line)
		if len(open) > 0 && len(open) < maxWrapped && f.continues(found[len(found)-1].fields) {
			_, rest, _ := cutCarrier(line)
			open = append(open, rest)
			continue
		}
		finish()
		if found = append(found, entry{f, number}); f.stamp != "" {
			open, stamped = append(open, line), true
		}
	}
	finish()
	for i := range found {
		found[i].tidy()
	}
	return slices.DeleteFunc(found, func(e entry) bool { return e.text == "" || stamped && e.stamp == "" && e.loose })
}

// continues allows for a break just before a time of day, or a span that looks like one.
func (f fields) continues(above fields) bool {
	const longestClock = len("12:34:56.789 PM ")
	alone := func(stamp string) bool { return len(stamp) <= longestClock && clockAlone.MatchString(stamp) }
	return f.stamp == "" || alone(f.stamp) && !alone(above.stamp)
}

func (f *fields) tidy() {
	f.project, f.text = strings.TrimSpace(f.project), strings.TrimSpace(f.text)
	if inner, ok := strings.CutPrefix(f.text, "<![CDATA["); ok {
		inner, _, _ = strings.Cut(inner, "]]>")
		f.text = strings.TrimSpace(inner)
	}
	if strings.Contains(f.text, `_("`) {
		f.text = wire.Message{Raw: f.text}.Text()
	}
}

// entriesOfRPC reads the GUI RPC's list of messages, of which a paste may lack either end.
func entriesOfRPC(text string) (found []entry) {
	number := 1
	for record := range strings.SplitSeq(text, "</msg>") {
		value := func(tag string) string {
			before, _, closed := strings.Cut(record, "</"+tag+">")
			if !closed {
				return ""
			}
			if _, inner, opened := strings.Cut(before, "<"+tag+">"); opened {
				before = inner
			}
			var lines []string
			for line := range strings.Lines(before) {
				lines = append(lines, unquote(line))
			}
			return boincxml.Unescape(strings.TrimSuffix(strings.TrimSpace(strings.Join(lines, " ")), "]]>"))
		}
		e := entry{fields{stamp: value("time"), project: value("project"), text: value("body")}, number}
		e.number += strings.Count(record[:max(strings.Index(record, "<body>"), 0)], "\n")
		if e.tidy(); e.text != "" {
			found = append(found, e)
		}
		number += strings.Count(record, "\n")
	}
	return found
}

// findProjects serves logs whose tabs a forum has turned into spaces. Names are
// learnt from what stands before the client's phrases.
func findProjects(events []entry) {
	const mostNames = 100
	var names []string
	named := func(text string) int {
		return slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(text, name) })
	}
	for _, e := range events {
		if e.loose && len(names) < mostNames && named(e.text) < 0 {
			if name := nameBefore(e.text); name != "" {
				names = append(names, name)
			}
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for i := range events {
		if e := &events[i]; e.loose {
			if at := named(e.text); at >= 0 {
				e.project, e.text = strings.TrimSpace(names[at]), strings.TrimSpace(e.text[len(names[at]):])
			}
		}
	}
}

// nameBefore returns the words before a phrase, with the space after them, or "".
func nameBefore(text string) string {
	const longestName = 60
	if kind, _ := lookUp(text); kind > Harmless || strings.HasPrefix(text, "[") {
		return ""
	}
	for at := 1; at < min(len(text), longestName) && !strings.HasSuffix(text[:at], ": "); at++ {
		if text[at-1] != ' ' {
			continue
		}
		flag, event := cutFlag(text[at:])
		if kind, _ := lookUp(event); kind > Harmless && kind != Fault && kind != AttachFailed || flagName.MatchString(flag) || strings.HasPrefix(event, "URL http") {
			return text[:at]
		}
	}
	return ""
}

// Package eventlog reads the stock client's event log, as the client writes it
// and as people paste it, and finds the exchanges, tasks and cards in it.
package eventlog

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// MaxBytes is the largest log to read. The client starts a new one at 2 MB.
const MaxBytes = 64 * textfile.MB

// Line is one event.
type Line struct {
	Number  int       // in the text, from 1
	Time    time.Time // zero when it cannot be told
	Project string    // name or URL; empty for the client's own events
	Text    string
}

// Log is an event log.
type Log struct {
	// Where dates such as 01/02/2024 leave open which number is the month, the
	// order that makes the log shortest is taken: intervals hold, but dates may not.
	Lines []Line
}

// Parse reads a log whose clock is that of zone. Any text is a log: a line of
// no known layout is an event without time or project.
func Parse(text string, zone *time.Location) *Log {
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	// No event is shorter than this, as a rule, which bounds the room taken for a text of blank lines.
	const shortLine = 32
	n := min(strings.Count(text, "\n")+1, len(text)/shortLine)
	log, stamps := &Log{make([]Line, 0, n)}, make([]string, 0, n)
	var loose []int
	number := 0
	for raw := range strings.Lines(text) {
		number++
		f := split(unquote(raw))
		if f.text == "" {
			continue
		}
		if f.loose {
			loose = append(loose, len(log.Lines))
		}
		if f.project = strings.TrimSpace(f.project); f.project == "---" {
			f.project = ""
		}
		stamps = append(stamps, f.stamp)
		log.Lines = append(log.Lines, Line{Number: number, Project: f.project, Text: strings.TrimSpace(f.text)})
	}
	log.setTimes(stamps, zone)
	log.findProjects(loose)
	return log
}

var colourCode = regexp.MustCompile("\x1b\\[[0-9;]*m")

// unquote removes what terminals, forums and mail put around a pasted line.
func unquote(line string) string {
	if strings.Contains(line, "\x1b") {
		line = colourCode.ReplaceAllString(line, "")
	}
	line = strings.ReplaceAll(strings.ReplaceAll(line, "\u00a0", " "), "\u202f", " ")
	line = strings.TrimSpace(strings.TrimLeft(line, "> \t"))
	for _, tag := range [...][2]string{{"[code]", "[/code]"}, {"[pre]", "[/pre]"}, {"[quote]", "[/quote]"}} {
		line = strings.TrimSuffix(strings.TrimPrefix(line, tag[0]), tag[1])
	}
	return line
}

type fields struct {
	stamp, project, text string
	// loose is set when nothing marks where a project's name would end.
	loose bool
}

const (
	clockPattern = `\d{1,2}[:.]\d\d(?:[:.]\d\d(?:[.,]\d+)?)?`
	// unixPattern is a time in Unix seconds.
	unixPattern = `^\s*\d{10}(?:\.\d+)?`
	// looseStamp has nothing after it to say where it ends, so a zone must look unlike a project's name.
	looseStamp = `^((?:\pL{2,9}[.,]? +){0,2}(?:\d{1,4}[-/. ]+(?:\d{1,2}|\pL{3,9})[-/., ]+\d{1,4}[.,T ]+|\d{1,2},? +(?:\d{4},? +)?)?` +
		clockPattern + `(?: ?[AaPp]\.?[Mm]\b\.?)?(?:Z| ?[-+]\d\d:?\d\d| (?:UTC|[A-Z]{2,3}T))?(?: \d{4}\b)?|` + unixPattern + `)`
)

var (
	journalPrefix = regexp.MustCompile(`^(.{8,40}?) \S+ [\w.-]*boinc[\w.-]*(?:\[\d+\])?: +`)
	boinccmdLine  = regexp.MustCompile(`^\d+: (.+?) \([a-z ]+\) \[(.*?)\] ?(.*)`)
	stampThenText = regexp.MustCompile(looseStamp + ` +(.*)`)
	clock         = regexp.MustCompile(clockPattern + `|\d+[时時]|` + unixPattern + `\s*$`)
	// Debugging flags look like a project in brackets.
	flagName = regexp.MustCompile(`^(?:[a-z]+(?:_[a-z]+)+|task|error|wfd|coproc|debt|dcf|http|prio|slot|trickle|state|checkpoint)$`)
)

func split(line string) fields {
	// The client's own layout, which is nearly all of a long log.
	if len(line) > 22 && line[2] == '-' && line[6] == '-' && line[17] == ':' && line[20:22] == " [" {
		if project, text, ok := strings.Cut(line[22:], "] "); ok {
			return fields{stamp: line[:20], project: project, text: text}
		}
	}
	if m := journalPrefix.FindStringSubmatch(line); m != nil && isStamp(m[1]) {
		f := split(line[len(m[0]):])
		if f.stamp == "" {
			f.stamp = m[1]
		}
		return f
	}
	if m := boinccmdLine.FindStringSubmatch(line); m != nil {
		return fields{stamp: m[1], project: m[2], text: m[3]}
	}
	for _, delimiter := range [...]string{"|", "\t"} {
		if f, ok := splitColumns(line, delimiter); ok {
			return f
		}
	}
	if before, rest, ok := strings.Cut(line, "["); ok && (before == "" || endsAsStamp(before)) {
		if project, text, ok := strings.Cut(rest, "]"); ok && !flagName.MatchString(project) {
			return fields{stamp: before, project: project, text: text}
		}
	}
	if m := stampThenText.FindStringSubmatch(line); m != nil {
		return fields{stamp: m[1], text: m[2], loose: true}
	}
	return fields{text: line, loose: true}
}

// splitColumns reads the Manager's copy, and that of BoincTasks.
func splitColumns(line, delimiter string) (fields, bool) {
	switch c := strings.SplitN(line, delimiter, 4); {
	case len(c) >= 3 && (isStamp(c[0]) || c[0] == ""):
		return fields{stamp: c[0], project: c[1], text: strings.Join(c[2:], delimiter)}, true
	case len(c) == 4 && isStamp(c[2]):
		return fields{stamp: c[2], project: c[1], text: c[3]}, true
	case len(c) == 3 && isStamp(c[1]):
		return fields{stamp: c[1], project: c[0], text: c[2]}, true
	case len(c) == 2 && isStamp(c[0]):
		return fields{stamp: c[0], text: c[1], loose: true}, true
	case len(c) == 2 && len(c[0]) < maxStampBytes && !strings.Contains(c[0], "["):
		return fields{project: c[0], text: c[1]}, true
	}
	return fields{}, false
}

const maxStampBytes = 64

func isStamp(s string) bool {
	return len(s) < maxStampBytes && !strings.Contains(s, "[") && clock.MatchString(s)
}

var stampEnd = regexp.MustCompile(`\d[:.]\d\d(?:[.,]\d+)?(?: ?[AaPp]\.?[Mm]\.?)?(?: ?(?:Z|[A-Z]{2,5}|[-+][\d:]+|\d{4})){0,2} *$|秒 *$|` + unixPattern + ` *$`)

func endsAsStamp(s string) bool { return isStamp(s) && stampEnd.MatchString(s) }

var projectThenEvent = regexp.MustCompile(`^(.{1,60}?) +(?:\[\w+\] +)?(?:Sending scheduler request|Scheduler request |Requesting new tasks|Computation for task|URL http)`)

// findProjects serves logs whose tabs a forum has turned into spaces. Names are
// learnt from what stands before events that always belong to a project.
func (l *Log) findProjects(loose []int) {
	var names []string
	for _, i := range loose {
		m := projectThenEvent.FindStringSubmatch(l.Lines[i].Text)
		if m != nil && m[1][0] != '[' && !slices.Contains(names, m[1]) && len(names) < 100 {
			names = append(names, m[1])
		}
	}
	for _, i := range loose {
		line := &l.Lines[i]
		for _, name := range names {
			if rest, ok := strings.CutPrefix(line.Text, name+" "); ok {
				line.Project, line.Text = name, strings.TrimSpace(rest)
				break
			}
		}
	}
}

// event returns the text without the name of the log flag that caused it.
func (l Line) event() (text string, debugging bool) {
	if strings.HasPrefix(l.Text, "[") {
		if _, rest, ok := strings.Cut(l.Text, "] "); ok {
			return rest, true
		}
	}
	return l.Text, false
}

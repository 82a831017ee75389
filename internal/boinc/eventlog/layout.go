package eventlog

import (
	"regexp"
	"strings"
)

var colourCode = regexp.MustCompile("\x1b\\[[0-9;]*m")

// unquote removes what terminals, forums and mail put around a pasted line.
func unquote(line string) string {
	if strings.Contains(line, "\x1b") {
		line = colourCode.ReplaceAllString(line, "")
	}
	line = strings.ReplaceAll(strings.ReplaceAll(line, "\u00a0", " "), "\u202f", " ")
	if line = strings.TrimSpace(strings.TrimLeft(line, "> \t")); strings.HasPrefix(line, "```") {
		return ""
	}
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
	journalPrefix = regexp.MustCompile(`^(.{8,40}?) \S+ [\w.-]*boinc[\w.-]*(?:\[\d+\])?:(?: +|$)`)
	serviceName   = regexp.MustCompile(`^[A-Za-z][\w.-]* +$`)
	containerName = regexp.MustCompile(`boinc|[-_]\d+ +$`)
	dockerTime    = regexp.MustCompile(`^(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+][\d:]+))(?: +(?:std(?:out|err) F )?|$)`)
	ownStamp      = regexp.MustCompile(`^(?:\S+T\S+ +)?\d\d-\pL+-\d{4} [\d:]{8} [^|]`)
	clockAlone    = regexp.MustCompile(`^\s*` + clockPattern + `(?: ?[AaPp][Mm])?\s*$`)
	boinccmdLine  = regexp.MustCompile(`^\d+: (.+?) \([a-z ]+\) \[(.*?)\] ?(.*)`)
	numberedLine  = regexp.MustCompile(`^\d+ +(?:(\S.{0,59}?) +)??(\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4} +\d{1,2}[:.]\d\d[:.]\d\d(?: ?[AaPp][Mm])?)(?: +(.*)|$)`)
	stampThenText = regexp.MustCompile(looseStamp + `(?: +(.*)|$)`)
	clock         = regexp.MustCompile(clockPattern + `|\d+[时時시]|` + unixPattern + `\s*$`)
	// Debugging flags look like a project in brackets.
	flagName = regexp.MustCompile(`^(?:[a-z]+(?:_[a-z]+)+|task|error|wfd|coproc|debt|dcf|http|prio|slot|trickle|state|checkpoint)$`)
)

// splitOwn reads the client's own layout, which is nearly all of a long log.
func splitOwn(line string) (fields, bool) {
	if len(line) > 22 && line[2] == '-' && line[6] == '-' && line[17] == ':' && line[20:22] == " [" {
		if project, text, ok := strings.Cut(line[22:], "] "); ok {
			return fields{stamp: line[:20], project: project, text: text}, true
		}
	}
	return fields{}, false
}

func split(line string) fields {
	if f, ok := splitOwn(line); ok {
		return f
	}
	if stamp, rest, ok := cutCarrier(line); ok {
		f := splitEvent(rest)
		if f.stamp == "" {
			f.stamp = stamp
		}
		return f
	}
	return splitEvent(line)
}

// cutCarrier takes off what the journal, Docker or Compose puts before a program's output.
func cutCarrier(line string) (stamp, rest string, ok bool) {
	if at := strings.Index(line[:min(len(line), 2*maxStampBytes)], "boinc"); at > 0 && strings.Contains(line[at:], ":") {
		if m := journalPrefix.FindStringSubmatch(line); m != nil && isStamp(m[1]) {
			return m[1], line[len(m[0]):], true
		}
	}
	// Some tools put a project's name and a bar first too, but not before the client's own layout.
	if name, after, found := strings.Cut(line, "|"); found && !strings.Contains(strings.TrimSpace(name), " ") && serviceName.MatchString(name) {
		if after = strings.TrimSpace(after); containerName.MatchString(name) || ownStamp.MatchString(after) {
			line, ok = after, true
		}
	}
	if len(line) > 20 && line[10] == 'T' {
		if m := dockerTime.FindStringSubmatch(line); m != nil && (ok || splitEvent(line[len(m[0]):]).stamp != "") {
			return m[1], line[len(m[0]):], true
		}
	}
	return "", line, ok
}

func splitEvent(line string) fields {
	if f, ok := splitOwn(line); ok {
		return f
	}
	if strings.Contains(line, ") [") {
		if m := boinccmdLine.FindStringSubmatch(line); m != nil {
			return fields{stamp: m[1], project: m[2], text: m[3]}
		}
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
	// BoincTasks, once a forum has turned its tabs into spaces.
	if number, _, _ := strings.Cut(line, " "); atoi(number) > 0 {
		if m := numberedLine.FindStringSubmatch(line); m != nil {
			return fields{stamp: m[2], project: m[1], text: m[3]}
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

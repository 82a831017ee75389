package eventlog

import (
	"strings"
	"sync"

	"github.com/fetchagent/fetchagent/internal/boinc/locale"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// pattern is a phrase, cut at its wildcards. Between parts[i] and parts[i+1] stands wild[i].
type pattern struct {
	kind  Kind
	parts []string
	wild  []byte
}

// byInitial holds the patterns by their first letter, in lower case.
var byInitial = sync.OnceValue(func() (index *[256][]pattern) {
	index = new([256][]pattern)
	for _, row := range phrases {
		for _, text := range row.patterns {
			p := pattern{kind: row.kind}
			for at := strings.IndexAny(text, "*?"); at >= 0; at = strings.IndexAny(text, "*?") {
				p.parts, p.wild, text = append(p.parts, text[:at]), append(p.wild, text[at]), text[at+1:]
			}
			p.parts = append(p.parts, text)
			initial := p.parts[0][0] | 0x20
			index[initial] = append(index[initial], p)
		}
	}
	return index
})

// mayMatch rules out most patterns by one letter.
func (p *pattern) mayMatch(text string) bool {
	last := len(p.parts[0]) - 1
	return len(text) > last && text[last]|0x20 == p.parts[0][last]|0x20
}

func (p *pattern) match(text string) (args [3]string, ok bool) {
	head := p.parts[0]
	if !strings.EqualFold(text[:len(head)], head) {
		return args, false
	}
	rest, n := text[len(head):], 0
	for i, part := range p.parts[1:] {
		arg := rest
		if part != "" {
			if arg, rest, ok = strings.Cut(rest, part); !ok {
				return args, false
			}
		}
		if p.wild[i] == '*' {
			args[n], n = strings.TrimSpace(arg), n+1
		}
	}
	return args, true
}

// lookUp finds a text among the client's phrases.
func lookUp(text string) (Kind, [3]string) {
	if text != "" {
		candidates := byInitial()[text[0]|0x20]
		for i := range candidates {
			if !candidates[i].mayMatch(text) {
				continue
			}
			if args, ok := candidates[i].match(text); ok {
				return candidates[i].kind, args
			}
		}
	}
	return Unknown, [3]string{}
}

// cutFlag takes off the name of the log flag that caused a message, or the mark of an error.
func cutFlag(text string) (flag, event string) {
	if strings.HasPrefix(text, "[") {
		if flag, event, ok := strings.Cut(text[1:], "] "); ok {
			return flag, strings.TrimSpace(event)
		}
	}
	return "", text
}

// Event returns the text without the name of the log flag that caused it.
func (l *Line) Event() string {
	_, event := cutFlag(l.Text)
	return event
}

// classify gives a line its kind. Own is set when its layout shows that it is the client's and no project's.
func (l *Log) classify(line *Line, own bool) {
	flag, text := cutFlag(line.Text)
	// Blogs and mail programs curl apostrophes.
	if line.Kind, line.Args = lookUp(strings.ReplaceAll(text, "’", "'")); line.Kind == Unknown || line.Kind == Routine && text[0] == '(' {
		l.classifyRest(line, flag, text, own)
	}
	switch {
	case line.Kind >= UploadFailed && line.Kind != UploadRefused:
		// The names of files and tasks have no spaces, and versions differ in what follows them.
		line.Args[0], _, _ = strings.Cut(line.Args[0], " ")
	case line.Kind == OptionOn:
		for words, tag := range options {
			if strings.EqualFold(text[:min(len(text), len(words))], words) {
				line.Args[0] = tag
			}
		}
	// An error that merely begins like something routine is still an error.
	case line.Kind == Routine && flag == "error":
		line.Kind = Fault
	}
}

// classifyRest is for messages that begin with no fixed words, translations, and the server's.
func (l *Log) classifyRest(line *Line, flag, text string, own bool) {
	if resource, figures, ok := strings.Cut(text, " work request: "); ok {
		seconds, instances, _ := strings.Cut(figures, "; ")
		line.Kind, line.Args = Demand, [3]string{resource, seconds, instances}
		return
	}
	if _, ok := Announced(text); ok {
		line.Kind = CardFound
		return
	}
	if strings.Contains(text, " specified in cc_config.xml; max") {
		line.Kind = ConfigRejected
		return
	}
	if flag != "" && flag != "error" || strings.Contains(text, " MIPS (") || strings.Contains(text, " concurrent jobs") {
		line.Kind = Routine
		return
	}
	found, known := l.foreign[text]
	if !known {
		found = l.translate(text)
		l.foreign[text] = found
	}
	// The client speaks of Docker and WSL too, and so do people.
	doubtful := found.unmarked && (own || flag != "" || line.Project == "" && l.statement(text).Topic == wire.TopicSoftware)
	if found.kind != Unknown && !doubtful {
		line.Kind, line.Args[0] = found.kind, found.said
	} else if flag == "error" {
		line.Kind = Fault
	}
}

// foreign is what a text that is not among the client's English phrases turned out to be.
type foreign struct {
	kind Kind
	said string
	// unmarked is set for a server's message that is known only by its wording.
	unmarked bool
}

// glossed gives the kinds of the client's own translated messages, by a part of their gloss.
var glossed = []struct {
	part string
	kind Kind
}{
	{"account manager", ManagerFailed}, {"cc_config.xml", ConfigRejected}, {"in app_info.xml", AppInfoRejected}, {"state file", Unwritable},
	{"need more memory", MemoryShort}, {"Master URL", URLFollowed}, {" URL", URLChanged}, {"A new version", Routine}, {"HTTP_PROXY", Fault}, {"for CUDA", Fault},
}

func (l *Log) translate(text string) foreign {
	if gloss := locale.Gloss(text); gloss != nil {
		if _, said, ok := strings.Cut(text, ":"); ok && gloss[0] == locale.FromServer {
			return foreign{kind: ServerSaid, said: strings.TrimSpace(said)}
		}
		for _, g := range glossed {
			if strings.Contains(gloss[0], g.part) {
				return foreign{kind: g.kind}
			}
		}
	}
	if l.statement(text).Topic != "" {
		return foreign{ServerSaid, text, true}
	}
	return foreign{}
}

// statement classifies each wording once: a long log has the same few again and again.
func (l *Log) statement(text string) wire.Statement {
	s, known := l.statements[text]
	if !known {
		s = wire.Classify(text)
		l.statements[text] = s
	}
	return s
}

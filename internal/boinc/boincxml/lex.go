package boincxml

import "strings"

const (
	cdataOpen  = "<![CDATA["
	cdataClose = "]]>"
)

type tagKind uint8

const (
	endOfInput tagKind = iota
	openTag
	closeTag
	emptyTag
)

type tag struct {
	kind       tagKind
	name       string
	start, end int
}

// nextTag skips text, comments and declarations. A "<" that starts no name is text.
// It fills t in place: a large state has half a million tags, and copying them is slow.
func (p *parser) nextTag(t *tag) {
	src := p.doc.Source
	for {
		i := strings.IndexByte(src[p.pos:], '<')
		if i < 0 {
			p.pos = len(src)
			*t = tag{kind: endOfInput, start: p.pos, end: p.pos}
			return
		}
		t.kind, t.start = openTag, p.pos+i
		pos := t.start + 1
		switch {
		case pos == len(src):
		case src[pos] == '/':
			t.kind = closeTag
			pos++
		case src[pos] == '!' && p.skipSection(t.start):
			continue
		}
		t.name = leadingName(src[pos:])
		if p.pos = pos + len(t.name); t.name != "" && p.finishTag(t) {
			return
		}
	}
}

// finishTag steps over a tag's attributes and its ">", and reports whether it has that.
func (p *parser) finishTag(t *tag) bool {
	src, pos := p.doc.Source, p.pos
	for pos < len(src) && src[pos] != '>' && src[pos] != '<' {
		pos++
	}
	if pos == len(src) || src[pos] == '<' {
		p.note(BrokenTag, t.name, t.start)
		p.pos = pos
		return false
	}
	if t.kind == openTag && src[pos-1] == '/' {
		t.kind = emptyTag
	}
	p.pos, t.end = pos+1, pos+1
	return true
}

// skipSection steps over a comment or CDATA section that begins at start.
func (p *parser) skipSection(start int) bool {
	rest := p.doc.Source[start:]
	var closer string
	switch {
	case strings.HasPrefix(rest, "<!--"):
		closer = "-->"
	case strings.HasPrefix(rest, cdataOpen):
		closer = cdataClose
	default:
		return false
	}
	const opener = len("<!--") // whose dashes do not close it
	if i := strings.Index(rest[opener:], closer); i >= 0 {
		p.pos = start + opener + i + len(closer)
	} else {
		p.note(UnclosedComment, "", start)
		p.pos = len(p.doc.Source)
	}
	return true
}

func startsName(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_' }

var inName = func() (set [256]bool) {
	for c := range byte(128) {
		set[c] = startsName(c) || c >= '0' && c <= '9' || c == '-' || c == '.' || c == ':'
	}
	return set
}()

func leadingName(s string) string {
	if s == "" || !startsName(s[0]) {
		return ""
	}
	end := 1
	for end < len(s) && inName[s[end]] {
		end++
	}
	return s[:end]
}

// opaque reports whether BOINC writes the element's content unescaped, so
// that nothing in it but its own closing tag is markup.
func opaque(name string) bool {
	switch name {
	case "message", "stderr_out", "command_line", "user_name", "team_name":
		return true
	}
	return false
}

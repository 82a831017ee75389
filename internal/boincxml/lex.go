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
func (p *parser) nextTag() tag {
	src := p.doc.Source
	for {
		i := strings.IndexByte(src[p.pos:], '<')
		if i < 0 {
			p.pos = len(src)
			return tag{kind: endOfInput, start: p.pos, end: p.pos}
		}
		t := tag{kind: openTag, start: p.pos + i}
		p.pos = t.start + 1
		if p.skipSection(t.start) {
			continue
		}
		if p.pos < len(src) && src[p.pos] == '/' {
			t.kind = closeTag
			p.pos++
		}
		if t.name = p.name(); t.name == "" {
			continue
		}
		for p.pos < len(src) && src[p.pos] != '>' && src[p.pos] != '<' {
			p.pos++
		}
		if p.pos == len(src) || src[p.pos] == '<' {
			p.note(BrokenTag, t.name, t.start)
			continue
		}
		if t.kind == openTag && src[p.pos-1] == '/' {
			t.kind = emptyTag
		}
		p.pos++
		t.end = p.pos
		return t
	}
}

// skipSection steps over a comment or CDATA section that begins at start.
func (p *parser) skipSection(start int) bool {
	rest := p.doc.Source[start:]
	var closer string
	switch {
	case len(rest) < 2 || rest[1] != '!':
		return false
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

func (p *parser) name() string {
	src, start := p.doc.Source, p.pos
	end := start
	for ; end < len(src); end++ {
		c := src[end]
		letter := c|0x20 >= 'a' && c|0x20 <= 'z' || c == '_'
		if !letter && (end == start || (c < '0' || c > '9') && c != '-' && c != '.' && c != ':') {
			break
		}
	}
	p.pos = end
	return src[start:end]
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

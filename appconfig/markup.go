package appconfig

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// The passes in this file mend markup, whatever its tags mean.

var (
	comments     = regexp.MustCompile(`(?s)<!--.*?-->`)
	declaration  = regexp.MustCompile(`<\?xml[^<>]*>`)
	straightener = strings.NewReplacer("“", `"`, "”", `"`, "„", `"`, "‘", "'", "’", "'")
	// A tag that lacks a bracket, or has a blank or a backslash in the wrong place.
	brokenTag = regexp.MustCompile(`<[ \t]*([/\\]?)[ \t]*([A-Za-z_]\w*)[ \t]*(>|<|\r?\n|\z)`)
	// What people take for a comment: <!- -->, <!-- ->, <-- -->, !<-- ->.
	brokenComment = regexp.MustCompile(`!?<!?[-–—]+[^<>]*(?:>\??)?`)
)

// masked returns the current text with its comments blanked, byte for byte.
func (c *checker) masked() string {
	return comments.ReplaceAllStringFunc(c.doc.Source, func(m string) string { return strings.Repeat(" ", len(m)) })
}

func (c *checker) checkCharacters() {
	text := c.masked()
	c.checkBlanks(text)
	if at := declaration.FindStringIndex(text); at != nil {
		if typed := text[at[0]:at[1]]; straightener.Replace(typed) != typed {
			want := straightener.Replace(typed)
			c.report(at[0], Finding{Code: CurlyQuotes, Found: typed, Want: want}, boincxml.Splice{Start: at[0], End: at[1], Text: want})
		}
	}
}

// checkBlanks finds the blanks and invisible characters that come with text
// copied from a web page. All of them make one finding.
func (c *checker) checkBlanks(text string) {
	var repair []boincxml.Splice
	var first rune
	for i, r := range text {
		size := utf8.RuneLen(r)
		if r == utf8.RuneError && text[i] == 0xA0 && (i == 0 || strings.IndexByte(asciiBlanks+">\xa0", text[i-1]) >= 0) {
			r, size = 0xA0, 1 // saved as Latin-1
		}
		switch {
		case r > unicode.MaxASCII && unicode.IsSpace(r):
			repair = append(repair, boincxml.Splice{Start: i, End: i + size, Text: " "})
		case r == 0 || r > unicode.MaxASCII && unicode.Is(unicode.Cf, r):
			repair = append(repair, boincxml.Splice{Start: i, End: i + size})
		}
		if len(repair) == 1 && repair[0].Start == i {
			first = r
		}
	}
	if len(repair) > 0 {
		c.report(repair[0].Start, Finding{Code: OddBlank, Found: fmt.Sprintf("%U", first)}, repair...)
	}
}

func (c *checker) checkBrackets() {
	text := c.masked()
	for _, at := range brokenComment.FindAllStringIndex(text, -1) {
		typed := text[at[0]:at[1]]
		if !strings.HasSuffix(strings.TrimSuffix(typed, "?"), ">") {
			// Whether the tags that follow were meant to be inside it cannot be told.
			c.report(at[0], Finding{Code: UnclosedComment, Severity: finding.Error})
			return
		}
		want := "<!-- " + strings.ReplaceAll(strings.Trim(typed, "!<>?-–— \t"), "--", "- -") + " -->"
		c.report(at[0], Finding{Code: BrokenTag, Found: typed, Want: want}, boincxml.Splice{Start: at[0], End: at[1], Text: want})
	}
	for at := 0; ; {
		m := brokenTag.FindStringSubmatchIndex(text[at:])
		if m == nil {
			return
		}
		rest := text[at:]
		name, end := rest[m[4]:m[5]], m[5]
		if rest[m[6]:m[7]] == ">" {
			end = m[7]
		}
		want := "<" + strings.Repeat("/", m[3]-m[2]) + name + ">"
		if typed := rest[m[0]:end]; typed != want && strings.TrimRight(typed, " \t>")+">" != want || !strings.HasSuffix(typed, ">") {
			c.report(at+m[0], Finding{Code: BrokenTag, Tag: name, Found: typed, Want: want}, boincxml.Splice{Start: at + m[0], End: at + end, Text: want})
		}
		at += end
	}
}

// checkRoot finds a root that is misspelt, missing or there twice.
func (c *checker) checkRoot() {
	name, newline := c.schema.name, c.doc.Newline()
	if c.hasRoot() {
		return
	}
	var first *boincxml.Element
	for e := range c.doc.Root.Children() {
		if schemas[Kind(e.Name)] != nil {
			c.report(e.Start, Finding{Code: MissingRoot, Severity: finding.Error, Tag: name, Found: e.Name, Discards: true})
			return
		}
		if nearest(e.Name, []string{name}) != "" {
			c.report(e.Start, Finding{Code: MisspeltTag, Tag: e.Name, Want: name}, e.Rename(name)...)
			return
		}
		if first == nil && c.schema.pathTo(e.Name) != nil {
			first = e
		}
	}
	switch end := len(c.doc.Source); {
	case first != nil:
		repair := []boincxml.Splice{{Start: first.Start, End: first.Start, Text: "<" + name + ">" + newline}}
		if !strings.Contains(c.masked(), "</"+name+">") {
			repair = append(repair, boincxml.Splice{Start: end, End: end, Text: "</" + name + ">" + newline})
		}
		c.report(first.Start, Finding{Code: MissingRoot, Tag: name}, repair...)
	case c.original == "":
	case strings.TrimSpace(declaration.ReplaceAllString(c.masked(), "")) == "": // nothing to lose
		c.report(0, Finding{Code: MissingRoot, Tag: name}, boincxml.Splice{Start: end, End: end, Text: "<" + name + ">" + newline + "</" + name + ">" + newline})
	default:
		c.report(0, Finding{Code: MissingRoot, Severity: finding.Error, Tag: name, Discards: true})
	}
}

// hasRoot also sees one that a fault before it hides from the tree.
func (c *checker) hasRoot() bool {
	return c.root() != nil || strings.Contains(c.masked(), "<"+c.schema.name+">")
}

var anyTag = regexp.MustCompile(`<(/?)([A-Za-z_][\w.:-]*)[^<>]*>`)

// nesting follows the tags with the schema in hand, which tells where a block
// that is never closed must have been meant to end.
type nesting struct {
	*checker
	text string
	open []openTag
	done int // the end of the last tag met
}

type openTag struct {
	name       string
	tag        *tag // nil when unknown
	start, end int
}

func (c *checker) checkNesting() {
	if !c.hasRoot() {
		return // it is something else, which our schema would only mangle
	}
	n := nesting{checker: c, text: c.masked()}
	n.text, _, _ = strings.Cut(n.text, "<!--")
	tags := anyTag.FindAllStringSubmatchIndex(n.text, -1)
	closers := map[string]int{} // those still to come
	for _, m := range tags {
		closers[n.text[m[4]:m[5]]] += m[3] - m[2]
	}
	for _, m := range tags {
		t := openTag{name: n.text[m[4]:m[5]], start: m[0], end: m[1]}
		switch {
		case m[3] > m[2]:
			closers[t.name]--
			n.closing(t)
		case n.text[t.end-2] != '/':
			n.opening(t, closers[t.name])
		default:
			n.endValue()
		}
		n.done = t.end
	}
	for len(n.open) > 0 {
		n.closeHere()
	}
}

func (n *nesting) top() *openTag { return &n.open[len(n.open)-1] }

// holdsValue reports whether the innermost open tag takes a value, not tags.
func (n *nesting) holdsValue() bool {
	if len(n.open) == 0 {
		return false
	}
	if t := n.top().tag; t != nil {
		return t.typ != block && t.typ != opaque
	}
	return false
}

func (n *nesting) endValue() {
	if n.holdsValue() {
		n.closeHere()
	}
}

func (n *nesting) opening(t openTag, closersLeft int) {
	if len(n.open) > 0 && n.mistypedCloser(t, closersLeft) {
		n.closeWith(t)
		return
	}
	n.endValue()
	// A tag that belongs further out ends the blocks around it, if their own closing tags are not to come.
	for len(n.open) > 1 && n.top().tag != nil && n.top().tag.children[t.name] == nil &&
		n.open[len(n.open)-2].tag != nil && n.open[len(n.open)-2].tag.children[t.name] != nil && !n.closedAhead(t.start) {
		n.closeHere()
	}
	if t.tag = n.schema.find(t.name); len(n.open) > 0 && n.top().tag != nil && n.top().tag.children[t.name] != nil {
		t.tag = n.top().tag.children[t.name]
	}
	n.open = append(n.open, t)
}

// closedAhead reports whether the innermost tag is closed before it is opened
// again. A near miss of its name counts as closing it.
func (n *nesting) closedAhead(from int) bool {
	const lookahead = 64 << 10
	name, rest := n.top().name, n.text[from:min(len(n.text), from+lookahead)]
	rest, _, _ = strings.Cut(rest, "<"+name+">")
	return strings.Contains(rest, "</"+name+">") || len(rest) == lookahead
}

// mistypedCloser recognises <a> or <za> typed for </a>.
func (n *nesting) mistypedCloser(t openTag, closersLeft int) bool {
	top := n.top()
	if t.name != top.name {
		return closersLeft == 0 && n.schema.find(t.name) == nil && nearest(t.name, []string{top.name}) != ""
	}
	// Otherwise it opens a second one, unless what follows belongs outside it.
	after := strings.TrimLeft(n.text[t.end:], asciiBlanks)
	if !strings.HasPrefix(after, "<") {
		return after == ""
	}
	next := anyTag.FindStringSubmatch(after)
	if next == nil || next[1] == "/" {
		return next == nil || next[2] != t.name
	}
	return top.tag != nil && top.tag.children[next[2]] == nil || top.tag == nil && closersLeft == 0
}

func (n *nesting) closing(t openTag) {
	for i, open := range slices.Backward(n.open) {
		if open.name == t.name {
			for len(n.open) > i+1 {
				n.closeHere()
			}
			n.open = n.open[:i]
			return
		}
	}
	if len(n.open) > 0 && (n.holdsValue() || !n.closedAhead(t.start)) {
		n.closeWith(t)
		return
	}
	n.report(t.start, Finding{Code: StrayClosingTag, Tag: t.name}, n.doc.Cut(t.start, t.end))
}

// closeWith takes t for the innermost tag's closing tag.
func (n *nesting) closeWith(t openTag) {
	top := *n.top()
	n.open = n.open[:len(n.open)-1]
	want := "</" + top.name + ">"
	n.report(t.start, Finding{Code: UnclosedTag, Tag: top.name, Found: n.text[t.start:t.end], Want: want},
		boincxml.Splice{Start: t.start, End: t.end, Text: want})
}

// closeHere supplies the innermost tag's closing tag, after what it holds.
func (n *nesting) closeHere() {
	top := *n.top()
	n.open = n.open[:len(n.open)-1]
	f := Finding{Code: UnclosedTag, Tag: top.name, Want: "</" + top.name + ">"}
	content, _, _ := strings.Cut(n.text[n.done:], "<")
	at := n.done + len(strings.TrimRight(content, asciiBlanks))
	repair := boincxml.Splice{Start: at, End: at, Text: f.Want}
	switch {
	case n.done != top.end:
		line := n.text[strings.LastIndexByte(n.text[:top.start], '\n')+1 : top.start]
		repair.Text = n.doc.Newline() + line[:len(line)-len(strings.TrimLeft(line, " \t"))] + f.Want
	case at == top.end && top.tag != nil && top.tag.typ == flag:
		repair.Text = "1" + f.Want
	}
	if len(strings.TrimSpace(n.text[n.done:])) == len(strings.TrimSpace(content)) && n.done == top.end {
		f.Severity = finding.Error // the file ends here, so the value itself may be cut short
	}
	n.report(top.start, f, repair)
}

// checkStrayText finds text between tags, and makes a comment of it.
func (c *checker) checkStrayText() {
	if c.root() == nil {
		return
	}
	text := c.masked()
	text, _, _ = strings.Cut(text, "<!--")
	if at := declaration.FindStringIndex(text); at != nil {
		text = text[:at[0]] + strings.Repeat(" ", at[1]-at[0]) + text[at[1]:]
	}
	gap := func(start, end int) {
		start, end = min(start, len(text)), min(end, len(text))
		typed := strings.Trim(text[start:end], asciiBlanks)
		if typed == "" {
			return
		}
		start += strings.Index(text[start:end], typed)
		comment := "<!-- " + strings.NewReplacer("--", "- -", "<", "&lt;").Replace(c.doc.Source[start:start+len(typed)]) + " -->"
		c.report(start, Finding{Code: StrayText, Found: typed}, boincxml.Splice{Start: start, End: start + len(typed), Text: comment})
	}
	between := func(e *boincxml.Element, _ *tag) {
		at := e.InnerStart
		for child := range e.Children() {
			gap(at, child.Start)
			at = child.End
		}
		gap(at, e.InnerEnd)
	}
	between(c.doc.Root, nil)
	c.walk(between)
}

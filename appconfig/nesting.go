package appconfig

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

var (
	unclosedTag = define("config-unclosed-tag", finding.Warning,
		"A closing tag is missing or mistyped. Repaired")
	strayClosingTag = define("config-stray-closing-tag", finding.Warning,
		"It closes nothing. Repaired")
)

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
	n.report(t.start, strayClosingTag.fault(t.name, "</"+t.name+"> closes nothing.", "Remove it, or add the opening tag."), n.doc.Cut(t.start, t.end))
}

// closeWith takes t for the innermost tag's closing tag.
func (n *nesting) closeWith(t openTag) {
	top := *n.top()
	n.open = n.open[:len(n.open)-1]
	want := "</" + top.name + ">"
	n.report(t.start, unclosedTag.fault(top.name, fmt.Sprintf("%s stands where %s should close <%s>.", n.text[t.start:t.end], want, top.name), "").meaning(want),
		boincxml.Splice{Start: t.start, End: t.end, Text: want})
}

// closeHere supplies the innermost tag's closing tag, after what it holds.
func (n *nesting) closeHere() {
	top := *n.top()
	n.open = n.open[:len(n.open)-1]
	want := "</" + top.name + ">"
	f := unclosedTag.fault(top.name, "<"+top.name+"> is never closed.", "Add "+want+".").meaning(want)
	content, _, _ := strings.Cut(n.text[n.done:], "<")
	at := n.done + len(strings.TrimRight(content, asciiBlanks))
	repair := boincxml.Splice{Start: at, End: at, Text: want}
	switch {
	case n.done != top.end:
		line := n.text[strings.LastIndexByte(n.text[:top.start], '\n')+1 : top.start]
		repair.Text = n.doc.Newline() + line[:len(line)-len(strings.TrimLeft(line, " \t"))] + want
	case at == top.end && top.tag != nil && top.tag.typ == flag:
		repair.Text = "1" + want
	}
	if len(strings.TrimSpace(n.text[n.done:])) == len(strings.TrimSpace(content)) && n.done == top.end {
		f.Severity = finding.Error // the file ends here, so the value itself may be cut short
	}
	n.report(top.start, f, repair)
}

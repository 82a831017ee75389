// Package boincxml reads and writes BOINC's dialect of XML.
//
// The dialect is not XML: servers send bare ampersands and unescaped messages,
// and people leave tags unclosed. The reader therefore never rejects markup.
// It repairs what it can, lists each repair as a [Problem], and keeps byte
// offsets so that a file can be edited in place. It fails only when the root
// is missing or a limit is passed.
package boincxml

import (
	"html"
	"iter"
	"regexp"
	"strings"
)

// Element is one tag with its content. Its methods accept a nil receiver, so
// lookups chain: root.Child("options").Child("ncpus").Text().
type Element struct {
	Name string
	// Byte offsets into the source: the element is [Start, End) and its
	// content [InnerStart, InnerEnd).
	Start, InnerStart, InnerEnd, End int
	Parent                           *Element

	first, last, next *Element
	doc               *Document
	stray             *strayClose
}

// Children yields the direct children in order.
func (e *Element) Children() iter.Seq[*Element] {
	return func(yield func(*Element) bool) {
		if e == nil {
			return
		}
		for c := e.first; c != nil; c = c.next {
			if !yield(c) {
				return
			}
		}
	}
}

// All yields the direct children that have the given name.
func (e *Element) All(name string) iter.Seq[*Element] {
	return func(yield func(*Element) bool) {
		for c := range e.Children() {
			if c.Name == name && !yield(c) {
				return
			}
		}
	}
}

// Child returns the last direct child of that name, as BOINC lets the last of
// a repeated element win, or nil.
func (e *Element) Child(name string) *Element {
	var found *Element
	for c := range e.All(name) {
		found = c
	}
	return found
}

// SelfClosed reports whether the element is written <name/>.
func (e *Element) SelfClosed() bool {
	return e != nil && e.InnerStart >= 2 && e.doc.Source[e.InnerStart-2:e.InnerStart] == "/>"
}

// Raw returns the content exactly as written.
func (e *Element) Raw() string {
	if e == nil {
		return ""
	}
	return e.doc.Source[e.InnerStart:e.InnerEnd]
}

// Only entities that end in a semicolon are decoded: "&copy=1" in a URL is not one.
var markup = regexp.MustCompile(`(?s)<!--.*?-->|<!\[CDATA\[.*?\]\]>|&(?:amp|lt|gt|quot|apos|#\d{1,7}|#[xX][[:xdigit:]]{1,6});`)

// Text returns the content trimmed, with comments dropped and entities and
// CDATA sections decoded.
func (e *Element) Text() string { return Unescape(e.Raw()) }

// Unescape does to a piece of content what [Element.Text] does.
func Unescape(s string) string {
	if strings.IndexByte(s, '&') >= 0 || strings.IndexByte(s, '<') >= 0 {
		s = markup.ReplaceAllStringFunc(s, func(m string) string {
			switch {
			case m[0] == '&':
				return html.UnescapeString(m)
			case m[2] == '[':
				return m[len(cdataOpen) : len(m)-len(cdataClose)]
			}
			return ""
		})
	}
	return strings.TrimSpace(s)
}

var attribute = regexp.MustCompile(`\s([\w:-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))`)

// Attr returns the value of an attribute, or "".
func (e *Element) Attr(name string) string {
	if e == nil {
		return ""
	}
	for _, m := range attribute.FindAllStringSubmatch(e.doc.Source[e.Start:e.InnerStart], -1) {
		if m[1] == name {
			return Unescape(m[2] + m[3] + m[4])
		}
	}
	return ""
}

// Line returns the line, from 1, on which the element starts.
func (e *Element) Line() int { return e.doc.Line(e.Start) }

func (e *Element) adopt(c *Element) {
	c.Parent, c.next = e, nil
	if e.first == nil {
		e.first = c
	} else {
		e.last.next = c
	}
	e.last = c
}

package boincxml

import (
	"cmp"
	"slices"
	"strings"
)

// Splice replaces the bytes [Start, End) of a source with Text.
type Splice struct {
	Start, End int
	Text       string
}

func ordered(splices []Splice) []Splice {
	return slices.SortedStableFunc(slices.Values(splices), func(a, b Splice) int {
		return cmp.Or(a.Start-b.Start, a.End-b.End)
	})
}

// Apply makes the splices and leaves every other byte alone. Of two that
// overlap, the later in the source is dropped.
func Apply(src string, splices ...Splice) string {
	var out strings.Builder
	done := 0
	for _, s := range ordered(splices) {
		if s.Start >= done {
			out.WriteString(src[done:s.Start])
			out.WriteString(s.Text)
			done = s.End
		}
	}
	return out.String() + src[done:]
}

// Origin maps an offset in the result of [Apply] back to the source. Inserted
// text maps to where it was inserted.
func Origin(offset int, splices []Splice) int {
	done := 0
	for _, s := range ordered(splices) {
		if s.Start < done {
			continue
		}
		if offset < s.Start {
			break
		}
		if offset < s.Start+len(s.Text) {
			return s.Start
		}
		offset += s.End - s.Start - len(s.Text)
		done = s.End
	}
	return offset
}

// Newline returns the line end that the document uses.
func (d *Document) Newline() string {
	if strings.Contains(d.Source, "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// Outer returns the element as written, with its tags.
func (e *Element) Outer() string { return e.doc.Source[e.Start:e.End] }

// Indent returns the blanks before the element, and whether nothing else
// precedes it on its line.
func (e *Element) Indent() (blanks string, first bool) { return e.doc.indentAt(e.Start) }

func (d *Document) indentAt(offset int) (blanks string, first bool) {
	before := strings.TrimRight(d.Source[:offset], " \t")
	return d.Source[len(before):offset], before == "" || before[len(before)-1] == '\n'
}

// SetText replaces the element's value, and keeps the blanks and comments around it.
func (e *Element) SetText(text string) Splice {
	if e.SelfClosed() {
		return Splice{e.Start, e.End, "<" + e.Name + ">" + Escape(text) + "</" + e.Name + ">"}
	}
	// Comments are masked, so that an old value inside one is not taken for the value.
	masked := markup.ReplaceAllStringFunc(e.Raw(), func(m string) string {
		if strings.HasPrefix(m, "<!--") {
			return strings.Repeat(" ", len(m))
		}
		return m
	})
	end := len(strings.TrimRight(masked, " \t\r\n"))
	start := end - len(strings.TrimLeft(masked[:end], " \t\r\n"))
	return Splice{e.InnerStart + start, e.InnerStart + end, Escape(text)}
}

// Rename changes the name in the element's tags.
func (e *Element) Rename(name string) []Splice {
	splices := []Splice{{e.Start + 1, e.Start + 1 + len(e.Name), name}}
	if e.End > e.InnerEnd {
		splices = append(splices, Splice{e.InnerEnd, e.End, "</" + name + ">"})
	}
	return splices
}

// Remove deletes the element, and its line if nothing else is on it.
func (e *Element) Remove() Splice { return e.doc.Cut(e.Start, e.End) }

// Cut deletes [start, end), and its line if nothing else is on it.
func (d *Document) Cut(start, end int) Splice {
	blanks, first := d.indentAt(start)
	if rest := strings.TrimLeft(d.Source[end:], " \t\r"); first && strings.HasPrefix(rest, "\n") {
		return Splice{Start: start - len(blanks), End: len(d.Source) - len(rest) + 1}
	}
	return Splice{Start: start, End: end}
}

// Append adds lines of markup as the element's last children, with the
// document's indentation and line ends. A leading tab in a line is one level.
func (e *Element) Append(lines ...string) Splice {
	own, _ := e.Indent()
	step, newline := e.doc.step(), e.doc.Newline()
	indent := own + step
	if e.last != nil {
		if blanks, first := e.last.Indent(); first {
			indent = blanks
		}
	}
	var text strings.Builder
	for _, line := range lines {
		bare := strings.TrimLeft(line, "\t")
		text.WriteString(indent + strings.Repeat(step, len(line)-len(bare)) + bare + newline)
	}
	if e.SelfClosed() {
		return Splice{e.Start, e.End, "<" + e.Name + ">" + newline + text.String() + own + "</" + e.Name + ">"}
	}
	if blanks, first := e.doc.indentAt(e.InnerEnd); first {
		return Splice{e.InnerEnd - len(blanks), e.InnerEnd - len(blanks), text.String()}
	}
	return Splice{e.InnerEnd, e.InnerEnd, newline + text.String() + own}
}

// step returns one level of the document's indentation.
func (d *Document) step() string {
	for e := d.Root; e != nil && e.first != nil; e = e.first {
		outer, _ := e.Indent()
		if inner, first := e.first.Indent(); first && len(inner) > len(outer) {
			return inner[len(outer):]
		}
	}
	return "   "
}

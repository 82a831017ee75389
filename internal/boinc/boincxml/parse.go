package boincxml

import (
	"errors"
	"fmt"
	"strings"
)

// Limits, far above real use: a scheduler reply nests 5 deep and holds about
// 30 elements a task.
const (
	MaxDepth    = 200
	MaxElements = 2_000_000 // held at once; [Stream] holds one child of the root
	maxProblems = 100
)

// The only ways in which reading fails.
var (
	ErrNoRoot  = errors.New("root element not found")
	ErrTooDeep = fmt.Errorf("elements are nested more than %d deep", MaxDepth)
	ErrTooMany = fmt.Errorf("more than %d elements", MaxElements)
)

// ProblemKind names a way in which markup is damaged, and so how it was read.
type ProblemKind uint8

// The repairs that the reader makes.
const (
	// Unclosed is a tag that is never closed. It keeps the text up to the next
	// tag, and what follows belongs to its parent.
	Unclosed ProblemKind = iota + 1
	// Misclosed is an element closed under another name, given in Other. That
	// includes <a>1<a>, for which Other is the same name.
	Misclosed
	// StrayClose is a closing tag that closes nothing. It is ignored.
	StrayClose
	// BrokenTag is a tag without its ">". It is read as text.
	BrokenTag
	// UnclosedComment is a comment or CDATA section that hides the rest of the input.
	UnclosedComment
)

// Problem is one repair.
type Problem struct {
	Kind        ProblemKind
	Name, Other string
	Offset      int
}

// Document is a parsed input.
type Document struct {
	Source string
	Root   *Element
	// Complete is false when the input ended before the root was closed.
	Complete bool
	// Problems holds the first hundred repairs.
	Problems []Problem
}

// Line returns the line, from 1, of a byte offset.
func (d *Document) Line(offset int) int { return 1 + strings.Count(d.Source[:offset], "\n") }

// Parse reads the first element named root, wherever it starts, and ignores
// what stands before and after it. With root "" it reads all of src as the
// children of a nameless element. On [ErrNoRoot] the document still lists the
// problems met.
func Parse(src, root string) (*Document, error) { return Stream(src, root, nil) }

// Stream is [Parse] for large inputs: it hands each child of the root to visit
// and then reuses its memory. Strings taken from a child stay valid.
func Stream(src, root string, visit func(*Element)) (*Document, error) {
	p := parser{doc: &Document{Source: src}, visit: visit}
	if !p.findRoot(root) {
		return p.doc, fmt.Errorf("%w: <%s>", ErrNoRoot, root)
	}
	for t := new(tag); p.open != nil; {
		p.nextTag(t)
		switch t.kind {
		case endOfInput:
			p.closeUpTo(p.doc.Root, t)
			p.doc.Complete = root == ""
		case closeTag:
			p.close(t)
		case openTag, emptyTag:
			if err := p.start(t); err != nil {
				return p.doc, fmt.Errorf("line %d: %w", p.doc.Line(t.start), err)
			}
		}
		if visit != nil && p.depth <= 0 {
			p.flush()
		}
	}
	return p.doc, nil
}

type parser struct {
	doc   *Document
	visit func(*Element)
	pos   int

	open  *Element // innermost unclosed element; nil once the root has ended
	depth int      // of open, the root being 0
	arena []Element
	count int
	// neverClosed remembers failed searches, which would otherwise take quadratic time.
	neverClosed map[string]bool
}

// strayClose is the first unmatched closing tag inside an element. Only when
// the element turns out unclosed is it known to be a misspelling.
type strayClose struct {
	tag
	after *Element // the child before it
}

func (p *parser) note(kind ProblemKind, name string, offset int) {
	p.record(Problem{Kind: kind, Name: name, Offset: offset})
}

func (p *parser) record(problem Problem) {
	if len(p.doc.Problems) < maxProblems {
		p.doc.Problems = append(p.doc.Problems, problem)
	}
}

func (p *parser) findRoot(name string) bool {
	t := &tag{kind: openTag}
	for t.name != name || t.kind == closeTag {
		if p.nextTag(t); t.kind == endOfInput {
			return false
		}
	}
	p.doc.Root = &Element{Name: name, Start: t.start, InnerStart: t.end, InnerEnd: t.end, End: t.end, doc: p.doc}
	if p.doc.Complete = t.kind == emptyTag; !p.doc.Complete {
		p.open = p.doc.Root
	}
	return true
}

func (p *parser) start(t *tag) error {
	if p.closesByReopening(t) {
		return nil
	}
	if p.count++; p.count > MaxElements {
		return ErrTooMany
	}
	if len(p.arena) == cap(p.arena) {
		p.arena = make([]Element, 0, min(max(32, 2*cap(p.arena)), 4096))
	}
	p.arena = p.arena[:len(p.arena)+1]
	e := &p.arena[len(p.arena)-1]
	*e = Element{Name: t.name, Start: t.start, InnerStart: t.end, InnerEnd: t.end, End: t.end, doc: p.doc}
	p.open.adopt(e)
	if t.kind == emptyTag || opaque(t.name) && p.skipOpaque(e) {
		return nil
	}
	if p.depth >= MaxDepth {
		return ErrTooDeep
	}
	if !p.skipPlainText(e) {
		p.open = e
		p.depth++
	}
	return nil
}

// skipPlainText ends an element whose own closing tag is the next tag, as it is for most.
func (p *parser) skipPlainText(e *Element) bool {
	src := p.doc.Source
	i := strings.IndexByte(src[p.pos:], '<')
	if i < 0 {
		return false
	}
	p.pos += i
	name := p.pos + len("</")
	end := name + len(e.Name)
	if end >= len(src) || src[name-1] != '/' || src[end] != '>' || src[name:end] != e.Name {
		return false
	}
	e.InnerEnd, e.End, p.pos = p.pos, end+1, end+1
	return true
}

// closesByReopening repairs <a>1<a>, the forgotten slash. With <a>1<a>2</a>
// it is the first closing tag that is missing, which is left to abandon.
func (p *parser) closesByReopening(t *tag) bool {
	e, src := p.open, p.doc.Source
	if t.kind != openTag || e.Name != t.name || e.first != nil || e == p.doc.Root ||
		strings.TrimSpace(src[e.InnerStart:t.start]) == "" {
		return false
	}
	if rest := strings.TrimLeft(src[t.end:], " \t\r\n"); rest != "" && rest[0] != '<' {
		return false
	}
	p.record(Problem{Kind: Misclosed, Name: e.Name, Other: t.name, Offset: t.start})
	p.closeUpTo(e, t)
	return true
}

func (p *parser) skipOpaque(e *Element) bool {
	if p.neverClosed[e.Name] {
		return false
	}
	closer := "</" + e.Name + ">"
	i := strings.Index(p.doc.Source[p.pos:], closer)
	if i < 0 {
		if p.neverClosed == nil {
			p.neverClosed = map[string]bool{}
		}
		p.neverClosed[e.Name] = true
		return false
	}
	e.InnerEnd = p.pos + i
	e.End = e.InnerEnd + len(closer)
	p.pos = e.End
	return true
}

func (p *parser) close(t *tag) {
	for e := p.open; e != nil; e = e.Parent {
		if e.Name == t.name {
			p.closeUpTo(e, t)
			p.doc.Complete = e == p.doc.Root
			return
		}
	}
	if p.open.stray == nil {
		p.open.stray = &strayClose{tag: *t, after: p.open.last}
	} else {
		p.note(StrayClose, t.name, t.start)
	}
}

// closeUpTo ends e with t, and gives up on whatever is still open inside it.
func (p *parser) closeUpTo(e *Element, t *tag) {
	for p.open != e {
		p.abandon(p.open)
		p.open = p.open.Parent
		p.depth--
	}
	if e.stray != nil {
		p.note(StrayClose, e.stray.name, e.stray.start)
	}
	e.InnerEnd, e.End = t.start, t.end
	p.open = e.Parent
	p.depth--
}

// abandon ends an element that has no closing tag, and hands the children
// that were not meant for it to its parent.
func (p *parser) abandon(e *Element) {
	moved := e.first
	e.last = nil
	if s := e.stray; s != nil {
		p.record(Problem{Kind: Misclosed, Name: e.Name, Other: s.name, Offset: s.start})
		e.InnerEnd, e.End, e.last = s.start, s.end, s.after
	} else {
		p.note(Unclosed, e.Name, e.Start)
		text, _, _ := strings.Cut(p.doc.Source[e.InnerStart:], "<")
		e.InnerEnd = e.InnerStart + len(strings.TrimRight(text, " \t\r\n"))
		e.End = e.InnerEnd
	}
	if e.last == nil {
		e.first = nil
	} else {
		moved, e.last.next = e.last.next, nil
	}
	for moved != nil {
		next := moved.next
		e.Parent.adopt(moved)
		moved = next
	}
}

func (p *parser) flush() {
	root := p.doc.Root
	for c := range root.Children() {
		p.visit(c)
	}
	root.first, root.last = nil, nil
	p.arena, p.count = p.arena[:0], 0
}

package appconfig

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// Report is the result of checking one file.
type Report struct {
	Findings []Fault // in the order of their lines; the first hundred
	// Differences lists the settings that the stock client reads otherwise
	// than they were meant, and Discarded says that it takes none at all.
	Differences []Difference
	Discarded   bool
	// Repaired is the file with every repairable finding mended, and no other change.
	Repaired []byte

	meant, stock *setting
}

// Setting is a value of a file, named as in a [Difference].
type Setting struct{ Name, Value string }

// Settings lists all that the file's author meant, in the file's order.
func (r *Report) Settings() []Setting {
	f := flatten(r.meant)
	settings := make([]Setting, len(f.names))
	for i, name := range f.names {
		settings[i] = Setting{name, f.values[name]}
	}
	return settings
}

const (
	maxFindings = 100
	// maxFaults of one family mean that the file is something else.
	maxFaults = 1000
	// effectBudget bounds the bytes reread to learn each finding's own effect.
	effectBudget = 2 * textfile.MB
)

// A file is checked in passes. Each looks for one family of faults, and hands
// the next a text in which they are mended, so that one slip gives one finding.
// What the author meant is the plain reading of the last text.
var passes = []func(*checker){
	(*checker).checkCharacters,
	(*checker).checkBrackets,
	(*checker).checkRoot,
	(*checker).checkNesting,
	(*checker).checkOutside,
	(*checker).checkNames,
	(*checker).checkPlaces,
	(*checker).checkRepeats,
	(*checker).checkStrayText,
	(*checker).checkValues,
}

type checker struct {
	kind   Kind
	schema *tag
	host   Host

	original string
	doc      *boincxml.Document  // the current text, under a nameless root
	history  [][]boincxml.Splice // what each pass changed
	pending  []repair
	findings []Fault
	earlier  int // findings of earlier rounds
	spent    int // of effectBudget
	guesses  int // at what a name was meant to be
}

// repair is a fault of the present pass, with the splices that mend it.
type repair struct {
	Fault
	splices []boincxml.Splice
}

// Check finds what is wrong with a file, and what the stock client will make
// of it. It fails only past a limit of size, nesting or damage.
func Check(kind Kind, content []byte, host Host) (*Report, error) {
	c := checker{kind: kind, schema: schemas[kind], host: host}
	if c.schema == nil {
		return nil, fmt.Errorf("%q is not a kind of configuration file", kind)
	}
	text, mark, err := decodeText(content)
	if err != nil {
		return nil, err
	}
	c.original = text
	if c.doc, err = boincxml.Parse(text, ""); err != nil {
		return nil, err
	}
	r := &Report{stock: stockReading(kind, string(content))}
	if mark != nil {
		c.checkEncoding(mark, r.stock)
	}
	if err := c.runPasses(); err != nil {
		return nil, err
	}
	r.meant = c.meaning()
	// The last pass makes guesses that a repair may offer but a reading may not take.
	if err := c.run((*checker).checkSense); err != nil {
		return nil, err
	}
	slices.SortStableFunc(c.findings, func(a, b Fault) int { return a.Line - b.Line })
	r.Findings, r.Repaired = c.findings, []byte(c.doc.Source)
	r.Differences = differences(r.meant, r.stock)
	r.Discarded = r.stock.discarded()
	return r, nil
}

// decodeText returns the text and, if it has a byte order mark, the encoding
// that restores it. Other bytes pass unchanged, so that an edit keeps them.
func decodeText(content []byte) (text string, mark encoding.Encoding, err error) {
	if len(content) > MaxBytes {
		return "", nil, textfile.TooLargeError{LimitBytes: MaxBytes}
	}
	if bytes.Count(content, []byte("<")) > maxTags {
		return "", nil, fmt.Errorf("more than the limit of %d tags", maxTags)
	}
	if rest, ok := bytes.CutPrefix(content, []byte(utf8Mark)); ok {
		return string(rest), unicode.UTF8BOM, nil
	}
	for mark, order := range map[string]unicode.Endianness{"\xff\xfe": unicode.LittleEndian, "\xfe\xff": unicode.BigEndian} {
		if bytes.HasPrefix(content, []byte(mark)) {
			text, err := textfile.Decode(bytes.NewReader(content), MaxBytes)
			return text, unicode.UTF16(order, unicode.UseBOM), err
		}
	}
	return string(content), nil, nil
}

const utf8Mark = "\ufeff"

var (
	byteOrderMark = define("config-byte-order-mark", finding.Warning,
		"A UTF-8 mark, which makes the client discard `cc_config.xml` or `app_config.xml`. Repaired")
	utf16 = define("config-utf16", finding.Warning,
		"Notepad's \"Unicode\". Repaired")
)

func (c *checker) checkEncoding(mark encoding.Encoding, stock *setting) {
	const fix = `Save it as "UTF-8" without a BOM.`
	f := utf16.fault("", `The file's encoding is UTF-16, which Notepad calls "Unicode".`, fix)
	if mark == unicode.UTF8BOM {
		if c.kind != KindAppConfig && c.kind != KindClientConfig {
			return // the client's other readers step over it
		}
		f = byteOrderMark.fault("", "The file starts with a byte-order mark (BOM).", fix)
	}
	f.Line, f.Repairable = 1, true
	f.weigh(stockReading(c.kind, c.original), stock)
	c.findings = append(c.findings, f)
}

// report notes a fault at an offset of the current text. With splices it is repairable.
func (c *checker) report(offset int, f Fault, splices ...boincxml.Splice) {
	if len(c.findings)+len(c.pending) < maxFindings {
		for _, earlier := range slices.Backward(c.history) {
			offset = boincxml.Origin(offset, earlier)
		}
		f.Line = 1 + strings.Count(c.original[:min(offset, len(c.original))], "\n")
	}
	f.Repairable = len(splices) > 0
	c.pending = append(c.pending, repair{f, splices})
}

// runPasses goes round again while there are repairs, as a late one can uncover a fault of an earlier family.
func (c *checker) runPasses() error {
	const maxRounds = 4
	for round, before := 0, -1; len(c.history) > before; round++ {
		if round == maxRounds {
			return fmt.Errorf("too damaged to tell what was meant; the first fault is on line %d", c.findings[0].Line)
		}
		before, c.earlier, c.guesses = len(c.history), len(c.findings), 0
		for _, pass := range passes {
			if err := c.run(pass); err != nil {
				return err
			}
		}
	}
	c.earlier = 0
	return nil
}

func (c *checker) run(pass func(*checker)) (err error) {
	pass(c)
	faults := c.pending
	if c.pending = nil; len(faults) > maxFaults {
		return fmt.Errorf("more than %d faults, the first on line %d", maxFaults, cmp.Or(append(c.findings, faults[0].Fault)[0].Line, 1))
	}
	repairsBut := func(skipped int) (splices []boincxml.Splice) {
		for i, f := range faults {
			if i != skipped {
				splices = append(splices, f.splices...)
			}
		}
		return splices
	}
	all := repairsBut(-1)
	mended := boincxml.Apply(c.doc.Source, all...)
	for i, f := range faults[:min(len(faults), max(maxFindings-len(c.findings), 0))] {
		if slices.ContainsFunc(c.findings[:c.earlier], func(old Fault) bool { return old.Code == f.Code && old.Tag == f.Tag && !old.Repairable }) && !f.Repairable {
			continue
		}
		if f.Repairable && c.spent < effectBudget {
			c.spent += 2 * len(mended)
			f.weigh(stockReading(c.kind, mended), stockReading(c.kind, boincxml.Apply(c.doc.Source, repairsBut(i)...)))
		}
		c.findings = append(c.findings, f.Fault)
	}
	if len(all) > 0 {
		c.history = append(c.history, all)
		c.doc, err = boincxml.Parse(mended, "")
	}
	return err
}

// root returns the file's root element, or nil.
func (c *checker) root() *boincxml.Element {
	for e := range c.doc.Root.All(c.schema.name) {
		return e
	}
	return nil
}

// walk visits each block that is in its proper place, from the root down.
func (c *checker) walk(visit func(e *boincxml.Element, t *tag)) {
	var down func(e *boincxml.Element, t *tag)
	down = func(e *boincxml.Element, t *tag) {
		visit(e, t)
		for child := range e.Children() {
			if inner := t.children[child.Name]; inner != nil && inner.typ == block {
				down(child, inner)
			}
		}
	}
	if root := c.root(); root != nil {
		down(root, c.schema)
	}
}

func (c *checker) meaning() *setting {
	root := &setting{name: c.schema.name, tag: c.schema}
	gather(root, c.root())
	return root
}

// gather adds e's usable content to s, and reports whether all of it was usable.
func gather(s *setting, e *boincxml.Element) (complete bool) {
	complete = true
	for child := range e.Children() {
		switch t := s.tag.children[child.Name]; {
		case t == nil:
			complete = false
		case t.typ == block:
			inner := s.add(t, child.Attr("name"))
			// An exclusion that is only partly understood would exclude too much.
			if understood := gather(inner, child); t.atomic && inner.get(t.key) == "" || t.name == "exclude_gpu" && !understood {
				s.children = s.children[:len(s.children)-1]
			}
		case t.typ == flag && child.SelfClosed():
			s.add(t, "1")
		case t.typ != opaque:
			if value, ok := stockValue(t.typ, child.Text()); t.typ == word {
				s.add(t, child.Text())
			} else if ok {
				s.add(t, value)
			} else {
				complete = false
			}
		}
	}
	return complete
}

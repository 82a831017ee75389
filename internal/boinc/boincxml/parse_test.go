package boincxml

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// outline writes a tree as a(b=1 c).
func outline(e *Element) string {
	var children []string
	for c := range e.Children() {
		children = append(children, outline(c))
	}
	switch {
	case children != nil:
		return e.Name + "(" + strings.Join(children, " ") + ")"
	case e.Text() != "":
		return e.Name + "=" + e.Text()
	}
	return e.Name
}

func TestParseRepairs(t *testing.T) {
	for _, tc := range []struct {
		name, src, want string
		problems        []ProblemKind
	}{
		{"plain", "<r><a>1</a><b/></r>", "r(a=1 b)", nil},
		{"junk around the root", "<br /><b>Warning</b> x < y <r><a>1</a></r> <r>", "r(a=1)", nil},
		{"root inside a comment", "<!-- <r><a>0</a></r> --><r><a>1</a></r>", "r(a=1)", nil},
		{"bare ampersand", "<r><u>x?a=1&copy=2&amp;b&#65;</u></r>", "r(u=x?a=1&copy=2&bA)", nil},
		{"comment in a value", "<r><a>1<!-- <b>2</b> --></a></r>", "r(a=1)", nil},
		{"CDATA", "<r><a><![CDATA[</r>&amp;]]></a></r>", "r(a=</r>&amp;)", nil},
		{"unescaped message", "<r><message>a <b> </r> c</message><d/></r>", "r(message=a <b> </r> c d)", nil},
		{"flag without slash", "<r><p><flag>\n<a>1</a></p></r>", "r(p(flag a=1))", []ProblemKind{Unclosed}},
		{"closing tag forgotten", "<r><a>1\n<a>2</a></r>", "r(a=1 a=2)", []ProblemKind{Unclosed}},
		{"slash forgotten", "<r><a> 1 <a>\n<b>2</b></r>", "r(a=1 b=2)", []ProblemKind{Misclosed}},
		{"closing tag misspelt", "<r><o><a>1</a></x><b/></r>", "r(o(a=1) b)", []ProblemKind{Misclosed}},
		{"leaf misclosed", "<r><a>1</x><b/></r>", "r(a=1 b)", []ProblemKind{Misclosed}},
		{"stray close", "<r><o></x><a/></o></r>", "r(o(a))", []ProblemKind{StrayClose}},
		{"bracket forgotten", "<r><a/><b\n<c/></r>", "r(a c)", []ProblemKind{BrokenTag}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			doc, err := Parse(tc.src, "r")
			if err != nil || !doc.Complete {
				t.Fatalf("err = %v, complete = %v", err, doc.Complete)
			}
			if got := outline(doc.Root); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
			var kinds []ProblemKind
			for _, p := range doc.Problems {
				kinds = append(kinds, p.Kind)
			}
			if diff := cmp.Diff(tc.problems, kinds); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestParseLimits(t *testing.T) {
	for want, src := range map[error]string{
		ErrNoRoot:  "<html>" + strings.Repeat("<p>", 2*MaxDepth),
		ErrTooDeep: "<r>" + strings.Repeat("<a>", MaxDepth+1),
		ErrTooMany: "<r>" + strings.Repeat("<a/>", MaxElements+1),
	} {
		if _, err := Parse(src, "r"); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestPositions(t *testing.T) {
	const src = "<r>\r\n <a k='v&lt;'> 1 </a>\r\n</r>"
	doc, err := Parse(src, "r")
	if err != nil {
		t.Fatal(err)
	}
	a := doc.Root.Child("a")
	if a.Line() != 2 || src[a.Start:a.End] != "<a k='v&lt;'> 1 </a>" || a.Raw() != " 1 " || a.Attr("k") != "v<" {
		t.Errorf("line %d, element %q, content %q, k %q", a.Line(), src[a.Start:a.End], a.Raw(), a.Attr("k"))
	}
}

// FuzzParse checks that offsets nest, and that Stream sees what Parse does.
func FuzzParse(f *testing.F) {
	f.Add("<r><a>1<a><b><c/></x><message><r></message></r>")
	f.Add("<r><!-- <a> --><a><![CDATA[x]]></a><b <c>")
	f.Fuzz(func(t *testing.T, src string) {
		doc, err := Parse(src, "r")
		if err != nil {
			return
		}
		checkNesting(t, doc.Root)
		var whole, streamed []string
		for c := range doc.Root.Children() {
			whole = append(whole, outline(c))
		}
		if _, err := Stream(src, "r", func(c *Element) { streamed = append(streamed, outline(c)) }); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(whole, streamed); diff != "" {
			t.Error(diff)
		}
	})
}

func checkNesting(t *testing.T, e *Element) {
	t.Helper()
	at := e.InnerStart
	for c := range e.Children() {
		if c.Start < at || c.Parent != e {
			t.Fatalf("<%s> at %d overlaps its neighbour or has another parent", c.Name, c.Start)
		}
		checkNesting(t, c)
		at = c.End
	}
	if e.Start > e.InnerStart || at > e.InnerEnd || e.InnerEnd > e.End {
		t.Fatalf("<%s> has offsets %d %d %d %d and content up to %d", e.Name, e.Start, e.InnerStart, e.InnerEnd, e.End, at)
	}
}

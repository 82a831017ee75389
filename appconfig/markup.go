package appconfig

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// The passes in this file mend markup, whatever its tags mean.

var (
	oddBlank = define("config-odd-blank", finding.Warning,
		"No-break spaces or invisible characters, as from a web page. Repaired")
	curlyQuotes = define("config-curly-quotes", finding.Warning,
		"In the XML declaration. Repaired")
	mistypedTag = define("config-broken-tag", finding.Warning,
		"A missing bracket, a blank or backslash in a tag, or a mistyped comment. Repaired")
	unclosedComment = define("config-unclosed-comment", finding.Error,
		"It hides the rest of the file")
	missingRoot = define("config-missing-root", finding.Warning,
		"No `<cc_config>` or the like; an error if other text, or another kind of file's root, is there instead. Repaired if there are only settings, comments and blanks")
	strayText = define("config-stray-text", finding.Warning,
		"Text between tags. The repair makes it a comment")
)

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
			c.report(at[0], curlyQuotes.fault("", "The XML declaration has curly quotes, which the stock client overlooks but other programs reject.",
				"Write "+want+" or remove the line.").meaning(want), boincxml.Splice{Start: at[0], End: at[1], Text: want})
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
		what := "an invisible character"
		if first == 0xA0 {
			what = "a no-break space"
		}
		c.report(repair[0].Start, oddBlank.fault("", fmt.Sprintf("Here is %s (%U), as comes with text copied from a web page; more may follow.", what, first),
			"Type the blanks again as ordinary spaces."), repair...)
	}
}

func (c *checker) checkBrackets() {
	retype := func(start int, tag, typed, want string) {
		c.report(start, mistypedTag.fault(tag, quoted(typed)+" is a mistyped tag or comment.", "").meaning(want),
			boincxml.Splice{Start: start, End: start + len(typed), Text: want})
	}
	text := c.masked()
	for _, at := range brokenComment.FindAllStringIndex(text, -1) {
		typed := text[at[0]:at[1]]
		if !strings.HasSuffix(strings.TrimSuffix(typed, "?"), ">") {
			// Whether the tags that follow were meant to be inside it cannot be told.
			c.report(at[0], unclosedComment.fault("", "A comment starts here and is not closed, so what follows may or may not be meant to count.",
				"Start the comment with <!-- and end it with -->."))
			return
		}
		want := "<!-- " + strings.ReplaceAll(strings.Trim(typed, "!<>?-–— \t"), "--", "- -") + " -->"
		retype(at[0], "", typed, want)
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
			retype(at+m[0], name, typed, want)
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
			c.report(e.Start, missingRoot.fault(name, fmt.Sprintf("A file of this name must hold <%s>, and this holds <%s>.", name, e.Name),
				fmt.Sprintf("Move <%s> to the file that is meant for it.", e.Name)).discarding())
			return
		}
		if nearest(e.Name, []string{name}) != "" {
			c.rename(e, name, false)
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
		c.report(first.Start, noRoot(name), repair...)
	case c.original == "":
	case strings.TrimSpace(declaration.ReplaceAllString(c.masked(), "")) == "": // nothing to lose
		c.report(0, noRoot(name), boincxml.Splice{Start: end, End: end, Text: "<" + name + ">" + newline + "</" + name + ">" + newline})
	default:
		c.report(0, noRoot(name).discarding())
	}
}

func noRoot(name string) Fault {
	return missingRoot.fault(name, fmt.Sprintf("There is no <%s> tag.", name), fmt.Sprintf("Save the settings as plain text between <%s> and </%[1]s>.", name))
}

// hasRoot also sees one that a fault before it hides from the tree.
func (c *checker) hasRoot() bool {
	return c.root() != nil || strings.Contains(c.masked(), "<"+c.schema.name+">")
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
		c.report(start, strayText.fault("", "The text "+quoted(typed)+" is neither a value nor a comment.", "Remove it, or put it between <!-- and -->."),
			boincxml.Splice{Start: start, End: start + len(typed), Text: comment})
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

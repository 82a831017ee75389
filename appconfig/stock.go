package appconfig

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// This file predicts the stock client. Its reader keeps no tree: it takes
// tokens one by one, and a value that it cannot use has been consumed by the
// time it finds out. That is why one slip can cost the rest of a file.

type token struct {
	text  string // of a tag: its name, with any slashes
	isTag bool
	attrs string
}

const asciiBlanks = " \t\r\n\v\f"

var (
	tokenPattern = regexp.MustCompile(`(?s)<!--.*?(?:-->|\z)|<!\[CDATA\[.*?(?:\]\]>|\z)|<[^>]*>?|[^<]+`)
	venueName    = regexp.MustCompile(`name\s*=\s*"([^"]*)"`)
	cInteger     = regexp.MustCompile(`^[+-]?(?:0[xX][[:xdigit:]]+|\d+)$`)
)

func tokenize(content string) []token {
	content, _, _ = strings.Cut(content, "\x00") // which ends UTF-16 at its first letter
	var tokens []token
	for _, piece := range tokenPattern.FindAllString(content, -1) {
		switch {
		case strings.HasPrefix(piece, "<!--"):
		case strings.HasPrefix(piece, "<![CDATA["):
			tokens = append(tokens, token{text: piece})
		case piece[0] != '<':
			if text := strings.Trim(piece, asciiBlanks); text != "" {
				tokens = append(tokens, token{text: text})
			}
		case strings.HasSuffix(piece, ">"):
			t := token{text: piece[1 : len(piece)-1], isTag: true}
			if i := strings.IndexAny(t.text, asciiBlanks); i >= 0 {
				t.attrs = t.text[i:]
				t.text = t.text[:i] + strings.Repeat("/", strings.Count(t.attrs, "/"))
			}
			tokens = append(tokens, t)
		}
	}
	return tokens
}

type stockReader struct{ tokens []token }

func (r *stockReader) next() (t token, ok bool) {
	if ok = len(r.tokens) > 0; ok {
		t, r.tokens = r.tokens[0], r.tokens[1:]
	}
	return t, ok
}

// stockReading returns the settings that the stock client puts into effect.
func stockReading(kind Kind, content string) *setting {
	root := &setting{name: string(kind), tag: schemas[kind]}
	r := stockReader{tokenize(content)}
	if kind == KindAppConfig || kind == KindClientConfig {
		first, _ := r.next()
		if first.isTag && strings.Contains(first.text, "?xml") {
			first, _ = r.next()
		}
		if !first.isTag || first.text != root.name {
			r.tokens = nil
		}
	}
	root.cut = !r.block(root) && content != ""
	switch kind {
	case KindAppConfig:
		// What it read of apps before giving up is not applied, until a scheduler reply happens to do so.
		root.drop(func(s *setting) bool { return root.cut && s.tag.typ == block })
		dropHalfUsages(root)
	case KindAppInfo:
		dropBrokenVersions(root)
	}
	return root
}

// block reads the content of s, and reports whether it met the closing tag.
func (r *stockReader) block(s *setting) bool {
	for {
		t, ok := r.next()
		name, empty := strings.CutSuffix(t.text, "/")
		child := s.tag.children[name]
		switch {
		case !ok:
			return false
		case !t.isTag:
			r.react(s.tag.onText, t.text)
		case t.text == "/"+s.tag.name:
			return true
		case t.text == s.name && schemas[Kind(name)] != nil: // a root that need not come first
		case child == nil:
			r.react(s.tag.onUnknown, t.text)
		case empty && child.typ == flag:
			s.add(child, "1")
		case empty && child.typ == word:
			s.add(child, "")
		case empty:
		case child.typ == opaque:
			r.react(skipOver, name)
		case child.typ == block:
			r.nested(s, child, t)
		default:
			if value, ok := r.value(child); ok {
				s.add(child, value)
			} else {
				r.react(s.tag.onUnknown, name)
			}
		}
	}
}

func (r *stockReader) nested(parent *setting, t *tag, opening token) {
	if t.name == "options" && parent.child(t.name) != nil { // each block starts the lists afresh
		parent.child(t.name).drop(func(s *setting) bool { return s.tag.repeats && s.tag.typ != block })
	}
	s := parent.add(t, "")
	if m := venueName.FindStringSubmatch(opening.attrs); m != nil && t.name == "venue" {
		s.value = m[1]
	}
	const maxDevices = 64
	closed := r.block(s)
	if t.atomic && (!closed || s.child(t.key) == nil || s.child("device_num").number() >= maxDevices) {
		parent.children = parent.children[:len(parent.children)-1]
	}
}

func (r *stockReader) react(how reaction, name string) {
	switch {
	case how == giveUp:
		r.tokens = nil
	case how == skipOver && !strings.Contains(name, "/"):
		for open := []string{name}; len(open) > 0 && len(r.tokens) > 0; {
			switch t, _ := r.next(); {
			case t.isTag && t.text == "/"+open[len(open)-1]:
				open = open[:len(open)-1]
			case t.isTag && !strings.Contains(t.text, "/"):
				open = append(open, t.text)
			}
		}
	}
}

func (r *stockReader) value(t *tag) (value string, ok bool) {
	content, _ := r.next()
	closing := token{text: "/" + t.name, isTag: true}
	if content.isTag {
		if t.typ != word {
			value = "0"
		}
		return value, content.text == closing.text && t.typ != flag
	}
	if t.typ != word && strings.HasPrefix(content.text, "<![CDATA[") {
		content.text = boincxml.Unescape(content.text)
	}
	if value, ok = stockValue(t.typ, content.text); !ok {
		return "", false
	}
	end, _ := r.next()
	return value, end.isTag && end.text == closing.text
}

// stockValue reads a value as C does, so that 010 is 8 and 4.0 is no whole number.
func stockValue(typ valueType, text string) (value string, ok bool) {
	switch typ {
	case word:
		return boincxml.Unescape(text), true
	case decimal:
		x, err := strconv.ParseFloat(text, 64)
		return formatNumber(x), err == nil && !math.IsNaN(x) && !math.IsInf(x, 0) && !strings.Contains(text, "_")
	}
	n, err := strconv.ParseInt(text, 0, 32)
	if typ == flag && n != 0 {
		n = 1
	}
	return strconv.FormatInt(n, 10), err == nil && cInteger.MatchString(text)
}

// dropHalfUsages: the client uses gpu_usage and cpu_usage only when both are positive.
func dropHalfUsages(root *setting) {
	for app := range root.all("app") {
		usage := decoded[App](app).Usage
		if usage.GPUs <= 0 || usage.CPUs <= 0 {
			app.drop(func(s *setting) bool { return s.name == "gpu_versions" })
		}
	}
}

// dropBrokenVersions: a version may refer only to apps and files declared above it,
// and a file with a URL is not taken.
func dropBrokenVersions(root *setting) {
	declared := map[[2]string]bool{}
	root.drop(func(s *setting) bool {
		if s.child("url") != nil || s.child("download_url") != nil {
			return true
		}
		if s.name != "app_version" {
			declared[[2]string{s.name, s.get("name")}] = true
			return false
		}
		for ref := range s.all("file_ref") {
			if !declared[[2]string{"file_info", ref.get("file_name")}] {
				return true
			}
		}
		return !declared[[2]string{"app", s.get("app_name")}]
	})
}

package guiserver

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/plain"
)

// reply is well-formed markup with one element a line, as BOINC's readers need it. It is
// in pieces, so that a long one is sent without being copied.
type reply [][]byte

func markup(text string) reply { return reply{[]byte(text)} }

var success = markup("<success/>\n")

func opening(name string) reply { return markup("<" + name + ">\n") }

func closing(name string) reply { return markup("</" + name + ">\n") }

func within(name string, parts ...reply) reply {
	return slices.Concat(opening(name), slices.Concat(parts...), closing(name))
}

func leaf(name, text string) reply {
	return markup("<" + name + ">" + boincxml.Escape(text) + "</" + name + ">\n")
}

func element[T any](name string, v T) reply { return reply{boincxml.Encode(name, &v)} }

// each writes an element for every item of a list.
func each[In, Out any](name string, list []In, convert func(*In) Out) (all reply) {
	for i := range list {
		all = append(all, element(name, convert(&list[i]))...)
	}
	return all
}

// failure keeps within the line that readers take.
func failure(err error) reply { return leaf("error", fmt.Sprintf("%.200s", plain.Line(err.Error()))) }

func done(err error) (reply, error) { return success, err }

// tidied writes anew, as a [reply], an element that a person or a server wrote.
func tidied(e *boincxml.Element) string {
	var out strings.Builder
	var write func(e *boincxml.Element)
	write = func(e *boincxml.Element) {
		out.WriteString("<" + e.Name)
		children := slices.Collect(e.Children())
		switch {
		case e.SelfClosed() && e.Parent != nil:
			out.WriteString("/>\n")
			return
		case len(children) == 0 || e.Name == "terms_of_use":
			out.WriteString(">" + boincxml.Escape(e.Text()))
		default:
			out.WriteString(">\n")
			for _, child := range children {
				write(child)
			}
		}
		out.WriteString("</" + e.Name + ">\n")
	}
	write(e)
	return out.String()
}

// tidiedText is [tidied] for the element of a name in some text.
func tidiedText(text, name string) (reply, error) {
	doc, err := boincxml.Parse(text, name)
	if err != nil {
		return nil, err
	}
	return markup(tidied(doc.Root)), nil
}

package appconfig

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// setting is an element that a reading has accepted. Both readings are trees
// of these, so that they can be compared.
type setting struct {
	name     string
	tag      *tag
	value    string // in one spelling for each value; for a venue, its name
	children []*setting
	cut      bool // of a root: reading ended before its closing tag
}

func (s *setting) add(t *tag, value string) *setting {
	child := &setting{name: cmp.Or(t.same, t.name), tag: t, value: value}
	s.children = append(s.children, child)
	return child
}

func (s *setting) all(name string) iter.Seq[*setting] {
	return func(yield func(*setting) bool) {
		for _, c := range s.children {
			if c.name == name && !yield(c) {
				return
			}
		}
	}
}

// child returns the last of that name, which is the one that counts, or nil.
func (s *setting) child(name string) *setting {
	for _, c := range slices.Backward(s.children) {
		if c.name == name {
			return c
		}
	}
	return nil
}

func (s *setting) get(name string) string {
	if c := s.child(name); c != nil {
		return c.value
	}
	return ""
}

func (s *setting) number() float64 {
	if s == nil {
		return 0
	}
	x, _ := strconv.ParseFloat(s.value, 64)
	return x
}

func (s *setting) secret() bool { return strings.HasSuffix(s.name, "_passwd") }

// discarded reports, of a root, that the stock client takes nothing from the file.
func (s *setting) discarded() bool { return s.cut && len(flatten(s).names) == 0 }

func (s *setting) drop(unwanted func(*setting) bool) {
	s.children = slices.DeleteFunc(s.children, unwanted)
}

func (s *setting) write(out *strings.Builder) {
	out.WriteString("<" + s.name + ">")
	if s.tag.typ != block {
		out.WriteString(boincxml.Escape(s.value))
	}
	for _, c := range s.children {
		c.write(out)
	}
	out.WriteString("</" + s.name + ">")
}

// fill decodes s into v by its struct tags.
func fill[T any](s *setting, v *T) {
	var out strings.Builder
	s.write(&out)
	if doc, err := boincxml.Parse(out.String(), s.name); err == nil {
		boincxml.Decode(doc.Root, v)
	}
}

func decoded[T any](s *setting) (v T) {
	fill(s, &v)
	return v
}

func formatNumber(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

// Difference is a setting on which two readings disagree. An empty value means
// that the reading does not have the setting.
type Difference struct {
	// Setting is a tag, after the block that it is in: "app pulsar: gpu_usage".
	Setting      string
	Meant, Stock string
}

// EveryDevice is the value of an exclusion that names no device.
const EveryDevice = "every device"

// flat is a reading as a list of named values.
type flat struct {
	names  []string
	values map[string]string
}

func flatten(root *setting) flat {
	f := flat{values: map[string]string{}}
	f.walk(root, "")
	return f
}

func (f *flat) walk(s *setting, prefix string) {
	for _, c := range s.children {
		name := prefix + c.name
		switch {
		case c.name == "exclude_gpu":
			f.set(strings.Join(strings.Fields(name+" "+address(c.get("url"))+" "+c.get("type")+" "+c.get("app")), " "),
				cmp.Or(strings.Replace(c.get("device_num"), "-1", "", 1), EveryDevice), true)
		case c.value != "" && c.secret():
			f.set(name, "(not shown)", false)
		case c.tag.typ != block:
			if c.name != s.tag.key {
				f.set(name, c.value, c.tag.repeats)
			}
		case c.tag.repeats:
			name = strings.Join(strings.Fields(name+" "+c.value+c.get(c.tag.key)+" "+c.get("plan_class")), " ")
			if len(c.children) == 1 {
				f.set(name, "declared", false)
			}
			f.walk(c, name+": ")
		default:
			f.walk(c, prefix)
		}
	}
}

func (f *flat) set(name, value string, list bool) {
	if old, seen := f.values[name]; !seen {
		f.names = append(f.names, name)
	} else if list && len(old) < 1000 {
		value = old + ", " + value
	}
	f.values[name] = value
}

func differences(meant, stock *setting) []Difference {
	a, b := flatten(meant), flatten(stock)
	var found []Difference
	for _, name := range a.names {
		if a.values[name] != b.values[name] {
			found = append(found, Difference{name, a.values[name], b.values[name]})
		}
	}
	for _, name := range b.names {
		if _, both := a.values[name]; !both && b.values[name] != "" && b.values[name] != "declared" {
			found = append(found, Difference{Setting: name, Stock: b.values[name]})
		}
	}
	return found
}

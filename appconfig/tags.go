package appconfig

import (
	"cmp"
	"slices"
)

// Value is what one tag is set to. A flag is "0" or "1", and a password is left empty.
type Value struct {
	// Path leads from the root, as in "options/proxy_info/no_proxy". A venue is not part of it.
	Path, Text string
}

// Values lists the tags that hold a value, as the file's author meant them.
func (r *Report) Values() (values []Value) {
	var walk func(s *setting, prefix string)
	walk = func(s *setting, prefix string) {
		for _, c := range s.children {
			switch {
			case c.tag.typ == block:
				walk(c, c.tag.below(prefix))
			case c.secret():
				values = append(values, Value{Path: prefix + c.name})
			default:
				values = append(values, Value{prefix + c.name, c.value})
			}
		}
	}
	walk(r.meant, "")
	return values
}

// Paths lists each [Value.Path] that a kind of file can have, sorted.
func Paths(kind Kind) (paths []string) {
	var walk func(t *tag, prefix string)
	walk = func(t *tag, prefix string) {
		for _, c := range t.children {
			if c.typ == block {
				walk(c, c.below(prefix))
			} else {
				paths = append(paths, prefix+cmp.Or(c.same, c.name))
			}
		}
	}
	walk(schemas[kind], "")
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (t *tag) below(prefix string) string {
	if t.name == "venue" {
		return prefix
	}
	return prefix + cmp.Or(t.same, t.name) + "/"
}

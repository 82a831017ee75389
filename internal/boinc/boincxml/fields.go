package boincxml

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

// field is one struct field with its tag, which is described at [Decode].
type field struct {
	index           []int
	name, inner     string // inner is set for a tag of the form "name>inner"
	omit, flag, raw bool
	attr, text      bool
	deep            bool
}

type layout struct {
	fields []field
	byName map[string]*field
	own    []*field // attributes and text: parts of the element itself
}

var layouts sync.Map // reflect.Type -> *layout

func layoutOf(t reflect.Type) *layout {
	if cached, ok := layouts.Load(t); ok {
		if l, ok := cached.(*layout); ok {
			return l
		}
	}
	l := &layout{byName: map[string]*field{}}
	for _, sf := range reflect.VisibleFields(t) {
		spec, ok := sf.Tag.Lookup("boinc")
		if !ok {
			continue
		}
		parts := strings.Split(spec, ",")
		has := func(option string) bool { return slices.Contains(parts[1:], option) }
		f := field{
			index: sf.Index,
			omit:  has("omit"), flag: has("flag"), raw: has("raw"),
			attr: has("attr"), text: has("text"), deep: has("deep"),
		}
		f.name, f.inner, _ = strings.Cut(parts[0], ">")
		l.fields = append(l.fields, f)
	}
	for i := range l.fields {
		if f := &l.fields[i]; f.attr || f.text {
			l.own = append(l.own, f)
		} else {
			l.byName[f.name] = f
		}
	}
	layouts.Store(t, l)
	return l
}

package boincxml

import (
	"reflect"
	"strconv"
	"strings"
	"unicode"
)

// Encode writes v as the element name, by the tags described at [Decode]. Each
// tag is on a line of its own, because parts of the server read by line. With
// name "" it writes only v's fields.
func Encode[T any](name string, v *T) []byte {
	var w encoder
	if value := reflect.ValueOf(v).Elem(); name == "" {
		w.fields(value)
	} else {
		w.value(name, value, &field{})
	}
	return w.out
}

var escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// Escape makes s safe as an element's content. Line breaks stay as they are,
// since the server compares some texts unparsed; what else XML cannot hold goes.
func Escape(s string) string {
	return escaper.Replace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || r == 0xFFFE || r == 0xFFFF {
			return -1
		}
		return r
	}, s))
}

type encoder struct {
	out   []byte
	depth int
}

func (w *encoder) line(parts ...string) {
	for range w.depth {
		w.out = append(w.out, "    "...)
	}
	for _, p := range parts {
		w.out = append(w.out, p...)
	}
	w.out = append(w.out, '\n')
}

func (w *encoder) nest(name string, content func()) {
	w.line("<", name, ">")
	w.depth++
	content()
	w.depth--
	w.line("</", name, ">")
}

func (w *encoder) fields(v reflect.Value) {
	l := layoutOf(v.Type())
	for i := range l.fields {
		f := &l.fields[i]
		switch value := v.FieldByIndex(f.index); {
		case (f.omit || f.flag) && value.IsZero(), value.Kind() == reflect.Pointer && value.IsNil():
		case f.inner != "":
			w.nest(f.name, func() { w.value(f.inner, value, f) })
		default:
			w.value(f.name, value, f)
		}
	}
}

func (w *encoder) value(name string, v reflect.Value, f *field) {
	switch {
	case v.Kind() == reflect.Pointer:
		w.value(name, v.Elem(), f)
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			w.value(name, v.Index(i), f)
		}
	case v.Kind() == reflect.Struct && len(layoutOf(v.Type()).own) > 0:
		w.leaf(name, v)
	case v.Kind() == reflect.Struct:
		w.nest(name, func() { w.fields(v) })
	case f.flag:
		w.line("<", name, "/>")
	case f.raw:
		w.line("<", name, ">\n", v.String(), "\n</", name, ">")
	default:
		w.line("<", name, ">", scalar(v), "</", name, ">")
	}
}

// leaf writes a struct that is made of attributes and text.
func (w *encoder) leaf(name string, v reflect.Value) {
	var attrs strings.Builder
	text := ""
	for _, f := range layoutOf(v.Type()).own {
		switch value := v.FieldByIndex(f.index); {
		case f.attr:
			attrs.WriteString(" " + f.name + `="` + strings.ReplaceAll(scalar(value), `"`, "&quot;") + `"`)
		case f.raw:
			text = value.String()
		default:
			text = scalar(value)
		}
	}
	w.line("<", name, attrs.String(), ">", text, "</", name, ">")
}

func scalar(v reflect.Value) string {
	switch {
	case v.Kind() == reflect.String:
		return Escape(v.String())
	case v.CanFloat():
		return strconv.FormatFloat(v.Float(), 'f', -1, 64)
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10)
	case v.Bool():
		return "1"
	}
	return "0"
}

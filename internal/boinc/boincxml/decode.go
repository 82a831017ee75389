package boincxml

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// ValueError is an element whose text does not suit its field.
type ValueError struct {
	Element *Element
	Want    string // such as "a number"
}

func (e ValueError) Error() string {
	return fmt.Sprintf("<%s> is %.40q, not %s", e.Element.Name, e.Element.Text(), e.Want)
}

// Decode fills the struct v from e's children, by `boinc:"name,options"` tags.
// Fields of embedded structs count as v's own. Unknown elements are skipped
// and absent ones leave their field alone, so v may hold defaults. A slice
// takes every repeat; otherwise the last one wins, and for a pointer it
// replaces the earlier ones whole. A bad value leaves its field alone too,
// and is returned.
//
//	a>b    the field is <b> inside <a>
//	raw    a string is kept and written as it stands, only trimmed
//	attr   an attribute of e
//	text   e's own content
//	deep   children of unknown elements are read as the field's own, as the scheduler reads them
//	omit   [Encode] leaves out a zero value
//	flag   [Encode] writes true as <name/> and leaves out false
func Decode[T any](e *Element, v *T) []ValueError {
	var d decoder
	d.structure(e, reflect.ValueOf(v).Elem(), false)
	return d.errors
}

type decoder struct{ errors []ValueError }

func (d *decoder) structure(e *Element, v reflect.Value, deep bool) {
	l := layoutOf(v.Type())
	for _, f := range l.own {
		if f.attr {
			v.FieldByIndex(f.index).SetString(e.Attr(f.name))
		} else {
			d.value(e, v.FieldByIndex(f.index), f)
		}
	}
	for c := range e.Children() {
		d.child(c, v, l, deep)
	}
}

// DecodeChild is [Decode] for one child at a time, as [Stream] gives them.
func DecodeChild[T any](c *Element, v *T) []ValueError {
	var d decoder
	value := reflect.ValueOf(v).Elem()
	d.child(c, value, layoutOf(value.Type()), false)
	return d.errors
}

func (d *decoder) child(c *Element, v reflect.Value, l *layout, deep bool) {
	switch f := l.byName[c.Name]; {
	case f == nil && deep:
		d.structure(c, v, deep)
	case f == nil:
	case f.inner == "":
		d.value(c, v.FieldByIndex(f.index), f)
	default:
		for inner := range c.All(f.inner) {
			d.value(inner, v.FieldByIndex(f.index), f)
		}
	}
}

// value reports whether it stored one.
func (d *decoder) value(e *Element, v reflect.Value, f *field) bool {
	switch v.Kind() {
	case reflect.Pointer:
		fresh := reflect.New(v.Type().Elem())
		if !d.value(e, fresh.Elem(), f) {
			return false
		}
		v.Set(fresh)
	case reflect.Slice:
		n := v.Len()
		if n == v.Cap() {
			v.Grow(max(n, 1)) // append would copy a long list five times over
		}
		v.SetLen(n + 1)
		v.Index(n).SetZero()
		if !d.value(e, v.Index(n), f) {
			v.SetLen(n)
			return false
		}
	case reflect.Struct:
		d.structure(e, v, f.deep)
	case reflect.String:
		if f.raw {
			v.SetString(strings.TrimSpace(e.Raw()))
		} else {
			v.SetString(e.Text())
		}
	default:
		if want := setScalar(e, v); want != "" {
			d.errors = append(d.errors, ValueError{e, want})
			return false
		}
	}
	return true
}

// setScalar returns what the text should have been, or "".
func setScalar(e *Element, v reflect.Value) (want string) {
	if v.Kind() == reflect.Bool {
		b, ok := e.Bool()
		if !ok {
			return "0 or 1"
		}
		v.SetBool(b)
		return ""
	}
	if v.CanInt() {
		if n, err := strconv.ParseInt(e.Text(), 10, v.Type().Bits()); err == nil {
			v.SetInt(n)
			return ""
		}
	}
	x, ok := e.Float()
	switch {
	case !ok:
		return "a number"
	case v.CanFloat():
		v.SetFloat(x)
	case math.Abs(x) >= 1<<63 || v.OverflowInt(int64(x)):
		return "a number of a plausible size"
	default:
		// Sizes and times are often written with six decimals.
		v.SetInt(int64(x))
	}
	return ""
}

// Float reads a finite number.
func (e *Element) Float() (x float64, ok bool) {
	x, err := strconv.ParseFloat(e.Text(), 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, false
	}
	return x, true
}

// Bool reads a flag, which is <name/> or a whole number.
func (e *Element) Bool() (value, ok bool) {
	if e.SelfClosed() {
		return true, true
	}
	n, err := strconv.Atoi(e.Text())
	return err == nil && n != 0, err == nil
}

package boincxml

import (
	"bytes"
	"reflect"
	"strings"
)

// Unknown returns, as written and one a line, the children of e that [Decode] skips for a T.
func Unknown[T any](e *Element) string {
	known := layoutOf(reflect.TypeFor[T]()).byName
	var rest strings.Builder
	for c := range e.Children() {
		if known[c.Name] == nil {
			rest.WriteString("    " + c.Outer() + "\n")
		}
	}
	return rest.String()
}

// EncodeWith is [Encode], with what [Unknown] returned as the element's last children.
func EncodeWith[T any](name string, v *T, unknown string) []byte {
	end := "</" + name + ">\n"
	return append(bytes.TrimSuffix(Encode(name, v), []byte(end)), unknown+end...)
}

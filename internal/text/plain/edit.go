package plain

import "reflect"

// EditStrings reaches every string that a pointer or slice leads to, outside maps and
// unexported fields, so that a new field cannot be forgotten.
func EditStrings(root any, edit func(string) string) { editStrings(reflect.ValueOf(root), edit) }

func editStrings(v reflect.Value, edit func(string) string) {
	switch v.Kind() {
	case reflect.String:
		// One that stays the same is not written, as others may be reading it.
		if text := edit(v.String()); v.CanSet() && text != v.String() {
			v.SetString(text)
		}
	case reflect.Pointer:
		editStrings(v.Elem(), edit)
	case reflect.Slice:
		for i := range v.Len() {
			editStrings(v.Index(i), edit)
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			editStrings(field, edit)
		}
	}
}

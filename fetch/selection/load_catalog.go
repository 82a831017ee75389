package selection

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"strings"
)

// parseCatalog decodes entry by entry, so that each has its defaults and its place in the file.
func (l *loader) parseCatalog(file excerpt) error {
	var whole map[string]json.RawMessage
	if err := json.Unmarshal([]byte(file.source), &whole); err != nil {
		return file.jsonError("the catalog", err)
	}
	seen := map[string]bool{}
	for key, value := range file.members() {
		if seen[key] {
			return value.errorAt(value.start, fmt.Errorf("%.40q is given twice", key))
		}
		seen[key] = true
		if err := l.parseMember(key, value); err != nil {
			return err
		}
	}
	if len(l.Apps) == 0 {
		return file.errorAtKey("apps", errors.New(`the catalog has no "apps"`))
	}
	return nil
}

func (l *loader) parseMember(key string, value excerpt) error {
	switch key {
	case "apps":
		return parseList(l, key, value, &l.Apps, App{})
	case "app_versions":
		return parseList(l, key, value, &l.Versions, Version{})
	case "jobs":
		return parseList(l, key, value, &l.Jobs, Jobs{Count: 1})
	case "in_progress":
		return parseList(l, key, value, &l.InProgress, InProgress{SentSecondsAgo: 3600})
	case "host_app_versions":
		return parseList(l, key, value, &l.Records, Record{})
	case "platforms":
		return parseEntry(l, key, value, &l.Platforms)
	case "host":
		return parseEntry(l, key, value, &l.Host)
	case "user":
		return parseEntry(l, key, value, &l.User)
	case "host_fpops_p95":
		return parseEntry(l, key, value, &l.FLOPS95)
	case "scheduler_stopped":
		return parseEntry(l, key, value, &l.Stopped)
	}
	l.warn(value.errorAt(value.start, unknownKey(key)))
	return nil
}

func unknownKey(key string) error {
	return fmt.Errorf("not known to the model, and ignored: %.40q", key)
}

// members yields the values of a well-formed object with their keys, or those of a list.
func (e excerpt) members() iter.Seq2[string, excerpt] {
	return func(yield func(string, excerpt) bool) {
		dec := json.NewDecoder(strings.NewReader(e.source[e.start:e.end]))
		open, _ := dec.Token()
		for dec.More() {
			var key string
			if open == json.Delim('{') {
				token, _ := dec.Token()
				key, _ = token.(string)
			}
			var raw json.RawMessage
			if dec.Decode(&raw) != nil {
				return
			}
			end := e.start + int(dec.InputOffset())
			if !yield(key, excerpt{e.file, e.source, end - len(raw), end}) {
				return
			}
		}
	}
}

// maxEntries bounds each list. One entry of jobs can stand for any number.
const maxEntries = 10_000

func parseList[T any](l *loader, key string, value excerpt, list *[]T, defaults T) error {
	if err := json.Unmarshal([]byte(value.source[value.start:value.end]), new([]json.RawMessage)); err != nil {
		return value.jsonError(fmt.Sprintf("%q", key), err)
	}
	for _, entry := range value.members() {
		if len(*list) == maxEntries {
			return entry.errorAt(entry.start, fmt.Errorf("%q has more than %d entries", key, maxEntries))
		}
		item := defaults
		if err := parseEntry(l, key, entry, &item); err != nil {
			return err
		}
		*list = append(*list, item)
	}
	return nil
}

func parseEntry[T any](l *loader, key string, entry excerpt, v *T) error {
	l.entries[key] = append(l.entries[key], entry)
	text := entry.source[entry.start:entry.end]
	if err := json.Unmarshal([]byte(text), v); err != nil {
		return entry.jsonError(fmt.Sprintf("a value of %q", key), err)
	}
	strict := json.NewDecoder(strings.NewReader(text))
	strict.DisallowUnknownFields()
	if err := strict.Decode(new(T)); err != nil {
		name := strings.TrimSuffix(after(err.Error(), `"`), `"`)
		l.warn(entry.errorAtKey(name, unknownKey(name)))
	}
	return nil
}

// jsonError words the decoder's error without Go's names for things.
func (e excerpt) jsonError(subject string, err error) FileError {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return e.errorAt(e.start+max(int(syntax.Offset)-1, 0), fmt.Errorf("not JSON: %w", err))
	}
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return e.errorAt(e.start, err)
	}
	if wrong.Field != "" {
		subject = fmt.Sprintf("%q", afterLast("."+wrong.Field, "."))
	}
	want := map[reflect.Kind]string{
		reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.Int64: "a whole number", reflect.Float64: "a number",
		reflect.String: "text in quotes", reflect.Slice: "a list", reflect.Struct: "an object", reflect.Map: "an object",
	}[wrong.Type.Kind()]
	return e.errorAt(e.start+int(wrong.Offset), fmt.Errorf("%s must be %s, not %.60s", subject, want, wrong.Value))
}

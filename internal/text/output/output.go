// Package output lays results out as JSON for programs and as text for a terminal.
package output

import (
	"bytes"
	"encoding/json"
	"io"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/text/plain"
)

// Schema is the version of all JSON output.
const Schema = 1

// View is a command's result: its exported fields are the JSON, and WriteText
// is the same for people.
type View interface {
	WriteText(w io.Writer)
}

// JSON writes a view as one object, with "schema" as its first key.
func JSON[V any](w io.Writer, view V) error {
	var body bytes.Buffer
	enc := json.NewEncoder(&body)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	if err := enc.Encode(view); err != nil {
		return err
	}
	rest := body.String()[1:]
	if rest == "}\n" {
		rest = "\n" + rest
	} else {
		rest = "," + rest
	}
	// The encoder lets C1 and bidirectional codes through, which a terminal would obey.
	_, err := io.WriteString(w, "{\n  \"schema\": "+strconv.Itoa(Schema)+plain.Block(rest))
	return err
}

// Text runs write and passes on its output without control codes, so that no
// view can let a server's or driver's text steer the terminal.
func Text(w io.Writer, write func(io.Writer)) error {
	var text strings.Builder
	write(&text)
	_, err := io.WriteString(w, plain.Block(text.String()))
	return err
}

// List converts a list for a view. The result is never nil, so never null in JSON.
func List[In, Out any](in []In, convert func(In) Out) []Out {
	out := make([]Out, len(in))
	for i, item := range in {
		out[i] = convert(item)
	}
	return out
}

// OrNull is for values of which the zero means unknown.
func OrNull[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

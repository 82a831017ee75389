package textfile

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestDecode(t *testing.T) {
	for in, want := range map[string]string{
		"\xef\xbb\xbfé":         "é",
		"\xff\xfe\xe9\x00a\x00": "éa",
		"\xef\xbb\xbf\xe9x":     "�x",
		"caf\xe9 x":             "caf� x",
	} {
		if got, err := Decode(strings.NewReader(in), 6); got != want || err != nil {
			t.Errorf("Decode(%q) = %q, %v; want %q", in, got, err, want)
		}
	}
	if _, err := Decode(strings.NewReader("1234567"), 6); !errors.As(err, new(TooLargeError)) {
		t.Errorf("past the limit: %v", err)
	}
}

type endless struct{ read int64 }

func (e *endless) Read(p []byte) (int, error) {
	clear(p)
	e.read += int64(len(p))
	return len(p), nil
}

func TestOnlyAMarkedStreamMayBeLarge(t *testing.T) {
	const limit = usual + MB
	for start, want := range map[string]int64{"<mark>": limit, "other": usual} {
		rest := new(endless)
		_, err := DecodeLarge(io.MultiReader(strings.NewReader(start), rest), "<mark>", limit)
		if !errors.Is(err, TooLargeError{want}) || rest.read > want+1 {
			t.Errorf("%s: %v after %d bytes", start, err, rest.read)
		}
	}
}

package textfile

import (
	"errors"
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

package plain

import "testing"

func TestControlCodesAreDisarmed(t *testing.T) {
	const in = "é\x1b[2J\u009b\u202e\xff\r\n\tb"
	if got, want := Line(in), "é�[2J���  b"; got != want {
		t.Errorf("Line = %q, want %q", got, want)
	}
	if got, want := Block(in), "é�[2J���\n\tb"; got != want {
		t.Errorf("Block = %q, want %q", got, want)
	}
}

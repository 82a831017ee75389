package demoapp

import (
	"bytes"
	"testing"
)

// The application itself is run by the tests of package runner.

func TestOutputDependsOnTheInputAlone(t *testing.T) {
	output := func(j Job) []byte {
		out, err := Output(j.Input())
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	a := Job{Name: "a", OutputBytes: 9000}
	if first := output(a); len(first) < 9000 || !bytes.Equal(first, output(a)) || bytes.Equal(output(Job{Name: "a"}), output(Job{Name: "b"})) {
		t.Errorf("the output has %d bytes, and starts %.70q", len(first), first)
	}
	for _, bad := range [][]byte{nil, []byte("<html>"), Job{OutputBytes: 1 << 30}.Input()} {
		if _, err := Output(bad); err == nil {
			t.Errorf("%q has an output", bad)
		}
	}
}

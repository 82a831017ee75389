package api

import (
	"math"
	"testing"
)

func TestRingKeepsTheLastEventsInOrder(t *testing.T) {
	var r Ring
	if got := r.After(0); got != nil {
		t.Errorf("empty, it has %v", got)
	}
	const added = 2*KeptEvents + 7
	for i := range added {
		r.Add(Event{At: float64(i + 1)})
	}
	for after, want := range map[uint64]int{0: KeptEvents, added - 3: 3, added: 0, math.MaxUint64: 0} {
		got := r.After(after)
		if len(got) != want {
			t.Errorf("after %d: %d events, want %d", after, len(got), want)
		}
		for i, e := range got {
			if n := added - want + 1 + i; e.Number != uint64(n) || e.At != float64(n) {
				t.Fatalf("after %d: in place of %d is %+v", after, n, e)
			}
		}
	}
}

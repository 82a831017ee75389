package input

import (
	"math"
	"testing"
	"time"

	"golang.org/x/sys/windows"
)

func TestIdleSince(t *testing.T) {
	const round = (1 << 32) * time.Millisecond
	for _, c := range []struct {
		tick            uint32
		sinceBoot, want time.Duration
	}{
		{1000, time.Hour, time.Hour - time.Second},
		{math.MaxUint32 - 999, round + time.Second, 2 * time.Second},
		{0, 30 * 24 * time.Hour, 30 * 24 * time.Hour},
		{5016, 5 * time.Second, 0},
	} {
		if got := idleSince(c.tick, c.sinceBoot); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestTheMouseEndsIdleness(t *testing.T) {
	read := func() time.Duration {
		r := Machine().Read(t.Context(), time.Now(), nil)
		if !r.Known {
			t.Skip(r.Doubt)
		}
		return r.Idle
	}
	for read() < 300*time.Millisecond {
		time.Sleep(50 * time.Millisecond)
	}
	const mouseMoved = 1
	began := time.Now()
	_, _, _ = windows.NewLazySystemDLL("user32.dll").NewProc("mouse_event").Call(mouseMoved, 1, 0, 0, 0)
	if idle := read(); idle > time.Since(began)+100*time.Millisecond {
		t.Errorf("idle for %v, just after a move", idle)
	}
}

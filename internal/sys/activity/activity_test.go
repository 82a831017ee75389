package activity

import (
	"testing"
	"time"
)

func TestMeter(t *testing.T) {
	var m Meter
	at := func(seconds int64) time.Time { return time.Unix(1e9+seconds, 0) }
	m.Occupy(at(0), Loads{"a": 2, "b": 0})
	m.Occupy(at(10), Loads{"a": 0}) // b has gone
	before := m.Read(at(15))
	m.Occupy(at(5), Loads{"a": 0, "b": 0}) // the clock goes back
	after := m.Read(at(6))
	if before.Devices["a"] != (Time{10, 5}) || after.Devices["a"] != (Time{10, 6}) || after.Devices["b"] != (Time{0, 11}) {
		t.Errorf("%v, then %v", before, after)
	}
}

func TestUse(t *testing.T) {
	// Two tasks share a card for half of the first step. The third step has no record.
	stretches := []Stretch{{"a", -50, 5, 1}, {"a", 0, 5, 1}, {"a", 0, 20, 0}, {"a", 35, 1e6, 1}, {"b", 0, 99, 1}}
	steps, _ := Window{0, 10}.Use(stretches, "a", 1)
	if len(steps) != Columns || *steps[0] != 0.5 || *steps[1] != 0 || steps[2] != nil || *steps[3] != 1 {
		t.Error(*steps[0], *steps[1], steps[2], *steps[3])
	}
	if _, whole := (Window{0, 10}).Use(stretches, "b", 4); *whole != 0.25 {
		t.Errorf("one CPU of four: %v", *whole)
	}
}

func TestTheWindowHoldsTheRecordUpToADay(t *testing.T) {
	const now = 1.8e9 + 0.5
	for age, step := range map[float64]int64{0: 1, 239: 1, 240: 5, 3600: 60, 20 * 3600: 360, 9 * Day: 360} {
		w := WindowFor([]Stretch{{Start: now - age}}, now)
		last, _ := w.Column(now)
		if _, shown := w.Column(now - age); w.Step != step || last != Columns-1 || shown != (age < Day) {
			t.Errorf("a record of %v s: %+v", age, w)
		}
	}
}

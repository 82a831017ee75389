package activity

import (
	"cmp"
	"math"
	"slices"
)

// Day is how far back a timeline reaches, in seconds.
const Day = 86400

// Columns is the number of steps in a timeline.
const Columns = 240

// Stretch is a time in which a device bore a load, as in [Loads]. The loads of
// stretches that overlap add up. One of 0 says only that there is a record.
type Stretch struct {
	Device string  `json:"device"`
	Start  float64 `json:"start"` // Unix seconds
	End    float64 `json:"end"`
	Load   float64 `json:"load"`
}

// Window is the time that a timeline shows: [Columns] steps, with the present in the last.
type Window struct {
	Start int64 `json:"start"`
	Step  int64 `json:"step_seconds"`
}

// WindowFor returns the last day or, for a record that would be a sliver of it, less.
func WindowFor(stretches []Stretch, now float64) Window {
	oldest := now
	for _, s := range stretches {
		oldest = min(oldest, s.Start)
	}
	step := int64(Day / Columns)
	for _, shorter := range []int64{60, 5, 1} {
		if now-oldest <= float64(shorter*(Columns-1)) {
			step = shorter
		}
	}
	// Steps begin at round times, so that the past keeps its shape from one look to the next.
	return Window{Start: (int64(now)/step + 1 - Columns) * step, Step: step}
}

// Column returns the step that an instant falls in, and whether there is one.
func (w Window) Column(at float64) (int, bool) {
	x := math.Floor((at - float64(w.Start)) / float64(w.Step))
	return int(x), x >= 0 && x < Columns
}

// Use returns how full a device was in each step, from 0 to 1 or nil without a
// record, and the same over the whole window. A load of capacity fills it.
func (w Window) Use(stretches []Stretch, device string, capacity float64) (steps []*float64, whole *float64) {
	type edge struct {
		at, load float64
		open     int
	}
	var edges []edge
	for _, s := range stretches {
		if s.Device == device && s.End > s.Start {
			edges = append(edges, edge{s.Start, s.Load, 1}, edge{s.End, -s.Load, -1})
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Compare(a.at, b.at) })

	var known, used [Columns]float64
	var level edge
	for _, e := range edges {
		if level.open > 0 {
			w.spread(&known, level.at, e.at, 1)
			w.spread(&used, level.at, e.at, min(max(level.load/capacity, 0), 1))
		}
		level = edge{e.at, level.load + e.load, level.open + e.open}
	}
	var allKnown, allUsed float64
	for x := range Columns {
		steps = append(steps, fraction(used[x], known[x]))
		allKnown, allUsed = allKnown+known[x], allUsed+used[x]
	}
	return steps, fraction(allUsed, allKnown)
}

// spread adds to each column its part of the time between two instants.
func (w Window) spread(columns *[Columns]float64, from, to, weight float64) {
	from, to = max((from-float64(w.Start))/float64(w.Step), 0), min((to-float64(w.Start))/float64(w.Step), Columns)
	for x := math.Floor(from); x < to; x++ {
		columns[int(x)] += weight * (min(to, x+1) - max(from, x))
	}
}

func fraction(part, whole float64) *float64 {
	if whole <= 0 {
		return nil
	}
	return new(math.Round(1000*part/whole) / 1000)
}

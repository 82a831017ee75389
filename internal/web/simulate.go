package web

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/text/words"
)

//go:embed simulate.html
var simulationMarkup string

// Simulation is the page of `simulate --html`, which needs no other file.
type Simulation struct {
	Heading, Lost, Behind string
	Policies              []string
	Measures, Verdicts    [][]string
	Hosts                 []Chart
	Width                 int // of a timeline, in columns
}

// Chart holds the timelines of one host.
type Chart struct {
	Name, Title string
	Seconds     float64
	Projects    []ChartKey
	Groups      []ChartGroup
}

// ChartKey says which project a colour stands for.
type ChartKey struct{ Name, Class, Traits string }

// ChartGroup is the timelines of one device, or those of the outages.
type ChartGroup struct {
	Name string
	Rows []ChartRow
}

// ChartRow is one timeline.
type ChartRow struct {
	Label, Note string
	Thin        bool
	Areas       []ChartArea // back to front
}

// ChartArea is an SVG path and its class in the page's style.
type ChartArea struct{ Class, Path string }

// ProjectClass returns the class that colours a host's project i.
func ProjectClass(i int) string {
	const colours = 6
	return fmt.Sprint("p", i%colours)
}

// TrackHeight is that of a timeline, in its own units.
const TrackHeight = 32

// Height is [TrackHeight].
func (Simulation) Height() int { return TrackHeight }

// Write writes the page.
func (s Simulation) Write(w io.Writer) error {
	t, err := template.New("").Parse(simulationMarkup)
	if err != nil {
		return err
	}
	return t.Execute(w, s)
}

// StepArea returns an SVG path that fills each column, one unit wide, to a fraction of [TrackHeight].
func StepArea(fills []float64) string {
	var path strings.Builder
	fmt.Fprintf(&path, "M0 %d", TrackHeight)
	last := float64(TrackHeight)
	for x, fill := range fills {
		// Whole units would drop every sliver, and those add up.
		if y := math.Round(100*TrackHeight*(1-min(fill, 1))) / 100; y != last {
			fmt.Fprintf(&path, "H%dV%g", x, y)
			last = y
		}
	}
	fmt.Fprintf(&path, "H%dV%dZ", len(fills), TrackHeight)
	return path.String()
}

// ChartTick is a mark on the time axis.
type ChartTick struct {
	Percent float64
	Label   string
}

// Ticks marks round times, few enough to fit a phone.
func (c Chart) Ticks() (ticks []ChartTick) {
	const most = 7
	steps := []float64{0.25, 0.5, 1, 2, 4, 6, 12, 24, 2 * 24, 5 * 24, 10 * 24, 30 * 24, 60 * 24}
	step := steps[len(steps)-1]
	if i := slices.IndexFunc(steps, func(hours float64) bool { return hours*3600*most >= c.Seconds }); i >= 0 {
		step = steps[i]
	}
	for hours := 0.0; hours*3600 < 0.92*c.Seconds; hours += step {
		label := words.Decimal(hours, 2) + " h"
		if step >= 24 {
			label = words.Decimal(hours/24, 0) + " d"
		}
		ticks = append(ticks, ChartTick{math.Round(hours*3600/c.Seconds*1e4) / 100, label})
	}
	return ticks
}

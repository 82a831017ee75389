package render

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

//go:embed simulate.html
var simulationMarkup string

// projectColours is the number of classes p0, p1 and so on in the page's style.
const projectColours = 6

// TrackHeight is the number of steps in which a timeline shows how full a device is.
const TrackHeight = 32

type simulationPage struct {
	Heading, Lost, Behind string
	Policies              []string
	Measures, Verdicts    [][]string
	Hosts                 []hostChart
	Width, Height         int
}

type hostChart struct {
	Name, Title string
	Projects    []projectKey
	Ticks       []axisTick
	Groups      []trackGroup
}

type projectKey struct{ Name, Class, Traits string }

type axisTick struct {
	Percent float64
	Label   string
}

type trackGroup struct {
	Name string
	Rows []trackRow
}

type trackRow struct {
	Label, Note string
	Thin        bool
	Areas       []trackArea // back to front
}

type trackArea struct{ Class, Path string }

// WritePage writes a page that needs no other file, with the timelines of some hosts.
func (v *Simulation) WritePage(w io.Writer, shown []*sim.Comparison) error {
	page := simulationPage{
		Heading: v.heading(), Lost: lostTimeWords, Policies: policyTitles[:], Measures: v.measures(),
		Hosts: output.List(shown, newHostChart), Width: sim.Columns, Height: TrackHeight,
	}
	if v.Hosts > 1 {
		page.Verdicts = v.verdicts()
		if len(v.Behind) > 0 {
			page.Behind = v.behindWords()
		}
	}
	t, err := template.New("").Parse(simulationMarkup)
	if err != nil {
		return err
	}
	return t.Execute(w, page)
}

func projectClass(i int) string { return fmt.Sprint("p", i%projectColours) }

func newHostChart(c *sim.Comparison) hostChart {
	chart := hostChart{
		Name: "Timelines of " + c.Name, Ticks: axisTicks(c.Seconds),
		Title: fmt.Sprintf("%s. Useful work against the better stock setting: %s.", simulatedHostWords(c), changeWords(c.UsefulWork())),
	}
	outages := trackGroup{Name: "Outages"}
	for i := range c.Projects {
		p := &c.Projects[i]
		chart.Projects = append(chart.Projects, projectKey{p.Name, projectClass(i), simulatedProjectWords(p)})
		if len(c.Outages[i]) > 0 {
			outages.Rows = append(outages.Rows, outageRow(p.Name, c.Outages[i], c.Seconds))
		}
	}
	if outages.Rows != nil {
		chart.Groups = append(chart.Groups, outages)
	}
	for d := range c.Results[sim.Device].Devices {
		group := trackGroup{Name: trackName(&c.Results[sim.Device].Devices[d])}
		for p := range sim.Policies {
			track := &c.Results[p].Devices[d]
			group.Rows = append(group.Rows, trackRow{Label: policyTitles[p], Note: spentWords(c.Spent(track)), Areas: stackedAreas(track, c.Seconds)})
		}
		chart.Groups = append(chart.Groups, group)
	}
	return chart
}

func outageRow(project string, outages []sim.Interval, seconds float64) trackRow {
	var path strings.Builder
	down := 0.0
	for _, o := range outages {
		down += o.End - o.Start
		fmt.Fprintf(&path, "M%.1f 0H%.1fV%dH%.1[1]fZ", o.Start/seconds*sim.Columns, o.End/seconds*sim.Columns, TrackHeight)
	}
	return trackRow{Label: project, Note: words.Span(down) + " down", Thin: true, Areas: []trackArea{{"down", path.String()}}}
}

// stackedAreas draws each use up to the sum of itself and those below it, so
// that the page's size depends on the number of columns and not of tasks.
func stackedAreas(t *sim.Track, seconds float64) (areas []trackArea) {
	full := float64(t.Count) * seconds / sim.Columns
	tops := make([]float64, sim.Columns)
	add := func(class string, part func(*sim.Use) float64) {
		if part(&t.Use) < 1 {
			return
		}
		for x := range tops {
			tops[x] += part(&t.Timeline[x]) / full
		}
		areas = append(areas, trackArea{class, StepArea(tops)})
	}
	for i := range t.Busy {
		add(projectClass(i), func(u *sim.Use) float64 { return u.Busy[i] })
	}
	add("failing", func(u *sim.Use) float64 { return u.Failing })
	add("starved", func(u *sim.Use) float64 { return u.Starved })
	slices.Reverse(areas)
	return areas
}

// StepArea returns an SVG path that fills each column, one unit wide, to a fraction of [TrackHeight].
func StepArea(fills []float64) string {
	var path strings.Builder
	fmt.Fprintf(&path, "M0 %d", TrackHeight)
	last := TrackHeight
	for x, fill := range fills {
		if y := TrackHeight - int(math.Round(TrackHeight*min(fill, 1))); y != last {
			fmt.Fprintf(&path, "H%dV%d", x, y)
			last = y
		}
	}
	fmt.Fprintf(&path, "H%dV%dZ", len(fills), TrackHeight)
	return path.String()
}

// axisTicks marks round times, few enough to fit a phone.
func axisTicks(seconds float64) (ticks []axisTick) {
	const most = 7
	steps := []float64{0.25, 0.5, 1, 2, 4, 6, 12, 24, 2 * 24, 5 * 24, 10 * 24, 30 * 24, 60 * 24}
	step := steps[len(steps)-1]
	if i := slices.IndexFunc(steps, func(hours float64) bool { return hours*3600*most >= seconds }); i >= 0 {
		step = steps[i]
	}
	for hours := 0.0; hours*3600 < 0.92*seconds; hours += step {
		label := words.Decimal(hours, 2) + " h"
		if step >= 24 {
			label = words.Decimal(hours/24, 0) + " d"
		}
		ticks = append(ticks, axisTick{math.Round(hours*3600/seconds*1e4) / 100, label})
	}
	return ticks
}

package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/internal/web"
)

// page returns the page, with the timelines of some hosts.
func (v *simulationView) page(shown []*sim.Comparison) web.Simulation {
	page := web.Simulation{
		Heading: v.heading(), Lost: lostTimeWords, Policies: policyTitles[:], Measures: v.measures(),
		Hosts: output.List(shown, newHostChart), Width: sim.Columns,
	}
	if v.Hosts > 1 {
		page.Verdicts = v.verdicts()
		if len(v.Behind) > 0 {
			page.Behind = v.behindWords()
		}
	}
	return page
}

func newHostChart(c *sim.Comparison) web.Chart {
	chart := web.Chart{
		Name: "Timelines of " + c.Name, Seconds: c.Seconds,
		Title: fmt.Sprintf("%s. Useful work against the better stock setting: %s.", simulatedHostWords(c), changeWords(c.UsefulWork())),
	}
	outages := web.ChartGroup{Name: "Outages"}
	for i := range c.Projects {
		p := &c.Projects[i]
		chart.Projects = append(chart.Projects, web.ChartKey{Name: p.Name, Class: web.ProjectClass(i), Traits: simulatedProjectWords(p)})
		if len(c.Outages[i]) > 0 {
			outages.Rows = append(outages.Rows, outageRow(p.Name, c.Outages[i], c.Seconds))
		}
	}
	if outages.Rows != nil {
		chart.Groups = append(chart.Groups, outages)
	}
	for d := range c.Results[sim.Device].Devices {
		group := web.ChartGroup{Name: trackName(c.Results[sim.Device].Devices, d)}
		for p := range sim.Policies {
			track := &c.Results[p].Devices[d]
			group.Rows = append(group.Rows, web.ChartRow{Label: policyTitles[p], Note: spentWords(c.Spent(track)), Areas: stackedAreas(track, c.Seconds)})
		}
		chart.Groups = append(chart.Groups, group)
	}
	return chart
}

func outageRow(project string, outages []sim.Interval, seconds float64) web.ChartRow {
	var path strings.Builder
	down := 0.0
	for _, o := range outages {
		down += o.End - o.Start
		fmt.Fprintf(&path, "M%.1f 0H%.1fV%dH%.1[1]fZ", o.Start/seconds*sim.Columns, o.End/seconds*sim.Columns, web.TrackHeight)
	}
	return web.ChartRow{Label: project, Note: words.Span(down) + " down", Thin: true, Areas: []web.ChartArea{{Class: "down", Path: path.String()}}}
}

// stackedAreas draws each use up to the sum of itself and those below it, so
// that the page's size depends on the number of columns and not of tasks.
func stackedAreas(t *sim.Track, seconds float64) (areas []web.ChartArea) {
	full := float64(t.Count) * seconds / sim.Columns
	tops := make([]float64, sim.Columns)
	add := func(class string, part func(*sim.Use) float64) {
		sum := 0.0
		for x := range tops {
			seconds := part(&t.Timeline[x])
			tops[x], sum = tops[x]+seconds/full, sum+seconds
		}
		if sum >= 1 {
			areas = append(areas, web.ChartArea{Class: class, Path: web.StepArea(tops)})
		}
	}
	for i := range t.Busy {
		// What a faster version would have saved is drawn apart, and overcommitted CPUs do not push the losses out of view.
		add(web.ProjectClass(i), func(u *sim.Use) float64 {
			busy := 0.0
			for _, b := range u.Busy {
				busy += b
			}
			return u.Busy[i] / cmp.Or(busy, 1) * max(min(busy-u.Slower, full-u.Lost()), 0)
		})
	}
	add("slower", func(u *sim.Use) float64 { return u.Slower })
	add("failing", func(u *sim.Use) float64 { return u.Failing })
	add("starved", func(u *sim.Use) float64 { return u.Starved })
	slices.Reverse(areas)
	return areas
}

package cli

import (
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/internal/web"
)

func simulatedPage(t *testing.T, args ...string) string {
	path := filepath.Join(t.TempDir(), "page.html")
	alongside(t, t.TempDir(), append([]string{"simulate", "--html", path}, args...)...)
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// percentUnder measures a path of steps.
func percentUnder(path string) (area float64) {
	x, y := 0.0, float64(web.TrackHeight)
	for _, step := range regexp.MustCompile(`H([\d.]+)V([\d.]+)`).FindAllStringSubmatch(path, -1) {
		to, _ := strconv.ParseFloat(step[1], 64)
		area, x = area+(to-x)*(web.TrackHeight-y), to
		y, _ = strconv.ParseFloat(step[2], 64)
	}
	return 100 * area / (sim.Columns * web.TrackHeight)
}

func TestTheLossDrawnIsTheLossStated(t *testing.T) {
	t.Parallel()
	drawn := map[string]bool{}
	for _, host := range []string{"17", "3", "9"} {
		page := simulatedPage(t, "--only", host, "--seed", "3", "--days", "2")
		for _, row := range regexp.MustCompile(`(?s)aria-label="([^"]*, ([\d.]+)% lost)">(.*?)</svg>`).FindAllStringSubmatch(page, -1) {
			// The areas lie back to front, so the losses show between the first and the first of a project.
			top, useful := 0.0, 0.0
			for _, area := range regexp.MustCompile(`class="(\w+)" d="([^"]*)"`).FindAllStringSubmatch(row[3], -1) {
				if top, drawn[area[1]] = max(top, percentUnder(area[2])), true; area[1][0] == 'p' {
					useful = max(useful, percentUnder(area[2]))
				}
			}
			if stated, _ := strconv.ParseFloat(row[2], 64); math.Abs(top-useful-stated) > 0.06 {
				t.Errorf("host %s, %s: %.2f%% is drawn", host, row[1], top-useful)
			}
		}
	}
	if !drawn["slower"] || !drawn["starved"] || !drawn["failing"] {
		t.Errorf("not every kind of loss was met: %v", drawn)
	}
}

func TestSimulatedCardsAreToldApart(t *testing.T) {
	t.Parallel()
	headings := regexp.MustCompile(`<h3>.*</h3>`).FindAllString(simulatedPage(t, "--host", "sixteen-cards", "--days", "0.1"), -1)
	if slices.Sort(headings); len(slices.Compact(slices.Clone(headings))) != 17 {
		t.Errorf("%q", headings)
	}
}

package web

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/internal/version"
)

//go:embed page.html
var markup string

// pageTemplate is parsed for the first reader, if one ever comes.
var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"span":      words.Span,
		"size":      words.Size[int64],
		"count":     words.Count,
		"percent":   func(x float64) string { return fmt.Sprintf("%.0f%%", math.Floor(100*x+1e-9)) },
		"capital":   capital,
		"shortID":   func(id string) string { return strings.TrimPrefix(id, "0000:") },
		"someOf":    func(tasks []RunningTask) []RunningTask { return tasks[:min(len(tasks), tasksShown)] },
		"others":    func(tasks []RunningTask) int { return max(len(tasks)-tasksShown, 0) },
		"trackFor":  newTrack,
		"strangers": strangers,
	}).Parse(markup))
})

// tasksShown keeps a host with many CPUs to a screenful.
const tasksShown = 4

// strangers names the largest processes on a card that are no task's.
func strangers(v *telemetry.Live) string {
	var names []string
	for _, p := range v.Processes {
		if p.Task == nil && len(names) < 2 {
			names = append(names, p.Words())
		}
	}
	return strings.Join(names, ", ")
}

func writePage(w io.Writer, v *Overview) error { return pageTemplate().Execute(w, page{v}) }

// page gives the template what it cannot work out.
type page struct{ *Overview }

func (page) Version() string { return version.String() }

func (p page) Now() time.Time { return time.Unix(p.Time, 0) }

func (p page) Since(instant int64) float64 { return float64(max(p.Time-instant, 0)) }

func (p page) Seconds() float64 { return float64(p.Window.Step * activity.Columns) }

func (p page) WholeDay() bool { return p.Seconds() == activity.Day }

func (page) ViewBox() string { return fmt.Sprintf("0 0 %d %d", activity.Columns, TrackHeight) }

func (p page) Found(s finding.Severity) (n int) {
	for _, f := range p.Findings {
		if f.Severity == s {
			n++
		}
	}
	return n
}

// AllAtWork reports whether no device has anything to say for itself.
func (p page) AllAtWork() bool {
	return !slices.ContainsFunc(p.Devices, func(d DeviceOverview) bool { return len(d.Causes) > 0 })
}

// Tasks adds up what runs, what the projects hold, and what has finished.
func (p page) Tasks() (sum struct{ Running, Held, Finished int }) {
	running := map[[2]string]bool{} // a task may have several cards
	for _, d := range p.Devices {
		for _, t := range d.Running {
			running[[2]string{t.Project, t.Name}] = true
		}
	}
	sum.Running = len(running)
	for _, project := range p.Projects {
		sum.Held, sum.Finished = sum.Held+project.Tasks, sum.Finished+project.Totals.Finished
	}
	return sum
}

// mark is a place along a timeline.
type mark struct{ At, Label string }

func along(columns float64) string { return fmt.Sprintf("%.2f%%", 100*columns/activity.Columns) }

// Ticks marks round local times, few enough to fit a phone.
func (p page) Ticks() (ticks []mark) {
	every := map[int64]int64{1: 60, 5: 300, 60: 3600, 360: 4 * 3600}[p.Window.Step]
	for x := range int64(activity.Columns) {
		at := time.Unix(p.Window.Start+x*p.Window.Step, 0)
		_, offset := at.Zone()
		if (at.Unix()+int64(offset))%every < p.Window.Step && x > activity.Columns/20 && x < activity.Columns*6/7 {
			ticks = append(ticks, mark{along(float64(x)), at.Format("15:04")})
		}
	}
	return ticks
}

// track is a device's timeline.
type track struct {
	Recorded, Used string // SVG paths
	Failures       []mark
	Failed         int
}

func newTrack(d DeviceOverview) (t track) {
	recorded, used := make([]float64, len(d.Use)), make([]float64, len(d.Use))
	for x, use := range d.Use {
		if use != nil {
			recorded[x], used[x] = 1, *use
		}
	}
	t.Recorded, t.Used = StepArea(recorded), StepArea(used)
	for x, n := range d.Failures {
		if t.Failed += n; n > 0 {
			t.Failures = append(t.Failures, mark{At: along(float64(x) + 0.5), Label: fmt.Sprint(n, " failed")})
		}
	}
	return t
}

func capital(text any) string {
	s := fmt.Sprint(text)
	first, size := utf8.DecodeRuneInString(s)
	if size == 0 || strings.HasPrefix(s, "http") {
		return s
	}
	return string(unicode.ToUpper(first)) + s[size:]
}

// piece is a part of a text, which is a command if it stood between backquotes.
type piece struct {
	Text    string
	Command bool
}

// Pieces splits a text at its commands, and makes ours fit to be run as they stand.
func (p page) Pieces(text string) (pieces []piece) {
	if strings.Count(text, "`")%2 != 0 {
		return []piece{{Text: text}}
	}
	for i, part := range strings.Split(text, "`") {
		if i%2 == 1 && strings.HasPrefix(part, "fetchagent ") {
			part += p.Flags
		}
		pieces = append(pieces, piece{part, i%2 == 1})
	}
	return pieces
}

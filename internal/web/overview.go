package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/plain"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Overview is all that the status page, its JSON and its metrics tell, of `run`
// or of `watch`. It is plain data, shares no memory with its source, and does
// not grow with the queue.
type Overview struct {
	Command string `json:"command"`
	Time    int64  `json:"time"`
	// Notice says why nothing computes, if so.
	Notice   *string           `json:"notice"`
	Window   activity.Window   `json:"timeline"`
	Devices  []DeviceOverview  `json:"devices"` // the cards, then the CPU
	Projects []ProjectOverview `json:"projects"`
	Findings []finding.Finding `json:"findings"` // the gravest first

	// Flags is what a command on the page needs, to reach the agent that it is meant for.
	Flags string `json:"-"`
}

// DeviceOverview is a card, or all the CPUs.
type DeviceOverview struct {
	ID       string        `json:"id"`
	Name     string        `json:"name"`
	Resource wire.Resource `json:"resource"`
	// Count is the number of CPUs that may be used, or 1.
	Count  int    `json:"count"`
	Memory *int64 `json:"memory_bytes"`
	activity.Standing
	// Why has the words of the causes.
	Why     []string      `json:"why"`
	Running []RunningTask `json:"running"`
	activity.Queue
	// Sharing is nil for the CPU, and beside the stock client.
	Sharing *api.Sharing `json:"sharing"`
	// Live is nil for the CPU.
	*telemetry.Live
	// Use and Failures have an entry for each step of the window, and MeanUse is over all.
	Use      []*float64    `json:"use"`
	MeanUse  *float64      `json:"mean_use"`
	Failures []int         `json:"failures"`
	Totals   activity.Time `json:"totals"`
}

// RunningTask is a task on a device.
type RunningTask struct {
	Name      string   `json:"name"`
	Project   string   `json:"project_name"`
	Version   string   `json:"version"`
	Fraction  float64  `json:"fraction_done"`
	Remaining *float64 `json:"remaining_seconds"`
}

// ProjectOverview is an attached project.
type ProjectOverview struct {
	URL   string `json:"url"`
	Name  string `json:"name"`
	Tasks int    `json:"tasks"`
	// Notes say what holds its requests back.
	Notes  []string        `json:"notes"`
	Last   *api.Summary    `json:"last_exchange"`
	Totals activity.Counts `json:"totals"`
}

func newDeviceOverview(id, name string, r wire.Resource, n int, memory int64) DeviceOverview {
	return DeviceOverview{
		ID: id, Name: strings.Join(strings.Fields(words.ShortName(name)), " "), Resource: r, Count: n, Memory: output.OrNull(memory),
		Running: []RunningTask{}, Failures: make([]int, activity.Columns),
	}
}

// CardOverview starts that of a card.
func CardOverview(d *probe.Device) DeviceOverview {
	return newDeviceOverview(d.ID, cmp.Or(d.Name.Value, d.ID), wire.Resource(d.Vendor), 1, d.Memory().Value)
}

// CPUOverview starts that of the CPUs.
func CPUOverview(model string, cpus int, memory int64) DeviceOverview {
	model, _, _ = strings.Cut(model, " [") // the stock client adds the family and stepping
	return newDeviceOverview(activity.CPU, cmp.Or(model, "CPU"), wire.CPU, max(cpus, 1), memory)
}

func (v *Overview) device(id string) *DeviceOverview {
	for i := range v.Devices {
		if v.Devices[i].ID == id {
			return &v.Devices[i]
		}
	}
	return nil
}

// Failed marks a failure on a device's timeline.
func (v *Overview) Failed(id string, at float64) {
	if x, shown := v.Window.Column(at); shown && v.device(id) != nil {
		v.device(id).Failures[x]++
	}
}

// Finish adds the timelines and totals, and makes all text fit to show.
func (v *Overview) Finish(stretches []activity.Stretch, totals activity.Totals, keys ...wire.Secret) *Overview {
	for i := range v.Devices {
		d := &v.Devices[i]
		d.Use, d.MeanUse = v.Window.Use(stretches, d.ID, float64(d.Count))
		d.Totals, d.Causes, d.Why = totals.Devices[d.ID], slices.Clone(d.Causes), d.Whys()
	}
	for i := range v.Projects {
		v.Projects[i].Totals = totals.Projects[v.Projects[i].URL]
	}
	plain.EditStrings(v, func(s string) string {
		if s = words.Redacted(s, keys); len(s) > maxShownText {
			s = s[:maxShownText] + "…"
		}
		// A copy, since a slice of the client's state file would keep all of it in memory.
		return strings.Clone(plain.Line(strings.ToValidUTF8(s, "\uFFFD")))
	})
	return v
}

// maxShownText is the most bytes of any one text.
const maxShownText = 2000

// ProjectNotes takes each state that a project can be in, and the seconds until it may be asked.
func ProjectNotes(paused, noNewWork bool, wait float64) []string {
	notes := []string{}
	if paused {
		notes = append(notes, "paused")
	}
	if noNewWork {
		notes = append(notes, "no new work")
	}
	if wait >= 1 {
		notes = append(notes, "no request for "+words.Span(wait))
	}
	return notes
}

// Count returns how many devices are in a state.
func (v *Overview) Count(state activity.State) (n int) {
	for _, d := range v.Devices {
		if d.State == state {
			n++
		}
	}
	return n
}

// Blind reports whether it is not known what runs.
func (v *Overview) Blind() bool { return v.Count(activity.Unknown) > 0 }

// Headline says in a few words how the machine is doing.
func (v *Overview) Headline() string {
	switch working, failing := v.Count(activity.Working), v.Count(activity.Failing); {
	case v.Blind():
		return "It is not known what runs"
	case failing > 0:
		return "Tasks are failing on " + words.Count(failing, "device")
	case working == 0:
		return "Nothing is computing"
	case len(v.Devices) == 1:
		return "The CPU is at work"
	case working == len(v.Devices):
		return "Every device is at work"
	default:
		return fmt.Sprintf("%d of %d devices at work", working, len(v.Devices))
	}
}

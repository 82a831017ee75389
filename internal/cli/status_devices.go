package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// deviceStatus is what a card, or the CPU, is doing.
type deviceStatus struct {
	activity.Standing
	Running []string `json:"running"`
	activity.Queue

	name, memory, note string
}

// CardStatus is a card and its work.
type CardStatus struct {
	GPU
	deviceStatus
	telemetry.Live
	Paused       bool        `json:"paused"`
	Hold         *api.Hold   `json:"hold"`
	TasksPerCard *int        `json:"tasks_per_card"`
	Sharing      api.Sharing `json:"sharing"`
}

type cpuStatus struct {
	Count int `json:"count"`
	deviceStatus
}

func deviceStatuses(s *api.Snapshot) (cards []CardStatus, cpu cpuStatus) {
	cards = []CardStatus{}
	queues := s.Queues()
	for _, d := range s.Devices {
		status := deviceStatus{Standing: d.Standing, Running: []string{}, Queue: queues[d.ID], memory: "unknown"}
		for i := range s.Tasks {
			if t := &s.Tasks[i]; t.Running != nil && slices.Contains(t.Devices(), d.ID) {
				status.Running = append(status.Running, t.Name)
			}
		}
		card := s.Host.Device(d.ID)
		if card == nil {
			status.name, status.memory = words.Count(d.Count, "CPU"), words.Megabytes(int64(s.Host.System.Memory))
			cpu = cpuStatus{d.Count, status}
			continue
		}
		if status.name = words.Card(card); card.Memory().Known() {
			status.memory = words.Megabytes(card.Memory().Value)
		}
		if d.TasksAtOnce > 0 {
			status.note = fmt.Sprintf(" (takes %d)", d.TasksAtOnce)
		} else if d.Sharing.Auto {
			status.note = " (auto)"
		}
		gpu := newGPU(card)
		if s.Began > 0 || d.FreeMemory != nil {
			gpu.FreeVRAM = d.FreeMemory // the probe's may be minutes old
		}
		cards = append(cards, CardStatus{gpu, status, d.Live.Clone(), d.Paused, output.OrNull(d.Hold), output.OrNull(d.TasksAtOnce), d.Sharing})
	}
	return cards, cpu
}

func (d deviceStatus) row() []string {
	doing := string(d.State)
	if d.State == activity.Working {
		doing = "running " + words.Count(len(d.Running), "task")
	}
	return []string{d.name, d.memory, doing + d.note, strconv.Itoa(d.Tasks)}
}

// writeDevices gives the table, and then the causes, once for all the devices that share them.
func (v Status) writeDevices(w io.Writer) {
	all := append(output.List(v.GPUs, func(c CardStatus) deviceStatus { return c.deviceStatus }), v.CPU.deviceStatus)
	fmt.Fprintln(w)
	output.Table(w, "", []string{"Device", "Memory", "State", "Queued"}, output.List(all, deviceStatus.row))
	for _, c := range v.GPUs {
		for _, line := range c.Sharing.Words() {
			output.Wrapped(w, "  ", c.name+", "+line+".")
		}
	}
	for rest := slices.Clone(all); len(rest) > 0; {
		first := rest[0]
		var names []string
		rest = slices.DeleteFunc(rest, func(d deviceStatus) bool {
			alike := slices.Equal(d.Causes, first.Causes)
			if alike && d.SpareCPUs > 0 {
				names = append(names, fmt.Sprintf("%d of the %s", d.SpareCPUs, d.name))
			} else if alike {
				names = append(names, d.name)
			}
			return alike
		})
		if len(names) == len(all) && len(all) > 1 && v.CPU.SpareCPUs == 0 {
			names = []string{"any device"}
		}
		if len(first.Causes) > 0 {
			lead := cmp.Or(map[activity.State]string{activity.Unknown: "Nothing is known of ", activity.Failing: "Tasks fail on "}[first.State], "No task runs on ")
			output.Wrapped(w, "  ", lead+words.And(names)+": "+strings.Join(first.Whys(), "; ")+".")
			output.Wrapped(w, "    fix: ", strings.Join(first.Fixes(), " "))
		}
	}
}

package telemetry

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
)

// Live is what every view shows of a card's last reading. What is nil is unknown.
type Live struct {
	Utilization *float64        `json:"utilization"`
	UsedMemory  *int64          `json:"used_vram_bytes"`
	Celsius     *float64        `json:"temperature_celsius"`
	Watts       *float64        `json:"power_watts"`
	WattLimit   *float64        `json:"power_limit_watts"`
	ClockMHz    *float64        `json:"clock_mhz"`
	Throttle    *probe.Throttle `json:"throttle"`
	Asleep      bool            `json:"asleep"`
	// Processes has the largest first. Unless AllProcesses is set, there may be others.
	Processes    []Process `json:"processes"`
	AllProcesses bool      `json:"processes_complete"`
}

// Process is one that has a card open.
type Process struct {
	PID    int     `json:"pid"`
	Name   *string `json:"name"`
	Task   *string `json:"task"`
	Memory *int64  `json:"used_vram_bytes"`
}

// Live describes a card, in memory of its own. Nil evidence knows nothing of it.
func (e *Evidence) Live(id string) Live {
	r := cmp.Or(e.Card(id), new(Card)).Now
	v := Live{
		Utilization: rounded(r.Utilization), UsedMemory: bytes(r.UsedMemory), Celsius: rounded(r.Celsius), Watts: rounded(r.Watts),
		WattLimit: rounded(r.WattLimit), ClockMHz: rounded(r.ClockMHz), Throttle: output.OrNull(r.Throttle), Asleep: r.Asleep,
		AllProcesses: r.Users != nil && !r.Partial,
	}
	v.Processes = output.List(r.Users, func(u probe.User) Process {
		p := Process{PID: u.PID, Name: output.OrNull(u.Name), Memory: bytes(u.Memory)}
		if i := slices.IndexFunc(e.Runs, func(run Run) bool { return run.PID == u.Head }); i >= 0 && u.Head != 0 {
			p.Task = new(e.Runs[i].Name)
		}
		return p
	})
	size := func(p Process) int64 { return *cmp.Or(p.Memory, new(int64)) }
	slices.SortStableFunc(v.Processes, func(a, b Process) int { return cmp.Compare(size(b), size(a)) })
	return v
}

func rounded(x *float64) *float64 {
	if x == nil {
		return nil
	}
	return new(float64(int64(*x*1000+0.5)) / 1000)
}

func bytes(s *probe.Size) *int64 {
	if s == nil {
		return nil
	}
	return new(int64(*s))
}

// Clone returns a copy that shares no text with v.
func (v Live) Clone() Live {
	own := func(s *string) *string {
		if s == nil {
			return nil
		}
		return new(*s)
	}
	if v.Throttle != nil {
		v.Throttle = new(*v.Throttle)
	}
	v.Processes = output.List(v.Processes, func(p Process) Process { return Process{p.PID, own(p.Name), own(p.Task), p.Memory} })
	return v
}

// Cells words the load, the memory in use, the temperature, the power and the throttling. Each is "" if unknown.
func (v Live) Cells() (cells [5]string) {
	if v.Asleep {
		cells[0] = "asleep"
	} else if v.Utilization != nil {
		cells[0] = Percent(*v.Utilization)
	}
	if v.UsedMemory != nil {
		cells[1] = words.Megabytes(*v.UsedMemory)
	}
	if v.Celsius != nil {
		cells[2] = words.Decimal(*v.Celsius, 0) + " °C"
	}
	if v.Watts != nil && v.WattLimit != nil {
		cells[3] = words.Decimal(*v.Watts, 0) + " of " + words.Decimal(*v.WattLimit, 0) + " W"
	} else if v.Watts != nil {
		cells[3] = words.Decimal(*v.Watts, 0) + " W"
	}
	if v.Throttle != nil {
		cells[4] = map[probe.Throttle]string{probe.Unthrottled: "no", probe.PowerCap: "at its power limit", probe.Brake: "by its protection", probe.Heat: "by heat"}[*v.Throttle]
	}
	return cells
}

// Phrases words what is known, each part able to stand alone.
func (v Live) Phrases() []string {
	cells := v.Cells()
	if v.Utilization != nil {
		cells[0] += " load"
	}
	if v.UsedMemory != nil {
		cells[1] += " in use"
	}
	if v.Throttle != nil && (*v.Throttle == probe.Heat || *v.Throttle == probe.Brake) {
		cells[4] = "slowed " + cells[4]
	} else {
		cells[4] = ""
	}
	return slices.DeleteFunc(cells[:], func(s string) bool { return s == "" })
}

// Words names a process, with its memory.
func (p Process) Words() string {
	text := "process " + words.Decimal(float64(p.PID), 0)
	if p.Memory != nil {
		text += ", " + words.Megabytes(*p.Memory)
	}
	return *cmp.Or(p.Task, p.Name, new("unnamed")) + " (" + text + ")"
}

// Percent words a part of 1.
func Percent(x float64) string { return words.Decimal(100*x, 0) + "%" }

package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// LimitsStatus is what the modes and the preferences allow.
type LimitsStatus struct {
	Computing *api.Hold `json:"computing"`
	Network   *api.Hold `json:"network"`
	InUse     bool      `json:"in_use"`
	CPUs      api.Cap   `json:"cpus"`
	Duty      api.Cap   `json:"duty"`
	Memory    api.Cap   `json:"memory_bytes"`
	Up        api.Cap   `json:"up_bytes_per_second"`
	Down      api.Cap   `json:"down_bytes_per_second"`

	lines []string
}

func limitsStatus(s *api.Snapshot) LimitsStatus {
	l := &s.Limits
	v := LimitsStatus{
		Computing: output.OrNull(l.Computing), Network: output.OrNull(l.Network), InUse: l.InUse,
		CPUs: l.CPUs, Duty: l.Duty, Memory: l.Memory, Up: l.Up, Down: l.Down,
	}
	if notice := l.Notice(s.Now); notice != "" {
		v.lines = append(v.lines, notice)
	}
	held := func(what string, h api.Hold) {
		if h.Reason != "" && h.Reason != api.RestPaused { // the modes have their own lines
			v.lines = append(v.lines, what+" "+h.Words(s.Now)+".")
		}
	}
	for i := range s.Host.Devices {
		if card := &s.Host.Devices[i]; card.Usable() && !s.Devices[i].Ignored {
			held(words.Card(card)+" does no work", s.Devices[i].Hold)
		}
	}
	held("The network is not used", l.Network)

	capped := func(c api.Cap, text string) {
		if c.Setting != "" {
			v.lines = append(v.lines, text+" ("+c.Setting+").")
		}
	}
	capped(l.CPUs, "Tasks may use "+words.Count(int(l.CPUs.Value), "CPU"))
	capped(l.Duty, "Tasks run "+words.Decimal(100*l.Duty.Value, 0)+"% of the time")
	if slices.ContainsFunc(s.Tasks, func(t api.Task) bool { return t.Obstacle == api.NoMemory }) {
		capped(l.Memory, "Tasks wait for memory, of which they may use "+words.Megabytes(int64(l.Memory.Value)))
	}
	capped(l.Down, "Downloads may take "+words.Decimal(l.Down.Value/1024, 1)+" KB a second")
	capped(l.Up, "Uploads may take "+words.Decimal(l.Up.Value/1024, 1)+" KB a second")
	return v
}

func (v LimitsStatus) write(w io.Writer) {
	for _, line := range v.lines {
		fmt.Fprintln(w, line)
	}
}

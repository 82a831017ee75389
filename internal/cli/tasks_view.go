package cli

import (
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// FetchedTask is a task of a reply, as `fetch` and `audit` show it.
type FetchedTask struct {
	Name       string        `json:"name"`
	App        string        `json:"app"`
	VersionNum int           `json:"version_num"`
	PlanClass  string        `json:"plan_class"`
	Resource   wire.Resource `json:"resource"`
	// Devices holds PCI addresses, or ids such as "nvidia-0" where a host gives none.
	Devices  []string `json:"devices"`
	GPURAM   *int64   `json:"gpu_ram_bytes"`
	Deadline *int64   `json:"deadline"`
	Resent   bool     `json:"resent"`
	Damaged  bool     `json:"damaged"`

	cards   []string
	seconds float64
}

// FetchedTasks converts the tasks of an audit.
func FetchedTasks(tasks []audit.Task) []FetchedTask {
	return output.List(tasks, func(t audit.Task) FetchedTask {
		view := FetchedTask{
			Name: t.Result.Name, App: t.App.Name, VersionNum: t.Version.VersionNum, PlanClass: t.Result.PlanClass, Resource: t.Resource(),
			Devices: output.List(t.Devices, func(d *probe.Device) string { return cmp.Or(d.PCIAddress.Value, d.ID) }),
			GPURAM:  output.OrNull(t.Version.GPURAM), Resent: t.Resent, Damaged: t.Damage != nil, cards: output.List(t.Devices, words.Card),
		}
		if t.Damage == nil {
			view.Deadline = output.OrNull(int64(t.Result.Deadline))
			if flops := t.Usage().FLOPS; flops > 0 {
				view.seconds = t.Workunit.FLOP / flops
			}
		}
		return view
	})
}

// WriteFetchedTasks writes a table with a row for each kind of task.
func WriteFetchedTasks(w io.Writer, indent string, tasks []FetchedTask) {
	type kind struct {
		cells   [4]string
		n       int
		seconds float64
	}
	var kinds []kind
	for _, t := range tasks {
		cells := [4]string{words.Version(wire.VersionID{App: t.App, VersionNum: t.VersionNum, PlanClass: t.PlanClass}), "", "-", t.place()}
		if t.Resent {
			cells[1] = " resent"
		}
		if t.GPURAM != nil {
			cells[2] = words.Megabytes(*t.GPURAM)
		}
		i := slices.IndexFunc(kinds, func(k kind) bool { return k.cells == cells })
		if i < 0 {
			i, kinds = len(kinds), append(kinds, kind{cells: cells})
		}
		kinds[i].n++
		kinds[i].seconds += t.seconds
	}
	if len(kinds) > 0 {
		output.Table(w, indent, []string{"Tasks", "Version", "Each", "VRAM", "May run on"}, output.List(kinds, func(k kind) []string {
			each := "-"
			if k.seconds > 0 {
				each = words.Span(k.seconds / float64(k.n))
			}
			return []string{strconv.Itoa(k.n) + k.cells[1], k.cells[0], each, k.cells[2], k.cells[3]}
		}))
	}
}

func (t FetchedTask) place() string {
	switch {
	case t.Damaged:
		return "nothing: damaged"
	case len(t.cards) > 0:
		return strings.Join(t.cards, ", ")
	}
	return words.Resource(t.Resource)
}

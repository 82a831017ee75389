package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/lab/demo"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
)

const demoOpening = `A built-in project runs on loopback, and its tasks take a second each on emulated cards.
Probing, fetching, running, uploading and reporting them all; --verbose shows each step.`

// demoView is the view of `run --demo`.
type demoView struct {
	historyView
	// Sent and Valid are the project's own counts.
	Sent  int `json:"sent"`
	Valid int `json:"valid"`

	result demo.Result
}

func newDemoView(r demo.Result) demoView { return demoView{newHistoryView(r.Past), r.Sent, r.Valid, r} }

func (v demoView) WriteText(w io.Writer) {
	r := &v.result
	var rows [][]string
	for i := range r.Host.Devices {
		rows = append(rows, v.rowsOf(&r.Host.Devices[i])...)
	}
	fmt.Fprintln(w)
	output.Table(w, "", []string{"Device", "Memory", "Ran", "It needs", "Tasks"}, append(rows, v.rowsOf(nil)...))
	fmt.Fprintf(w, "\nThe project sent %s, and found %d of the uploaded results right.\n", words.Count(v.Sent, "task"), v.Valid)
	if spared := v.spared(); spared != "" {
		output.Wrapped(w, "", spared+" The stock client, told to use all cards, would start it there: see `fetchagent fetch --demo`.")
	}
	fmt.Fprintln(w, "\nFor real work: `fetchagent attach URL` and `fetchagent run`, or `fetchagent import` to take over.")
}

// rowsOf tallies the runs of a card, or with nil of the CPU.
func (v demoView) rowsOf(card *probe.Device) (rows [][]string) {
	r := &v.result
	name, memory := words.Count(r.Host.System.CPUs, "CPU"), words.Megabytes(int64(r.Host.System.Memory))
	if card != nil {
		name, memory = words.Card(card), megabytesOrDash(card.Memory().Value)
	}
	tally := map[[3]string]int{}
	for _, run := range r.Runs {
		if card == nil && len(run.Cards) == 0 || card != nil && slices.Contains(run.Cards, card.ID) {
			tally[[3]string{words.Version(run.Version), megabytesOrDash(r.Needs[run.Version]), string(run.Outcome)}]++
		}
	}
	for k, n := range tally {
		rows = append(rows, []string{name, memory, k[0], k[1], fmt.Sprint(n, " ", k[2])})
	}
	if slices.SortFunc(rows, slices.Compare); rows == nil {
		return [][]string{{name, memory, "nothing", "-", "-"}}
	}
	return rows
}

func megabytesOrDash(bytes int64) string {
	if bytes == 0 {
		return "-"
	}
	return words.Megabytes(bytes)
}

// spared names a version that ran on one card, and was kept off another of its make that is too small for it.
func (v demoView) spared() string {
	r := &v.result
	for _, run := range r.Runs {
		if len(run.Cards) == 0 {
			continue
		}
		need := r.Needs[run.Version]
		for _, card := range r.Host.Usable(r.Host.Device(run.Cards[0]).Vendor) {
			ranThere := func(o api.Run) bool { return o.Version == run.Version && slices.Contains(o.Cards, card.ID) }
			if cmp.Or(card.Memory().Value, need) < need && !slices.ContainsFunc(r.Runs, ranThere) {
				return fmt.Sprintf("%s was kept off the %s, which is too small for it.", words.Version(run.Version), words.Card(card))
			}
		}
	}
	return ""
}

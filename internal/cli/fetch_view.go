package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Fetch is the view of the fetch command.
type Fetch struct {
	GPUs      []GPU      `json:"gpus"`
	Exchanges []Exchange `json:"exchanges"`
	// Planned holds the requests that were wanted and not made.
	Planned  []PlannedRequest  `json:"planned"`
	NotAsked []NotAsked        `json:"not_asked"`
	Findings []finding.Finding `json:"findings"`
	Notes    []string          `json:"notes"`
	// Stock is set by the demo.
	Stock *StockOutcome `json:"stock,omitempty"`

	host  probe.Host
	names map[string]string
}

// NotAsked is why a project is not asked for the CPU or a class of cards.
type NotAsked struct {
	Project string `json:"project"`
	PlannedAsk
}

// NewFetch makes the view.
func NewFetch(f *api.Fetched) *Fetch {
	plan := NewPlan(fetch.Device, &f.Plan.Basis, f.Plan.Decision)
	v := &Fetch{
		GPUs: output.List(f.Host.Devices, func(d probe.Device) GPU { return newGPU(&d) }), host: f.Host, Findings: f.Findings,
		Exchanges: output.List(f.Exchanges, func(x api.Exchange) Exchange { return newExchange(x, f.Host) }),
		Planned:   slices.DeleteFunc(plan.Requests, func(r PlannedRequest) bool { return !f.DryRun && !slices.Contains(f.Withheld, *r.Project) }),
		NotAsked:  []NotAsked{}, names: map[string]string{},
	}
	for _, p := range plan.Projects {
		v.names[p.URL] = p.name
		for _, a := range p.Asks {
			if a.Seconds == 0 {
				v.NotAsked = append(v.NotAsked, NotAsked{p.URL, a})
			}
		}
	}
	for _, x := range v.Exchanges {
		v.names[x.Project] = x.name
		v.NotAsked = slices.DeleteFunc(v.NotAsked, func(n NotAsked) bool {
			return n.Project == x.Project && slices.ContainsFunc(x.Asked, func(a PlannedAsk) bool {
				return a.Resource == n.Resource && slices.Equal(a.Devices, n.Devices)
			})
		})
	}
	v.Notes = output.List(f.Withheld, func(url string) string {
		return url + " was not contacted, as tasks that nothing runs harm a project. " +
			"Start `fetchagent run`, which fetches and runs them; or add --take-work to hold them until you do."
	})
	if hold := f.Limits.Computing; hold.Reason != "" {
		v.Notes = append(v.Notes, "No task runs "+hold.Words(f.Now)+".")
	}
	if hold := f.Limits.Network; hold.Reason != "" {
		v.Notes = append(v.Notes, "`run` does not use the network "+hold.Words(f.Now)+". `fetch` asks all the same, and the tasks' files wait.")
	}
	if f.Postponed != "" {
		v.Notes = append(v.Notes, fmt.Sprintf("A further request is wanted, and %s allows none for %s. Fetch again then, or raise --wait.", v.names[f.Postponed], words.Span(f.PostponedFor)))
	}
	return v
}

// WriteText implements the view.
func (v *Fetch) WriteText(w io.Writer) {
	writeGPUs(w, "", v.host)
	for i := range v.Exchanges {
		fmt.Fprintln(w)
		v.Exchanges[i].writeText(w, i+1)
	}
	for _, r := range v.Planned {
		fmt.Fprintf(w, "\nWould ask %s for:\n", r.name)
		asks := slices.DeleteFunc(slices.Clone(r.asks), func(a PlannedAsk) bool { return a.Seconds == 0 })
		if writeAsks(w, asks); len(asks) == 0 {
			fmt.Fprintln(w, "  nothing")
		}
	}
	for i, n := range v.NotAsked {
		if i == 0 || n.Project != v.NotAsked[i-1].Project {
			fmt.Fprintf(w, "\nNot asked of %s:\n", v.names[n.Project])
		}
		output.Wrapped(w, "  - ", fmt.Sprintf("%s: %s.", n.label, n.Reason))
	}
	if len(v.Findings)+len(v.Notes) > 0 {
		fmt.Fprintln(w)
	}
	writeFindings(w, "", v.Findings)
	for _, note := range v.Notes {
		output.Wrapped(w, "note: ", note)
	}
	if v.Stock != nil {
		v.Stock.writeText(w)
	}
}

// StockOutcome is what the stock client's report gets from the same project.
type StockOutcome struct {
	// Unused holds the cards that it leaves idle without use_all_gpus.
	Unused []string `json:"unused_by_default"`
	// Exchanges are with use_all_gpus.
	Exchanges []Exchange `json:"exchanges"`

	unused   []*probe.Device
	reported []string
}

// CompareWithStock adds the exchanges that the same host had under the stock policy.
func (v *Fetch) CompareWithStock(exchanges []api.Exchange) {
	o := &StockOutcome{Exchanges: output.List(exchanges, func(x api.Exchange) Exchange { return newExchange(x, v.host) }), Unused: []string{}}
	for _, r := range wire.GPUs() {
		best, used := coproc.StockChoice(v.host, r, false)
		cards := v.host.Usable(probe.Vendor(r))
		for _, d := range cards {
			if !slices.Contains(used, d) {
				o.unused, o.Unused = append(o.unused, d), append(o.Unused, d.ID)
			}
		}
		if _, all := coproc.StockChoice(v.host, r, true); len(all) > 1 {
			o.reported = append(o.reported, fmt.Sprintf("%d x %s", len(all), best.Name.Value))
		}
	}
	v.Stock = o
}

func (o *StockOutcome) writeText(w io.Writer) {
	fmt.Fprintln(w, "\nThe stock client, on the same host and project:")
	reports := "It reports "
	if len(o.unused) > 0 {
		output.Wrapped(w, "  - ", "By default it leaves "+words.Place(o.unused)+" idle.")
		reports = "With use_all_gpus it reports "
	}
	if len(o.reported) > 0 {
		output.Wrapped(w, "  - ", reports+words.And(o.reported)+".")
	}
	// Its first request is a token one, so the last says most.
	for _, x := range slices.Backward(o.Exchanges) {
		unfit := slices.DeleteFunc(slices.Clone(x.Findings), func(f finding.Finding) bool { return f.Code != rules.TaskUnfit })
		for _, f := range unfit {
			output.Wrapped(w, "  - ", "It gets "+f.Message)
		}
		if len(unfit) > 0 {
			return
		}
	}
	output.Wrapped(w, "  - ", "It gets no task that is known to fail.")
}

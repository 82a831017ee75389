package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Plan is the view of the plan command. Its embedded request is the first, or
// one to no project that asks for nothing.
type Plan struct {
	Policy fetch.Policy `json:"policy"`
	Now    float64      `json:"now"`
	PlannedRequest
	Requests []PlannedRequest `json:"requests"`
	Projects []PlannedProject `json:"projects"`
	// NextChange is when the plan could next change if nothing happens.
	NextChange float64  `json:"next_change_time"`
	Notes      []string `json:"notes"`

	snapshot *fetch.Snapshot
}

// PlannedRequest is one scheduler request.
type PlannedRequest struct {
	Project     *string                      `json:"project"`
	WorkSeconds float64                      `json:"work_req_seconds"`
	Resources   map[wire.Resource]PlannedAsk `json:"resources"`

	name string
	asks []PlannedAsk
}

// PlannedProject holds what a project is asked for each class, over all requests.
type PlannedProject struct {
	URL   string       `json:"url"`
	Share float64      `json:"resource_share"`
	Tasks int          `json:"tasks"`
	Asks  []PlannedAsk `json:"asks"`

	name string
}

// PlannedAsk is what is asked for the CPU or for a class of cards, and why.
type PlannedAsk struct {
	Resource wire.Resource `json:"resource"`
	// Devices holds the IDs of the class's own cards, and Count is the number reported.
	Devices        []string   `json:"devices"`
	Count          int        `json:"count"`
	Seconds        float64    `json:"req_secs"`
	Instances      float64    `json:"req_instances"`
	EstimatedDelay float64    `json:"estimated_delay"`
	Reason         string     `json:"reason"`
	ReasonCode     fetch.Code `json:"reason_code"`
	BusySeconds    float64    `json:"busy_seconds"`

	label, amount string
}

// NewPlan words a decision.
func NewPlan(policy fetch.Policy, s *fetch.Snapshot, d fetch.Decision) Plan {
	v := Plan{Policy: policy, Now: s.Now, NextChange: d.Next, Projects: []PlannedProject{}, Notes: planNotes(s), snapshot: s}
	v.Requests = output.List(d.Requests, func(r fetch.Request) PlannedRequest {
		p := &s.Projects[r.Project]
		out := plannedRequest(output.List(r.Asks, func(a fetch.Ask) PlannedAsk { return plannedAsk(s, a) }))
		out.Project, out.WorkSeconds, out.name = &p.URL, r.WorkSeconds, plannedProject(p)
		return out
	})
	tasks := make([]int, len(s.Projects))
	for i := range s.Tasks {
		tasks[s.Tasks[i].Project]++
	}
	for i, a := range d.Asks {
		if p := &s.Projects[a.Project]; i == 0 || a.Project != d.Asks[i-1].Project {
			v.Projects = append(v.Projects, PlannedProject{URL: p.URL, Share: p.Share, Tasks: tasks[a.Project], name: plannedProject(p)})
		}
		last := &v.Projects[len(v.Projects)-1]
		last.Asks = append(last.Asks, plannedAsk(s, a))
	}
	if len(v.Requests) > 0 {
		v.PlannedRequest = v.Requests[0]
	} else {
		v.PlannedRequest = plannedRequest(v.nothingAsked())
	}
	return v
}

func plannedRequest(asks []PlannedAsk) PlannedRequest {
	r := PlannedRequest{Resources: map[wire.Resource]PlannedAsk{}, asks: asks}
	for _, a := range slices.Backward(asks) { // so that a vendor's first class stands
		r.Resources[a.Resource] = a
	}
	return r
}

func plannedAsk(s *fetch.Snapshot, a fetch.Ask) PlannedAsk {
	out := PlannedAsk{
		Resource: a.Resource, Devices: []string{}, Count: s.CPUs,
		Seconds: a.Seconds, Instances: a.Instances, EstimatedDelay: a.EstimatedDelay,
		Reason: words.Reason(s, a), ReasonCode: a.Reason.Code, BusySeconds: a.Reason.Busy,
		label: words.AskedDevices(s, a), amount: words.AskedAmount(a.Demand),
	}
	if a.Class != fetch.None {
		out.Count = s.Classes[a.Class].Counted.Len()
		for i := range a.Cards.All {
			out.Devices = append(out.Devices, s.Cards[i].ID)
		}
	}
	return out
}

// nothingAsked gives each resource the reasons of all projects.
func (v Plan) nothingAsked() []PlannedAsk {
	s := v.snapshot
	if len(v.Projects) == 0 {
		none := fetch.Reason{Code: "no-projects"}
		asks := []PlannedAsk{plannedAsk(s, fetch.Ask{Resource: wire.CPU, Class: fetch.None, Reason: none})}
		for i, c := range s.Classes {
			if c.Own != 0 {
				asks = append(asks, plannedAsk(s, fetch.Ask{Resource: c.Resource, Class: i, Cards: c.Own, Reason: none}))
			}
		}
		for i := range asks {
			asks[i].Reason = "0 projects are attached"
		}
		return asks
	}
	asks := slices.Clone(v.Projects[0].Asks)
	for i, ask := range asks {
		var reasons []string
		differ := false
		for _, p := range v.Projects {
			for _, a := range p.asksAbout(ask) {
				name := p.name
				if !slices.Equal(a.Devices, ask.Devices) {
					name += ", for " + a.label
				}
				reasons, differ = append(reasons, name+": "+a.Reason), differ || a.Reason != ask.Reason
			}
		}
		if differ {
			asks[i].Reason = strings.Join(reasons, ". ")
		}
	}
	return asks
}

// asksAbout returns the project's asks for the devices of another's, as each project groups the cards in its own way.
func (p PlannedProject) asksAbout(other PlannedAsk) (asks []PlannedAsk) {
	for _, a := range p.Asks {
		if a.Resource == other.Resource && slices.Equal(a.Devices, other.Devices) {
			return []PlannedAsk{a}
		}
		if slices.ContainsFunc(a.Devices, func(id string) bool { return slices.Contains(other.Devices, id) }) {
			asks = append(asks, a)
		}
	}
	return asks
}

// NoteGaps tells what came of the files that a directory lacks.
func (v *Plan) NoteGaps(d *stock.Dir) {
	host, _ := d.Cards() // the plan was made from them
	if n := len(host.Devices) - len(host.Described().Devices); n > 0 {
		treatment := map[bool]string{true: "The client takes such a card for another of its best.", false: "This plan leaves such a card out."}[v.Policy == fetch.Stock]
		v.Notes = append(v.Notes, fmt.Sprintf("Without coproc_info.xml, nothing is known of %s that the state counts. %s", words.Count(n, "card"), treatment))
	}
	if d.WithoutAccounts {
		v.Notes = append(v.Notes, "There is no account file, so this is taken for a copy without them: shares and preferences are as the state records them.")
	}
	for _, p := range d.Orphans {
		v.Notes = append(v.Notes, p.URL+" has no account file, so the client drops it and its tasks.")
	}
}

func planNotes(s *fetch.Snapshot) []string {
	notes := []string{}
	unused := fetch.CardSet(1)<<len(s.Cards) - 1
	for _, c := range s.Classes {
		unused &^= c.Counted
	}
	if unused != 0 {
		notes = append(notes, fmt.Sprintf("The client does not use %s: without use_all_gpus it takes only cards like its best.", words.CardNames(s, unused)))
	}
	stranded := 0
	for i := range s.Tasks {
		if t := &s.Tasks[i]; t.Resource != wire.CPU && t.Cards == 0 {
			stranded++
		}
	}
	if stranded > 0 {
		notes = append(notes, fmt.Sprintf("The host has no GPU that can run %s in the queue.", words.Count(stranded, "task")))
	}
	return notes
}

// WriteText writes the requests, and then each project's reasons.
func (v Plan) WriteText(w io.Writer) {
	s, tasks := v.snapshot, 0
	for _, p := range v.Projects {
		tasks += p.Tasks
	}
	fmt.Fprintf(w, "The %s policy at %s, with a buffer of %s to %s and %s queued.\n\n", v.Policy,
		time.Unix(int64(v.Now), 0).UTC().Format("2006-01-02 15:04 UTC"), words.Span(s.Buffer.Low()), words.Span(s.Buffer.High()), words.Count(tasks, "task"))
	switch {
	case len(v.Projects) == 0:
		fmt.Fprintln(w, "No request: no project is attached.")
	case len(v.Requests) == 0 && v.NextChange-v.Now >= 86400:
		fmt.Fprintln(w, "No request, now or within a day, unless something changes.")
	case len(v.Requests) == 0:
		fmt.Fprintf(w, "No request. That could change in %s.\n", words.Span(v.NextChange-v.Now))
	default:
		output.Table(w, "", []string{"request", "project", "for", "work"}, v.requestRows())
	}
	for _, p := range v.Projects {
		fmt.Fprintln(w)
		output.Wrapped(w, "", fmt.Sprintf("%s (share %s, %s)", p.name, words.Decimal(p.Share, 2), words.Count(p.Tasks, "task")))
		for _, a := range p.Asks {
			verdict := "not asked"
			if a.Seconds > 0 {
				verdict = "asked"
			}
			output.Wrapped(w, "  - ", fmt.Sprintf("%s, %s: %s.", a.label, verdict, a.Reason))
		}
	}
	for _, note := range v.Notes {
		fmt.Fprintln(w)
		output.Wrapped(w, "Note: ", note)
	}
}

func (v Plan) requestRows() (rows [][]string) {
	for i, r := range v.Requests {
		number, name := fmt.Sprint(i+1), r.name
		for _, a := range r.asks {
			if a.Seconds > 0 {
				rows = append(rows, []string{number, name, a.label, a.amount})
				number, name = "", ""
			}
		}
		if number != "" {
			rows = append(rows, []string{number, name, "", "nothing"})
		}
	}
	return rows
}

func plannedProject(p *fetch.Project) string { return cmp.Or(p.Name, p.URL) }

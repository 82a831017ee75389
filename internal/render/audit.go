package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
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

// writeFetchedTasks writes a table with a row for each kind of task.
func writeFetchedTasks(w io.Writer, indent string, tasks []FetchedTask) {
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

// Audit is the view of `audit` for a request and its reply.
type Audit struct {
	Tasks    []FetchedTask     `json:"tasks"`
	Messages []string          `json:"messages"`
	Findings []finding.Finding `json:"findings"`

	flows []audit.Flow
	// unchecked names what was not known, and so not checked.
	unchecked []string
}

// NewAudit makes the view of an exchange's audit.
func NewAudit(x audit.Result) Audit {
	view := Audit{
		Tasks: FetchedTasks(x.Tasks), Findings: rules.OfExchange(x), flows: x.Flows,
		Messages: output.List(x.Reply.Messages, func(m wire.Message) string { return strings.TrimSpace(m.Text()) }),
	}
	for _, r := range wire.GPUs() {
		if block := x.Request.Coprocs.Of(r); block != nil && block.Count > 1 && x.Host == nil {
			view.unchecked = append(view.unchecked, fmt.Sprintf(
				"The request counts %d %s cards and describes one. To check each, add --host with that computer's coproc_info.xml.", block.Count, words.Resource(r)))
		}
	}
	return view
}

// WriteText implements the view.
func (a Audit) WriteText(w io.Writer) {
	if len(a.flows) > 0 {
		output.Table(w, "", []string{"Resource", "Asked for", "Idle", "Got"}, output.List(a.flows, func(f audit.Flow) []string {
			return []string{words.Resource(f.Resource), words.Span(f.Asked.Seconds), words.Decimal(f.Asked.Instances, 2), f.Got()}
		}))
	} else {
		fmt.Fprintln(w, "The request asks for no work for any particular resource, and no task came.")
	}
	if len(a.Tasks) > 0 {
		fmt.Fprintln(w)
		writeFetchedTasks(w, "", a.Tasks)
	}
	if said := words.Telling(a.Messages); len(said) > 0 {
		fmt.Fprintln(w)
		for _, m := range said {
			output.Wrapped(w, "server: ", m)
		}
	}
	writeVerdict(w, a.Findings, a.unchecked)
}

func writeVerdict(w io.Writer, findings []finding.Finding, unchecked []string) {
	fmt.Fprintln(w)
	if len(findings) == 0 {
		fmt.Fprintln(w, "Nothing wrong was found.")
	}
	writeFindings(w, "", findings)
	for _, note := range unchecked {
		output.Wrapped(w, "note: ", note)
	}
}

// LogAudit is the view of `audit --log`.
type LogAudit struct {
	// Tasks is always empty: a log does not name the tasks of a reply.
	Tasks    []FetchedTask     `json:"tasks"`
	Projects []LoggedProject   `json:"projects"`
	Findings []finding.Finding `json:"findings"`

	detailed bool
}

// LoggedProject is what an event log shows of one project.
type LoggedProject struct {
	Name     string `json:"name"`
	Requests int    `json:"requests"`
	Refusals int    `json:"refusals"`
	Received int    `json:"tasks_received"`
	Finished int    `json:"tasks_finished"`
	Failed   int    `json:"tasks_failed"`
}

// NewLogAudit makes the view of an event log's audit.
func NewLogAudit(e *diagnose.Evidence) LogAudit {
	d := rules.Diagnose(e)
	return LogAudit{
		Tasks: []FetchedTask{}, Findings: d.Findings, Projects: output.List(d.Stories, newLoggedProject),
		detailed: slices.ContainsFunc(e.Log.Exchanges, func(x eventlog.Exchange) bool { return x.Demands != nil }),
	}
}

func newLoggedProject(s *diagnose.Story) LoggedProject {
	p := LoggedProject{Name: s.Project.Name, Requests: len(s.Requests)}
	for _, x := range s.Replies {
		if p.Received += x.Received; x.WantsWork && x.Received == 0 {
			p.Refusals++
		}
	}
	for _, t := range s.Tasks {
		if t.Done {
			p.Finished++
		}
		if t.Failed() {
			p.Failed++
		}
	}
	return p
}

// WriteText implements the view.
func (a LogAudit) WriteText(w io.Writer) {
	var unchecked []string
	if len(a.Projects) == 0 {
		fmt.Fprintln(w, "The log shows no request and no task.")
	} else {
		output.Table(w, "", []string{"Project", "Requests", "Refused", "Tasks got", "Finished", "Failed"}, output.List(a.Projects, func(p LoggedProject) []string {
			return append([]string{cmp.Or(p.Name, "(not named)")}, output.List([]int{p.Requests, p.Refusals, p.Received, p.Finished, p.Failed}, strconv.Itoa)...)
		}))
	}
	if !a.detailed {
		unchecked = append(unchecked, "To have each resource's share of a reply checked too, turn on sched_op_debug (in the Manager: Options, Event Log options).")
	}
	writeVerdict(w, a.Findings, unchecked)
}

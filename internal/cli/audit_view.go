package cli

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
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// auditView is the view of `audit` for a request and its reply.
type auditView struct {
	Tasks    []FetchedTask     `json:"tasks"`
	Messages []string          `json:"messages"`
	Findings []finding.Finding `json:"findings"`

	flows []audit.Flow
	// unchecked names what was not known, and so not checked.
	unchecked []string
}

// newAuditView makes the view of an exchange's audit.
func newAuditView(x audit.Result) auditView {
	view := auditView{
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
func (a auditView) WriteText(w io.Writer) {
	if len(a.flows) > 0 {
		output.Table(w, "", []string{"Resource", "Asked for", "Idle", "Got"}, output.List(a.flows, func(f audit.Flow) []string {
			return []string{words.Resource(f.Resource), words.Span(f.Asked.Seconds), words.Decimal(f.Asked.Instances, 2), f.Got()}
		}))
	} else {
		fmt.Fprintln(w, "The request asks for no work for any particular resource, and no task came.")
	}
	if len(a.Tasks) > 0 {
		fmt.Fprintln(w)
		WriteFetchedTasks(w, "", a.Tasks)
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

// logAuditView is the view of `audit --log`.
type logAuditView struct {
	// Tasks is always empty: a log does not name the tasks of a reply.
	Tasks    []FetchedTask     `json:"tasks"`
	Projects []loggedProject   `json:"projects"`
	Findings []finding.Finding `json:"findings"`

	detailed bool
}

// loggedProject is what an event log shows of one project.
type loggedProject struct {
	Name     string `json:"name"`
	Requests int    `json:"requests"`
	Refusals int    `json:"refusals"`
	Received int    `json:"tasks_received"`
	Finished int    `json:"tasks_finished"`
	Failed   int    `json:"tasks_failed"`
}

// newLogAuditView makes the view of an event log's audit.
func newLogAuditView(e *diagnose.Evidence) logAuditView {
	d := rules.Diagnose(e)
	return logAuditView{
		Tasks: []FetchedTask{}, Findings: d.Findings, Projects: output.List(d.Stories, newLoggedProject),
		detailed: slices.ContainsFunc(e.Log.Exchanges, func(x eventlog.Exchange) bool { return x.Demands != nil }),
	}
}

func newLoggedProject(s *diagnose.Story) loggedProject {
	p := loggedProject{Name: s.Project.Name, Requests: len(s.Requests)}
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
func (a logAuditView) WriteText(w io.Writer) {
	var unchecked []string
	if len(a.Projects) == 0 {
		fmt.Fprintln(w, "The log shows no request and no task.")
	} else {
		output.Table(w, "", []string{"Project", "Requests", "Refused", "Tasks got", "Finished", "Failed"}, output.List(a.Projects, func(p loggedProject) []string {
			return append([]string{cmp.Or(p.Name, "(not named)")}, output.List([]int{p.Requests, p.Refusals, p.Received, p.Finished, p.Failed}, strconv.Itoa)...)
		}))
	}
	if !a.detailed {
		unchecked = append(unchecked, "To have each resource's share of a reply checked too, turn on sched_op_debug (in the Manager: Options, Event Log options).")
	}
	writeVerdict(w, a.Findings, unchecked)
}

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
	"github.com/fetchagent/fetchagent/internal/boinc/schedlog"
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
	Coverage diagnose.Coverage `json:"coverage"`

	flows []audit.Flow
}

// newAuditView makes the view of an exchange's audit.
func newAuditView(x audit.Result) auditView {
	d := rules.Diagnose(diagnose.OfExchange(x))
	return auditView{
		Tasks: FetchedTasks(x.Tasks), Findings: d.Findings, Coverage: d.Coverage(), flows: x.Flows,
		Messages: output.List(x.Reply.Messages, func(m wire.Message) string { return strings.TrimSpace(m.Text()) }),
	}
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
	writeVerdict(w, a.Findings, a.Coverage)
}

const noFaultSoFar = "No fault was found in what could be checked; the rest is unknown."

func writeVerdict(w io.Writer, findings []finding.Finding, c diagnose.Coverage) {
	fmt.Fprintln(w)
	if len(findings) == 0 && c.Blind {
		fmt.Fprintln(w, noFaultSoFar)
	} else if len(findings) == 0 {
		fmt.Fprintln(w, "Nothing wrong was found.")
	}
	writeFindings(w, "", findings)
	writeCoverage(w, c, findings)
}

// writeCoverage keeps the want of a warning from being taken for more than it is. Beside one it tells only of unknown cards.
func writeCoverage(w io.Writer, c diagnose.Coverage, findings []finding.Finding) {
	alarmed := slices.ContainsFunc(findings, func(f finding.Finding) bool { return f.Severity != finding.Info })
	if len(c.Checked) > 0 && !alarmed {
		output.Wrapped(w, "Checked: ", strings.Join(c.Checked, "; ")+".")
	}
	if len(c.Unchecked) > 0 && (!alarmed || c.Blind) {
		output.Wrapped(w, "Not checked: ", strings.Join(c.Unchecked, "; ")+".")
	}
}

// logAuditView is the view of `audit --log`.
type logAuditView struct {
	// Tasks is always empty: a log does not name the tasks of a reply.
	Tasks    []FetchedTask     `json:"tasks"`
	Projects []loggedProject   `json:"projects"`
	Findings []finding.Finding `json:"findings"`
	// Versions is empty unless the log is a scheduler's. Its hosts then stand in for the projects.
	Versions []loggedVersion   `json:"versions"`
	Coverage diagnose.Coverage `json:"coverage"`

	ofServer bool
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
	v := logAuditView{
		Tasks: []FetchedTask{}, Findings: d.Findings, Projects: output.List(d.Stories, newLoggedProject),
		Versions: []loggedVersion{}, Coverage: d.Coverage(), ofServer: e.Served != nil,
	}
	for _, s := range d.Stories {
		for _, r := range s.Served[max(len(s.Served)-1, 0):] {
			for _, version := range r.Versions {
				v.Versions = append(v.Versions, newLoggedVersion(r.Host, version))
			}
		}
	}
	return v
}

func newLoggedProject(s *diagnose.Story) loggedProject {
	p := loggedProject{Name: s.Project.Name, Requests: len(s.Requests) + len(s.Served)}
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
	switch {
	case len(a.Projects) == 0:
		fmt.Fprintln(w, "The log shows no request and no task.")
	case a.ofServer:
		output.Table(w, "", []string{"From", "Requests", "Refused", "Tasks sent"}, output.List(a.Projects, func(p loggedProject) []string {
			return append([]string{cmp.Or(p.Name, "(not named)")}, output.List([]int{p.Requests, p.Refusals, p.Received}, strconv.Itoa)...)
		}))
	default:
		output.Table(w, "", []string{"Project", "Requests", "Refused", "Tasks got", "Finished", "Failed"}, output.List(a.Projects, func(p loggedProject) []string {
			return append([]string{cmp.Or(p.Name, "(not named)")}, output.List([]int{p.Requests, p.Refusals, p.Received, p.Finished, p.Failed}, strconv.Itoa)...)
		}))
	}
	if len(a.Versions) > 0 {
		fmt.Fprintln(w)
		output.Table(w, "", []string{"Line", "App", "Version", "Outcome"}, output.List(a.Versions, func(v loggedVersion) []string {
			return []string{strconv.Itoa(v.Line), cmp.Or(v.App, "-"), v.title(), v.Outcome}
		}))
	}
	writeVerdict(w, a.Findings, a.Coverage)
}

// loggedVersion is an app version that a scheduler considered, in its last request from a host.
type loggedVersion struct {
	Line      int    `json:"line"`
	Host      string `json:"host"`
	App       string `json:"app"`
	ID        *int   `json:"app_version_id"`
	PlanClass string `json:"plan_class"`
	Chosen    bool   `json:"chosen"`
	Outcome   string `json:"outcome"`
}

func newLoggedVersion(host string, v *schedlog.Version) loggedVersion {
	out := loggedVersion{Line: v.Line, Host: host, App: v.App, ID: output.OrNull(v.ID), PlanClass: v.PlanClass, Chosen: v.Chosen, Outcome: "suits the host"}
	switch {
	case v.Bar.OfMemory():
		out.Outcome = fmt.Sprintf("needs %s of GPU memory, and the request gives %s", words.Megabytes(v.Bar.Need), words.Megabytes(v.Bar.Have))
	case v.Bar != nil:
		out.Outcome = v.Bar.Text
	case v.Chosen && v.ByChance:
		out.Outcome = "chosen by the random factor, over a faster one"
	case v.Chosen:
		out.Outcome = "chosen"
	}
	if v.Bar == nil && v.GFLOPS > 0 {
		out.Outcome += ", at " + words.Speed(1e9*v.GFLOPS)
	}
	return out
}

func (v loggedVersion) title() string {
	if v.ID == nil {
		return cmp.Or(v.PlanClass, "-")
	}
	return strings.TrimSpace(fmt.Sprintf("#%d %s", *v.ID, v.PlanClass))
}

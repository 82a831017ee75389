package render

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Exchange is one request of ours and what came of it.
type Exchange struct {
	Project  string            `json:"project"`
	HostID   *int64            `json:"host_id"`
	Asked    []PlannedAsk      `json:"asked"`
	Reported int               `json:"reported"`
	Tasks    []FetchedTask     `json:"tasks"`
	Messages []string          `json:"messages"`
	Findings []finding.Finding `json:"findings"`
	// Error is set when no usable reply came.
	Error *string `json:"error"`

	name    string
	refusal string
}

func sentExchange(call *engine.Call) Exchange {
	p := call.Project
	return Exchange{
		Project: p.URL, HostID: output.OrNull(p.HostID), Asked: wantedAsks(&call.Snapshot, call.Plan.Asks), Reported: len(call.Request.Reports),
		Tasks: []FetchedTask{}, Messages: []string{}, Findings: []finding.Finding{}, name: cmp.Or(p.Name, p.URL),
	}
}

func wantedAsks(s *fetch.Snapshot, asks []fetch.Ask) []PlannedAsk {
	wanted := slices.DeleteFunc(slices.Clone(asks), func(a fetch.Ask) bool { return a.Seconds == 0 })
	return output.List(wanted, func(a fetch.Ask) PlannedAsk { return plannedAsk(s, a) })
}

// FailedExchange words a request that got no usable reply.
func FailedExchange(call *engine.Call, err error) Exchange {
	x := sentExchange(call)
	x.Error = new(err.Error())
	return x
}

// NewExchange words a request, its reply and the audit of both.
func NewExchange(e *engine.Engine, call *engine.Call, reply *wire.Reply, result audit.Result, receipt engine.Receipt) Exchange {
	x := sentExchange(call)
	// The engine knows of exclusions and bars, and the audit does not.
	for i, sent := range result.Tasks {
		if t := call.Project.Task(sent.Result.Name); t != nil && sent.Damage == nil {
			result.Tasks[i].Devices = e.Candidates(t)
		}
	}
	x.Tasks, x.Findings = FetchedTasks(result.Tasks), rules.OfExchange(result)
	x.Messages = output.List(reply.Messages, func(m wire.Message) string { return strings.TrimSpace(m.Text()) })
	for _, f := range x.Findings {
		if f.Code == rules.Refused && f.Severity == finding.Error {
			x.refusal = f.Message
		}
	}
	x.Findings = append(x.Findings, receiptFindings(x.Findings, receipt)...)
	return x
}

func receiptFindings(told []finding.Finding, receipt engine.Receipt) (findings []finding.Finding) {
	if receipt.KeyError != nil {
		findings = append(findings, finding.Finding{
			Code: "signing-key-refused", Severity: finding.Error,
			Message: fmt.Sprintf("The project offered another code-signing key, which was refused: %v. Programs signed with it will not be run.", receipt.KeyError),
			Fix:     "Check on the project's site that it has changed its key. If so, detach and attach again.",
		})
	}
	returned := map[string]int{}
	var causes []string
	for _, t := range receipt.New {
		audited := func(f finding.Finding) bool { return f.Code == rules.TaskDamaged && slices.Contains(f.Tasks, t.Name) }
		if t.End == nil || slices.ContainsFunc(told, audited) {
			continue
		}
		if returned[t.End.Message]++; returned[t.End.Message] == 1 {
			causes = append(causes, t.End.Message)
		}
	}
	for _, cause := range causes {
		findings = append(findings, finding.Finding{
			Code: "task-given-back", Severity: finding.Warning, Message: fmt.Sprintf("%s will be given back with the next request: %s.", words.Count(returned[cause], "task"), cause),
			Fix: "Deselect the app in your preferences on the project's site, then run `fetchagent work allow`.",
		})
	}
	return findings
}

// Failure returns why the exchange did not do its job: no reply, or a refusal of the account or the host.
func (x *Exchange) Failure() error {
	switch {
	case x.Error != nil:
		return errors.New(*x.Error)
	case x.refusal != "":
		return fmt.Errorf("%s: %s", x.Project, x.refusal)
	}
	return nil
}

// Summary returns what is kept of the exchange for `status`.
func (x *Exchange) Summary(now float64) *state.Summary {
	s := &state.Summary{At: now, Tasks: len(x.Tasks), Messages: telling(x.Messages)}
	s.Reported, s.Came = x.Reported, batches(x.Tasks)
	s.Asked = output.List(x.Asked, func(a PlannedAsk) state.Ask {
		return state.Ask{Devices: words.ShortName(a.label), Seconds: a.Seconds, Reason: a.Reason}
	})
	s.Findings = x.Findings
	if x.Error != nil {
		s.Error = *x.Error
	}
	return s
}

// telling drops the messages about lost tasks. They come one a task, and tables and findings cover them.
func telling(messages []string) []string {
	return slices.Compact(slices.DeleteFunc(slices.Clone(messages), func(m string) bool { return strings.Contains(m, " lost task ") }))
}

// Log writes the exchange as log records.
func (x *Exchange) Log(log *slog.Logger) {
	asked := cmp.Or(strings.Join(output.List(x.Asked, func(a PlannedAsk) string { return words.ShortName(a.label) + ": " + words.Span(a.Seconds) }), "; "), "nothing")
	if x.Error != nil {
		log.Warn("request failed", "project", x.name, "error", *x.Error)
		return
	}
	log.Info("request", "project", x.name, "asked", asked, "reported", x.Reported, "received", len(x.Tasks))
	for _, m := range telling(x.Messages) {
		log.Info("message", "project", x.name, "text", m)
	}
	for _, f := range x.Findings {
		logFinding(log, f)
	}
}

func (x *Exchange) writeText(w io.Writer, number int) {
	heading := fmt.Sprintf("Request %d, to %s", number, x.name)
	if x.Reported > 0 {
		heading += ", reporting " + words.Count(x.Reported, "task")
	}
	output.Wrapped(w, "", heading+":")
	writeAsks(w, x.Asked)
	switch {
	case x.Error != nil:
		fmt.Fprintln(w, "  No usable reply came.")
	case len(x.Tasks) > 0:
		writeFetchedTasks(w, "  ", x.Tasks)
	case len(x.Asked) > 0:
		fmt.Fprintln(w, "  No tasks came.")
	case x.Reported == 0:
		fmt.Fprintln(w, "  No work was asked for.")
	}
	for _, m := range telling(x.Messages) {
		output.Wrapped(w, "  server: ", m)
	}
	writeFindings(w, "  ", x.Findings)
}

func writeAsks(w io.Writer, asks []PlannedAsk) {
	for _, a := range asks {
		reported := ""
		if a.Resource != wire.CPU && a.Count > len(a.Devices) {
			reported = fmt.Sprintf(" (%d cards are this good)", a.Count)
		}
		output.Wrapped(w, "  - ", fmt.Sprintf("%s for %s%s: %s.", words.Span(a.Seconds), words.ShortName(a.label), reported, a.Reason))
	}
}

package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/lab/explain"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// WriteText writes the table, the reasons for each device, and the predicted reply.
func (e Explanation) WriteText(w io.Writer) {
	if e.Supposed != nil {
		output.Wrapped(w, "", "The project has nothing for this host's platform. On "+*e.Supposed+" the answers would be:")
		fmt.Fprintln(w)
	}
	if len(e.Devices) > 0 {
		e.writeVerdicts(w)
	}
	for _, d := range e.Devices {
		e.writeDevice(w, d)
	}
	if homeless := e.shown(e.Homeless); len(homeless) > 0 {
		fmt.Fprintln(w, "No such card")
		writeFailures(w, homeless)
		fmt.Fprintln(w)
	}
	for _, card := range e.Idle {
		output.Wrapped(w, "", "Nothing can compute on "+card+". See `fetchagent probe`.")
		fmt.Fprintln(w)
	}
	if e.Predicted {
		e.writeReply(w)
		return
	}
	writeChecks(w, "", "The request would be refused: ", e.Refusals)
	output.Wrapped(w, "", "Without a project folder the plan classes are guesses, and the queue, quotas, limits and preferences are unknown.")
}

func (e Explanation) shown(versions []ExplainedVersion) []ExplainedVersion {
	return slices.DeleteFunc(slices.Clone(versions), func(v ExplainedVersion) bool { return v.obsolete && !e.verbose })
}

func (v ExplainedVersion) answerText() string {
	return strings.ReplaceAll(string(v.Answer), "-", " ")
}

func (e Explanation) writeVerdicts(w io.Writer) {
	header, hidden := []string{"version"}, map[string]bool{}
	for _, d := range e.Devices {
		header = append(header, d.heading)
	}
	if !e.Predicted {
		header = append(header, "guessed from")
	}
	var rows [][]string
	set := func(v ExplainedVersion, column int) {
		if v.obsolete && !e.verbose {
			hidden[v.name] = true
			return
		}
		// Two versions can have one name only on a host that brings its own.
		i := slices.IndexFunc(rows, func(row []string) bool { return row[0] == v.name && column > 0 && row[column] == "-" })
		if i < 0 {
			i, rows = len(rows), append(rows, slices.Concat([]string{v.name}, slices.Repeat([]string{"-"}, len(header)-1)))
		}
		if v.Guess != nil {
			rows[i][len(header)-1] = guessText[*v.Guess]
		}
		if column > 0 {
			rows[i][column] = v.cellText()
		} else {
			copy(rows[i][1:], slices.Repeat([]string{v.cellText()}, len(e.Devices)))
		}
	}
	for i, d := range e.Devices {
		for _, v := range d.Versions {
			set(v, i+1)
		}
	}
	for _, v := range e.Homeless {
		set(v, 0)
	}
	output.Table(w, "", header, rows)
	if len(hidden) > 0 {
		fmt.Fprintf(w, "(and %s for other platforms or out of use; --verbose lists them)\n", words.Count(len(hidden), "version"))
	}
	fmt.Fprintln(w)
}

var guessText = map[explain.Origin]string{
	explain.FromReply: "an earlier reply", explain.FromBuiltIn: "the built-in class", explain.FromName: "its name",
}

func (v ExplainedVersion) cellText() string {
	text := v.answerText()
	if v.Guess != nil && text != "unknown" {
		text += "?"
	}
	if v.Wins {
		text += ", wins"
	}
	return text
}

func (e Explanation) writeDevice(w io.Writer, d ExplainedDevice) {
	var body strings.Builder
	writeFailures(&body, e.shown(d.Versions))
	for _, c := range d.Choices {
		if c.Why != "" {
			output.Wrapped(&body, "  ", c.Why)
		}
		if c.Unlock != nil {
			output.Wrapped(&body, "  ", *c.Unlock)
		}
	}
	if len(e.shown(d.Versions)) == 0 {
		body.WriteString("  No version for it is known.\n")
	}
	if body.Len() > 0 {
		output.Wrapped(w, "", strings.Join(append([]string{d.heading}, d.Cards...), ", "))
		fmt.Fprintln(w, body.String())
	}
}

func writeFailures(w io.Writer, versions []ExplainedVersion) {
	for _, v := range versions {
		guess := ""
		if v.Guess != nil {
			guess = " (a guess)"
		}
		writeChecks(w, "  ", v.name+": "+v.answerText()+guess+": ", v.Failed)
	}
}

// writeChecks puts one check after its lead, and several below it.
func writeChecks(w io.Writer, indent, lead string, checks []FailedCheck) {
	if len(checks) == 1 {
		output.Wrapped(w, indent, lead+checks[0].Message+".")
	} else if len(checks) > 1 {
		output.Wrapped(w, indent, lead)
		for _, f := range checks {
			output.Wrapped(w, indent+"  - ", f.Message)
		}
	}
}

func (e Explanation) writeReply(w io.Writer) {
	if len(e.Devices) > 0 && !e.Devices[0].AsReported {
		fmt.Fprintln(w, "The reply to this host's first request, if it is idle and has the usual buffer")
	} else {
		fmt.Fprintln(w, "The reply")
	}
	for _, g := range e.Tasks {
		output.Wrapped(w, "  ", taskGroupText(g)+".")
	}
	if len(e.Tasks) == 0 {
		fmt.Fprintln(w, "  No tasks.")
	}
	writeChecks(w, "  ", "No new work: ", e.Refusals)
	for _, s := range e.Shortfalls {
		if len(e.Refusals) == 0 {
			writeChecks(w, "  ", fmt.Sprintf("%s gets %s of the %s asked for: ", words.Resource(s.Resource), words.Span(s.Got), words.Span(s.Asked)), s.Causes)
		}
	}
	e.writeLost(w)
	if len(e.Abandoned) > 0 {
		output.Wrapped(w, "  ", "The host seems to attach anew, so the server writes off "+words.Count(len(e.Abandoned), "task")+" without saying so.")
	}
	for _, m := range e.Messages {
		if !strings.Contains(m, " lost task ") {
			output.Wrapped(w, "  message: ", wire.Message{Raw: m}.Text())
		}
	}
	if *e.RequestDelay > 0 {
		fmt.Fprintf(w, "  The next request must wait %s.\n", words.Span(*e.RequestDelay))
	}
}

// writeLost has a line for each fate, not for each task.
func (e Explanation) writeLost(w io.Writer) {
	var fates []string
	tasks := map[string]int{}
	for _, t := range e.Lost {
		fate := "for " + words.Resource(t.Was) + " expired: "
		if t.ResentTo != nil {
			fate = "for " + words.Resource(t.Was) + " resent for " + words.Resource(*t.ResentTo)
		} else {
			fate += t.Why.Message
		}
		if tasks[fate]++; tasks[fate] == 1 {
			fates = append(fates, fate)
		}
	}
	for _, fate := range fates {
		output.Wrapped(w, "  ", words.Count(tasks[fate], "lost task")+" "+fate+".")
	}
}

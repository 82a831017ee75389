package cli

import (
	"cmp"
	"fmt"
	"io"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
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

	name string
}

func newExchange(x api.Exchange, host probe.Host) Exchange {
	return Exchange{
		Project: x.Project, HostID: output.OrNull(x.HostID), Reported: x.Reported, Error: output.OrNull(x.Error), name: cmp.Or(x.ProjectName, x.Project),
		Messages: append([]string{}, x.Messages...), Findings: append([]finding.Finding{}, x.Findings...),
		Asked: output.List(x.Plan.Asks, func(a fetch.Ask) PlannedAsk { return plannedAsk(&x.Plan.Basis, a) }),
		Tasks: output.List(x.Tasks, func(t api.Arrival) FetchedTask {
			out := FetchedTask{
				Name: t.Name, App: t.Version.App, VersionNum: t.Version.VersionNum, PlanClass: t.Version.PlanClass, Resource: t.Resource, Devices: []string{},
				GPURAM: output.OrNull(t.GPURAM), Deadline: output.OrNull(int64(t.Deadline)), Resent: t.Resent, Damaged: t.Damaged, seconds: t.Seconds,
			}
			for _, id := range t.Cards {
				if d := host.Device(id); d != nil {
					out.Devices, out.cards = append(out.Devices, cmp.Or(d.PCIAddress.Value, id)), append(out.cards, words.Card(d))
				}
			}
			return out
		}),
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
		WriteFetchedTasks(w, "  ", x.Tasks)
	case len(x.Asked) > 0:
		fmt.Fprintln(w, "  No tasks came.")
	case x.Reported == 0:
		fmt.Fprintln(w, "  No work was asked for.")
	}
	for _, m := range words.Telling(x.Messages) {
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

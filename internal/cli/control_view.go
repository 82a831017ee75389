package cli

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/plain"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// done is the view of a command that changes a setting.
type done struct {
	Message string `json:"message"`
}

func (v done) WriteText(w io.Writer) { output.Wrapped(w, "", v.Message) }

// pauseSet words a pause or its end, and after an end what is still paused.
func pauseSet(o api.Pause, c api.Changed) done {
	what := "everything"
	for _, names := range [][]string{c.Projects, o.Tasks, output.List(c.Cards, words.Card)} {
		if len(names) > 0 {
			what = words.And(names)
		}
	}
	if o.Paused {
		return done{"Paused " + what + "."}
	}
	var still []string
	for _, held := range [][2]string{{string(api.Computing), "the agent as a whole"}, {string(api.GPUs), "all GPUs"}, {string(api.Network), "the network"}} {
		if c.Modes[api.Activity(held[0])].Mode == api.Never {
			still = append(still, held[1])
		}
	}
	if still = slices.Concat(still, c.PausedProjects, output.List(c.PausedCards, words.Card)); len(still) == 0 && c.Held != "" {
		return done{fmt.Sprintf("Resumed %s, but no task runs %s. `fetchagent resume --always` overrides that.", what, c.Held)}
	} else if len(still) == 0 {
		return done{"Resumed " + what + "."}
	}
	return done{fmt.Sprintf("Resumed %s, but a pause of its own still holds %s.", what, words.And(still))}
}

func shared(o api.Share, c api.Changed) done {
	cards := words.And(output.List(c.Cards, words.Card))
	if len(c.Cards) > 1 {
		cards = "Each of " + cards
	}
	switch {
	case c.App != "" && o.Tasks == 0:
		return done{fmt.Sprintf("%s has no limit for %s of %s.", cards, c.App, words.And(c.Projects))}
	case c.App != "":
		return done{fmt.Sprintf("%s runs at most %s of %s at once, for %s.", cards, words.Count(o.Tasks, "task"), c.App, words.And(c.Projects))}
	case o.Auto:
		return done{cards + " will find by trial how many tasks of each version to run at once. `fetchagent status` shows what it finds."}
	case o.Tasks == 0:
		return done{cards + " runs as many tasks at once as each project says."}
	}
	return done{fmt.Sprintf("%s runs up to %s at once, as far as its memory allows.", cards, words.Count(o.Tasks, "task"))}
}

func workSet(o api.Work, c api.Changed) done {
	from, work := words.And(c.Projects), strings.TrimSpace(words.Resource(o.Resource)+" work")
	if o.Allowed {
		return done{fmt.Sprintf("New %s may come from %s.", work, from)}
	}
	return done{fmt.Sprintf("No new %s is taken from %s. The tasks that are held go on.", work, from)}
}

func retried(c api.Changed) done {
	if len(c.Projects) == 0 {
		return done{"No file is waiting to be transferred."}
	}
	return done{"The files of " + words.And(c.Projects) + " are tried again without waiting."}
}

func leavingWhenDone(c api.Changed) done {
	return done{fmt.Sprintf("No new work is taken from %s, and it is left once it has no task here. `fetchagent work allow` calls that off.", words.And(c.Projects))}
}

type attached api.Attached

func (v attached) WriteText(w io.Writer) {
	switch {
	case v.KeptKey:
		fmt.Fprintf(w, "%s may now move or redirect to the hosts that you have named.\n", v.URL)
	case v.Again:
		fmt.Fprintf(w, "%s was attached already; its account key is replaced.\n", v.URL)
	default:
		fmt.Fprintf(w, "Attached %s. The first request will tell whether it takes the key.\n", v.URL)
	}
	if slices.ContainsFunc(v.Schedulers, func(u string) bool { return strings.HasPrefix(u, "http:") && !schedclient.IsLoopback(u) }) {
		output.Wrapped(w, "warning: ", "The project has a scheduler without https, so your account key may cross the network in the clear. The weak key on its site limits the harm.")
	}
	if !v.Running {
		fmt.Fprintln(w, "`fetchagent fetch --dry-run` shows what would be asked for, and `fetchagent run` starts work.")
	}
}

type detached api.Detached

func (v detached) WriteText(w io.Writer) {
	switch {
	case v.Pending:
		fmt.Fprintf(w, "Leaving %s. The running agent gives back its %s as soon as the project allows.\n", v.URL, words.Count(v.Tasks, "task"))
	case v.Tasks == 0:
		fmt.Fprintf(w, "Detached %s.\n", v.URL)
	case v.Abandoned:
		fmt.Fprintf(w, "Detached %s. It was not told, and will wait for its %s until their deadlines.\n", v.URL, words.Count(v.Tasks, "task"))
	default:
		fmt.Fprintf(w, "Detached %s, and gave its %s back.\n", v.URL, words.Count(v.Tasks, "task"))
	}
	if names := v.Kept; len(names) > 0 {
		if most := 5; len(names) > most {
			names = append(names[:most:most], fmt.Sprint(len(names)-most, " more"))
		}
		output.Wrapped(w, "", fmt.Sprintf("What the project did not send is kept in %s: %s.", v.Folder, words.And(names)))
	}
}

type historyView struct {
	Runs []pastRun `json:"runs"`
}

// pastRun is one stretch of a task on its devices.
type pastRun struct {
	Task       string      `json:"task"`
	Project    string      `json:"project"`
	App        string      `json:"app"`
	PlanClass  string      `json:"plan_class"`
	Devices    []string    `json:"devices"`
	Start      float64     `json:"start"`
	End        float64     `json:"end"`
	Outcome    api.Outcome `json:"outcome"`
	ExitStatus int         `json:"exit_status"`
	Message    *string     `json:"message"`

	version, place string
}

func newHistoryView(p api.Past) historyView {
	return historyView{output.List(p.Runs, func(r api.Run) pastRun {
		return pastRun{
			r.Task, r.Project, r.Version.App, r.Version.PlanClass, append([]string{}, r.Cards...), r.Start, r.End, r.Outcome, r.ExitStatus, output.OrNull(r.Message),
			words.Version(r.Version), words.Cards(p.Host, wire.CPU, r.Cards...),
		}
	})}
}

func (v historyView) WriteText(w io.Writer) {
	if len(v.Runs) == 0 {
		fmt.Fprintln(w, "No run has ended yet.")
		return
	}
	output.Table(w, "", []string{"Ended", "Task", "Version", "On", "For", "Outcome"}, output.List(v.Runs, func(r pastRun) []string {
		outcome := string(r.Outcome)
		if r.Message != nil {
			outcome += ": " + *r.Message
		}
		return []string{time.Unix(int64(r.End), 0).Format("Jan 02 15:04"), r.Task, r.version, r.place, words.Span(math.Ceil(r.End - r.Start)), outcome}
	}))
}

// division is a way to share a machine's cards with the stock client.
type division struct {
	Leave            []string // the IDs of the cards to leave to it
	Advice, Question string
}

// proposeDivision proposes to leave the stock client the cards that it uses by default.
func proposeDivision(host probe.Host) (d division) {
	var theirs []*probe.Device
	for _, r := range wire.GPUs() {
		_, used := coproc.StockChoice(host, r, false)
		theirs = append(theirs, used...)
	}
	d.Advice = "Give each a share of the CPUs, with max_ncpus_pct in its global_prefs_override.xml."
	if len(theirs) == 0 {
		return d
	}
	d.Leave = output.List(theirs, func(c *probe.Device) string { return c.ID })
	d.Advice = fmt.Sprintf("Divide the cards: `fetchagent pause --card %s` leaves one to the stock client, and `fetchagent config exclude` keeps that off another. %s", d.Leave[0], d.Advice)
	d.Question = plain.Line(fmt.Sprintf("Leave %s to the stock client, and use the other %s here?", words.Place(theirs), words.Count(len(host.Devices)-len(theirs), "card")))
	return d
}

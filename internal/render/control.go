package render

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/plain"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Done is the view of a command that changes a setting.
type Done struct {
	Message string `json:"message"`
}

// WriteText implements the view.
func (v Done) WriteText(w io.Writer) { output.Wrapped(w, "", v.Message) }

// Paused words a pause or its end, and after an end what is still paused.
func Paused(e *engine.Engine, what string, paused bool) string {
	if paused {
		return "Paused " + what + "."
	}
	var still []string
	if e.Settings().Modes.Computing.Lasting == state.Never {
		still = append(still, "the agent as a whole")
	}
	for _, p := range e.Projects() {
		if p.Paused {
			still = append(still, p.URL)
		}
	}
	for _, d := range e.Cards() {
		if e.Settings().Cards[d.ID].Paused {
			still = append(still, words.Card(d))
		}
	}
	if still == nil {
		return "Resumed " + what + "."
	}
	return fmt.Sprintf("Resumed %s, but a pause of its own still holds %s.", what, words.And(still))
}

// TasksPerCard words that setting.
func TasksPerCard(card *probe.Device, tasks int) string {
	if tasks == 0 {
		return words.Card(card) + " runs as many tasks at once as each project says."
	}
	return fmt.Sprintf("%s runs up to %s at once, as far as its memory allows.", words.Card(card), words.Count(tasks, "task"))
}

// NewWork words allowing or refusing new work.
func NewWork(projects []*engine.Project, r wire.Resource, allowed bool) string {
	from := words.And(output.List(projects, func(p *engine.Project) string { return p.URL }))
	work := strings.TrimSpace(words.Resource(r) + " work")
	if allowed {
		return fmt.Sprintf("New %s may come from %s.", work, from)
	}
	return fmt.Sprintf("No new %s is taken from %s. The tasks that are held go on.", work, from)
}

// Attached is the view of the attach command.
type Attached struct {
	URL        string   `json:"url"`
	Schedulers []string `json:"schedulers"`
	// Again is set when only the key was replaced.
	Again   bool `json:"already_attached"`
	Running bool `json:"running"`
}

// WriteText implements the view.
func (v Attached) WriteText(w io.Writer) {
	if v.Again {
		fmt.Fprintf(w, "%s was attached already; its account key is replaced.\n", v.URL)
	} else {
		fmt.Fprintf(w, "Attached %s. The first request will tell whether it takes the key.\n", v.URL)
	}
	if slices.ContainsFunc(v.Schedulers, func(u string) bool { return strings.HasPrefix(u, "http:") && !schedclient.IsLoopback(u) }) {
		output.Wrapped(w, "warning: ", "The project has a scheduler without https, so your account key may cross the network in the clear. The weak key on its site limits the harm.")
	}
	if !v.Running {
		fmt.Fprintln(w, "`fetchagent fetch --dry-run` shows what would be asked for, and `fetchagent run` starts work.")
	}
}

// Detached is the view of the detach command.
type Detached struct {
	URL       string `json:"url"`
	Tasks     int    `json:"tasks"`
	Abandoned bool   `json:"abandoned"`
	// Pending is set when a running agent has yet to finish it.
	Pending bool `json:"pending"`
}

// WriteText implements the view.
func (v Detached) WriteText(w io.Writer) {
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
}

// History is the view of the history command.
type History struct {
	Runs []PastRun `json:"runs"`
}

// PastRun is one stretch of a task on its devices.
type PastRun struct {
	Task       string        `json:"task"`
	Project    string        `json:"project"`
	App        string        `json:"app"`
	PlanClass  string        `json:"plan_class"`
	Devices    []string      `json:"devices"`
	Start      float64       `json:"start"`
	End        float64       `json:"end"`
	Outcome    state.Outcome `json:"outcome"`
	ExitStatus int           `json:"exit_status"`
	Message    *string       `json:"message"`

	version, place string
}

// NewHistory makes the view.
func NewHistory(runs []state.Run, host probe.Host) History {
	return History{output.List(runs, func(r state.Run) PastRun {
		return PastRun{
			r.Name, r.Project, r.Version.App, r.Version.PlanClass, append([]string{}, r.Cards...), r.Start, r.End, r.Outcome, r.ExitStatus, output.OrNull(r.Message),
			words.Version(r.Version), cmp.Or(strings.Join(output.List(r.Cards, func(id string) string { return cardCalled(host, id) }), ", "), "CPU"),
		}
	})}
}

// WriteText implements the view.
func (v History) WriteText(w io.Writer) {
	if len(v.Runs) == 0 {
		fmt.Fprintln(w, "No run has ended yet.")
		return
	}
	output.Table(w, "", []string{"Ended", "Task", "Version", "On", "For", "Outcome"}, output.List(v.Runs, func(r PastRun) []string {
		outcome := string(r.Outcome)
		if r.Message != nil {
			outcome += ": " + *r.Message
		}
		return []string{time.Unix(int64(r.End), 0).Format("Jan 02 15:04"), r.Task, r.version, r.place, words.Span(math.Ceil(r.End - r.Start)), outcome}
	}))
}

// RunDemo is the view of `run --demo`.
type RunDemo struct {
	History
	// Sent and Valid are the project's own counts.
	Sent  int `json:"sent"`
	Valid int `json:"valid"`
}

// WriteText implements the view.
func (v RunDemo) WriteText(w io.Writer) {
	tally := map[[3]string]int{}
	for _, r := range v.Runs {
		tally[[3]string{r.place, r.version, string(r.Outcome)}]++
	}
	var rows [][]string
	for k, n := range tally {
		rows = append(rows, []string{k[0], k[1], fmt.Sprint(n, " ", k[2])})
	}
	slices.SortFunc(rows, slices.Compare)
	fmt.Fprintln(w)
	output.Table(w, "", []string{"Device", "Ran", "Tasks"}, rows)
	fmt.Fprintf(w, "\nThe project sent %s, and found %d of the uploaded results right.\n", words.Count(v.Sent, "task"), v.Valid)
}

// Division is a way to share a machine's cards with the stock client.
type Division struct {
	Leave            []string // the IDs of the cards to leave to it
	Advice, Question string
}

// DivideCards proposes to leave the stock client the cards that it uses by default.
func DivideCards(host probe.Host) (d Division) {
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

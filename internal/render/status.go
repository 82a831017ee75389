package render

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Status is the view of the status command.
type Status struct {
	Running bool `json:"running"`
	// Resting is why no task may run: paused, battery or hours.
	Resting  *engine.Rest      `json:"resting"`
	Projects []ProjectStatus   `json:"projects"`
	GPUs     []CardStatus      `json:"gpus"`
	Tasks    []TaskStatus      `json:"tasks"`
	Findings []finding.Finding `json:"findings"`

	now       float64
	everyTask bool
}

// ProjectStatus is an attached project.
type ProjectStatus struct {
	URL    string  `json:"url"`
	Name   *string `json:"name"`
	HostID *int64  `json:"host_id"`
	Share  float64 `json:"resource_share"`
	Tasks  int     `json:"tasks"`
	// NextRequest is the earliest that is allowed, which is now if no wait is in force.
	NextRequest int64           `json:"next_request_time"`
	Paused      bool            `json:"paused"`
	NoNewWork   bool            `json:"no_new_work"`
	NoWorkFor   []wire.Resource `json:"no_work_for"`
	Detaching   bool            `json:"detaching"`
	Last        *LastExchange   `json:"last_exchange"`
}

// LastExchange is the outcome of a project's last request.
type LastExchange struct {
	Time     int64    `json:"time"`
	Tasks    int      `json:"tasks"`
	Messages []string `json:"messages"`
	Error    *string  `json:"error"`
}

// CardStatus is a card and its work.
type CardStatus struct {
	GPU
	Paused       bool     `json:"paused"`
	TasksPerCard *int     `json:"tasks_per_card"`
	Running      []string `json:"running"`
	// Queued counts the waiting tasks that it may run, some of which others may too.
	Queued int `json:"queued"`

	name, doing string
}

// TaskStatus is a held task.
type TaskStatus struct {
	Name      string        `json:"name"`
	Project   string        `json:"project"`
	State     string        `json:"state"`
	App       string        `json:"app"`
	PlanClass string        `json:"plan_class"`
	Resource  wire.Resource `json:"resource"`
	Devices   []string      `json:"devices"`
	RunningOn []string      `json:"running_on"`
	Fraction  float64       `json:"fraction_done"`
	Remaining float64       `json:"remaining_seconds"`
	Deadline  *int64        `json:"deadline"`
	// ExitStatus and Message are set once it has ended.
	ExitStatus *int    `json:"exit_status"`
	Message    *string `json:"message"`

	version, place string
}

// NewStatus makes the view. last holds each project's last exchange, by URL.
func NewStatus(e *engine.Engine, last map[string]*state.Summary, running, everyTask bool, now float64) Status {
	v := Status{Running: running, Resting: output.OrNull(e.Resting(now)), Findings: statusFindings(e, last, now), now: now, everyTask: everyTask}
	v.Tasks = output.List(e.Tasks(), func(t *engine.Task) TaskStatus { return taskStatus(e, t, now) })
	v.GPUs = output.List(e.Host().Devices, func(d probe.Device) CardStatus { return cardStatus(e, &d, v.Tasks) })
	v.Projects = output.List(e.Projects(), func(p *engine.Project) ProjectStatus {
		s := ProjectStatus{
			URL: p.URL, Name: output.OrNull(p.Name), HostID: output.OrNull(p.HostID), Share: p.Share(), Tasks: p.Held(),
			NextRequest: max(int64(math.Ceil(p.NextRequest())), int64(now)),
			Paused:      p.Paused, NoNewWork: p.NoNewWork, NoWorkFor: append([]wire.Resource{}, p.NoWorkFor...), Detaching: p.Detaching,
		}
		if x := last[p.URL]; x != nil {
			s.Last = lastExchange(x)
		}
		return s
	})
	return v
}

func lastExchange(x *state.Summary) *LastExchange {
	return &LastExchange{int64(x.At), x.Tasks, append([]string{}, x.Messages...), output.OrNull(x.Error)}
}

// statusFindings returns those of the probe, the engine and the last exchanges, the gravest first.
func statusFindings(e *engine.Engine, last map[string]*state.Summary, now float64) []finding.Finding {
	findings := probe.Rules.Check(e.Host())
	for _, p := range e.Projects() {
		findings = append(findings, StandingFindings(e, p, now)...)
		if x := last[p.URL]; x != nil {
			findings = append(findings, x.Findings...)
		}
	}
	slices.SortStableFunc(findings, func(a, b finding.Finding) int { return cmp.Compare(a.Severity.Rank(), b.Severity.Rank()) })
	return findings
}

func taskStatus(e *engine.Engine, t *engine.Task, now float64) TaskStatus {
	cards := e.Candidates(t)
	s := TaskStatus{
		Name: t.Name, Project: t.Project, State: taskState(t, now), App: t.Version.App, PlanClass: t.Version.PlanClass,
		Resource: t.Usage.Resource, Devices: cardIDs(cards), RunningOn: cardIDs(t.Cards()),
		Fraction: t.Fraction, Remaining: math.Round(t.Remaining(now)), Deadline: output.OrNull(int64(t.Deadline)), version: words.Version(t.Version),
	}
	if t.Running() {
		cards = t.Cards()
	}
	if s.place = words.Place(cards); len(cards) == 0 && t.Usage.Resource != wire.CPU {
		s.place = "-"
	}
	if t.End != nil {
		s.ExitStatus, s.Message = new(t.End.ExitStatus), output.OrNull(t.End.Message)
	}
	return s
}

func taskState(t *engine.Task, now float64) string {
	switch {
	case t.Running():
		return "running"
	case t.Suspended():
		return "suspended"
	case t.WaitsForCard():
		return "waiting-for-card"
	case t.Stage == state.Ready && t.NotBefore > now:
		return "postponed"
	case t.Stage != state.Done:
		return string(t.Stage)
	case t.End.State == wire.Uploaded:
		return "finished"
	case t.End.State == wire.Aborted:
		return "aborted"
	}
	return "failed"
}

func cardStatus(e *engine.Engine, d *probe.Device, tasks []TaskStatus) CardStatus {
	settings := e.Settings().Cards[d.ID]
	s := CardStatus{GPU: newGPU(d), Paused: settings.Paused, TasksPerCard: output.OrNull(settings.Tasks), Running: []string{}, name: words.Card(d)}
	for i := range tasks {
		if t := &tasks[i]; slices.Contains(t.RunningOn, d.ID) {
			s.Running = append(s.Running, t.Name)
		} else if len(t.RunningOn) == 0 && slices.Contains(t.Devices, d.ID) {
			s.Queued++
		}
	}
	switch {
	case len(s.Running) > 0:
		s.doing = "running " + words.Count(len(s.Running), "task")
	case !d.Usable():
		s.doing = "unusable"
	case !slices.ContainsFunc(e.Cards(), func(c *probe.Device) bool { return c.ID == d.ID }):
		s.doing = "ignored by cc_config.xml"
	case s.Paused:
		s.doing = "paused"
	default:
		s.doing = "idle"
	}
	if settings.Tasks > 0 {
		s.doing += fmt.Sprintf(" (takes %d)", settings.Tasks)
	}
	return s
}

const noProjectWords = "No project is attached. Start with `fetchagent attach URL`."

var restWords = map[engine.Rest]string{
	engine.RestPaused:  "Everything is paused; `fetchagent resume` goes on.",
	engine.RestBattery: "No task runs while the machine is on its battery.",
	engine.RestHours:   "No task runs at this hour, by your preferences.",
}

// WriteText implements the view.
func (v Status) WriteText(w io.Writer) {
	switch {
	case len(v.Projects) == 0:
		fmt.Fprintln(w, noProjectWords)
	case !v.Running:
		fmt.Fprintln(w, "No task is being run: `fetchagent run` is not active.")
	case v.Resting == nil:
		fmt.Fprintln(w, "`fetchagent run` is active.")
	}
	if v.Resting != nil {
		fmt.Fprintln(w, restWords[*v.Resting])
	}
	section := func(header []string, rows [][]string) {
		if len(rows) > 0 {
			fmt.Fprintln(w)
			output.Table(w, "", header, rows)
		}
	}
	section([]string{"Project", "Host", "Tasks", "Last request", "Next"}, output.List(v.Projects, v.projectRow))
	for _, p := range v.Projects {
		if p.Last != nil && p.Last.Error != nil {
			output.Wrapped(w, "  failed: ", *p.Last.Error)
		} else if p.Last != nil && len(p.Last.Messages) > 0 {
			output.Wrapped(w, "  "+*cmp.Or(p.Name, &p.URL)+" said: ", strings.Join(p.Last.Messages, "; "))
		}
	}
	section([]string{"Card", "Memory", "State", "Queued"}, output.List(v.GPUs, func(c CardStatus) []string {
		memory := "unknown"
		if known := cmp.Or(c.VRAM, c.UsableVRAM); known != nil {
			memory = words.Megabytes(*known)
		}
		return []string{c.name, memory, c.doing, strconv.Itoa(c.Queued)}
	}))
	section([]string{"Task", "Version", "State", "Left", "Due in", "On"}, v.taskRows())
	if len(v.Findings) > 0 {
		fmt.Fprintln(w)
		writeFindings(w, "", v.Findings)
	}
}

func (v Status) projectRow(p ProjectStatus) []string {
	host, last, next := "-", "none yet", "when needed"
	if p.HostID != nil {
		host = strconv.FormatInt(*p.HostID, 10)
	}
	if p.Last != nil {
		outcome := words.Count(p.Last.Tasks, "task")
		if p.Last.Error != nil {
			outcome = "failed"
		}
		last = words.Span(v.now-float64(p.Last.Time)) + " ago: " + outcome
	}
	if wait := float64(p.NextRequest) - v.now; wait >= 1 { // it was rounded up
		next = "not for " + words.Span(wait)
	}
	switch {
	case p.Detaching:
		next += "; detaching"
	case p.Paused:
		next += "; paused"
	case p.NoNewWork:
		next += "; no new work"
	case len(p.NoWorkFor) > 0:
		next += "; no work for " + words.And(output.List(p.NoWorkFor, words.Resource))
	}
	return []string{p.URL, host, strconv.Itoa(p.Tasks), last, next}
}

// taskRows lists running tasks singly, and others by kind.
func (v Status) taskRows() [][]string {
	type kind struct{ name, version, state, place string }
	type group struct {
		first TaskStatus
		n     int
		left  float64
	}
	var order []kind
	groups := map[kind]*group{}
	for _, t := range v.Tasks {
		k := kind{"", t.version, t.State, t.place}
		if v.everyTask || t.State == "running" {
			k.name = t.Name
		}
		if t.State == "running" {
			k.state += fmt.Sprintf(" %.0f%%", 100*t.Fraction)
		} else if t.Message != nil {
			k.place = *t.Message
		}
		if groups[k] == nil {
			groups[k], order = &group{first: t}, append(order, k)
		}
		groups[k].n++
		groups[k].left += t.Remaining
	}
	return output.List(order, func(k kind) []string {
		g := groups[k]
		name, due := g.first.Name, "-"
		if g.n > 1 {
			name = words.Count(g.n, "task")
		}
		if g.first.Deadline != nil {
			due = words.Span(float64(*g.first.Deadline) - v.now)
		}
		return []string{name, k.version, k.state, words.Span(g.left), due, k.place}
	})
}

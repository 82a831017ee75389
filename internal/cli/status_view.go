package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/internal/web"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Status is the view of the status command.
type Status struct {
	Running bool `json:"running"`
	// Resting is why no task may run.
	Resting   *api.Rest                   `json:"resting"`
	Modes     map[api.Activity]api.Switch `json:"modes"`
	Limits    LimitsStatus                `json:"limits"`
	Manager   *ManagerStatus              `json:"account_manager"`
	Projects  []ProjectStatus             `json:"projects"`
	GPUs      []CardStatus                `json:"gpus"`
	CPU       cpuStatus                   `json:"cpu"`
	Tasks     []TaskStatus                `json:"tasks"`
	Transfers []TransferStatus            `json:"transfers"`
	Notices   []NoticeStatus              `json:"notices"`
	Findings  []finding.Finding           `json:"findings"`

	now               float64
	everyTask, frozen bool
}

// ProjectStatus is an attached project.
type ProjectStatus struct {
	URL    string  `json:"url"`
	Name   *string `json:"name"`
	HostID *int64  `json:"host_id"`
	Share  float64 `json:"resource_share"`
	Tasks  int     `json:"tasks"`
	// NextRequest is the earliest that is allowed, which is now if no wait is in force.
	NextRequest    int64           `json:"next_request_time"`
	Paused         bool            `json:"paused"`
	NoNewWork      bool            `json:"no_new_work"`
	NoWorkFor      []wire.Resource `json:"no_work_for"`
	Managed        bool            `json:"managed"`
	Detaching      bool            `json:"detaching"`
	DetachWhenDone bool            `json:"detach_when_done"`
	Waits          []AskWait       `json:"waits"`
	Last           *LastExchange   `json:"last_exchange"`
	UserName       *string         `json:"user_name"`
	TeamName       *string         `json:"team_name"`
	UserCredit     api.Credit      `json:"user_credit"`
	HostCredit     api.Credit      `json:"host_credit"`
}

// AskWait is a time for which a project is not asked for some devices, though it may be contacted.
type AskWait struct {
	Devices string `json:"devices"`
	Until   int64  `json:"until"`
	Reason  string `json:"reason"`
}

func waitsOf(s *api.Snapshot, url string) []AskWait {
	waits, basis := []AskWait{}, s.Plan.Basis
	basis.Now = s.Now // so that they count down
	for _, a := range s.Plan.Asks {
		if basis.Projects[a.Project].URL == url && a.Reason.Until > s.Now && a.Seconds == 0 && a.Reason.Code != fetch.RequestDelay && a.Reason.Code != fetch.Unreachable {
			waits = append(waits, AskWait{words.ShortName(words.AskedDevices(&basis, a)), int64(a.Reason.Until), words.Reason(&basis, a)})
		}
	}
	return waits
}

// LastExchange is the outcome of a project's last request.
type LastExchange struct {
	Time     int64    `json:"time"`
	Tasks    int      `json:"tasks"`
	Messages []string `json:"messages"`
	Error    *string  `json:"error"`
}

// TaskStatus is a held task.
type TaskStatus struct {
	Name      string        `json:"name"`
	Project   string        `json:"project"`
	State     api.TaskState `json:"state"`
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

// NewStatus makes the view.
func NewStatus(s *api.Snapshot, everyTask bool) Status {
	v := Status{Running: s.Began > 0, Resting: output.OrNull(s.Rest), Modes: s.Modes, Findings: s.Findings, now: s.Now, everyTask: everyTask, frozen: s.Frozen}
	v.Limits = limitsStatus(s)
	v.Manager = managerStatus(s)
	v.Transfers, v.Notices = output.List(s.Transfers, transferStatus), noticeStatuses(s)
	v.Tasks = output.List(s.Tasks, func(t api.Task) TaskStatus { return taskStatus(s.Host, &t) })
	for _, p := range s.Projects {
		for i := range v.Tasks {
			if v.Tasks[i].Project == p.URL {
				v.Tasks[i].Project = p.Master()
			}
		}
	}
	v.GPUs, v.CPU = deviceStatuses(s)
	v.Projects = output.List(s.Projects, func(p api.Project) ProjectStatus {
		out := ProjectStatus{
			URL: p.Master(), Waits: waitsOf(s, p.URL), Name: output.OrNull(p.Name), HostID: output.OrNull(p.HostID), Share: p.Share, Tasks: p.Tasks,
			NextRequest: max(int64(math.Ceil(p.NextRequest)), int64(s.Now)),
			Paused:      p.Paused, NoNewWork: p.NoNewWork, NoWorkFor: append([]wire.Resource{}, p.NoWorkFor...), Detaching: p.Detaching, Managed: p.Managed, DetachWhenDone: p.DetachWhenDone,
			UserName: output.OrNull(p.Account.UserName), TeamName: output.OrNull(p.Account.TeamName), UserCredit: p.Account.UserCredit, HostCredit: p.Account.HostCredit,
		}
		if x := p.Last; x != nil {
			out.Last = &LastExchange{x.Time, x.Tasks, x.Messages, x.Error}
		}
		return out
	})
	return v
}

func taskStatus(host probe.Host, t *api.Task) TaskStatus {
	s := TaskStatus{
		Name: t.Name, Project: t.Project, State: t.State, App: t.Version.App, PlanClass: t.Version.PlanClass,
		Resource: t.Resource, Devices: t.Cards, RunningOn: []string{},
		Fraction: t.Fraction, Remaining: math.Round(t.Remaining), Deadline: output.OrNull(int64(t.Deadline)), version: words.Version(t.Version),
	}
	cards := t.Cards
	if t.Running != nil {
		cards, s.RunningOn = t.Running.Cards, t.Running.Cards
	}
	if s.place = words.Cards(host, t.Resource, cards...); len(cards) == 0 && t.Resource != wire.CPU {
		s.place = "-"
	}
	if t.End != nil {
		s.ExitStatus, s.Message = &t.End.ExitStatus, output.OrNull(t.End.Message)
	}
	return s
}

// ModeWords is a sentence on an activity's mode.
func ModeWords(a api.Activity, s api.Switch, now float64) string {
	text := map[api.Activity]string{api.Computing: "Computing", api.GPUs: "Work on GPUs", api.Network: "Use of the network"}[a] +
		map[api.Mode]string{api.Always: " goes on whatever your preferences", api.Auto: " follows your preferences", api.Never: " is paused"}[s.Mode]
	if s.Until > now {
		text += " for the next " + words.Span(math.Ceil(s.Until-now))
	}
	return text + "."
}

// WriteText implements the view.
func (v Status) WriteText(w io.Writer) {
	switch {
	case len(v.Projects) == 0:
		fmt.Fprintln(w, web.NoProjectWords)
	case v.frozen:
		fmt.Fprintln(w, "`fetchagent run` does not answer.")
	case !v.Running:
		fmt.Fprintln(w, "No task is being run: `fetchagent run` is not active.")
	case v.Resting == nil:
		fmt.Fprintln(w, "`fetchagent run` is active.")
	}
	v.Limits.write(w)
	for _, name := range []api.Activity{api.Computing, api.GPUs, api.Network} {
		// A lasting pause of everything has been told.
		if s := v.Modes[name]; s.Until > 0 || s.Mode != api.Auto && (name != api.Computing || s.Mode != api.Never) {
			fmt.Fprintln(w, ModeWords(name, s, v.now))
		}
	}
	v.Manager.write(w, v.now)
	section := func(header []string, rows [][]string) {
		if len(rows) > 0 {
			fmt.Fprintln(w)
			output.Table(w, "", header, rows)
		}
	}
	section([]string{"Project", "Host", "Tasks", "Last request", "Next"}, output.List(v.Projects, v.projectRow))
	for _, p := range v.Projects {
		if p.UserName != nil && p.UserCredit.Total > 0 {
			output.Wrapped(w, "  "+*cmp.Or(p.Name, &p.URL)+" credit: ", fmt.Sprintf("%s has %.0f (%.0f a day), and this host %.0f (%.0f a day)",
				*p.UserName, p.UserCredit.Total, p.UserCredit.Average, p.HostCredit.Total, p.HostCredit.Average))
		}
		for _, wait := range p.Waits {
			output.Wrapped(w, "  "+*cmp.Or(p.Name, &p.URL)+" is not asked for "+wait.Devices+": ", wait.Reason)
		}
		if p.Last != nil && p.Last.Error != nil {
			output.Wrapped(w, "  failed: ", *p.Last.Error)
		} else if p.Last != nil && len(p.Last.Messages) > 0 {
			output.Wrapped(w, "  "+*cmp.Or(p.Name, &p.URL)+" said: ", strings.Join(p.Last.Messages, "; "))
		}
	}
	v.writeDevices(w)
	writeLive(w, output.List(v.GPUs, func(c CardStatus) cardLive { return cardLive{c.name, c.Live} }))
	section([]string{"Task", "Project", "Version", "State", "Left", "Due in", "On"}, v.taskRows())
	section([]string{"File", "Way", "Done", "State"}, transferRows(v.Transfers, v.now, v.everyTask))
	if len(v.Notices) > 0 {
		fmt.Fprintf(w, "\n`fetchagent status --notices` shows %s from the projects.\n", words.Count(len(v.Notices), "notice"))
	}
	// The devices have said this themselves.
	if rest := slices.DeleteFunc(slices.Clone(v.Findings), func(f finding.Finding) bool { return f.Code == health.WithoutWork }); len(rest) > 0 {
		fmt.Fprintln(w)
		writeFindings(w, "", rest)
	}
}

// title is a project's name or, where that would not tell it apart, its URL. Commands take either.
func (v Status) title(url string) string {
	p := v.Projects[slices.IndexFunc(v.Projects, func(p ProjectStatus) bool { return p.URL == url })]
	if p.Name == nil || slices.ContainsFunc(v.Projects, func(o ProjectStatus) bool {
		return o.URL != url && o.Name != nil && strings.EqualFold(*o.Name, *p.Name)
	}) {
		return url
	}
	return *p.Name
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
	} else if len(p.Waits) > 0 {
		next = "when needed, but see below"
	}
	switch {
	case p.Detaching:
		next += "; detaching"
	case p.Paused:
		next += "; paused"
	case p.DetachWhenDone:
		next += "; leaves when done"
	case p.NoNewWork:
		next += "; no new work"
	case len(p.NoWorkFor) > 0:
		next += "; no work for " + words.And(output.List(p.NoWorkFor, words.Resource))
	}
	title := v.title(p.URL)
	if v.everyTask && title != p.URL {
		title += " (" + p.URL + ")"
	}
	return []string{title, host, strconv.Itoa(p.Tasks), last, next}
}

// taskRows lists running tasks singly, and others by kind.
func (v Status) taskRows() [][]string {
	type kind struct{ name, project, version, state, place string }
	type group struct {
		first TaskStatus
		n     int
		left  float64
	}
	var order []kind
	groups := map[kind]*group{}
	for _, t := range v.Tasks {
		k := kind{"", t.Project, t.version, string(t.State), t.place}
		if v.everyTask || t.State == api.TaskRunning {
			k.name = t.Name
		}
		if t.State == api.TaskRunning {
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
		return []string{name, v.title(k.project), k.version, k.state, words.Span(g.left), due, k.place}
	})
}

package guiserver

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// result is a task with all that a viewer shows of it.
type result struct {
	guirpc.Task
	Workunit      string  `boinc:"wu_name"`
	Platform      string  `boinc:"platform"`
	CPUSeconds    float64 `boinc:"final_cpu_time"`
	Deadline      float64 `boinc:"report_deadline"`
	Received      float64 `boinc:"received_time"`
	Remaining     float64 `boinc:"estimated_cpu_time_remaining"`
	Reportable    bool    `boinc:"ready_to_report,flag"`
	Paused        bool    `boinc:"suspended_via_gui,flag"`
	ProjectPaused bool    `boinc:"project_suspended_via_gui,flag"`
	Waits         bool    `boinc:"scheduler_wait,flag"`
	WaitsFor      string  `boinc:"scheduler_wait_reason,omit"`
}

// encode leaves out the indentation, which would be much of a long list.
func (r result) encode() []byte {
	r.Workunit = workunitOf(r.Name)
	return bytes.ReplaceAll(boincxml.Encode("result", &r), []byte("\n    "), []byte("\n"))
}

// workunitOf undoes what a server does to name a task: it adds "_" and a number.
func workunitOf(task string) string {
	return cmp.Or(strings.TrimSuffix(strings.TrimRight(task, "0123456789"), "_"), task)
}

func started(t *api.Task) bool {
	return t.Process != nil || t.Running != nil || t.End == nil && t.Elapsed > 0
}

func resultOf(t *api.Task, projectPaused bool, resources string) result {
	r := result{
		Task: guirpc.Task{
			Name: t.Name, Project: t.Project, PlanClass: t.Version.PlanClass, Version: t.Version.VersionNum,
			State: guirpc.Downloaded, GPUMissing: t.State == api.TaskNoCard, Resources: resources,
		},
		Platform: t.Version.Platform, Deadline: math.Round(t.Deadline), Received: math.Round(t.Received), Remaining: math.Ceil(t.Remaining),
		Paused: t.Paused, ProjectPaused: projectPaused, Waits: t.State == api.TaskPostponed,
	}
	switch {
	case t.End != nil:
		r.State, r.ExitStatus, r.Completed, r.Final, r.CPUSeconds = int(t.End.State), t.End.ExitStatus, t.End.At, t.Elapsed, t.CPUSeconds
		if r.Reportable = !started(t); t.State == api.TaskUploading {
			r.State, r.Reportable = guirpc.Uploading, false
		}
	case t.State == api.TaskReceived:
		r.State = guirpc.Downloading
	case r.Waits && t.Setback != nil:
		r.WaitsFor = fmt.Sprintf("%.200s", t.Setback.Why)
	}
	if started(t) {
		r.Active = activeOf(t)
	}
	return r
}

func activeOf(t *api.Task) *guirpc.Active {
	a := &guirpc.Active{
		State: guirpc.NoProcess, Scheduled: guirpc.Preempted, Version: t.Version.VersionNum,
		FractionDone: t.Fraction, Elapsed: t.Elapsed, CPUSeconds: t.CPUSeconds, Checkpoint: t.CPUSeconds, NoMemory: t.Obstacle == api.NoMemory,
	}
	if p := t.Process; p != nil {
		a.State, a.Slot, a.PID, a.Checkpoint, a.Resident = guirpc.Suspended, p.Slot, p.PID, p.CheckpointCPUSeconds, p.Resident
	}
	if t.Running != nil {
		a.State, a.Scheduled, a.NoMemory = guirpc.Executing, guirpc.Scheduled, false
	}
	return a
}

// resources words what a task takes as the stock client does, and adds the cards: those
// that it runs on or, if it may not run on all of its vendor's, those that it waits for.
func resources(host probe.Host, t *api.Task) string {
	count := func(n float64, noun string) string {
		if n != 1 {
			noun += "s"
		}
		return strconv.FormatFloat(n, 'g', 3, 64) + " " + noun
	}
	if t.GPUs == 0 && t.CPUs == 1 {
		return ""
	} else if t.GPUs == 0 {
		return count(t.CPUs, "CPU")
	}
	text := count(t.CPUs, "CPU") + " + " + count(t.GPUs, guirpc.GPULabel(t.Resource.Type()))
	ids, link := t.Cards, " for "
	if t.Running != nil {
		ids, link = t.Running.Cards, " on "
	} else if t.End != nil || len(ids) == len(host.Usable(probe.Vendor(t.Resource))) {
		return text
	}
	cards := slices.DeleteFunc(output.List(ids, host.Device), func(d *probe.Device) bool { return d == nil })
	if len(cards) == 0 {
		return text
	}
	if t.Running != nil {
		numbers := strings.Join(output.List(cards, func(d *probe.Device) string { return strconv.Itoa(d.StockNumber.Value) }), ", ")
		text += " (device" + strings.Repeat("s", min(len(cards)-1, 1)) + " " + numbers + ")"
	}
	names := slices.Compact(output.List(cards, func(d *probe.Device) string { return cmp.Or(words.ShortName(d.Name.Value), d.ID) }))
	return fmt.Sprintf("%.200s", text+link+strings.Join(names, ", "))
}

// taskCache keeps the markup of each task, as most of a queue is the same from one second to the next.
type taskCache struct {
	mu      sync.Mutex
	entries []cachedTask // in the order of the last snapshot
}

type cachedTask struct {
	of     result
	markup []byte
}

func (c *taskCache) appendTo(all []byte, s *api.Snapshot, wanted func(*api.Task) bool) []byte {
	paused := map[string]bool{}
	for i := range s.Projects {
		paused[s.Projects[i].URL] = s.Projects[i].Paused
	}
	wording := wordings{}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.align(s.Tasks)
	for i := range s.Tasks {
		if t, entry := &s.Tasks[i], &c.entries[i]; wanted(t) {
			if r := resultOf(t, paused[t.Project], wording.of(s.Host, t)); entry.markup == nil || r != entry.of {
				entry.of, entry.markup = r, r.encode()
			}
			all = append(all, entry.markup...)
		}
	}
	return all
}

// align drops the entries of tasks that have gone, and adds empty ones. Tasks keep their order.
func (c *taskCache) align(tasks []api.Task) {
	kept := 0
	for i := range c.entries {
		if kept < len(tasks) && c.entries[i].of.Name == tasks[kept].Name {
			if kept != i {
				c.entries[kept] = c.entries[i]
			}
			kept++
		}
	}
	clear(c.entries[kept:])
	c.entries = c.entries[:kept]
	for i := kept; i < len(tasks); i++ {
		c.entries = append(c.entries, cachedTask{of: result{Task: guirpc.Task{Name: tasks[i].Name}}})
	}
}

// wordings holds the [resources] of each kind of task that is not running.
type wordings map[taskKind]string

type taskKind struct {
	resource   wire.Resource
	cpus, gpus float64
	cards      *string // tasks share their lists
	ended      bool
}

func (w wordings) of(host probe.Host, t *api.Task) string {
	if t.Running != nil || t.GPUs == 0 {
		return resources(host, t)
	}
	kind := taskKind{t.Resource, t.CPUs, t.GPUs, nil, t.End != nil}
	if len(t.Cards) > 0 {
		kind.cards = &t.Cards[0]
	}
	if w[kind] == "" {
		w[kind] = resources(host, t)
	}
	return w[kind]
}

func results(c *session, s *api.Snapshot, r request) reply {
	activeOnly := flag(r, "active_only")
	return within("results", c.results(s, func(t *api.Task) bool { return !activeOnly || started(t) }))
}

func simpleInfo(c *session, s *api.Snapshot, _ request) reply {
	return within("simple_gui_info", c.projects(s), c.results(s, started))
}

func screensaverTasks(c *session, s *api.Snapshot, _ request) reply {
	running := c.results(s, func(t *api.Task) bool { return t.Running != nil })
	return within("get_screensaver_tasks", element("suspend_reason", suspension(s.Limits.Computing)), running)
}

func getOldResults(ctx context.Context, c *session, _ request) (reply, error) {
	type old struct {
		guirpc.OldTask
		CPUSeconds float64 `boinc:"cpu_time"`
		Reported   float64 `boinc:"create_time"`
	}
	reported, err := c.agent.Reported(ctx)
	return within("old_results", each("old_result", reported, func(r *api.Reported) old {
		return old{guirpc.OldTask{Name: r.Task, Project: r.Project, App: r.App, ExitStatus: r.ExitStatus, Elapsed: r.Elapsed, Completed: r.Ended}, r.CPUSeconds, r.At}
	})), err
}

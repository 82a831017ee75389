package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// UsableCPUs returns how many the preferences allow, while the computer is in use or while it is not.
func (d *Diagnosis) UsableCPUs(inUse bool) int {
	return d.Dir.Preferences.Stock.UsableCPUs(cmp.Or(max(d.Config.NCPUs, 0), d.Dir.Host.CPUs), inUse)
}

// CPULoad holds the CPUs that the volunteer wants used against the tasks for them.
type CPULoad struct {
	Wanted, Busy float64
	// Projects are those that could fill the rest.
	Projects []*stock.Project
}

// CPULoad is zero where the CPUs are not known, or nothing computes.
func (d *Diagnosis) CPULoad() (load CPULoad) {
	if d.Dir.Host.CPUs == 0 || d.Stopped() || d.Computing.Reason != 0 {
		return load
	}
	free, onCards := float64(min(d.UsableCPUs(true), d.UsableCPUs(false))), map[*stock.Project]int{}
	for _, c := range d.Cards {
		for _, u := range c.Uses {
			if a := d.app(u.Project, u.App, c.Resource()); u.Running > 0 && a != nil {
				free, onCards[u.Project] = free-float64(u.Running)*a.versions[0].usage.CPUs, onCards[u.Project]+u.Running
			}
		}
	}
	// A project that the volunteer has stopped says what is wanted only if all are stopped.
	var active, stopped float64
	for _, p := range d.Dir.Projects {
		busy, room := d.cpusOf(p, onCards[p])
		if load.Busy += busy; !takesCPUWork(p) || room <= busy {
			active += busy
			continue
		}
		if load.Projects = append(load.Projects, p); p.Suspended || p.NoNewWork || p.Ended {
			stopped += room
		} else {
			active += room
		}
	}
	if !slices.ContainsFunc(d.Dir.Projects, func(p *stock.Project) bool { return takesCPUWork(p) && !p.Suspended && !p.NoNewWork && !p.Ended }) {
		active += stopped
	}
	load.Wanted = math.Floor(min(free, active) + 1e-6)
	return load
}

func takesCPUWork(p *stock.Project) bool {
	ownApp := slices.ContainsFunc(p.Versions, func(v *wire.AppVersion) bool { return v.GPUs() == 0 })
	return !p.NonCPUIntensive && !slices.Contains(slices.Concat(p.Forbidden, p.ForbiddenByManager, p.NoApps), wire.CPU) && (ownApp || !p.Anonymous)
}

// cpusOf returns the CPUs that a project's tasks can fill now, and the most that its limits would let it.
func (d *Diagnosis) cpusOf(p *stock.Project, onCards int) (busy, room float64) {
	config, running, total := p.AppConfig.Stock, map[string]int{}, onCards
	for i := range p.Tasks {
		t := &p.Tasks[i]
		if usage := t.Usage(); !t.Computed() && !t.Suspended && !p.Suspended && !d.stalled(t) && usage.GPUs() == 0 &&
			below(total, config.ProjectMaxConcurrent) && below(running[t.App], config.App(t.App).MaxConcurrent) {
			busy, total = busy+usage.CPUs, total+1
			running[t.App]++
		}
	}
	widest, width := 1.0, map[string]float64{}
	for _, v := range p.Versions {
		if v.GPUs() == 0 {
			widest, width[v.App] = max(widest, v.CPUs), max(width[v.App], v.CPUs)
		}
	}
	for app, cpus := range width {
		room += cpus * cmp.Or(float64(config.App(app).MaxConcurrent), math.Inf(1))
	}
	if room = cmp.Or(room, math.Inf(1)); config.ProjectMaxConcurrent > 0 {
		room = min(room, busy+widest*float64(max(config.ProjectMaxConcurrent-total, 0)))
	}
	return busy, room
}

// stalled reports whether a task waits for a download that has been put off. One that is under way has a time too, in the past.
func (d *Diagnosis) stalled(t *stock.Task) bool { return t.DownloadRetry > float64(d.Now.Unix()) }

func below(n, limit int) bool { return limit <= 0 || n < limit }

// WhyNoCPUWork says why a project has no more tasks for the CPU, as a clause, and gives the nearest of the reasons.
func (d *Diagnosis) WhyNoCPUWork(p *stock.Project) (Reason, string) {
	has := func(test func(*stock.Task) bool) bool {
		return slices.ContainsFunc(p.Tasks, func(t stock.Task) bool { return !t.Computed() && test(&t) })
	}
	switch {
	case p.Suspended:
		return ProjectSuspended, ProjectSuspended.Words()
	case p.Ended:
		return NoTasks, "the project has ended"
	case p.NoNewWork:
		return NoTasks, `it is set to "no new tasks"`
	case has(func(t *stock.Task) bool { return t.Suspended }):
		return TasksSuspended, "a task is suspended, which also stops the client asking for more"
	case has(d.stalled):
		return Downloading, "a download is stalled, which also stops the client asking for more"
	case d.Network.Reason != 0:
		return NoTasks, "the network is suspended"
	}
	switch ask := d.ask(&App{Project: p, Resource: wire.CPU}); {
	case ask == nil:
		return NoTasks, "no task to spare"
	case ask.Seconds > 0:
		return NoTasks, fmt.Sprintf("the client asks for %s of work", words.Span(ask.Seconds))
	case ask.Reason.Code == fetch.ConcurrencyLimit && ask.Reason.App != "":
		return LimitSpreads, fmt.Sprintf("max_concurrent %d is set only for %s, but the client asks for no other app's work either while that app's tasks fill the buffer",
			ask.Reason.Max, ask.Reason.App)
	default:
		return NoTasks, "the client is not asking: " + words.Reason(d.Plan, *ask)
	}
}

package fetch_test

import (
	"cmp"
	"encoding/json"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	start  = 1.8e9
	minute = 60
	hour   = 3600
	day    = 86400
)

// version is an app version that runs a job of the default size in so many minutes.
type version struct {
	app, class string
	minutes    float64
}

func project(versions ...version) *selection.Project {
	var c selection.Catalog
	for _, v := range versions {
		if !slices.ContainsFunc(c.Apps, func(a selection.App) bool { return a.Name == v.app }) {
			c.Apps = append(c.Apps, selection.App{Name: v.app})
		}
		c.Versions = append(c.Versions, selection.Version{App: v.app, PlanClass: v.class, Platform: "x86_64-pc-linux-gnu"})
		c.Records = append(c.Records, selection.Record{
			VersionRef: selection.VersionRef{App: v.app, PlanClass: v.class},
			History:    selection.History{Quota: 1e6, PeakSamples: 50, PeakRatio: 5, TimeSamples: 50, SecondsPerFLOP: v.minutes * minute / 3.6e12},
		})
	}
	p := selection.NewProject(c)
	p.Config.MinIntervalSeconds, p.Config.TasksPerReply, p.Config.DailyQuota = 6, 0, 1e6
	p.Config.RandomFactor = 0
	for name, vendor := range map[string]string{"nvidia": "nvidia", "nvidia_6gb": "nvidia", "ati": "amd", "intel_gpu": "intel"} {
		class := selection.NewPlanClass("opencl_" + name)
		class.GPUType, class.OpenCL, class.CPUFraction = vendor, true, 0.001
		if name == "nvidia_6gb" {
			class.MinGPURAMMB = 5000
		}
		p.Classes = append(p.Classes, class)
	}
	return p
}

// volunteer is the real engine on the virtual host, with one project whose tasks take exactly their estimates.
type volunteer struct {
	*sim.World
	t                     *testing.T
	server                *selection.Server
	project               *engine.Project
	sent, asked, finished int // requests, those that wanted work, and tasks
	lastEnd               float64
	// lose is the number of replies that are still to be lost.
	lose int
}

func newVolunteer(t *testing.T, policy sim.Policy, name string, cpus int, model *selection.Project, edits ...func(*sim.Project)) *volunteer {
	t.Helper()
	machine, err := probe.Builtin(name)
	if err != nil {
		t.Fatal(err)
	}
	machine.System.CPUs = cpus
	p := sim.Project{Model: model, Share: 100, KnowsHost: true}
	for _, edit := range edits {
		edit(&p)
	}
	w, err := sim.NewWorld(&sim.Scenario{Host: machine, Buffer: fetch.Buffer{Min: hour, Extra: hour}, Projects: []sim.Project{p}, Seconds: 7 * day}, policy)
	if err != nil {
		t.Fatal(err)
	}
	r := &volunteer{World: w, t: t, server: w.Server(0), project: w.Engine.Projects()[0]}
	w.Fate = func(t *engine.Task) (float64, bool) { return t.FLOPS, false }
	w.Serve = func(project int, call *engine.Call) (*wire.Reply, bool) {
		r.project.History = stored(t, r.project.History)
		if call.Request.WantsWork() {
			r.asked++
		}
		r.sent, r.lose = r.sent+1, r.lose-1
		return w.Handle(project, call), r.lose < 0
	}
	w.Ran = func(run state.Run) {
		if run.Outcome == state.Finished {
			r.finished, r.lastEnd = r.finished+1, run.End
		}
	}
	return r
}

// stored passes a history through its stored form.
func stored(t *testing.T, h fetch.History) (back fetch.History) {
	t.Helper()
	text, err := json.Marshal(h)
	if err = cmp.Or(err, json.Unmarshal(text, &back)); err != nil {
		t.Fatal(err)
	}
	return back
}

func (r *volunteer) addJobs(app string, n int) {
	r.t.Helper()
	if err := r.server.AddJobs(selection.Jobs{App: app, Count: n}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *volunteer) run(seconds float64) {
	r.t.Helper()
	if err := r.Run(r.t.Context(), seconds); err != nil {
		r.t.Fatal(err)
	}
}

// allow lets a resource, or with "" the project, be asked for, or refuses it.
func (r *volunteer) allow(resource wire.Resource, allowed bool) {
	r.Engine.SetWork(r.project, resource, allowed, r.Clock())
}

// idle returns each card's idle seconds so far.
func (r *volunteer) idle() (seconds []float64) {
	for _, track := range r.Result().Devices[1:] {
		seconds = append(seconds, track.Idle+track.Starved+track.Failing)
	}
	return seconds
}

// queued returns the device-seconds held.
func (r *volunteer) queued() (seconds float64) {
	for _, t := range r.Engine.Tasks() {
		seconds += t.Remaining(r.Clock()) * max(t.Usage.CPUs, t.Usage.GPUs)
	}
	return seconds
}

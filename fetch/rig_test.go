package fetch_test

import (
	"cmp"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	start  = 1.8e9
	minute = 60
	hour   = 3600
	day    = 86400
)

// rig is a host that fetches from the server model and runs what it gets, one
// task a device, in exactly the estimated time.
type rig struct {
	t      *testing.T
	policy fetch.Policy
	fetch.Snapshot
	host    probe.Host
	blocks  []wire.Coproc // beside Classes
	server  *selection.Server
	random  *rand.Rand
	held    []wire.Task // beside Tasks
	done    []wire.Report
	hostID  int64
	seqno   int64
	sent    int
	lastEnd float64
	idle    []float64 // seconds, by card
	// lose is the number of replies that are still to be lost.
	lose int
}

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

func newRig(t *testing.T, policy fetch.Policy, hostName string, cpus int, p *selection.Project) *rig {
	t.Helper()
	r := &rig{t: t, policy: policy, hostID: 1, random: rand.New(rand.NewPCG(1, 2))}
	var err error
	if r.host, err = probe.Builtin(hostName); err != nil {
		t.Fatal(err)
	}
	if r.server, err = selection.NewServer(p, nil); err != nil {
		t.Fatal(err)
	}
	r.host.System.CPUs = cpus
	r.Snapshot = fetch.Snapshot{Now: start, CPUs: cpus, Buffer: fetch.Buffer{Min: hour, Extra: hour}, Projects: []fetch.Project{{URL: "a", Share: 100}}}
	set := func(cards []*probe.Device) (s fetch.CardSet) {
		for _, c := range cards {
			s |= 1 << slices.IndexFunc(r.Cards, func(o fetch.Card) bool { return o.ID == c.ID })
		}
		return s
	}
	for _, d := range r.host.Devices {
		r.Cards = append(r.Cards, fetch.Card{ID: d.ID, Resource: wire.Resource(d.Vendor)})
	}
	for _, res := range wire.GPUs() {
		for _, c := range coproc.Classes(r.host, res, coproc.Options{}) {
			r.Classes = append(r.Classes, fetch.Class{ID: c.Members[0].ID, Resource: res, Own: set(c.Members), Counted: set(c.Counted)})
			r.blocks = append(r.blocks, c.Block)
		}
	}
	r.idle = make([]float64, len(r.Cards))
	return r
}

func (r *rig) addJobs(app string, n int) {
	r.t.Helper()
	if err := r.server.AddJobs(selection.Jobs{App: app, Count: n}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) wireRequest(plan *fetch.Request) *wire.Request {
	r.seqno++
	req := &wire.Request{
		Authenticator: "key", HostID: r.hostID, Seqno: r.seqno, ClientMajor: 8, KnowsPlanClasses: true, Platform: "x86_64-pc-linux-gnu",
		Host: coproc.HostInfo(r.host), TimeStats: wire.TimeStats{OnFraction: 1, ActiveFraction: 1, GPUActiveFraction: 1},
		Reports: r.done, Held: &wire.HeldTasks{},
	}
	req.Host.DiskTotal, req.Host.DiskFree = 1<<42, 1<<42
	for _, a := range plan.Asks {
		if a.Class != fetch.None {
			req.Coprocs.Set(a.Resource, new(r.blocks[a.Class]))
		}
	}
	plan.Apply(req)
	for i, t := range r.held {
		req.AppVersions = append(req.AppVersions, t.Version)
		req.Held.Tasks = append(req.Held.Tasks, wire.HeldTask{Name: t.Result.Name, Version: new(i), PlanClass: t.Version.PlanClass})
	}
	return req
}

func (r *rig) exchange(plan *fetch.Request) {
	p, req := &r.Projects[0], r.wireRequest(plan)
	p.History = stored(r.t, p.History.Sending(plan))
	reply := r.server.Handle(req, r.Now)
	if r.sent++; r.lose > 0 {
		r.lose--
		p.History = p.History.Failed(r.policy, r.Now, r.random.Float64())
		return
	}
	tasks := reply.Tasks(req)
	p.History = stored(r.t, p.History.Replied(r.policy, plan, reply, tasks, r.Now, r.random.Float64()))
	p.NotBefore, r.hostID, r.done = r.Now+reply.RequestDelay, cmp.Or(reply.HostID, r.hostID), nil
	for _, t := range tasks {
		u := t.Usage()
		task := fetch.Task{App: t.Workunit.App, Usage: fetch.UsageOf(u), Remaining: t.Workunit.FLOP / u.FLOPS, FLOPS: u.FLOPS, Received: r.Now, Deadline: t.Result.Deadline}
		if class := plan.Of(u.Resource()).Class; class != fetch.None {
			task.Cards = r.Classes[class].Counted
		}
		r.Tasks, r.held = append(r.Tasks, task), append(r.held, t)
		i := slices.IndexFunc(p.Apps, func(a fetch.App) bool { return a.Name == task.App })
		if i < 0 {
			i, p.Apps = len(p.Apps), append(p.Apps, fetch.App{Name: task.App})
		}
		if !slices.Contains(p.Apps[i].Versions, task.Usage) {
			p.Apps[i].Versions = append(p.Apps[i].Versions, task.Usage)
		}
	}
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

// startTasks starts what fits, and returns the cards in use and when the first task ends.
func (r *rig) startTasks() (busy fetch.CardSet, next float64) {
	p, cpus, running, next := &r.Projects[0], 0, map[string]int{}, math.Inf(1)
	note := func(t *fetch.Task) {
		busy, next = busy|t.On, min(next, r.Now+t.Remaining)
		running[t.App]++
		running[""]++
		if t.Resource == wire.CPU {
			cpus += int(t.CPUs)
		}
	}
	for i := range r.Tasks {
		if r.Tasks[i].Running {
			note(&r.Tasks[i])
		}
	}
	for i := range r.Tasks {
		t := &r.Tasks[i]
		app := p.Apps[slices.IndexFunc(p.Apps, func(a fetch.App) bool { return a.Name == t.App })]
		free := t.Cards &^ busy &^ app.Excluded
		if t.Running || running[t.App] >= cmp.Or(app.MaxConcurrent, 1e6) || running[""] >= cmp.Or(p.MaxConcurrent, 1e6) ||
			t.Resource == wire.CPU && cpus+int(t.CPUs) > r.CPUs || t.Resource != wire.CPU && free == 0 {
			continue
		}
		t.Running, t.On = true, free&-free
		note(t)
	}
	return busy, next
}

// run goes on for so long, planning only when a task ends or the last decision says to.
func (r *rig) run(seconds float64) {
	r.t.Helper()
	for end, steps := r.Now+seconds, 0; r.Now < end; steps++ {
		if steps > 50_000 {
			r.t.Fatal("the plan never comes to rest")
		}
		busy, next := r.startTasks()
		d := r.policy.Plan(&r.Snapshot)
		if len(d.Requests) > 0 {
			r.exchange(&d.Requests[0])
			continue
		}
		r.advance(min(next, d.Next, end)-r.Now, busy)
	}
}

func (r *rig) advance(seconds float64, busy fetch.CardSet) {
	r.Now += seconds
	for i := range r.idle {
		if !busy.Has(i) {
			r.idle[i] += seconds
		}
	}
	for i := len(r.Tasks) - 1; i >= 0; i-- {
		t := &r.Tasks[i]
		if !t.Running {
			continue
		}
		if t.Remaining -= seconds; t.Remaining < 1e-3 {
			v := r.held[i].Version
			r.done = append(r.done, wire.Report{
				Name: r.held[i].Result.Name, State: wire.Uploaded, ElapsedSeconds: r.held[i].Workunit.FLOP / t.FLOPS,
				VersionNum: v.VersionNum, Platform: v.Platform, PlanClass: v.PlanClass,
			})
			r.Projects[0].History, r.lastEnd = r.Projects[0].History.Finished(r.policy, t.Resource), r.Now
			r.Tasks, r.held = slices.Delete(r.Tasks, i, i+1), slices.Delete(r.held, i, i+1)
		}
	}
}

// queued returns the device-seconds held.
func (r *rig) queued() (seconds float64) {
	for _, t := range r.Tasks {
		seconds += t.Remaining * max(t.CPUs, t.GPUs)
	}
	return seconds
}

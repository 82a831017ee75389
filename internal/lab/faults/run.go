package faults

import (
	"slices"

	"cmp"
	"context"
	"math"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Run is how one client fared with the project.
type Run struct {
	Requests, Finished int
	// Lost is the number of tasks in the reply that did not arrive.
	Lost     int
	Received []Received
	// Busy holds each card's seconds of useful work, for any project.
	Busy map[string]float64
	// BatchSeconds is how long the last batch took, where work comes in batches.
	BatchSeconds float64
	Harms        [harms]float64
	// Findings holds the first of each kind that is a warning, an error or the fault's own.
	Findings []Sighting
}

// Received counts the tasks of one version.
type Received struct {
	Version  wire.VersionID
	Resource wire.Resource
	Tasks    int
}

// Sighting is a finding and when it was made, in seconds from the start.
type Sighting struct {
	finding.Finding
	At float64
}

// olderVersion is what an older server says that it is.
const olderVersion = 701

// staging is a fault on the virtual host. The fault's project is the first of the scenario.
type staging struct {
	Fault
	world      *sim.World
	model      *selection.Project
	ours       bool
	history    audit.History
	run        Run
	finishedAt map[string]float64 // by task
	// batchAt is when the first task of the latest batch was sent; 0 until then.
	batchAt float64
}

func (f Fault) scenario(host probe.Host, model *selection.Project) *sim.Scenario {
	s := &sim.Scenario{Host: host, Seconds: f.Seconds, Buffer: fetch.Buffer{Min: f.bufferDays * day, Extra: f.bufferDays * day / 10}}
	attach := func(model *selection.Project, second bool) {
		p := sim.Project{Model: model, Share: 100, Refill: math.Inf(1), KnowsHost: true}
		if second {
			p.AttachAt = 10
		}
		s.Projects = append(s.Projects, p)
	}
	if attach(model, f.rivalFirst); f.rival != nil {
		attach(f.rival(host.System.Platform), !f.rivalFirst)
	}
	return s
}

func (f Fault) stage(ctx context.Context, host probe.Host, model *selection.Project, policy sim.Policy) (Run, error) {
	w, err := sim.NewWorld(f.scenario(host, model), policy)
	if err != nil {
		return Run{}, err
	}
	p := &staging{
		Fault: f, world: w, model: model, ours: policy == sim.Device, finishedAt: map[string]float64{},
		history: audit.History{Speeds: map[wire.VersionID]float64{}, Lost: map[string]wire.Resource{}},
	}
	w.Script = sim.Script{Serve: p.serve, Fate: p.fate, Ran: p.ran, FailureSeconds: 30, Undaunted: true}
	err = w.Run(ctx, f.Seconds)
	p.sumUp()
	return p.run, err
}

func (p *staging) fate(t *engine.Task) (flops float64, crashes bool) {
	class := t.Version.PlanClass
	return p.speeds[class], p.crashes != nil && p.crashes(class, t.Cards()[0])
}

// serve audits each exchange with the fault's project.
func (p *staging) serve(project int, call *engine.Call) (reply *wire.Reply, arrives bool) {
	w, req := p.world, call.Request
	if project > 0 {
		return w.Handle(project, call), true
	}
	if p.batches > 0 && w.Server(0).Unsent("") == 0 && len(req.Held.Tasks) == 0 {
		p.batches, p.batchAt = p.batches-1, 0
		_ = w.Server(0).AddJobs(p.model.Jobs[0]) // the server was made with these jobs
	}
	x := audit.Exchange{Request: req, Reply: w.Handle(0, call), Host: &w.Host, Ours: p.ours, History: p.history}
	if p.model.Config.Older != (selection.Older{}) {
		x.Reply.SchedulerVersion = olderVersion
	}
	// The project's description holds until the first reply has changed its database.
	if p.run.Requests++; p.run.Requests == 1 {
		x.Project = p.model
	}
	result := audit.Check(x)
	if p.loses != nil && p.loses(req, result.Tasks) {
		p.loses, p.run.Lost = nil, len(result.Tasks)
		for _, t := range result.Tasks {
			p.history.Lost[t.Result.Name] = t.Resource()
		}
		return x.Reply, false
	}
	p.note(result)
	return x.Reply, true
}

// note takes account of a reply that arrived.
func (p *staging) note(result audit.Result) {
	r := &p.run
	for _, t := range result.Tasks {
		i := slices.IndexFunc(r.Received, func(got Received) bool { return got.Version == t.Version.VersionID })
		if i < 0 {
			i, r.Received = len(r.Received), append(r.Received, Received{Version: t.Version.VersionID, Resource: t.Resource()})
		}
		r.Received[i].Tasks++
		if p.batchAt == 0 {
			p.batchAt = p.world.Clock()
		}
	}
	for _, f := range rules.OfExchange(result) {
		switch f.Code {
		case rules.UnrequestedResource:
			r.Harms[Unrequested] += float64(len(f.Tasks))
		case rules.UnexplainedRefusal:
			r.Harms[SilentRefusals]++
		}
		if (f.Severity != finding.Info || f.Code == p.Code) && !slices.ContainsFunc(r.Findings, func(s Sighting) bool { return s.Code == f.Code }) {
			r.Findings = append(r.Findings, Sighting{f, p.world.Clock() - sim.Epoch})
		}
	}
}

func (p *staging) ran(run state.Run) {
	switch {
	case run.Project != sim.URL(0):
	case run.Outcome == state.Failed:
		p.run.Harms[Failed]++
	case run.Outcome == state.Finished:
		p.run.Finished++
		p.finishedAt[run.Name], p.history.Speeds[run.Version] = run.End, p.speeds[run.Version.PlanClass]
		if p.Harm == Overrun {
			p.run.BatchSeconds = run.End - p.batchAt
		}
	}
}

// sumUp adds the harms that show only at the end.
func (p *staging) sumUp() {
	r := &p.run
	r.Busy = map[string]float64{}
	for _, track := range p.world.Result().Devices[1:] {
		for _, seconds := range track.Busy {
			r.Busy[track.Card.ID] += seconds
		}
		r.Harms[IdleGPU] += p.Seconds - r.Busy[track.Card.ID]
	}
	for _, t := range p.world.Server(0).Tasks() {
		switch {
		case t.State == selection.Expired:
			r.Harms[Expired]++
		case t.Deadline < cmp.Or(p.finishedAt[t.Name], p.world.Clock()):
			r.Harms[Late]++
		}
	}
	total, fastest := 0.0, 0.0
	for _, flops := range p.speeds {
		total, fastest = total+flops, max(fastest, flops)
	}
	switch jobs := p.model.Jobs[0]; p.Harm {
	case Overrun:
		r.Harms[Overrun] = r.BatchSeconds - float64(jobs.Count)*jobs.FLOP/total
	case Slower:
		for _, got := range r.Received {
			if p.speeds[got.Version.PlanClass] < fastest {
				r.Harms[Slower] += float64(got.Tasks)
			}
		}
	}
}

package faults

import (
	"slices"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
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

// note takes account of a reply that arrived.
func (p *player) note(result audit.Result) {
	r := &p.run
	for _, t := range result.Tasks {
		i := slices.IndexFunc(r.Received, func(got Received) bool { return got.Version == t.Version.VersionID })
		if i < 0 {
			i, r.Received = len(r.Received), append(r.Received, Received{Version: t.Version.VersionID, Resource: t.Resource()})
		}
		r.Received[i].Tasks++
		if p.batchAt == 0 {
			p.batchAt = p.now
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
			r.Findings = append(r.Findings, Sighting{f, p.now - epoch})
		}
	}
}

func (p *player) noteEnd(x execution) {
	if x.crashes {
		p.run.Harms[Failed]++
		return
	}
	p.run.Finished++
	p.inTime[x.task.Name] = p.now <= x.task.Deadline
	p.history.Speeds[x.task.Version] = x.task.FLOP / x.task.ElapsedAt(p.now)
	if p.Harm == Overrun {
		p.run.BatchSeconds = p.now - p.batchAt
	}
}

// sumUp adds the harms that show only at the end.
func (p *player) sumUp() {
	r, server := &p.run, p.servers[projectURL]
	for len(p.running) > 0 {
		p.stop(0)
	}
	server.Advance(p.now)
	for _, t := range server.Tasks() {
		switch {
		case t.State == selection.Expired:
			r.Harms[Expired]++
		case t.Deadline < p.now && !p.inTime[t.Name]:
			r.Harms[Late]++
		}
	}
	for _, card := range p.host.Devices {
		r.Harms[IdleGPU] += p.Seconds - r.Busy[card.ID]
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

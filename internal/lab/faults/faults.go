// Package faults reproduces the faults that volunteers have reported of work
// fetch. Each is a built-in host and a modelled project, played once with the
// engine acting as the stock client and once as fetchagent.
package faults

import (
	"slices"

	"context"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Name identifies a fault.
type Name string

// Harm is what a fault costs, as a run measures it.
type Harm int

// The harms. Times are seconds.
const (
	Unrequested    Harm = iota // tasks for a resource that asked for none
	Expired                    // lost tasks that were not resent
	Slower                     // tasks of a slower version than the card can run
	Late                       // tasks not returned by their deadline
	Failed                     // tasks that failed
	SilentRefusals             // requests for work that got no task and no message
	IdleGPU                    // time that cards stood idle
	Overrun                    // time that the last batch took beyond the best split of it
	harms
)

// Fault is a fault and the way to bring it about.
type Fault struct {
	Name Name
	Host string // a built-in one
	// Code is the finding that detects it in the stock client's traffic.
	Code    finding.Code
	Harm    Harm
	Seconds float64 // how long it is played

	project func(platform string) *selection.Project
	// rival is a second project. The one that is not first is attached a little later.
	rival      func(platform string) *selection.Project
	rivalFirst bool
	cpus       int // 0 is the host's own
	bufferDays float64
	// speeds holds the true FLOPS of each plan class.
	speeds map[string]float64
	// crashes says whether a plan class fails on a card that has the memory for it.
	crashes func(planClass string, card *probe.Device) bool
	// loses picks the one reply that does not arrive.
	loses func(*wire.Request, []audit.Task) bool
	// batches is how often the project's jobs come again once all are done.
	batches int
}

// Find returns the fault of a name.
func Find(name string) (Fault, bool) {
	all := All()
	i := slices.IndexFunc(all, func(f Fault) bool { return string(f.Name) == name })
	if i < 0 {
		return Fault{}, false
	}
	return all[i], true
}

// Reproduction is a fault played by both clients.
type Reproduction struct {
	Fault
	Cards       []probe.Device
	Stock, Ours Run
	// Today holds the same two runs against today's server, where the fault needs an older one.
	Today []Run
}

// Verdict is how much of a fault's harm fetchagent escapes.
type Verdict string

// The verdicts.
const (
	Avoided    Verdict = "avoided"
	Lessened   Verdict = "lessened"
	NotAvoided Verdict = "not-avoided"
)

// Verdict compares the two runs.
func (r *Reproduction) Verdict() Verdict {
	switch stock, ours := r.Stock.Harms[r.Harm], r.Ours.Harms[r.Harm]; {
	// Doing less work is no way of avoiding a fault.
	case ours >= 0.9*stock, 10*r.Ours.Finished < 9*r.Stock.Finished:
		return NotAvoided
	// Times never come to 0: a request takes a few seconds.
	case ours == 0 || r.Harm >= IdleGPU && ours < 0.05*stock:
		return Avoided
	}
	return Lessened
}

// Reproduce plays a fault. The result is the same each time.
func (f Fault) Reproduce(ctx context.Context) (*Reproduction, error) {
	host, err := probe.Builtin(f.Host)
	if err != nil {
		return nil, err
	}
	if f.cpus > 0 {
		host.System.CPUs = f.cpus
	}
	servers := []*selection.Project{f.project(host.System.Platform)}
	if today := *servers[0]; today.Config.Older != (selection.Older{}) {
		today.Config.Older = selection.Older{}
		servers = append(servers, &today)
	}
	var runs []Run
	for _, project := range servers {
		for _, policy := range [...]sim.Policy{sim.StockAllGPUs, sim.Device} {
			run, err := f.stage(ctx, host, project, policy)
			if err != nil {
				return nil, err
			}
			runs = append(runs, run)
		}
	}
	return &Reproduction{Fault: f, Cards: host.Devices, Stock: runs[0], Ours: runs[1], Today: runs[2:]}, nil
}

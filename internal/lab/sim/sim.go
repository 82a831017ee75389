// Package sim runs the real engine against the server model on a virtual clock,
// once for each policy, and measures what the host's devices did.
//
// All that is left to chance is drawn from the scenario's seed and from nothing
// that a policy does, so every policy meets the same world. Durations are
// seconds, and instants are seconds since the start.
package sim

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
)

const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

var never = math.Inf(1)

// Scenario is a host and its projects. Nothing changes it.
type Scenario struct {
	Name     string
	Host     probe.Host
	Buffer   fetch.Buffer
	Projects []Project
	Seconds  float64
	Seed     uint64
}

// Complete fills in what a host's description leaves out from the built-in host
// cpu-only, and so with the same figures wherever the simulation runs.
func Complete(h probe.Host) (probe.Host, error) {
	plain, err := probe.Builtin("cpu-only")
	s := &h.System
	if s.Platform == "" {
		s.Platform, s.AltPlatforms = plain.System.Platform, plain.System.AltPlatforms
	}
	if s.OSName == "" {
		s.OSName, s.OSVersion = plain.System.OSName, plain.System.OSVersion
	}
	s.CPUs, s.Memory, s.CPUFeatures = cmp.Or(s.CPUs, plain.System.CPUs), cmp.Or(s.Memory, plain.System.Memory), cmp.Or(s.CPUFeatures, plain.System.CPUFeatures)
	if h.Benchmark.FLOPS <= 0 {
		h.Benchmark = plain.Benchmark
	}
	return h, err
}

// Project is a project, the volunteer's settings for it, and how it behaves over time.
type Project struct {
	Name      string
	Model     *selection.Project
	Share     float64
	AppConfig appconfig.AppConfig
	// AttachAt is when it is first asked for work.
	AttachAt float64
	// KnowsHost keeps the model's records of the host, which otherwise is new to it.
	KnowsHost bool

	// Refill is the mean time after which the catalog's jobs are queued again.
	// With 0 they never run out, and with infinity they are queued once.
	Refill float64
	// Overrun is the true size of its jobs over their estimate; 0 means 1.
	Overrun float64
	// Outages is the fraction of the time that it is down, and LostReplies that
	// in which it acts on a request but its reply does not arrive.
	Outages, LostReplies float64
}

// Policy is a way of reporting, fetching and placing.
type Policy int

// The policies.
const (
	Device Policy = iota
	Stock
	StockAllGPUs
	// Policies is their number.
	Policies
)

func (p Policy) String() string { return [Policies]string{"device", "stock", "stock_all_gpus"}[p] }

// config returns the part of the engine's configuration that the policy decides.
func (p Policy) config() engine.Config {
	if p == Device {
		return engine.Config{Policy: fetch.Device, Report: coproc.Options{Policy: coproc.ByClass}}
	}
	return engine.Config{Policy: fetch.Stock, Rules: StockRules{}, Report: coproc.Options{Policy: coproc.Stock, UseAllGPUs: p == StockAllGPUs}}
}

// Counts are the measures that add up over hosts.
type Counts struct {
	// UnfitStarts counts starts on a card that cannot run the task.
	UnfitStarts int
	Requests    int
	// Finished tasks were computed and reported in time. Failed ones ended in an
	// error or were given back. Late ones passed their deadline on the host, and
	// expired ones were written off without having reached it.
	Finished, Failed, Late, Expired int
	UsefulFLOP                      float64
}

func (c *Counts) add(o Counts) {
	c.UnfitStarts, c.Requests = c.UnfitStarts+o.UnfitStarts, c.Requests+o.Requests
	c.Finished, c.Failed, c.Late, c.Expired = c.Finished+o.Finished, c.Failed+o.Failed, c.Late+o.Late, c.Expired+o.Expired
	c.UsefulFLOP += o.UsefulFLOP
}

// Result is what came of one policy on one host.
type Result struct {
	Counts
	// Devices holds the CPUs as one, and then each card.
	Devices []Track
	// ProjectFLOP is each project's part of the useful work.
	ProjectFLOP []float64
	// ShareDistance is the fraction of the useful work that would have to go to
	// other projects for each to have its share.
	ShareDistance float64
}

// Lost returns the device-seconds that were lost on all devices.
func (r *Result) Lost() (seconds float64) {
	for i := range r.Devices {
		seconds += r.Devices[i].Lost()
	}
	return seconds
}

// Comparison is a scenario under each policy.
type Comparison struct {
	*Scenario
	// Outages holds the times at which each project was down.
	Outages [][]Interval
	Results [Policies]Result
}

// Compare runs a scenario under each policy.
func Compare(ctx context.Context, s *Scenario) (*Comparison, error) {
	facts, err := newTruth(s)
	if err != nil {
		return nil, err
	}
	c := &Comparison{Scenario: s}
	for i := range s.Projects {
		c.Outages = append(c.Outages, facts.projects[i].outages)
	}
	for p := range Policies {
		if p == StockAllGPUs && stockUsesAll(s.Host) {
			c.Results[p] = c.Results[Stock] // the option changes nothing
		} else if c.Results[p], err = play(ctx, facts, p); err != nil {
			return nil, fmt.Errorf("%s, policy %v: %w", s.Name, p, err)
		}
	}
	return c, nil
}

func stockUsesAll(h probe.Host) bool {
	chosen := coproc.Report(h, Stock.config().Report)
	for r, classes := range coproc.Report(h, StockAllGPUs.config().Report) {
		if len(classes[0].Counted) != len(chosen[r][0].Counted) {
			return false
		}
	}
	return true
}

// Mixed reports whether the host has unlike cards, of one vendor or of several.
func (s *Scenario) Mixed() bool {
	cards := usableCards(s.Host)
	for _, c := range cards {
		if c.Name.Value != cards[0].Name.Value || c.Memory().Value != cards[0].Memory().Value {
			return true
		}
	}
	return false
}

func usableCards(h probe.Host) (cards []*probe.Device) {
	for i := range h.Devices {
		if d := &h.Devices[i]; d.Usable() {
			cards = append(cards, d)
		}
	}
	return cards
}

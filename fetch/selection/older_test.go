package selection_test

import (
	"math/rand/v2"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestOlderServers(t *testing.T) {
	everyGPU := seconds{wire.NVIDIA: day, wire.AMD: day, wire.Intel: day}
	fourJobs := func(p *selection.Project, _ *wire.Request) { p.Jobs[0].Count = 4 }
	for name, c := range map[string]struct {
		older        selection.Older
		want         seconds
		setup        func(*selection.Project, *wire.Request)
		today, sends string
	}{
		"a resend ignores the request": {
			selection.Older{ResendIgnoresRequest: true}, seconds{wire.CPU: 64, wire.AMD: 3768},
			func(p *selection.Project, _ *wire.Request) {
				p.Config.ResendLost = true
				p.InProgress = []selection.InProgress{{VersionRef: selection.VersionRef{App: "app"}, Names: []string{"a", "b", "c", "d"}}}
			},
			"4 amd resent", "4 nvidia resent",
		},
		"one limit for all vendors": {
			selection.Older{SharedGPULimit: true}, everyGPU,
			func(p *selection.Project, _ *wire.Request) {
				p.Config.Limits.GPU = selection.Limit{Tasks: 50, PerProcessor: true}
			},
			"50 amd, 50 intel, 50 nvidia", "150 nvidia",
		},
		"no work_req_seconds": {selection.Older{OnlyWorkSeconds: true}, seconds{wire.Intel: 9504}, nil, "27 intel", ""},
		"only work_req_seconds": {
			selection.Older{OnlyWorkSeconds: true}, seconds{wire.Intel: 9504},
			func(_ *selection.Project, req *wire.Request) { req.WorkSeconds = 700 },
			"27 intel", "2 nvidia",
		},
		"the feeder runs empty": {
			selection.Older{FeederSlots: 12}, seconds{wire.NVIDIA: 3500, wire.AMD: 3500, wire.Intel: 3500}, nil,
			"10 amd, 10 intel, 10 nvidia", "2 amd, 10 intel",
		},
		"by speed": {selection.Older{Dispatch: selection.ByFLOPS}, everyGPU, fourJobs, "4 intel", "4 nvidia"},
		"by request": {
			selection.Older{Dispatch: selection.ByRequest}, seconds{wire.CPU: 8000, wire.NVIDIA: 3000}, fourJobs,
			"4 nvidia", "2 cpu, 2 nvidia",
		},
		"by request per instance": {
			selection.Older{Dispatch: selection.ByRequestPerInstance}, seconds{wire.CPU: 8000, wire.NVIDIA: 3000}, fourJobs,
			"4 nvidia", "1 cpu, 3 nvidia",
		},
		"a job that is late on one resource goes to another": {
			selection.Older{Dispatch: selection.ByRequest}, seconds{wire.CPU: 8000, wire.NVIDIA: 700},
			func(_ *selection.Project, req *wire.Request) { req.CPUDelay = 7 * day },
			"2 nvidia", "2 nvidia",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, req := project(), request(c.want)
			if c.setup != nil {
				c.setup(p, req)
			}
			expect(t, "today's server", sent(req, predict(t, p, req).Reply), c.today)
			p.Config.Older = c.older
			expect(t, "the older one", sent(req, predict(t, p, req).Reply), c.sends)
		})
	}
}

func TestTheFeederRefillsInTime(t *testing.T) {
	p, req := project(), request(seconds{wire.NVIDIA: day})
	p.Config.Older = selection.Older{FeederSlots: 5, FeederRefillSeconds: 60}
	s := server(t, p)
	expect(t, "first", sent(req, s.Handle(req, start)), "5 nvidia")
	expect(t, "too soon", s.Handle(req, start+30).Messages[0].Raw, "Project has no tasks available")
	expect(t, "later", sent(req, s.Handle(req, start+60)), "5 nvidia")
}

func TestRandomFactor(t *testing.T) {
	p, req := project(), request(seconds{wire.NVIDIA: 1})
	slower := p.Classes[0]
	slower.Name, slower.PeakScale = "nvidia_slower", 0.8
	p.Classes, p.Config.RandomFactor = append(p.Classes, slower), 1
	p.Versions = append(p.Versions, selection.Version{App: "app", Platform: linux, PlanClass: slower.Name})
	slowerWins := func() (n int) {
		for seed := range uint64(1000) {
			out, _ := selection.Predict(p, req, start, rand.New(rand.NewPCG(seed, 0)))
			if out.Tasks[0].PlanClass == slower.Name {
				n++
			}
		}
		return n
	}
	// 0.2 of a difference against noise of 1.28 leaves about 43%.
	first := slowerWins()
	if first < 380 || first > 480 || slowerWins() != first {
		t.Errorf("the slower version won %d of 1000 times for a new host, then %d with the same seeds", first, slowerWins())
	}
	for class, speed := range map[string]float64{"nvidia": 3e12, slower.Name: 2.4e12} {
		p.Records = append(p.Records, selection.Record{
			VersionRef: selection.VersionRef{App: "app", PlanClass: class},
			History:    selection.History{PeakSamples: 50, TimeSamples: 50, SecondsPerFLOP: 1 / speed},
		})
	}
	expect(t, "its wins after 50 results", slowerWins(), 0)
}

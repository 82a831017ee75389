package selection_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	linux = "x86_64-pc-linux-gnu"
	start = 1_800_000_000
	day   = 86400
)

// project has one app, with a version for the CPU and for each of three
// vendors, and jobs that take an hour at the 1 GFLOPS of [request]'s CPU.
func project() *selection.Project {
	p := selection.NewProject(selection.Catalog{
		Apps:     []selection.App{{Name: "app"}},
		Versions: []selection.Version{{App: "app", Platform: linux}},
		Jobs:     []selection.Jobs{{App: "app", Count: 1000}},
	})
	p.Config.RandomFactor, p.Config.TasksPerReply = 0, 1000
	for _, vendor := range []string{"nvidia", "amd", "intel_gpu"} {
		class := selection.NewPlanClass(vendor)
		class.GPUType, class.CPUFraction = vendor, 0
		p.Classes = append(p.Classes, class)
		p.Versions = append(p.Versions, selection.Version{App: "app", Platform: linux, PlanClass: vendor})
	}
	return p
}

type seconds = map[wire.Resource]float64

// request is from a host with 4 CPUs and a card of each of three vendors,
// NVIDIA's the fastest. A task takes 360 s on any of the cards.
func request(want seconds) *wire.Request {
	card := func(peak float64) *wire.Coproc { return &wire.Coproc{Count: 1, PeakFLOPS: peak} }
	req := &wire.Request{
		Authenticator: "key", HostID: 7, ClientMajor: 8, Platform: linux, KnowsPlanClasses: true, Held: &wire.HeldTasks{},
		Host: wire.HostInfo{
			CPID: "cpid", CPUs: 4, CPUVendor: "GenuineIntel", CPUModel: "Core", OSName: "Linux",
			FLOPS: 1e9, Memory: 8 << 30, DiskFree: 500 << 30,
		},
		TimeStats: wire.TimeStats{OnFraction: 1, ActiveFraction: 1, GPUActiveFraction: 1},
		Coprocs:   wire.Coprocs{NVIDIA: card(3e12), AMD: card(2e12), Intel: card(1e12)},
	}
	for r, s := range want {
		req.SetDemand(r, wire.Demand{Seconds: s})
	}
	req.WorkSeconds = req.CPUSeconds
	return req
}

func predict(tb testing.TB, p *selection.Project, req *wire.Request) *selection.Prediction {
	tb.Helper()
	out, err := selection.Predict(p, req, start, nil)
	if err != nil {
		tb.Fatal(err)
	}
	return out
}

func server(tb testing.TB, p *selection.Project) *selection.Server {
	tb.Helper()
	s, err := selection.NewServer(p, nil)
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

// sent sums up a reply, as "3 cpu, 1 nvidia resent".
func sent(req *wire.Request, reply *wire.Reply) string {
	var parts []string
	for _, g := range selection.OutcomeOf(req, reply).Tasks {
		part := fmt.Sprint(g.Count, " ", g.Resource)
		if g.Resent {
			part += " resent"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

package sim

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/probe"
)

// cpuFLOPS is the speed of a built-in host's four CPUs, each.
const cpuFLOPS = 5e9

// hourly returns a project whose jobs take about an hour of a CPU.
func hourly(jobs int) Project {
	return Project{Name: "hourly", Share: 100, Model: selection.NewProject(selection.Catalog{
		Apps:     []selection.App{{Name: "app"}},
		Versions: []selection.Version{{App: "app", Platform: "x86_64-pc-linux-gnu"}},
		Jobs:     []selection.Jobs{{App: "app", Count: jobs, Job: selection.Job{FLOP: cpuFLOPS * hour}}},
	})}
}

// onNVIDIA returns a project with one CUDA version.
func onNVIDIA(edit func(*selection.PlanClass)) Project {
	p, class := hourly(1), selection.NewPlanClass("cuda")
	class.GPUType, class.CUDA, class.CPUs, class.CPUFraction, class.PeakScale = "nvidia", true, 0.1, 0, 0.01
	edit(&class)
	p.Model.Classes, p.Model.Versions[0].PlanClass = []selection.PlanClass{class}, class.Name
	return p
}

func scenario(t *testing.T, host string, projects ...Project) *Scenario {
	t.Helper()
	h, err := probe.Builtin(host)
	if err != nil {
		t.Fatal(err)
	}
	return &Scenario{Host: h, Projects: projects, Seconds: 2 * day, Seed: 1, Buffer: fetch.Buffer{Min: 2 * hour, Extra: 4 * hour}}
}

func compare(t *testing.T, s *Scenario) *Comparison {
	t.Helper()
	c, err := Compare(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func near(t *testing.T, what string, got, want, fraction float64) {
	t.Helper()
	if !(math.Abs(got-want) <= fraction*want) {
		t.Errorf("%s is %g, want %g", what, got, want)
	}
}

func TestAFedHostDoesWhatItsCPUsCan(t *testing.T) {
	small := hourly(1)
	small.Share = 25
	for _, r := range compare(t, scenario(t, "cpu-only", hourly(1), small)).Results {
		near(t, "useful work", r.UsefulFLOP, 4*cpuFLOPS*2*day, 0.001)
		near(t, "the small project's part", r.ProjectFLOP[1]/r.UsefulFLOP, 0.2, 0.25)
		near(t, "the distance from shares", r.ShareDistance, math.Abs(r.ProjectFLOP[1]/r.UsefulFLOP-0.2), 1e-6)
		if r.Lost() > 2*minute || r.Failed+r.Late+r.Expired > 0 {
			t.Errorf("%g s lost, %+v", r.Lost(), r.Counts)
		}
	}
}

func TestEveryPolicyGetsTheSameJobs(t *testing.T) {
	p := hourly(20)
	p.Refill, p.Overrun, p.LostReplies, p.Model.Config.ResendLost = never, 1.5, 0.3, true
	c := compare(t, scenario(t, "cpu-only", p))
	for _, r := range c.Results {
		if r.Finished != 20 {
			t.Errorf("%d of 20 tasks finished", r.Finished)
		}
		near(t, "useful work", r.UsefulFLOP, c.Results[Device].UsefulFLOP, 1e-9)
		near(t, "busy time", r.Devices[cpus].Busy[0], 20*1.5*hour, 0.1)
	}
}

func TestACardIsJudgedByWhatTheVersionNeeds(t *testing.T) {
	for name, tc := range map[string]struct {
		host  string
		class func(*selection.PlanClass)
		unfit bool
	}{
		"too little memory":       {"gtx1660s-gtx1650", func(c *selection.PlanClass) { c.MinGPURAMMB = 5000 }, true},
		"an overstated minimum":   {"gtx1660s-gtx1650", func(c *selection.PlanClass) { c.MinGPURAMMB, c.UsedGPURAMMB = 5000, 3000 }, false},
		"too old a chip":          {"rtx4090-rtx3060", func(c *selection.PlanClass) { c.MinCapability = 809 }, true},
		"slower than is wished":   {"rtx4090-rtx3060", func(c *selection.PlanClass) { c.MinPeakFLOPS = 5e13 }, false},
		"two tasks fill the card": {"gtx1660s-gtx1650", func(c *selection.PlanClass) { c.MinGPURAMMB, c.GPUs = 2500, 0.5 }, true},
	} {
		s := scenario(t, tc.host, onNVIDIA(tc.class))
		s.Seconds = 3 * hour
		c := compare(t, s)
		ours, all := &c.Results[Device], &c.Results[StockAllGPUs]
		if ours.UnfitStarts > 0 || ours.Finished == 0 || (all.UnfitStarts > 0) != tc.unfit {
			t.Errorf("%s: device %+v, stock with all GPUs %+v", name, ours.Counts, all.Counts)
		}
		near(t, name+": time spent failing", all.Devices[1].Failing+all.Devices[2].Failing,
			float64(all.UnfitStarts)*failureSeconds*s.Projects[0].Model.Classes[0].GPUs, 0.1)
	}
}

func TestIdleTimeIsLostOnlyWhileThereIsWork(t *testing.T) {
	limited, down, dry := hourly(1), hourly(1), hourly(0)
	limited.AppConfig, down.Outages = appconfig.AppConfig{ProjectMaxConcurrent: 1}, 1
	for name, tc := range map[string]struct {
		project  Project
		idleCPUs float64
	}{"limited": {limited, 3}, "down": {down, 4}, "dry": {dry, 4}} {
		track := compare(t, scenario(t, "cpu-only", tc.project)).Results[Device].Devices[cpus]
		near(t, name+": idle time", track.Idle, tc.idleCPUs*2*day, 0.001)
		if track.Lost() > minute {
			t.Errorf("%s: %g s lost", name, track.Lost())
		}
	}

	// The stock client leaves the older card unused, though the project has work for it.
	c := compare(t, scenario(t, "rtx4090-rtx3060", onNVIDIA(func(c *selection.PlanClass) { c.PeakScale = 0.0002 })))
	near(t, "time lost on the unused card", c.Results[Stock].Devices[2].Starved, 2*day, 1e-6)
	near(t, "time lost on a mixed host", Fleet{c}.Totals(Stock).MixedLost, 2*day, 0.01)
}

func TestLateAndUnseenTasksAreNoUsefulWork(t *testing.T) {
	slow := hourly(4)
	slow.Refill, slow.Overrun, slow.Model.Jobs[0].DelaySeconds = never, 10, 5*hour
	for _, r := range compare(t, scenario(t, "cpu-only", slow)).Results {
		if r.Late != 4 || r.UsefulFLOP != 0 {
			t.Errorf("with tasks longer than their deadline: %+v", r.Counts)
		}
	}
	unheard := hourly(4)
	unheard.Refill, unheard.LostReplies, unheard.Model.Jobs[0].DelaySeconds = never, 1, 5*hour
	for _, r := range compare(t, scenario(t, "cpu-only", unheard)).Results {
		if r.Expired != 4 || r.UsefulFLOP != 0 {
			t.Errorf("with every reply lost: %+v", r.Counts)
		}
	}
}

func TestTheHostsAreAsDescribed(t *testing.T) {
	var projects, limited, scarce, configured, unreliable float64
	for n := 1; n <= 300; n++ {
		s, err := Recipe{Seed: 7, Seconds: day}.Host(n)
		if err != nil {
			t.Fatal(err)
		}
		within := func(what string, x, least, most float64) {
			if x < least || x > most {
				t.Errorf("%s: %s is %g", s.Name, what, x)
			}
		}
		if s.Mixed() != (n%2 == 1) {
			t.Errorf("%s: mixed is %v", s.Name, s.Mixed())
		}
		within("CPUs", float64(s.Host.System.CPUs), 2, 32)
		within("cards", float64(len(usableCards(s.Host))), 0, 4)
		within("the buffer", s.Buffer.Min+s.Buffer.Extra, 0.05*day, 3*day)
		within("projects", float64(len(s.Projects)), 1, 4)
		facts, err := newTruth(s)
		if err != nil {
			t.Fatal(err)
		}
		for i, p := range facts.projects {
			within("the delay", float64(p.model.Config.MinIntervalSeconds)*1.01+1, 7, 301)
			for _, v := range p.versions {
				job := p.model.Jobs[v.app]
				size := facts.trueSize(i, v.app, n, job.FLOP)
				within("a deadline", job.DelaySeconds, 2*day, 14*day)
				within("a job against its estimate", size/job.FLOP, 0.5, 2)
				for _, a := range slices.DeleteFunc(slices.Clone(v.on), func(a ability) bool { return !a.runs }) {
					within("a run time", size/a.flops, 0.99*5*minute, 10*hour)
				}
			}
			count := func(n *float64, has bool) {
				if has {
					*n++
				}
			}
			projects++
			count(&limited, p.model.Config.Limits != selection.Limits{})
			count(&scarce, p.Refill > 0)
			count(&configured, p.AppConfig.ProjectMaxConcurrent > 0 || p.AppConfig.Apps != nil)
			count(&unreliable, p.Outages > 0 && p.LostReplies > 0)
		}
	}
	for _, n := range []float64{limited, scarce, configured, unreliable} {
		near(t, "the part of projects with one trouble", n/projects, 0.25, 0.2)
	}
}

func TestASmallFleetMeetsTheTargets(t *testing.T) {
	recipe := Recipe{Seed: 1, Seconds: 2 * day}
	fleet, err := CompareFleet(t.Context(), recipe, 12, nil)
	if err != nil {
		t.Fatal(err)
	}
	s := fleet.Summary()
	if n := fleet.Totals(Device).UnfitStarts; n > 0 || fleet.Totals(StockAllGPUs).UnfitStarts == 0 {
		t.Errorf("%d unfit starts, and the stock policy must have some", n)
	}
	if s.MixedLost.Device > 0.1*s.MixedLost.Stock || s.Requests.Device > 1.5*s.Requests.Stock || s.OtherLate.Device > s.OtherLate.Stock {
		t.Errorf("lost %v, requests %v, late %v", s.MixedLost, s.Requests, s.OtherLate)
	}
	for _, c := range s.Behind {
		t.Errorf("%s: useful work is %v", c.Name, c.UsefulWork())
	}

	// A host comes out the same by itself, and its tracks account for all its time.
	alone, err := recipe.Host(3)
	if err != nil {
		t.Fatal(err)
	}
	for p, r := range compare(t, alone).Results {
		for d, track := range r.Devices {
			if among := fleet[2].Results[p]; r.Counts != among.Counts || !reflect.DeepEqual(track.Use, among.Devices[d].Use) {
				t.Errorf("%v: %+v alone, and %+v in the fleet", Policy(p), r.Counts, among.Counts)
			}
			sum := track.Lost() + track.Idle
			for _, busy := range track.Busy {
				sum += busy
			}
			if d != cpus { // which may be overfilled
				near(t, "a card's time", sum, recipe.Seconds, 1e-6)
			}
		}
	}
}

func TestAFleetCanBeInterrupted(t *testing.T) {
	for _, hostsDone := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		if !hostsDone {
			cancel()
		}
		if _, err := CompareFleet(ctx, Recipe{Seconds: hour}, 1000, cancel); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}

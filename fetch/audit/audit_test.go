package audit

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// answer replaces the recorded reply by the model's, for a request or project that a test has changed.
func answer(t *testing.T, x *Exchange, random *rand.Rand) {
	t.Helper()
	p, err := selection.Predict(x.Project, x.Request, x.Request.TimeStats.Now, random)
	if err != nil {
		t.Fatal(err)
	}
	x.Reply = p.Reply
}

// report puts a host's n-th class in the request, in place of the recorded cards.
func report(x *Exchange, h *probe.Host, r wire.Resource, o coproc.Options, n int) {
	block := coproc.Classes(*h, r, o)[n].Block
	block.Demand = x.Request.Demand(r)
	x.Request.Coprocs.Set(r, &block)
	x.Host, x.Ours = h, o.Policy != coproc.Stock
}

func expect(t *testing.T, x Exchange, want string) Result {
	t.Helper()
	result := Check(x)
	if got := alarms(result.Findings); got != want {
		t.Fatalf("alarms are %q, want %q: %+v", got, want, result.Findings)
	}
	return result
}

func TestUnlikeCards(t *testing.T) {
	x := sample(t, "mixed-cards-best-reported")
	x.Host = builtin(t, "gtx1660s-gtx1650")
	result := expect(t, x, "task-unfit-for-device report-overstates-device")
	f := only(t, result.Findings, TaskUnfit)
	if want := (coproc.Shortfall{Property: coproc.TaskMemory, Need: 5000 << 20, Have: 4096 << 20}); f.Shortfalls[0] != want || f.Card != &x.Host.Devices[1] {
		t.Errorf("%+v", f)
	}
	if f := only(t, result.Findings, Overstated); f.Card != &x.Host.Devices[1] {
		t.Errorf("%+v", f)
	}
	if n := len(result.Tasks[0].Devices); n != 2 {
		t.Errorf("the stock client may use %d cards, want 2", n)
	}
	for class, cards := range []int{1, 2} {
		report(&x, x.Host, wire.NVIDIA, coproc.Options{}, class)
		answer(t, &x, nil)
		if n := len(expect(t, x, "").Tasks[0].Devices); n != cards {
			t.Errorf("our class %d may use %d cards, want %d", class, n, cards)
		}
	}
}

func TestOurTaskKeepsToCardsWithRoom(t *testing.T) {
	x := sample(t, "mixed-cards-best-reported")
	report(&x, builtin(t, "gtx1660s-gtx1650"), wire.NVIDIA, coproc.Options{}, 1)
	x.Project = nil
	if devices := expect(t, x, "").Tasks[0].Devices; len(devices) != 1 || devices[0] != &x.Host.Devices[0] {
		t.Errorf("a 5000 MB task may run on %v", devices)
	}
	x.Reply.AppVersions[0].GPURAM = 6140 << 20
	expect(t, x, "gpu-memory-tight")
	x.Reply.AppVersions[0].GPURAM = 7000 << 20
	if devices := expect(t, x, "task-unfit-for-device").Tasks[0].Devices; len(devices) != 0 {
		t.Errorf("a 7000 MB task may run on %v", devices)
	}
}

func TestCountAboveTheCards(t *testing.T) {
	x := sample(t, "mixed-cards-best-reported")
	x.Host = new(builtin(t, "gtx1660s-gtx1650").Keep(func(d *probe.Device) bool { return d.Memory().Value > 5<<30 }))
	if f := expect(t, x, "report-overstates-device").Findings[0]; f.Expected != 1 || f.Actual != 2 {
		t.Errorf("%+v", f)
	}
}

func TestPlanClassFailsOnTheLesserCard(t *testing.T) {
	x := sample(t, "cal-hd4600-gets-hd5-version")
	x.Project.Classes[2].MinCALTarget, x.Project.Classes[2].FP64 = 8, true
	report(&x, builtin(t, "hd4600-hd5800"), wire.AMD, coproc.Options{Policy: coproc.Stock, UseAllGPUs: true}, 0)
	answer(t, &x, nil)
	f := expect(t, x, "task-unfit-for-device report-overstates-device").Findings[0]
	if len(f.Tests) != 2 || f.Tests[0].Check != selection.CheckCALTarget || f.Tests[1].Check != selection.CheckFP64 {
		t.Errorf("%+v", f.Tests)
	}
}

func TestUnderstatedMemory(t *testing.T) {
	x := sample(t, "gpu-ram-360-needs-384")
	report(&x, builtin(t, "vram-384mb"), wire.NVIDIA, coproc.Options{Policy: coproc.Stock}, 0)
	answer(t, &x, nil)
	if f := expect(t, x, "slower-version/understated-memory").Findings[0]; f.Faster.PlanClass != "cuda50" || f.Expected <= f.Actual {
		t.Errorf("%+v", f)
	}
	x.Project = nil
	if f := only(t, expect(t, x, "").Findings, MemoryUnderstated); f.Expected != 384<<20 {
		t.Errorf("%+v", f)
	}
}

func TestChanceIsNoFault(t *testing.T) {
	x := sample(t, "mixed-cards-best-reported")
	x.Project.Config.RandomFactor = 1
	slower := 0
	for seed := range uint64(40) {
		answer(t, &x, rand.New(rand.NewPCG(seed, 1)))
		if slices.ContainsFunc(expect(t, x, "").Findings, func(f Finding) bool { return f.Code == SlowerVersion && f.Causes[0].Reason == Chance }) {
			slower++
		}
	}
	if slower == 0 || slower == 40 {
		t.Errorf("the slower version was noted %d times in 40", slower)
	}
}

func TestReplyDiffersFromModel(t *testing.T) {
	for _, randomFactor := range []float64{0, 1} {
		x := sample(t, "mixed-cards-best-reported")
		x.Project.Config.RandomFactor = randomFactor
		x.Request.Coprocs.NVIDIA.CUDAVersion, x.Project.Classes[1].MinCUDA = 9000, 10000
		x.Project.Classes[0].MinCUDA = 10000
		expect(t, x, "reply-differs-from-model")

		// A model that is wrong must not pass off its reasons as certain.
		x = sample(t, "quota-reached-silent")
		x.Project.Config.RandomFactor, x.Project.Records = randomFactor, nil
		if f := expect(t, x, "reply-differs-from-model unexplained-refusal/quota").Findings[1]; f.Causes[0].Likelihood >= Certain {
			t.Errorf("%+v", f.Causes)
		}
	}
}

func TestHistory(t *testing.T) {
	x := sample(t, "lost-resent-to-other-resource")
	x.Project = nil
	v := x.Reply.AppVersions[0]
	x.History.Speeds = map[wire.VersionID]float64{v.VersionID: v.FLOPS / 2}
	expect(t, x, "")
	x.History.Speeds[v.VersionID] = v.FLOPS / 3
	x.History.Lost = map[string]wire.Resource{"lost1_0": wire.CPU, "lost2_0": wire.AMD}
	if f := expect(t, x, "flops-far-from-measured lost-task-moved").Findings[1]; !slices.Equal(f.Tasks, []string{"lost1_0"}) || f.From != wire.CPU {
		t.Errorf("%+v", f)
	}
	x.History = History{}
	x.Reply.Results[0].Deadline = x.Request.TimeStats.Now + 15
	if f := expect(t, x, "deadline-unreachable").Findings[0]; len(f.Tasks) != 1 || f.Expected != 15 {
		t.Errorf("%+v", f)
	}
}

func TestDamagedAndRepeatedTasks(t *testing.T) {
	x := sample(t, "mixed-cards-best-reported")
	x.Project = nil
	sent := len(x.Reply.Results)
	x.Reply.Results[0].Workunit = "missing"
	x.Reply.Results = append(x.Reply.Results, x.Reply.Results[1])
	if result := expect(t, x, "task-damaged task-repeated"); len(result.Tasks) != sent {
		t.Errorf("%d tasks, want %d", len(result.Tasks), sent)
	}
}

func TestAskingWhereThereIsNoApp(t *testing.T) {
	x := sample(t, "mixed-cards-best-reported")
	x.Ours, x.Request.WorkSeconds = true, 1000
	x.Request.Coprocs.Intel = &wire.Coproc{Count: 1, Demand: wire.Demand{Seconds: 1000, Instances: 1}}
	for _, nvidia := range []float64{1000, 0} {
		x.Request.SetDemand(wire.NVIDIA, wire.Demand{Seconds: nvidia})
		answer(t, &x, nil)
		blind := x
		blind.Project = nil
		expect(t, blind, "")
	}
}

func TestEvidenceRanksCauses(t *testing.T) {
	for want, change := range map[Reason]func(*wire.Request, *wire.Reply){
		Quota: func(req *wire.Request, _ *wire.Reply) { req.Reports = []wire.Report{{State: wire.ComputeError}} },
		Limit: func(req *wire.Request, _ *wire.Reply) { req.Held = &wire.HeldTasks{Tasks: make([]wire.HeldTask, 50)} },
		Deadline: func(req *wire.Request, _ *wire.Reply) {
			req.Coprocs.AMD.EstimatedDelay = 5 * 86400
		},
		OldServer:   func(_ *wire.Request, reply *wire.Reply) { reply.SchedulerVersion = 611 },
		NoApp:       func(_ *wire.Request, reply *wire.Reply) { reply.NoAppsFor = []string{"ATI"} },
		SwitchedOff: func(_ *wire.Request, reply *wire.Reply) { reply.ProjectPreferences = "<no_ati>1</no_ati>" },
		AppSelection: func(_ *wire.Request, reply *wire.Reply) {
			reply.ProjectPreferences = "<project_specific><app_id>3</app_id></project_specific>"
		},
	} {
		x := sample(t, "quota-reached-silent")
		x.Project = nil
		change(x.Request, x.Reply)
		if f := only(t, Check(x).Findings, UnexplainedRefusal); f.Causes[0].Reason != want || f.Causes[0].Likelihood < Likely || f.Severity != finding.Warning {
			t.Errorf("want %s first: %+v", want, f.Causes)
		}
	}
}

func BenchmarkThousandTasks(b *testing.B) {
	x := sample(b, "mixed-cards-best-reported")
	x.Host, x.Project = builtin(b, "gtx1660s-gtx1650"), nil
	for i := len(x.Reply.Results); i < 1000; i++ {
		result := x.Reply.Results[0]
		result.Name = fmt.Sprint("task", i)
		x.Reply.Results = append(x.Reply.Results, result)
	}
	for b.Loop() {
		Check(x)
	}
}

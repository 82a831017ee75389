package rules

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// answer replaces the recorded reply by the model's, for a request or project that a test has changed.
func answer(t *testing.T, x *audit.Exchange, random *rand.Rand) {
	t.Helper()
	p, err := selection.Predict(x.Project, x.Request, x.Request.TimeStats.Now, random)
	if err != nil {
		t.Fatal(err)
	}
	x.Reply = p.Reply
}

// describe puts a host's n-th class in the request, in place of the recorded cards.
func describe(x *audit.Exchange, h *probe.Host, r wire.Resource, o coproc.Options, n int) {
	block := coproc.Classes(*h, r, o)[n].Block
	block.Demand = x.Request.Demand(r)
	x.Request.Coprocs.Set(r, &block)
	x.Host, x.Ours = h, o.Policy != coproc.Stock
}

type outcome struct {
	audit.Result
	Findings []finding.Finding
}

func expect(t *testing.T, x audit.Exchange, want string) outcome {
	t.Helper()
	result := outcome{audit.Check(x), audited(t, x)}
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
	if !says(f, "needs 5000 MB", "has 4096 MB") || f.Subject.Device != x.Host.Devices[1].ID {
		t.Errorf("%+v", f)
	}
	if f := only(t, result.Findings, Overstated); f.Subject.Device != x.Host.Devices[1].ID {
		t.Errorf("%+v", f)
	}
	if n := len(result.Tasks[0].Devices); n != 2 {
		t.Errorf("the stock client may use %d cards, want 2", n)
	}
	for class, cards := range []int{1, 2} {
		describe(&x, x.Host, wire.NVIDIA, coproc.Options{}, class)
		answer(t, &x, nil)
		if n := len(expect(t, x, "").Tasks[0].Devices); n != cards {
			t.Errorf("our class %d may use %d cards, want %d", class, n, cards)
		}
	}
}

func TestOurTaskKeepsToCardsWithRoom(t *testing.T) {
	x := sample(t, "mixed-cards-best-reported")
	describe(&x, builtin(t, "gtx1660s-gtx1650"), wire.NVIDIA, coproc.Options{}, 1)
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
	if f := expect(t, x, "report-overstates-device").Findings[0]; !says(f, "counts 2 NVIDIA cards", "has 1 that") {
		t.Errorf("%+v", f)
	}
}

func TestPlanClassFailsOnTheLesserCard(t *testing.T) {
	x := sample(t, "cal-hd4600-gets-hd5-version")
	x.Project.Classes[2].MinCALTarget, x.Project.Classes[2].FP64 = 8, true
	describe(&x, builtin(t, "hd4600-hd5800"), wire.AMD, coproc.Options{Policy: coproc.Stock, UseAllGPUs: true}, 0)
	answer(t, &x, nil)
	f := expect(t, x, "task-unfit-for-device report-overstates-device").Findings[0]
	if !says(f, "(needs CAL target 8 or higher, reported 7; needs double precision, reported none)") {
		t.Errorf("%+v", f)
	}
}

func TestUnderstatedMemory(t *testing.T) {
	x := sample(t, "gpu-ram-360-needs-384")
	describe(&x, builtin(t, "vram-384mb"), wire.NVIDIA, coproc.Options{Policy: coproc.Stock}, 0)
	answer(t, &x, nil)
	if f := expect(t, x, "slower-version/understated-memory").Findings[0]; !says(f, "rated at 22.1 GFLOPS, where multibeam 7.00 (cuda50) is rated at 57.1 GFLOPS") {
		t.Errorf("%+v", f)
	}
	x.Project = nil
	if f := only(t, expect(t, x, "").Findings, "report-understates-memory"); !says(f, "the board has 384 MB") {
		t.Errorf("%+v", f)
	}
}

func TestChanceIsNoFault(t *testing.T) {
	x := sample(t, "mixed-cards-best-reported")
	x.Project.Config.RandomFactor = 1
	slower := 0
	for seed := range uint64(40) {
		answer(t, &x, rand.New(rand.NewPCG(seed, 1)))
		if slices.ContainsFunc(expect(t, x, "").Findings, func(f finding.Finding) bool { return f.Code == SlowerVersion && f.Cause == "chance" }) {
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
		if causes := expect(t, x, "reply-differs-from-model unexplained-refusal/quota").Refusal; causes[0].Likelihood >= audit.Certain {
			t.Errorf("%+v", causes)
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
	if f := expect(t, x, "flops-far-from-measured lost-task-moved").Findings[1]; !slices.Equal(f.Tasks, []string{"lost1_0"}) || !says(f, "first sent for CPU") {
		t.Errorf("%+v", f)
	}
	x.History = audit.History{}
	x.Reply.Results[0].Deadline = x.Request.TimeStats.Now + 15
	if f := expect(t, x, "deadline-unreachable").Findings[0]; len(f.Tasks) != 1 || !says(f, "is due in 15 s") {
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
	for want, change := range map[audit.Reason]func(*wire.Request, *wire.Reply){
		audit.Quota: func(req *wire.Request, _ *wire.Reply) { req.Reports = []wire.Report{{State: wire.ComputeError}} },
		audit.Limit: func(req *wire.Request, _ *wire.Reply) { req.Held = &wire.HeldTasks{Tasks: make([]wire.HeldTask, 50)} },
		audit.Deadline: func(req *wire.Request, _ *wire.Reply) {
			req.Coprocs.AMD.EstimatedDelay = 5 * 86400
		},
		audit.OldServer:   func(_ *wire.Request, reply *wire.Reply) { reply.SchedulerVersion = 611 },
		audit.NoApp:       func(_ *wire.Request, reply *wire.Reply) { reply.NoAppsFor = []string{"ATI"} },
		audit.SwitchedOff: func(_ *wire.Request, reply *wire.Reply) { reply.ProjectPreferences = "<no_ati>1</no_ati>" },
		audit.AppSelection: func(_ *wire.Request, reply *wire.Reply) {
			reply.ProjectPreferences = "<project_specific><app_id>3</app_id></project_specific>"
		},
	} {
		x := sample(t, "quota-reached-silent")
		x.Project = nil
		change(x.Request, x.Reply)
		if f := only(t, audited(t, x), UnexplainedRefusal); f.Cause != string(want) || audit.Check(x).Refusal[0].Likelihood < audit.Likely || f.Severity != finding.Warning {
			t.Errorf("want %s first: %+v", want, f)
		}
	}
}

func TestAnotherHostID(t *testing.T) {
	x := sample(t, "mixed-cards-best-reported")
	x.Project, x.Request.HostID, x.Reply.HostID = nil, 7, 8
	if f := expect(t, x, "host-record-reset").Findings[0]; !says(f, "host id 7", "as host 8") {
		t.Errorf("%+v", f)
	}
}

func TestEveryCauseHasACure(t *testing.T) {
	for reason := range causeWording {
		if f := explained("", []audit.Cause{{Reason: reason}}, wire.CPU, false); f.Fix == "" {
			t.Errorf("%s has no cure", reason)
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
		OfExchange(audit.Check(x))
	}
}

package selection_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func hold(req *wire.Request, reply *wire.Reply) {
	for _, r := range reply.Results {
		req.Held.Tasks = append(req.Held.Tasks, wire.HeldTask{Name: r.Name, PlanClass: r.PlanClass})
	}
}

// reportAll moves the held tasks to the reports.
func reportAll(req *wire.Request, report wire.Report) {
	req.Reports = nil
	for _, held := range req.Held.Tasks {
		report.Name = held.Name
		req.Reports = append(req.Reports, report)
	}
	req.Held.Tasks = nil
}

func states(s *selection.Server) string {
	var all []selection.TaskState
	for _, t := range s.Tasks() {
		all = append(all, t.State)
	}
	return fmt.Sprint(slices.Compact(all))
}

func TestHostsAreToldApart(t *testing.T) {
	s, a, b := server(t, project()), request(seconds{wire.CPU: 1}), request(seconds{wire.CPU: 1})
	a.HostID, b.HostID, b.Host.CPID = 0, 0, "other"
	expect(t, "first host", s.Handle(a, start).HostID, 1)
	expect(t, "second host", s.Handle(b, start).HostID, 2)
	b.HostID, b.Seqno = 2, 5
	expect(t, "a known host", s.Handle(b, start).HostID, 0)
	b.Seqno = 4
	expect(t, "a stale count", s.Handle(b, start).HostID, 3)
	expect(t, "attaching again", s.Handle(a, start).HostID, 1)
	expect(t, "states", states(s), "[abandoned in-progress]")
	b.HostID = 99
	expect(t, "an unknown id", s.Handle(b, start).Messages[0].Raw, "Can't find host record")
}

func TestQuotaFollowsResults(t *testing.T) {
	p, req := project(), request(seconds{wire.NVIDIA: 10 * 360})
	p.Config.DailyQuota = 12
	s := server(t, p)
	step := func(what string, at float64, want string) {
		t.Helper()
		reply := s.Handle(req, start+at)
		expect(t, what, sent(req, reply), want)
		hold(req, reply)
		req.Reports = nil
	}
	step("without a record", 0, "10 nvidia")
	step("up to the quota", 10, "2 nvidia")
	reportAll(req, wire.Report{State: wire.ComputeError, ExitStatus: 1})
	step("after 12 failures", 20, "")
	step("the next day", day, "1 nvidia")
	reportAll(req, wire.Report{State: wire.Uploaded})
	step("a success doubles it", day+10, "1 nvidia")
	step("and its validation adds one", day+20, "1 nvidia")
}

func TestEstimatesFollowResults(t *testing.T) {
	s, req := server(t, project()), request(seconds{wire.NVIDIA: 11 * 360})
	first := s.Handle(req, start)
	hold(req, first)
	reportAll(req, wire.Report{State: wire.Uploaded, ElapsedSeconds: 36})
	s.Handle(req, start+3600)
	req.Reports = nil
	expect(t, "by the CPU", first.AppVersions[0].FLOPS, 1e10)
	expect(t, "by 11 results", int(s.Handle(req, start+3601).AppVersions[0].FLOPS/1e9+0.5), 100)
}

func TestDeadlinesPass(t *testing.T) {
	p, req := project(), request(seconds{wire.CPU: 1})
	p.Config.SendAborts = true
	s := server(t, p)
	hold(req, s.Handle(req, start))
	req.CPUSeconds, req.WorkSeconds = 0, 0
	s.Advance(start + 7*day)
	expect(t, "at the deadline", states(s), "[in-progress]")
	expect(t, "aborts after it", len(s.Handle(req, start+7*day+1).AbortsIfUnstarted), 1)
	expect(t, "after it", states(s), "[timed-out]")
	reportAll(req, wire.Report{State: wire.Uploaded})
	s.Handle(req, start+8*day)
	expect(t, "reported late", states(s), "[valid]")
}

func TestARepeatedReportBringsResends(t *testing.T) {
	s, req := server(t, project()), request(seconds{wire.CPU: 1})
	hold(req, s.Handle(req, start))
	reportAll(req, wire.Report{State: wire.Uploaded})
	s.Handle(req, start+10) // this reply is lost
	expect(t, "the repeat", sent(req, s.Handle(req, start+20)), "1 cpu resent")
}

func TestJobsAddedLater(t *testing.T) {
	p, req := project(), request(seconds{wire.CPU: day})
	p.Jobs = nil
	s := server(t, p)
	expect(t, "before", sent(req, s.Handle(req, start)), "")
	if s.AddJobs(selection.Jobs{App: "app", Count: 3}) != nil || s.AddJobs(selection.Jobs{App: "other"}) == nil {
		t.Error("jobs are not checked")
	}
	expect(t, "after", sent(req, s.Handle(req, start)), "3 cpu")
}

// Whatever the server's rules, it sends only what is queued, within the limits, and explains any shortfall.
func TestInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		small := func(label string) int { return rapid.IntRange(0, 12).Draw(t, label) }
		p, want := project(), seconds{}
		p.Jobs = []selection.Jobs{{App: "app", Count: small("jobs")}, {App: "app", Count: small("big jobs"), Job: selection.Job{FLOP: 1e15}}}
		p.Config.RandomFactor, p.Config.TasksPerReply = 1, small("per reply")
		p.Config.Limits = selection.Limits{Total: selection.Limit{Tasks: small("total")}, GPU: selection.Limit{Tasks: small("per GPU")}}
		p.Config.Older = selection.Older{
			SharedGPULimit: rapid.Bool().Draw(t, "shared"), FeederSlots: small("slots"),
			Dispatch: rapid.SampledFrom([]selection.Dispatch{selection.ByPass, selection.ByFLOPS, selection.ByRequest, selection.ByRequestPerInstance}).Draw(t, "rule"),
		}
		for _, r := range wire.Resources() {
			want[r] = 1000 * float64(small(string(r)))
		}
		out, err := selection.Predict(p, request(want), start, rand.New(rand.NewPCG(uint64(small("seed")), 0)))
		if err != nil {
			t.Fatal(err)
		}
		for _, limit := range []int{p.Config.Limits.Total.Tasks, p.Config.Older.FeederSlots, 4 * p.Config.TasksPerReply, p.Jobs[0].Count + p.Jobs[1].Count} {
			if limit > 0 && len(out.Reply.Results) > limit {
				t.Fatalf("%d tasks, above a limit of %d", len(out.Reply.Results), limit)
			}
		}
		for _, g := range out.Tasks {
			if want[g.Resource] == 0 {
				t.Fatalf("%+v was not asked for", g)
			}
		}
		for _, s := range out.Shortfalls {
			if len(s.Causes) == 0 {
				t.Fatalf("%+v has no cause", s)
			}
		}
	})
}

// BenchmarkPredict has 50 versions and 1,000 queued jobs, in few groups or all
// different, and a request that takes them all.
func BenchmarkPredict(b *testing.B) {
	for _, groups := range []int{10, 1000} {
		p := selection.NewProject(selection.Catalog{})
		p.Config.TasksPerReply = 1000
		for i := range 50 {
			app := fmt.Sprint("app", i%10)
			if i < 10 {
				p.Apps = append(p.Apps, selection.App{Name: app})
			}
			class := selection.NewPlanClass(fmt.Sprint([]string{"cpu", "nvidia", "amd", "intel_gpu", "nvidia"}[i/10], "_", i))
			class.GPUType, class.CPUVendorPattern = []string{"", "nvidia", "amd", "intel", "nvidia"}[i/10], "Intel|AMD"
			p.Classes = append(p.Classes, class)
			p.Versions = append(p.Versions, selection.Version{App: app, Platform: linux, PlanClass: class.Name})
		}
		for i := range groups {
			p.Jobs = append(p.Jobs, selection.Jobs{App: p.Apps[i%10].Name, Count: 1000 / groups, Job: selection.Job{FLOP: 3e12 + float64(i)}})
		}
		req := request(seconds{wire.CPU: 28 * day, wire.NVIDIA: day, wire.AMD: day, wire.Intel: day})
		b.Run(fmt.Sprint(groups, "-groups"), func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 1))
			for b.Loop() {
				if out, err := selection.Predict(p, req, start, random); err != nil || len(out.Reply.Results) != 1000 {
					b.Fatal(err, len(out.Reply.Results))
				}
			}
		})
	}
}

// BenchmarkHandle is a simulator's usual request: it reports three tasks and gets three.
func BenchmarkHandle(b *testing.B) {
	p, req := project(), request(seconds{wire.NVIDIA: 1000})
	p.Jobs[0].Count, p.Config.ResendLost = 1e9, true
	s, now := server(b, p), float64(start)
	for b.Loop() {
		reportAll(req, wire.Report{State: wire.Uploaded, ElapsedSeconds: 360})
		now += 1080
		if hold(req, s.Handle(req, now)); len(req.Held.Tasks) != 3 {
			b.Fatal(len(req.Held.Tasks))
		}
	}
}

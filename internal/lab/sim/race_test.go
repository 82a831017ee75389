package sim

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

var trace = flag.Bool("trace", false, "log each exchange of TestRaces")

// raceCards are in the keys of a host profile.
var raceCards = map[string]string{
	"gtx1060":   "name: GeForce GTX 1060 3GB, memory: 3072 MiB, usable_memory: 3011 MiB, compute_capability: 6.1, compute_units: 9, clock_mhz: 1736",
	"gtx1070":   "name: GeForce GTX 1070, memory: 8192 MiB, usable_memory: 8113 MiB, compute_capability: 6.1, compute_units: 15, clock_mhz: 1693",
	"gtx1080ti": "name: GeForce GTX 1080 Ti, memory: 11264 MiB, usable_memory: 11172 MiB, compute_capability: 6.1, compute_units: 28, clock_mhz: 1570",
	"gtx1650":   "name: GeForce GTX 1650, memory: 4096 MiB, usable_memory: 3904 MiB, compute_capability: 7.5, compute_units: 14, clock_mhz: 1674",
	"gtx1660s":  "name: GeForce GTX 1660 SUPER, memory: 6144 MiB, usable_memory: 5937 MiB, compute_capability: 7.5, compute_units: 22, clock_mhz: 1776",
	"rtx2070":   "name: GeForce RTX 2070, memory: 8192 MiB, usable_memory: 7974 MiB, compute_capability: 7.5, compute_units: 36, clock_mhz: 1628",
	"rtx2070-":  "name: GeForce RTX 2070, memory: 8192 MiB, usable_memory: 7600 MiB, compute_capability: 7.5, compute_units: 36, clock_mhz: 1628",
	"rtx3050":   "name: GeForce RTX 3050, memory: 8192 MiB, usable_memory: 7965 MiB, compute_capability: 8.6, compute_units: 20, clock_mhz: 1758",
	"rtx3060":   "name: GeForce RTX 3060, memory: 12288 MiB, usable_memory: 12044 MiB, compute_capability: 8.6, compute_units: 28, clock_mhz: 1744",
	"rtx3090":   "name: GeForce RTX 3090, memory: 24576 MiB, usable_memory: 24252 MiB, compute_capability: 8.6, compute_units: 82, clock_mhz: 1715",
	"rtx4070":   "name: GeForce RTX 4070, memory: 12282 MiB, usable_memory: 11901 MiB, compute_capability: 8.9, compute_units: 46, clock_mhz: 2548",
	"rx580":     "name: AMD Radeon RX 580, memory: 8192 MiB, usable_memory: 8192 MiB, compute_units: 36, clock_mhz: 1302",
	"uhd630":    "name: Intel(R) UHD Graphics 630, usable_memory: 6144 MiB, integrated: true, compute_units: 23, clock_mhz: 1087",
}

// build is an app version. It takes so many minutes on a CPU or its vendor's first card, and on others by their peak speeds.
type build struct {
	app, class        string
	minutes, memoryMB float64
	capability        int
	failsOn           []int
}

type raceProject struct {
	builds               []build
	backup, learns       bool
	delay, perGPU, total int
	feederSlots          int
	// batch jobs come about once an hour, and are gone after stay.
	batch int
	stay  float64
}

// race is a host and its projects, with the most tasks an hour that any client could do.
type race struct {
	name, cards     string
	cpus            int
	hours, ceiling  float64
	buffer          fetch.Buffer
	projects        []raceProject
	toLearn, rounds int // tasks that must fail; seeds
	requests        int // at most
}

func one(p raceProject, builds ...build) []raceProject {
	p.builds = builds
	return []raceProject{p}
}

func races() []race {
	cuda := func(minutes float64, failsOn ...int) build {
		return build{class: "cuda", minutes: minutes, memoryMB: 2000, failsOn: failsOn}
	}
	fast, slow := build{class: "cuda_5gb", minutes: 10, memoryMB: 5000}, build{class: "cuda_2gb", minutes: 15, memoryMB: 2000}
	brokenFast := fast
	brokenFast.failsOn = []int{0}
	rivals := []build{{class: "cuda", minutes: 5}, {class: "opencl_nvidia", minutes: 7.5}}
	twoHours, plain := fetch.Buffer{Min: hour, Extra: hour}, raceProject{}
	return []race{
		{name: "crossed-limit", cards: "rtx2070 gtx1080ti", ceiling: 7.5, projects: one(raceProject{perGPU: 2}, cuda(20)), requests: 40},
		{name: "crossed-one-each", cards: "rtx2070 gtx1080ti", ceiling: 7.5, projects: one(raceProject{perGPU: 1}, cuda(20)), requests: 50},
		{name: "crossed-beside-an-unfit-card", cards: "rtx2070 gtx1080ti gtx1060", ceiling: 15, projects: one(raceProject{perGPU: 1}, fast), requests: 100},
		{name: "crossed-long-delay", cards: "rtx2070 gtx1080ti", hours: 6, ceiling: 7.5, projects: one(raceProject{perGPU: 3, delay: 1800}, cuda(20)), requests: 14},
		{name: "long-delay", cards: "gtx1660s gtx1650", hours: 6, ceiling: 9.6, projects: one(raceProject{perGPU: 4, delay: 1800}, cuda(10)), requests: 14},
		{name: "long-delay-backup", ceiling: 24, hours: 24, projects: one(raceProject{backup: true, delay: 3564}, build{minutes: 10}), requests: 25},
		{name: "backup-for-one-card", cards: "rtx2070 gtx1070", hours: 8, ceiling: 11.2, requests: 36,
			projects: slices.Concat(one(plain, build{class: "cuda_turing", minutes: 10, capability: 705}), one(raceProject{backup: true, delay: 1800}, cuda(10)))},
		{name: "hour-delay", cards: "rtx3060 gtx1650", hours: 16, ceiling: 7.44, projects: one(raceProject{delay: 3564}, cuda(10)), requests: 18},
		{name: "hidden-fault-of-the-lesser-card", cards: "rtx3060 gtx1070", ceiling: 6, toLearn: 3, projects: one(raceProject{delay: 600}, cuda(10, 1)), requests: 16},
		{name: "hidden-fault-long-delay", cards: "gtx1070 rtx3050", hours: 24, ceiling: 4, toLearn: 3, requests: 26,
			projects: one(raceProject{delay: 3564, feederSlots: 4}, cuda(5, 0))},
		{name: "hidden-fault-of-one-vendor", cards: "rtx3060 rx580", hours: 24, ceiling: 6, toLearn: 8, requests: 80,
			projects: one(raceProject{total: 6}, cuda(10), build{class: "opencl_ati", minutes: 10, failsOn: []int{1}})},
		{name: "near-memory", cards: "rtx3060 rtx4070", ceiling: 6, projects: one(plain, build{class: "opencl_nvidia", minutes: 10, memoryMB: 12000}), requests: 16},
		{name: "near-memory-of-twins", cards: "rtx2070- rtx2070", ceiling: 6, projects: one(plain, build{class: "opencl_nvidia", minutes: 10, memoryMB: 7800}), requests: 16},
		{name: "hidden-fault-alone", cards: "gtx1650 gtx1660s", ceiling: 3, toLearn: 3, projects: one(plain, cuda(20, 1)), requests: 16},
		{name: "hidden-fault", cards: "rtx3060 rtx4070", buffer: twoHours, ceiling: 10.2, toLearn: 3, requests: 30,
			projects: slices.Concat(one(plain, cuda(20, 1)), one(plain, cuda(20)))},
		{name: "hidden-fault-of-the-better-version", cards: "gtx1660s gtx1650", ceiling: 6.4, toLearn: 3, projects: one(plain, brokenFast, slow), requests: 16},
		{name: "hidden-fault-of-one-api", cards: "rtx2070", ceiling: 4, toLearn: 3, requests: 16,
			projects: one(plain, build{class: "opencl_nvidia", minutes: 10, failsOn: []int{0}}, cuda(15))},
		{name: "learned-speeds", cards: "rtx3090 rtx3050", hours: 8, buffer: fetch.Buffer{Min: hour / 2, Extra: hour / 4}, ceiling: 15, rounds: 12,
			projects: one(raceProject{learns: true}, rivals...), requests: 40},
		{name: "scarce-batches", cards: "rtx3090 rtx3050", hours: 8, ceiling: 7.5, rounds: 3, projects: one(raceProject{batch: 8, stay: 10 * minute}, cuda(10)), requests: 120},
		{name: "scarce-cpu-and-gpu", cards: "gtx1660s", cpus: 1, hours: 8, ceiling: 4, requests: 10,
			projects: one(raceProject{delay: 3564, feederSlots: 4}, cuda(20), build{minutes: 60})},
		{name: "total-cpu-and-gpu", cards: "gtx1660s", hours: 6, ceiling: 7, projects: one(raceProject{total: 8}, cuda(20), build{minutes: 60}), requests: 50},
		{name: "total-three-vendors", cards: "gtx1660s rx580 uhd630", hours: 6, ceiling: 13, requests: 50, projects: one(raceProject{total: 8, delay: 120},
			build{class: "opencl_nvidia", minutes: 10}, build{class: "opencl_ati", minutes: 10}, build{class: "opencl_intel_gpu", minutes: 60})},
		{name: "twins-one-each", cards: "rtx2070 rtx2070", ceiling: 6, projects: one(raceProject{perGPU: 1}, cuda(20)), requests: 40},
		{name: "two-apps", cards: "rtx3090 rtx3050", buffer: twoHours, ceiling: 7.5, requests: 16, projects: one(plain,
			build{app: "large", class: "cuda_12gb", minutes: 10, memoryMB: 12000}, build{app: "small", class: "cuda_2gb", minutes: 10, memoryMB: 2000})},
		{name: "two-projects", cards: "rtx2070 gtx1070", buffer: twoHours, ceiling: 11.2, requests: 30,
			projects: slices.Concat(one(plain, build{class: "cuda_turing", minutes: 10, capability: 705}), one(plain, cuda(10)))},
		{name: "two-versions", cards: "gtx1660s gtx1650", buffer: twoHours, ceiling: 8.4, projects: one(plain, fast, slow), requests: 20},
		{name: "two-versions-limit", cards: "gtx1660s gtx1650", ceiling: 8.4, projects: one(raceProject{perGPU: 3}, fast, slow), requests: 50},
		{name: "two-versions-learned", cards: "gtx1660s gtx1650", hours: 8, buffer: fetch.Buffer{Min: hour / 2, Extra: hour / 4}, ceiling: 8.4, rounds: 40,
			projects: one(raceProject{learns: true}, fast, slow), requests: 70},
		{name: "two-versions-long-delay", cards: "gtx1660s gtx1650", hours: 12, ceiling: 8.4, projects: one(raceProject{delay: 1800}, fast, slow), requests: 26},
		{name: "two-versions-scarce-long-delay", cards: "gtx1650 rtx3090 rtx4070", hours: 8, ceiling: 4, requests: 10,
			projects: one(raceProject{delay: 3564, feederSlots: 4}, fast, slow)},
		{name: "two-versions-limit-long-delay", cards: "rtx3090 rtx4070 gtx1650", hours: 12, ceiling: 11.88, requests: 26,
			projects: one(raceProject{delay: 1800, perGPU: 2}, build{class: "cuda_5gb", minutes: 1, memoryMB: 5000}, build{class: "cuda_2gb", minutes: 1.5, memoryMB: 2000})},
		{name: "two-versions-scarce", cards: "gtx1660s gtx1650", hours: 8, ceiling: 8, rounds: 6, projects: one(raceProject{batch: 8, stay: 10 * minute}, fast, slow), requests: 160},
		{name: "two-versions-total", cards: "gtx1660s gtx1650", ceiling: 8.4, projects: one(raceProject{total: 4}, fast, slow), requests: 60},
		{name: "two-versions-three-cards", cards: "rtx2070 gtx1660s gtx1650", ceiling: 11.6, projects: one(raceProject{perGPU: 2}, fast, slow), requests: 80},
		{name: "hidden-fault-limit", cards: "gtx1650 gtx1660s", ceiling: 3, toLearn: 3, projects: one(raceProject{perGPU: 1}, cuda(20, 1)), requests: 30},
		{name: "long-delay-three-cards", cards: "rtx2070 gtx1080ti gtx1650", hours: 8, ceiling: 8.7, projects: one(raceProject{perGPU: 3, delay: 1800}, cuda(20)), requests: 18},
		{name: "two-versions-limit-of-two", cards: "gtx1660s gtx1650", ceiling: 8.4, projects: one(raceProject{perGPU: 2}, fast, slow), requests: 70},
	}
}

const raceFLOP, warmUp = 3e13, 15 * minute

func (b *build) vendor() probe.Vendor {
	switch {
	case strings.Contains(b.class, "ati"):
		return probe.AMD
	case strings.Contains(b.class, "intel"):
		return probe.Intel
	}
	return probe.NVIDIA
}

func (r *race) host(t *testing.T) probe.Host {
	text := fmt.Sprintf("profile: 1\nsystem: {platform: x86_64-pc-linux-gnu, cpus: %d, memory: 16 GiB}\nbenchmark: {flops: 5000000000}\ncards:\n", cmp.Or(r.cpus, 4))
	for i, name := range strings.Fields(r.cards) {
		text += fmt.Sprintf("- {%s, pci_address: '0000:%02x:00.0', opencl: 3.0, fp64: true", raceCards[name], i+1)
		if strings.Contains(raceCards[name], "GeForce") {
			text += ", cuda: 12.4, driver: '550.78'"
		}
		text += "}\n"
	}
	host, err := probe.ParseProfile(text)
	if err != nil {
		t.Fatal(err)
	}
	return host
}

func (p *raceProject) model(host probe.Host) Project {
	m := selection.NewProject(selection.Catalog{})
	c := &m.Config
	c.MinIntervalSeconds, c.DailyQuota, c.ResendLost, c.Older.FeederSlots = cmp.Or(p.delay, 30), 500, true, cmp.Or(p.feederSlots, 60)
	c.Limits = selection.Limits{Total: selection.Limit{Tasks: p.total}, GPU: selection.Limit{Tasks: p.perGPU, PerProcessor: true}}
	if !p.learns {
		c.RandomFactor = 0
	}
	for _, b := range p.builds {
		app, flops := cmp.Or(b.app, "main"), raceFLOP/(b.minutes*minute)
		if !slices.ContainsFunc(m.Apps, func(a selection.App) bool { return a.Name == app }) {
			m.Apps = append(m.Apps, selection.App{Name: app})
			m.Jobs = append(m.Jobs, selection.Jobs{App: app, Count: cmp.Or(p.batch, 1), Job: selection.Job{FLOP: raceFLOP}})
		}
		v := selection.Version{App: app, Platform: host.System.Platform, PlanClass: b.class, PeakSamples: 1000, PeakRatio: host.Benchmark.FLOPS / flops}
		if b.class != "" {
			class := selection.NewPlanClass(b.class)
			class.GPUType, class.CUDA, class.OpenCL = string(b.vendor()), strings.Contains(b.class, "cuda"), !strings.Contains(b.class, "cuda")
			class.MinGPURAMMB, class.UsedGPURAMMB, class.MinCapability = b.memoryMB, b.memoryMB, b.capability
			class.CPUFraction, class.CPUs, class.PeakScale = 1e-6, 0.05, flops/host.Usable(b.vendor())[0].PeakFLOPS.Value
			m.Classes, v.PeakRatio = append(m.Classes, class), 1
		}
		m.Versions = append(m.Versions, v)
	}
	out := Project{Model: m, Share: 100}
	if p.backup {
		out.Share = 0
	}
	if p.batch > 0 {
		out.Refill = never
	}
	return out
}

// run returns the work done after the warm-up, as a part of the ceiling.
func (r *race) run(t *testing.T, seed uint64) (work float64, counts Counts) {
	hours := cmp.Or(r.hours, 4)
	s := &Scenario{Host: r.host(t), Seed: seed, Seconds: warmUp + hours*hour, Buffer: cmp.Or(r.buffer, fetch.Buffer{Min: 0.1 * day, Extra: 0.5 * day})}
	for i := range r.projects {
		s.Projects = append(s.Projects, r.projects[i].model(s.Host))
	}
	w, err := NewWorld(s, Device)
	if err != nil {
		t.Fatal(err)
	}
	w.Fate = func(task *engine.Task) (float64, bool) {
		builds := r.projects[w.siteOf(task.Owner()).index].builds
		b := builds[slices.IndexFunc(builds, func(b build) bool { return b.class == task.Version.PlanClass })]
		flops := raceFLOP / (b.minutes * minute)
		if b.class == "" {
			return flops, false
		}
		card := task.Cards()[0]
		number := slices.IndexFunc(s.Host.Devices, func(d probe.Device) bool { return d.ID == card.ID })
		return flops * card.PeakFLOPS.Value / s.Host.Usable(b.vendor())[0].PeakFLOPS.Value,
			slices.Contains(b.failsOn, number) || float64(card.UsableMemory.Value) < b.memoryMB*(1<<20)
	}
	watchExchanges(t, w)
	chance := rand.New(rand.NewPCG(seed, 0))
	for i, p := range r.projects {
		for n := 0.0; p.batch > 0 && n <= hours; n++ {
			at := hour * (n + min(n, 1)*0.3*chance.Float64())
			if w.after(at+p.stay, w.Server(i).DropJobs); n > 0 {
				w.after(at, w.sites[i].refill)
			}
		}
	}
	err = w.Run(t.Context(), warmUp)
	before := w.Result().UsefulFLOP
	if err = cmp.Or(err, w.Run(t.Context(), hours*hour)); err != nil {
		t.Fatal(err)
	}
	result := w.Result()
	return (result.UsefulFLOP - before) / raceFLOP / hours / r.ceiling, result.Counts
}

// watchExchanges holds each request against the delay that its project last asked for.
func watchExchanges(t *testing.T, w *World) {
	notBefore := map[*engine.Project]float64{}
	w.Replied = func(c *engine.Call, reply *wire.Reply, now float64) engine.Receipt {
		if early := notBefore[c.Project] - (now - requestSeconds); early > 1e-3 {
			t.Errorf("at %.1f min, %s was asked %.0f s too soon", w.now/minute, c.Project.URL, early)
		}
		notBefore[c.Project] = now + reply.RequestDelay
		receipt, line := w.Engine.Replied(c, reply, now), ""
		if !*trace {
			return receipt
		}
		for _, a := range c.Plan.Asks {
			if a.Seconds > 0 {
				line += fmt.Sprintf(" [%s class %d%s cards %b: %.0f s, %.0f, %s]", a.Resource, a.Class, a.Only, a.Cards, a.Seconds, a.Instances, a.Reason.Code)
			}
		}
		got := map[string]int{}
		for _, task := range receipt.New {
			got[cmp.Or(task.Version.PlanClass, "cpu")]++
		}
		t.Logf("%6.1f min %s holds %d%s gets %v", w.now/minute, c.Project.URL[7:15], len(c.Request.Held.Tasks), line, got)
		return receipt
	}
	w.Ran = func(run state.Run) {
		if *trace && run.Outcome != state.Finished {
			t.Logf("%6.1f min %s %s on %v", w.now/minute, run.Version.PlanClass, run.Outcome, run.Cards)
		}
	}
}

// TestRaces plays hosts and projects whose best possible work can be reckoned by hand.
func TestRaces(t *testing.T) {
	for _, r := range races() {
		t.Run(r.name, func(t *testing.T) {
			var works []float64
			mean, requests, rounds := 0.0, 0, max(r.rounds, 1)
			for seed := range uint64(rounds) {
				work, counts := r.run(t, seed)
				mean, requests, works = mean+work/float64(rounds), requests+counts.Requests, append(works, work)
				if counts.Failed > r.toLearn || counts.UnfitStarts > r.toLearn {
					t.Errorf("%d tasks failed or were given back, in %d bad starts; %d are needed to learn", counts.Failed, counts.UnfitStarts, r.toLearn)
				}
			}
			requests /= rounds
			if t.Logf("%.2f of the ceiling, in %d requests", works, requests); mean < 0.95 || requests > r.requests {
				t.Errorf("%.3f of the ceiling in %d requests; want 0.95, in %d at most", mean, requests, r.requests)
			}
		})
	}
}

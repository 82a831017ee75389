package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/probe"
)

// cardModel is a real card. Usable memory is typical of its driver.
type cardModel struct {
	name              string
	boardMB, usableMB int
	units, clockMHz   int
	capability        string // NVIDIA's
}

var cardModels = []cardModel{
	{"NVIDIA GeForce GTX 750 Ti", 2048, 1994, 5, 1085, "5.0"},
	{"NVIDIA GeForce GT 1030", 2048, 1993, 3, 1468, "6.1"},
	{"NVIDIA GeForce GTX 1050 Ti", 4096, 4038, 6, 1392, "6.1"},
	{"NVIDIA GeForce GTX 1060 3GB", 3072, 3019, 9, 1708, "6.1"},
	{"NVIDIA GeForce GTX 1060 6GB", 6144, 6078, 10, 1708, "6.1"},
	{"NVIDIA GeForce GTX 1080", 8192, 8114, 20, 1733, "6.1"},
	{"NVIDIA GeForce GTX 1650", 4096, 3904, 14, 1665, "7.5"},
	{"NVIDIA GeForce GTX 1660 SUPER", 6144, 5937, 22, 1785, "7.5"},
	{"NVIDIA GeForce RTX 2070", 8192, 7974, 36, 1620, "7.5"},
	{"NVIDIA GeForce RTX 3060", 12288, 11911, 28, 1777, "8.6"},
	{"NVIDIA GeForce RTX 3070", 8192, 7870, 46, 1725, "8.6"},
	{"NVIDIA GeForce RTX 4060 Ti", 16384, 15974, 34, 2535, "8.9"},
	{"AMD Radeon RX 560", 2048, 1984, 16, 1275, ""},
	{"AMD Radeon RX 570", 4096, 4032, 32, 1244, ""},
	{"AMD Radeon RX 580", 8192, 8128, 36, 1340, ""},
	{"AMD Radeon RX 6600", 8192, 8176, 28, 2491, ""},
	{"AMD Radeon RX 6700 XT", 12288, 12272, 40, 2581, ""},
	{"Intel(R) Arc(TM) A380 Graphics", 6144, 4844, 128, 2450, ""},
	{"Intel(R) Arc(TM) A750 Graphics", 8192, 6451, 448, 2400, ""},
}

func (m cardModel) profile(bus int) string {
	text := fmt.Sprintf("  - {name: %q, pci_address: '0000:%02x:00.0', memory: %d MiB, usable_memory: %d MiB, compute_units: %d, clock_mhz: %d, opencl: 3.0",
		m.name, bus, m.boardMB, m.usableMB, m.units, m.clockMHz)
	if m.capability != "" {
		text += fmt.Sprintf(", compute_capability: %s, cuda: 12.4, driver: '550.78'", m.capability)
	}
	return text + "}\n"
}

// generator draws one scenario.
type generator struct {
	*rand.Rand
	Recipe
	host probe.Host
}

// Recipe says which fleet to generate.
type Recipe struct {
	Seed    uint64
	Seconds float64
	// VariedVersions gives a third of the GPU apps a second, slower version for
	// small cards, and has every version use a tenth less memory than its minimum.
	VariedVersions bool
}

// Host returns host number n of the fleet, from 1. The odd ones are mixed.
func (r Recipe) Host(n int) (*Scenario, error) {
	g := generator{Rand: stream(r.Seed, forHost, n), Recipe: r}
	if err := g.drawHost(n%2 == 1); err != nil {
		return nil, err
	}
	buffer := logUniform(g.Rand, 0.05*day, 3*day)
	low := buffer * uniform(g.Rand, 0.2, 1)
	s := &Scenario{
		Name: fmt.Sprint("host ", n), Host: g.host, Seconds: r.Seconds, Seed: g.Uint64(),
		Buffer: fetch.Buffer{Min: low, Extra: buffer - low},
	}
	for i := range between(g.Rand, 1, 4) {
		s.Projects = append(s.Projects, g.drawProject(fmt.Sprintf("project %c", 'A'+i)))
	}
	return s, nil
}

func (g *generator) drawHost(mixed bool) error {
	cards := slices.Repeat([]cardModel{pick(g.Rand, cardModels...)}, between(g.Rand, 0, 4))
	if mixed {
		cards = make([]cardModel, between(g.Rand, 2, 4))
		for len(slices.Compact(slices.Clone(cards))) == 1 {
			for i := range cards {
				cards[i] = pick(g.Rand, cardModels...)
			}
		}
	}
	var profile strings.Builder
	profile.WriteString("profile: 1\ncards:\n")
	for i, m := range cards {
		profile.WriteString(m.profile(i + 1))
	}
	base, err := probe.Builtin("cpu-only")
	if err != nil {
		return err
	}
	g.host, err = probe.ParseProfile(profile.String())
	g.host.System, g.host.Benchmark = base.System, base.Benchmark
	g.host.System.CPUs = pick(g.Rand, 2, 4, 6, 8, 12, 16, 24, 32)
	g.host.System.CPUModel, g.host.Benchmark.FLOPS = "simulated", uniform(g.Rand, 3e9, fastestCPU)
	return err
}

const fastestCPU = 6e9

// The apps that a project may have.
const cpuApp, gpuApp = "cpu_app", "gpu_app"

func (g *generator) chance(p float64) bool { return g.Float64() < p }

// draft is a project being drawn.
type draft struct {
	Project
	// pace holds, by group of jobs, how many the host could do in a second.
	pace []float64
}

func (g *generator) drawProject(name string) Project {
	m := selection.NewProject(selection.Catalog{FLOPS95: fastestCPU})
	m.Config.Name, m.Config.ResendLost, m.Config.SendAborts = name, true, true
	m.Config.MinIntervalSeconds = int(logUniform(g.Rand, 6, 297)) // a reply asks for a little more
	// The server's noise in choosing a version would differ between policies, and drown what is compared.
	m.Config.RandomFactor = 0
	p := draft{Project: Project{
		Name: name, Model: m, Share: pick(g.Rand, 50.0, 100, 100, 100, 200),
		Overrun: logUniform(g.Rand, jobSpread/2, 2/jobSpread),
	}}
	deadline := uniform(g.Rand, 2*day, 14*day)
	kind := pick(g.Rand, "both", "both", "cpu", "gpu")
	var speeds []float64
	if kind != "cpu" {
		speeds = g.addGPUVersions(m)
		g.addApp(&p, gpuApp, speeds, deadline)
	}
	// Nobody attaches to a project that has nothing for any device.
	if kind != "gpu" || len(speeds) == 0 {
		m.Versions = append(m.Versions, selection.Version{App: cpuApp, Platform: g.host.System.Platform})
		g.addApp(&p, cpuApp, slices.Repeat([]float64{g.host.Benchmark.FLOPS}, g.host.System.CPUs), deadline)
	}
	if g.chance(0.25) {
		g.addJobLimits(&m.Config.Limits)
	}
	if g.chance(0.25) {
		g.makeScarce(&p)
	}
	if g.chance(0.25) {
		g.addAppConfig(&p)
	}
	if g.chance(0.25) {
		p.Outages, p.LostReplies = uniform(g.Rand, 0.02, 0.15), uniform(g.Rand, 0.01, 0.1)
	}
	return p.Project
}

// The scales of an app's main version, and of one for small cards.
const mainScale, smallScale = 0.2, 0.08

// tier is a version's need of memory, and the fraction of a card's peak speed that it reaches.
type tier struct{ minimumMB, scale float64 }

// addGPUVersions returns the speed of each of the host's cards that can run one of them.
func (g *generator) addGPUVersions(m *selection.Project) (speeds []float64) {
	minimum := float64(between(g.Rand, 1024, 8192))
	tiers := []tier{{minimum, mainScale}}
	if g.chance(1.0/3) && g.VariedVersions && minimum >= 2048 {
		tiers = append(tiers, tier{minimum / 2, smallScale})
	}
	cpus := pick(g.Rand, 0.1, 0.2, 0.5, 1)
	for _, v := range []struct {
		vendor        probe.Vendor
		class, gpuTag string
		chance        float64
	}{{probe.NVIDIA, "cuda", "nvidia", 1}, {probe.AMD, "opencl_ati", "amd", 0.75}, {probe.Intel, "opencl_intel_gpu", "intel_gpu", 0.5}} {
		if !g.chance(v.chance) {
			continue
		}
		for _, tier := range tiers {
			c := selection.NewPlanClass(fmt.Sprintf("%s_%.0fmb", v.class, tier.minimumMB))
			c.GPUType, c.CUDA, c.OpenCL = v.gpuTag, v.vendor == probe.NVIDIA, v.vendor != probe.NVIDIA
			if c.MinGPURAMMB = tier.minimumMB; g.VariedVersions {
				c.UsedGPURAMMB = 0.9 * tier.minimumMB
			}
			c.PeakScale, c.CPUFraction, c.CPUs = tier.scale, 0, cpus
			m.Classes = append(m.Classes, c)
			// Other hosts' results have shown its speed, so that only the jobs' sizes are misjudged.
			m.Versions = append(m.Versions, selection.Version{App: gpuApp, Platform: g.host.System.Platform, PlanClass: c.Name, PeakSamples: 1000, PeakRatio: 1})
		}
		for _, card := range g.host.Usable(v.vendor) {
			for _, tier := range tiers {
				if tier.minimumMB*(1<<20) <= float64(card.Memory().Value) {
					speeds = append(speeds, tier.scale*card.PeakFLOPS.Value)
					break
				}
			}
		}
	}
	return speeds
}

// addApp sizes an app's jobs to take from 5 minutes to 10 hours on each device that can run them.
func (g *generator) addApp(p *draft, name string, speeds []float64, deadline float64) {
	if len(speeds) == 0 {
		speeds = []float64{1e12} // none will be sent
	}
	size := logUniform(g.Rand, 5*minute*jobSpread*slices.Max(speeds), 10*hour/jobSpread*slices.Min(speeds))
	pace := 0.0
	for _, flops := range speeds {
		pace += flops / size
	}
	p.pace = append(p.pace, pace)
	p.Model.Apps = append(p.Model.Apps, selection.App{Name: name})
	p.Model.Jobs = append(p.Model.Jobs, selection.Jobs{App: name, Count: 1, Job: selection.Job{FLOP: size / p.Overrun, DelaySeconds: deadline}})
}

func (g *generator) addJobLimits(l *selection.Limits) {
	if g.chance(0.5) {
		l.Total.Tasks = between(g.Rand, 10, 100)
		return
	}
	l.CPU = selection.Limit{Tasks: between(g.Rand, 2, 10), PerProcessor: true}
	l.GPU = selection.Limit{Tasks: between(g.Rand, 2, 20), PerProcessor: true}
}

// makeScarce has a project make, in batches, only a part of what the host could do.
func (g *generator) makeScarce(p *draft) {
	p.Refill = logUniform(g.Rand, hour, day)
	part := uniform(g.Rand, 0.2, 0.8)
	for i, pace := range p.pace {
		p.Model.Jobs[i].Count = int(math.Ceil(part * pace * p.Refill))
	}
}

func (g *generator) addAppConfig(p *draft) {
	app, most := pick(g.Rand, p.Model.Apps...).Name, g.host.System.CPUs
	if g.chance(0.5) {
		p.AppConfig.ProjectMaxConcurrent = between(g.Rand, 1, most)
		return
	}
	if app == gpuApp {
		most = max(len(g.host.Devices), 1)
	}
	p.AppConfig.Apps = []appconfig.App{{Name: app, MaxConcurrent: between(g.Rand, 1, most)}}
}

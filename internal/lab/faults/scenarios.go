package faults

import (
	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// The faults.
const (
	WrongResource  Name = "wrong-resource"
	LostExpire     Name = "lost-tasks-expire"
	WrongVRAM      Name = "wrong-vram"
	WrongEstimates Name = "wrong-estimates"
	ScarceWork     Name = "scarce-work"
	UnlikeCards    Name = "unlike-cards"
	SharedLimit    Name = "shared-limit"
	GPUOnlyRequest Name = "gpu-only-request"
	CALTargets     Name = "cal-targets"
	NoReason       Name = "no-reason"
)

const (
	hour   = 3600
	day    = 24 * hour
	plenty = 100_000
)

// All returns the faults.
func All() []Fault {
	return []Fault{
		wrongResource(), lostExpire(), wrongVRAM(), wrongEstimates(), scarceWork(),
		unlikeCards(), sharedLimit(), gpuOnlyRequest(), calTargets(), noReason(),
	}
}

// app is an application with its jobs, and the plan classes of its versions.
type app struct {
	name    string
	jobs    int
	flop    float64
	classes []selection.PlanClass
}

// cpu stands for the version without a plan class.
var cpu selection.PlanClass

// gpu returns a plan class that is rated at a share of the card's peak speed.
func gpu(name string, r wire.Resource, share float64) selection.PlanClass {
	c := selection.NewPlanClass(name)
	c.GPUType, c.PeakScale, c.CPUFraction = string(r), share, 0.001
	c.CUDA, c.OpenCL = r == wire.NVIDIA, r != wire.NVIDIA
	return c
}

func needing(c selection.PlanClass, minimumMB, usedMB float64) selection.PlanClass {
	c.MinGPURAMMB, c.UsedGPURAMMB = minimumMB, usedMB
	return c
}

// project returns the maker of a project that chooses no version by chance.
// The host has a long record with each version that has a speed in known.
func project(known map[string]float64, adjust func(*selection.Project), apps ...app) func(string) *selection.Project {
	return func(platform string) *selection.Project {
		p := selection.NewProject(selection.Catalog{})
		p.Config.RandomFactor, p.Config.MinIntervalSeconds, p.Config.ResendLost = 0, 6, true
		p.Config.TasksPerReply, p.Config.DailyQuota, p.Classes = 1000, 1000, []selection.PlanClass{}
		for i, a := range apps {
			p.Apps = append(p.Apps, selection.App{Name: a.name})
			p.Jobs = append(p.Jobs, selection.Jobs{App: a.name, Count: a.jobs, Priority: -10 * i, Job: selection.Job{FLOP: a.flop}})
			for _, class := range a.classes {
				p.Versions = append(p.Versions, selection.Version{App: a.name, Platform: platform, VersionNum: 700, PlanClass: class.Name})
				if class.Name != "" {
					p.Classes = append(p.Classes, class)
				}
				if flops := known[class.Name]; flops > 0 {
					p.Records = append(p.Records, selection.Record{
						VersionRef: selection.VersionRef{App: a.name, PlanClass: class.Name},
						History:    selection.History{ConsecutiveValid: 50, PeakSamples: 50, PeakRatio: 5, TimeSamples: 50, SecondsPerFLOP: 1 / flops},
					})
				}
			}
		}
		if adjust != nil {
			adjust(p)
		}
		return p
	}
}

func classes(c ...selection.PlanClass) []selection.PlanClass { return c }

func noCPU(p *selection.Project) { p.User.Preferences.NoCPU = true }

// Another project keeps the NVIDIA card busy, so this one is asked for CPU and AMD work only.
func wrongResource() Fault {
	speeds := map[string]float64{"": 5e9, "cuda": 160e9, "opencl_ati": 100e9, "cuda_other": 160e9}
	return Fault{
		Name: WrongResource, Host: "gtx460-hd7770", Code: rules.UnrequestedResource, Harm: Unrequested, Seconds: 6 * hour,
		speeds: speeds, bufferDays: 0.1, rivalFirst: true,
		project: project(speeds, func(p *selection.Project) { p.Config.Older.ResendIgnoresRequest = true },
			app{"multibeam", plenty, 1.3e14, classes(cpu, gpu("cuda", wire.NVIDIA, 0.2), gpu("opencl_ati", wire.AMD, 0.1))}),
		rival: project(speeds, nil, app{"long", plenty, 160e9 * day, classes(gpu("cuda_other", wire.NVIDIA, 0.2))}),
		loses: func(req *wire.Request, tasks []audit.Task) bool {
			return len(tasks) > 0 && req.Demand(wire.NVIDIA).Seconds == 0
		},
	}
}

// While the host backs off after the lost reply, another project fills the CPUs.
func lostExpire() Fault {
	speeds := map[string]float64{"": 5e9, "cuda": 160e9}
	return Fault{
		Name: LostExpire, Host: "gtx460", Code: rules.LostExpired, Harm: Expired, Seconds: hour, speeds: speeds, bufferDays: 0.1,
		project: project(speeds, nil,
			app{"vlar", plenty, 5e13, classes(cpu)}, app{"multibeam", plenty, 3e14, classes(gpu("cuda", wire.NVIDIA, 0.2))}),
		rival: project(speeds, nil, app{"long", plenty, 5e9 * day, classes(cpu)}),
		loses: func(_ *wire.Request, tasks []audit.Task) bool { return len(tasks) > 0 },
	}
}

func wrongVRAM() Fault {
	return Fault{
		Name: WrongVRAM, Host: "vram-384mb", Code: rules.SlowerVersion, Harm: Slower, Seconds: day, bufferDays: 0.5,
		speeds: map[string]float64{"cuda22": 24e9, "cuda32": 55e9},
		project: project(nil, noCPU, app{"multibeam", plenty, 4e13, classes(
			needing(gpu("cuda22", wire.NVIDIA, 0.06), 200, 200), needing(gpu("cuda32", wire.NVIDIA, 0.14), 384, 237))}),
	}
}

// The host is new to the version, so it is rated by other hosts' results.
func wrongEstimates() Fault {
	return Fault{
		Name: WrongEstimates, Host: "gtx460", Code: rules.FLOPSOff, Harm: Late, Seconds: 5 * day, bufferDays: 1,
		speeds: map[string]float64{"cuda32": 158.3e9},
		project: project(nil, func(p *selection.Project) {
			noCPU(p)
			p.Versions[0].PeakSamples, p.Versions[0].PeakRatio, p.Jobs[0].DelaySeconds = 1000, 1.91, 2*day
			p.Config.TasksPerReply, p.Config.MinIntervalSeconds = 2, 1800
		}, app{"multibeam", plenty, 6e14, classes(gpu("cuda32", wire.NVIDIA, 1))}),
	}
}

// Four tasks at a time, each 60 minutes on the CPU or 20 on the GPU. The first batch shows that work is scarce.
func scarceWork() Fault {
	speeds := map[string]float64{"": 5e9, "cuda": 15e9}
	return Fault{
		Name: ScarceWork, Host: "gtx460", Code: rules.Starved, Harm: Overrun, Seconds: 12 * hour,
		speeds: speeds, cpus: 1, bufferDays: 0.1, batches: 1,
		project: project(speeds, nil, app{"multibeam", 4, 5e9 * hour, classes(cpu, gpu("cuda", wire.NVIDIA, 0.2))}),
	}
}

func unlikeCards() Fault {
	speeds := map[string]float64{"cuda_large": 900e9, "cuda_small": 500e9}
	return Fault{
		Name: UnlikeCards, Host: "gtx1660s-gtx1650", Code: rules.TaskUnfit, Harm: Failed, Seconds: 6 * hour, speeds: speeds, bufferDays: 0.1,
		project: project(speeds, func(p *selection.Project) { noCPU(p); p.Config.DailyQuota = 100 }, app{"fold", plenty, 1e15, classes(
			needing(gpu("cuda_large", wire.NVIDIA, 0.2), 5000, 0), needing(gpu("cuda_small", wire.NVIDIA, 0.15), 2000, 0))}),
	}
}

func sharedLimit() Fault {
	speeds := map[string]float64{"cuda": 160e9, "opencl_ati": 120e9, "opencl_intel_gpu": 20e9}
	return Fault{
		Name: SharedLimit, Host: "three-vendors", Code: rules.SharedLimit, Harm: IdleGPU, Seconds: 12 * hour, speeds: speeds, bufferDays: 2,
		project: project(speeds, func(p *selection.Project) {
			noCPU(p)
			p.Config.Older.SharedGPULimit, p.Config.Limits.GPU = true, selection.Limit{Tasks: 50, PerProcessor: true}
		}, app{"multibeam", plenty, 1e14, classes(gpu("cuda", wire.NVIDIA, 0.2), gpu("opencl_ati", wire.AMD, 0.1), gpu("opencl_intel_gpu", wire.Intel, 0.1))}),
	}
}

func gpuOnlyRequest() Fault {
	speeds := map[string]float64{"": 5e9, "opencl_intel_gpu": 20e9}
	return Fault{
		Name: GPUOnlyRequest, Host: "intel-only", Code: rules.WorkRequestZero, Harm: IdleGPU, Seconds: day, speeds: speeds, bufferDays: 0.11,
		project: project(speeds, func(p *selection.Project) { noCPU(p); p.Config.Older.OnlyWorkSeconds = true },
			app{"pulsar", plenty, 3e13, classes(cpu, gpu("opencl_intel_gpu", wire.Intel, 0.1))}),
	}
}

// The project means to keep a version from cards before the HD 5000, and takes its limit from the forum's list.
func calTargets() Fault {
	const firstHD5000 = 8
	hd5 := gpu("opencl_ati_hd5", wire.AMD, 0.2)
	hd5.MinCALTarget = 7
	return Fault{
		Name: CALTargets, Host: "hd4600", Code: rules.CALTarget, Harm: Failed, Seconds: 6 * hour, bufferDays: 0.1,
		speeds: map[string]float64{"opencl_ati": 40e9, hd5.Name: 60e9},
		crashes: func(class string, card *probe.Device) bool {
			return class == hd5.Name && card.CALTarget.Value < firstHD5000
		},
		project: project(nil, func(p *selection.Project) { noCPU(p); p.Config.DailyQuota = 100 },
			app{"multibeam", plenty, 6e13, classes(gpu("opencl_ati", wire.AMD, 0.1), hd5)}),
	}
}

func noReason() Fault {
	speeds := map[string]float64{"cuda": 160e9}
	return Fault{
		Name: NoReason, Host: "gtx460", Code: rules.UnexplainedRefusal, Harm: SilentRefusals, Seconds: 6 * hour, speeds: speeds, bufferDays: 0.1,
		project: project(speeds, func(p *selection.Project) { noCPU(p); p.Config.DailyQuota, p.Records[0].JobsToday = 77, 77 },
			app{"multibeam", plenty, 1e14, classes(gpu("cuda", wire.NVIDIA, 0.2))}),
	}
}

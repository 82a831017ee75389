package sim

import (
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testproject"
)

// These hold the device policy to what only days of several projects, cards or faults can show.

// withCPUApp adds an app whose jobs take an hour of a CPU.
func withCPUApp(p Project, jobs int) Project {
	cpu := hourly(jobs).Model
	cpu.Versions[0].App, cpu.Jobs[0].App = "cpu_app", "cpu_app"
	m := p.Model
	m.Apps, m.Versions, m.Jobs = append(m.Apps, selection.App{Name: "cpu_app"}), append(m.Versions, cpu.Versions...), append(m.Jobs, cpu.Jobs...)
	return p
}

func TestScarceWorkIsFetchedSoonAfterItComes(t *testing.T) {
	p := hourly(4)
	p.Refill = 3 * hour
	c := compare(t, scenario(t, "cpu-only", p))
	ours := &c.Results[Device]
	if wait := ours.Lost() / float64(ours.Finished); wait > 4*minute || ours.Requests > 2*day/(2*minute) {
		t.Errorf("a job waited %.0f s, with %d requests", wait, ours.Requests)
	}
}

func TestALimitOnTheGPUDoesNotHoldBackTheCPUs(t *testing.T) {
	p := withCPUApp(onNVIDIA(func(c *selection.PlanClass) { c.PeakScale = 0.0003 }), 4)
	p.Refill, p.Model.Jobs[0].Count, p.Model.Config.Limits.GPU = 3*hour, 100, selection.Limit{Tasks: 2, PerProcessor: true}
	track := compare(t, scenario(t, "gtx1660s-gtx1650", p)).Results[Device].Devices[cpus]
	if part := track.Lost() / track.Busy[0]; part > 0.07 {
		t.Errorf("the CPUs lost %.0f%% as much time as they worked", 100*part)
	}
}

func TestUnderALimitPerGPUTheBetterCardGetsItsOwnVersion(t *testing.T) {
	c := compare(t, scenario(t, "gtx1660s-gtx1650", Project{Model: testproject.Demo(), Share: 100}))
	facts, err := newTruth(c.Scenario)
	if err != nil {
		t.Fatal(err)
	}
	versions := facts.projects[0].versions
	on := versions[slices.IndexFunc(versions, func(v versionTruth) bool { return v.id.PlanClass == "cuda_2gb" })].on
	slow := (on[1].flops + on[2].flops) * c.Seconds
	if ours := &c.Results[Device]; ours.UsefulFLOP < 1.3*slow || ours.Devices[2].Lost() > 0.02*c.Seconds {
		t.Errorf("%.2f times the slow version's work; the lesser card lost %.0f s", ours.UsefulFLOP/slow, ours.Devices[2].Lost())
	}
}

// onBothVendors returns a project of which one task runs at a time, on NVIDIA or on AMD.
func onBothVendors() Project {
	p := onNVIDIA(func(c *selection.PlanClass) { c.PeakScale = 0.001 })
	amd := selection.NewPlanClass("opencl_ati")
	amd.GPUType, amd.OpenCL, amd.CPUs, amd.CPUFraction, amd.PeakScale = "amd", true, 0.1, 0, 0.001
	m := p.Model
	m.Classes, m.Versions = append(m.Classes, amd), append(m.Versions, selection.Version{App: "app", Platform: m.Versions[0].Platform, PlanClass: amd.Name})
	m.Jobs[0].FLOP, m.Config.RandomFactor, p.AppConfig = 1e12, 0, appconfig.AppConfig{ProjectMaxConcurrent: 1}
	return p
}

func TestTheOnePlaceUnderALimitGoesToTheFasterCard(t *testing.T) {
	tracks := compare(t, scenario(t, "gtx460-hd7770", onBothVendors())).Results[Device].Devices
	slower, faster := tracks[1], tracks[2]
	if slower.Card.PeakFLOPS.Value >= faster.Card.PeakFLOPS.Value || faster.Busy[0] < 0.9*2*day {
		t.Errorf("%s ran for %.0f s, and %s for %.0f s", slower.Card.Name.Value, slower.Busy[0], faster.Card.Name.Value, faster.Busy[0])
	}
}

func TestCPUTasksAreInTimeWhenGPUTasksTakeEveryCPU(t *testing.T) {
	p := withCPUApp(onNVIDIA(func(c *selection.PlanClass) { c.CPUs, c.PeakScale = 2, 0.001 }), 6)
	p.Refill, p.Model.Jobs[0].Count, p.Model.Jobs[1].DelaySeconds = never, 1000, day
	r := compare(t, scenario(t, "gtx1660s-gtx1650", p)).Results[Device]
	if onCPUs := r.Devices[cpus].Busy[0] - 2*(r.Devices[1].Busy[0]+r.Devices[2].Busy[0]); r.Late > 0 || onCPUs < hour {
		t.Errorf("%d tasks were late, and CPU tasks ran for %.0f s", r.Late, onCPUs)
	}
}

func TestALimitedProjectKeepsItsShareBesideALongQueue(t *testing.T) {
	limited, scarce := hourly(1), hourly(40)
	limited.Model.Jobs[0].FLOP, limited.Model.Config.Limits.Total.Tasks = cpuFLOPS*10*minute, 8
	scarce.Refill = 12 * hour
	s := scenario(t, "cpu-only", limited, scarce)
	s.Buffer.Min = day
	if r := compare(t, s).Results[Device]; r.ShareDistance > 0.1 {
		t.Errorf("the projects did %.3g operations", r.ProjectFLOP)
	}
}

// timed gives a project's GPU versions a known speed, and its GPU jobs a length on a GTX 460.
func timed(p Project, seconds float64) Project {
	const scale, peakFLOPS = 0.2, 9e11
	for i := range p.Model.Classes {
		p.Model.Classes[i].PeakScale = scale
		p.Model.Versions[i].PeakSamples, p.Model.Versions[i].PeakRatio = 1000, 1
	}
	p.Model.Jobs[0].FLOP, p.Model.Config.RandomFactor = seconds*scale*peakFLOPS, 0
	return p
}

func timedOnNVIDIA(seconds float64) Project {
	return timed(onNVIDIA(func(*selection.PlanClass) {}), seconds)
}

func TestTasksAreInTimeWhenTheirCardAndTheirPlaceAreNeverFreeTogether(t *testing.T) {
	limited := timed(onBothVendors(), hour)
	limited.AppConfig = appconfig.AppConfig{Apps: []appconfig.App{{Name: "app", MaxConcurrent: 1}}}
	limited.Model.Jobs[0].DelaySeconds = day
	onAMD := timed(onBothVendors(), 7*hour)
	onAMD.Model.Versions, onAMD.AppConfig = onAMD.Model.Versions[1:], appconfig.AppConfig{}
	r := compare(t, scenario(t, "gtx460-hd7770", limited, onAMD)).Results[Device]
	if nvidia, amd := r.Devices[1].Busy[0], r.Devices[2].Busy[0]; r.Late > 0 || nvidia == 0 || amd == 0 {
		t.Errorf("%d tasks were late; the limited project ran for %.0f s and %.0f s", r.Late, nvidia, amd)
	}
}

func TestCPUTasksDoNotKeepTheOnePlaceFromACard(t *testing.T) {
	limited := withCPUApp(timedOnNVIDIA(3*hour), 1)
	limited.AppConfig.ProjectMaxConcurrent = 1
	s := scenario(t, "gtx460", limited, timedOnNVIDIA(3*hour))
	s.Seconds = 10 * day
	if r := compare(t, s).Results[Device]; r.Late > 0 || r.ShareDistance > 0.1 {
		t.Errorf("%d tasks were late, and the projects did %.3g operations", r.Late, r.ProjectFLOP)
	}
}

func TestGPUTasksDoNotKeepTheOnePlaceFromCPUTasksThatAreDue(t *testing.T) {
	p := withCPUApp(timedOnNVIDIA(6*hour), 100)
	p.AppConfig.ProjectMaxConcurrent, p.Refill = 1, 30*hour
	p.Model.Jobs[0].Count, p.Model.Jobs[1].DelaySeconds = 4, day
	s := scenario(t, "gtx460", p)
	s.Seconds = 7 * day
	if r := compare(t, s).Results[Device]; r.Late > 0 {
		t.Errorf("%d tasks were late", r.Late)
	}
}

func TestScarceCPUWorkDoesNotKeepAProjectOffTheGPU(t *testing.T) {
	scarce := withCPUApp(timedOnNVIDIA(hour), 10)
	scarce.Refill, scarce.Model.Jobs[0].Count = 12*hour, 6
	s := scenario(t, "gtx460", timedOnNVIDIA(hour), scarce)
	s.Seconds, s.Buffer.Min = 7*day, day
	if r := compare(t, s).Results[Device]; r.ShareDistance > 0.15 {
		t.Errorf("the projects did %.3g operations", r.ProjectFLOP)
	}
}

func TestTheFirstFillAllowsForWrongEstimates(t *testing.T) {
	p := hourly(1)
	p.Overrun, p.Model.Jobs[0].DelaySeconds = 3, 2*day
	s := scenario(t, "cpu-only", p)
	s.Buffer.Min, s.Seconds = 3*day, 3*day
	if r := compare(t, s).Results[Device]; r.Late > 0 || r.Lost() > hour {
		t.Errorf("%d tasks were late, and %.0f s lost", r.Late, r.Lost())
	}
}

package sim

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/version"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Epoch is the start on the engine's clock, in Unix seconds.
const Epoch = 1.8e9

const (
	accountKey = "simulated"
	diskBytes  = 1 << 42
	// endless is more jobs than any run can take.
	endless = 1 << 30
)

// truth is the world as it is, which no policy sees or changes.
type truth struct {
	*Scenario
	// devices holds nil for the CPUs, and then each card.
	devices  []*probe.Device
	projects []projectTruth
}

const cpus = 0 // the index of the CPUs among the devices

type projectTruth struct {
	*Project
	model    *selection.Project
	versions []versionTruth
	outages  []Interval
	refills  []float64
}

type versionTruth struct {
	id  wire.VersionID
	app int
	on  []ability // by device
}

// ability is how a version fares on one device.
type ability struct {
	// runs is set when the device has all that the program needs, and offered
	// when, besides, the project would send it to a host with only that device.
	runs, offered bool
	// flops is the speed of one CPU task, or of a whole card.
	flops float64
	// takes is how much of the device a task occupies, by the project's word.
	takes float64
	// slack is the part of a card's time that its app's fastest version would save.
	slack float64
}

func newTruth(s *Scenario) (*truth, error) {
	t := &truth{Scenario: s, devices: append([]*probe.Device{nil}, usableCards(s.Host)...)}
	for i := range s.Projects {
		p := projectTruth{Project: &s.Projects[i]}
		p.model = p.freshModel()
		p.outages = drawOutages(stream(s.Seed, forOutages, i), p.Outages, s.Seconds)
		p.refills = drawRefills(stream(s.Seed, forRefills, i), p.Refill, s.Seconds)
		if err := t.testVersions(&p); err != nil {
			return nil, fmt.Errorf("project %s: %w", p.Name, err)
		}
		p.findSlack()
		t.projects = append(t.projects, p)
	}
	return t, nil
}

// freshModel returns the project as the host finds it.
func (p *Project) freshModel() *selection.Project {
	m := *p.Model
	if m.InProgress, m.User.Key = nil, ""; !p.KnowsHost {
		m.Records, m.Host = nil, selection.Host{}
	}
	m.Jobs = slices.Clone(m.Jobs)
	for i := range m.Jobs {
		if jobs := &m.Jobs[i]; p.Refill == 0 && jobs.Count > 0 {
			jobs.Count = endless
		}
	}
	return &m
}

// testVersions holds each version's plan class against each device by itself.
func (t *truth) testVersions(p *projectTruth) error {
	for d, card := range t.devices {
		prediction, err := selection.Predict(p.model, describeAlone(t.Host, card), Epoch, nil)
		if err != nil {
			return err
		}
		for _, v := range prediction.Verdicts {
			if v.RankFLOPS == 0 || v.Fails(selection.CheckPlatform) {
				continue
			}
			i := p.version(v.Version)
			if i < 0 {
				app := slices.IndexFunc(p.model.Apps, func(a selection.App) bool { return a.Name == v.Version.App })
				i, p.versions = len(p.versions), append(p.versions, versionTruth{v.Version, app, make([]ability, len(t.devices))})
			}
			if on := p.versions[i].on; v.Resource == resourceOf(card) {
				on[d] = abilityOf(&v, card)
			} else if v.Resource == wire.CPU && !on[cpus].runs {
				on[cpus] = abilityOf(&v, nil) // some classes test a card, and yet count as CPU work
			}
		}
	}
	return nil
}

func (p *projectTruth) findSlack() {
	for _, v := range p.versions {
		for _, rival := range p.versions {
			for d := cpus + 1; d < len(v.on); d++ {
				if a, best := &v.on[d], rival.on[d]; rival.app == v.app && a.runs && best.offered && best.flops > 0 {
					a.slack = max(a.slack, 1-a.flops/best.flops)
				}
			}
		}
	}
}

func (p *projectTruth) version(id wire.VersionID) int {
	return slices.IndexFunc(p.versions, func(v versionTruth) bool { return v.id == id })
}

func resourceOf(card *probe.Device) wire.Resource {
	if card == nil {
		return wire.CPU
	}
	return wire.Resource(card.Vendor)
}

// describeAlone returns a request from the host with one card, or with none.
func describeAlone(h probe.Host, card *probe.Device) *wire.Request {
	h = h.Keep(func(d *probe.Device) bool { return card != nil && d.ID == card.ID })
	r := &wire.Request{
		Authenticator: accountKey, KnowsPlanClasses: true, DontUseDocker: true,
		ClientMajor: version.ProtocolMajor, ClientMinor: version.ProtocolMinor, ClientRelease: version.ProtocolRelease,
		Platform: h.System.Platform, Host: coproc.HostInfo(h),
		TimeStats: wire.TimeStats{OnFraction: 1, ActiveFraction: 1, GPUActiveFraction: 1},
	}
	r.Host.DiskTotal, r.Host.DiskFree = diskBytes, diskBytes
	for _, name := range h.System.AltPlatforms {
		r.AltPlatforms = append(r.AltPlatforms, wire.Platform{Name: name})
	}
	for resource, classes := range coproc.Report(h, coproc.Options{}) {
		r.Coprocs.Set(resource, &classes[0].Block)
	}
	return r
}

// cardNeeds are the checks that a program cannot do without. Memory is judged
// apart, and a minimum speed is only the project's wish.
var cardNeeds = []selection.Check{
	selection.CheckGPU, selection.CheckDriver, selection.CheckCapability, selection.CheckCUDA,
	selection.CheckCAL, selection.CheckCALTarget, selection.CheckCALLibraries, selection.CheckMetal,
	selection.CheckHasOpenCL, selection.CheckOpenCL, selection.CheckOpenCLRevision, selection.CheckFP64,
}

func abilityOf(v *selection.Verdict, card *probe.Device) ability {
	a := ability{runs: true, flops: v.RankFLOPS, takes: v.Usage.CPUs}
	if v.Basis == selection.FromVersion {
		a.flops = v.Usage.FLOPS // what other hosts have measured
	}
	if card != nil {
		a.flops, a.takes = a.flops/v.Usage.GPUs(), min(v.Usage.GPUs(), 1)
		// A card below the class's minimum still runs a task that uses less than it has.
		roomy := v.GPURAM <= card.UsableMemory.Or(card.BoardMemory).Value
		meetsMinimum := !v.Fails(selection.CheckGPURAM) && fitsBoard(v.GPURAM, card)
		a.runs = (roomy || meetsMinimum) && !slices.ContainsFunc(cardNeeds, v.Fails)
	}
	a.offered = a.runs && v.Answer != selection.Never
	return a
}

func fitsBoard(bytes int64, card *probe.Device) bool {
	return !card.Memory().Known() || bytes <= card.Memory().Value
}

// jobSpread is how far one job can be from its project's usual size, as a factor.
const jobSpread = 1.15

// trueSize returns the operations that the nth job of an app really takes.
func (t *truth) trueSize(project, app, n int, estimate float64) float64 {
	spread := power(jobSpread, 2*draw(t.Seed, forJobSizes, project, app, n)-1)
	return estimate * cmp.Or(t.Projects[project].Overrun, 1) * spread
}

// losesReply goes by the minute, so that the same moments are bad for every policy.
func (t *truth) losesReply(project int, now float64) bool {
	return draw(t.Seed, forLostReplies, project, int(now/minute)) < t.Projects[project].LostReplies
}

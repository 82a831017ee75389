package audit

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Difference is a number of tasks that the model does not give. Without a Version it is of all tasks.
type Difference struct {
	Version        wire.VersionID
	Resource       wire.Resource
	Came, Modelled int
}

func (c *Result) consultModel() {
	if c.Project == nil || c.Reply.UserID == 0 && len(c.Tasks) == 0 {
		return
	}
	switch c.Model, c.ModelError = selection.Predict(c.Project, c.Request, c.clock(), nil); {
	case c.ModelError != nil:
	case c.isPredictable():
		c.Differences = c.differences()
	default:
		c.Differences = c.impossible()
	}
}

// Agrees reports whether the reply bears the model out. Only then does that
// explain what the server did; otherwise just its verdicts on versions hold.
func (c *Result) Agrees() bool { return c.Model != nil && len(c.Differences) == 0 }

func (c *Result) clock() float64 { return float64(max(c.Now.Unix(), 0)) }

// WhatIf predicts the reply to a changed request. It needs c.Model.
func (c *Result) WhatIf(change func(*wire.Request, *selection.Project), random *rand.Rand) *selection.Prediction {
	req, project := *c.Request, *c.Project
	for _, r := range wire.GPUs() {
		if block := req.Coprocs.Of(r); block != nil {
			req.Coprocs.Set(r, new(*block))
		}
	}
	change(&req, &project)
	// Only a faulty project is an error, and this one has been through Predict.
	p, _ := selection.Predict(&project, &req, c.clock(), random)
	return p
}

// AsCard predicts the reply to a request that describes one card truthfully.
func (c *Result) AsCard(r wire.Resource, card *probe.Device) *selection.Prediction {
	alone := c.Host.Keep(func(d *probe.Device) bool { return d.ID == card.ID })
	block := coproc.Classes(alone, r, coproc.Options{})[0].Block
	block.Demand, block.Count = c.Request.Demand(r), c.Instances(r)
	return c.WhatIf(func(req *wire.Request, _ *selection.Project) { req.Coprocs.Set(r, &block) }, nil)
}

// isPredictable reports whether the server leaves nothing to chance.
func (c *Result) isPredictable() bool {
	priorities := map[int]bool{}
	for _, jobs := range c.Project.Jobs {
		priorities[jobs.Priority] = true
	}
	return c.Project.Config.RandomFactor == 0 && len(priorities) == len(c.Project.Jobs) &&
		!slices.ContainsFunc(c.Project.Classes, func(class selection.PlanClass) bool { return class.RefuseChance > 0 })
}

// differences compares the reply's tasks with the predicted ones, version by version.
func (c *Result) differences() (all []Difference) {
	of := func(g selection.TaskGroup) *Difference {
		id := wire.VersionID{App: g.App, VersionNum: g.VersionNum, PlanClass: g.PlanClass}
		i := slices.IndexFunc(all, func(d Difference) bool { return d.Version == id && d.Resource == g.Resource })
		if i < 0 {
			i, all = len(all), append(all, Difference{Version: id, Resource: g.Resource})
		}
		return &all[i]
	}
	for _, g := range c.Model.Tasks {
		of(g).Modelled += g.Count
	}
	for _, g := range selection.OutcomeOf(c.Request, c.Reply).Tasks {
		of(g).Came += g.Count
	}
	return slices.DeleteFunc(all, func(d Difference) bool { return d.Came == d.Modelled })
}

// impossible finds what no turn of chance could have given: a version that the
// host cannot have, work where there can be none, or none where there must be some.
func (c *Result) impossible() (all []Difference) {
	for _, b := range c.Batches {
		if v := b.VerdictIn(c.Model); v == nil || len(DeviceTests(v)) > 0 {
			all = append(all, Difference{Version: b.Version.VersionID, Resource: b.Resource, Came: len(b.Tasks)})
		}
	}
	const draws = 200
	for p, i := c.Model, uint64(0); all == nil && (len(p.Tasks) == 0) != (len(c.Tasks) == 0); i++ {
		if i == draws {
			return []Difference{{Came: len(c.Tasks), Modelled: len(c.Model.Reply.Results)}}
		}
		p = c.WhatIf(func(*wire.Request, *selection.Project) {}, rand.New(rand.NewPCG(i, 0)))
	}
	return all
}

// VerdictIn returns a prediction's verdict on the batch's version, or nil.
func (b Batch) VerdictIn(p *selection.Prediction) *selection.Verdict {
	i := slices.IndexFunc(p.Verdicts, func(v selection.Verdict) bool { return v.Version == b.Version.VersionID && v.Resource == b.Resource })
	if i < 0 {
		return nil
	}
	return &p.Verdicts[i]
}

// DeviceTests returns the failed tests that say that a card cannot run a version.
func DeviceTests(v *selection.Verdict) []selection.Failure {
	return slices.DeleteFunc(slices.Clone(v.Failed), func(f selection.Failure) bool {
		return !slices.Contains([]selection.Check{
			selection.CheckGPURAM, selection.CheckDriver, selection.CheckCapability, selection.CheckCUDA, selection.CheckCAL, selection.CheckCALTarget,
			selection.CheckCALLibraries, selection.CheckHasOpenCL, selection.CheckOpenCL, selection.CheckOpenCLRevision, selection.CheckFP64,
		}, f.Check)
	})
}

// reasonOf sorts the model's checks under reasons. Those left out are tests of a plan class.
var reasonOf = map[selection.Check]Reason{
	selection.CheckReadable: BadRequest, selection.CheckRunning: Down, selection.CheckInterval: TooSoon,
	selection.CheckAccountKey: Account, selection.CheckSigningKey: Account, selection.CheckBlocked: Account, selection.CheckBanned: Platform,
	selection.CheckFeeder: NoWork, selection.CheckJobs: NoWork, selection.CheckJobRange: NoWork, selection.CheckChance: NoWork,
	selection.CheckHasVersion: NoApp, selection.CheckPlatform: NoApp, selection.CheckCurrent: NoApp, selection.CheckPrimary: NoApp,
	selection.CheckBeta: AppSelection, selection.CheckSelected: AppSelection, selection.CheckPreference: AppSelection,
	selection.CheckResourcePref: SwitchedOff, selection.CheckAsked: OldServer, selection.CheckQuota: Quota, selection.CheckOwnLimit: OwnLimit,
	selection.CheckReplyLimit: Limit, selection.CheckTotalLimit: Limit, selection.CheckDeviceLimit: Limit, selection.CheckSharedLimit: Limit,
	selection.CheckMemory: HostMemory, selection.CheckAddressSpace: HostMemory, selection.CheckDisk: Disk, selection.CheckDeadline: Deadline,
	selection.CheckClient: Software, selection.CheckClassSupport: Software, selection.CheckVirtualBox: Software, selection.CheckDocker: Software, selection.CheckWSL: Software,
	selection.CheckDriver: Driver, selection.CheckCUDA: Driver, selection.CheckCAL: Driver, selection.CheckOpenCLRevision: Driver,
}

// modelCauses returns, for each resource that went short, what the model says stopped it.
func (c *Result) modelCauses() map[wire.Resource][]Cause {
	all := map[wire.Resource][]Cause{}
	for _, s := range c.Model.Shortfalls {
		var causes []Cause
		taken := len(c.Tasks) > 0 && c.getsMoreAlone(s)
		for _, test := range s.Causes {
			cause := Cause{Reason: cmp.Or(reasonOf[test.Check], Unsuited), Likelihood: Certain, Resource: s.Resource}
			switch {
			case cause.Reason == OldServer && !c.Project.Config.Older.OnlyWorkSeconds:
				continue
			case taken && test.Check != selection.CheckDeviceLimit && (cause.Reason == Limit || cause.Reason == OwnLimit):
				cause.Reason, cause.Number = SharedCap, test.Need
			case taken && cause.Reason == NoWork:
				cause.Reason, cause.Number = Taken, float64(len(c.Tasks))
			}
			i := slices.IndexFunc(causes, func(old Cause) bool { return old.Reason == cause.Reason })
			if i < 0 {
				i, causes = len(causes), append(causes, cause)
			}
			causes[i].Tests = append(causes[i].Tests, test)
		}
		// Where there is no version to be had, its other faults are beside the point.
		if i := slices.IndexFunc(causes, func(c Cause) bool { return c.Reason == NoApp }); i >= 0 {
			causes = causes[i : i+1]
		}
		rank(causes)
		all[s.Resource] = causes
	}
	return all
}

// getsMoreAlone reports whether a resource would have got more had it been the only one to ask.
func (c *Result) getsMoreAlone(s selection.Shortfall) bool {
	alone := c.WhatIf(func(req *wire.Request, _ *selection.Project) {
		for _, other := range wire.Resources() {
			if other != s.Resource {
				req.SetDemand(other, wire.Demand{})
			}
		}
	}, nil)
	count := func(p *selection.Prediction) (n int) {
		for _, g := range p.Tasks {
			if g.Resource == s.Resource {
				n += g.Count
			}
		}
		return n
	}
	return count(alone) > count(c.Model)
}

// Recorded returns the speed that the project's records give a version on this host, or 0.
func (c *Result) Recorded(v wire.VersionID) float64 {
	const fewest = 3 // run times vary too much to judge by fewer
	for _, r := range c.Project.Records {
		if r.App == v.App && r.PlanClass == v.PlanClass && r.Anonymous == "" && r.TimeSamples >= fewest && r.SecondsPerFLOP > 0 &&
			cmp.Or(r.VersionNum, v.VersionNum) == v.VersionNum && cmp.Or(r.Platform, v.Platform) == v.Platform {
			return 1 / r.SecondsPerFLOP
		}
	}
	return 0
}

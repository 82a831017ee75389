package audit

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// consultModel predicts the reply. The prediction explains what the server did
// only if it agrees with the reply; otherwise just its verdicts on versions are used.
func (c *checker) consultModel() {
	if c.Project == nil || c.Reply.UserID == 0 && len(c.tasks) == 0 {
		return
	}
	var err error
	if c.model, err = selection.Predict(c.Project, c.Request, c.clock(), nil); err != nil {
		c.add(Finding{Code: ModelDiffers, Severity: finding.Warning, Text: err.Error()})
		return
	}
	differences := c.impossible()
	if c.isPredictable() {
		differences = c.differences()
	}
	c.agrees = differences == nil
	c.findings = append(c.findings, differences...)
}

func (c *checker) clock() float64 { return float64(max(c.Now.Unix(), 0)) }

// whatIf predicts the reply to a changed request. It needs c.model.
func (c *checker) whatIf(change func(*wire.Request, *selection.Project), random *rand.Rand) *selection.Prediction {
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

// isPredictable reports whether the server leaves nothing to chance.
func (c *checker) isPredictable() bool {
	priorities := map[int]bool{}
	for _, jobs := range c.Project.Jobs {
		priorities[jobs.Priority] = true
	}
	return c.Project.Config.RandomFactor == 0 && len(priorities) == len(c.Project.Jobs) &&
		!slices.ContainsFunc(c.Project.Classes, func(class selection.PlanClass) bool { return class.RefuseChance > 0 })
}

// differences compares the reply's tasks with the predicted ones, version by version.
func (c *checker) differences() (findings []Finding) {
	tally := func(groups []selection.TaskGroup, number func(*Finding) *float64) {
		for _, g := range groups {
			id := wire.VersionID{App: g.App, VersionNum: g.VersionNum, PlanClass: g.PlanClass}
			i := slices.IndexFunc(findings, func(f Finding) bool { return f.Version == id && f.Resource == g.Resource })
			if i < 0 {
				i, findings = len(findings), append(findings, Finding{Code: ModelDiffers, Severity: finding.Warning, Version: id, Resource: g.Resource})
			}
			*number(&findings[i]) += float64(g.Count)
		}
	}
	tally(c.model.Tasks, func(f *Finding) *float64 { return &f.Expected })
	tally(selection.OutcomeOf(c.Request, c.Reply).Tasks, func(f *Finding) *float64 { return &f.Actual })
	if findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Expected == f.Actual }); len(findings) == 0 {
		return nil
	}
	return findings
}

// impossible finds what no turn of chance could have given: a version that the
// host cannot have, work where there can be none, or none where there must be some.
func (c *checker) impossible() (findings []Finding) {
	for _, b := range c.batches {
		if v := b.verdictIn(c.model); v == nil || len(deviceTests(v)) > 0 {
			findings = append(findings, b.finding(Finding{Code: ModelDiffers, Severity: finding.Warning, Actual: float64(len(b.tasks))}))
		}
	}
	const draws = 200
	for p, i := c.model, uint64(0); findings == nil && (len(p.Tasks) == 0) != (len(c.tasks) == 0); i++ {
		if i == draws {
			return []Finding{{Code: ModelDiffers, Severity: finding.Warning, Expected: float64(len(c.model.Reply.Results)), Actual: float64(len(c.tasks))}}
		}
		p = c.whatIf(func(*wire.Request, *selection.Project) {}, rand.New(rand.NewPCG(i, 0)))
	}
	return findings
}

// verdictIn returns a prediction's verdict on the batch's version, or nil.
func (b batch) verdictIn(p *selection.Prediction) *selection.Verdict {
	i := slices.IndexFunc(p.Verdicts, func(v selection.Verdict) bool { return v.Version == b.version.VersionID && v.Resource == b.resource })
	if i < 0 {
		return nil
	}
	return &p.Verdicts[i]
}

// deviceTests returns the failed tests that say that a card cannot run a version.
func deviceTests(v *selection.Verdict) []selection.Failure {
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
func (c *checker) modelCauses() map[wire.Resource][]Cause {
	all := map[wire.Resource][]Cause{}
	for _, s := range c.model.Shortfalls {
		var causes []Cause
		taken := len(c.tasks) > 0 && c.getsMoreAlone(s)
		for _, test := range s.Causes {
			cause := Cause{Reason: cmp.Or(reasonOf[test.Check], Unsuited), Likelihood: Certain, Resource: s.Resource}
			switch {
			case cause.Reason == OldServer && !c.Project.Config.Older.OnlyWorkSeconds:
				continue
			case taken && test.Check != selection.CheckDeviceLimit && (cause.Reason == Limit || cause.Reason == OwnLimit):
				cause.Reason, cause.Number = SharedCap, test.Need
			case taken && cause.Reason == NoWork:
				cause.Reason, cause.Number = Taken, float64(len(c.tasks))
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
func (c *checker) getsMoreAlone(s selection.Shortfall) bool {
	alone := c.whatIf(func(req *wire.Request, _ *selection.Project) {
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
	return count(alone) > count(c.model)
}

// recorded returns the speed that the project's records give a version on this host, or 0.
func (c *checker) recorded(v wire.VersionID) float64 {
	const fewest = 3 // run times vary too much to judge by fewer
	for _, r := range c.Project.Records {
		if r.App == v.App && r.PlanClass == v.PlanClass && r.Anonymous == "" && r.TimeSamples >= fewest && r.SecondsPerFLOP > 0 &&
			cmp.Or(r.VersionNum, v.VersionNum) == v.VersionNum && cmp.Or(r.Platform, v.Platform) == v.Platform {
			return 1 / r.SecondsPerFLOP
		}
	}
	return 0
}

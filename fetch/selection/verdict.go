package selection

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Answer is whether a host can have a version.
type Answer string

// The answers.
const (
	Yes     Answer = "yes"
	NotNow  Answer = "not-now" // every failure is of a kind that passes
	Never   Answer = "never"   // as the host, its settings and the project stand
	Unknown Answer = "unknown" // it rests on chance, or on a guess at the plan class
)

// Verdict is one app version held against a request.
type Verdict struct {
	Version  wire.VersionID
	Resource wire.Resource
	Answer   Answer
	// Failed lists every failed check, not only the one at which the server stops.
	Failed []Failure

	// Usage holds the speed that a reply would state, and Basis its source.
	// Both are given for failing versions too, where the host has the processor.
	Usage  wire.Usage
	Basis  Basis
	GPURAM int64
	// RankFLOPS is the speed by which versions compete, before the random factor.
	// Spread is that factor's standard deviation, which shrinks as results come in.
	RankFLOPS, Spread float64
	// Results is how many of this host's results have gone into RankFLOPS.
	Results int
	// NeverWorked is set when the version has only failed on this host, and so ranks at 1%.
	NeverWorked bool
	// Wins marks the best-ranked feasible version of an app for a resource.
	// One that is merely not asked for, or has no jobs, still counts as feasible.
	Wins bool
}

// Fails reports whether the version failed a check.
func (v *Verdict) Fails(c Check) bool {
	return slices.ContainsFunc(v.Failed, func(f Failure) bool { return f.Check == c })
}

// judge gives a verdict on every version as things stand, and leaves no mark on the reply.
func (x *exchange) judge() []Verdict {
	var all []Verdict
	if x.anonymous() {
		for i := range x.own {
			all = append(all, x.judgeOwn(&x.own[i]))
		}
	} else {
		all = make([]Verdict, len(x.versions))
		for i, v := range x.versions {
			all[i] = x.judgeVersion(v)
		}
	}
	x.pickWinners(all)
	return all
}

func (x *exchange) judgeVersion(v *version) Verdict {
	var l checklist
	m, prefs, o := &x.machine, &x.User.Preferences, x.offer(v)
	l.require(slices.Contains(m.platforms, v.Platform), Failure{Check: CheckPlatform, NeedText: v.Platform, HaveText: x.request.Platform})
	if v.retired != nil {
		l.require(false, *v.retired)
	}
	l.require(!v.Beta || v.app.Beta || prefs.AllowBeta, Failure{Check: CheckBeta})
	l.failed = append(l.failed, x.fit(v).failed...)
	l.require(x.clientCanRun(&o), Failure{Check: CheckClassSupport})
	within(&l, CheckClient, m.client, v.MinClient, v.MaxClient)
	l.require(!prefs.refuses(o.kind), Failure{Check: CheckResourcePref})

	verdict := Verdict{Spread: x.Config.RandomFactor / o.samples(), NeverWorked: o.neverWorked()}
	if o.record != nil {
		verdict.Results = int(o.record.PeakSamples)
	}
	if o.rank = x.rank(&o); verdict.NeverWorked {
		o.rank *= 0.01
	}
	if o.rank > 0 {
		o.flops = o.rank
		o.flops, verdict.Basis = x.estimate(&o)
	} else {
		l.require(!x.fit(v).passed(), Failure{Check: CheckSpeed})
		o.usage, o.rank = usage{kind: o.kind}, 0
	}
	x.conclude(&verdict, &l, &o)
	if v.class != nil && v.class.spec != nil && v.class.spec.RefuseChance > 0 && verdict.Answer == Yes {
		verdict.Answer, verdict.Failed = Unknown, []Failure{{Check: CheckChance, Need: v.class.spec.RefuseChance}}
	}
	return verdict
}

func (x *exchange) judgeOwn(o *offer) Verdict {
	var l checklist
	within(&l, CheckCurrent, o.id.VersionNum, o.app.MinVersion, 0)
	l.require(x.machine.count[o.kind] > 0, Failure{Check: CheckGPU, NeedText: string(o.kind.resource())})
	verdict := Verdict{Basis: FromClient}
	if o.scale != 1 {
		verdict.Basis = FromHost
	}
	x.conclude(&verdict, &l, o)
	return verdict
}

// conclude makes the tests that the project's versions and a host's own have in common.
func (x *exchange) conclude(v *Verdict, l *checklist, o *offer) {
	prefs := &x.User.Preferences
	l.require(!o.app.Beta || prefs.AllowBeta, Failure{Check: CheckBeta})
	l.require(o.app.selected || len(prefs.Apps) == 0 || prefs.AllowOtherApps, Failure{Check: CheckSelected})
	if x.machine.count[o.kind] > 0 {
		bar := func(f Failure, reached bool) { l.require(!reached, f) }
		bar(x.quotaReached(o))
		bar(x.limitReached(o.app, o.kind))
		bar(x.ownLimitReached())
		l.require(x.asking() && x.asked[o.kind], Failure{Check: CheckAsked})
	}
	l.failed = append(l.failed, x.judgeJobs(o)...)

	v.Version, v.Resource, v.Failed, v.Answer = o.id, o.kind.resource(), l.failed, Yes
	v.Usage, v.GPURAM, v.RankFLOPS = o.onWire(), int64(o.gpuRAM), o.rank
	if slices.ContainsFunc(l.failed, func(f Failure) bool { return !f.Check.Passing() }) {
		v.Answer = Never
	} else if !l.passed() {
		v.Answer = NotNow
	}
}

// judgeJobs returns the failures of the app's job that has the fewest.
func (x *exchange) judgeJobs(o *offer) []Failure {
	var fewest []Failure
	for _, g := range x.queue {
		if g.app != o.app || g.left == 0 {
			continue
		}
		var l checklist
		need, space := g.MemoryMB*mb, x.machine.addressSpace()
		l.require(need <= space || is64Bit(o.id.Platform), Failure{Check: CheckAddressSpace, Need: need, Have: space})
		if o.flops > 0 {
			x.testJob(&l, &g.Job, o)
		}
		if l.passed() {
			return nil
		}
		if fewest == nil || len(l.failed) < len(fewest) {
			fewest = l.failed
		}
	}
	if fewest == nil {
		return []Failure{{Check: CheckJobs}}
	}
	return fewest
}

// Obstacles returns the failures that keep the version from being ranked at
// all: not those that would hold up any version of its app and resource alike.
func (v *Verdict) Obstacles() []Failure {
	return slices.DeleteFunc(slices.Clone(v.Failed), func(f Failure) bool {
		return slices.Contains([]Check{CheckAsked, CheckJobs, CheckDisk, CheckDeadline, CheckChance}, f.Check)
	})
}

func (x *exchange) pickWinners(all []Verdict) {
	type contest struct {
		app      string
		resource wire.Resource
	}
	platform := func(v *Verdict) int { return slices.Index(x.machine.platforms, v.Version.Platform) }
	primaryOnly := x.Config.PreferPrimaryPlatform && !x.anonymous()
	winners := map[contest]*Verdict{}
	for i := range all {
		v := &all[i]
		c := contest{v.Version.App, v.Resource}
		best := winners[c]
		switch {
		case len(v.Obstacles()) > 0:
		case best == nil, primaryOnly && platform(v) < platform(best):
			winners[c] = v
		case primaryOnly && platform(v) > platform(best):
		case cmp.Or(cmp.Compare(v.RankFLOPS, best.RankFLOPS), cmp.Compare(platform(best), platform(v))) > 0:
			winners[c] = v
		}
	}
	for i := range all {
		v := &all[i]
		best := winners[contest{v.Version.App, v.Resource}]
		if v.Wins = v == best; primaryOnly && best != nil && platform(v) > platform(best) {
			v.Answer = Never
			v.Failed = append(v.Failed, Failure{Check: CheckPrimary, NeedText: v.Version.Platform, HaveText: best.Version.Platform})
		}
	}
}

// Shortfall is a resource that got less than it asked for.
type Shortfall struct {
	Resource wire.Resource
	// Asked and Got are device-seconds, by the server's estimates.
	Asked, Got float64
	// Causes are the checks that stopped the request or, failing that, the most promising version.
	Causes []Failure
}

// shortfalls looks at how things stand once all tasks are sent.
func (x *exchange) shortfalls() (all []Shortfall) {
	var verdicts []Verdict
	if x.prepared() {
		verdicts = x.judge()
	}
	for k := range kinds {
		s := Shortfall{Resource: k.resource(), Asked: min(x.request.Demand(k.resource()).Seconds, 28*day), Got: x.got[k]}
		if s.Got < s.Asked && x.machine.count[k] > 0 {
			s.Causes = x.causes(s.Resource, verdicts)
			all = append(all, s)
		}
	}
	return all
}

func (x *exchange) causes(r wire.Resource, verdicts []Verdict) []Failure {
	switch {
	case x.refused():
		return x.refusals
	case !x.asking() || x.pooled && x.pool <= 0:
		return []Failure{{Check: CheckAsked}}
	}
	var best *Verdict
	for i := range verdicts {
		if v := &verdicts[i]; v.Resource == r && (best == nil || v.distance() < best.distance()) {
			best = v
		}
	}
	var l checklist
	if l.require(best != nil, Failure{Check: CheckHasVersion}) {
		l.failed = slices.Clone(best.Failed)
	}
	if best != nil && best.Answer != Never {
		l.require(len(x.sent) < x.replyLimit, Failure{Check: CheckReplyLimit, Need: float64(x.replyLimit), Have: float64(len(x.sent))})
		l.require(!x.feederEmpty(), Failure{Check: CheckFeeder, Need: float64(x.Config.Older.FeederSlots), Have: float64(x.feeder.taken)})
	}
	switch k := kindOf(r); {
	case !l.passed():
		return l.failed
	case x.stops[k] != nil:
		// Another version could go on, but a pass keeps to its first choice and ends at any quota.
		return x.stops[k]
	case !x.usable[k]:
		return []Failure{{Check: CheckHasVersion}}
	}
	return nil
}

// distance is how far a version is from being sent.
func (v *Verdict) distance() (d float64) {
	for _, f := range v.Failed {
		switch {
		case f.Check == CheckPlatform || f.Check == CheckCurrent:
			d += 1e4
		case !f.Check.Passing():
			d += 100
		case f.Check == CheckJobs:
			d += 2
		default:
			d++
		}
	}
	return d
}

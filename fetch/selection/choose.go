package selection

import (
	"cmp"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// offer is an app version as it would run on this host.
type offer struct {
	program
	usage
	id     wire.VersionID
	record *record // nil if the host has none
	// rank is the speed by which it won; flops is by then the estimate.
	rank float64
	// scale corrects a job's size for an anonymous host, which keeps its own figure of speed.
	scale float64
}

// choice is a decision that the server remembers for the rest of a pass.
type choice struct {
	app   *app
	large bool // for jobs that need a 64-bit program
	pass  kind
	offer *offer // nil if no version will do
}

// choose returns the version in which a job would be sent, or nil. With
// anyResource, it does not matter what was asked for.
func (x *exchange) choose(a *app, job *Job, anyResource bool) *offer {
	wanted := func(k kind) bool { return anyResource || x.pooled || x.wants(k) }
	c := choice{app: a, large: job.MemoryMB*mb > x.machine.addressSpace(), pass: x.only}
	i := slices.IndexFunc(x.choices, func(old choice) bool { return old.app == a && old.large == c.large && old.pass == c.pass })
	if i >= 0 {
		old := x.choices[i].offer
		if old == nil {
			return nil
		}
		if _, full := x.limitReached(a, old.kind); !full && wanted(old.kind) {
			return old
		}
		x.choices = slices.Delete(x.choices, i, i+1)
	}
	if x.anonymous() {
		c.offer = x.bestOwn(a, c.large, wanted)
	} else {
		c.offer = x.bestVersion(a, job, c.large, wanted)
	}
	x.choices = append(x.choices, c)
	return c.offer
}

// bestVersion lets all the host's platforms compete. The first scanned wins a tie.
func (x *exchange) bestVersion(a *app, job *Job, large bool, wanted func(kind) bool) *offer {
	var best offer
	for _, platform := range x.machine.platforms {
		feasible := false
		for _, v := range a.versions {
			if v.Platform != platform || large && !is64Bit(platform) {
				continue
			}
			o, ok := x.try(v, job)
			if !ok || !wanted(o.kind) {
				continue
			}
			feasible = true
			if o.flops = x.noise(&o) * x.rank(&o); o.flops > best.flops {
				best = o
			}
		}
		if feasible && x.Config.PreferPrimaryPlatform {
			break
		}
	}
	if best.version == nil {
		return nil
	}
	best.rank = best.flops
	best.flops, _ = x.estimate(&best)
	return &best
}

// fit returns what a version's plan class makes of the host.
func (x *exchange) fit(v *version) *fit {
	if v.class == nil {
		if x.plain == nil {
			x.plain = &fit{usage: oneCPU(x.machine.FLOPS)}
		}
		return x.plain
	}
	f := x.fits[v.class.number]
	if f == nil {
		f = &fit{host: &x.machine, usage: usage{cpus: 1}}
		v.class.test(f)
		x.fits[v.class.number] = f
	}
	return f
}

func (x *exchange) offer(v *version) offer {
	p := program{app: v.app, version: v}
	return offer{program: p, usage: x.fit(v).usage, id: v.id, record: x.host.records[p], scale: 1}
}

// try makes a version's tests in the server's order, with what each adds to the reply.
func (x *exchange) try(v *version, job *Job) (offer, bool) {
	prefs := &x.User.Preferences
	if v.Beta && !prefs.AllowBeta {
		return offer{}, false
	}
	if !x.tryClass(v, job) {
		if !slices.Contains(x.rejected, v) {
			x.rejected = append(x.rejected, v)
		}
		return offer{}, false
	}
	o := x.offer(v)
	if !x.clientCanRun(&o) || prefs.refuses(o.kind) || x.outOfQuota(&o) {
		return o, false
	}
	_, full := x.limitReached(v.app, o.kind)
	client := x.machine.client
	return o, !full && client >= v.MinClient && (v.MaxClient == 0 || client <= v.MaxClient)
}

func (x *exchange) tryClass(v *version, job *Job) bool {
	if v.class != nil && v.class.spec != nil {
		var l checklist
		s := v.class.spec
		if s.testJob(&l, job, len(x.tasks)+1); s.RefuseChance > 0 && x.happens(s.RefuseChance) || !l.passed() {
			return false
		}
	}
	f := x.fit(v)
	for _, m := range f.minimums {
		x.advice[m.kind].add(m)
	}
	x.addReason(f.message)
	return f.passed()
}

func (x *exchange) clientCanRun(o *offer) bool {
	return x.request.KnowsPlanClasses || o.kind == cpu && o.cpus == 1
}

// rank is the speed by which versions are compared: the plan class's figure,
// giving way to the estimate as the host's results come in.
func (x *exchange) rank(o *offer) float64 {
	if o.record == nil {
		return o.flops
	}
	n := o.samples()
	estimate, _ := x.estimate(o)
	return (estimate*(n-1) + o.flops) / n
}

func (o *offer) samples() float64 {
	if o.record == nil {
		return 1
	}
	return max(math.Floor(o.record.PeakSamples), 1)
}

// neverWorked marks a version that has only ever failed on the host.
func (o *offer) neverWorked() bool {
	r := o.record
	return r != nil && r.PeakSamples == 0 && r.Quota == 1 && r.ConsecutiveValid == 0
}

// noise lets a host try each version before it settles on one.
func (x *exchange) noise(o *offer) float64 {
	factor := 1.0
	if x.random != nil && x.Config.RandomFactor != 0 {
		factor = max(1+x.Config.RandomFactor*x.random.NormFloat64()/o.samples(), 0.1)
	}
	if o.neverWorked() && x.happens(0.99) {
		factor *= 0.01
	}
	return factor
}

// Basis is where an estimate of speed comes from.
type Basis string

// The bases.
const (
	FromHost    Basis = "host"    // more than 10 of this host's results
	FromVersion Basis = "version" // more than 100 results of all hosts
	FromCPU     Basis = "cpu"     // the CPU's benchmark, with a GPU taken for ten CPUs
	FromClient  Basis = "client"  // an anonymous host's own figure
)

const (
	minHostSamples    = 10
	minVersionSamples = 100
	// maxSpeedup bounds what a run of very short tasks can do to an estimate.
	maxSpeedup = 250
)

// estimate is the speed that a reply states, and that sizes the batch.
func (x *exchange) estimate(o *offer) (float64, Basis) {
	switch r := o.record; {
	case x.Config.IgnoreStatistics:
	case r != nil && r.TimeSamples > minHostSamples:
		measured := 1 / r.SecondsPerFLOP
		if x.Config.EstimateFromPeak {
			measured = o.peak / r.PeakRatio
		}
		return min(measured, maxSpeedup*o.flops), FromHost
	case o.version.PeakSamples > minVersionSamples && o.version.PeakRatio > 0:
		return o.peak / o.version.PeakRatio, FromVersion
	}
	return oneCPU(x.machine.FLOPS).flops * (o.cpus + 10*o.gpus), FromCPU
}

func ownKind(v *wire.AppVersion) kind {
	if v.Coproc == nil {
		return cpu
	}
	r, _ := wire.ResourceOfType(v.Coproc.Type)
	return kindOf(r)
}

// readOwnVersions takes an anonymous host's word for its versions.
func (x *exchange) readOwnVersions() {
	x.usable = [kinds]bool{}
	for i := range x.request.AppVersions {
		v := &x.request.AppVersions[i]
		k, a := ownKind(v), x.liveApp(v.App)
		if x.usable[k] = true; a == nil {
			continue
		}
		o := offer{program: program{app: a, own: k}, id: v.VersionID, scale: 1}
		o.usage = oneCPU(cmp.Or(max(v.FLOPS, 0), x.machine.FLOPS))
		o.kind, o.cpus, o.record = k, cmp.Or(max(v.CPUs, 0), 1), x.host.records[o.program]
		o.peak = o.cpus * x.machine.FLOPS
		if card := x.machine.cards[k]; card != nil {
			o.peak += v.GPUs() * peakFLOPS(k, card)
		}
		if k != cpu {
			o.gpus = v.GPUs()
		}
		if r := o.record; r != nil && r.TimeSamples > minHostSamples && r.SecondsPerFLOP > 0 {
			measured := min(1/r.SecondsPerFLOP, maxSpeedup*o.flops)
			o.scale, o.flops = o.flops/measured, measured
		}
		o.rank = o.flops
		x.own = append(x.own, o)
	}
}

// bestOwn heeds no plan class, preference or limit.
func (x *exchange) bestOwn(a *app, large bool, wanted func(kind) bool) (best *offer) {
	usable := false
	for i := range x.own {
		o := &x.own[i]
		if o.app != a || large && !is64Bit(o.id.Platform) || x.outOfQuota(o) || o.id.VersionNum < a.MinVersion {
			continue
		}
		if usable = true; wanted(o.kind) && (best == nil || o.flops > best.flops) {
			best = o
		}
	}
	if !usable {
		x.addReason(`_("Your app_info.xml file doesn't have a usable version of") ` + a.Title + ".")
	}
	return best
}

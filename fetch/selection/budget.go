package selection

import (
	"cmp"
	"math"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// budget is what a request may still be given. Each task sent takes from it.
type budget struct {
	want [kinds]wire.Demand
	// pooled is set when no resource has seconds of its own. Any may then draw on pool.
	pooled bool
	pool   float64
	// asked is what was wanted at the start, and got the device-seconds sent since.
	asked [kinds]bool
	got   [kinds]float64
	// only is the resource being served, beside which the others count as not wanted.
	only kind

	disk       float64
	replyLimit int
	held       tally
	heldByApp  []tally // as Config.AppLimits
	// usable is whether the project, or an anonymous host, has any app for a resource.
	usable [kinds]bool
}

// maxReplyTasks is the server's figure for no limit.
const maxReplyTasks = 999_999

// tally counts tasks in progress.
type tally [kinds]int

func (t *tally) gpus() int  { return t[nvidia] + t[amd] + t[intel] + t[apple] }
func (t *tally) total() int { return t[cpu] + t.gpus() }

func (x *exchange) prepare() {
	req, m := x.request, &x.machine
	clamp := func(seconds float64) float64 { return min(max(seconds, 0), 28*day) }
	x.budget = budget{pooled: true, pool: clamp(req.WorkSeconds), only: anyKind, usable: x.hasApps}
	for k := range kinds {
		if m.count[k] == 0 {
			continue
		}
		want := req.Demand(k.resource())
		if want.Seconds = clamp(want.Seconds); want.EstimatedDelay < 0 {
			want.EstimatedDelay = req.CPUDelay
		}
		x.want[k] = want
		x.pooled = x.pooled && (want.Seconds == 0 || x.Config.Older.OnlyWorkSeconds)
	}
	for k := range kinds {
		x.asked[k] = x.wants(k)
	}
	x.disk = m.freeDisk(x.Config.MinFreeDiskGB)
	x.replyLimit = min(cmp.Or(x.Config.TasksPerReply*(m.count[cpu]+x.Config.GPUMultiplier*m.gpus()), maxReplyTasks), maxReplyTasks)
	x.fits = make([]*fit, len(x.classes))
	x.heldByApp = make([]tally, len(x.Config.AppLimits))
	if x.anonymous() {
		x.readOwnVersions()
	}
	x.countHeld()
}

func (x *exchange) prepared() bool { return x.fits != nil }

// countHeld goes by the request's list alone, not by what the server knows it has sent.
func (x *exchange) countHeld() {
	type use struct {
		app  *app
		kind kind
	}
	uses := make([]use, len(x.request.AppVersions))
	for i := range uses {
		v := &x.request.AppVersions[i]
		uses[i] = use{x.liveApp(v.App), ownKind(v)}
	}
	for _, t := range x.listed() {
		if i := t.Version; i != nil && *i >= 0 && *i < len(uses) && uses[*i].app != nil {
			x.hold(uses[*i].app, uses[*i].kind)
		} else {
			x.hold(nil, kindNamedBy(t.PlanClass))
		}
	}
}

func (x *index) liveApp(name string) *app {
	if a := x.apps[name]; a != nil && !a.Deprecated {
		return a
	}
	return nil
}

func (b *budget) hold(a *app, k kind) {
	b.held[k]++
	if a != nil && a.limits >= 0 {
		b.heldByApp[a.limits][k]++
	}
}

func (b *budget) wants(k kind) bool {
	if b.pooled {
		return b.pool > 0
	}
	return b.serving(k) && (b.want[k].Seconds > 0 || b.want[k].Instances > 0)
}

func (b *budget) serving(k kind) bool { return b.only == anyKind || b.only == k }

// spend books a task that will take so many seconds.
func (x *exchange) spend(o *offer, job *Job, seconds float64) {
	want, used := &x.want[o.kind], o.instances()
	x.pool -= seconds
	want.Seconds -= seconds * used
	want.Instances -= used
	x.got[o.kind] += seconds * used
	want.EstimatedDelay += seconds * used / float64(x.machine.present(o.kind))
	x.disk -= job.DiskMB * mb
	x.hold(o.app, o.kind)
}

// limitReached returns the first limit on tasks in progress that bars one more.
// With a nil app it looks only at the project's.
func (x *exchange) limitReached(a *app, k kind) (Failure, bool) {
	f, reached := x.reached(&x.Config.Limits, &x.held, k)
	if !reached && a != nil && a.limits >= 0 {
		return x.reached(&x.Config.AppLimits[a.limits], &x.heldByApp[a.limits], k)
	}
	return f, reached
}

func (x *exchange) reached(limits *Limits, held *tally, k kind) (Failure, bool) {
	check, limit, have, processors := CheckDeviceLimit, limits.GPU, held[k], x.machine.count[k]
	switch {
	case limits.Total.Tasks > 0 && held.total() >= limits.Total.Tasks:
		check, limit, have, processors = CheckTotalLimit, limits.Total, held.total(), 1
	case k == cpu:
		limit = limits.CPU
	case x.Config.Older.SharedGPULimit:
		check, have, processors = CheckSharedLimit, held.gpus(), x.machine.gpus()
	}
	if limit.PerProcessor {
		limit.Tasks *= processors
	}
	return Failure{Check: check, Need: float64(limit.Tasks), Have: float64(have), NeedText: limits.App},
		limit.Tasks > 0 && have >= limit.Tasks
}

func (x *exchange) ownLimitReached() (Failure, bool) {
	limit, have := x.User.Preferences.MaxJobs, x.held.total()
	return Failure{Check: CheckOwnLimit, Need: float64(limit), Have: float64(have)}, limit > 0 && have >= limit
}

// hungry reports whether it is worth looking at another job. It gives up on
// the resources that have reached one of the project's limits.
func (x *exchange) hungry() bool {
	if _, reached := x.ownLimitReached(); reached {
		x.atLimit = true
		return false
	}
	open, wanted := false, x.pooled && x.pool > 0
	for k := range kinds {
		if !x.usable[k] {
			continue
		}
		if _, reached := x.limitReached(nil, k); !reached {
			open, wanted = true, wanted || x.wants(k)
		} else if x.atLimit = true; x.serving(k) {
			x.want[k].Seconds, x.want[k].Instances = 0, 0
		}
	}
	x.atLimit = x.atLimit || !open
	return open && wanted && len(x.sent) < x.replyLimit
}

// quotaReached holds for a host that has a record with the version. A quota of 1 is not scaled.
func (x *exchange) quotaReached(o *offer) (Failure, bool) {
	r := o.record
	if r == nil {
		return Failure{}, false
	}
	quota := r.Quota
	if quota != 1 {
		quota *= x.machine.present(o.kind)
		if o.kind != cpu {
			quota *= cmp.Or(x.Config.GPUMultiplier, 1)
		}
	}
	return Failure{Check: CheckQuota, Need: float64(quota), Have: float64(r.JobsToday)}, r.JobsToday >= quota
}

// duration is how long a job would take by the clock.
func (x *exchange) duration(job *Job, o *offer) float64 {
	return job.FLOP / o.flops / x.machine.availability(o.kind)
}

// testRoom holds a job against the host's memory and disk.
func (x *exchange) testRoom(l *checklist, job *Job) {
	l.require(job.MemoryMB*mb <= x.machine.memory, Failure{Check: CheckMemory, Need: job.MemoryMB * mb, Have: x.machine.memory})
	l.require(job.DiskMB*mb <= x.disk, Failure{Check: CheckDisk, Need: job.DiskMB * mb, Have: x.disk})
}

// testDeadline always passes for a resource with nothing queued, so that even a slow host gets a task.
func (x *exchange) testDeadline(l *checklist, job *Job, o *offer, allowed float64) {
	if wait := x.want[o.kind].EstimatedDelay; wait != 0 && !x.Config.IgnoreDeadlines {
		need := wait + x.duration(job, o)
		l.require(need <= math.Floor(allowed), Failure{Check: CheckDeadline, Need: need, Have: allowed})
	}
}

// testJob holds a new job against the host.
func (x *exchange) testJob(l *checklist, job *Job, o *offer) {
	if v := o.version; v != nil && v.class != nil && v.class.spec != nil {
		v.class.spec.testJob(l, job, len(x.tasks)+1)
	}
	x.testRoom(l, job)
	x.testDeadline(l, job, o, job.DelaySeconds)
}

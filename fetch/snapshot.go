// Package fetch decides which projects to ask for work, and for how much.
//
// It is pure: a [Snapshot] goes in and a [Decision] comes out, with a reason for
// all that is and is not asked. What must be remembered between requests is in
// each project's [History]. Instants are Unix seconds and durations seconds.
package fetch

import (
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/internal/place"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// MaxCards is the most cards that a snapshot can hold.
const MaxCards = place.MaxCards

// CardSet is a set of cards: bit i stands for Snapshot.Cards[i]. Its methods are Has, Len and All.
type CardSet = place.CardSet

// Snapshot is all that a decision depends on. Planning does not change it.
type Snapshot struct {
	Now          float64
	Buffer       Buffer
	Availability Availability

	CPUs      int     // that tasks may use
	CPUFLOPS  float64 // of one CPU
	CPUPaused bool
	Memory    float64 // bytes that running tasks may take; 0 is no limit
	Cards     []Card
	// Classes holds the ways of describing each vendor's cards, best first. A card
	// that is no class's own is not used. [Stock] looks only at a vendor's first class.
	Classes []Class
	// Wary takes little of a GPU version until [Project.Versions] shows that it works.
	Wary bool
	// Eager does without the pauses after replies that merely had no work.
	Eager bool

	// The order of Projects makes no difference to [Device].
	Projects []Project
	// Tasks are those not yet computed, in the order in which they arrived.
	Tasks []Task

	// StockWatches lists the resources in which [Stock] looks for cards that
	// exclusions leave unused. If nil, it is those with an excluded card.
	StockWatches []wire.Resource
}

// Buffer is how much work to keep: when a device has less than Min queued, it
// is filled to Min plus Extra.
type Buffer struct {
	Min, Extra float64
	// Minimal asks for one task for each device, whatever the sizes.
	Minimal bool
}

// fetchTime is the allowance for getting a task. No buffer is smaller.
const fetchTime = 180

// Low returns the level below which work is asked for.
func (b Buffer) Low() float64 { return within(b.Min, fetchTime, maxSeconds) }

// High returns the level to which a request fills a device.
func (b Buffer) High() float64 { return b.Low() + within(b.Extra, 0, maxSeconds) }

// refill is the level at which [Device] asks. Keeping it a tenth under the top
// saves a request for every task where the buffer has no extra part.
func (b Buffer) refill() float64 { return max(min(b.Low(), 0.9*b.High()), fetchTime) }

// lastCall is the level at which a project with no share is asked.
func (b Buffer) lastCall() float64 { return within(b.Min, 0, fetchTime) }

// Availability holds the fractions of the time that the host computes. Zero means always.
type Availability struct {
	CPU, GPU float64
	Online   float64 // computing and connected at once
}

func (a Availability) of(r wire.Resource) float64 {
	if r == wire.CPU {
		return fraction(a.CPU)
	}
	return fraction(a.GPU)
}

func fraction(f float64) float64 {
	if f > 0 {
		return within(f, 0.01, 1)
	}
	return 1
}

// Card is one GPU.
type Card struct {
	ID       string
	Name     string // only for wording reasons
	Resource wire.Resource
	Paused   bool
	FLOPS    float64 // at its peak; 0 is that of its class
	Memory   int64   // usable bytes; 0 if unknown
	Tasks    int     // that run on it at once; 0 leaves it to their usage
	Tuned    bool    // the agent measures how many are best; see [Share]
}

// Class is a description under which some cards of one vendor are reported.
type Class struct {
	// ID names the class in a [History], so it must stay the same between runs.
	ID       string
	Resource wire.Resource
	// Own are the cards of this kind, if any are. Counted are all that meet its
	// description, and so may run its tasks.
	Own, Counted CardSet
	PeakFLOPS    float64 // of one card
	// TwoAPIs is set when it offers both OpenCL and the vendor's own API.
	TwoAPIs bool
}

// API is the one programming interface that a description is cut down to. Empty is all.
type API string

// The APIs.
const (
	OpenCL API = "opencl"
	Native API = "native" // CUDA or CAL
)

// Version is what running a GPU version has shown.
type Version struct {
	App, PlanClass string
	// Works are the cards on which a task has succeeded, Failing those on which the
	// last one failed, and Barred those that it is kept off until BarredUntil.
	Works, Failing, Barred CardSet
	BarredUntil            float64
	// Finished counts its tasks that have succeeded, and Retries those that have failed since it was barred.
	Finished, Retries int
	// Speeds holds its FLOPS on each card. It is nil until a task has been timed.
	Speeds []float64
	// Shares and Gains, unless nil, have an entry for each card: how it is
	// shared, and the work that it then does, in tasks that have it alone.
	Shares []Share
	Gains  []float64
}

// Outruns reports whether v is known to do the same app's work clearly faster than another version on a card.
func (v *Version) Outruns(other *Version, card int) bool {
	const margin = 1.1 // the sizes of jobs vary
	return v.App == other.App && v.Speeds != nil && other.Speeds != nil && !v.Barred.Has(card) &&
		v.Speeds[card] > margin*other.Speeds[card]
}

// Project is an attached project.
type Project struct {
	URL   string
	Name  string  // only for wording reasons
	Share float64 // 0 is a backup, asked only for devices about to fall idle
	// RecentWork is in operations a second; see [RecentWork].
	RecentWork float64

	Suspended bool
	NoNewWork bool
	// NotBefore is the end of the wait that the server asked for.
	NotBefore float64
	// InFlight is set while a request is under way.
	InFlight bool
	// Refused lists the resources, and RefusedClasses the IDs of the classes,
	// that the volunteer wants no new work for.
	Refused        []wire.Resource
	RefusedClasses []string
	// Holds are the agent's own reasons for not asking.
	Holds []Hold

	Excluded      CardSet // for all apps
	MaxConcurrent int     // tasks running at once; 0 is no limit
	// Apps are those known from replies or from configuration.
	Apps     []App
	Versions []Version
	// Untimed lists the resources on which none of its tasks has finished yet,
	// so that its estimates may be far out.
	Untimed []wire.Resource
	// OwnApps is set when the volunteer supplies the applications, so that a
	// resource without a version can get no work.
	OwnApps bool
	// NonCPUIntensive marks a project of which one task runs at all times,
	// beside the others.
	NonCPUIntensive bool

	Uploading       int // tasks computed and not yet uploaded
	DownloadStalled bool

	History History
	Stock   StockState
}

// Hold keeps a resource, or one class of it, from being asked for.
type Hold struct {
	Resource wire.Resource
	Class    string // a [Class] ID; empty for all
	// Reason has the code [Failing] or [AskedAlready].
	Reason Reason
}

// refusal says why the volunteer or the agent wants no work for a class, if so.
func (p *Project) refusal(r wire.Resource, class string) Reason {
	if slices.Contains(p.Refused, r) || r != wire.CPU && slices.Contains(p.RefusedClasses, class) {
		return Reason{Code: Refused}
	}
	for _, h := range p.Holds {
		if h.Resource == r && (h.Class == "" || h.Class == class) {
			return h.Reason
		}
	}
	return Reason{}
}

// StockState is what only [Stock] looks at.
type StockState struct {
	FirstContact       bool
	MasterPagePending  bool
	DurationCorrection float64 // 0 when the project does not use one
}

// NextRequest returns the earliest time at which the project may be contacted.
func (p *Project) NextRequest() float64 { return max(p.NotBefore, p.History.RetryAt) }

// App is an application and the volunteer's settings for it.
type App struct {
	Name          string
	MaxConcurrent int
	PerCard       []int // unless nil, the most on each card, or 0
	Excluded      CardSet
	// Versions holds what a task of each known version occupies.
	Versions []Usage
}

func (a *App) runsOn(r wire.Resource) bool {
	return slices.ContainsFunc(a.Versions, func(u Usage) bool { return u.Resource == r })
}

func (p *Project) hasVersion(r wire.Resource) bool {
	return slices.ContainsFunc(p.Apps, func(a App) bool { return a.runsOn(r) })
}

func (p *Project) hasAppFor(one, other wire.Resource) bool {
	return slices.ContainsFunc(p.Apps, func(a App) bool { return a.runsOn(one) && a.runsOn(other) })
}

// version returns what is known of a version, which may be nothing.
func (p *Project) version(app, planClass string) *Version {
	for i := len(p.Versions) - 1; i >= 0; i-- {
		if v := &p.Versions[i]; v.App == app && v.PlanClass == planClass {
			return v
		}
	}
	return &unknownVersion
}

var unknownVersion Version

func (p *Project) allApps(yield func(int, *App) bool) {
	for i := range p.Apps {
		if !yield(i, &p.Apps[i]) {
			return
		}
	}
}

func (p *Project) hasVersions() bool {
	return slices.ContainsFunc(p.Apps, func(a App) bool { return len(a.Versions) > 0 })
}

// Usage is what a running task occupies.
type Usage struct {
	Resource   wire.Resource
	CPUs, GPUs float64
}

// UsageOf converts a reply's usage.
func UsageOf(u wire.Usage) Usage { return Usage{u.Resource(), u.CPUs, u.GPUs()} }

// instances is the number of devices used of the task's own resource.
func (u *Usage) instances() float64 {
	if u.GPUs > 0 {
		return u.GPUs
	}
	return u.CPUs
}

// Task is a task that is still to be computed.
type Task struct {
	Project        int // index into Snapshot.Projects
	App, PlanClass string
	Usage
	// Remaining is the running time left, and FLOPS the speed at which it was estimated.
	// Speeds, unless nil, holds its speed on each card, when that is shared as Shares says.
	Remaining, FLOPS   float64
	Speeds             []float64
	Shares             []Share
	Elapsed            float64
	Received, Deadline float64
	// Memory and VideoMemory are the bytes that it takes while it runs.
	Memory      float64
	VideoMemory int64
	// Cards are those that it may run on; exclusions need not be taken out.
	// Spare are those of them that it takes only when they would be idle, and On
	// those that it is running on.
	Cards, Spare, On CardSet

	Running      bool
	Suspended    bool // by the volunteer
	Stalled      bool // waiting for a download that has failed
	NeedsNetwork bool
}

// recentWorkHalfLife is BOINC's default.
const recentWorkHalfLife = 10 * 86400

// RecentWork advances a project's average of operations a second, by which
// shares are judged, over some seconds in which it did flop operations. Older
// work counts half after ten days.
func RecentWork(average, flop, seconds float64) float64 {
	const rate = math.Ln2 / recentWorkHalfLife
	if seconds <= 0 {
		return average + flop*rate
	}
	faded := -math.Expm1(-seconds * rate)
	return average*(1-faded) + flop/seconds*faded
}

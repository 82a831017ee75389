package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/version"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Call is one scheduler request.
type Call struct {
	Project *Project
	// Request lacks only the account key.
	Request    *wire.Request
	Schedulers []string
	// Stale means that the schedulers have failed so often that the master page may name others.
	Stale bool
	// Plan is why it asks what it does; its indexes are those of Snapshot, which holds no tasks.
	Plan     fetch.Request
	Snapshot fetch.Snapshot

	described  map[wire.Resource]described
	asked      []way
	reported   []*Task
	waitBefore float64
}

// described is the class that a request described for a vendor.
type described struct {
	class       string
	description *coproc.Description
	cards       fetch.CardSet // that it was asked for
}

// maxReports keeps a request, with up to 63 KB of stderr a task, within what servers accept.
const maxReports = 256

// staleFailures is how many requests in a row fail between readings of the master page.
const staleFailures = 3

// Call returns the call that is under way, or nil.
func (e *Engine) Call() *Call { return e.call }

// Begin turns a request of the last [Engine.Plan] into a call, which must be
// answered by Replied or Failed before the next. Store the changes before sending it.
func (e *Engine) Begin(plan *fetch.Request, now float64) *Call {
	p := e.projects[plan.Project]
	c := &Call{Project: p, Request: e.newRequest(p, now), Schedulers: p.Schedulers, Plan: *plan, Snapshot: e.basis(), waitBefore: p.NotBefore}
	c.Stale = p.History.Failures > 0 && p.History.Failures%staleFailures == 0
	c.described = make(map[wire.Resource]described, len(plan.Asks))
	for _, a := range plan.Asks {
		if a.Seconds > 0 {
			c.asked = append(c.asked, e.wayOf(a))
		}
		if a.Class == fetch.None {
			continue
		}
		class := e.classFor(p, &a)
		c.Request.Coprocs.Set(a.Resource, new(class.Block))
		c.described[a.Resource] = described{e.snapshot.Classes[a.Class].ID, &class.Description, a.Cards}
	}
	plan.Apply(c.Request)
	e.listTasks(c)

	p.Seqno++
	p.History = p.History.Sending(plan)
	// If the reply is lost, so is its delay, which is most likely the same as the last.
	p.NotBefore = max(p.NotBefore, now+p.Delay)
	e.saveProject(p)
	e.call = c
	return c
}

func (e *Engine) wayOf(a fetch.Ask) way {
	if a.Class == fetch.None {
		return way{resource: a.Resource}
	}
	return way{a.Resource, e.snapshot.Classes[a.Class].ID}
}

// CoprocsFor describes the GPUs to a task's application: for its own vendor, the class of its card.
func (e *Engine) CoprocsFor(t *Task) (blocks wire.Coprocs) {
	for i, class := range e.snapshot.Classes {
		if blocks.Of(class.Resource) == nil || t.run != nil && class.Own&t.run.on != 0 {
			blocks.Set(class.Resource, &e.classes[i].Block)
		}
	}
	return blocks
}

var clientVersion = fmt.Sprintf("%d.%d.%d", version.ProtocolMajor, version.ProtocolMinor, version.ProtocolRelease)

// HostInfo describes the machine under our own identity.
func (e *Engine) HostInfo(now float64) wire.HostInfo {
	info := coproc.HostInfo(e.shownHost())
	info.CPID, info.DomainName, info.CPUs = e.settings.CPID, e.shownName(), e.hostCPUs()
	info.DiskTotal, info.DiskFree = e.conditions.DiskTotal, e.conditions.DiskFree
	_, info.TimezoneSeconds = e.localTime(now).Zone()
	return info
}

// Preferences returns those in force, as servers and applications are told them.
func (e *Engine) Preferences() *wire.Preferences {
	prefs := &e.cfg.Prefs
	return &wire.Preferences{
		SourceProject: prefs.SourceProject, ModifiedAt: prefs.ModTime,
		BufferMinDays: prefs.WorkBufMinDays, BufferExtraDays: prefs.WorkBufAdditionalDays, MaxCPUsPercent: cmp.Or(prefs.MaxCPUsPct, 100),
		DiskMaxUsedGB: prefs.DiskMaxUsedGB, DiskMaxUsedPct: prefs.DiskMaxUsedPct, DiskMinFreeGB: prefs.DiskMinFreeGB,
		RAMMaxBusyPercent: prefs.RAMMaxUsedBusyPct, RAMMaxIdlePercent: prefs.RAMMaxUsedIdlePct,
	}
}

func (e *Engine) newRequest(p *Project, now float64) *wire.Request {
	system := &e.host.System
	r := &wire.Request{
		HostID: p.HostID, Seqno: p.Seqno, CodeSignKey: p.CodeSignKey,
		ClientMajor: version.ProtocolMajor, ClientMinor: version.ProtocolMinor, ClientRelease: version.ProtocolRelease,
		DurationCorrectionFactor: 1,
		// Without this, a server may take us for the stock client on the same machine.
		AllowMultipleClients: true,
		KnowsPlanClasses:     true, DontUseDocker: true,
		Platform: system.Platform, ClientBrand: e.cfg.rules().Brand(),
		// The account's own preferences are never sent back, since the server would store them.
		Preferences: e.Preferences(),
		TimeStats:   e.TimeStats(now),
		Host:        e.HostInfo(now),
		DiskUsage:   e.shownDiskUsage(),
		Trickles:    slices.Clone(p.Trickles),
		Keywords:    e.keywords(),
		CPID:        e.crossProjectID(p),
		// Asking for 0 seconds does not stop an app that needs no CPU.
		DontSendWork: p.Paused || p.refusesWork(),
	}
	r.ShareFraction, r.RunnableShareFraction, r.PotentialShareFraction = e.shareFractions(p, now)
	if len(p.setup.OwnVersions) > 0 {
		r.Platform = wire.AnonymousPlatform
	} else if !e.cfg.Client.NoAltPlatform {
		for _, name := range slices.Concat(system.AltPlatforms, e.cfg.Client.AltPlatforms) {
			r.AltPlatforms = append(r.AltPlatforms, wire.Platform{Name: name})
		}
	}
	for _, f := range p.files {
		if f.Sticky {
			listed := wire.StickyFile{Name: f.Name, Size: f.Size}
			if f.here() {
				listed.Status = 1
			}
			r.StickyFiles = append(r.StickyFiles, listed)
		}
	}
	slices.SortFunc(r.StickyFiles, func(a, b wire.StickyFile) int { return cmp.Compare(a.Name, b.Name) })
	if p.WantsWorkload {
		r.Workload = e.workload(p, now)
	}
	return r
}

// crossProjectID returns the oldest id of the accounts that have the same email address as p's.
func (e *Engine) crossProjectID(p *Project) string {
	oldest := &p.Account
	for _, o := range e.projects {
		if a := &o.Account; a.EmailHash != "" && a.EmailHash == oldest.EmailHash && a.CPIDTime < oldest.CPIDTime {
			oldest = a
		}
	}
	return oldest.CPID
}

// workload lists what is still to be computed, on p's clock. The names of other projects' tasks are none of its business.
func (e *Engine) workload(p *Project, now float64) *wire.Workload {
	w := new(wire.Workload)
	for _, t := range e.tasks {
		if t.lane == nil {
			continue
		}
		u := t.lane.usage()
		listed := wire.TaskInProgress{Name: t.Name, Deadline: math.Round(t.Deadline - p.Skew), Remaining: math.Ceil(t.Remaining(now)), CPUs: u.CPUs}
		if t.project != p {
			listed.Name = fmt.Sprint("other_", t.Serial)
		}
		switch u.Resource {
		case wire.NVIDIA:
			listed.NVIDIA = u.GPUs
		case wire.AMD:
			listed.AMD = u.GPUs
		case wire.Intel:
			listed.Intel = u.GPUs
		default:
		}
		w.Tasks = append(w.Tasks, listed)
	}
	return w
}

// shareFractions returns p's part of the resource shares: of all projects, of those with
// a task that can run, and of those that have or could get one. p itself counts in each.
func (e *Engine) shareFractions(p *Project, now float64) (ofAll, ofRunnable, ofPotential float64) {
	part := func(counts func(*Project) bool) float64 {
		total := 0.0
		for _, o := range e.projects {
			if o == p || counts(o) {
				total += o.share
			}
		}
		if total == 0 {
			return 1
		}
		return p.share / total
	}
	runnable := func(o *Project) bool { return !o.Paused && o.holds(state.Ready) }
	return part(func(*Project) bool { return true }), part(runnable), part(func(o *Project) bool {
		return runnable(o) || !o.Paused && (o.holds(state.Received) || !o.refusesWork() && o.NextRequest() <= now)
	})
}

// listTasks names every task held, in a report or in the list, or the server would take it for lost.
func (e *Engine) listTasks(c *Call) {
	p, r := c.Project, c.Request
	r.AppVersions = slices.Clone(p.setup.OwnVersions)
	if r.AppVersions == nil {
		for _, v := range p.Versions {
			r.AppVersions = append(r.AppVersions, wire.AppVersion{VersionID: v.ID, Usage: wireUsage(v.Usage, v.FLOPS)})
		}
	}
	index := make(map[wire.VersionID]*int, len(r.AppVersions))
	for i := range r.AppVersions {
		index[r.AppVersions[i].VersionID] = &i
	}
	r.Held = &wire.HeldTasks{Tasks: make([]wire.HeldTask, 0, len(p.tasks))}
	for _, t := range e.tasks {
		switch {
		case t.project != p:
		case t.reportable() && len(c.reported) < min(setOr(e.cfg.Client.MaxTasksReported, maxReports), maxReports):
			c.reported, r.Reports = append(c.reported, t), append(r.Reports, t.report())
		default:
			r.Held.Tasks = append(r.Held.Tasks, wire.HeldTask{Name: t.Name, Version: index[t.Version], PlanClass: t.Version.PlanClass})
		}
	}
}

func wireUsage(u fetch.Usage, flops float64) wire.Usage {
	usage := wire.Usage{CPUs: u.CPUs, FLOPS: flops}
	if u.GPUs > 0 {
		usage.Coproc = &wire.CoprocUse{Type: u.Resource.Type(), Count: u.GPUs}
	}
	return usage
}

func (t *Task) report() wire.Report {
	end, v := t.End, t.Version
	return wire.Report{
		Name: t.Name, State: end.State, ExitStatus: end.ExitStatus,
		CPUSeconds: end.CPUSeconds, ElapsedSeconds: t.Elapsed, PeakMemory: end.PeakMemory, PeakDisk: end.PeakDisk,
		Platform: v.Platform, VersionNum: v.VersionNum, AppVersionNum: v.VersionNum, PlanClass: v.PlanClass,
		Stderr: wire.StderrOut(clientVersion, end.Message, end.Stderr),
		Files:  end.Outputs,
	}
}

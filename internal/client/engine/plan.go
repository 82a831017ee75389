package engine

import (
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Plan returns what would be asked for now, and the snapshot that the decision
// refers to, which is valid until the next call of any method. With p nil it
// plans for all projects, and the occasion does not count.
func (e *Engine) Plan(p *Project, why fetch.Occasion, now float64) (*fetch.Snapshot, fetch.Decision) {
	s := e.fillSnapshot(now)
	if p == nil {
		return s, e.cfg.Policy.Plan(s)
	}
	return s, e.cfg.Policy.PlanFor(s, slices.Index(e.projects, p), why)
}

// planSoon follows a change that may call for work. Planning looks at every
// task, so with long queues it waits for several changes.
func (e *Engine) planSoon(now float64) {
	e.planAt = min(e.planAt, max(now, e.planKeepsUntil))
}

// shelfLife returns how long a decision is good for while tasks merely finish:
// a small part of the shortest queue. A lane that runs out plans at once anyway.
func (e *Engine) shelfLife(d *fetch.Decision) float64 {
	if e.cfg.UntilIdle {
		return 0
	}
	low := e.buffer().Low()
	shortest := low
	for i := range d.Asks {
		if busy := d.Asks[i].Reason.Busy; busy > 0 {
			shortest = min(shortest, busy)
		}
	}
	return max(shortest/8, min(low/20, reviewPeriod))
}

func (e *Engine) buffer() fetch.Buffer {
	prefs := &e.cfg.Prefs
	return fetch.Buffer{Min: prefs.WorkBufMinDays * day, Extra: prefs.WorkBufAdditionalDays * day, Minimal: e.cfg.Client.FetchMinimalWork}
}

func (e *Engine) fillSnapshot(now float64) *fetch.Snapshot {
	s := &e.snapshot
	s.Now, s.Buffer, s.Wary, s.Eager = now, e.buffer(), true, e.cfg.UntilIdle
	s.Availability = fetch.Availability{CPU: e.availability(), GPU: e.gpuAvailability()}
	s.CPUs, s.Memory, s.CPUFLOPS = e.room.CPUs, e.room.Memory, e.host.Benchmark.FLOPS
	s.CPUPaused = !e.Limits(now).Computing.Allows()
	for i := range s.Cards {
		s.Cards[i].Paused = s.CPUPaused || e.cards[i].Paused
	}

	s.Projects, s.Tasks = s.Projects[:0], s.Tasks[:0]
	for i, p := range e.projects {
		p.index = i
		s.Projects = append(s.Projects, e.describe(p, now))
	}
	for _, t := range e.tasks {
		if t.lane == nil || t.End != nil {
			continue
		}
		task := fetch.Task{
			Project: t.project.index, App: t.Version.App, PlanClass: t.Version.PlanClass, Usage: t.lane.usage(),
			Cards: t.lane.Cards, Spare: t.lane.Spare, Speeds: t.lane.speeds, Shares: t.lane.Shares, Elapsed: t.ElapsedAt(now),
			Remaining: t.Remaining(now), FLOPS: t.flops(), Received: t.ReceivedAt, Deadline: t.Deadline,
			Memory: t.Memory, VideoMemory: t.GPURAM,
			Suspended: t.Paused, Stalled: t.stalled(now),
		}
		if t.Running() {
			task.Running, task.On = true, t.run.on
		}
		s.Tasks = append(s.Tasks, task)
	}
	return s
}

func (e *Engine) describe(p *Project, now float64) fetch.Project {
	p.accrue(now)
	d := fetch.Project{
		URL: p.URL, Name: p.Name, Share: p.share, RecentWork: p.RecentWork,
		Suspended: p.Paused, NoNewWork: p.refusesWork(),
		NotBefore: p.NotBefore, InFlight: e.call != nil && e.call.Project == p,
		Refused:  slices.Concat(p.NoWorkFor, p.forbidden),
		Excluded: e.excluded(p, ""), MaxConcurrent: p.setup.Apps.ProjectMaxConcurrent,
		Apps: e.apps(p), Versions: p.verdicts, Untimed: p.untimed, OwnApps: len(p.setup.OwnVersions) > 0, NonCPUIntensive: p.NonCPUIntensive,
		Uploading: p.uploading, DownloadStalled: p.downloadsStalled(now),
		History: p.History,
		Stock:   fetch.StockState{FirstContact: p.HostID == 0},
	}
	for _, c := range p.Closures {
		if c.Ban.Until > now {
			d.Holds = append(d.Holds, fetch.Hold{Resource: c.Resource, Class: c.Class, Reason: fetch.Reason{Code: fetch.Failing, Until: c.Ban.Until}})
		}
	}
	for _, w := range p.passed {
		d.Holds = append(d.Holds, fetch.Hold{Resource: w.resource, Class: w.class, Reason: fetch.Reason{Code: fetch.AskedAlready}})
	}
	return d
}

// apps lists the applications that are known from replies or from the volunteer's own.
func (e *Engine) apps(p *Project) (apps []fetch.App) {
	add := func(id wire.VersionID, usage fetch.Usage) {
		i := slices.IndexFunc(apps, func(a fetch.App) bool { return a.Name == id.App })
		if i < 0 {
			i = len(apps)
			apps = append(apps, fetch.App{Name: id.App, MaxConcurrent: p.setup.Apps.App(id.App).MaxConcurrent, PerCard: e.perCard(p, id.App), Excluded: e.excluded(p, id.App)})
		}
		usage, _ = e.configured(p, id, usage, 0)
		apps[i].Versions = append(apps[i].Versions, usage)
	}
	for _, v := range p.setup.OwnVersions {
		add(v.VersionID, fetch.UsageOf(v.Usage))
	}
	for _, v := range p.Versions {
		if len(p.setup.OwnVersions) == 0 {
			add(v.ID, v.Usage)
		}
	}
	if len(apps) == 0 {
		// Before any task has come, the apps that the volunteer has limited are the ones to expect.
		for _, a := range p.setup.Apps.Apps {
			apps = append(apps, fetch.App{Name: a.Name, MaxConcurrent: a.MaxConcurrent, Excluded: e.excluded(p, a.Name)})
		}
	}
	return apps
}

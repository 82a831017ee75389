package engine

import (
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/place"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Project is an attached project: its record, and what follows from it.
type Project struct {
	state.Project

	index     int // in the last snapshot
	share     float64
	forbidden []wire.Resource // by the account's preferences
	verdicts  []fetch.Version // beside Versions
	untimed   []wire.Resource
	setup     Setup
	placed    place.Project
	appLimits map[string]*place.Limit
	tasks     map[string]*Task
	files     map[string]*File
	// fileUsers counts the tasks, versions and lists that name a file, which may have no record yet.
	fileUsers map[string]int
	unwanted  []*File
	expiry    float64 // of the next sticky file, or sooner

	downloads, uploads transferQueue
	uploading          int
	reportAt           float64
	wasStalled         bool // its downloads, at the last review
	abandoned          bool
	discarding         bool
	// Until these, new work would only wait: for a file, and for the host.
	stalledUntil, heldUntil float64
	askedTheTime            bool
	askedAt                 float64

	haste     float64 // see [Engine.haste]
	running   int
	peakFLOPS float64 // of the devices that its running tasks use

	// passed holds the ways that are not to be asked again for now.
	passed []way
}

// way is a way of asking: for the CPU, or for one class of cards.
type way struct {
	resource wire.Resource
	class    string
}

func newProject(record state.Project, now float64) *Project {
	p := &Project{Project: record, tasks: map[string]*Task{}, files: map[string]*File{}, fileUsers: map[string]int{}, reportAt: never, haste: 1}
	// A clock that was wrong must not leave a wait of years.
	for _, at := range []*float64{&p.NotBefore, &p.History.RetryAt, &p.Downloads.At, &p.Uploads.At} {
		*at = min(*at, now+wire.MaxDelaySeconds)
	}
	for _, v := range p.Versions {
		p.useFiles(v.Files...)
	}
	for _, ref := range slices.Concat(p.ProjectFiles, p.UserFiles) {
		p.useFiles(ref.Name)
	}
	p.readPreferences()
	p.findUntimed()
	return p
}

const (
	defaultShare = 100
	maxShare     = 1e9
)

func (p *Project) readPreferences() {
	p.share, p.forbidden = defaultShare, nil
	// Preferences that cannot be read count as none.
	prefs, _ := appconfig.ReadProjectPreferences(p.Account.ProjectPreferences, p.Account.Venue)
	if s := prefs.ResourceShare; s != nil {
		p.share = min(max(*s, 0), maxShare)
	}
	for _, name := range prefs.Forbidden {
		r, _ := wire.ResourceOfType(name)
		p.forbidden = append(p.forbidden, r)
	}
	p.obeyManager()
}

// Share returns the project's resource share.
func (p *Project) Share() float64 { return p.share }

// Forbidden returns the resources that the account's preferences keep the project off.
func (p *Project) Forbidden() []wire.Resource { return p.forbidden }

// Anonymous reports whether the volunteer supplies the project's applications.
func (p *Project) Anonymous() bool { return len(p.setup.OwnVersions) > 0 }

// NextRequest returns the earliest time at which the project may be contacted.
func (p *Project) NextRequest() float64 { return max(p.NotBefore, p.History.RetryAt) }

// Task returns a held task, or nil.
func (p *Project) Task(name string) *Task { return p.tasks[name] }

// Held returns the number of tasks held.
func (p *Project) Held() int { return len(p.tasks) }

// HasReports reports whether tasks or messages wait to be reported.
func (p *Project) HasReports() bool { return p.reportAt != never }

// Uploading returns the number of results that wait to be uploaded.
func (p *Project) Uploading() int { return p.uploading }

func (p *Project) refusesWork() bool {
	return p.NoNewWork || p.Detaching || p.DetachWhenDone || p.Ended || p.setup.InDoubt
}

// holds reports whether a task that is not paused is at a stage.
func (p *Project) holds(stage state.Stage) bool {
	for _, t := range p.tasks {
		if t.Stage == stage && !t.Paused {
			return true
		}
	}
	return false
}

func (p *Project) version(id wire.VersionID) *state.Version {
	if i := slices.IndexFunc(p.Versions, func(v state.Version) bool { return v.ID == id }); i >= 0 {
		return &p.Versions[i]
	}
	return nil
}

// accrue brings RecentWork up to now. Call it before peakFLOPS changes.
func (p *Project) accrue(now float64) {
	if seconds := now - p.RecentAt; seconds > 0 && p.RecentAt > 0 {
		p.RecentWork = fetch.RecentWork(p.RecentWork, p.peakFLOPS*seconds*p.haste, seconds*p.haste)
	}
	p.RecentAt = now
}

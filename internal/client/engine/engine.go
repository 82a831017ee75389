// Package engine is fetchagent's mind: events go in, and actions come out. It
// does no input or output and reads no clock, so that the agent and the
// simulator run the same code.
//
// A driver reports what happened through the event methods, calls
// [Engine.Step], stores [Engine.Changes], and only then carries the actions
// out. Times are seconds on a [state.Clock]. An Engine is not safe for concurrent use.
package engine

import (
	"math"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/limits"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

var never = math.Inf(1)

// Config is what the volunteer has chosen.
type Config struct {
	Policy fetch.Policy
	Rules  Rules // fetchagent's own if nil
	Report coproc.Options
	Prefs  appconfig.Preferences
	Client appconfig.ClientConfig
	Setups map[string]Setup // by project URL
	// UntilIdle reports each result at once, waits only for request delays, and
	// takes an empty reply to mean that there is no work.
	UntilIdle bool

	// Zone is that of the preferences' hours; UTC if nil.
	Zone *time.Location
	// Random is uniform from 0 to 1.
	Random func() float64
	// Check says why a task cannot be run here, if so. It may be nil.
	Check func(*wire.Task) error
}

// Setup is the volunteer's own configuration of one project.
type Setup struct {
	Apps appconfig.AppConfig
	// OwnVersions, if any, replace the project's applications.
	OwnVersions []wire.AppVersion
	// InDoubt is set when it is not known which those are, so that no work can be asked for.
	InDoubt bool
}

// Conditions are facts about the machine that change.
type Conditions struct {
	// Sizes are bytes. DiskUsed is ours.
	DiskTotal, DiskFree, DiskUsed int64
}

// Engine decides what to ask for, what to run where, and what to report.
type Engine struct {
	cfg        Config
	host       probe.Host
	conditions Conditions
	settings   state.Host
	projects   []*Project
	tasks      []*Task // in order of arrival
	serial     uint64

	layout
	running     []*Task
	postponed   []*Task
	tenancies   map[string]*tenancy // by card ID
	readings    limits.Readings
	videoMemory VideoMemory
	limits      limits.Limits // in force
	call        *Call         // one at a time, so that no need is filled twice
	moves       []*Move
	skew        float64 // how far the engine's clock is ahead of the wall clock

	// replace is set when placement could come out differently.
	replace                bool
	reviewAt               float64
	planAt, planKeepsUntil float64
	snapshot               fetch.Snapshot
	// delayed is set when the last plan asked for nothing only because of a wait.
	delayed  bool
	lastPlan LastPlan

	actions []Action
	changes state.Changes
	commits int
}

// New returns an engine that goes on from a stored state, which it takes over.
func New(s *state.State, host probe.Host, cfg Config, now float64) *Engine {
	e := &Engine{cfg: cfg, host: host, settings: s.Host, skew: s.Clock.Skew, changes: s.Repairs, tenancies: map[string]*tenancy{}}
	for i := range s.Projects {
		e.projects = append(e.projects, newProject(s.Projects[i], now))
		e.shortenBackoff(e.projects[i], now)
	}
	for i := range s.Files {
		if p := e.Project(s.Files[i].Project); p != nil {
			p.addFile(s.Files[i])
		}
	}
	e.tasks = make([]*Task, 0, len(s.Tasks))
	for i := range s.Tasks {
		if p := e.Project(s.Tasks[i].Project); p != nil {
			t := &Task{Task: &s.Tasks[i]}
			if e.hold(p, t, now); t.Stage == state.Ready && t.lacks() != nil {
				t.Stage = state.Received
			}
		}
		e.serial = max(e.serial, s.Tasks[i].Serial)
	}
	for _, serial := range s.Repairs.RemovedTasks {
		e.serial = max(e.serial, serial)
	}
	if s.Clock.At > 0 {
		e.doubt(max(now-s.Clock.At, 0))
	}
	e.closeStints(s.Clock)
	e.followCards(host)
	e.arrange(now)
	e.resumeFiles(now)
	if len(s.Damage) > 0 {
		e.saveAll()
	}
	return e
}

// saveAll stores what may have been made again after damage.
func (e *Engine) saveAll() {
	e.changes.Host = &e.settings
	for _, p := range e.projects {
		e.saveProject(p)
		for _, f := range p.files {
			e.saveFile(f)
		}
	}
}

// Configure replaces the configuration.
func (e *Engine) Configure(cfg Config, now float64) {
	e.cfg = cfg
	e.arrange(now)
}

// SetHost takes a new probe. Tasks wait for a card that has gone.
func (e *Engine) SetHost(host probe.Host, now float64) {
	e.host = host
	e.followCards(host)
	e.arrange(now)
}

// SetConditions takes new readings of the disk.
func (e *Engine) SetConditions(c Conditions) { e.conditions = c }

// Kind is a kind of action.
type Kind int

// The actions, and the events that answer them.
const (
	Contact   Kind = iota // make Call; then Replied or Failed
	Download              // fetch Move's file; then Transferred
	Upload                // send Move's file; then Transferred
	Cancel                // end Move, which is still answered
	Delivered             // tell Task that the upload of Files, which it offered, ended with Status
	Start                 // run Task on its cards, or resume it; then Exited
	Suspend               // keep Task in memory, without running it
	Quit                  // have Task checkpoint and exit
	Abort                 // end Task's process for good
	Release               // Task needs its slot no longer
	Discard               // delete Project's Files; then Discarded
	Forget                // Project is detached: delete its slots and Files
)

// Action is something for the driver to do.
type Action struct {
	Kind    Kind
	Project *Project
	Task    *Task
	Call    *Call
	Move    *Move
	Files   []string
	Status  int
}

func (e *Engine) emit(kind Kind, t *Task) {
	e.actions = append(e.actions, Action{Kind: kind, Project: t.project, Task: t})
}

// Step returns what to do now, and when to call again if nothing happens first.
// The slice is valid until the next call of any method.
func (e *Engine) Step(now float64) (actions []Action, wake float64) {
	e.finishDetaches()
	if now >= e.reviewAt {
		e.review(now)
	}
	wake = e.reviveTasks(now)
	e.expireVideoMemory(now)
	if e.retune(now); e.replace {
		e.replace = false
		e.place(now)
	}
	wake = min(wake, e.noteCompany(now), e.expireVideoMemory(now))
	if e.MayUseNetwork() {
		wake = min(wake, e.startTransfers(now), e.startCall(now))
	}
	return e.Pending(), min(wake, e.reviewAt)
}

// Pending returns the actions that events have called for, and starts nothing
// new. It is for a driver that runs no tasks, or is shutting down.
func (e *Engine) Pending() []Action {
	e.finishDetaches()
	for _, p := range e.projects {
		e.discardUnwanted(p)
	}
	actions := e.actions
	e.actions = e.actions[:0]
	return actions
}

// Changes returns what must be stored. It accumulates until [Engine.Stored].
func (e *Engine) Changes() *state.Changes { return &e.changes }

// Stored notes that the changes are on the disk.
func (e *Engine) Stored() { e.changes, e.commits = state.Changes{}, e.commits+1 }

func (e *Engine) saveProject(p *Project) {
	if !slices.Contains(e.changes.Projects, &p.Project) {
		e.changes.Projects = append(e.changes.Projects, &p.Project)
	}
}

// saveTask may list a task twice, which is harmless.
func (e *Engine) saveTask(t *Task) {
	if n := len(e.changes.Tasks); n == 0 || e.changes.Tasks[n-1] != t.Task {
		e.changes.Tasks = append(e.changes.Tasks, t.Task)
	}
}

// Host returns the host as last probed.
func (e *Engine) Host() probe.Host { return e.host }

// Cards returns the cards that are in use, or would be but for a pause.
func (e *Engine) Cards() []*probe.Device { return e.Devices(1<<len(e.cards) - 1) }

// ClassCards returns the cards that a class is asked for.
func (e *Engine) ClassCards(class string) []*probe.Device { return e.Devices(e.classCards(class)) }

// Settings returns the settings of the machine and its cards.
func (e *Engine) Settings() state.Host { return e.settings }

// Projects returns the attached projects, to read only.
func (e *Engine) Projects() []*Project { return e.projects }

// Tasks returns the tasks held, in order of arrival, to read only.
func (e *Engine) Tasks() []*Task { return e.tasks }

// Running returns the tasks that occupy their devices, to read only.
func (e *Engine) Running() []*Task { return e.running }

// CPUs returns how many the preferences let tasks use.
func (e *Engine) CPUs() int { return e.room.CPUs }

// Project returns the project with a master URL, or nil.
func (e *Engine) Project(url string) *Project {
	if i := slices.IndexFunc(e.projects, func(p *Project) bool { return p.URL == url }); i >= 0 {
		return e.projects[i]
	}
	return nil
}

// Package api is all that a front end knows of the agent: a snapshot, numbered
// events, and orders. Instants are Unix seconds and durations seconds, unless
// their type says otherwise. Text from servers comes as sent, control codes and all.
package api

import (
	"context"
	"time"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Agent is the agent itself, or a [Client] of its socket. Orders name a project
// by URL or name, and a card by PCI address or a part of its name. A vendor stands for all its cards.
//
// A new order is a method here, and a line each in [Client] and [routes].
type Agent interface {
	Snapshot(context.Context) (*Snapshot, error)
	// SnapshotIn may write over the tasks of an earlier one, so that looking each second makes little garbage.
	SnapshotIn(ctx context.Context, room []Task) (*Snapshot, error)
	// Events returns those that are still kept and have a number above after.
	Events(ctx context.Context, after uint64) ([]Event, error)
	History(context.Context, History) (Past, error)
	Examine(context.Context, Examine) (Examined, error)

	Machine(context.Context) (Machine, error)
	Disk(context.Context) (Disk, error)
	// Reported returns the tasks that were reported in the last hour of this run, the oldest first.
	Reported(context.Context) ([]Reported, error)

	// SiteConfig returns what a project or an account manager says of itself, as markup.
	SiteConfig(ctx context.Context, url string) (string, error)
	FindAccount(context.Context, FindAccount) (FoundAccount, error)
	DetachWhenDone(context.Context, DetachWhenDone) (Changed, error)

	// ReadConfig returns a file as its author meant it, or "" if there is none.
	ReadConfig(context.Context, ConfigFile) (string, error)
	WriteConfig(context.Context, WriteConfig) error
	// Reread puts the configuration files in force. One with a fault, which is the error, keeps its old settings.
	Reread(context.Context) error
	Reprobe(context.Context, Probe) error
	// Quit ends the run as a signal does, and returns at once.
	Quit(context.Context) error

	Attach(context.Context, Attach) (Attached, error)
	Detach(context.Context, Detach) (Detached, error)
	Reset(context.Context, Reset) (WasReset, error)
	// Fetch may return a result along with an error, as when one project of several fails.
	Fetch(context.Context, Fetch) (*Fetched, error)

	// JoinManager and SyncManager return once the reply is obeyed. Projects stay attached after LeaveManager.
	JoinManager(context.Context, JoinManager) (Synced, error)
	SyncManager(context.Context) (Synced, error)
	LeaveManager(context.Context) (Synced, error)

	Pause(context.Context, Pause) (Changed, error)
	SetMode(context.Context, SetMode) (Changed, error)
	Share(context.Context, Share) (Changed, error)
	Work(context.Context, Work) (Changed, error)
	Abort(context.Context, Abort) (Changed, error)
	Transfer(context.Context, TransferOrder) (Changed, error)
	Confine(context.Context, Confine) (Confined, error)
}

// History asks for past runs. A field that is empty leaves none out.
type History struct {
	Card string
	Last int
	// Since leaves out all but one of the runs that ended before it.
	Since float64
}

// Past holds runs, the oldest first, and the host that their cards are found in.
type Past struct {
	Host probe.Host
	Runs []Run
}

// Run is one stretch of a task on its devices.
type Run struct {
	Project, Task string
	Version       wire.VersionID
	Cards         []string
	CPUs          float64
	Start, End    float64
	Outcome       Outcome
	ExitStatus    int
	Message       string
}

// Outcome is how a run ended: finished, failed, aborted, stopped or postponed.
type Outcome string

// RunFailed is the outcome that counts against a device.
const RunFailed Outcome = "failed"

// Attach joins a project, by Key or else by Email and Password. It asks the
// scheduler nothing, so the key is first tried by the next request.
type Attach struct {
	URL string // as schedclient.MasterURL spells it
	// These are plain strings because they cross the socket.
	Key, Email, Password string
	// Trust adds hosts in other domains to which the project may move or redirect.
	// With it, a project that is attached needs no key.
	Trust []string
}

// Attached is the result of [Attach].
type Attached struct {
	URL        string   `json:"url"`
	Schedulers []string `json:"schedulers"`
	// Again is set when the project was attached already.
	Again   bool `json:"already_attached"`
	KeptKey bool `json:"kept_key"`
	Running bool `json:"running"`
	// Manager is set, along with an error, when the URL is for [JoinManager].
	Manager bool `json:"is_account_manager,omitempty"`
}

// Detach gives a project's tasks back and forgets it.
type Detach struct {
	Project string
	// Abandon forgets the project without telling it.
	Abandon bool
	// Careful changes nothing if work would be lost, and tells of that in AtStake.
	Careful bool
	// Wait is how long the project's delay is waited out.
	Wait time.Duration
}

// Detached is the result of [Detach].
type Detached struct {
	URL       string `json:"url"`
	Tasks     int    `json:"tasks"`
	Abandoned bool   `json:"abandoned"`
	// Pending is set when a running agent has yet to finish it.
	Pending bool `json:"pending"`
	// Kept names what the project did not send, and so is still in its Folder.
	Kept     []string `json:"kept"`
	Folder   string   `json:"folder"`
	*AtStake `json:"at_stake,omitempty"`
}

// AtStake is the work for which a careful order was held back.
type AtStake struct {
	Project string
	Tasks   int
}

// HeldBack returns s, which is nil in a result of an order that was carried out.
func (s *AtStake) HeldBack() *AtStake { return s }

// Reset gives a project's unfinished tasks back, and forgets its files, its code-signing key and all failures.
type Reset struct {
	Project string
	// Careful is as in [Detach].
	Careful bool
}

// WasReset is the result of [Reset].
type WasReset struct {
	URL      string `json:"url"`
	Tasks    int    `json:"tasks"`
	*AtStake `json:"at_stake,omitempty"`
}

// Pause pauses or resumes cards, tasks, projects or, with none, all computing. One wrong name
// leaves all as they were. With tasks, Projects says only whose they are, and may be left out.
type Pause struct {
	Cards, Projects, Tasks []string
	Paused                 bool
}

// SetMode sets an activity's mode for some time or, if For is 0, for good.
type SetMode struct {
	Activity Activity
	Mode     Mode
	For      time.Duration
}

// Activity is something that has a mode.
type Activity string

// The activities. GPUs work only while computing goes on.
const (
	Computing Activity = "computing"
	GPUs      Activity = "gpus"
	Network   Activity = "network"
)

// Mode says when an activity may go on.
type Mode string

// The modes.
const (
	Always  Mode = "always" // whatever the preferences
	Auto    Mode = "auto"   // as the preferences allow
	Never   Mode = "never"
	Restore Mode = "restore" // only in an order: back to the lasting mode
)

// Share sets how many tasks run on a card at once; 0 leaves it to each project, or with Auto to measurement.
// With an App, whose Project may be left out, Tasks is the most of that app, and 0 no limit.
type Share struct {
	Card         string
	Tasks        int
	Auto         bool
	Project, App string
}

// Work allows or refuses new work from one project or all, for one resource or all.
type Work struct {
	Project  string
	Resource wire.Resource
	Allowed  bool
}

// Abort gives a task back. Project may be left out unless several have such a task.
type Abort struct{ Task, Project string }

// TransferOrder has a file tried again at once or, with Abort, given up along with the tasks that wait for it.
// A retry without a File is of every file. Project may be left out unless several have the file.
type TransferOrder struct {
	Project, File string
	Abort         bool
}

// Changed is the result of an order that changes a setting.
type Changed struct {
	// Cards and Projects are what the order's names were taken for.
	Cards    []*probe.Device
	Projects []string // URLs
	App      string
	// The rest is what is paused now.
	Modes          map[Activity]Switch
	PausedProjects []string
	PausedCards    []*probe.Device
	// Held says which preference keeps all tasks waiting, and until when, if one does.
	Held string
}

package stock

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// State is a client_state.xml, or the same from the GUI RPC. Instants are Unix seconds.
type State struct {
	Major, Minor, Release int
	Platform              string
	Venue                 string
	Host                  wire.HostInfo
	// Coprocs has one record a vendor: the best card, times the number in use.
	Coprocs          wire.Coprocs
	Time             TimeStats
	RunMode, GPUMode Mode
	NetworkMode      Mode
	Projects         []*Project

	hostMarkup string // the elements that describe the host
}

// Version returns the client's version, such as "7.20.5".
func (s *State) Version() string { return fmt.Sprintf("%d.%d.%d", s.Major, s.Minor, s.Release) }

// Project returns the project with a master URL, or nil.
func (s *State) Project(url string) *Project {
	if i := slices.IndexFunc(s.Projects, func(p *Project) bool { return appconfig.SameProject(p.URL, url) }); i >= 0 {
		return s.Projects[i]
	}
	return nil
}

// Title is the project's name or, until it has one, its URL.
func (p *Project) Title() string { return cmp.Or(p.Name, p.URL) }

// TimeStats holds the fractions of the time that the host computes.
type TimeStats struct {
	wire.TimeStats
	OnlineFraction float64 `boinc:"cpu_and_network_available_frac"`
	LastUpdate     float64 `boinc:"last_update"`
}

// Mode is an item of the Manager's Activity menu.
type Mode int

// The modes.
const (
	Always Mode = 1 + iota
	ByPreferences
	Never
)

// Project is an attached project with all that belongs to it. It never holds the account key.
type Project struct {
	URL    string `boinc:"master_url"`
	Name   string `boinc:"project_name"`
	Venue  string `boinc:"host_venue"`
	HostID int64  `boinc:"hostid"`

	// Share is the one in force after [Read], and the state's record of it after [ParseState].
	Share float64 `boinc:"resource_share"`
	// RecentCredit is the client's own estimate, in credits a day.
	RecentCredit       float64 `boinc:"rec"`
	DurationCorrection float64 `boinc:"duration_correction_factor"`
	DontUseCorrection  bool    `boinc:"dont_use_dcf"`

	Suspended         bool `boinc:"suspended_via_gui"`
	NoNewWork         bool `boinc:"dont_request_more_work"`
	Ended             bool `boinc:"ended"`
	NonCPUIntensive   bool `boinc:"non_cpu_intensive"`
	MasterPagePending bool `boinc:"master_url_fetch_pending"`
	// Pending is why a request is waiting to be made, or 0.
	Pending        RPCReason `boinc:"sched_rpc_pending"`
	Failures       int       `boinc:"nrpc_failures"`
	MasterFailures int       `boinc:"master_fetch_failures"`
	NotBefore      float64   `boinc:"min_rpc_time"`
	LastRequest    float64   `boinc:"last_rpc_time"`

	// The resources that are ruled out by the volunteer's preferences, by an
	// account manager, and by the project's having no app for them.
	Forbidden, ForbiddenByManager, NoApps []wire.Resource
	Backoffs                              map[wire.Resource]Backoff
	// DownloadRetry is the latest time to which a failed download is put off.
	DownloadRetry float64

	// Transfers holds those that have failed at least once.
	Transfers []Transfer

	Apps []wire.App
	// After [Read], Versions have the usage that is in force, with app_config.xml
	// applied. Clients from 8.0 on do not keep GPURAM.
	Versions []*wire.AppVersion
	Tasks    []Task

	// The rest is set by [Read].
	Files     Files
	AppConfig appconfig.Reading[appconfig.AppConfig]
	// Anonymous is set when an app_info.xml has replaced the apps and versions.
	Anonymous bool

	managerShare *float64
}

// Transfer is an upload or download that is being tried again.
type Transfer struct {
	File     string
	Upload   bool
	Failures int
	Began    float64
}

// RPCReason is why the client wants to contact a project.
type RPCReason int

// Two of the reasons.
const (
	UserRequest  RPCReason = 1
	FirstContact RPCReason = 6
)

// Backoff is a pause in asking for work for a resource.
type Backoff struct{ Until, Interval float64 }

// App returns the app of that name, or nil.
func (p *Project) App(name string) *wire.App {
	if i := slices.IndexFunc(p.Apps, func(a wire.App) bool { return a.Name == name }); i >= 0 {
		return &p.Apps[i]
	}
	return nil
}

// TaskState is how far a task has come.
type TaskState int

// The states.
const (
	New TaskState = iota
	Downloading
	Downloaded
	ComputeError
	Uploading
	Uploaded
	Aborted
	UploadFailed
)

// Task is a result, joined with its workunit.
type Task struct {
	Name string
	App  string
	// Version is nil if the client has none that fits. It then drops the task when it starts.
	Version *wire.AppVersion
	// OwnUsage is the workunit's, where that replaces the version's.
	OwnUsage *wire.Usage
	FLOP     float64
	Memory   float64 // bytes, at most

	State         TaskState
	ExitStatus    int
	Stderr        string // as written, CDATA marks included
	Suspended     bool
	ReadyToReport bool

	Received, Deadline, Completed float64
	// DownloadRetry is when a failed download that the task needs is tried again.
	DownloadRetry float64
	// Active is nil until the task has been started.
	Active *Active

	versionNum          int
	platform, planClass string
}

// Active is the progress of a started task: at its last checkpoint in a state
// file, and at present from the GUI RPC.
type Active struct {
	Slot int `boinc:"slot"`
	// Process is 1 while the task's process executes.
	Process      int     `boinc:"active_task_state"`
	FractionDone float64 `boinc:"checkpoint_fraction_done"`
	Elapsed      float64 `boinc:"checkpoint_elapsed_time"`
	// FractionElapsed is the elapsed time at which FractionDone was reported.
	FractionElapsed float64 `boinc:"checkpoint_fraction_done_elapsed_time"`
	// Memory is the bytes that the process uses, on average.
	Memory float64 `boinc:"working_set_size_smoothed"`
}

// Computed reports whether the task needs no more computing.
func (t *Task) Computed() bool { return t.State >= ComputeError || t.ReadyToReport }

// Usage returns what the task occupies while it runs. It is zero without a version.
func (t *Task) Usage() wire.Usage {
	switch {
	case t.OwnUsage != nil:
		return *t.OwnUsage
	case t.Version != nil:
		return t.Version.Usage
	}
	return wire.Usage{}
}

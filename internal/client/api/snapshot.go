package api

import (
	"cmp"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Snapshot is the agent at one instant. Nothing changes it afterwards, and nor
// may a reader, since parts of it are shared. It holds no account key.
type Snapshot struct {
	Now float64
	// Began is when the agent began to run tasks; 0 if it is only open for orders.
	Began float64
	// Frozen is set when an agent is running and does not answer, so that this is only what it has stored.
	Frozen bool
	Host   probe.Host
	Modes  map[Activity]Switch
	// Rest is why no task may run, and Offline is set when the network may not be used.
	Rest    Rest
	Offline bool
	Limits  Limits
	// Unconfined is set when no project's applications are confined.
	Unconfined *Unconfined

	Devices  []Device // Host's cards in their order, then the CPU
	Projects []Project
	Tasks    []Task // in order of arrival
	// Manager is nil without an account manager.
	Manager *Manager
	// Transfers are by project: those under way, then uploads, then downloads.
	Transfers []Transfer
	Faults    []Fault
	// Asking is the project to which a request is under way, and Plan what work fetch last decided.
	Asking string
	Plan   Plan

	Findings []finding.Finding // the gravest first
	Totals   activity.Totals
	Access   Access
}

// Switch is an activity's mode.
type Switch struct {
	Mode Mode `json:"mode"`
	// Lasting takes over at Until, which is 0 if it is in force.
	Lasting Mode    `json:"lasting"`
	Until   float64 `json:"until"`
}

// Device is a card, or all the CPUs.
type Device struct {
	ID       string // [activity.CPU] for those
	Resource wire.Resource
	Count    int // of the CPUs that may be used, or 1
	// Standing is what every view says of it.
	activity.Standing
	// Ignored is set for a usable card that is left out, and IgnoredBy is the option of cc_config.xml that does so.
	Ignored   bool
	IgnoredBy string
	// Paused and TasksAtOnce are the volunteer's settings of this card.
	Paused      bool
	TasksAtOnce int
	Sharing     Sharing
	// Hold is why the GPUs' mode or a preference keeps this card from work.
	Hold Hold
	// Live is a card's last reading, and FreeMemory the bytes that were free then.
	Live       telemetry.Live
	FreeMemory *int64
}

// Project is an attached project.
type Project struct {
	URL, Name string
	// Address is its master URL if it has moved; URL still names it in tasks and orders.
	// Offered is one that it has not been followed to, and Declined says why.
	Address, Offered, Declined string
	HostID                     int64
	Account                    Account
	Share                      float64
	Tasks                      int
	// NextRequest is the earliest that is allowed. It may be past.
	NextRequest float64
	Last        *Summary

	Paused, NoNewWork, Detaching bool
	NoWorkFor                    []wire.Resource

	// Managed is set for a project of the account manager's.
	Managed     bool
	Confinement Confinement
	// Denial is what the version Denied last said of being refused access.
	Denial string
	Denied wire.VersionID

	DetachWhenDone bool
	// Forbidden is what the account's preferences keep it off, and Failures counts the requests that failed in a row.
	Forbidden []wire.Resource
	Failures  int
	// Anonymous is set when the volunteer supplies its applications.
	Anonymous, NonCPUIntensive, Ended bool
	// Succeeded and Failed count all the tasks that this host has run for it.
	Succeeded, Failed int
	About             About

	// Bars and Closures are those in force.
	Bars     []Bar
	Closures []Closure
	// Refusals has first the one that counts for a device.
	Refusals []Refusal
	// Excluded are the cards that cc_config.xml keeps all its known GPU apps off.
	Excluded []string
	// These say what of NoNewWork and Forbidden is the account manager's doing.
	StoppedByManager   bool
	ForbiddenByManager []wire.Resource
	// AppsInDoubt is set when a fault in its app_info.xml keeps it from being asked for work.
	AppsInDoubt bool
	// UsableMemory is set when it is told usable in place of board memory.
	UsableMemory bool
	// WaitingForCards counts its tasks that need a card that is not there. CardsLeftOut is set
	// when one of their kind is, and cc_config.xml leaves it out.
	WaitingForCards int
	CardsLeftOut    bool
}

// Title is the name or, until a reply has given one, the URL.
func (p *Project) Title() string { return cmp.Or(p.Name, p.URL) }

// Master is its present master URL.
func (p *Project) Master() string { return cmp.Or(p.Address, p.URL) }

// Account is what a project has said of the volunteer.
type Account struct {
	UserID, TeamID            int64
	UserName, TeamName, Venue string
	UserCredit, HostCredit    Credit
}

// Credit is what a project has granted.
type Credit struct {
	Total   float64 `json:"total"`
	Average float64 `json:"average"` // a day, of late
}

// Bar keeps a version off a card on which it kept failing.
type Bar struct {
	Version     wire.VersionID
	Card        string
	Until       float64
	LastFailure string
}

// Closure stops requests for some cards, or without any for a resource, as they
// brought tasks that could not be done.
type Closure struct {
	Resource wire.Resource
	Cards    []string
	Version  wire.VersionID // zero if no one version was the cause
	Until    float64
	Why      string
}

// Task is a held task.
type Task struct {
	Project, Name string
	Version       wire.VersionID
	Resource      wire.Resource
	State         TaskState
	Paused        bool // by the volunteer, singly
	// Obstacle is why placement last passed over this task's queue, if it did.
	Obstacle Obstacle
	Cards    []string // that it may run on

	Fraction, Elapsed, Remaining float64
	Received, Deadline           float64

	Setback *Setback // set while its runs end early
	// CPUs and GPUs are what it occupies while it runs. FLOP and Memory, in bytes, are the project's estimates.
	CPUs, GPUs, FLOP, Memory float64
	VideoMemory              int64 // bytes; 0 if the project does not say
	CPUSeconds               float64
	Process                  *Process // set while it has one

	Running *Running // set in [TaskRunning]
	End     *End     // set once it has ended, or is being aborted
}

// Running is what a task occupies.
type Running struct {
	Since float64
	CPUs  float64
	Cards []string
}

// Process is a task's process, running or suspended.
type Process struct {
	Slot, PID            int
	CheckpointCPUSeconds float64
	Resident             int64 // bytes
}

// End is how a task ended.
type End struct {
	At         float64
	State      wire.ResultState
	ExitStatus int
	Message    string
}

// TaskState is what a task is doing.
type TaskState string

// The states.
const (
	TaskReceived  TaskState = "received" // its files are not all here
	TaskReady     TaskState = "ready"
	TaskNoCard    TaskState = "waiting-for-card" // it needs one that is not there
	TaskPostponed TaskState = "postponed"        // at its own wish
	TaskPaused    TaskState = "paused"
	TaskRunning   TaskState = "running"
	TaskSuspended TaskState = "suspended" // it waits in memory
	TaskUploading TaskState = "uploading"
	// The rest wait to be reported.
	TaskFinished TaskState = "finished"
	TaskAborted  TaskState = "aborted"
	TaskFailed   TaskState = "failed"
)

// Queued reports whether the task will run when its turn comes.
func (t *Task) Queued() bool { return t.End == nil && t.Running == nil && !t.Paused }

// Obstacle is why a task that is ready was not started.
type Obstacle string

// The obstacles.
const (
	ProjectPaused Obstacle = "project-paused"
	AtLimit       Obstacle = "max-concurrent"
	NoMemory      Obstacle = "memory"
	NoCPU         Obstacle = "cpus"
	NoCard        Obstacle = "cards" // too few have room, or video memory
	// NoVideoMemory is a card with room, whose memory is not free just now.
	NoVideoMemory Obstacle = "video-memory"
)

package state

import (
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Stage is how far a task has come. Whether it is running is not a stage.
type Stage string

// The stages, in order. A task can skip to [Done] from any of them.
const (
	Received  Stage = "received"  // its files are not all here
	Ready     Stage = "ready"     // it can run, or is running
	Uploading Stage = "uploading" // computed
	Done      Stage = "done"      // held until the server acknowledges the report
)

// TaskID names a task.
type TaskID struct {
	Project string `json:"project"` // URL
	Name    string `json:"name"`
}

// Task is what planning and reporting need of a task. It is small, as tens of
// thousands may be held; the rest is in its [Spec].
type Task struct {
	TaskID
	Serial uint64 `json:"serial"` // rises with arrival
	Stage  Stage  `json:"stage"`

	Version wire.VersionID `json:"version"`
	Usage   fetch.Usage    `json:"usage"`
	FLOP    float64        `json:"flop"`
	FLOPS   float64        `json:"flops"`
	Memory  float64        `json:"memory,omitempty"`
	GPURAM  int64          `json:"gpu_ram,omitempty"`
	// Class and Description are those of the request that brought a GPU task.
	// Pinned is set once it has failed on a card that does not meet the description, and keeps it to those that do.
	Class       string              `json:"class,omitempty"`
	Description *coproc.Description `json:"description,omitempty"`
	Pinned      bool                `json:"pinned,omitempty"`
	// Crowded is set once it has gone wrong on a card that the tuner had it share, and has it run alone.
	Crowded *Crowding `json:"crowded,omitempty"`

	ReceivedAt   float64 `json:"received_at"`
	Deadline     float64 `json:"deadline"`
	ReportAtOnce bool    `json:"report_at_once,omitempty"`
	Anonymous    bool    `json:"anonymous,omitempty"` // run by the volunteer's own application
	// Carrier is set for a task without a program, which only moves its files.
	Carrier bool     `json:"carrier,omitempty"`
	Inputs  []string `json:"inputs,omitempty"`
	Outputs []string `json:"outputs,omitempty"`

	Paused    bool    `json:"paused,omitempty"` // by the volunteer
	Started   bool    `json:"started,omitempty"`
	Elapsed   float64 `json:"elapsed,omitempty"`
	Fraction  float64 `json:"fraction,omitempty"`
	NotBefore float64 `json:"not_before,omitempty"`
	// Setback is why its runs have ended early, since it last got further.
	Setback *Setback `json:"setback,omitempty"`
	// Redone counts the times that its work was thrown away for a bad file, and Altered tells how the last was bad.
	Redone  int    `json:"redone,omitempty"`
	Altered string `json:"altered,omitempty"`
	// Doubt is set when another task has found a file bad that this one was using.
	Doubt *Doubt `json:"doubt,omitempty"`

	// Peak is the peak FLOPS of the cards that it last ran on, and Moved the seconds
	// that they would have added to Elapsed, had they done its earlier runs too.
	Peak  float64 `json:"peak,omitempty"`
	Moved float64 `json:"moved,omitempty"`

	// CPUSeconds is as of the end of its last run.
	CPUSeconds float64 `json:"cpu_seconds,omitempty"`

	// Stint is set while it runs.
	Stint *Stint `json:"stint,omitempty"`

	// End is set from [Uploading] on, and on a running task that is being aborted.
	End *End `json:"end,omitempty"`
}

// Crowding is a card, and how many tasks it had. That is 0 once they are known not to have been the cause.
type Crowding struct {
	Card  string `json:"card"`
	Tasks int    `json:"tasks,omitempty"`
}

// Stint is the start of a [Run] that has not ended, by the wall clock.
type Stint struct {
	Start float64  `json:"start"`
	Cards []string `json:"cards,omitempty"`
	CPUs  float64  `json:"cpus,omitempty"`
}

// Spec is a task as its project sent it.
type Spec struct {
	Serial uint64     `json:"serial"`
	Task   *wire.Task `json:"task"`
	// Project is its URL.
	Project string `json:"project"`
}

// End is how a task ended.
type End struct {
	At         float64          `json:"at"`
	State      wire.ResultState `json:"state"`
	ExitStatus int              `json:"exit_status,omitempty"`
	Message    string           `json:"message,omitempty"`
	Stderr     string           `json:"stderr,omitempty"`
	CPUSeconds float64          `json:"cpu_seconds,omitempty"`
	PeakMemory int64            `json:"peak_memory,omitempty"`
	PeakDisk   int64            `json:"peak_disk,omitempty"`
	Outputs    []wire.File      `json:"outputs,omitempty"`
}

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	Finished  Outcome = "finished"
	Failed    Outcome = "failed"
	Aborted   Outcome = "aborted"
	Stopped   Outcome = "stopped"   // it goes on later, from its checkpoint
	Postponed Outcome = "postponed" // the same, at its own wish
)

// Run is one stretch of a task on its devices.
type Run struct {
	TaskID
	Version    wire.VersionID `json:"version"`
	Cards      []string       `json:"cards,omitempty"`
	CPUs       float64        `json:"cpus,omitempty"`
	Start      float64        `json:"start"`
	End        float64        `json:"end"`
	Outcome    Outcome        `json:"outcome"`
	ExitStatus int            `json:"exit_status,omitempty"`
	Message    string         `json:"message,omitempty"`
}

// Package state holds what fetchagent must not forget, as plain records.
// Instants are seconds on the agent's [Clock], durations seconds and sizes bytes.
package state

import (
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/tune"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// State is all that is held in memory. Keys, the full descriptions of tasks and
// the history are read when needed.
type State struct {
	Host     Host
	Projects []Project
	Tasks    []Task // in order of arrival
	Files    []File
	Clock    Clock
	// Damage names each record that could not be read. Repairs makes the stored state agree with this one.
	Damage  []string
	Repairs Changes
}

// Clock is a reading of the agent's own clock. That begins as Unix time, but
// neither jumps with the wall clock nor goes back, so no stored wait can grow.
type Clock struct {
	At   float64 `json:"at"`
	Skew float64 `json:"skew,omitempty"` // how far it is ahead of the wall clock
}

// Host is what concerns the whole machine.
type Host struct {
	// CPID and Name are ours alone. A server that saw the stock client's would
	// take us for it, and write off its tasks.
	CPID string `json:"cpid"`
	Name string `json:"name"`

	Modes Modes           `json:"modes,omitzero"`
	Cards map[string]Card `json:"cards,omitempty"` // by probe.Device.ID
	// Seen tells which card each ID was last given to.
	Seen map[string]Identity `json:"seen,omitempty"`
	// Manager is nil without an account manager.
	Manager *Manager `json:"manager,omitempty"`
	// Downtime is the recent fraction of the time without computing, as of DowntimeAt.
	Downtime   float64 `json:"downtime,omitempty"`
	DowntimeAt float64 `json:"downtime_at,omitempty"`
	// Offtime is the fraction of the time in which the agent did not run at all.
	Offtime float64 `json:"offtime,omitempty"`
	// GPUDowntime is the fraction of the computing time in which no card was allowed.
	GPUDowntime float64   `json:"gpu_downtime,omitempty"`
	Traffic     []Traffic `json:"traffic,omitempty"` // the oldest first
}

// Identity is what a card is known by, wherever it sits.
type Identity struct {
	UUID  string `json:"uuid,omitempty"`
	PCIID string `json:"pci_id,omitempty"`
	Name  string `json:"name,omitempty"`
}

// Card holds the volunteer's settings for one GPU.
type Card struct {
	Paused bool `json:"paused,omitempty"`
	Tasks  int  `json:"tasks,omitempty"` // at once; 0 leaves it to each project
	// Auto has the number found by measurement instead.
	Auto bool `json:"auto,omitempty"`
}

// CardLimit is the most tasks of an app that one card runs at once.
type CardLimit struct {
	App   string `json:"app"`
	Card  string `json:"card"`
	Tasks int    `json:"tasks"`
}

// Project is an attached project.
type Project struct {
	URL         string   `json:"url"`
	Name        string   `json:"name,omitempty"`
	Schedulers  []string `json:"schedulers,omitempty"`
	Route       Route    `json:"route,omitzero"`
	HostID      int64    `json:"host_id,omitempty"`
	Seqno       int64    `json:"seqno"` // the next to send
	CodeSignKey string   `json:"code_sign_key,omitempty"`
	Account     Account  `json:"account"`

	// Delay is the last request_delay, and NotBefore the end of the wait in force.
	Delay     float64       `json:"delay,omitempty"`
	NotBefore float64       `json:"not_before,omitempty"`
	ContactBy float64       `json:"contact_by,omitempty"`
	Downloads Retry         `json:"downloads,omitzero"`
	Uploads   Retry         `json:"uploads,omitzero"`
	History   fetch.History `json:"history,omitzero"`
	// RecentWork is in operations a second, as of RecentAt.
	RecentWork      float64 `json:"recent_work,omitempty"`
	RecentAt        float64 `json:"recent_at,omitempty"`
	NonCPUIntensive bool    `json:"non_cpu_intensive,omitempty"`
	Ended           bool    `json:"ended,omitempty"`
	// WantsWorkload is set once the project has asked to be told of all tasks in progress.
	WantsWorkload bool `json:"wants_workload,omitempty"`
	// Skew is how far our clock is ahead of the project's. Unwitnessed is the time since
	// its last reply for which we have only the wall clock's word.
	Skew        float64 `json:"skew,omitempty"`
	Unwitnessed float64 `json:"unwitnessed,omitempty"`

	Paused     bool            `json:"paused,omitempty"`
	NoNewWork  bool            `json:"no_new_work,omitempty"`
	NoWorkFor  []wire.Resource `json:"no_work_for,omitempty"`
	CardLimits []CardLimit     `json:"card_limits,omitempty"`
	Detaching  bool            `json:"detaching,omitempty"`
	// DetachWhenDone takes no new work, and leaves once no task is held.
	DetachWhenDone bool `json:"detach_when_done,omitempty"`
	// Managed is set for a project of the account manager's.
	Managed *Managed `json:"managed,omitempty"`
	Tally   Tally    `json:"tally,omitzero"`
	About   About    `json:"about,omitzero"`
	// UsableMemory reports usable in place of board memory, while a version is barred that may have come only for the latter.
	UsableMemory bool `json:"usable_memory,omitempty"`

	Confinement Confinement `json:"confinement,omitzero"`
	Denial      *Denial     `json:"denial,omitempty"`

	Versions []Version `json:"versions,omitempty"`
	Troubles []Trouble `json:"troubles,omitempty"`
	Closures []Closure `json:"closures,omitempty"`
	Refusals []Refusal `json:"refusals,omitempty"`
	// Spoiled counts the replies in a row in which asking for a resource brought only tasks to give back.
	Spoiled map[wire.Resource]int `json:"spoiled,omitempty"`

	Trickles []wire.Trickle `json:"trickles,omitempty"` // not yet acknowledged
	// ProjectFiles are linked in the project's directory, and UserFiles, which the account's preferences name, in each slot.
	ProjectFiles []wire.FileRef `json:"project_files,omitempty"`
	UserFiles    []wire.FileRef `json:"user_files,omitempty"`
	// LostFiles counts the inputs that could not be had, since a task last got all of its own.
	LostFiles int `json:"lost_files,omitempty"`
}

// Account is what a project has said of the volunteer.
type Account struct {
	UserID   int64  `json:"user_id,omitempty"`
	UserName string `json:"user_name,omitempty"`
	TeamID   int64  `json:"team_id,omitempty"`
	TeamName string `json:"team_name,omitempty"`
	Venue    string `json:"venue,omitempty"`
	// The credit is the volunteer's in all, and this host's.
	UserCredit Credit `json:"user_credit,omitzero"`
	HostCredit Credit `json:"host_credit,omitzero"`
	// CPID joins the volunteer's accounts that have one EmailHash. It dates from CPIDTime.
	CPID      string  `json:"cpid,omitempty"`
	CPIDTime  float64 `json:"cpid_time,omitempty"`
	EmailHash string  `json:"email_hash,omitempty"`
	// Both kinds of preferences are markup, as sent.
	GlobalPreferences  string `json:"global_preferences,omitempty"`
	ProjectPreferences string `json:"project_preferences,omitempty"`
}

// Credit is what a project has granted.
type Credit struct {
	Total   float64 `json:"total"`
	Average float64 `json:"average"` // a day, of late
}

// Retry is a backoff of transfers.
type Retry struct {
	Failures int     `json:"failures,omitempty"`
	At       float64 `json:"at,omitempty"`
}

// Version is an app version that the project has sent.
type Version struct {
	ID     wire.VersionID `json:"id"`
	Usage  fetch.Usage    `json:"usage"`
	GPURAM int64          `json:"gpu_ram,omitempty"`
	// FLOPS is the server's estimate. MeasuredFLOPS is what finished tasks showed
	// on the CPU, and CardFLOPS on each card, by its ID.
	FLOPS         float64            `json:"flops"`
	MeasuredFLOPS float64            `json:"measured_flops,omitempty"`
	CardFLOPS     map[string]float64 `json:"card_flops,omitempty"`
	Finished      int                `json:"finished,omitempty"` // tasks that have succeeded
	Files         []string           `json:"files,omitempty"`
	// Tuning is by the ID of each card that is set to [Card.Auto].
	Tuning map[string]*tune.Record `json:"tuning,omitempty"`
}

// Trouble counts a version's failures in a row on one card, or on the CPU.
type Trouble struct {
	Version wire.VersionID `json:"version"`
	Card    string         `json:"card,omitempty"`
	Class   string         `json:"class,omitempty"` // that the last failed task was fetched for
	Strikes int            `json:"strikes"`
	Last    string         `json:"last"` // how the last task failed
	// Ban keeps the version off the card.
	Ban Ban `json:"ban,omitzero"`
}

// Closure stops requests for one class of cards, or for the CPU, because they
// brought tasks that could not be done.
type Closure struct {
	Resource wire.Resource  `json:"resource"`
	Class    string         `json:"class,omitempty"`
	Version  wire.VersionID `json:"version"` // zero when [Project.Spoiled] is the cause
	Why      string         `json:"why"`
	Ban      Ban            `json:"ban"`
}

// Refusal is why the project last sent no work for the CPU, for some cards or, without a Resource, at all.
type Refusal struct {
	Resource wire.Resource `json:"resource,omitempty"`
	Cards    []string      `json:"cards,omitempty"`
	Cause    string        `json:"cause"`
	Why      string        `json:"why"`
	Fix      string        `json:"fix"`
	Lasting  bool          `json:"lasting,omitempty"`
}

// Ban is a pause that doubles each time that it is imposed.
type Ban struct {
	Times int     `json:"times"`
	Until float64 `json:"until"`
}

// Exchange is the last request to a project, and what came of it.
type Exchange struct {
	At      float64 `json:"at"`
	Request string  `json:"request"` // without the account key
	Reply   string  `json:"reply,omitempty"`
}

// Summary is an [Exchange] in brief.
type Summary struct {
	At       float64           `json:"at"`
	Tasks    int               `json:"tasks"`
	Messages []string          `json:"messages,omitempty"`
	Error    string            `json:"error,omitempty"`
	Findings []finding.Finding `json:"findings,omitempty"`
	Reported int               `json:"reported,omitempty"`
	Asked    []Ask             `json:"asked,omitempty"`
	Came     []Batch           `json:"came,omitempty"`
}

// Ask is the work that was asked for some devices, and why, in words.
type Ask struct {
	Devices string  `json:"devices"`
	Seconds float64 `json:"req_secs"`
	Reason  string  `json:"reason"`
}

// Batch is the tasks of one version that came for some devices, in words.
type Batch struct {
	Tasks   int    `json:"tasks"`
	Version string `json:"version"`
	Devices string `json:"devices"`
}

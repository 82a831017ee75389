package state

import "github.com/fetchagent/fetchagent/schedclient/wire"

// ManagerKey stands in place of a project's URL for the account manager's secret,
// which is kept with the account keys. It is empty once the manager is left.
const ManagerKey = "account-manager"

// Manager is the account manager in use. A record is replaced, and never edited.
type Manager struct {
	URL  string `json:"url"`
	Name string `json:"name,omitempty"`
	// Login goes with a secret that is the password's hash. Without it, the secret is an authenticator.
	Login    string `json:"login,omitempty"`
	UserName string `json:"user_name,omitempty"`
	TeamName string `json:"team_name,omitempty"`
	// SigningKey is pinned: a reply with any other is not obeyed.
	SigningKey string `json:"signing_key,omitempty"`
	// Opaque is markup that the manager wants back. It knows the host by it.
	Opaque       string `json:"opaque,omitempty"`
	PreviousCPID string `json:"previous_cpid,omitempty"`

	// Dynamic managers choose the projects themselves, and their preferences always win.
	Dynamic          bool `json:"dynamic,omitempty"`
	NoProjectNotices bool `json:"no_project_notices,omitempty"`
	SendAllTasks     bool `json:"send_all_tasks,omitempty"`
	SendActiveTasks  bool `json:"send_active_tasks,omitempty"`
	// GlobalPreferences is markup, as sent, without its enclosing tags.
	GlobalPreferences string `json:"global_preferences,omitempty"`
	Venue             string `json:"venue,omitempty"`
	// The volunteer's keywords, by number, are passed on to schedulers.
	KeywordsYes []int `json:"keywords_yes,omitempty"`
	KeywordsNo  []int `json:"keywords_no,omitempty"`

	LastContact float64 `json:"last_contact,omitempty"` // by the wall clock
	NextContact float64 `json:"next_contact,omitempty"` // at once if 0
	// Failures counts the contacts that failed in a row, and Error says how the last did.
	Failures int    `json:"failures,omitempty"`
	Error    string `json:"error,omitempty"`
	// Messages and Refused are of the last reply. Refused says which orders were not obeyed, and why.
	Messages []string `json:"messages,omitempty"`
	Refused  []string `json:"refused,omitempty"`
}

// Managed is what the account manager has set for a project. A record is replaced, and never edited.
type Managed struct {
	// Share, if set, wins over the project's own.
	Share     *float64        `json:"share,omitempty"`
	NoWorkFor []wire.Resource `json:"no_work_for,omitempty"`
	// OwnKey is set when the account key is the volunteer's own, which the manager is never told.
	OwnKey bool `json:"own_key,omitempty"`
	// These say that the project's flags of the same names are the manager's doing, and end when it stops sending them.
	NoNewWork      bool `json:"no_new_work,omitempty"`
	DetachWhenDone bool `json:"detach_when_done,omitempty"`
}

// Tally is what this host has done for a project.
type Tally struct {
	// Seconds are those of one device, and credit is estimated from its peak speed.
	CPUSeconds float64 `json:"cpu_seconds,omitempty"`
	CPUCredit  float64 `json:"cpu_credit,omitempty"`
	GPUSeconds float64 `json:"gpu_seconds,omitempty"`
	GPUCredit  float64 `json:"gpu_credit,omitempty"`
	Succeeded  int     `json:"succeeded,omitempty"`
	Failed     int     `json:"failed,omitempty"`
}

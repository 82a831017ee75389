// Package datadir reads all that the stock client has stored, keys included, and
// writes it anew. Package stock says what a directory means; this one loses nothing of it.
package datadir

import (
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Contents is a state file, with the account files and the account manager's. Instants are Unix seconds.
type Contents struct {
	Settings
	Host     Host
	Projects []*Project
	Manager  *Manager // nil without one
	Unknown  Unknown

	// The rest is only read. StateFile names the file that was used.
	StateFile string
	Coprocs   wire.Coprocs
	// Proxy is the element that holds what was set in the Manager, if it turns a proxy on.
	Proxy string
	// Orphans are the projects of the state that have no account file. The client drops them.
	Orphans []*Project
}

// Unknown holds the markup for which there is no field, by the element that it stood in. It holds no key.
type Unknown map[string]string

// The places in [Unknown] of what concerns the whole machine.
const (
	StateMarkup = "client_state"
	HostMarkup  = "host_info"
)

func place(parts ...string) string { return strings.Join(parts, " ") }

// Settings are the plain values of the state.
type Settings struct {
	Platform    string     `boinc:"platform_name,omit"`
	Venue       string     `boinc:"host_venue,omit"`
	RunMode     stock.Mode `boinc:"user_run_request,omit"`
	GPUMode     stock.Mode `boinc:"user_gpu_request,omit"`
	NetworkMode stock.Mode `boinc:"user_network_request,omit"`
}

// Host is the computer's identity.
type Host struct {
	CPID string `boinc:"host_cpid"`
	Name string `boinc:"domain_name,omit"`
}

// Project is an attached project with all that belongs to it.
type Project struct {
	URL         string   `boinc:"master_url"`
	Name        string   `boinc:"project_name"`
	HostID      int64    `boinc:"hostid"`
	Seqno       int64    `boinc:"rpc_seqno"` // the next to send
	Schedulers  []string `boinc:"scheduler_url"`
	CodeSignKey string   `boinc:"code_sign_key,raw,omit"`

	UserID      int64   `boinc:"userid"`
	UserName    string  `boinc:"user_name"`
	TeamID      int64   `boinc:"teamid"`
	TeamName    string  `boinc:"team_name"`
	Venue       string  `boinc:"host_venue"`
	EmailHash   string  `boinc:"email_hash"`
	CPID        string  `boinc:"cross_project_id"`
	PublicID    string  `boinc:"external_cpid"`
	CPIDTime    float64 `boinc:"cpid_time"`
	UserCredit  float64 `boinc:"user_total_credit"`
	UserAverage float64 `boinc:"user_expavg_credit"`
	HostCredit  float64 `boinc:"host_total_credit"`
	HostAverage float64 `boinc:"host_expavg_credit"`

	NotBefore float64 `boinc:"min_rpc_time"`
	ContactBy float64 `boinc:"next_rpc_time"`
	// RecentCredit is the client's own estimate, in credits a day, as of RecentAt.
	RecentCredit float64 `boinc:"rec"`
	RecentAt     float64 `boinc:"rec_time"`
	Succeeded    int     `boinc:"njobs_success"`
	Failed       int     `boinc:"njobs_error"`
	CPUSeconds   float64 `boinc:"cpu_time"`
	CPUCredit    float64 `boinc:"cpu_ec"`
	GPUSeconds   float64 `boinc:"gpu_time"`
	GPUCredit    float64 `boinc:"gpu_ec"`

	Suspended       bool `boinc:"suspended_via_gui,flag"`
	NoNewWork       bool `boinc:"dont_request_more_work,flag"`
	DetachWhenDone  bool `boinc:"detach_when_done,flag"`
	Ended           bool `boinc:"ended,flag"`
	NonCPUIntensive bool `boinc:"non_cpu_intensive,flag"`
	WantsWorkload   bool `boinc:"send_full_workload,flag"`
	// Forbidden names processor types, as Preferences do. The client does not work it out again.
	Forbidden []string `boinc:"no_rsc_pref"`

	Managed            bool     `boinc:"attached_via_acct_mgr,flag"`
	ManagerShare       *float64 `boinc:"ams_resource_share_new"`
	ForbiddenByManager []string `boinc:"no_rsc_ams"`

	MasterPagePending bool            `boinc:"master_url_fetch_pending,flag"`
	TricklesPending   bool            `boinc:"trickle_up_pending,flag"`
	Pending           stock.RPCReason `boinc:"sched_rpc_pending"`
	passing

	// Key and Preferences, which is markup, are the account file's.
	Key         wire.Secret
	Preferences string
	// Links are only read. They are written back as unknown.
	Links []Link
	// Days are the statistics file's, the oldest first.
	Days []Day

	Apps         []wire.App
	Files        []File
	Versions     []wire.AppVersion
	Workunits    []Workunit
	Results      []Result
	ProjectFiles []wire.FileRef
}

// Link is a page of the project's site.
type Link struct {
	Name        string `boinc:"name"`
	Description string `boinc:"description"`
	URL         string `boinc:"url"`
}

// Day is the credit as it last stood on a day.
type Day struct {
	Start       float64 `boinc:"day"`
	UserCredit  float64 `boinc:"user_total_credit"`
	UserAverage float64 `boinc:"user_expavg_credit"`
	HostCredit  float64 `boinc:"host_total_credit"`
	HostAverage float64 `boinc:"host_expavg_credit"`
}

type statistics struct {
	URL  string `boinc:"master_url"`
	Days []Day  `boinc:"daily_statistics"`
}

func (p *Project) statisticsFile() string { return "statistics_" + p.id() + ".xml" }

// id is the same for the project's http and https addresses.
func (p *Project) id() string { return boinc.ProjectDirName(p.URL) }

// passing names what holds only for the moment, so that it is not kept as unknown.
type passing struct {
	Failures         int        `boinc:"nrpc_failures,omit"`
	MasterFailures   int        `boinc:"master_fetch_failures,omit"`
	Calling          bool       `boinc:"scheduler_rpc_in_progress,flag"`
	NoApps           []string   `boinc:"no_rsc_apps"`
	BackoffTimes     []struct{} `boinc:"rsc_backoff_time"`
	BackoffIntervals []struct{} `boinc:"rsc_backoff_interval"`
}

// File is a program, input or output.
type File struct {
	wire.File
	// Status is [Absent], [Present] or a negative error.
	Status            int     `boinc:"status"`
	Uploaded          bool    `boinc:"uploaded,flag"`
	SignatureRequired bool    `boinc:"signature_required,flag"`
	Expires           float64 `boinc:"sticky_expire_time,omit"`
	passingFile
}

type passingFile struct {
	Gzipped  bool      `boinc:"download_gzipped,flag"` // its addresses are then put in GzippedURLs
	Transfer *struct{} `boinc:"persistent_file_xfer"`
	Attempt  *struct{} `boinc:"file_xfer"`
	Failure  string    `boinc:"error_msg,omit"`
}

// The statuses of a file.
const (
	Absent  = 0
	Present = 1
)

// Workunit is a job.
type Workunit struct {
	wire.Workunit
	VersionNum int `boinc:"version_num"`
}

// Result is a task.
type Result struct {
	wire.Result
	State         stock.TaskState `boinc:"state"`
	ExitStatus    int             `boinc:"exit_status"`
	Received      float64         `boinc:"received_time"`
	Suspended     bool            `boinc:"suspended_via_gui,flag"`
	ReadyToReport bool            `boinc:"ready_to_report,flag"`
	Acknowledged  bool            `boinc:"got_server_ack,flag"`

	Completed  float64 `boinc:"completed_time,omit"`
	CPUSeconds float64 `boinc:"final_cpu_time"`
	Elapsed    float64 `boinc:"final_elapsed_time"`
	PeakMemory int64   `boinc:"final_peak_working_set_size,omit"`
	PeakDisk   int64   `boinc:"final_peak_disk_usage,omit"`
	// Stderr is markup; see [Result.Said] and [Result.Say].
	Stderr string `boinc:"stderr_out,raw,omit"`

	// Active is nil unless the task has a slot.
	Active *Active
}

// Active is a started task, at its last checkpoint.
type Active struct {
	Project         string  `boinc:"project_master_url"`
	Task            string  `boinc:"result_name"`
	Slot            int     `boinc:"slot"`
	CPUSeconds      float64 `boinc:"checkpoint_cpu_time"`
	Elapsed         float64 `boinc:"checkpoint_elapsed_time"`
	Fraction        float64 `boinc:"checkpoint_fraction_done"`
	FractionElapsed float64 `boinc:"checkpoint_fraction_done_elapsed_time"`
	Memory          int64   `boinc:"working_set_size_smoothed,omit"`
}

// Manager is an account manager, as its two files have it.
type Manager struct {
	ManagerAddress
	ManagerLogin
}

// ManagerAddress says which manager it is.
type ManagerAddress struct {
	Name       string `boinc:"name"`
	URL        string `boinc:"url"`
	SigningKey string `boinc:"signing_key,raw,omit"`
}

// ManagerLogin is the volunteer's standing with it. There is an Authenticator, or else a Login with its PasswordHash.
type ManagerLogin struct {
	Authenticator    wire.Secret `boinc:"authenticator,omit"`
	Login            string      `boinc:"login,omit"`
	PasswordHash     wire.Secret `boinc:"password_hash,omit"`
	PreviousCPID     string      `boinc:"previous_host_cpid"`
	NextContact      float64     `boinc:"next_rpc_time"`
	Opaque           string      `boinc:"opaque,raw,omit"`
	NoProjectNotices bool        `boinc:"no_project_notices"`
	Dynamic          bool        `boinc:"dynamic"`
	UserName         string      `boinc:"user_name,omit"`
	TeamName         string      `boinc:"team_name,omit"`
	Keywords         Keywords    `boinc:"user_keywords,omit"`
}

// Keywords are the kinds of research, by number, that the volunteer wants and does not.
type Keywords struct {
	Yes []int `boinc:"yes"`
	No  []int `boinc:"no"`
}

type account struct {
	URL         string      `boinc:"master_url"`
	Key         wire.Secret `boinc:"authenticator"`
	Name        string      `boinc:"project_name,omit"`
	Preferences string      `boinc:"project_preferences,raw"`
}

// Names in a data directory, and in a slot.
const (
	NextStateFile     = "client_state_next.xml"
	PreviousStateFile = "client_state_prev.xml"
	ManagerFile       = "acct_mgr_url.xml"
	LoginFile         = "acct_mgr_login.xml"
	TaskStateFile     = "boinc_task_state.xml"
)

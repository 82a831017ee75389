package wire

import (
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// ManagerRequest is what a host tells its account manager.
type ManagerRequest struct {
	// Either Authenticator is set, or Login and PasswordHash.
	Authenticator Secret `boinc:"authenticator,omit"`
	Login         string `boinc:"name,omit"`
	PasswordHash  Secret `boinc:"password_hash,omit"`

	CPID          string     `boinc:"host_cpid"`
	PreviousCPID  string     `boinc:"previous_host_cpid,omit"`
	DomainName    string     `boinc:"domain_name"`
	ClientVersion string     `boinc:"client_version"`
	RunMode       string     `boinc:"run_mode"` // "always", "auto" or "never"
	Platform      string     `boinc:"platform_name"`
	AltPlatforms  []Platform `boinc:"alt_platform"`

	Projects []ProjectState `boinc:"project"`
	// Preferences are those in force. WebPreferences and Opaque are markup.
	Preferences    *Preferences `boinc:"working_global_preferences>global_preferences"`
	WebPreferences string       `boinc:"global_preferences,raw,omit"`
	Host           ManagedHost  `boinc:"host_info"`
	Opaque         string       `boinc:"opaque,raw,omit"`
	TimeStats      TimeStats    `boinc:"time_stats"`
	NetStats       NetStats     `boinc:"net_stats"`
	// Tasks go only to a manager that asks for them.
	Tasks []TaskState `boinc:"results>result,omit"`
}

// ManagedHost is the machine with its GPUs.
type ManagedHost struct {
	HostInfo
	Coprocs Coprocs `boinc:"coprocs"`
}

// ProjectState is an attached project, as an account manager is told of it.
type ProjectState struct {
	URL            string  `boinc:"url"`
	Name           string  `boinc:"project_name"`
	HostID         int64   `boinc:"hostid"`
	Managed        bool    `boinc:"attached_via_acct_mgr"`
	Suspended      bool    `boinc:"suspended_via_gui"`
	NoNewWork      bool    `boinc:"dont_request_more_work"`
	DetachWhenDone bool    `boinc:"detach_when_done"`
	Ended          bool    `boinc:"ended"`
	Share          float64 `boinc:"resource_share"`
	// These are the seconds that its tasks still need.
	NotStarted float64 `boinc:"not_started_dur"`
	InProgress float64 `boinc:"in_progress_dur"`
	DiskUsage  int64   `boinc:"disk_usage"`
	Key        Secret  `boinc:"account_key,omit"`

	// The rest goes only to a dynamic manager.
	Tally
	Failures *int `boinc:"nrpc_failures"`
	// Unserved holds the type names of the resources for which the last request brought nothing.
	Unserved []string `boinc:"sched_req_no_work"`
}

// Tally is a host's running totals for a project. Each is nil where it is not stated.
type Tally struct {
	CPUCredit  *float64 `boinc:"cpu_ec"`
	CPUSeconds *float64 `boinc:"cpu_time"`
	GPUCredit  *float64 `boinc:"gpu_ec"`
	GPUSeconds *float64 `boinc:"gpu_time"`
	Succeeded  *int     `boinc:"njobs_success"`
	Failed     *int     `boinc:"njobs_error"`
}

// TaskState is a held task, as an account manager is told of it.
type TaskState struct {
	Name       string      `boinc:"name"`
	Project    string      `boinc:"project_url"`
	VersionNum int         `boinc:"version_num"`
	PlanClass  string      `boinc:"plan_class"`
	Received   float64     `boinc:"received_time"`
	Deadline   float64     `boinc:"report_deadline"`
	Remaining  float64     `boinc:"estimated_cpu_time_remaining"`
	Active     *ActiveTask `boinc:"active_task"`
}

// ActiveTask is the progress of a task that has been started.
type ActiveTask struct {
	Executing bool    `boinc:"active_task_state"`
	Fraction  float64 `boinc:"fraction_done"`
	Elapsed   float64 `boinc:"elapsed_time"`
}

// Encode returns the request as it is sent: as well-formed XML, on which managers insist. It holds secrets.
func (r *ManagerRequest) Encode() []byte {
	strict := *r
	strict.Opaque, strict.WebPreferences = boincxml.WellFormed(r.Opaque), boincxml.WellFormed(r.WebPreferences)
	const declaration = `<?xml version="1.0" encoding="UTF-8" ?>` + "\n"
	return append([]byte(declaration), boincxml.Encode("acct_mgr_request", &strict)...)
}

// ParseManagerRequest reads a request, dropping values that it cannot read.
func ParseManagerRequest(text string) (*ManagerRequest, error) {
	root, err := parse(text, "acct_mgr_request", nil)
	if err != nil {
		return nil, err
	}
	r := new(ManagerRequest)
	boincxml.Decode(root, r)
	return r, nil
}

// ManagerReply is an account manager's orders.
type ManagerReply struct {
	ErrorNum int `boinc:"error_num,omit"`
	// Managers put the cause in one or the other.
	Error        string `boinc:"error,omit"`
	ErrorMessage string `boinc:"error_msg,omit"`

	Name     string `boinc:"name,omit"`
	UserName string `boinc:"user_name,omit"`
	TeamName string `boinc:"team_name,omit"`
	// Authenticator, if sent, replaces the login in later requests.
	Authenticator Secret   `boinc:"authenticator,omit"`
	SigningKey    string   `boinc:"signing_key,raw,omit"`
	Opaque        string   `boinc:"opaque,raw,omit"`
	RepeatSeconds float64  `boinc:"repeat_sec,omit"`
	Messages      []string `boinc:"message"`

	Dynamic          bool `boinc:"dynamic,flag"`
	NoProjectNotices bool `boinc:"no_project_notices,flag"`
	SendAllTasks     bool `boinc:"send_tasks_all,flag"`
	SendActiveTasks  bool `boinc:"send_tasks_active,flag"`

	GlobalPreferences string    `boinc:"global_preferences,raw,omit"`
	Venue             string    `boinc:"host_venue,omit"`
	Keywords          *Keywords `boinc:"user_keywords"`
	Accounts          []Account `boinc:"account"`

	// Unreadable names the values that were dropped.
	Unreadable []string
}

// Keywords are the fields and places of research that a volunteer is for and against, by number.
type Keywords struct {
	Yes []int `boinc:"yes"`
	No  []int `boinc:"no"`
}

// Account is a manager's orders for one project. A pointer is nil where it gives none.
type Account struct {
	URL string `boinc:"url"`
	// Signature is that of a file which holds just the URL.
	Signature string `boinc:"url_signature,raw,omit"`
	Key       Secret `boinc:"authenticator,omit"`

	Detach         bool     `boinc:"detach,omit"`
	Update         bool     `boinc:"update,omit"`
	AbortUnstarted bool     `boinc:"abort_not_started,omit"`
	Suspend        *bool    `boinc:"suspend"`
	NoNewWork      *bool    `boinc:"dont_request_more_work"`
	DetachWhenDone *bool    `boinc:"detach_when_done"`
	Share          *float64 `boinc:"resource_share"`

	NoCPU     bool     `boinc:"no_cpu,omit"`
	NoNVIDIA  bool     `boinc:"no_cuda,omit"`
	NoAMD     bool     `boinc:"no_ati,omit"`
	NoWorkFor []string `boinc:"no_rsc"` // type names

	// A dynamic manager keeps the credit, and says what the host had done before it last left the project.
	UserCredit        float64 `boinc:"user_total_ec,omit"`
	UserAverageCredit float64 `boinc:"user_avg_ec,omit"`
	Tally
}

// Refused returns the resources for which no work is to be asked.
func (a *Account) Refused() (refused []Resource) {
	named := map[Resource]bool{CPU: a.NoCPU, NVIDIA: a.NoNVIDIA, AMD: a.NoAMD}
	for _, name := range a.NoWorkFor {
		if r, ok := ResourceOfType(name); ok {
			named[r] = true
		}
	}
	for _, r := range Resources() {
		if named[r] {
			refused = append(refused, r)
		}
	}
	return refused
}

// Encode returns the reply as a manager sends it.
func (r *ManagerReply) Encode() []byte { return boincxml.Encode("acct_mgr_reply", r) }

// ParseManagerReply reads a reply, dropping values that it cannot read.
func ParseManagerReply(text string) (*ManagerReply, error) {
	root, err := parse(text, "acct_mgr_reply", nil)
	if err != nil {
		return nil, err
	}
	r := new(ManagerReply)
	for _, bad := range boincxml.Decode(root, r) {
		// Managers write an empty element for what is not set.
		if bad.Element.Text() != "" {
			r.Unreadable = append(r.Unreadable, bad.Error())
		}
	}
	return r, nil
}

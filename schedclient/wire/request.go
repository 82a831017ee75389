package wire

import (
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
)

// AnonymousPlatform is the platform of a host that brings its own applications.
const AnonymousPlatform = "anonymous"

// Request is a scheduler request.
type Request struct {
	Authenticator Secret `boinc:"authenticator"`
	HostID        int64  `boinc:"hostid"`
	// Seqno must never go back: the server would write off the host's tasks.
	Seqno         int64 `boinc:"rpc_seqno"`
	ClientMajor   int   `boinc:"core_client_major_version"`
	ClientMinor   int   `boinc:"core_client_minor_version"`
	ClientRelease int   `boinc:"core_client_release"`
	// ClientBrand names a client that is not the stock one.
	ClientBrand string `boinc:"client_brand,omit"`

	ShareFraction            float64 `boinc:"resource_share_fraction"`
	RunnableShareFraction    float64 `boinc:"rrs_fraction"`
	PotentialShareFraction   float64 `boinc:"prrs_fraction"`
	DurationCorrectionFactor float64 `boinc:"duration_correction_factor"`
	AllowMultipleClients     bool    `boinc:"allow_multiple_clients"`
	DontSendWork             bool    `boinc:"dont_send_work"`
	DontUseDocker            bool    `boinc:"dont_use_docker,omit"`
	DontUseWSL               bool    `boinc:"dont_use_wsl,omit"`

	// WorkSeconds at 0 makes an old server send nothing, and a new one give no
	// reason for sending nothing.
	WorkSeconds  float64 `boinc:"work_req_seconds"`
	CPUSeconds   float64 `boinc:"cpu_req_secs"`
	CPUInstances float64 `boinc:"cpu_req_instances"`
	CPUDelay     float64 `boinc:"estimated_delay"`

	KnowsPlanClasses bool       `boinc:"client_cap_plan_class"`
	Platform         string     `boinc:"platform_name"`
	AltPlatforms     []Platform `boinc:"alt_platform"`
	// CodeSignKey is kept as written, because the server compares it unparsed.
	CodeSignKey string `boinc:"code_sign_key,raw,omit"`

	// Preferences are those in force; AccountPreferences, those from the web.
	Preferences        *Preferences `boinc:"working_global_preferences>global_preferences"`
	AccountPreferences *Preferences `boinc:"global_preferences"`
	Venue              string       `boinc:"host_venue,omit"`
	// Keywords come from an account manager.
	Keywords *Keywords `boinc:"user_keywords"`

	// CPID is the oldest cross-project id of the volunteer's accounts with this one's email address.
	CPID string `boinc:"cross_project_id,omit"`

	TimeStats TimeStats `boinc:"time_stats"`
	NetStats  NetStats  `boinc:"net_stats,omit"`
	Host      HostInfo  `boinc:"host_info"`
	DiskUsage DiskUsage `boinc:"disk_usage"`
	Coprocs   Coprocs   `boinc:"coprocs,omit"`

	Reports     []Report     `boinc:"result"`
	Trickles    []Trickle    `boinc:"msg_from_host,raw"`
	StickyFiles []StickyFile `boinc:"file_info"`
	AppVersions []AppVersion `boinc:"app_versions>app_version"`
	// Held is nil when the request has no list of tasks. That turns off resends
	// and hides the tasks from limits; an empty list says that none is held.
	Held *HeldTasks `boinc:"other_results"`
	// Workload lets a server that has asked for it check that new tasks would be in time.
	Workload *Workload `boinc:"in_progress_results"`
}

// Workload lists the tasks, of all projects, that are still to be computed.
type Workload struct {
	Tasks []TaskInProgress `boinc:"ip_result"`
}

// TaskInProgress is one entry of a [Workload].
type TaskInProgress struct {
	Name      string  `boinc:"name"`
	Deadline  float64 `boinc:"report_deadline"`
	Remaining float64 `boinc:"time_remaining"`
	CPUs      float64 `boinc:"avg_ncpus"`
	NVIDIA    float64 `boinc:"ncudas,omit"`
	AMD       float64 `boinc:"natis,omit"`
	Intel     float64 `boinc:"nintel_gpus,omit"`
}

// Platform is a further platform whose applications the host can run.
type Platform struct {
	Name string `boinc:"name"`
}

// HeldTasks lists the tasks that the host has and is not reporting.
type HeldTasks struct {
	Tasks []HeldTask `boinc:"other_result"`
}

// HeldTask is one entry of [HeldTasks].
type HeldTask struct {
	Name string `boinc:"name"`
	// Version is an index into Request.AppVersions. Old clients send none.
	Version   *int   `boinc:"app_version"`
	PlanClass string `boinc:"plan_class,omit"`
}

// StickyFile is a file that the host keeps between tasks.
type StickyFile struct {
	Name   string `boinc:"name"`
	Size   int64  `boinc:"nbytes"`
	Status int    `boinc:"status"` // 1 when the file is present
}

// ClientVersion returns the client's version as plan classes compare it: 8.2.4 is 80204.
func (r *Request) ClientVersion() int {
	return 10000*r.ClientMajor + 100*r.ClientMinor + r.ClientRelease
}

// Demand returns what is asked for a resource.
func (r *Request) Demand(res Resource) Demand {
	if res == CPU {
		return Demand{r.CPUSeconds, r.CPUInstances, r.CPUDelay}
	}
	if block := r.Coprocs.Of(res); block != nil {
		return block.Demand
	}
	return Demand{}
}

// SetDemand sets what is asked for the CPU, or for a GPU resource that has a block.
func (r *Request) SetDemand(res Resource, d Demand) {
	if res == CPU {
		r.CPUSeconds, r.CPUInstances, r.CPUDelay = d.Seconds, d.Instances, d.EstimatedDelay
	} else if block := r.Coprocs.Of(res); block != nil {
		block.Demand = d
	}
}

// WantsWork reports whether any seconds are asked for.
func (r *Request) WantsWork() bool {
	for _, res := range Resources() {
		if r.Demand(res).Seconds > 0 {
			return true
		}
	}
	return r.WorkSeconds > 0
}

// Encode returns the request as it is sent. It holds the account key.
func (r *Request) Encode() []byte { return boincxml.Encode("scheduler_request", r) }

// ParseRequest reads a request as the server does, dropping values that it
// cannot read. With [ErrCutOff] it also returns what was there.
func ParseRequest(text string) (*Request, error) {
	root, err := parse(text, "scheduler_request", nil)
	if root == nil {
		return nil, err
	}
	r := new(Request)
	boincxml.Decode(root, r)
	if root.Child("other_results").SelfClosed() {
		r.Held = nil
	}
	if root.Child("coprocs") == nil {
		// Where some 6.x clients put it.
		boincxml.Decode(root.Child("host_info").Child("coprocs"), &r.Coprocs)
	}
	return r, err
}

// Redact returns text with an account key blanked, fit to store or show.
func Redact(text string, key Secret) string {
	if key == "" {
		return text
	}
	return strings.ReplaceAll(text, string(key), key.String())
}

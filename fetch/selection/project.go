// Package selection is a model of BOINC's scheduler: which app versions suit a
// host, which tasks a request gets, and why it gets no more.
//
// A [Project] is what the server knows. [Predict] answers one request and
// explains the answer; a [Server] answers many and remembers them. Time, in
// Unix seconds, and randomness are passed in. A nil source of randomness takes
// the likeliest turn each time.
package selection

// Project is all that a scheduler knows. Neither [Predict] nor a [Server] changes it.
type Project struct {
	Config Config
	// Classes is nil for a project that uses the built-in plan classes.
	Classes []PlanClass
	// KeepBuiltIn lets the built-in classes stand beside Classes. No server does
	// so; it is for a project whose classes can only be guessed.
	KeepBuiltIn bool
	Catalog
	// Warnings lists what [Load] repaired or passed over.
	Warnings []FileError
}

// NewProject returns a project with the options of a freshly made one, to be changed in code.
func NewProject(catalog Catalog) *Project {
	p := &Project{Config: serverDefaults(), Catalog: catalog}
	p.Config.DailyQuota = 500
	return p
}

// Config holds the options of config.xml and config_aux.xml that bear on a reply.
type Config struct {
	MasterURL string `boinc:"master_url"`
	Name      string `boinc:"long_name"`
	Ended     bool   `boinc:"ended"`

	// TasksPerReply is multiplied by usable CPUs + GPUMultiplier x GPUs; 0 is no limit.
	TasksPerReply int `boinc:"max_wus_to_send"`
	GPUMultiplier int `boinc:"gpu_multiplier"`
	MaxCPUs       int `boinc:"max_ncpus"`
	// DailyQuota is per host, version and processor. At 0, a host gets a version only once.
	DailyQuota int `boinc:"daily_result_quota"`
	// Limits count the tasks in progress of the whole project, and AppLimits those of one app.
	Limits    Limits
	AppLimits []Limits

	MinIntervalSeconds int     `boinc:"min_sendwork_interval"`
	NextRPCSeconds     float64 `boinc:"next_rpc_delay"`
	MaintenanceSeconds float64 `boinc:"maintenance_delay"`
	SendNothing        bool    `boinc:"dont_send_jobs"`
	SkipWhenEmpty      bool    `boinc:"nowork_skip"`
	ResendLost         bool    `boinc:"resend_lost_results"`
	SendAborts         bool    `boinc:"send_result_abort"`
	MaxReportsRead     int     `boinc:"max_results_accepted"`
	MaxReportsHandled  int     `boinc:"report_max"`

	IgnoreDeadlines bool    `boinc:"ignore_delay_bound"`
	MinFreeDiskGB   float64 `boinc:"default_disk_min_free_gb"`

	PreferPrimaryPlatform bool `boinc:"prefer_primary_platform"`
	// RandomFactor scales the noise in the ranking of versions.
	RandomFactor     float64 `boinc:"version_select_random_factor"`
	IgnoreStatistics bool    `boinc:"rte_no_stats"`
	EstimateFromPeak bool    `boinc:"estimate_flops_from_hav_pfc"`

	MinClient int `boinc:"min_core_client_version"`
	// NextMinClient is announced to older clients until NextMinClientAt.
	NextMinClient   int     `boinc:"min_core_client_version_announced"`
	NextMinClientAt float64 `boinc:"min_core_client_upgrade_deadline"`
	// The patterns see the name and version, or the vendor and model, with a tab between.
	BannedSystems []string `boinc:"ban_os"`
	BannedCPUs    []string `boinc:"ban_cpu"`

	Older Older `boinc:"older_server"`
}

func serverDefaults() Config {
	return Config{TasksPerReply: 10, MaxCPUs: 64, MaintenanceSeconds: 3600, MinFreeDiskGB: 1, RandomFactor: 1}
}

// Limits caps the tasks that a host has in progress.
type Limits struct {
	App   string `boinc:"app_name"`
	Total Limit  `boinc:"total_limit"`
	CPU   Limit  `boinc:"cpu_limit"`
	GPU   Limit  `boinc:"gpu_limit"` // for each vendor
}

// Limit is a number of tasks; 0 is no limit.
type Limit struct {
	Tasks        int  `boinc:"jobs"`
	PerProcessor bool `boinc:"per_proc"`
}

// Older makes the model answer as older or proposed servers do. These
// behaviours are taken from volunteers' and developers' reports, not from
// recordings. The zero value is today's server.
type Older struct {
	// ResendIgnoresRequest resends a lost task as the fastest version, asked for or not.
	ResendIgnoresRequest bool `boinc:"resend_ignores_request"`
	// SharedGPULimit holds all vendors to one GPU limit, and serves NVIDIA, AMD, Intel in turn.
	SharedGPULimit bool `boinc:"shared_gpu_limit"`
	// OnlyWorkSeconds reads work_req_seconds, and no request for a resource.
	OnlyWorkSeconds bool `boinc:"only_work_req_seconds"`
	// FeederSlots is how many jobs the scheduler can reach before the feeder
	// runs empty; 0 is all. The slots are refilled between requests, at most
	// once in FeederRefillSeconds.
	FeederSlots         int      `boinc:"feeder_slots"`
	FeederRefillSeconds float64  `boinc:"feeder_refill_seconds"`
	Dispatch            Dispatch `boinc:"dispatch"`
}

// Dispatch is a rule for giving a job to a resource.
type Dispatch string

// The rules.
const (
	// ByPass is today's: each resource is filled in turn, Apple, Intel, AMD, NVIDIA, CPU.
	ByPass Dispatch = ""
	// ByFLOPS gives each job to the wanted resource with the highest projected speed, as in 2012.
	ByFLOPS Dispatch = "flops"
	// ByRequest gives each job to the resource with the most seconds still wanted.
	ByRequest Dispatch = "request"
	// ByRequestPerInstance divides those seconds by the number of processors first.
	ByRequestPerInstance Dispatch = "request-per-instance"
)

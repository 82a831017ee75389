package appconfig

import (
	"regexp"
	"slices"
	"strings"
)

// ClientConfig holds the options of cc_config.xml that fetchagent acts on.
// [Report.Settings] lists the others too.
type ClientConfig struct {
	UseAllGPUs bool        `boinc:"use_all_gpus"`
	NoGPUs     bool        `boinc:"no_gpus"`
	NoOpenCL   bool        `boinc:"no_opencl"`
	Exclusions []Exclusion `boinc:"exclude_gpu"`
	// Ignored lists, by GPU type, the device numbers that are never used.
	Ignored map[string][]int
	Coprocs []Coproc `boinc:"coproc"` // declared by hand

	AllowRemoteGUIRPC bool `boinc:"allow_remote_gui_rpc"`
	DisallowAttach    bool `boinc:"disallow_attach"`
	SimpleGUIOnly     bool `boinc:"simple_gui_only"`

	// LogFlags has those that the file sets, on or off.
	LogFlags      map[string]bool
	EventLogLines *int `boinc:"max_event_log_lines"` // that a front end keeps; 0 is all
	CreditDays    int  `boinc:"save_stats_days"`     // 0 is the default of 30

	SkipBenchmarks     bool `boinc:"skip_cpu_benchmarks"`
	UnsignedAppsOK     bool `boinc:"unsigned_apps_ok"`
	DontCheckFileSizes bool `boinc:"dont_check_file_sizes"`

	NCPUs                    int      `boinc:"ncpus"` // acts as if the host had this many; 0 or less: as it has
	FetchMinimalWork         bool     `boinc:"fetch_minimal_work"`
	ReportResultsImmediately bool     `boinc:"report_results_immediately"` // also set by exit_when_idle
	AltPlatforms             []string `boinc:"alt_platform"`
	NoAltPlatform            bool     `boinc:"no_alt_platform"`
	MaxTasksReported         int      `boinc:"max_tasks_reported"` // in one request; 0 is no limit

	// ExclusiveApps stop all work while they run, and ExclusiveGPUApps that on GPUs.
	ExclusiveApps    []string `boinc:"exclusive_app"`
	ExclusiveGPUApps []string `boinc:"exclusive_gpu_app"`
	// IgnoredTerminals begin the paths of those at which typing does not count as use.
	IgnoredTerminals  []string `boinc:"ignore_tty"`
	StartDelaySeconds float64  `boinc:"start_delay"`
	DontSuspendNCI    bool     `boinc:"dont_suspend_nci"`
	NoRDPCheck        bool     `boinc:"no_rdp_check"`
	RECHalfLifeDays   float64  `boinc:"rec_half_life_days"` // 0 is the default of 10
	MaxOverdueDays    *float64 `boinc:"max_overdue_days"`   // nil or negative: no limit

	// The priorities run from 0, the lowest, to 4; 2 is normal. Special is that of tasks that do more than compute on a CPU.
	ProcessPriority     *int `boinc:"process_priority"`
	SpecialPriority     *int `boinc:"process_priority_special"`
	NoPriorityChange    bool `boinc:"no_priority_change"`
	LowerClientPriority bool `boinc:"lower_client_priority"`
	StderrHead          bool `boinc:"stderr_head"`

	ExitWhenIdle    bool `boinc:"exit_when_idle"`
	ExitBeforeStart bool `boinc:"exit_before_start"`
	ExitAfterFinish bool `boinc:"exit_after_finish"`
	AbortJobsOnExit bool `boinc:"abort_jobs_on_exit"`

	DeviceName      string `boinc:"device_name"`
	SuppressNetInfo bool   `boinc:"suppress_net_info"`
	NoDiskUsage     bool   `boinc:"no_disk_usage"`

	Proxy     Proxy  `boinc:"proxy_info"`
	ProxyAuth string `boinc:"force_auth"` // the only method by which the proxy gets its password
	HTTP10    bool   `boinc:"http_1_0"`
	// These are 0 where the default holds.
	MaxTransfers           int `boinc:"max_file_xfers"`
	MaxTransfersPerProject int `boinc:"max_file_xfers_per_project"`
	TransferTimeoutSeconds int `boinc:"http_transfer_timeout"`
	LeastBytesPerSecond    int `boinc:"http_transfer_timeout_bps"`
}

// Exclusion keeps a project, or one of its apps, off a GPU.
type Exclusion struct {
	URL    string `boinc:"url"`
	Device *int   `boinc:"device_num"` // nil: every device
	Type   string `boinc:"type"`       // "": every type
	App    string `boinc:"app"`        // "": every app
}

// ignoreTags gives the option that makes the client ignore a device of each type.
var ignoreTags = map[string]string{
	"NVIDIA": "ignore_nvidia_dev", "ATI": "ignore_ati_dev", "intel_gpu": "ignore_intel_dev", "apple_gpu": "ignore_apple_dev",
}

// ReadClientConfig reads a cc_config.xml.
func ReadClientConfig(content []byte) (Reading[ClientConfig], error) {
	return read(KindClientConfig, content, clientConfig)
}

func clientConfig(root *setting) ClientConfig {
	c := ClientConfig{NCPUs: -1, Ignored: map[string][]int{}}
	for options := range root.all("options") {
		fill(options, &c)
		c.ReportResultsImmediately = c.ReportResultsImmediately || c.ExitWhenIdle
		for gpuType, tag := range ignoreTags {
			for s := range options.all(tag) {
				c.Ignored[gpuType] = append(c.Ignored[gpuType], int(s.number()))
			}
		}
	}
	for flags := range root.all("log_flags") {
		c.LogFlags = map[string]bool{}
		for _, flag := range flags.children {
			c.LogFlags[flag.name] = flag.number() != 0
		}
	}
	for i := range c.Exclusions {
		x := &c.Exclusions[i]
		if x.URL = canonicalURL(x.URL); x.Device != nil && *x.Device < 0 {
			x.Device = nil
		}
	}
	return c
}

// Ignores reports whether a device is kept from all work.
func (c ClientConfig) Ignores(gpuType string, device int) bool {
	return c.NoGPUs || slices.Contains(c.Ignored[gpuType], device)
}

// Excludes reports whether an exclusion keeps an app off a device. With app ""
// it reports whether the whole project is kept off it.
func (c ClientConfig) Excludes(projectURL, app, gpuType string, device int) bool {
	return slices.ContainsFunc(c.Exclusions, func(x Exclusion) bool { return x.Covers(projectURL, app, gpuType, device) })
}

// Covers is [ClientConfig.Excludes] for one exclusion.
func (x Exclusion) Covers(projectURL, app, gpuType string, device int) bool {
	return (x.Device == nil || *x.Device == device) && (x.Type == "" || x.Type == gpuType) &&
		(x.App == "" || x.App == app) && SameProject(x.URL, projectURL)
}

// SameProject compares project URLs as the stock client does: the scheme, the
// case of the host and doubled or final slashes make no difference.
func SameProject(a, b string) bool { return a == b || address(a) == address(b) }

var slashes = regexp.MustCompile(`/+`)

func address(url string) string {
	if _, rest, ok := strings.Cut(url, "://"); ok {
		url = rest
	}
	host, path, _ := strings.Cut(slashes.ReplaceAllString(url+"/", "/"), "/")
	return strings.ToLower(host) + "/" + path
}

func canonicalURL(url string) string {
	if strings.Index(url, "://") == len("https") {
		return "https://" + address(url)
	}
	return "http://" + address(url)
}

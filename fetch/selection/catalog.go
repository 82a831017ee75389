package selection

import (
	"cmp"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Catalog is what the project's database holds. InProgress, Records and Host
// describe the host that sends the first request.
type Catalog struct {
	Apps     []App     `json:"apps"`
	Versions []Version `json:"app_versions"`
	// Platforms are known to the project besides those of Versions.
	Platforms  []string     `json:"platforms"`
	Jobs       []Jobs       `json:"jobs"`
	InProgress []InProgress `json:"in_progress"`
	Records    []Record     `json:"host_app_versions"`
	Host       Host         `json:"host"`
	User       User         `json:"user"`
	// FLOPS95 is the 95th percentile of CPU speed among all hosts; 0 means 3.3e9.
	FLOPS95 float64 `json:"host_fpops_p95"`
	Stopped bool    `json:"scheduler_stopped"`
}

// App is an application.
type App struct {
	Name       string `json:"name"`
	Title      string `json:"title"` // for messages; Name if empty
	Beta       bool   `json:"beta"`
	Deprecated bool   `json:"deprecated"`
	MinVersion int    `json:"min_version"`
}

// Version is a build of an app for one platform and plan class.
type Version struct {
	App        string `json:"app"`
	Platform   string `json:"platform"`
	VersionNum int    `json:"version_num"` // 0 means 100
	PlanClass  string `json:"plan_class"`
	MinClient  int    `json:"min_client"`
	MaxClient  int    `json:"max_client"`
	Beta       bool   `json:"beta"`
	Deprecated bool   `json:"deprecated"`
	// PeakRatio is the mean of peak over achieved speed, across all hosts.
	PeakSamples float64 `json:"pfc_n"`
	PeakRatio   float64 `json:"pfc_avg"`
}

// ID returns the name that replies give the version.
func (v *Version) ID() wire.VersionID {
	return wire.VersionID{App: v.App, VersionNum: cmp.Or(v.VersionNum, 100), Platform: v.Platform, PlanClass: v.PlanClass}
}

// Job is the size of a job. A zero stands for the default given beside the field.
type Job struct {
	FLOP         float64 `json:"fpops_est"`       // 3.6e12
	FLOPBound    float64 `json:"fpops_bound"`     // 10 x FLOP
	MemoryMB     float64 `json:"memory_bound_mb"` // 100
	DiskMB       float64 `json:"disk_bound_mb"`   // 100
	DelaySeconds float64 `json:"delay_bound"`     // a week
	Batch        int     `json:"batch"`
}

func (j Job) withDefaults() Job {
	j.FLOP = cmp.Or(j.FLOP, 3.6e12)
	j.FLOPBound = cmp.Or(j.FLOPBound, 10*j.FLOP)
	j.MemoryMB = cmp.Or(j.MemoryMB, 100)
	j.DiskMB = cmp.Or(j.DiskMB, 100)
	j.DelaySeconds = cmp.Or(j.DelaySeconds, 7*day)
	return j
}

// Jobs is a group of identical unsent jobs. Its size costs nothing.
type Jobs struct {
	App      string `json:"app"`
	Count    int    `json:"count"`
	Priority int    `json:"priority"`
	Job
}

// VersionRef picks one of the catalog's versions or, with Anonymous, the
// host's own version for a resource. VersionNum and Platform may be left out
// where one version fits.
type VersionRef struct {
	App        string        `json:"app"`
	PlanClass  string        `json:"plan_class"`
	VersionNum int           `json:"version_num"`
	Platform   string        `json:"platform"`
	Anonymous  wire.Resource `json:"anonymous_resource"`
}

// InProgress is a group of tasks that the server believes the host has.
type InProgress struct {
	VersionRef
	Names          []string `json:"names"`
	SentSecondsAgo float64  `json:"sent_seconds_ago"`
	// DeadlineInSeconds is nil for the deadline that follows from the delay bound.
	DeadlineInSeconds *float64 `json:"deadline_in_seconds"`
	Cancelled         bool     `json:"cancelled"`
	Validated         bool     `json:"already_validated"` // from another host's result
	Job
}

// Record is the host's history with a version. Without one it has no quota.
type Record struct {
	VersionRef
	History
}

// History is what a [Record] holds.
type History struct {
	Quota            int `json:"max_jobs_per_day"` // 0 means Config.DailyQuota
	JobsToday        int `json:"jobs_today"`
	ConsecutiveValid int `json:"consecutive_valid"`
	// PeakRatio is the mean of peak over achieved speed.
	PeakSamples float64 `json:"pfc_n"`
	PeakRatio   float64 `json:"pfc_avg"`
	// SecondsPerFLOP is the mean of elapsed time over estimated operations.
	TimeSamples    float64 `json:"et_n"`
	SecondsPerFLOP float64 `json:"et_avg"`
}

// Host is the server's record of the host. The rest of it is as in the first request.
type Host struct {
	ID    int64 `json:"id"` // 0 means the request's
	Seqno int64 `json:"rpc_seqno"`
	// LastRequestSecondsAgo is nil for an hour.
	LastRequestSecondsAgo *float64 `json:"last_rpc_seconds_ago"`
	Blocked               bool     `json:"blocked"`
}

// User is the account that all hosts belong to.
type User struct {
	// Key is empty for a project that accepts any.
	Key         wire.Secret `json:"authenticator"`
	Preferences Preferences `json:"prefs"`
	Name        string      `json:"name"` // "Volunteer" if empty
	Team        string      `json:"team"`

	// The rest is sent by a test project, and bears on none of the model's decisions.
	Venue         string   `json:"venue"`
	Credit        float64  `json:"credit"` // at the start
	CreditPerTask float64  `json:"credit_per_task"`
	Notices       []string `json:"notices"`
}

// Preferences are the account's settings on the project's web site.
type Preferences struct {
	NoCPU    bool `json:"no_cpu"`
	NoNVIDIA bool `json:"no_nvidia"`
	NoAMD    bool `json:"no_amd"`
	NoIntel  bool `json:"no_intel"`
	NoApple  bool `json:"no_apple"`
	// Apps are the selected ones; none means all.
	Apps           []string `json:"apps"`
	AllowOtherApps bool     `json:"allow_other_apps"`
	AllowBeta      bool     `json:"allow_beta"`
	MaxJobs        int      `json:"max_jobs"`
	MaxCPUs        int      `json:"max_cpus"`
	// Share is nil for 100.
	Share *float64 `json:"resource_share"`
	// Custom maps a tag to its text, for plan classes that read a preference.
	Custom map[string]string `json:"custom"`
}

func (p *Preferences) refuses(k kind) bool {
	return [kinds]bool{p.NoCPU, p.NoNVIDIA, p.NoAMD, p.NoIntel, p.NoApple}[k]
}

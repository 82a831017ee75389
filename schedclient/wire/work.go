package wire

import "strings"

// App is an application.
type App struct {
	Name              string `boinc:"name" json:",omitzero"`
	Title             string `boinc:"user_friendly_name,omit" json:",omitzero"`
	NonCPUIntensive   bool   `boinc:"non_cpu_intensive,omit" json:",omitzero"`
	Sporadic          bool   `boinc:"sporadic,omit" json:",omitzero"`
	FractionDoneExact bool   `boinc:"fraction_done_exact,omit" json:",omitzero"`
}

// Usage is what a task occupies while it runs, and how fast it is thought to go.
type Usage struct {
	CPUs   float64    `boinc:"avg_ncpus,omit" json:",omitzero"`
	FLOPS  float64    `boinc:"flops,omit" json:",omitzero"`
	Coproc *CoprocUse `boinc:"coproc" json:",omitzero"`
	// Cmdline follows the workunit's own arguments.
	Cmdline string `boinc:"cmdline,omit" json:",omitzero"`
}

// CoprocUse is a number of coprocessors, which may be a fraction.
type CoprocUse struct {
	Type  string  `boinc:"type" json:",omitzero"`
	Count float64 `boinc:"count" json:",omitzero"`
}

// Resource returns the resource that the task is work for.
func (u *Usage) Resource() Resource {
	if u.GPUs() == 0 {
		return CPU
	}
	r, _ := ResourceOfType(u.Coproc.Type)
	return r
}

// GPUs returns the number of GPUs used.
func (u *Usage) GPUs() float64 {
	if u.Coproc == nil {
		return 0
	}
	return u.Coproc.Count
}

// Instances returns how many devices of its resource the task occupies.
func (u *Usage) Instances() float64 {
	if u.Resource() == CPU {
		return u.CPUs
	}
	return u.GPUs()
}

// VersionID identifies an app version within a project.
type VersionID struct {
	App        string `boinc:"app_name"`
	VersionNum int    `boinc:"version_num"`
	Platform   string `boinc:"platform,omit"`
	PlanClass  string `boinc:"plan_class,omit"`
}

// AppVersion is a build of an application.
type AppVersion struct {
	VersionID
	APIVersion string    `boinc:"api_version,omit" json:",omitzero"`
	Files      []FileRef `boinc:"file_ref" json:",omitzero"`
	FilePrefix string    `boinc:"file_prefix,omit" json:",omitzero"`
	Usage
	// GPURAM is the video memory that a task needs; 0 when the server does not say.
	GPURAM       int64 `boinc:"gpu_ram,omit" json:",omitzero"`
	IsWrapper    bool  `boinc:"is_wrapper,flag" json:",omitzero"`
	DontThrottle bool  `boinc:"dont_throttle,flag" json:",omitzero"`
	NeedsNetwork bool  `boinc:"needs_network,flag" json:",omitzero"`
}

// FileRef gives a file the name under which an application opens it.
type FileRef struct {
	Name        string `boinc:"file_name" json:",omitzero"`
	OpenName    string `boinc:"open_name,omit" json:",omitzero"`
	MainProgram bool   `boinc:"main_program,flag" json:",omitzero"`
	Copy        bool   `boinc:"copy_file,flag" json:",omitzero"`
	Optional    bool   `boinc:"optional,flag" json:",omitzero"`
}

// File is a file to download, or one that a task will produce.
type File struct {
	Name string `boinc:"name" json:",omitzero"`
	// URLs serve both directions; see [File.Sources] and [File.Destinations].
	URLs         []string `boinc:"url" json:",omitzero"`
	DownloadURLs []string `boinc:"download_url" json:",omitzero"`
	UploadURLs   []string `boinc:"upload_url" json:",omitzero"`
	GzippedURLs  []string `boinc:"gzipped_url" json:",omitzero"`
	Size         int64    `boinc:"nbytes,omit" json:",omitzero"` // of the plain file
	GzippedSize  int64    `boinc:"gzipped_nbytes,omit" json:",omitzero"`
	MaxSize      float64  `boinc:"max_nbytes,omit" json:",omitzero"`
	MD5          string   `boinc:"md5_cksum,omit" json:",omitzero"`
	Executable   bool     `boinc:"executable,flag" json:",omitzero"`
	Sticky       bool     `boinc:"sticky,flag" json:",omitzero"`
	// StickyLifetime is 0 for a file that stays until the server says otherwise.
	StickyLifetime float64 `boinc:"sticky_lifetime,omit" json:",omitzero"`
	GzipWhenDone   bool    `boinc:"gzip_when_done,flag" json:",omitzero"`
	// Signature is made with the project's code-signing key.
	Signature string `boinc:"file_signature,omit" json:",omitzero"`
	// Certificate permits the upload, and is echoed to the upload handler.
	Certificate string `boinc:"xml_signature,omit" json:",omitzero"`
}

// Sources returns the addresses from which the plain file can be downloaded.
func (f *File) Sources() []string { return f.addresses(f.DownloadURLs, false) }

// Destinations returns the addresses to which the file can be uploaded.
func (f *File) Destinations() []string { return f.addresses(f.UploadURLs, true) }

func (f *File) addresses(explicit []string, upload bool) []string {
	var all []string
	for _, u := range f.URLs {
		if strings.Contains(u, "file_upload_handler") == upload {
			all = append(all, u)
		}
	}
	return append(all, explicit...)
}

// Workunit is a job's input and bounds.
type Workunit struct {
	Name        string    `boinc:"name" json:",omitzero"`
	App         string    `boinc:"app_name" json:",omitzero"`
	FLOP        float64   `boinc:"rsc_fpops_est" json:",omitzero"`
	FLOPBound   float64   `boinc:"rsc_fpops_bound" json:",omitzero"`
	MemoryBound float64   `boinc:"rsc_memory_bound" json:",omitzero"`
	DiskBound   float64   `boinc:"rsc_disk_bound" json:",omitzero"`
	CommandLine string    `boinc:"command_line,omit" json:",omitzero"`
	Inputs      []FileRef `boinc:"file_ref" json:",omitzero"`
	// Usage, where it has CPUs or a coprocessor, replaces the version's.
	Usage
}

// Result assigns a workunit to this host. BOINC's users call it a task.
type Result struct {
	Name       string    `boinc:"name" json:",omitzero"`
	Workunit   string    `boinc:"wu_name" json:",omitzero"`
	Deadline   float64   `boinc:"report_deadline" json:",omitzero"`
	Platform   string    `boinc:"platform,omit" json:",omitzero"`
	VersionNum int       `boinc:"version_num,omit" json:",omitzero"`
	PlanClass  string    `boinc:"plan_class,omit" json:",omitzero"`
	Outputs    []FileRef `boinc:"file_ref" json:",omitzero"`
	// ReportImmediately asks that the task be reported as soon as it is done.
	ReportImmediately bool `boinc:"report_immediately,flag" json:",omitzero"`
}

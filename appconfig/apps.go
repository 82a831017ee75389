package appconfig

import "github.com/fetchagent/fetchagent/schedclient/wire"

// AppConfig is a project's app_config.xml. Zero means that a value is not set.
type AppConfig struct {
	Apps                     []App        `boinc:"app"`
	Versions                 []AppVersion `boinc:"app_version"`
	ProjectMaxConcurrent     int          `boinc:"project_max_concurrent"`
	ReportResultsImmediately bool         `boinc:"report_results_immediately"`
}

// App holds the settings for all versions of one app.
type App struct {
	Name          string `boinc:"name"`
	MaxConcurrent int    `boinc:"max_concurrent"`
	// Usage is what a task of any of the app's GPU versions reserves.
	Usage                    `boinc:"gpu_versions"`
	FractionDoneExact        bool `boinc:"fraction_done_exact"`
	ReportResultsImmediately bool `boinc:"report_results_immediately"`
}

// Usage is what one task reserves.
type Usage struct {
	GPUs float64 `boinc:"gpu_usage"`
	CPUs float64 `boinc:"cpu_usage"`
}

// AppVersion holds the settings for an app's versions of one plan class.
type AppVersion struct {
	App         string  `boinc:"app_name"`
	PlanClass   string  `boinc:"plan_class"`
	CPUs        float64 `boinc:"avg_ncpus"`
	GPUs        float64 `boinc:"ngpus"`
	CommandLine string  `boinc:"cmdline"`
}

// ReadAppConfig reads an app_config.xml.
func ReadAppConfig(content []byte) (Reading[AppConfig], error) {
	return read(KindAppConfig, content, decoded[AppConfig])
}

// App returns the settings for an app. Of several blocks for one app the last
// counts, except that it keeps an earlier usage if it sets none.
func (c AppConfig) App(name string) App {
	found := App{Name: name}
	for _, a := range c.Apps {
		if a.Name == name {
			if a.Usage == (Usage{}) {
				a.Usage = found.Usage
			}
			found = a
		}
	}
	return found
}

// Apply returns what a task of an app version reserves, given what the project
// says it does, and the command line to add, if any.
func (c AppConfig) Apply(app, planClass string, project Usage) (usage Usage, commandLine string) {
	usage = project
	override := func(u Usage) {
		if u.GPUs > 0 && project.GPUs > 0 {
			usage.GPUs = u.GPUs
		}
		if u.CPUs > 0 {
			usage.CPUs = u.CPUs
		}
	}
	if project.GPUs > 0 {
		override(c.App(app).Usage)
	}
	for _, v := range c.Versions {
		if v.App == app && v.PlanClass == planClass {
			override(Usage{GPUs: v.GPUs, CPUs: v.CPUs})
			if v.CommandLine != "" {
				commandLine = v.CommandLine
			}
		}
	}
	return usage, commandLine
}

// AppInfo is an app_info.xml: the programs that a volunteer supplies in place
// of the project's own (the anonymous platform).
type AppInfo struct {
	Apps     []string      `boinc:"app>name"`
	Files    []InfoFile    `boinc:"file_info"`
	Versions []InfoVersion `boinc:"app_version"`
}

// InfoFile is a file in the project's directory.
type InfoFile struct {
	Name       string `boinc:"name"`
	Executable bool   `boinc:"executable"`
}

// InfoVersion is one program.
type InfoVersion struct {
	App          string    `boinc:"app_name"`
	Version      int       `boinc:"version_num"`
	Platform     string    `boinc:"platform"`
	PlanClass    string    `boinc:"plan_class"`
	APIVersion   string    `boinc:"api_version"`
	CPUs         float64   `boinc:"avg_ncpus"`
	FLOPS        float64   `boinc:"flops"`
	CommandLine  string    `boinc:"cmdline"`
	GPURAMBytes  float64   `boinc:"gpu_ram"`
	Coproc       Coproc    `boinc:"coproc"` // zero for a CPU version
	Files        []FileRef `boinc:"file_ref"`
	FilePrefix   string    `boinc:"file_prefix"`
	IsWrapper    bool      `boinc:"is_wrapper"`
	DontThrottle bool      `boinc:"dont_throttle"`
}

// Coproc is a number of processors of one type.
type Coproc struct {
	Type  string  `boinc:"type"`
	Count float64 `boinc:"count"`
}

// FileRef is a version's use of a file.
type FileRef struct {
	Name        string `boinc:"file_name"`
	OpenName    string `boinc:"open_name"`
	MainProgram bool   `boinc:"main_program"`
	Copy        bool   `boinc:"copy_file"`
}

// ReadAppInfo reads an app_info.xml.
func ReadAppInfo(content []byte) (Reading[AppInfo], error) {
	return read(KindAppInfo, content, decoded[AppInfo])
}

// Wire returns the version as a request describes it.
func (v InfoVersion) Wire() wire.AppVersion {
	own := wire.AppVersion{
		VersionID:  wire.VersionID{App: v.App, VersionNum: v.Version, Platform: v.Platform, PlanClass: v.PlanClass},
		Usage:      wire.Usage{CPUs: v.CPUs, FLOPS: v.FLOPS, Cmdline: v.CommandLine},
		APIVersion: v.APIVersion, GPURAM: int64(v.GPURAMBytes),
		FilePrefix: v.FilePrefix, IsWrapper: v.IsWrapper, DontThrottle: v.DontThrottle,
	}
	if v.Coproc.Count > 0 {
		own.Coproc = &wire.CoprocUse{Type: v.Coproc.Type, Count: v.Coproc.Count}
	}
	for _, f := range v.Files {
		own.Files = append(own.Files, wire.FileRef{Name: f.Name, OpenName: f.OpenName, MainProgram: f.MainProgram, Copy: f.Copy})
	}
	return own
}

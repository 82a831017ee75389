package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// ConfigCheck is the view of `config check FILE`. Its values are what the file's author meant.
type ConfigCheck struct {
	File                 string             `json:"file"`
	Kind                 appconfig.Kind     `json:"kind"`
	Apps                 []ConfiguredApp    `json:"apps"`
	AppVersions          []ConfiguredClass  `json:"app_versions"`
	ProjectMaxConcurrent *int               `json:"project_max_concurrent"`
	UseAllGPUs           *bool              `json:"use_all_gpus"`
	Exclusions           []ConfigExclusion  `json:"exclude_gpu"`
	Settings             []ConfigSetting    `json:"settings"`
	Discarded            bool               `json:"stock_discards_file"`
	Differences          []ConfigDifference `json:"stock_differences"`
	NamesChecked         bool               `json:"names_checked"`
	Findings             []ConfigFinding    `json:"findings"`

	agents bool
}

// ConfigFinding is a finding in a configuration file.
type ConfigFinding struct {
	finding.Finding
	File       string  `json:"file"`
	Line       *int    `json:"line"`
	Tag        *string `json:"tag"`
	Suggestion *string `json:"suggestion"`
	Repairable bool    `json:"repairable"`
}

// ConfiguredApp is an <app> of app_config.xml or app_info.xml.
type ConfiguredApp struct {
	Name          string   `json:"name"`
	MaxConcurrent *int     `json:"max_concurrent"`
	GPUUsage      *float64 `json:"gpu_usage"`
	CPUUsage      *float64 `json:"cpu_usage"`
}

// ConfiguredClass is an <app_version> of either.
type ConfiguredClass struct {
	App       string   `json:"app_name"`
	PlanClass *string  `json:"plan_class"`
	CPUs      *float64 `json:"avg_ncpus"`
	GPUs      *float64 `json:"ngpus"`
	GPUType   *string  `json:"type"`
	Cmdline   *string  `json:"cmdline"`
}

// ConfigExclusion is an <exclude_gpu>. Null stands for all.
type ConfigExclusion struct {
	URL    string  `json:"url"`
	Type   *string `json:"type"`
	App    *string `json:"app"`
	Device *int    `json:"device_num"`
}

// ConfigSetting is any value of a file.
type ConfigSetting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// ConfigDifference is a setting that the stock client reads otherwise than it was meant.
type ConfigDifference struct {
	Setting string  `json:"setting"`
	Meant   *string `json:"meant"`
	Stock   *string `json:"stock"`
}

// NewConfigCheck describes a checked file. namesChecked says that a client's projects were known.
func NewConfigCheck(file diagnose.ConfigFile, r *appconfig.Report, namesChecked bool) ConfigCheck {
	agents := isAgents(file)
	if agents {
		r = new(*r)
		r.Discarded, r.Differences = false, nil
		r.Findings = output.List(r.Findings, func(f appconfig.Fault) appconfig.Fault { return f.For("fetchagent") })
	}
	v := ConfigCheck{
		agents: agents, File: file.Path, Kind: file.Kind, Discarded: r.Discarded, NamesChecked: namesChecked,
		Apps: []ConfiguredApp{}, AppVersions: []ConfiguredClass{}, Exclusions: []ConfigExclusion{},
		Settings: output.List(r.Settings(), func(s appconfig.Setting) ConfigSetting { return ConfigSetting(s) }),
		Differences: output.List(r.Differences, func(d appconfig.Difference) ConfigDifference {
			return ConfigDifference{d.Setting, output.OrNull(d.Meant), output.OrNull(d.Stock)}
		}),
		Findings: output.List(r.Findings, func(f appconfig.Fault) ConfigFinding {
			return ConfigFinding{f.In(file.Path), file.Path, output.OrNull(f.Line), output.OrNull(f.Tag), output.OrNull(f.Suggestion), f.Repairable}
		}),
	}
	if agents {
		for _, f := range health.Settings.Check(&api.Limits{Unobeyed: health.Unobeyed(file.Path, file.Kind, r.Values())}) {
			v.Findings = append(v.Findings, ConfigFinding{Finding: f, File: file.Path})
		}
	}
	// The check has read the file within its limits, so these cannot fail.
	switch file.Kind {
	case appconfig.KindAppConfig:
		config, _ := appconfig.ReadAppConfig(file.Content)
		v.ProjectMaxConcurrent = output.OrNull(config.Meant.ProjectMaxConcurrent)
		v.Apps = output.List(config.Meant.Apps, func(a appconfig.App) ConfiguredApp {
			return ConfiguredApp{a.Name, output.OrNull(a.MaxConcurrent), output.OrNull(a.GPUs), output.OrNull(a.CPUs)}
		})
		v.AppVersions = output.List(config.Meant.Versions, func(a appconfig.AppVersion) ConfiguredClass {
			return ConfiguredClass{a.App, output.OrNull(a.PlanClass), output.OrNull(a.CPUs), output.OrNull(a.GPUs), nil, output.OrNull(a.CommandLine)}
		})
	case appconfig.KindAppInfo:
		info, _ := appconfig.ReadAppInfo(file.Content)
		v.Apps = output.List(info.Meant.Apps, func(name string) ConfiguredApp { return ConfiguredApp{Name: name} })
		v.AppVersions = output.List(info.Meant.Versions, func(a appconfig.InfoVersion) ConfiguredClass {
			return ConfiguredClass{a.App, output.OrNull(a.PlanClass), output.OrNull(a.CPUs), output.OrNull(a.Coproc.Count), output.OrNull(a.Coproc.Type), output.OrNull(a.CommandLine)}
		})
	case appconfig.KindClientConfig:
		config, _ := appconfig.ReadClientConfig(file.Content)
		v.UseAllGPUs = &config.Meant.UseAllGPUs
		v.Exclusions = output.List(config.Meant.Exclusions, func(x appconfig.Exclusion) ConfigExclusion {
			return ConfigExclusion{x.URL, output.OrNull(x.Type), output.OrNull(x.App), x.Device}
		})
	}
	return v
}

// isAgents reports whether a file lies where fetchagent, and not the stock client, reads it.
func isAgents(file diagnose.ConfigFile) bool {
	dir := filepath.Dir(file.Path)
	if file.Kind == appconfig.KindAppConfig || file.Kind == appconfig.KindAppInfo {
		dir = filepath.Join(dir, "..", "..")
	}
	_, err := os.Stat(filepath.Join(dir, statedb.FileName))
	return err == nil
}

// WriteText implements a view.
func (v ConfigCheck) WriteText(w io.Writer) {
	fmt.Fprintln(w, v.File)
	header := []string{"Setting", "Value"}
	stock := map[string]string{}
	rows := output.List(v.Settings, func(s ConfigSetting) []string { return []string{s.Name, s.Value} })
	for _, d := range v.Differences {
		if stock[d.Setting] = *cmp.Or(d.Stock, new("not set")); d.Meant == nil {
			rows = append(rows, []string{d.Setting, "unclear"})
		}
	}
	if len(stock) > 0 && !v.Discarded {
		header = []string{"Setting", "Meant", "The stock client reads"}
		for i, row := range rows {
			rows[i] = append(row, cmp.Or(stock[row[0]], "the same"))
		}
	}
	if len(rows) > 0 {
		output.Table(w, "  ", header, rows)
	}
	fmt.Fprintln(w)
	writeFindings(w, "", v.Plain())
	switch {
	case v.Discarded:
		fmt.Fprintln(w, "The stock client takes nothing from this file.")
	case len(v.Findings) == 0 && v.agents:
		fmt.Fprintln(w, "Nothing is wrong, and fetchagent obeys all of it.")
	case len(v.Findings) == 0:
		fmt.Fprintln(w, "Nothing is wrong, and the stock client reads it the same way.")
	}
	if slices.ContainsFunc(v.Findings, func(f ConfigFinding) bool { return f.Repairable }) {
		fmt.Fprintf(w, "To mend what is clear: fetchagent config repair %s\n", words.Shell(v.File))
	}
	if !v.NamesChecked && len(v.Apps)+len(v.AppVersions)+len(v.Exclusions) > 0 && v.Kind != appconfig.KindAppInfo {
		fmt.Fprintln(w, "App names and URLs were not checked; --boinc-dir names a client to check them against.")
	}
}

// Plain returns the findings without their places.
func (v ConfigCheck) Plain() []finding.Finding {
	return output.List(v.Findings, func(f ConfigFinding) finding.Finding { return f.Finding })
}

// ConfigChecks is the view of a check of several files.
type ConfigChecks struct {
	Files    []ConfigCheck     `json:"files"`
	Findings []finding.Finding `json:"findings"`
}

// NewConfigChecks gathers the checks.
func NewConfigChecks(checks []ConfigCheck) ConfigChecks {
	v := ConfigChecks{Files: append([]ConfigCheck{}, checks...), Findings: []finding.Finding{}}
	for _, c := range checks {
		v.Findings = append(v.Findings, c.Plain()...)
	}
	return v
}

// WriteText implements a view.
func (v ConfigChecks) WriteText(w io.Writer) {
	if len(v.Files) == 0 {
		fmt.Fprintln(w, "There is no such configuration file, so the defaults apply.")
	}
	for i, c := range v.Files {
		if i > 0 {
			fmt.Fprintln(w)
		}
		c.WriteText(w)
	}
}

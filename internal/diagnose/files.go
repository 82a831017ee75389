package diagnose

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/change"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// ConfigFile is a configuration file, or the place for one.
type ConfigFile struct {
	Path     string
	Kind     appconfig.Kind
	Project  string // its URL, for a file in a project's directory
	Content  []byte // nil if there is no file
	Modified time.Time
	// ProperPath is set for a file such as cc_config.xml.txt, which the client does not find.
	ProperPath string
}

// ReadConfigFile reads one file. Kind is empty if it cannot be told.
func ReadConfigFile(path string) (f ConfigFile, err error) {
	f.Path = path
	if f.Content, err = change.Read(path); err != nil {
		return f, err
	}
	if info, err := os.Stat(path); err == nil {
		f.Modified = info.ModTime()
	}
	if kind, ok := appconfig.KindOf(path, f.Content); ok {
		f.Kind = kind
	}
	if proper := properName(filepath.Base(path)); proper != "" && proper != filepath.Base(path) {
		f.ProperPath = filepath.Join(filepath.Dir(path), proper)
		// Windows and macOS find a file whatever its case.
		if SameFile(path, f.ProperPath) {
			f.ProperPath = ""
		}
	}
	return f, nil
}

// properName returns the name that the client looks for, if name is that or a
// slip for it. Backups such as cc_config.xml.bak are not slips.
func properName(name string) string {
	name = strings.ReplaceAll(strings.ToLower(name), "-", "_")
	stem, endings, _ := strings.Cut(name, ".")
	if slices.Contains([]string{"cc_config", "app_config", "app_info", "global_prefs_override"}, stem) &&
		slices.Contains([]string{"", "xml", "txt", "xml.txt", "xml.xml", "xml.rtf"}, endings) {
		return stem + ".xml"
	}
	return ""
}

// configFiles returns an entry for each file that the client reads. Where one
// is absent and lies there under a mistaken name, that has an entry too.
func configFiles(dir *stock.Dir) (files []ConfigFile, err error) {
	places := []ConfigFile{
		{Path: filepath.Join(dir.Path, appconfig.ClientConfigFile), Kind: appconfig.KindClientConfig},
		{Path: filepath.Join(dir.Path, appconfig.PreferencesOverrideFile), Kind: appconfig.KindPreferences},
	}
	for _, p := range dir.Projects {
		places = append(places, ConfigFile{Path: p.Files.AppConfig, Kind: appconfig.KindAppConfig, Project: p.URL},
			ConfigFile{Path: p.Files.AppInfo, Kind: appconfig.KindAppInfo, Project: p.URL})
	}
	for _, place := range places {
		for path := place.Path; path != ""; {
			f, err := ReadConfigFile(path)
			if err != nil {
				return nil, err
			}
			f.Kind, f.Project = place.Kind, place.Project
			if files, path = append(files, f), ""; f.Content == nil && f.Path == place.Path {
				path = Misnamed(place.Path)
			}
		}
	}
	return files, nil
}

// Misnamed returns a file beside path that was meant to have its name, or "".
func Misnamed(path string) string {
	entries, _ := os.ReadDir(filepath.Dir(path)) // Debian's projects/ cannot be listed
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && name != filepath.Base(path) && properName(name) == filepath.Base(path) {
			return filepath.Join(filepath.Dir(path), name)
		}
	}
	return ""
}

// Check checks the file against what a client knows, which may be nil.
func (f ConfigFile) Check(e *Evidence) (*appconfig.Report, error) {
	var host appconfig.Host
	if e != nil && (e.HasState() || e.Agent) {
		host = e.known(f)
	}
	r, err := appconfig.Check(f.Kind, f.Content, host)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	case f.Content != nil && len(f.Content) == 0:
		r.Empty(f.Kind)
	case f.ProperPath != "":
		_, err := os.Lstat(f.ProperPath)
		r.Misnamed(filepath.Base(f.Path), filepath.Base(f.ProperPath), err == nil)
	case e != nil && e.misplaced(f):
		r.Misplaced(f.Kind)
	}
	return r, nil
}

// misplaced reports whether a project's file lies in the data directory, or the reverse.
func (e *Evidence) misplaced(f ConfigFile) bool {
	if f.Content == nil || properName(filepath.Base(f.Path)) == "" {
		return false
	}
	if f.Kind == appconfig.KindAppConfig || f.Kind == appconfig.KindAppInfo {
		return SameFile(filepath.Dir(f.Path), e.Dir.Path)
	}
	return f.Project != ""
}

// SameFile reports whether two paths lead to one file or directory.
func SameFile(a, b string) bool {
	x, _ := os.Stat(a)
	y, _ := os.Stat(b)
	return x != nil && y != nil && os.SameFile(x, y)
}

// Repair returns the changes that mend what a check of the file found.
func (f ConfigFile) Repair(r *appconfig.Report) []change.File {
	if len(r.Findings) > 0 && r.Findings[0].Code == appconfig.WrongFileName && r.Findings[0].Repairable {
		return []change.File{{Path: f.ProperPath, After: r.Repaired}, {Path: f.Path, Before: f.Content}}
	}
	if !slices.ContainsFunc(r.Findings, func(f appconfig.Fault) bool { return f.Repairable }) {
		return nil
	}
	return []change.File{{Path: f.Path, Before: f.Content, After: r.Repaired}}
}

func (e *Evidence) known(f ConfigFile) appconfig.Host {
	host := appconfig.Host{Project: f.Project, Projects: []appconfig.Project{}}
	for _, p := range e.Dir.Projects {
		known := appconfig.Project{URL: p.URL}
		for _, a := range p.Apps {
			known.Apps = append(known.Apps, a.Name)
		}
		for _, v := range p.Versions {
			known.Versions = append(known.Versions, appconfig.AppVersion{App: v.App, PlanClass: v.PlanClass, CPUs: v.CPUs, GPUs: v.GPUs()})
		}
		host.Projects = append(host.Projects, known)
	}
	if len(e.Seen.Devices) > 0 && len(e.Dir.Config.Stock.Coprocs) == 0 {
		host.Devices = map[string][]int{}
		for _, d := range e.Seen.Devices {
			host.Devices[typeOf(&d)] = append(host.Devices[typeOf(&d)], d.StockNumber.Value)
		}
	}
	// A copy seldom includes the programs.
	if _, err := os.Stat(filepath.Join(e.Dir.Path, RecordingFile)); e.Local && err != nil {
		host.HasFile = func(name string) bool {
			_, err := os.Stat(filepath.Join(filepath.Dir(f.Path), name))
			return !os.IsNotExist(err)
		}
	}
	return host
}

func typeOf(d *probe.Device) string { return wire.Resource(d.Vendor).Type() }

// File returns the entry for a file that the client reads. Project is "" for
// those of the data directory itself.
func (e *Evidence) File(kind appconfig.Kind, project string) *ConfigFile {
	for i, f := range e.Files {
		if f.Kind == kind && f.Project == project && f.ProperPath == "" {
			return &e.Files[i]
		}
	}
	return nil
}

// content is nil for a file that is not among the evidence.
func (e *Evidence) content(kind appconfig.Kind, project string) []byte {
	return cmp.Or(e.File(kind, project), &ConfigFile{}).Content
}

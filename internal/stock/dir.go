// Package stock reads the data directory of BOINC's own client, from 6.10 to
// 8.x, and gives it the meaning that the client would. It never writes there.
package stock

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// MaxStateBytes is the largest state file that is read. 100,000 tasks take about 110 MB.
const MaxStateBytes = 1024 * textfile.MB

// CoprocFile lists the cards that the client found.
const CoprocFile = "coproc_info.xml"

// Dir is a data directory. Where a file has two readings, the stock client's has been applied.
type Dir struct {
	Path string
	// StatePath is the state file that was used.
	StatePath string
	State
	Config      appconfig.Reading[appconfig.ClientConfig]
	Preferences appconfig.Reading[appconfig.Preferences]
	// NoPreferences is set when there is no file of them, so that they are the defaults.
	NoPreferences bool
	// Orphans holds the projects of the state that have no account file. The client drops them.
	Orphans []*Project
	// WithoutAccounts is set for a state whose projects all lack an account file. It is
	// taken for a copy that leaves the keys out, and the state's own record of them stands.
	WithoutAccounts bool
}

// Files holds the paths of a project's files, which need not exist.
type Files struct {
	Dir, Account, AppConfig, AppInfo string
	// Request and Reply are those of the last exchange. Request holds the account key.
	Request, Reply string
}

// FilesOf returns where a data directory keeps the files of a project.
func FilesOf(dir, url string) Files {
	name := boinc.ProjectDirName(url)
	own := filepath.Join(dir, "projects", name)
	return Files{
		Dir: own, AppConfig: filepath.Join(own, appconfig.AppConfigFile), AppInfo: filepath.Join(own, appconfig.AppInfoFile),
		Account: filepath.Join(dir, "account_"+name+".xml"),
		Request: filepath.Join(dir, "sched_request_"+name+".xml"),
		Reply:   filepath.Join(dir, "sched_reply_"+name+".xml"),
	}
}

// Read reads a data directory. A refusal by the system still matches
// [fs.ErrPermission], and says how to get access.
func Read(path string) (*Dir, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, Explain(err)
	}
	d := &Dir{Path: path}
	for _, step := range []func() error{d.readState, func() error { return d.readAccounts(entries) }, d.readSettings} {
		if err := step(); err != nil {
			return nil, Explain(err)
		}
	}
	return d, nil
}

// ReadWithoutState reads a folder that has some of a data directory's files, but no state. Its
// projects are those that its replies name, and its StatePath is empty.
func ReadWithoutState(path string) (*Dir, error) {
	d := &Dir{Path: path}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "sched_reply_") {
			text, _ := textfile.Read(filepath.Join(path, entry.Name()), wire.MaxBytes) // whoever reads the exchange tells of that
			if r, err := wire.ParseReply(text); err == nil {
				p := &Project{URL: cmp.Or(r.MasterURL, UnknownProject), Name: r.ProjectName}
				p.Files, d.Projects = FilesOf(path, p.URL), append(d.Projects, p)
			}
		}
	}
	if err == nil {
		err = d.readSettings()
	}
	return d, Explain(err)
}

// UnknownProject stands in for the URL of a project that no file names.
const UnknownProject = "unknown"

// readState takes the first complete file of the three that the client keeps.
func (d *Dir) readState() error {
	var first error
	for _, name := range []string{"client_state_next.xml", boinc.StateFile, "client_state_prev.xml"} {
		path := filepath.Join(d.Path, name)
		text, err := textfile.ReadLarge(path, "<client_state>", MaxStateBytes)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		state, err := ParseState(text)
		if err == nil {
			d.State, d.StatePath = *state, path
			return nil
		}
		if first == nil || name == boinc.StateFile {
			first = fmt.Errorf("%s: %w", path, err)
		}
	}
	if first != nil {
		return first
	}
	return fmt.Errorf("%s is not a BOINC data directory: it has no %s", d.Path, boinc.StateFile)
}

// readAccounts keeps the projects that have an account file, and adds those that have nothing else yet.
func (d *Dir) readAccounts(entries []os.DirEntry) error {
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, "account_") && strings.HasSuffix(name, ".xml") {
			if err := d.readAccount(filepath.Join(d.Path, name)); err != nil {
				return err
			}
		}
	}
	d.WithoutAccounts = len(d.Projects) > 0 && !slices.ContainsFunc(d.Projects, func(p *Project) bool { return p.Files.Account != "" })
	d.Projects = slices.DeleteFunc(d.Projects, func(p *Project) bool {
		if d.WithoutAccounts {
			p.Files, p.Share = FilesOf(d.Path, p.URL), max(*cmp.Or(p.managerShare, &p.Share), 0)
		} else if p.Files.Account == "" {
			d.Orphans = append(d.Orphans, p)
		}
		return p.Files.Account == ""
	})
	if !slices.ContainsFunc(d.Projects, func(p *Project) bool { return p.Share > 0 }) {
		for _, p := range d.Projects {
			p.Share = 100
		}
	}
	return nil
}

func (d *Dir) readAccount(path string) error {
	text, err := textfile.Read(path, appconfig.MaxBytes)
	if err != nil {
		return err
	}
	doc, err := boincxml.Parse(text, "account")
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	url := doc.Root.Child("master_url").Text()
	p := d.Project(url)
	if p == nil {
		if url == "" || !strings.EqualFold(FilesOf(d.Path, url).Account, path) {
			return nil // a stray copy, which the client ignores too
		}
		p = &Project{URL: url, Name: doc.Root.Child("project_name").Text(), DurationCorrection: 1, Pending: FirstContact}
		d.Projects = append(d.Projects, p)
	} else if p.Files.Account != "" && path != FilesOf(d.Path, p.URL).Account {
		return nil
	}
	prefs, err := appconfig.ReadProjectPreferences(text, p.Venue)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	p.Files = FilesOf(d.Path, p.URL)
	p.Files.Account = path
	p.Share = max(*cmp.Or(p.managerShare, prefs.ResourceShare, new(100.0)), 0)
	// The state's list stands unless the account has a block for the host's venue.
	for venue := range doc.Root.Child("project_preferences").All("venue") {
		if p.Venue != "" && venue.Attr("name") == p.Venue {
			p.Forbidden = resources(prefs.Forbidden)
		}
	}
	// The same goes for a client too old to keep a list, or one that has not yet written it.
	if d.Major < 7 || p.Pending == FirstContact {
		p.Forbidden = resources(prefs.Forbidden)
	}
	return nil
}

func resources(types []string) []wire.Resource {
	list := make([]wire.Resource, len(types))
	for i, name := range types {
		list[i], _ = wire.ResourceOfType(name)
	}
	return list
}

func (d *Dir) readSettings() (err error) {
	if d.Config, _, err = appconfig.ReadFile(filepath.Join(d.Path, appconfig.ClientConfigFile), appconfig.ReadClientConfig); err != nil {
		return err
	}
	if err := d.readPreferences(); err != nil {
		return err
	}
	for _, p := range d.Projects {
		info, anonymous, err := appconfig.ReadFile(p.Files.AppInfo, appconfig.ReadAppInfo)
		if err != nil {
			return err
		}
		if anonymous {
			p.useOwnApps(info.Stock)
		}
		if p.AppConfig, _, err = appconfig.ReadFile(p.Files.AppConfig, appconfig.ReadAppConfig); err != nil {
			return err
		}
		p.configure(d.Host.FLOPS)
	}
	return nil
}

// readPreferences reads them for the venue that the host has at the project from which they came.
func (d *Dir) readPreferences() error {
	override, err := appconfig.Content(filepath.Join(d.Path, appconfig.PreferencesOverrideFile))
	if err != nil {
		return err
	}
	d.Preferences, _, err = appconfig.ReadFile(filepath.Join(d.Path, appconfig.PreferencesFile), func(global []byte) (appconfig.Reading[appconfig.Preferences], error) {
		d.NoPreferences = global == nil && override == nil
		prefs, err := appconfig.ReadPreferences(global, override, d.Venue)
		if source := d.Project(prefs.Stock.SourceProject); err == nil && source != nil && source.Venue != d.Venue {
			d.Venue = source.Venue
			return appconfig.ReadPreferences(global, override, d.Venue)
		}
		return prefs, err
	})
	return err
}

func (p *Project) useOwnApps(info appconfig.AppInfo) {
	p.Anonymous, p.Apps, p.Versions = true, nil, nil
	for _, name := range info.Apps {
		p.Apps = append(p.Apps, wire.App{Name: name})
	}
	for _, v := range info.Versions {
		p.Versions = append(p.Versions, new(v.Wire()))
	}
	p.link()
}

// configure applies app_config.xml, and then the defaults for what a version leaves unsaid.
func (p *Project) configure(cpuFLOPS float64) {
	config := p.AppConfig.Stock
	apply := func(u *wire.Usage, v *wire.AppVersion) {
		set, _ := config.Apply(v.App, v.PlanClass, appconfig.Usage{GPUs: u.GPUs(), CPUs: u.CPUs})
		if u.CPUs = set.CPUs; u.GPUs() > 0 {
			u.Coproc = &wire.CoprocUse{Type: u.Coproc.Type, Count: set.GPUs}
		}
	}
	for _, v := range p.Versions {
		apply(&v.Usage, v)
		if v.CPUs <= 0 {
			v.CPUs = 1
		}
		if v.FLOPS <= 0 {
			v.FLOPS = (v.CPUs + 10*v.GPUs()) * cmp.Or(cpuFLOPS, 1e9)
		}
	}
	for i := range p.Tasks {
		if t := &p.Tasks[i]; t.OwnUsage != nil && t.Version != nil {
			apply(t.OwnUsage, t.Version)
			t.OwnUsage.FLOPS = cmp.Or(t.OwnUsage.FLOPS, t.Version.FLOPS)
		}
	}
	for _, a := range config.Apps {
		if app := p.App(a.Name); app != nil {
			app.FractionDoneExact = a.FractionDoneExact
		}
	}
}

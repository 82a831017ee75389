package agent

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/client/runner"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
)

// notTheStockClients refuses the stock client's directory, whose slots we would clear away as nobody's.
func notTheStockClients(dir string) error {
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	if has(boinc.StateFile) && has("slots") && !has(statedb.FileName) {
		return fmt.Errorf("%s is the stock client's directory, and fetchagent needs one of its own; leave out --data-dir, or name an empty one", dir)
	}
	return nil
}

// readConfig reads the volunteer's files, which have the stock client's names and places,
// as their author meant them. A fault costs only its own file, and is returned.
func (a *Agent) readConfig(projects []*state.Project, manager *state.Manager) error {
	old, r := a.config, configReader{Agent: a}
	c := engine.Config{
		Policy: a.Policy, Rules: a.Rules, Report: a.Report, UntilIdle: a.UntilIdle,
		Zone: time.Local, Random: rand.Float64, Check: runner.Check, Setups: map[string]engine.Setup{},
	}
	web, venue := newestPreferences(projects)
	web, venue = r.orCopied(web, venue, projects)
	web, venue = withManagers(manager, web, venue)
	a.web = web
	var sound bool
	c.Prefs, sound = readMeant(&r, appconfig.PreferencesOverrideFile, func(override []byte) (appconfig.Reading[appconfig.Preferences], error) {
		prefs, err := appconfig.ReadPreferences(web, override, venue)
		// Only the volunteer's own file is theirs to mend.
		own, _ := appconfig.ReadPreferences(nil, override, venue)
		prefs.Findings, prefs.Values = own.Findings, own.Values
		return prefs, err
	})
	// What is in force stays so. At the start there is nothing better than what can be read.
	inForce := old.Setups != nil
	if !sound && inForce {
		c.Prefs = old.Prefs
	}
	if c.Client, sound = readMeant(&r, appconfig.ClientConfigFile, appconfig.ReadClientConfig); !sound && inForce {
		c.Client = old.Client
	}
	for _, p := range projects {
		dir := filepath.Join("projects", boinc.ProjectDirName(p.URL))
		before, known := old.Setups[p.URL]
		var setup engine.Setup
		if setup.Apps, sound = readMeant(&r, filepath.Join(dir, appconfig.AppConfigFile), appconfig.ReadAppConfig); !sound && known {
			setup.Apps = before.Apps
		}
		own, sound := readMeant(&r, filepath.Join(dir, appconfig.AppInfoFile), appconfig.ReadAppInfo)
		for _, v := range own.Versions {
			setup.OwnVersions = append(setup.OwnVersions, v.Wire())
		}
		if setup.InDoubt = !sound; !sound && known {
			setup.OwnVersions, setup.InDoubt = before.OwnVersions, before.InDoubt
		}
		if setup.InDoubt {
			r.faults[len(r.faults)-1] += " Until then the project is asked for no work."
		}
		c.Setups[p.URL] = setup
	}
	a.config = c
	if err := a.obeyConfig(r.unobeyed); err != nil {
		r.faults = append(r.faults, filepath.Join(a.Dir, appconfig.ClientConfigFile)+": "+err.Error()+". No request is made until that is mended.")
	}
	a.configFaults = r.faults
	if was := a.allowed.Load(); was != nil {
		a.allowed.Store(&allowance{c.Prefs, was.used})
	}
	if r.faults != nil {
		return errors.New(strings.Join(r.faults, "\n"))
	}
	return nil
}

type configReader struct {
	*Agent
	faults   []string
	unobeyed []api.Unobeyed
}

// readMeant notes each fault that leaves the meaning in doubt, and warns of a tag that is ignored.
// A file that cannot be read at all counts as absent.
func readMeant[T any](r *configReader, name string, read func([]byte) (appconfig.Reading[T], error)) (meant T, sound bool) {
	path, before := filepath.Join(r.Dir, name), len(r.faults)
	reading, _, err := appconfig.ReadFile(path, read)
	if err != nil {
		r.faults = append(r.faults, err.Error()+".")
		reading, _ = read(nil)
	}
	kind, _ := appconfig.KindOf(name, nil)
	r.unobeyed = append(r.unobeyed, health.Unobeyed(path, kind, reading.Values)...)
	for _, f := range reading.Findings {
		problem := f.For("fetchagent").In(path).Message + " " + f.Fix
		if f.Severity == finding.Error && !f.Repairable {
			r.faults = append(r.faults, problem)
		} else if f.Severity != finding.Info && !f.Repairable {
			r.Log.Warn("configuration", "problem", problem)
		}
	}
	return reading.Meant, len(r.faults) == before
}

// newestPreferences returns the computing preferences that were last changed on any project's site.
func newestPreferences(projects []*state.Project) (newest []byte, venue string) {
	latest := -1.0
	for _, p := range projects {
		if p.Account.GlobalPreferences == "" {
			continue
		}
		text := []byte("<global_preferences>\n" + p.Account.GlobalPreferences + "\n</global_preferences>\n")
		if prefs, err := appconfig.ReadPreferences(text, nil, p.Account.Venue); err == nil && prefs.Meant.ModTime > latest {
			newest, venue, latest = text, p.Account.Venue, prefs.Meant.ModTime
		}
	}
	return newest, venue
}

// orCopied returns a global_prefs.xml that was copied here, unless the site's preferences are newer.
func (r *configReader) orCopied(site []byte, venue string, projects []*state.Project) ([]byte, string) {
	var text []byte
	known := len(r.unobeyed)
	copied, _ := readMeant(r, appconfig.PreferencesFile, func(content []byte) (appconfig.Reading[appconfig.Preferences], error) {
		text = content
		return appconfig.ReadPreferences(content, nil, "")
	})
	if sent, _ := appconfig.ReadPreferences(site, nil, ""); len(text) == 0 || site != nil && sent.Meant.ModTime > copied.ModTime {
		r.unobeyed = append(r.unobeyed[:known], health.Unobeyed("Your preferences on a project's site", appconfig.KindPreferences, sent.Values)...)
		return site, venue
	}
	for _, p := range projects {
		if appconfig.SameProject(p.URL, copied.SourceProject) {
			return text, p.Account.Venue
		}
		venue = cmp.Or(venue, p.Account.Venue)
	}
	return text, venue
}

// reconfigure keeps the settings in force of a file that has a fault, and returns that. It is called under the lock.
func (a *Agent) reconfigure(now float64) error {
	var projects []*state.Project
	for _, p := range a.engine.Projects() {
		projects = append(projects, &p.Project)
	}
	err := a.readConfig(projects, a.engine.Settings().Manager)
	a.engine.Configure(a.config, now)
	return err
}

package agent

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/engine"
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

// readConfig reads the volunteer's files, which have the stock client's names
// and places. They are read as their author meant them.
func (a *Agent) readConfig(projects []*state.Project) (engine.Config, error) {
	c := engine.Config{
		Policy: a.Policy, Rules: a.Rules, Report: a.Report, UntilIdle: a.UntilIdle,
		Zone: time.Local, Random: rand.Float64, Check: runner.Check, Setups: map[string]engine.Setup{},
	}
	var errs []error
	web, venue := newestPreferences(projects)
	c.Prefs = readMeant(a, &errs, appconfig.PreferencesOverrideFile, func(override []byte) (appconfig.Reading[appconfig.Preferences], error) {
		prefs, err := appconfig.ReadPreferences(web, override, venue)
		// Only the volunteer's own file is theirs to mend.
		own, _ := appconfig.ReadPreferences(nil, override, venue)
		prefs.Findings = own.Findings
		return prefs, err
	})
	c.Client = readMeant(a, &errs, appconfig.ClientConfigFile, appconfig.ReadClientConfig)
	for _, p := range projects {
		dir := filepath.Join("projects", boinc.ProjectDirName(p.URL))
		setup := engine.Setup{Apps: readMeant(a, &errs, filepath.Join(dir, appconfig.AppConfigFile), appconfig.ReadAppConfig)}
		for _, v := range readMeant(a, &errs, filepath.Join(dir, appconfig.AppInfoFile), appconfig.ReadAppInfo).Versions {
			setup.OwnVersions = append(setup.OwnVersions, v.Wire())
		}
		c.Setups[p.URL] = setup
	}
	return c, errors.Join(errs...)
}

// readMeant adds an error for each fault that leaves the meaning in doubt, and warns of a tag that is ignored.
func readMeant[T any](a *Agent, errs *[]error, name string, read func([]byte) (appconfig.Reading[T], error)) T {
	path := filepath.Join(a.Dir, name)
	reading, _, err := appconfig.ReadFile(path, read)
	*errs = append(*errs, err)
	for _, f := range reading.Findings {
		f.Effect = "" // the stock client never reads these files
		problem := f.In(path).Message + " " + f.Fix
		if f.Severity == finding.Error && !f.Repairable {
			*errs = append(*errs, errors.New(problem))
		} else if f.Severity != finding.Info && !f.Repairable {
			a.Log.Warn("configuration", "problem", problem)
		}
	}
	return reading.Meant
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

// reconfigure keeps the settings in force if the files cannot be read. It is called under the lock.
func (a *Agent) reconfigure(now float64) error {
	var projects []*state.Project
	for _, p := range a.engine.Projects() {
		projects = append(projects, &p.Project)
	}
	config, err := a.readConfig(projects)
	if err == nil {
		a.config = config
		a.engine.Configure(config, now)
	}
	return err
}

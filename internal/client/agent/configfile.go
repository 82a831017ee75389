package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/sys/atomicfile"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// Reread implements [api.Agent].
func (a *Agent) Reread(context.Context) (err error) {
	stored := a.update(func(now float64) { err = a.reread(now) })
	return cmp.Or(err, stored)
}

func (a *Agent) reread(now float64) error {
	err := a.reconfigure(now)
	switch {
	case a.running == nil:
	case err != nil:
		a.Log.Warn("the configuration was read again, and has a fault", "error", err)
	default:
		a.Log.Info("the configuration was read again")
	}
	return err
}

func (a *Agent) configPath(f api.ConfigFile) (string, error) {
	switch f.Kind {
	case appconfig.KindClientConfig:
		return filepath.Join(a.Dir, appconfig.ClientConfigFile), nil
	case appconfig.KindPreferences:
		return filepath.Join(a.Dir, appconfig.PreferencesOverrideFile), nil
	case appconfig.KindAppConfig:
		var p *engine.Project
		var err error
		if a.read(func(float64) { p, err = a.findProject(f.Project) }); err != nil {
			return "", err
		}
		dir, err := a.files.Project(p.URL)
		if err != nil {
			return "", err
		}
		return filepath.Join(dir.Path(), appconfig.AppConfigFile), nil
	default:
		return "", fmt.Errorf("a file of the kind %q is not read or written this way", f.Kind)
	}
}

// ReadConfig implements [api.Agent].
func (a *Agent) ReadConfig(_ context.Context, f api.ConfigFile) (string, error) {
	path, err := a.configPath(f)
	if err != nil {
		return "", err
	}
	content, err := appconfig.Content(path)
	if err != nil || len(content) == 0 {
		return "", err
	}
	report, err := appconfig.Check(f.Kind, content, appconfig.Host{})
	if err != nil {
		return "", err
	}
	return textfile.Decode(bytes.NewReader(report.Repaired), 2*appconfig.MaxBytes)
}

// WriteConfig implements [api.Agent].
func (a *Agent) WriteConfig(_ context.Context, o api.WriteConfig) error {
	path, err := a.configPath(o.ConfigFile)
	if err == nil {
		err = replaceConfig(path, o)
	}
	if err != nil {
		a.Log.Warn("a change of the configuration was refused", "error", err)
		return err
	}
	return a.update(func(now float64) { _ = a.reread(now) }) // a fault would be another file's, and is a finding
}

func replaceConfig(path string, o api.WriteConfig) error {
	if o.Text == "" {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	if info, err := os.Lstat(path); o.Kind == appconfig.KindAppConfig && err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is a link, which the project's applications could have pointed anywhere; edit it by hand", appconfig.AppConfigFile)
	}
	report, err := appconfig.Check(o.Kind, []byte(o.Text), appconfig.Host{})
	if err != nil {
		return err
	}
	for _, f := range report.Findings {
		if f.Severity == finding.Error && !f.Repairable {
			return errors.New(f.Message + " " + f.Fix)
		}
	}
	return atomicfile.WriteSecret(path, []byte(o.Text)) // it may hold a proxy's password
}

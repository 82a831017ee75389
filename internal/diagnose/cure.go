package diagnose

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/stock/change"
)

// Prescribe returns the changes that cure the findings which wanted accepts.
// One cure can bring another fault to light, as when a repaired gpu_usage turns
// out too small, so it diagnoses the result again until nothing is left to do.
func Prescribe(e *Evidence, wanted func(Finding) bool) ([]change.File, error) {
	const maxRounds = 8
	trial := *e
	trial.Files = slices.Clone(e.Files)
	for range maxRounds {
		before := slices.Clone(trial.Files)
		findings := slices.DeleteFunc(Diagnose(&trial).Findings, func(f Finding) bool { return !f.Remedy.Exists() || !wanted(f) })
		// What a damaged file was meant to say may cure the rest, so repairs go first and alone.
		if slices.ContainsFunc(findings, func(f Finding) bool { return f.Remedy.Repair }) {
			findings = slices.DeleteFunc(findings, func(f Finding) bool { return !f.Remedy.Repair })
		}
		for _, f := range findings {
			if err := trial.treat(f); err != nil {
				return nil, err
			}
		}
		if slices.EqualFunc(before, trial.Files, func(a, b ConfigFile) bool { return bytes.Equal(a.Content, b.Content) }) {
			break
		}
	}
	var changes []change.File
	for i, f := range e.Files {
		if c := (change.File{Path: f.Path, Before: f.Content, After: trial.Files[i].Content}); c.Changes() {
			changes = append(changes, c)
		}
	}
	return changes, nil
}

func (e *Evidence) treat(f Finding) error {
	r := f.Remedy
	switch {
	case r.Repair:
		return e.repair(f.Path)
	case r.Usage.GPUs > 0:
		return e.edit(e.File(appconfig.KindAppConfig, f.Project.URL), func(ed *appconfig.Editor) { ed.SetUsage(f.App, r.Usage) })
	}
	return e.edit(e.File(appconfig.KindClientConfig, ""), r.edit)
}

// edit makes the remedy's changes to cc_config.xml.
func (r Remedy) edit(ed *appconfig.Editor) {
	if r.UseAllGPUs {
		ed.Set("use_all_gpus", "1")
	}
	for _, x := range r.Exclusions {
		ed.Exclude(x)
	}
}

func (e *Evidence) repair(path string) error {
	entry := func(path string) *ConfigFile {
		return &e.Files[slices.IndexFunc(e.Files, func(f ConfigFile) bool { return f.Path == path })]
	}
	file := *entry(path)
	if file.Content == nil {
		return nil // renamed for an earlier finding
	}
	report, err := file.Check(e)
	if err != nil {
		return err
	}
	for _, c := range file.Repair(report) {
		entry(c.Path).Content = c.After
	}
	return nil
}

// edit changes a file in memory, after repairing it if it cannot be edited as it is.
func (e *Evidence) edit(file *ConfigFile, edit func(*appconfig.Editor)) error {
	content, err := file.Edited(edit)
	if errors.Is(err, appconfig.ErrDamaged) && e.repair(file.Path) == nil {
		content, err = file.Edited(edit)
	}
	if err == nil {
		file.Content, file.Modified = content, e.Now
	}
	return err
}

// Edited returns the file's content after an edit. It refuses one that the
// client would not put into effect because of what else is in the file.
func (f ConfigFile) Edited(edit func(*appconfig.Editor)) ([]byte, error) {
	ed := appconfig.Edit(f.Kind, f.Content)
	edit(ed)
	content, err := ed.Bytes()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	before, err1 := appconfig.Check(f.Kind, f.Content, appconfig.Host{})
	after, err2 := appconfig.Check(f.Kind, content, appconfig.Host{})
	if err := errors.Join(err1, err2); err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	if after.Discarded || slices.ContainsFunc(after.Differences, func(d appconfig.Difference) bool { return !slices.Contains(before.Differences, d) }) {
		return nil, fmt.Errorf("%s: %w", f.Path, appconfig.ErrDamaged)
	}
	return content, nil
}

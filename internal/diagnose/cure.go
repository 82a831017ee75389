package diagnose

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
)

// Trial returns a copy whose files can be changed in memory.
func (e *Evidence) Trial() *Evidence {
	trial := *e
	trial.Files = slices.Clone(e.Files)
	return &trial
}

// Repair mends one of the files in memory.
func (e *Evidence) Repair(path string) error {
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

// Edit changes a file in memory, after repairing it if it cannot be edited as it is.
func (e *Evidence) Edit(kind appconfig.Kind, project string, edit func(*appconfig.Editor)) error {
	file := e.File(kind, project)
	content, err := file.Edited(edit)
	if errors.Is(err, appconfig.ErrDamaged) && e.Repair(file.Path) == nil {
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

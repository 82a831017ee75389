package appconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

// The names of the files. The last two lie in a project's directory.
const (
	ClientConfigFile        = "cc_config.xml"
	PreferencesFile         = "global_prefs.xml"
	PreferencesOverrideFile = "global_prefs_override.xml"
	AppConfigFile           = "app_config.xml"
	AppInfoFile             = "app_info.xml"
)

// Content reads a configuration file as it is on disk. One that is not there is nil.
func Content(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && info.Size() > MaxBytes:
		return nil, fmt.Errorf("%s: %w", path, textfile.TooLargeError{LimitBytes: MaxBytes})
	}
	return os.ReadFile(path)
}

// ReadFile reads a configuration file that may be absent. Its errors name the file.
func ReadFile[T any](path string, read func([]byte) (T, error)) (reading T, present bool, err error) {
	content, err := Content(path)
	if err != nil {
		return reading, false, err
	}
	if reading, err = read(content); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return reading, content != nil, err
}

// WrongFileName is repaired by renaming the file, which only the caller can do.
const WrongFileName finding.Code = "config-wrong-file-name"

var (
	wrongFileName = define(WrongFileName, finding.Error,
		"A name such as `cc_config.xml.txt`, under which the client does not find the file. The repair renames it")
	wrongFolder = define("config-wrong-folder", finding.Error,
		"A project's file in the data directory, or the reverse")
)

// [Check] sees only content. The methods below are for a caller that knows where the file lies.

// Misnamed records that the file has one name and the client looks for another, which may be taken.
func (r *Report) Misnamed(name, proper string, taken bool) {
	f := wrongFileName.fault("", fmt.Sprintf("The file is named %s, and the stock client looks only for %s, so it never reads it.", name, proper),
		fmt.Sprintf("Rename it to %s. Windows hides an ending such as .txt unless told to show it.", proper)).meaning(proper)
	f.Repairable = !taken
	r.Findings, r.Discarded = slices.Insert(r.Findings, 0, f), true
}

// Misplaced records that the file is in the wrong folder.
func (r *Report) Misplaced(kind Kind) {
	place := "the data directory itself"
	if kind == KindAppConfig || kind == KindAppInfo {
		place = "the project's own folder, under projects/"
	}
	f := wrongFolder.fault(string(kind), "The stock client does not look for this file here, so it never reads it.", "Move it to "+place+".")
	r.Findings, r.Discarded = slices.Insert(r.Findings, 0, f), true
}

// Empty records that the file is there, with nothing in it.
func (r *Report) Empty(kind Kind) { r.Findings = []Fault{noRoot(string(kind))} }

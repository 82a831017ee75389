package appconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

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

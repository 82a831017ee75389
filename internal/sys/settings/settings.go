// Package settings reads the settings file and the environment. It knows no
// setting itself: each is a flag, which says what it means and what it takes.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// FileName is the settings file's name in each place where it is looked for.
const FileName = "fetchagent.toml"

// Key is one setting.
type Key struct {
	// Name is a flag's, after "command." if it is meant for that command alone.
	Name string
	// IsPath makes a value in the file relative to the file.
	IsPath bool
	// Parse returns the usual spelling of a value, or what is wrong with it.
	Parse func(string) (string, error)
}

// Split returns the command, which is "" for all that have the flag, and the flag.
func (k Key) Split() (command, flag string) {
	if command, flag, ok := strings.Cut(k.Name, "."); ok {
		return command, flag
	}
	return "", k.Name
}

// Variable returns the environment variable that sets k.
func (k Key) Variable() string {
	return "FETCHAGENT_" + strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(k.Name))
}

// Value is what a key was set to.
type Value struct {
	Text string
	// Source is a variable's name, or a file and line.
	Source string
}

// Values holds, by name, the keys that are set.
type Values map[string]Value

// SystemFile returns the file that is meant for all users.
func SystemFile() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(os.Getenv("ProgramData"), "fetchagent", FileName)
	}
	return filepath.Join("/etc/fetchagent", FileName)
}

// Find returns the one file to read, or "". A file that was named need not exist.
func Find(named, systemFile string) string {
	if named = cmp.Or(named, os.Getenv(Key{Name: "config"}.Variable())); named != "" {
		return named
	}
	places := []string{systemFile}
	if dir, err := os.UserConfigDir(); err == nil {
		places = []string{filepath.Join(dir, "fetchagent", FileName), systemFile}
	}
	for _, path := range places {
		if _, err := os.Lstat(path); err == nil {
			return path
		}
	}
	return ""
}

// Load reads the file, unless path is "", and lays the environment over it.
// The error lists every fault.
func Load(path string, keys []Key) (Values, error) {
	values := Values{}
	var faults []error
	if path != "" {
		faults = append(faults, readFile(path, keys, values))
	}
	for _, key := range keys {
		given := os.Getenv(key.Variable())
		if given == "" {
			continue
		}
		source := "$" + key.Variable()
		if text, err := key.Parse(given); err != nil {
			faults = append(faults, fmt.Errorf("%s cannot be %q: %w", source, given, err))
		} else {
			values[key.Name] = Value{text, source}
		}
	}
	return values, errors.Join(faults...)
}

// Package private creates files and directories whose mode holds on every system. Windows
// ignores modes, so there one that shuts others out becomes an access list that does.
package private

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MkdirAll makes a directory, and those above it that are missing, for the owner alone.
func MkdirAll(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path {
		return os.MkdirAll(path, 0o700) // which knows what to say of it
	}
	if err := MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	err := Mkdir(path, 0o700)
	if errors.Is(err, fs.ErrExist) {
		return os.MkdirAll(path, 0o700)
	}
	return err
}

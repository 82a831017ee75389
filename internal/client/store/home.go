package store

import (
	"path/filepath"

	"github.com/fetchagent/fetchagent/internal/boinc"
)

const homesDir = "homes"

// Home returns the path of the home directory of a project's applications,
// creating it if need be. It outlasts their tasks, as drivers keep compiled kernels there.
func (s *Store) Home(url string) (string, error) {
	name := filepath.Join(homesDir, boinc.ProjectDirName(url))
	return filepath.Join(s.Path(), name), s.top.MkdirAll(name, dirMode)
}

// RemoveHome removes what [Store.Home] has made.
func (s *Store) RemoveHome(url string) error {
	return s.top.purge(filepath.Join(homesDir, boinc.ProjectDirName(url)))
}

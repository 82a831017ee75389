package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc"
)

// RemoveProject removes a project's slots, its home, and the named files, which it has sent.
// Any others may be the volunteer's, and stay, as edit leaves their text. Its tasks must have ended.
func (s *Store) RemoveProject(url string, sent []string, edit func(string) string) error {
	err := s.RemoveHome(url)
	for _, owner := range s.Slots() {
		if owner.Project == url {
			err = errors.Join(err, s.FreeSlot(owner))
		}
	}
	p, openErr := s.Project(url)
	if openErr != nil {
		return errors.Join(err, openErr)
	}
	for _, name := range sent {
		if failure := p.purge(name); !BadName(failure) {
			err = errors.Join(err, failure)
		}
	}
	err = errors.Join(err, p.tidy(edit))

	name := boinc.ProjectDirName(url)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.projects, name)
	err = errors.Join(err, p.close())
	if info, _ := os.Lstat(p.Path()); info != nil && info.IsDir() {
		_ = os.Remove(p.Path()) // unless something is kept
	}
	partial, openErr := s.top.mounted(partialDir)
	if openErr != nil {
		return errors.Join(err, openErr)
	}
	return errors.Join(err, partial.purge(name), partial.Close())
}

// tidy removes our drafts and the empty folders, and edits the other files.
func (p *Project) tidy(edit func(string) string) (err error) {
	const largestText = 64 << 20
	var folders []string
	p.walk(".", func(name string, entry fs.DirEntry) {
		switch info, _ := entry.Info(); {
		case entry.IsDir():
			folders = append(folders, name)
		case strings.HasPrefix(entry.Name(), PrivatePrefix):
			err = errors.Join(err, p.Delete(name))
		case info != nil && info.Mode().IsRegular() && info.Size() <= largestText:
			content, readErr := p.ReadFile(name)
			if text := edit(string(content)); readErr == nil && text != string(content) {
				err = errors.Join(err, p.Chmod(name, info.Mode().Perm()|FileMode), p.WriteFile(name, []byte(text), FileMode))
			}
		}
	})
	for _, name := range slices.Backward(folders) {
		_ = p.Remove(name) // only if it is empty
	}
	return err
}

// Left returns the folder of a project that has been removed, and the names that are still in it.
func (s *Store) Left(url string) (folder string, names []string) {
	folder = filepath.Join(s.Path(), projectsDir, boinc.ProjectDirName(url))
	entries, _ := os.ReadDir(folder) // mostly it is gone
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return folder, names
}

// Package store lays out the files of projects and tasks under the data directory:
//
//	projects/P/   a project's applications, inputs and outputs; P is its escaped URL
//	partial/P/    files on their way there, where no name from a server can reach them
//	homes/P/      the home directory of its applications
//	slots/N/      the working directory of one task, from its first start to its end
//
// Each is an [os.Root], so no name and no symbolic link leads out of it. All is
// for the owner alone, since slots hold account keys.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/codesign"
	"github.com/fetchagent/fetchagent/internal/sys/private"
)

// Modes of what is stored.
const (
	FileMode       = 0o600
	ExecutableMode = 0o700
	dirMode        = 0o700
)

const projectsDir, partialDir, slotsDir = "projects", "partial", "slots"

// Store is an open data directory. It is safe for concurrent use by one process.
type Store struct {
	top *Dir

	mu       sync.Mutex
	projects map[string]*Project // by directory name
	slots    map[Owner]*Slot
}

// Open opens the data directory, creating it if need be, and clears away
// slots that have no owner. Only the process that holds the state may call it.
func Open(dir string) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := private.MkdirAll(filepath.Join(dir, slotsDir)); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{top: &Dir{root, root, "."}, projects: map[string]*Project{}, slots: map[Owner]*Slot{}}
	if err := s.findSlots(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close releases every directory that the store has handed out.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for _, p := range s.projects {
		err = errors.Join(err, p.close())
	}
	for _, slot := range s.slots {
		err = errors.Join(err, slot.Close())
	}
	return errors.Join(err, s.top.Close())
}

// Path returns the absolute path of the data directory.
func (s *Store) Path() string { return s.top.Path() }

// Project is the directory of a project.
type Project struct {
	*Dir
	// Partial holds unfinished files, under the names that [PartialNames] gives.
	Partial *Dir

	sums sync.Map // file name to knownSum
}

// Project returns a project's directory, creating it if need be.
func (s *Store) Project(url string) (*Project, error) {
	name := boinc.ProjectDirName(url)
	s.mu.Lock()
	defer s.mu.Unlock()
	// One that has been deleted is made again. Its handles close once nothing uses them.
	if p := s.projects[name]; p != nil && p.current() && p.Partial.current() {
		return p, nil
	}
	files, err := s.top.mounted(projectsDir, name)
	if err != nil {
		return nil, err
	}
	partial, err := s.top.mounted(partialDir, name)
	if err != nil {
		return nil, errors.Join(err, files.Close())
	}
	s.projects[name] = &Project{Dir: files, Partial: partial}
	return s.projects[name], nil
}

func (p *Project) close() error { return errors.Join(p.Close(), p.Partial.Close()) }

// Usage returns the bytes under the data directory. It walks all of it.
func (s *Store) Usage() int64 { return s.top.Usage(".") }

// ProjectUsage returns the bytes in a project's directory.
func (s *Store) ProjectUsage(url string) int64 {
	return s.top.Usage(path.Join("projects", boinc.ProjectDirName(url)))
}

// PartialNames returns the names in [Project.Partial] of a file's plain and gzipped forms.
func PartialNames(name string) (plain, gzipped string) {
	plain = codesign.Sum([]byte(name))
	return plain, plain + ".gz"
}

// Discard removes a file and whatever has arrived of it. Its absence is no error.
func (p *Project) Discard(name string) error {
	p.sums.Delete(name)
	plain, gzipped := PartialNames(name)
	return errors.Join(p.Delete(name), p.Partial.Delete(plain), p.Partial.Delete(gzipped))
}

type knownSum struct {
	info fs.FileInfo
	sum  string
	at   time.Time
}

// sumLife is how long a sum is believed, since a failing disk changes no time stamp.
const sumLife = time.Hour

// Sum is [Dir.Sum], remembered while the file stays the same, because an
// application's files are checked before every task.
func (p *Project) Sum(name string) (sum string, size int64, err error) {
	info, err := p.Stat(name)
	if err != nil {
		return "", 0, err
	}
	if info.Mode().IsRegular() && info.Mode()&0o400 == 0 {
		_ = p.Chmod(name, info.Mode().Perm()|FileMode) // reading it tells whether that helped
	}
	if entry, ok := p.sums.Load(name); ok {
		if k := entry.(knownSum); os.SameFile(k.info, info) && k.info.Size() == info.Size() && changedAt(k.info).Equal(changedAt(info)) && time.Since(k.at) < sumLife {
			return k.sum, info.Size(), nil
		}
	}
	if sum, size, err = p.Dir.Sum(name); err != nil {
		return "", 0, fmt.Errorf("checking a file: %w", err)
	}
	// Small files are many, and cost less to read again than to remember.
	// A file that has only just changed could change again under the same time stamp.
	if size >= 64<<10 && time.Since(changedAt(info)).Abs() > 50*time.Millisecond {
		p.sums.Store(name, knownSum{info, sum, time.Now()})
	}
	return sum, size, nil
}

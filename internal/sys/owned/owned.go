// Package owned changes a directory with the rights of its owner, and durably.
//
// Root can thus work in the directories of two accounts at once. What it makes
// belongs to the right one, and no link that a project's application has planted
// leads it to a file which that application could not have reached.
package owned

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/fetchagent/fetchagent/internal/sys/inuse"
	"github.com/fetchagent/fetchagent/internal/sys/private"
)

// Dir is a directory, which need not exist yet. Names are relative to it.
type Dir struct {
	Path string
	// Step, if set, is called before each change, so that a test can stop there.
	Step func()

	owner *account // nil for our own rights
}

// At returns a directory. Its owner is that of the directory, or of the nearest above
// it that exists or, if that is root, of the file in it named witness.
func At(path, witness string) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	missing := ""
	existing, err := filepath.EvalSymlinks(path)
	for ; err != nil && path != filepath.Dir(path); existing, err = filepath.EvalSymlinks(path) {
		path, missing = filepath.Dir(path), filepath.Join(filepath.Base(path), missing)
	}
	if err != nil {
		return nil, err
	}
	d := &Dir{Path: filepath.Join(existing, missing)}
	if d.owner = ownerOf(existing); d.owner == nil {
		d.owner = ownerOf(d.Join(witness))
	}
	return d, nil
}

// Join returns the path of a name.
func (d *Dir) Join(name string) string { return filepath.Join(d.Path, name) }

// Get is [Dir.Do] for a function with a result.
func Get[T any](d *Dir, name string, get func(path string) (T, error)) (v T, err error) {
	err = d.Do(func() (err error) {
		v, err = get(d.Join(name))
		return err
	})
	return v, err
}

// Has reports whether there is anything of that name.
func (d *Dir) Has(name string) bool {
	_, err := Get(d, name, os.Lstat)
	return err == nil
}

// List returns the names in a directory, and none if it is missing.
func (d *Dir) List(name string) (names []string, err error) {
	entries, err := Get(d, name, os.ReadDir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, ignoreAbsence(err)
}

// Change is [Dir.Do] for one step that changes something.
func (d *Dir) Change(change func() error) error {
	if d.Step != nil {
		d.Step()
	}
	return d.Do(change)
}

// Mkdir makes a directory and those above it. One that is there stays as it is.
func (d *Dir) Mkdir(name string, perm fs.FileMode) error {
	path := d.Join(name)
	if _, err := Get(d, name, os.Stat); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := d.Mkdir(filepath.Join(name, ".."), perm); err != nil {
		return err
	}
	return d.Change(func() error {
		if err := private.Mkdir(path, perm); err != nil {
			return err
		}
		return errors.Join(os.Chmod(path, perm), syncDir(filepath.Dir(path)))
	})
}

// Write replaces a file, or a link, all at once.
func (d *Dir) Write(name string, content []byte, perm fs.FileMode) error {
	draft := name + DraftSuffix
	err := d.Change(func() error {
		f, err := create(d.Join(draft), perm)
		if err != nil {
			return err
		}
		return finish(f, content)
	})
	if err != nil {
		return errors.Join(err, d.Remove(draft))
	}
	return d.Rename(draft, name)
}

// DraftSuffix ends the name of a file that [Dir.Write] has not finished.
const DraftSuffix = ".part"

// WriteThrough is [Dir.Write], but keeps a link if the owner may write where it leads. That is done in place.
func (d *Dir) WriteThrough(name string, content []byte, perm fs.FileMode) error {
	if _, err := Get(d, name, os.Readlink); err == nil {
		f, err := Get(d, name, func(path string) (*os.File, error) { return os.OpenFile(path, os.O_WRONLY, 0) })
		if err == nil {
			return d.Change(func() error { return errors.Join(f.Truncate(0), finish(f, content)) })
		}
	}
	return d.Write(name, content, perm)
}

// Rename is atomic, and on the disk when it returns.
func (d *Dir) Rename(from, to string) error {
	return d.Change(func() error {
		if err := inuse.Wait(func() error { return os.Rename(d.Join(from), d.Join(to)) }); err != nil {
			return err
		}
		return errors.Join(syncDir(filepath.Dir(d.Join(to))), syncDir(filepath.Dir(d.Join(from))))
	})
}

// Remove removes files and trees, even where an application has made them read-only. Absence is no error.
func (d *Dir) Remove(names ...string) error {
	for _, name := range names {
		if !d.Has(name) {
			continue
		}
		err := d.Change(func() error {
			_ = filepath.WalkDir(d.Join(name), func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() {
					_ = os.Chmod(path, 0o700) // the removal reports what matters
				}
				return nil
			})
			return errors.Join(inuse.Wait(func() error { return os.RemoveAll(d.Join(name)) }), syncDir(filepath.Dir(d.Join(name))))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Clear is [Dir.Remove], but a link to a directory, as on another disk, stays and is emptied.
func (d *Dir) Clear(name string) error {
	if _, err := Get(d, name, os.Readlink); err != nil {
		return d.Remove(name)
	}
	inside, err := d.List(name)
	for _, entry := range inside {
		err = errors.Join(err, d.Remove(filepath.Join(name, entry)))
	}
	return err
}

func create(path string, perm fs.FileMode) (*os.File, error) {
	if err := ignoreAbsence(os.Remove(path)); err != nil {
		return nil, err
	}
	f, err := private.Create(path, perm)
	if err == nil {
		_ = f.Chmod(perm) // against the umask; some file systems have no modes
	}
	return f, err
}

func finish(f *os.File, content []byte) error {
	_, err := f.Write(content)
	return errors.Join(err, f.Sync(), f.Close())
}

func pour(to, from *os.File) error {
	_, err := io.Copy(to, from)
	return errors.Join(err, finish(to, nil))
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func ignoreAbsence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

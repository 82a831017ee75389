package store

import (
	"cmp"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/fetchagent/fetchagent/internal/sys/inuse"
	"github.com/fetchagent/fetchagent/internal/sys/private"
)

// Dir is a directory of the store. The store closes it.
type Dir struct {
	*os.Root
	top *os.Root
	rel string // from top
}

// DiskFull reports whether err comes from a full disk or a spent quota.
func DiskFull(err error) bool {
	return slices.ContainsFunc(fullErrors, func(full syscall.Errno) bool { return errors.Is(err, full) })
}

// BadName reports whether err comes from a name that can never be used: another
// file is in its way, or it is a link that leads out of the directory.
func BadName(err error) bool {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return slices.Contains(nameErrors, errno)
	}
	return escapes(err)
}

// escapes knows the words of os.Root, which does not export the error with which it refuses.
func escapes(err error) bool {
	return err != nil && strings.Contains(err.Error(), "path escapes from parent")
}

// mounted opens a directory that the volunteer may have made a link to another disk.
func (d *Dir) mounted(elem ...string) (*Dir, error) {
	dir := &Dir{top: d.top, rel: filepath.Join(d.rel, filepath.Join(elem...))}
	err := private.MkdirAll(dir.Path())
	if err == nil {
		dir.Root, err = os.OpenRoot(dir.Path())
	}
	return dir, err
}

func (d *Dir) sub(elem ...string) (*Dir, error) {
	name := filepath.Join(elem...)
	if err := d.MkdirAll(name, dirMode); err != nil {
		return nil, err
	}
	root, err := d.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	return &Dir{root, d.top, filepath.Join(d.rel, name)}, nil
}

// Path returns the directory's absolute path.
func (d *Dir) Path() string { return filepath.Join(d.top.Name(), d.rel) }

// FromSlot returns the path by which a slot reaches a file of this directory.
func (d *Dir) FromSlot(name string) string {
	return filepath.ToSlash(filepath.Join("..", "..", d.rel, name))
}

// Has reports whether there is anything of that name.
func (d *Dir) Has(name string) bool {
	_, err := d.Lstat(name)
	return err == nil
}

// MakeParent creates the directories that a name with slashes needs.
func (d *Dir) MakeParent(name string) error { return d.MkdirAll(filepath.Dir(name), dirMode) }

// Rename is [os.Root.Rename], but waits a moment for a file that is in use.
func (d *Dir) Rename(name, newName string) error {
	return inuse.Wait(func() error { return d.Root.Rename(name, newName) })
}

// Remove waits likewise.
func (d *Dir) Remove(name string) error {
	return inuse.Wait(func() error { return d.Root.Remove(name) })
}

// OpenFile waits likewise.
func (d *Dir) OpenFile(name string, flag int, mode fs.FileMode) (f *os.File, err error) {
	err = inuse.Wait(func() error { f, err = d.Root.OpenFile(name, flag, mode); return err })
	return f, err
}

// Delete removes a file. Its absence is no error.
func (d *Dir) Delete(name string) error {
	if err := d.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// OpenRegular opens a file for reading, and refuses a pipe or device that could block.
func (d *Dir) OpenRegular(name string) (*os.File, fs.FileInfo, error) {
	info, err := d.Stat(name)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%q is not a regular file: %w", name, fs.ErrNotExist)
	}
	f, err := d.OpenFile(name, os.O_RDONLY, 0)
	return f, info, err
}

// Sum returns a file's MD5 sum in hex, and its size.
func (d *Dir) Sum(name string) (sum string, size int64, err error) {
	f, _, err := d.OpenRegular(name)
	if err != nil {
		return "", 0, err
	}
	defer f.Close()
	hash := md5.New()
	size, err = io.Copy(hash, f)
	return hex.EncodeToString(hash.Sum(nil)), size, err
}

// Write creates or empties a file, and lets fill write it.
func (d *Dir) Write(name string, mode fs.FileMode, fill func(io.Writer) error) error {
	if err := d.MakeParent(name); err != nil {
		return err
	}
	f, err := d.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	return errors.Join(fill(f), f.Close())
}

// Move renames a file into another directory of the store.
func (d *Dir) Move(name string, to *Dir, newName string) error {
	if !filepath.IsLocal(name) || !filepath.IsLocal(newName) {
		return fmt.Errorf("moving %q to %q: a name leads out of its directory", name, newName)
	}
	if err := to.MakeParent(newName); err != nil {
		return err
	}
	err := inuse.Wait(func() error { return d.top.Rename(filepath.Join(d.rel, name), filepath.Join(to.rel, newName)) })
	if errors.Is(err, errOtherDisk) || escapes(err) {
		return d.moveAcross(name, to, newName)
	}
	return err
}

// moveAcross moves a file to a directory that is on another file system, or behind a link.
func (d *Dir) moveAcross(name string, to *Dir, newName string) error {
	if d.Root == to.Root {
		return d.Rename(name, newName)
	}
	in, info, err := d.OpenRegular(name)
	if err != nil {
		return err
	}
	defer in.Close()
	draft, _ := PartialNames(newName)
	draft = PrivatePrefix + draft
	err = to.Write(draft, info.Mode().Perm(), func(w io.Writer) error {
		_, err := io.Copy(w, in)
		return err
	})
	if err = cmp.Or(err, to.Sync(draft)); err == nil {
		err = to.Rename(draft, newName)
	}
	if err != nil {
		return errors.Join(err, to.Delete(draft))
	}
	return cmp.Or(to.Sync(filepath.Dir(newName)), d.Remove(name))
}

// current reports whether the directory is still the one that its path leads to.
func (d *Dir) current() bool {
	held, heldErr := d.Stat(".")
	named, err := os.Stat(d.Path())
	return heldErr == nil && err == nil && os.SameFile(held, named)
}

// Sync puts files or directories on the disk.
func (d *Dir) Sync(names ...string) error {
	for _, name := range names {
		if err := d.sync(name); err != nil {
			return err
		}
	}
	return nil
}

// Usage returns the bytes of the files at or under a name, passing over what cannot be read. NTFS may list a file that is being
// written with an old size, but to open it for the new one would fail an application that replaces it just then.
func (d *Dir) Usage(name string) (total int64) {
	d.walk(name, func(_ string, entry fs.DirEntry) {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
	})
	return total
}

// purge removes a tree, even where an application has made it read-only.
func (d *Dir) purge(name string) error {
	if d.RemoveAll(name) == nil {
		return nil
	}
	d.walk(name, func(path string, entry fs.DirEntry) {
		if entry.IsDir() {
			_ = d.Chmod(path, dirMode) // the removal reports what matters
		}
	})
	return inuse.Wait(func() error { return d.RemoveAll(name) })
}

func (d *Dir) walk(name string, visit func(path string, entry fs.DirEntry)) {
	_ = fs.WalkDir(d.FS(), filepath.ToSlash(name), func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil {
			visit(path, entry)
		}
		return nil
	})
}

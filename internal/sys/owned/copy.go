package owned

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Copier copies between two directories, and reads and writes each as its owner.
// The original stays whole. Where both have one owner and one file system, files
// are hard links, so only one of the two may be used afterwards.
type Copier struct {
	From, To *Dir
	// DirMode is that of new directories. Files keep their mode, and gain the bits of FileMode.
	DirMode, FileMode fs.FileMode
}

// Tree copies what a directory holds, but for what skip accepts by its name within.
// Sockets and pipes are left out. A directory that is missing counts as empty.
func (c *Copier) Tree(ctx context.Context, from, to string, skip func(name string) bool) error {
	var walk func(dir string) error
	walk = func(dir string) error {
		entries, err := Get(c.From, filepath.Join(from, dir), os.ReadDir)
		if err = ignoreAbsence(err); err == nil {
			err = c.To.Mkdir(filepath.Join(to, dir), c.DirMode)
		}
		for _, entry := range entries {
			if err = errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			switch name := filepath.Join(dir, entry.Name()); {
			case skip(name):
			case entry.IsDir():
				err = walk(name)
			case entry.Type() == fs.ModeSymlink:
				err = c.link(filepath.Join(from, name), filepath.Join(to, name))
			case entry.Type().IsRegular():
				err = c.File(filepath.Join(from, name), filepath.Join(to, name))
			}
		}
		if err != nil {
			return err
		}
		return c.To.Do(func() error { return syncDir(c.To.Join(filepath.Join(to, dir))) })
	}
	return walk(".")
}

// link makes a link that named the old directory name the new.
func (c *Copier) link(from, to string) error {
	target, err := Get(c.From, from, os.Readlink)
	if err != nil {
		return err
	}
	if within, ok := strings.CutPrefix(target, c.From.Path+string(filepath.Separator)); ok {
		target = c.To.Join(within)
	}
	return c.To.Change(func() error {
		return errors.Join(ignoreAbsence(os.Remove(c.To.Join(to))), os.Symlink(target, c.To.Join(to)))
	})
}

// File copies one file, with its time.
func (c *Copier) File(from, to string) error {
	in, err := Get(c.From, from, os.Open)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	path, mode := c.To.Join(to), info.Mode().Perm()|c.FileMode
	return c.To.Change(func() error {
		if c.From.owner.same(c.To.owner) && ignoreAbsence(os.Remove(path)) == nil && os.Link(in.Name(), path) == nil {
			return os.Chmod(path, mode)
		}
		out, err := create(path, mode)
		if err != nil {
			return err
		}
		return errors.Join(pour(out, in), os.Chtimes(path, time.Time{}, info.ModTime()))
	})
}

// Package atomicfile replaces a file so that a reader, or a crash, sees the old
// content or the new and nothing between.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/fetchagent/fetchagent/internal/sys/inuse"
	"github.com/fetchagent/fetchagent/internal/sys/private"
)

// Write replaces the file at path or, if that is a symbolic link, the file that
// it leads to. An existing file keeps its mode and owner. A new one gets perm
// and, where we may give it, its directory's owner.
func Write(path string, content []byte, perm fs.FileMode) error {
	return write(path, content, perm, os.CreateTemp)
}

// WriteSecret is [Write] with mode 0600, which holds on Windows too.
func WriteSecret(path string, content []byte) error {
	return write(path, content, 0o600, func(dir, prefix string) (*os.File, error) {
		return private.Create(filepath.Join(dir, prefix+rand.Text()), 0o600)
	})
}

func write(path string, content []byte, perm fs.FileMode, create func(dir, prefix string) (*os.File, error)) error {
	path, err := Resolve(path)
	if err != nil {
		return err
	}
	tmp, err := create(filepath.Dir(path), "."+filepath.Base(path)+".")
	if err != nil {
		return err
	}
	defer os.Remove(tmp.Name())
	var inherited error
	if old, err := os.Stat(path); err == nil {
		inherited, perm = copyOwner(tmp, old), old.Mode().Perm()
	} else if dir, err := os.Stat(filepath.Dir(path)); err == nil {
		_ = copyOwner(tmp, dir)
	}
	_, err = tmp.Write(content)
	if err := errors.Join(inherited, err, tmp.Chmod(perm), tmp.Sync(), tmp.Close()); err != nil {
		return err
	}
	return inuse.Wait(func() error { return os.Rename(tmp.Name(), path) })
}

// Resolve follows symbolic links to a file that need not exist yet.
func Resolve(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		dir, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, filepath.Base(path))
		if info, _ := os.Lstat(path); info == nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, nil
		}
		if path, err = os.Readlink(path); err != nil {
			return "", err
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
	}
	return "", &fs.PathError{Op: "open", Path: path, Err: errors.New("too many symbolic links")}
}

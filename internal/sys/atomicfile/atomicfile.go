// Package atomicfile replaces a file so that a reader, or a crash, sees the old
// content or the new and nothing between.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file at path or, if that is a symbolic link, the file that
// it leads to. An existing file keeps its mode and owner. A new one gets perm
// and, where we may give it, its directory's owner.
func Write(path string, content []byte, perm fs.FileMode) error {
	path, err := Resolve(path)
	if err != nil {
		return err
	}
	tmp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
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
	return os.Rename(tmp.Name(), path)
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

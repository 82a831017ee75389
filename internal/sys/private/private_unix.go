//go:build unix

package private

import (
	"io/fs"
	"os"
)

// Mkdir is [os.Mkdir].
func Mkdir(path string, perm fs.FileMode) error { return os.Mkdir(path, perm) }

// Create opens a new file for reading and writing, and fails if there is one.
func Create(path string, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm)
}

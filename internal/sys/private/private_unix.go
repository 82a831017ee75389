//go:build unix

package private

import (
	"io/fs"
	"os"
)

// Mkdir is [os.Mkdir].
func Mkdir(path string, perm fs.FileMode) error { return os.Mkdir(path, perm) }

// Trusted has nothing to check, as only root can make the folders that are for all users.
func Trusted(string) error { return nil }

// Create opens a new file for reading and writing, and fails if there is one.
func Create(path string, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm)
}

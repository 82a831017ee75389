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

// Privilege names the power, if this process has it, against which nothing is private, and says how to do without.
func Privilege() (power, cure string) {
	if os.Geteuid() != 0 {
		return "", ""
	}
	return "root", "use an unprivileged account"
}

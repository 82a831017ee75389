//go:build unix

package sysfs

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// denied asks without opening the node, which would wake a sleeping card.
func denied(node string) bool {
	return errors.Is(unix.Access(node, unix.R_OK|unix.W_OK), fs.ErrPermission)
}

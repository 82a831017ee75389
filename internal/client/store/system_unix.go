//go:build unix

package store

import (
	"errors"
	"syscall"
)

const errOtherDisk = syscall.EXDEV

var (
	fullErrors = []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT}
	nameErrors = []syscall.Errno{syscall.EEXIST, syscall.ENOTEMPTY, syscall.ENOTDIR, syscall.EISDIR, syscall.ELOOP, syscall.ENAMETOOLONG}
)

func (d *Dir) sync(name string) error {
	f, err := d.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

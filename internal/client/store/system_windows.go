package store

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

const errOtherDisk = windows.ERROR_NOT_SAME_DEVICE

// Go gives some of Unix's errors here too.
var (
	fullErrors = []syscall.Errno{syscall.ENOSPC, windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED}
	nameErrors = []syscall.Errno{
		syscall.EEXIST, syscall.ENOTDIR, syscall.EISDIR, syscall.ELOOP, syscall.ENAMETOOLONG, windows.ERROR_FILE_EXISTS, windows.ERROR_ALREADY_EXISTS,
		windows.ERROR_DIR_NOT_EMPTY, windows.ERROR_DIRECTORY, windows.ERROR_INVALID_NAME, windows.ERROR_FILENAME_EXCED_RANGE,
	}
)

// sync passes over what cannot be opened for writing, as Windows syncs nothing else: a directory, or a program that runs.
func (d *Dir) sync(name string) error {
	f, err := d.Root.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		_, err = d.Stat(name)
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

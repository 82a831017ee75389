package store

import (
	"io/fs"
	"syscall"
	"time"
)

// changedAt returns when the inode last changed, which unlike the time of modification cannot be set back.
func changedAt(info fs.FileInfo) time.Time {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return time.Unix(stat.Ctim.Unix())
	}
	return info.ModTime()
}

//go:build !linux

package input

import (
	"io/fs"
	"time"
)

func accessed(fs.FileInfo) time.Time { return time.Time{} }

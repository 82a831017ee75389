//go:build !linux

package procs

import "errors"

// YieldDisk works only on Linux.
func YieldDisk(bool) error { return errors.ErrUnsupported }

// MayRaisePriority is true only on Linux.
func MayRaisePriority() bool { return false }

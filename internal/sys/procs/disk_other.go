//go:build !linux && !windows

package procs

import "errors"

// YieldDisk works only on Linux and Windows.
func YieldDisk(bool) error { return errors.ErrUnsupported }

// MayRaisePriority is false where no task runs.
func MayRaisePriority() bool { return false }

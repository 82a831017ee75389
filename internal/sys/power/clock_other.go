//go:build !linux && !windows

package power

import "time"

// Awake reads a clock that stands still while the machine sleeps.
func Awake() time.Time { return time.Now() }

// Asleep is not needed where no task runs.
func Asleep() time.Duration { return 0 }

//go:build !linux

package agent

import "time"

// timeAsleep is not needed where no task runs.
func timeAsleep() time.Duration { return 0 }

package power

import (
	"time"

	"golang.org/x/sys/unix"
)

// Awake reads a clock that stands still while the machine sleeps. Only the differences of its readings mean anything.
func Awake() time.Time { return time.Now() }

// Asleep returns how long the machine has slept, since some moment before the first call.
func Asleep() time.Duration {
	var boot, awake unix.Timespec
	if unix.ClockGettime(unix.CLOCK_BOOTTIME, &boot) != nil || unix.ClockGettime(unix.CLOCK_MONOTONIC, &awake) != nil {
		return 0
	}
	return time.Duration(boot.Nano() - awake.Nano())
}

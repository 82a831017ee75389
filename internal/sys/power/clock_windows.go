package power

import (
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	kernel32                   = windows.NewLazySystemDLL("kernel32.dll")
	queryUnbiasedInterruptTime = kernel32.NewProc("QueryUnbiasedInterruptTime")

	origin, originAwake = time.Now(), sinceBoot()
)

// sinceBoot leaves out sleep, which Go's own clock counts on Windows.
func sinceBoot() time.Duration {
	var ticks int64
	_, _, _ = queryUnbiasedInterruptTime.Call(uintptr(unsafe.Pointer(&ticks))) // it fails only for nil
	return time.Duration(ticks) * 100 * time.Nanosecond
}

// Awake reads a clock that stands still while the machine sleeps. Only the differences of its readings mean anything.
func Awake() time.Time { return origin.Add(sinceBoot() - originAwake) }

// Asleep returns how long the machine has slept, since some moment before the first call.
func Asleep() time.Duration { return time.Since(Awake()) }

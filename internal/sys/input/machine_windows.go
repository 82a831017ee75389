package input

import (
	"context"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/fetchagent/fetchagent/internal/sys/session"
)

var getLastInputInfo = windows.NewLazySystemDLL("user32.dll").NewProc("GetLastInputInfo")

// Session is the one source on Windows, which tells a program only of the input to its own log-on session.
type Session struct{}

// Machine returns this machine's source.
func Machine() Session { return Session{} }

// Read is as [Sources.Read].
func (Session) Read(context.Context, time.Time, []string) Reading {
	if session.Place() == session.Service {
		return Reading{Doubt: "fetchagent was not started from a desktop"}
	}
	last := struct{ size, tick uint32 }{size: 8}
	if ok, _, err := getLastInputInfo.Call(uintptr(unsafe.Pointer(&last))); ok == 0 {
		return Reading{Doubt: "Windows does not tell: " + err.Error()}
	}
	return Reading{Known: true, Idle: idleSince(last.tick, windows.DurationSinceBoot())}
}

// idleSince takes milliseconds that begin anew every 49 days, and that may be a little ahead of the clock.
func idleSince(tick uint32, sinceBoot time.Duration) time.Duration {
	const ahead = 60_000
	return max(time.Duration(uint32(sinceBoot.Milliseconds())+ahead-tick)-ahead, 0) * time.Millisecond
}

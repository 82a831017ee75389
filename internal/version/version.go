// Package version says which fetchagent this is.
package version

import (
	"runtime/debug"
	"strings"
)

// stamped is set by packagers, with -ldflags "-X .../internal/version.stamped=1.2.3".
var stamped string

// String returns the release, or "devel" for a build that has none.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version[1:]
	}
	return "devel"
}

// The stock client release whose dialect we speak. Servers choose the form of
// their replies by it, and applications what they expect of the client.
const (
	ProtocolMajor   = 8
	ProtocolMinor   = 2
	ProtocolRelease = 4
)

// UserAgent names us to web servers.
func UserAgent() string { return "fetchagent/" + String() + " (BOINC client)" }

package service

import (
	"os"
	"path/filepath"
	"runtime"
)

// Places says where the installed services keep their files. "" is nowhere.
type Places struct {
	// Runner and Watcher are data directories.
	Runner, Watcher string
	// Running exists while the runner does, and any user can see it.
	Running string
}

// Installed returns this system's places, which the units and [Install] set up.
func Installed() Places {
	switch runtime.GOOS {
	case "linux":
		return Places{Runner: "/var/lib/fetchagent", Watcher: "/var/lib/fetchagent-watch", Running: "/run/fetchagent"}
	case "windows":
		return Places{Watcher: filepath.Join(os.Getenv("ProgramData"), Name)}
	}
	return Places{}
}

// Package session follows what Windows does with the log-on session of a program.
package session

// State is how the session stands. On other systems it is always zero.
type State struct {
	// Remote is set while it is not at the machine's own screen: under Remote Desktop, or disconnected.
	Remote bool
	// Sleeping is set from the warning that the machine will sleep, until it has woken.
	Sleeping bool
}

// Watcher may be used from any goroutine.
type Watcher struct {
	Read func() State
	// Changed is sent to when a reading may differ from the last.
	Changed <-chan struct{}
	// Close lets a log-off or shutdown go on, which is kept waiting until then.
	Close func()
}

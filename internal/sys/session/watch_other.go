//go:build !windows

package session

// Watch has nothing to follow here, where a signal tells of the end.
func Watch(func()) (*Watcher, error) {
	return &Watcher{Read: func() State { return State{} }, Close: func() {}}, nil
}

//go:build !linux

package runner

// Only confinement asks these, and only Linux has that.
func isOurs(string) bool { return true }
func mayRun(string) bool { return true }

// Without stirs, a task's slot is looked at every second.
type stirs struct{}

func (*stirs) use() func()                 { return func() {} }
func (*stirs) next(string) <-chan struct{} { return nil }

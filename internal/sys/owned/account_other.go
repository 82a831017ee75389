//go:build !linux

package owned

// Only Linux lets one thread take another account's rights.
type account struct{}

func (*account) same(*account) bool { return true }

func ownerOf(string) *account { return nil }

// Ours reports whether we can act as the directory's owner.
func (*Dir) Ours() bool { return true }

// Do calls work.
func (*Dir) Do(work func() error) error { return work() }

// Share does nothing here.
func (*Dir) Share(string, string, int) {}

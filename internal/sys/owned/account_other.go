//go:build !linux

package owned

// Only Linux lets one thread take another account's rights.
type account struct{}

// same is never sure, so files are copied: on Windows a hard link would bring the old directory's access list along.
func (*account) same(*account) bool { return false }

func ownerOf(string) *account { return nil }

// Ours reports whether we can act as the directory's owner.
func (*Dir) Ours() bool { return true }

// Do calls work.
func (*Dir) Do(work func() error) error { return work() }

// Share does nothing here.
func (*Dir) Share(string, string, int) {}

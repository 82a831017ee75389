//go:build unix

package sharedtest

import (
	"os"
	"testing"
)

// OwnerOnly fails the test unless a file or directory is open to its owner, and to nobody else.
func OwnerOnly(tb testing.TB, path string) {
	tb.Helper()
	info, err := os.Stat(path)
	must(tb, err)
	if perm := info.Mode().Perm(); info.IsDir() && perm != 0o700 || !info.IsDir() && perm != 0o600 {
		tb.Errorf("%s has mode %v", path, info.Mode())
	}
}

// UnderWine tells Wine from Windows.
func UnderWine() bool { return false }

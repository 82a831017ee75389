package sharedtest

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// SkipOnWindows skips a test of something that Windows lacks.
func SkipOnWindows(tb testing.TB, why string) {
	tb.Helper()
	if runtime.GOOS == "windows" {
		tb.Skip("on Windows " + why)
	}
}

// CanSymlink reports whether symbolic links can be made. Windows lets few accounts, and Wine only pretends to.
func CanSymlink(tb testing.TB) bool {
	link := filepath.Join(tb.TempDir(), "link")
	_ = os.Symlink("target", link)
	_, err := os.Readlink(link)
	return err == nil || runtime.GOOS != "windows"
}

// Symlink makes a symbolic link, or skips the test where none can be made.
func Symlink(tb testing.TB, target, path string) {
	tb.Helper()
	if !CanSymlink(tb) {
		tb.Skip("symbolic links cannot be made here")
	}
	must(tb, os.Symlink(target, path))
}

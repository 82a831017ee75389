// Package sharedtest finds the reference material that tests read. Importing
// it also fixes the seed of property tests; RAPID_SEED or -rapid.seed picks another.
package sharedtest

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"testing"

	_ "pgregory.net/rapid" // defines the flag that init sets
)

func init() {
	if os.Getenv("RAPID_SEED") == "" {
		_ = flag.Set("rapid.seed", "20120101")
	}
}

// Root returns the top of the checkout.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	must(tb, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	tb.Fatal("no go.mod above the working directory")
	return ""
}

// Sample returns a path under the checkout's testdata, which holds a selection
// of the reference material in the same layout.
func Sample(tb testing.TB, rel string) string {
	tb.Helper()
	return filepath.Join(Root(tb), "testdata", filepath.FromSlash(rel))
}

// Full returns a path under ../shared, and skips the test if that is not there.
func Full(tb testing.TB, rel string) string {
	tb.Helper()
	shared := filepath.Join(Root(tb), "..", "shared")
	if _, err := os.Stat(filepath.Join(shared, "recordings")); err != nil {
		tb.Skip("the full reference material (../shared) is not beside this checkout")
	}
	return filepath.Join(shared, filepath.FromSlash(rel))
}

// Each runs test on every match of a pattern, in testdata and again in
// ../shared. It fails if testdata has none.
func Each(t *testing.T, pattern string, test func(t *testing.T, path string)) {
	t.Helper()
	t.Run("sample", func(t *testing.T) { Glob(t, Sample(t, pattern), test) })
	t.Run("full", func(t *testing.T) { Glob(t, Full(t, pattern), test) })
}

// Glob runs test on every match of a pattern, and fails if there is none.
func Glob(t *testing.T, pattern string, test func(t *testing.T, path string)) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s (%v)", pattern, err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, path) })
	}
}

// Unpack extracts a .tar.gz of ../shared into a temporary directory.
func Unpack(tb testing.TB, rel string) string {
	tb.Helper()
	return unpack(tb, Full(tb, rel))
}

// UnpackSample is [Unpack] for an archive in testdata.
func UnpackSample(tb testing.TB, rel string) string {
	tb.Helper()
	return unpack(tb, Sample(tb, rel))
}

func unpack(tb testing.TB, path string) string {
	tb.Helper()
	f, err := os.Open(path)
	must(tb, err)
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	must(tb, err)
	dir := tb.TempDir()
	root, err := os.OpenRoot(dir)
	must(tb, err)
	defer root.Close()
	for archive := tar.NewReader(unzipped); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		must(tb, err)
		if h.Typeflag == tar.TypeReg {
			content, err := io.ReadAll(archive)
			must(tb, err)
			must(tb, root.MkdirAll(filepath.Dir(h.Name), 0o755))
			must(tb, root.WriteFile(h.Name, content, h.FileInfo().Mode()|0o600))
		}
	}
}

// Read returns a file's bytes as a string.
func Read(tb testing.TB, elem ...string) string {
	tb.Helper()
	content, err := os.ReadFile(filepath.Join(elem...))
	must(tb, err)
	return string(content)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

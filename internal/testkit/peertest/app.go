package peertest

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

//go:embed testdata/app.cpp
var appSource string

// BuildApp returns a program linked against the BOINC API of libboinc-app-dev.
// It can take the place of the demo application's launcher, for jobs that leave
// the size of their output alone; testdata/app.cpp lists its options.
func BuildApp(tb testing.TB) []byte {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "app")
	compile := exec.Command("g++", "-x", "c++", "-", "-I/usr/include/boinc", "-o", path, "-pthread", "-lboinc_api", "-lboinc")
	compile.Stdin = strings.NewReader(appSource)
	if output, err := compile.CombinedOutput(); err != nil {
		tb.Fatalf("g++ and libboinc-app-dev are needed: %v\n%s", err, output)
	}
	program, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return program
}

package peertest

import (
	_ "embed"
	"fmt"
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
	return build(tb, appSource, "libboinc-app-dev", "g++", "-x", "c++", "-", "-I/usr/include/boinc", "-pthread", "-lboinc_api", "-lboinc")
}

//go:embed testdata/contend.c
var contenderSource string

// BuildContender returns a program whose tasks contend for one CPU with OpenCL kernels, and its one right output.
func BuildContender(tb testing.TB) (program, output []byte) {
	tb.Helper()
	n := uint32(1)
	for range 5 << 23 {
		n = (n^n>>15)*1664525 + 1
	}
	return build(tb, contenderSource, "an OpenCL loader", "gcc", "-std=gnu17", "-x", "c", "-", "-x", "none", "-l:libOpenCL.so.1"), fmt.Append(nil, n)
}

func build(tb testing.TB, source, needs, compiler string, flags ...string) []byte {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "app")
	compile := exec.Command(compiler, append(flags, "-o", path)...)
	compile.Stdin = strings.NewReader(source)
	if output, err := compile.CombinedOutput(); err != nil {
		tb.Fatalf("%s and %s are needed: %v\n%s", compiler, needs, err, output)
	}
	program, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return program
}

package system

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/shirou/gopsutil/v3/cpu"

	"github.com/fetchagent/fetchagent/probe"
)

func TestNamesThatPlanClassesRead(t *testing.T) {
	pair := func(a, b string) string { return a + ": " + b }
	platform := func(name string, others []string) string { return strings.Join(append([]string{name}, others...), " ") }
	if diff := cmp.Diff([]string{
		"Linux Debian: Debian GNU/Linux 12 (bookworm) [6.1.0|libc 2.36]",
		"Linux: [6.6.1]",
		"Microsoft Windows 11: Pro Edition, (10.00.22631.00)",
		"Microsoft Windows: Edition, (00.00.0.00)",
		"sse2 pni sse4_1 avx avx2",
		"arm64-apple-darwin",
		"x86_64-pc-linux-gnu i686-pc-linux-gnu",
	}, []string{
		pair(linuxName("PRETTY_NAME=\"Debian GNU/Linux 12 (bookworm)\"\nNAME=\"Debian GNU/Linux\"\n", "6.1.0", "2.36")),
		pair(linuxName("", "6.6.1", "")),
		pair(windowsName("Microsoft Windows 11 Pro", "10.0.22631.4460 Build 22631.4460")),
		pair(windowsName("", "")),
		strings.Join(linuxSpelling([]string{"sse2", "sse3", "sse4.1", "avx1.0"}, []string{"avx", "avx2"}), " "),
		platform(platforms("darwin", "arm64", func(string) bool { return false })),
		platform(platforms("linux", "amd64", func(string) bool { return true })),
	}); diff != "" {
		t.Error(diff)
	}
}

func TestTheProcessorIsDescribed(t *testing.T) {
	var mac probe.System
	if describeCPU(&mac, "darwin", cpu.InfoStat{ModelName: "Apple M2 Pro"}); mac.CPUVendor != "Apple" || mac.CPUModel != "Apple M2 Pro" {
		t.Errorf("got %+v", mac)
	}
	if runtime.GOARCH != "amd64" {
		return
	}
	s := Facts(t.Context())
	if s.CPUVendor == "" || !regexp.MustCompile(`\[Family \d+ Model \d+ Stepping \d+]$`).MatchString(s.CPUModel) || !slices.Contains(strings.Fields(s.CPUFeatures), "sse2") {
		t.Errorf("this machine is %+v", s)
	}
}

func TestProcessesByName(t *testing.T) {
	if ids, err := Processes(t.Context(), "another", filepath.Base(os.Args[0])); err != nil || !slices.Contains(ids, os.Getpid()) || slices.Contains(ids, os.Getppid()) {
		t.Errorf("got %v, %v", ids, err)
	}
	if ids, err := Processes(t.Context(), os.Args[0], filepath.Base(os.Args[0])); err != nil || slices.Contains(ids, os.Getpid()) {
		t.Errorf("with ours excepted, got %v, %v", ids, err)
	}
}

package peertest

import (
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// insideVar is set for a test that has been run again in its own namespace.
const insideVar = "FETCHAGENT_PEERTEST_INSIDE"

// InNamespace runs the calling test again in a network namespace of its own,
// which has only loopback, and which all that the test starts shares. It
// returns true in that run. In the first it takes over the verdict and returns false:
//
//	if !peertest.InNamespace(t) {
//		return
//	}
func InNamespace(t *testing.T) bool {
	t.Helper()
	if enter(t) {
		return true
	}
	out, err := again(t, "-test.v", "-test.run="+pattern(t))
	t.Logf("in the namespace:\n%s", out)
	switch verdict := func(word string) bool { return strings.Contains(string(out), "--- "+word+": "+t.Name()+" ") }; {
	case err == nil && verdict("SKIP"):
		t.SkipNow()
	case err != nil || !verdict("PASS"):
		t.Fatalf("the test did not pass in its namespace (%v)", err)
	}
	return false
}

// BenchmarkInNamespace is [InNamespace] for a benchmark that runs once. The first run takes over the metrics.
func BenchmarkInNamespace(b *testing.B) bool {
	b.Helper()
	if enter(b) {
		return true
	}
	out, err := again(b, "-test.run=^$", "-test.benchtime=1x", "-test.bench="+pattern(b))
	if err != nil {
		b.Fatalf("the benchmark failed in its namespace (%v):\n%s", err, out)
	}
	for _, metric := range regexp.MustCompile(`\t *([0-9.]+) (\S+)`).FindAllStringSubmatch(string(out), -1) {
		if value, err := strconv.ParseFloat(metric[1], 64); err == nil {
			b.ReportMetric(value, metric[2])
		}
	}
	return false
}

// enter reports whether this is the run in the namespace, and if so brings its loopback up.
func enter(tb testing.TB) bool {
	tb.Helper()
	if !isInside(tb) {
		return false
	}
	if out, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
		tb.Fatalf("bringing loopback up needs iproute2: %v\n%s", err, out)
	}
	return true
}

func pattern(tb testing.TB) string {
	levels := strings.Split(tb.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	return strings.Join(levels, "/")
}

func again(tb testing.TB, args ...string) ([]byte, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(tb.Context(), self, append(args, "-test.timeout=9m")...)
	cmd.Env = append(os.Environ(), insideVar+"=1")
	cmd.SysProcAttr = newNamespace()
	return cmd.CombinedOutput()
}

// isInside does not take the variable's word for it.
func isInside(tb testing.TB) bool {
	tb.Helper()
	if os.Getenv(insideVar) == "" {
		return false
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		tb.Fatal(err)
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			tb.Fatalf("%s is set, but the network has the interface %s", insideVar, i.Name)
		}
	}
	return true
}

func newNamespace() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		attr.Cloneflags |= syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

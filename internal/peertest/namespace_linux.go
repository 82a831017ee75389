package peertest

import (
	"net"
	"os"
	"os/exec"
	"regexp"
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
	if isInside(t) {
		if out, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
			t.Fatalf("bringing loopback up needs iproute2: %v\n%s", err, out)
		}
		return true
	}
	levels := strings.Split(t.Name(), "/")
	for i, name := range levels {
		levels[i] = "^" + regexp.QuoteMeta(name) + "$"
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.timeout=9m", "-test.run="+strings.Join(levels, "/"))
	cmd.Env = append(os.Environ(), insideVar+"=1")
	cmd.SysProcAttr = newNamespace()
	out, err := cmd.CombinedOutput()
	t.Logf("in the namespace:\n%s", out)
	switch verdict := func(word string) bool { return strings.Contains(string(out), "--- "+word+": "+t.Name()+" ") }; {
	case err == nil && verdict("SKIP"):
		t.SkipNow()
	case err != nil || !verdict("PASS"):
		t.Fatalf("the test did not pass in its namespace (%v)", err)
	}
	return false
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

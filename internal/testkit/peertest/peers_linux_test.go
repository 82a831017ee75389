//go:build peers

package peertest

import (
	"fmt"
	"net"
	"os"
	"testing"
	"time"
)

func networkOf(t *testing.T, pid int) string {
	t.Helper()
	link, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		t.Fatal(err)
	}
	return link
}

func TestPeerClientAloneHasItsOwnNetwork(t *testing.T) {
	client := Start(t, t.TempDir(), Options{Args: []string{"--no_gui_rpc", "--skip_cpu_benchmarks", "--no_gpus"}})
	client.WaitFor("Starting BOINC client", time.Minute)
	if networkOf(t, client.PID()) == networkOf(t, os.Getpid()) {
		t.Error("the client shares the machine's network")
	}
}

func TestPeerClientSharesTheTestsLoopback(t *testing.T) {
	if !InNamespace(t) {
		return
	}
	if networkOf(t, os.Getpid()) == networkOf(t, os.Getppid()) {
		t.Fatal("the test shares the machine's network")
	}
	client := Start(t, t.TempDir(), Options{Args: []string{"--gui_rpc_port", "31500", "--skip_cpu_benchmarks", "--no_gpus"}})
	client.WaitFor("Initialization completed", time.Minute)
	conn, err := net.Dial("tcp", "127.0.0.1:31500")
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}

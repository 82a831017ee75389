//go:build peers

package cli

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testkit/stocktest"
	"github.com/fetchagent/fetchagent/probe"
)

// reportMemory reports all that a process has resident, and the part of it that
// is private. The rest is the page cache's copy of the program, which the kernel
// maps in pieces of its own choosing and takes back at will.
func reportMemory(b *testing.B, pid int) {
	status := sharedtest.Read(b, fmt.Sprintf("/proc/%d/status", pid))
	for field, metric := range map[string]string{"VmRSS:": "resident-MB", "RssAnon:": "private-MB"} {
		_, value, _ := strings.Cut(status, field)
		var kB float64
		if _, err := fmt.Sscan(value, &kB); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(kB/1024, metric)
	}
}

// cpuTime returns that of all a process's threads.
func cpuTime(tb testing.TB, pid int) (cpu time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, thread := range threads {
		var ran time.Duration
		if _, err := fmt.Sscan(sharedtest.Read(tb, thread), &ran); err != nil {
			tb.Fatal(err)
		}
		cpu += ran
	}
	return cpu
}

// busyClient starts the stock client with a queue of tasks that sleep. It has a
// network of its own, and is reached through a socket in its directory.
func busyClient(b *testing.B, tasks int) (dir, host string) {
	const cards = "profile: 1\ncards:\n  - {name: NVIDIA GeForce RTX 3080, count: 4, memory: 10 GiB, compute_capability: 8.6, cuda: 12.4, compute_units: 68, clock_mhz: 1710}\n"
	dir, host = stocktest.Write(b, tasks, float64(time.Now().Unix()), [3]int{7, 20, 5}), filepath.Join(b.TempDir(), "host.yaml")
	putFile(b, host, cards)
	putFile(b, filepath.Join(dir, appconfig.ClientConfigFile), peertest.Config("<ncpus>8</ncpus>"))
	emulated, err := probe.ParseProfile(cards)
	if err != nil {
		b.Fatal(err)
	}
	env, err := emulate.Install(b.TempDir(), emulated, emulate.Faults{})
	if err != nil {
		b.Fatal(err)
	}
	peertest.Start(b, dir, peertest.Options{Args: []string{"--skip_cpu_benchmarks", "--gui_rpc_unix_domain"}, Env: env}).WaitFor("Starting task", 5*time.Minute)
	if d, err := stock.Read(dir); err != nil || len(d.Projects[0].Tasks) != tasks/stocktest.Projects {
		b.Fatalf("the client has not kept its tasks (%v)", err)
	}
	return dir, host
}

// BenchmarkPeerDoctor runs the whole command beside a running client that holds 10,000 tasks.
func BenchmarkPeerDoctor(b *testing.B) {
	command := builtCommand(b)
	dir, host := busyClient(b, 10_000)
	var cpu time.Duration
	for b.Loop() {
		cmd := exec.CommandContext(b.Context(), command, "doctor", "--boinc-dir", dir, "--data-dir", b.TempDir(), "--host", host, "-v")
		if out, _ := cmd.CombinedOutput(); !bytes.Contains(out, []byte("running here")) {
			b.Fatalf("%s", out)
		}
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
}

// BenchmarkPeerIdleWatch measures watch beside a client whose tasks run on and on.
// With -benchtime 30x it takes in one of the examinations made every five minutes.
func BenchmarkPeerIdleWatch(b *testing.B) {
	const warmUp, span = 30 * time.Second, 10 * time.Second
	command := builtCommand(b)
	for _, tasks := range []int{200, 10_000} {
		b.Run(fmt.Sprint(tasks, "tasks"), func(b *testing.B) {
			dir, host := busyClient(b, tasks)
			var out bytes.Buffer
			cmd := exec.CommandContext(b.Context(), command, "watch", "--boinc-dir", dir, "--data-dir", b.TempDir(), "--host", host)
			if cmd.Stdout = &out; cmd.Start() != nil {
				b.Fatal("watch did not start")
			}
			time.Sleep(warmUp)
			before := cpuTime(b, cmd.Process.Pid)
			for b.Loop() {
				time.Sleep(span)
			}
			after := cpuTime(b, cmd.Process.Pid)
			reportMemory(b, cmd.Process.Pid)
			if cmd.Process.Signal(os.Interrupt) != nil || cmd.Wait() != nil || !strings.Contains(out.String(), "Following the client") {
				b.Fatalf("%s", &out)
			}
			b.ReportMetric(100*(after-before).Seconds()/b.Elapsed().Seconds(), "%core")
		})
	}
}

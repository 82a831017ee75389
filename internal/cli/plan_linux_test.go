//go:build peers

package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testkit/stocktest"
)

// cost is what a process has used.
type cost struct{ cpuSeconds, peakMB float64 }

// BenchmarkPeerPlan measures plan and the stock client on one directory, from
// their start to their first decision. Run it with -benchtime 1x.
func BenchmarkPeerPlan(b *testing.B) {
	binary := filepath.Join(b.TempDir(), "fetchagent")
	if out, err := exec.Command("go", "build", "-o", binary, "github.com/fetchagent/fetchagent/cmd/fetchagent").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	base := map[string]float64{}
	for _, tasks := range []int{10_000, 50_000, 100_000} {
		b.Run(strconv.Itoa(tasks), func(b *testing.B) {
			dir := stocktest.Write(b, tasks, float64(time.Now().Unix()), stockVersion(b))
			ours := map[string]cost{}
			for _, policy := range []string{"device", "stock"} {
				c := planCost(b, binary, dir, policy)
				b.ReportMetric(1000*c.cpuSeconds, policy+"-cpu-ms")
				b.ReportMetric(c.peakMB, policy+"-MB")
				if ours[policy] = c; tasks == 10_000 {
					base[policy] = c.cpuSeconds
				} else if base[policy] > 0 {
					b.ReportMetric(c.cpuSeconds/base[policy], policy+"-growth")
				}
			}
			b.ReportMetric(0, "ns/op")
			if tasks > 50_000 {
				return // the client would take minutes
			}
			peer := clientCost(b, dir, tasks)
			b.ReportMetric(1000*peer.cpuSeconds, "client-cpu-ms")
			b.ReportMetric(peer.peakMB, "client-MB")
			b.ReportMetric(peer.cpuSeconds/ours["device"].cpuSeconds, "cpu-ratio")
			b.ReportMetric(peer.peakMB/ours["device"].peakMB, "memory-ratio")
		})
	}
}

func stockVersion(b *testing.B) (v [3]int) {
	out, err := exec.Command(os.Getenv("FETCHAGENT_STOCK_CLIENT"), "--version").Output()
	if err == nil {
		_, err = fmt.Sscanf(string(out), "%d.%d.%d", &v[0], &v[1], &v[2])
	}
	if err != nil {
		b.Fatalf("FETCHAGENT_STOCK_CLIENT must name the stock client's binary: %v", err)
	}
	return v
}

// planCost is the median of nine runs. GNU time measures them, because a child
// of this process would count our own memory in its peak.
func planCost(b *testing.B, binary, dir, policy string) cost {
	var runs []cost
	for range 9 {
		var peakKB strings.Builder
		cmd := exec.Command("/usr/bin/time", "-f", "%M", binary, "plan", "--json", "--boinc-dir", dir, "--policy", policy)
		cmd.Stderr = &peakKB
		if out, err := cmd.Output(); err != nil || !strings.Contains(string(out), `"reason"`) {
			b.Fatalf("%v\n%s%s", err, out, &peakKB)
		}
		runs = append(runs, cost{(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), number(b, peakKB.String()) / 1024})
	}
	slices.SortFunc(runs, func(x, y cost) int { return int(1e6 * (x.cpuSeconds - y.cpuSeconds)) })
	return runs[len(runs)/2]
}

var (
	peakLine      = regexp.MustCompile(`VmHWM:\s*(\d+)`)
	saturatedLine = regexp.MustCompile(`saturated ([\d.]+)`)
)

func clientCost(b *testing.B, dir string, tasks int) cost {
	d, err := stock.Read(dir)
	if err != nil {
		b.Fatal(err)
	}
	host, err := d.Cards()
	if err != nil {
		b.Fatal(err)
	}
	env, err := emulate.Install(b.TempDir(), host, emulate.Faults{})
	if err != nil {
		b.Fatal(err)
	}
	client := peertest.Start(b, dir, peertest.Options{Env: env})
	defer client.Stop()
	log := client.WaitFor("end work fetch state", 20*time.Minute)
	proc := fmt.Sprint("/proc/", client.PID())
	_, stat, _ := strings.Cut(sharedtest.Read(b, proc, "stat"), ") ")
	peakKB := peakLine.FindStringSubmatch(sharedtest.Read(b, proc, "status"))[1]
	// A task takes 75 minutes on average, and nine in ten are for the CPUs.
	busy, want := number(b, saturatedLine.FindStringSubmatch(log)[1]), 0.9*float64(tasks)*75*60/stocktest.CPUs
	if !strings.Contains(log, fmt.Sprintf("CUDA: NVIDIA GPU %d:", stocktest.GPUs-1)) || busy < 0.95*want {
		b.Fatalf("the client does not have all the cards and tasks:\n%.4000s", log)
	}
	const userTicks, systemTicks, ticksPerSecond = 11, 12, 100
	fields := strings.Fields(stat)
	return cost{(number(b, fields[userTicks]) + number(b, fields[systemTicks])) / ticksPerSecond, number(b, peakKB) / 1024}
}

func number(b *testing.B, text string) float64 {
	x, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		b.Fatal(err)
	}
	return x
}

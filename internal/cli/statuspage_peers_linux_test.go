//go:build peers

package cli

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/web"
)

func TestPeerStatusPageOfTheClient(t *testing.T) {
	t.Parallel()
	if !peertest.InNamespace(t) {
		return
	}
	c := startFaultyClient(t)
	c.await("the state file", func() bool { _, err := stock.Read(c.dir); return err == nil })
	page := servePage(t, "fetchagent", "watch", "--boinc-dir", c.dir, "--data-dir", c.dataDir, "--host", unlikeHost, "--interval", "2s")
	page.await(func(v *web.Overview) bool {
		large, small, n := v.Devices[0], v.Devices[1], v.Projects[0].Totals
		return large.Totals.Busy > 0 && small.State == web.DeviceFailing && slices.Max(small.Failures) > 0 && n.Finished > 0 && n.Failed > 0
	})
	key := string(testproject.AnyKey)
	page.shows("", key, "Tasks are failing on 1 device", "fold 1.00 (cuda_5gb)", "task-unfit-for-device")
	// The client backs off after a failed task as after a failed request.
	page.shows("metrics", key, `fetchagent_requests_total{outcome="failed",project="`+c.project.URL+`"} 0`)

	c.Stop()
	page.await(func(v *web.Overview) bool { return v.Notice != nil && len(v.Devices[0].Running) == 0 })
}

// BenchmarkPeerWatchPage measures watch beside a busy client: the processor time
// of a look, and the memory that it holds 10 s after the last.
func BenchmarkPeerWatchPage(b *testing.B) {
	command := builtCommand(b)
	for _, tasks := range []int{200, 10_000} {
		b.Run(fmt.Sprint(tasks, "tasks"), func(b *testing.B) {
			dir, host := busyClient(b, tasks)
			page := servePage(b, command, "watch", "--boinc-dir", dir, "--data-dir", b.TempDir(), "--host", host)
			time.Sleep(20 * time.Second)
			before := cpuTime(b, page.pid)
			for b.Loop() {
				page.shows("", string(testproject.AnyKey), "Working")
				page.get("status.json")
				page.get("metrics")
			}
			after := cpuTime(b, page.pid)
			time.Sleep(10 * time.Second)
			reportMemory(b, page.pid)
			b.ReportMetric((after - before).Seconds(), "cpu-s")
		})
	}
}

//go:build peers

package cli

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/testkit/browsertest"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/text/output"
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
		return large.Totals.Busy > 0 && small.State == activity.Failing && slices.Max(small.Failures) > 0 && n.Finished > 0 && n.Failed > 0
	})
	key := string(testproject.AnyKey)
	page.shows("", key, "Tasks are failing on 1 device", "fold 1.00 (cuda_5gb)", "task-unfit-for-device")
	// The client backs off after a failed task as after a failed request.
	page.shows("metrics", key, `fetchagent_requests_total{outcome="failed",project="`+c.project.URL+`"} 0`)

	b := browsertest.Start(t)
	b.Open(page.url)
	b.Says(cardOnPage(smallCard), "Failing", "a task needs", "Fix", "doctor --fix")
	b.Says(cardOnPage(activity.CPU), "Idle", "Demo Project", "Fix")
	b.Show("watch", 1200, "light")

	// A client that hangs is told from a watcher that has stopped, and soon enough for a scrape.
	if err := syscall.Kill(c.PID(), syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Kill(c.PID(), syscall.SIGCONT) })
	b.Says(cardOnPage(largeCard), "Unknown", "does not answer", "restart it")
	b.Expect(`!document.body.innerText.includes("tasks running") && document.getElementById("gone").textContent == ""`)
	b.Show("watch-hung", 1200, "light")
	if metrics := page.get("metrics"); strings.Contains(metrics, "device_running_tasks") || !strings.Contains(metrics, `{device="cpu",state="unknown"} 1`) {
		t.Error(metrics)
	}
	_ = syscall.Kill(c.PID(), syscall.SIGCONT)
	b.Await(`document.body.innerText.includes(" running, of ") && !document.body.innerText.includes("Unknown")`)

	lost := servePage(t, "fetchagent", "watch", "--boinc-dir", c.dir, "--data-dir", t.TempDir(), "--host", unlikeHost, "--gui-rpc-port", "31501")
	b.Open(lost.url)
	b.Says(cardOnPage(activity.CPU), "Unknown", "connection refused", "--gui-rpc-port")
	b.Show("watch-refused", 390, "light")

	c.Stop()
	page.await(func(v *web.Overview) bool { return v.Notice != nil && len(v.Devices[0].Running) == 0 })
}

func TestPeerIdleDevicesInABrowser(t *testing.T) {
	for name, story := range idleStories {
		t.Run(name, func(t *testing.T) { story(&liveRun{T: t, browser: browsertest.Start(t)}) })
	}
}

// The page goes on while a command on it is selected, and that command works as it stands.
func TestPeerResumeFromThePage(t *testing.T) {
	b := browsertest.Start(t)
	r := &liveRun{T: t, browser: b}
	r.start(testproject.Demo(), testproject.AnyKey)
	r.do("pause", "--card", "1650")
	r.do("pause", "--card", "1660")
	r.sees(smallCard, activity.Paused, "resume --card")
	b.Eval(fmt.Sprintf(`getSelection().selectAllChildren(document.querySelector(%q))`, cardOnPage(smallCard)+" code"))
	command := b.Eval(`getSelection().toString()`).(string)

	r.do("resume", "--card", "1660")
	r.sees(largeCard, activity.Working)
	b.Expect(fmt.Sprintf(`getSelection().toString() == %q`, command))

	if out, err := exec.Command("sh", "-c", command).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, out)
	}
	r.sees(smallCard, activity.Working)
}

func TestPeerLongNamesOnAPhone(t *testing.T) {
	b := browsertest.Start(t)
	r, source, app := &liveRun{T: t, browser: b}, testproject.Demo(), "LATeah4013L03_1204.0_0_0.0_28364115_sieve_v"
	source.Apps[0].Name, source.Jobs[0].App = app, app
	for i := range source.Versions {
		source.Versions[i].App = strings.Replace(source.Versions[i].App, "sieve", app, 1)
	}
	r.start(source, testproject.AnyKey)
	v := r.page.await(func(v *web.Overview) bool { return len(v.Devices[2].Running) == 4 })
	b.Says(cardOnPage(activity.CPU), append(output.List(v.Devices[2].Running, func(t web.RunningTask) string { return t.Name }), v.Devices[2].Name)...)
	b.Show("long-names", 390, "light")
}

func TestPeerSimulationPage(t *testing.T) {
	b := browsertest.Start(t)
	for name, args := range map[string][]string{"sixteen": {"--host", "sixteen-cards", "--days", "0.5"}, "slower": {"--only", "17", "--seed", "3", "--days", "2"}} {
		path := filepath.Join(t.TempDir(), "page.html")
		alongside(t, t.TempDir(), append([]string{"simulate", "--html", path}, args...)...)
		b.Open("file://" + path)
		b.Expect(`(headings => new Set(headings).size == headings.length)([...document.querySelectorAll("h3")].map(h => h.textContent))`)
		b.Show("simulate-"+name, 1200, "light")
		b.Show("simulate-"+name, 390, "dark")
	}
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
			before := cpuTime(b, page.cmd.Process.Pid)
			for b.Loop() {
				page.shows("", string(testproject.AnyKey), "Working")
				page.get("status.json")
				page.get("metrics")
			}
			after := cpuTime(b, page.cmd.Process.Pid)
			time.Sleep(10 * time.Second)
			reportMemory(b, page.cmd.Process.Pid)
			b.ReportMetric((after - before).Seconds(), "cpu-s")
		})
	}
}

//go:build peers

package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/probe"
)

const unlikeHost = "gtx1660s-gtx1650"

// faultyClient is the stock client on a 6 GB and a 4 GB card, attached to a project whose app needs 5 GB.
type faultyClient struct {
	*testing.T
	*peertest.Client
	project      *testproject.Project
	dir, dataDir string
	options      peertest.Options
}

func startFaultyClient(t *testing.T) *faultyClient {
	source := testproject.Demo()
	source.Versions = slices.DeleteFunc(source.Versions, func(v selection.Version) bool { return v.App == "fold" && v.PlanClass != "cuda_5gb" })
	source.Jobs = source.Jobs[1:]
	// Without a benchmark the client is taken to be slow, and would get one task at a time.
	source.Jobs[0].Count, source.Jobs[0].FLOP = 60, 1e10
	c := &faultyClient{T: t, dir: t.TempDir(), dataDir: t.TempDir()}
	c.project = testproject.StartFor(t, source, testproject.Options{Job: func(task selection.Task) demoapp.Job { return demoapp.Job{Name: task.Name, Seconds: 3} }})
	host, err := probe.Builtin(unlikeHost)
	if err != nil {
		t.Fatal(err)
	}
	env, err := emulate.Install(t.TempDir(), host, emulate.Faults{})
	if err != nil {
		t.Fatal(err)
	}
	c.options = peertest.Options{
		Args: []string{"--skip_cpu_benchmarks", "--no_priority_change", "--gui_rpc_port", "31500"},
		Env:  append(env, demoapp.CardEnv("NVIDIA", 0, 6<<30), demoapp.CardEnv("NVIDIA", 1, 4<<30)),
	}
	putFile(t, stock.FilesOf(c.dir, c.project.URL).Account,
		fmt.Sprintf("<account>\n<master_url>%s</master_url>\n<authenticator>%s</authenticator>\n</account>\n", c.project.URL, string(testproject.AnyKey)))
	putFile(t, filepath.Join(c.dir, appconfig.PreferencesOverrideFile),
		"<global_preferences><suspend_cpu_usage>0</suspend_cpu_usage><run_gpu_if_user_active>1</run_gpu_if_user_active></global_preferences>\n")
	// As Debian has it: a link to a file elsewhere.
	config := filepath.Join(t.TempDir(), appconfig.ClientConfigFile)
	putFile(t, config, strings.Replace(peertest.Config("<use_all_gpus>1</use_all_gpus>"), "<options>", "<log_flags><coproc_debug>1</coproc_debug></log_flags>\n<options>", 1))
	if err := os.Symlink(config, filepath.Join(c.dir, appconfig.ClientConfigFile)); err != nil {
		t.Fatal(err)
	}
	c.Client = peertest.Start(t, c.dir, c.options)
	return c
}

func (c *faultyClient) fetchagent(args ...string) (string, int) {
	c.Helper()
	out, status := alongside(c.T, c.dataDir, append(args, "--boinc-dir", c.dir)...)
	c.Logf("fetchagent %s\n%s", strings.Join(args, " "), out)
	return out, status
}

func (c *faultyClient) await(what string, happened func() bool) {
	c.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !happened(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("still waiting for %s:\n%s", what, c.Output())
		}
	}
}

func TestPeerDoctorCuresUnlikeCards(t *testing.T) {
	t.Parallel()
	if !peertest.InNamespace(t) {
		return
	}
	c := startFaultyClient(t)
	c.WaitFor("absent", 3*time.Minute) // all that the client says of it
	original := sharedtest.Read(t, c.dir, appconfig.ClientConfigFile)

	out, status := c.fetchagent("doctor", "--host", unlikeHost)
	if flat := strings.Join(strings.Fields(out), " "); status != exitFindings || !strings.Contains(flat, "(running) error: ") ||
		!strings.Contains(flat, "fold needs 5000 MB of GPU memory, and the client starts it on the GTX 1650") {
		t.Fatal("doctor did not name the fault first")
	}

	out, status = c.fetchagent("doctor", "--host", unlikeHost, "--fix", "--yes", "--json")
	var v doctorView
	if err := json.Unmarshal([]byte(out), &v); err != nil || status != 0 || len(v.Fixed) != 1 || v.Change.Took == nil || !*v.Change.Took || v.Change.RestartNeeded {
		t.Fatalf("the fix did not take (%v)", err)
	}
	const echo = "Config: excluded GPU.  Type: NVIDIA.  App: fold.  Device: 1"
	c.WaitFor(echo, time.Minute)
	since := func() string { _, after, _ := strings.Cut(c.Output(), echo); return after }
	c.await("three more tasks", func() bool { return strings.Count(since(), "Assigning NVIDIA instance 0") >= 3 })
	if strings.Contains(since(), "Assigning NVIDIA instance 1") {
		t.Errorf("a task was still started on the small card:\n%s", since())
	}
	if out, _ = c.fetchagent("doctor", "--host", unlikeHost, "--fix", "--yes"); !strings.Contains(out, "nothing that --fix would change") {
		t.Error("a second fix had something to do")
	}

	if out, _ = c.fetchagent("appconfig", "tasks-per-gpu", "fold", "2", "--force"); !strings.Contains(out, "In force: a task of fold takes 0.5") {
		t.Error("the client's state does not show the new usage")
	}
	if out, _ = c.fetchagent("doctor", "--host", unlikeHost, "--fix", "--yes"); !strings.Contains(out, "In force: a task of fold takes 1 ") {
		t.Error("the usage was not cut to what fits")
	}
	for range 3 {
		c.fetchagent("doctor", "--undo")
	}
	if info, err := os.Lstat(filepath.Join(c.dir, appconfig.ClientConfigFile)); err != nil || info.Mode().IsRegular() || sharedtest.Read(t, c.dir, appconfig.ClientConfigFile) != original {
		t.Errorf("the link or the file is not as it was (%v)", err)
	}
	if out, _ = c.fetchagent("config", "exclude", "1650", "--host", unlikeHost); !strings.Contains(out, "Restart the client") {
		t.Error("no word of the restart that ignoring a card needs")
	}
}

func TestPeerWatchFollowsTheClient(t *testing.T) {
	t.Parallel()
	if !peertest.InNamespace(t) {
		return
	}
	c := startFaultyClient(t)
	c.WaitFor("Initialization completed", time.Minute)
	c.await("the state file", func() bool { _, err := stock.Read(c.dir); return err == nil })
	var events bytes.Buffer
	watcher := exec.CommandContext(t.Context(), "fetchagent", "watch", "--boinc-dir", c.dir, "--data-dir", c.dataDir, "--host", unlikeHost, "--interval", "2s")
	watcher.Stdout, watcher.Stderr = &events, &events
	if err := watcher.Start(); err != nil {
		t.Fatal(err)
	}
	var h history.History
	runsOn := func(card string, failed bool) (n int) {
		h, _ = history.Load(history.Path(c.dataDir, c.dir))
		for _, run := range h.Runs {
			if strings.HasSuffix(run.Card, card) && run.Failed == failed {
				n++
			}
		}
		return n
	}
	c.await("an end on each card", func() bool { return runsOn("1650", true) > 0 && runsOn("SUPER", false) > 0 })
	c.Stop()
	c.Client = peertest.Start(t, c.dir, c.options)
	before := runsOn("SUPER", false)
	c.await("ends after the restart", func() bool { return runsOn("SUPER", false) > before+1 })
	if err := watcher.Process.Signal(os.Interrupt); err != nil || watcher.Wait() != nil {
		t.Errorf("watch did not end well (%v)", err)
	}
	t.Log(events.String())
	if runsOn("SUPER", true)+runsOn("1650", false) > 0 || len(h.Needs) != 1 || h.Needs[0].Bytes != 5000<<20 || len(h.Exchanges) == 0 {
		t.Errorf("history: %+v", h)
	}
	if out := events.String(); strings.Count(out, "Following the client") != 2 || !strings.Contains(out, "task-unfit-for-device") {
		t.Error("it did not tell of the restart and the fault")
	}
}

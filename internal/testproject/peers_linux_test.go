//go:build peers

package testproject_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/probe"
)

func TestMain(m *testing.M) {
	demoapp.Main()
	os.Exit(m.Run())
}

const alwaysRun = `<global_preferences>
<run_if_user_active>1</run_if_user_active><run_gpu_if_user_active>1</run_gpu_if_user_active>
<run_on_batteries>1</run_on_batteries><suspend_cpu_usage>0</suspend_cpu_usage><niu_suspend_cpu_usage>0</niu_suspend_cpu_usage>
<disk_max_used_pct>100</disk_max_used_pct>
</global_preferences>`

// runStock attaches the stock client, and returns its log once all jobs have been reported.
func runStock(t *testing.T, p *testproject.Project, env []string) string {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"cc_config.xml":             peertest.Config("<use_all_gpus>1</use_all_gpus><report_results_immediately>1</report_results_immediately>"),
		"global_prefs_override.xml": alwaysRun,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	jobs := p.Unsent()
	run := func(done func(log string) bool, args ...string) string {
		stock := peertest.Start(t, dir, peertest.Options{Env: env, Args: append(args, "--no_gui_rpc", "--skip_cpu_benchmarks")})
		defer stock.Stop()
		for limit := time.Now().Add(2 * time.Minute); !done(stock.Output()); time.Sleep(100 * time.Millisecond) {
			if time.Now().After(limit) {
				t.Fatalf("%d jobs unsent and %d in progress:\n%s", p.Unsent(), p.Count(selection.Sent), stock.Output())
			}
		}
		return stock.Output()
	}
	log := run(func(log string) bool {
		return strings.Count(log, "Computation for task") == jobs && strings.Contains(log, "Finished upload")
	}, "--attach_project", p.URL, string(testproject.AnyKey))
	// After a failed task the client waits for minutes before it reports, unless told to update.
	return log + run(func(string) bool { return p.Count(selection.Sent) == 0 }, "--update_prefs", p.URL)
}

func TestPeerStockClientCompletesTasks(t *testing.T) {
	t.Parallel()
	if !peertest.InNamespace(t) {
		return
	}
	source := testproject.Demo()
	source.Jobs = []selection.Jobs{{App: "sieve", Count: 2}}
	p := testproject.StartFor(t, source, testproject.Options{
		Job: func(selection.Task) demoapp.Job { return demoapp.Job{Seconds: 0.1, OutputBytes: 20_000} },
	})
	if log := runStock(t, p, nil); p.Count(selection.Valid) != 2 {
		t.Errorf("%+v\n%s", p.Tasks(), log)
	}
}

// Told to use all GPUs, the client reports a GTX 1660 SUPER and a GTX 1650 as two of the first, gets
// tasks that need 5000 MB, and starts them on the 4 GB card too.
func TestPeerStockClientOverstatesALesserCard(t *testing.T) {
	t.Parallel()
	if !peertest.InNamespace(t) {
		return
	}
	host := must(probe.Builtin("gtx1660s-gtx1650"))
	env := must(emulate.Install(t.TempDir(), host, emulate.Faults{}))
	lesser := -1
	for _, card := range host.Devices {
		env = append(env, demoapp.CardEnv("NVIDIA", card.CUDAOrdinal.Value, card.BoardMemory.Value))
		if card.BoardMemory.Value < 5000<<20 {
			lesser = card.CUDAOrdinal.Value
		}
	}
	source := testproject.Demo()
	source.Jobs = []selection.Jobs{{App: "fold", Count: 2, Job: selection.Job{FLOP: 1e8, FLOPBound: 1e15}}} // both fit the first request, of 1 s
	p := testproject.StartFor(t, source, testproject.Options{
		Job: func(selection.Task) demoapp.Job { return demoapp.Job{Seconds: 10} }, // long enough to keep the first card busy
	})
	log := runStock(t, p, env)

	if block := p.Exchanges()[0].Request.Coprocs.NVIDIA; block == nil || block.Count != 2 || !strings.Contains(block.Name, "1660") {
		t.Fatalf("the client reported %+v\n%s", block, log)
	}
	for _, task := range p.Tasks() {
		onLesser := strings.Contains(task.Report.Stderr, fmt.Sprint("using NVIDIA device ", lesser))
		if task.Version.PlanClass != "cuda_5gb" || onLesser != strings.Contains(task.Report.Stderr, "out of memory") {
			t.Errorf("%s, of class %s:\n%s", task.Name, task.Version.PlanClass, task.Report.Stderr)
		}
	}
	if p.Count(selection.Valid) != 1 || p.Count(selection.Failed) != 1 {
		t.Errorf("%+v\n%s", p.Tasks(), log)
	}
}

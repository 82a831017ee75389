//go:build peers

package proof

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/internal/stock/datadir"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/probe"
)

// The stock client begins CPU and GPU tasks, the agent goes on with them and gets more, and the stock client ends all.
func TestPeerHandsOverAndTakesBack(t *testing.T) {
	if !peertest.InNamespace(t) {
		return
	}
	const cards, jobs = "gtx1660s-gtx1650", 18
	var uploads, refused atomic.Int64 // how many more may pass, and how many have not
	app := testproject.App{
		Program: peertest.BuildApp(t), Output: demoapp.Output,
		Input: func(task selection.Task) []byte { return demoapp.Job{Name: task.Name, Seconds: 8}.Input() },
	}
	source := testproject.Demo()
	source.Jobs = []selection.Jobs{{App: "sieve", Count: jobs / 2}, {App: "fold", Count: jobs / 2}}
	p := testproject.StartFor(t, source, testproject.Options{
		Apps: map[string]testproject.App{"sieve": app, "fold": app},
		Fault: func(step testproject.Step) testproject.Fault {
			if step == testproject.Uploading && uploads.Add(-1) < 0 {
				refused.Add(1)
				return testproject.Busy
			}
			return testproject.NoFault
		},
	})
	host, err := probe.Builtin(cards)
	check(t, err)
	drivers, err := emulate.Install(t.TempDir(), host, emulate.Faults{})
	check(t, err)

	theirs, ours := home{t, t.TempDir()}, home{t, t.TempDir()}
	theirs.prefer("<disk_interval>1</disk_interval>\n<run_gpu_if_user_active>1</run_gpu_if_user_active>\n<work_buf_min_days>1</work_buf_min_days>\n<niu_suspend_cpu_usage>0</niu_suspend_cpu_usage>")
	theirs.write("cc_config.xml", peertest.Config("<skip_cpu_benchmarks>1</skip_cpu_benchmarks>\n<ncpus>2</ncpus>"))
	theirs.write(datadir.AccountFile(p.URL), fmt.Sprintf("<account>\n<master_url>%s</master_url>\n<authenticator>%s</authenticator>\n</account>\n", p.URL, string(testproject.AnyKey)))

	// work lets a client go on until some uploads have passed, another has not, and a task is under way.
	work := func(h home, passing int64, log func() string) {
		refused.Store(0)
		uploads.Store(passing)
		eventually(t, 3*time.Minute, "tasks at every stage", func() bool {
			checkpoints, _ := filepath.Glob(filepath.Join(h.dir, "slots", "*", "checkpoint"))
			for _, path := range checkpoints {
				text, _ := os.ReadFile(path)
				if step, _ := strconv.Atoi(string(text)); step >= 20 && step <= 40 && refused.Load() > 0 {
					return true
				}
			}
			return false
		}, log)
	}
	started := map[string]bool{}
	pass := func(command string) {
		var view struct {
			Tasks []struct {
				Name, State string
				Started     bool
			}
		}
		out := ours.do(command, "--boinc-dir", theirs.dir, "--yes", "--json")
		check(t, json.Unmarshal([]byte(out), &view))
		for _, task := range view.Tasks {
			started[task.Name] = started[task.Name] || task.Started
		}
		if !strings.Contains(out, `"uploading"`) || !strings.Contains(out, `"started": true`) {
			t.Fatalf("%s had too little to carry:\n%s", command, out)
		}
	}

	client := peertest.Start(t, theirs.dir, peertest.Options{Env: drivers})
	work(theirs, 1, client.Output)
	early := ours.start("import", "--boinc-dir", theirs.dir, "--yes")
	if eventually(t, time.Minute, "a refusal", early.ended, early.output); early.ProcessState.ExitCode() != 1 {
		t.Fatalf("beside a running client, import said:\n%s", early.output())
	}
	client.Stop()
	pass("import")

	agent := ours.start("run", "--host", cards, "--normal-priority")
	work(ours, 4, agent.output) // more than it was given, so that it must compute
	agent.stop()
	pass("export")

	uploads.Store(1000)
	theirs.write("cc_config.xml", peertest.Config("<ncpus>4</ncpus>\n<report_results_immediately>1</report_results_immediately>"))
	client = peertest.Start(t, theirs.dir, peertest.Options{Env: drivers})
	eventually(t, 5*time.Minute, "every task", func() bool { return p.Unsent() == 0 && p.Count(selection.Sent) == 0 }, client.Output)

	tasks, resumed := p.Tasks(), 0
	for _, task := range tasks {
		if task.State != selection.Valid || task.HostID != tasks[0].HostID || task.Resends > 0 {
			t.Errorf("%s of host %d is %s (%v), after %d resends: %s", task.Name, task.HostID, task.State, task.Flaw, task.Resends, stderrOf(task.Report))
		} else if started[task.Name] && strings.Contains(task.Report.Stderr, "resuming at step") {
			resumed++
		}
	}
	if len(tasks) != jobs || resumed < 2 || strings.Contains(client.Output(), "[error]") {
		t.Errorf("%d tasks were sent, and %d resumed:\n%s\n%s", len(tasks), resumed, agent.output(), client.Output())
	}
}

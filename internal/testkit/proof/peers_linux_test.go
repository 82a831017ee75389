//go:build peers

package proof

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
)

func TestPeerApplicationIsSuspendedAndResumesAfterARestart(t *testing.T) {
	source := testproject.Demo()
	source.Jobs = []selection.Jobs{{App: "sieve", Count: 1}}
	p := testproject.StartFor(t, source, testproject.Options{Apps: map[string]testproject.App{"sieve": {
		Program: peertest.BuildApp(t), Output: demoapp.Output,
		Input: func(selection.Task) []byte { return demoapp.Job{Seconds: 12}.Input() },
	}}})
	h := home{t, t.TempDir()}
	h.prefer("<leave_apps_in_memory>1</leave_apps_in_memory>\n<disk_interval>1</disk_interval>")
	h.do(attach(p)...)
	checkpoint := func() int {
		text, _ := os.ReadFile(filepath.Join(h.dir, "slots", "0", "checkpoint"))
		step, _ := strconv.Atoi(string(text))
		return step
	}

	agent := h.start(runArgs...)
	eventually(t, time.Minute, "a checkpoint", func() bool { return checkpoint() > 0 }, agent.output)
	processes := h.workers()
	h.do("pause")
	time.Sleep(2 * time.Second) // the API reads its orders once a second
	paused := checkpoint()
	if time.Sleep(3 * time.Second); checkpoint() != paused {
		t.Fatalf("while paused, the application went from step %d to %d", paused, checkpoint())
	}
	h.do("resume")
	eventually(t, time.Minute, "another checkpoint", func() bool { return checkpoint() > paused }, agent.output)
	if now := h.workers(); !slices.Equal(now, processes) {
		t.Fatalf("the processes were %v before the pause, and are %v", processes, now)
	}

	agent.stop()
	if left := h.workers(); left != nil {
		t.Fatalf("processes %v outlive the agent", left)
	}
	resumed := fmt.Sprintf("resuming at step %d\n", checkpoint())
	log := h.do(runArgs...)
	if task := p.Tasks()[0]; task.State != selection.Valid || !strings.Contains(task.Report.Stderr, resumed) {
		t.Errorf("the task is %s (%v), and should say %q: %s\n%s", task.State, task.Flaw, resumed, stderrOf(task.Report), log)
	}
}

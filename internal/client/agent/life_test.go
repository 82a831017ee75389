//go:build linux || windows

package agent

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/probe"
)

const agentFlag = "--be-an-agent"

// So that it can be killed, an agent is this binary again.
func init() {
	if len(os.Args) != 3 || os.Args[1] != agentFlag {
		return
	}
	a, err := Open(context.Background(), Options{
		Dir: os.Args[2], Log: slog.Default(), LoopbackOnly: true, NormalPriority: true,
		Probe: func(context.Context) (probe.Host, error) { return probe.Builtin("gtx1660s-gtx1650") },
	})
	if err == nil {
		err = a.Run(context.Background())
	}
	panic(err)
}

func TestATasksWholeLife(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(0, 0), lasting(6))
	r.Dir = filepath.Join(t.TempDir(), "Zoë's 山田 data")
	r.write("global_prefs_override.xml", "<global_preferences><disk_interval>0.2</disk_interval><leave_apps_in_memory/></global_preferences>")
	r.must(api.Attach{URL: r.url, Key: accountKey})
	r.ok(r.project.AddJobs(jobs(1, 0).Jobs[0]))

	agent := exec.CommandContext(t.Context(), os.Args[0], agentFlag, r.Dir)
	agent.Stderr = &r.shown
	r.ok(agent.Start())
	defer func() { _, _ = agent.Process.Kill(), agent.Wait() }()
	r.eventually("it checkpoints", func() bool {
		_, err := os.Stat(filepath.Join(r.Dir, "slots", "0", "checkpoint"))
		return err == nil
	})
	r.must(api.Pause{Paused: true})
	r.eventually("it is suspended", func() bool { return r.states()["suspended"] == 1 })
	r.must(api.Pause{})
	r.eventually("it goes on", func() bool { return r.states()["running"] == 1 })
	r.must(api.Pause{Paused: true})
	r.ok(agent.Process.Kill())
	_ = agent.Wait()

	r.must(api.Pause{})
	r.runUntilIdle()
	if tasks := r.project.Tasks(); len(tasks) != 1 || tasks[0].State != selection.Valid || strings.Count(tasks[0].Report.Stderr, "resuming at") != 1 {
		t.Errorf("the project has %+v", tasks)
	}
}

//go:build peers

package proof

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
)

// longTask runs an application that is linked to BOINC's API until its first checkpoint.
func longTask(t *testing.T) (h home, agent *command, step func() int) {
	source := testproject.Demo()
	source.Jobs = []selection.Jobs{{App: "sieve", Count: 1}}
	p := testproject.StartFor(t, source, testproject.Options{Apps: map[string]testproject.App{"sieve": {
		Program: peertest.BuildApp(t), Output: demoapp.Output,
		Input: func(selection.Task) []byte { return demoapp.Job{Seconds: 300}.Input() },
	}}})
	h = home{t, t.TempDir()}
	h.prefer(oftenAndInMemory)
	h.do(attach(p)...)
	step = func() int {
		text, _ := os.ReadFile(filepath.Join(h.dir, "slots", "0", "checkpoint"))
		n, _ := strconv.Atoi(string(text))
		return n
	}
	agent = h.start(runArgs...)
	eventually(t, time.Minute, "a checkpoint", func() bool { return step() > 0 }, agent.output)
	return h, agent, step
}

const oftenAndInMemory = "<leave_apps_in_memory>1</leave_apps_in_memory>\n<disk_interval>1</disk_interval>"

func (c *command) reread() {
	c.tb.Helper()
	check(c.tb, c.Process.Signal(syscall.SIGHUP))
	time.Sleep(time.Second)
}

func TestPeerApplicationIsThrottled(t *testing.T) {
	t.Parallel()
	h, agent, step := longTask(t)
	processes := h.workers()
	pace := func() float64 {
		before := step()
		time.Sleep(16 * time.Second)
		return float64(step() - before)
	}
	full := pace()
	h.prefer(oftenAndInMemory + "<cpu_usage_limit>25</cpu_usage_limit>")
	agent.reread()
	part := pace() / full
	if t.Logf("at 25%% it went at %.0f%% of its pace", 100*part); part < 0.1 || part > 0.45 || !slices.Equal(h.workers(), processes) {
		t.Errorf("the processes were %v, and are %v", processes, h.workers())
	}
	if status := h.do("status"); !strings.Contains(status, "Tasks run 25% of the time (cpu_usage_limit).") {
		t.Error(status)
	}
	began := time.Now()
	if agent.stop(); time.Since(began) > 20*time.Second {
		t.Error("throttled, it did not hear the order to quit")
	}
}

func TestPeerApplicationWaitsForAGame(t *testing.T) {
	t.Parallel()
	h, agent, step := longTask(t)
	name := "Game " + strconv.Itoa(os.Getpid()) + " of the Year.exe"
	h.write("cc_config.xml", "<cc_config><options><exclusive_app>"+name+"</exclusive_app></options></cc_config>")
	agent.reread()
	game := exec.CommandContext(t.Context(), "sleep", "600")
	game.Args[0] = `Z:\Games\` + name // as under Wine
	check(t, game.Start())
	agent.await("computing stops")
	time.Sleep(2 * time.Second) // the API reads its orders once a second
	held := step()
	if time.Sleep(4 * time.Second); step() != held {
		t.Errorf("during the game, it went from step %d to %d", held, step())
	}
	if status := h.do("status"); !strings.Contains(status, `No task runs while "`+name+`" runs (exclusive_app).`) {
		t.Error(status)
	}
	check(t, game.Process.Kill())
	_ = game.Wait() // it was killed
	eventually(t, time.Minute, "another checkpoint", func() bool { return step() > held }, agent.output)
}

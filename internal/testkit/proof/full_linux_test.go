package proof

import (
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
)

const saysFull = "the disk is full"

func TestAFullDiskIsNamedAndWaitedOut(t *testing.T) {
	t.Parallel()
	if !withOwnMounts(t) {
		return
	}
	d := newDisk(t)
	h := home{t, d.dir}
	source := testproject.Demo()
	source.Jobs = []selection.Jobs{{App: "sieve", Count: 1, Job: selection.Job{DiskMB: 2}}}
	source.Config.MinFreeDiskGB = 0.001
	p := testproject.StartFor(t, source, testproject.Options{
		Job: func(selection.Task) demoapp.Job { return demoapp.Job{Seconds: 1, OutputBytes: 1 << 20} },
	})
	h.prefer("")

	d.fill(0)
	c := h.start(attach(p)...)
	if <-c.done; c.ProcessState.ExitCode() != 1 || !strings.Contains(c.output(), saysFull) {
		t.Errorf("attach: %v\n%s", c.ProcessState, c.output())
	}
	d.free()
	h.do(attach(p)...)

	// The application finds no room for its output.
	agent := h.start(runArgs...)
	eventually(t, time.Minute, "the task to start", func() bool { return len(h.workers()) > 0 }, agent.output)
	d.fill(0)
	agent.await(saysFull)
	if status := h.do("status", "-v"); !strings.Contains(status, p.Tasks()[0].Name) {
		t.Errorf("status lacks the task:\n%s", status)
	}
	d.free()
	if log := agent.succeed(); p.Count(selection.Valid) != 1 {
		t.Errorf("%s\n%s", stderrOf(p.Tasks()[0].Report), log)
	}
}

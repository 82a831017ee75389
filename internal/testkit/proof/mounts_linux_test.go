package proof

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

var cpuArgs = []string{"run", "--host", "cpu-only", "--until-idle", "--normal-priority"}

// scriptProject has tasks that run a script, and then copy their input's first line to their output.
func scriptProject(t *testing.T, tasks int, job selection.Job, script string, o testproject.Options) *testproject.Project {
	source := testproject.Demo()
	source.Jobs, source.Config.MinFreeDiskGB = []selection.Jobs{{App: "sieve", Count: tasks, Job: job}}, 0.001
	app := o.Apps["sieve"]
	app.Program = []byte("#!/bin/sh\n" + `path() { sed -n 's/^<soft_link>\(.*\)<.*/\1/p' "$1"; }` + "\n" + script +
		"\n" + `head -n 1 "$(path in)" >"$(path out)" && echo 0 >boinc_finish_called`)
	app.Output = func(input []byte) ([]byte, error) { return input[:bytes.IndexByte(input, '\n')+1], nil }
	o.Apps = map[string]testproject.App{"sieve": app}
	return testproject.StartFor(t, source, o)
}

func (h home) awaitFinding(agent *command, code, text string) {
	h.tb.Helper()
	var status string
	eventually(h.tb, time.Minute, code, func() bool {
		if agent.output() == "" {
			return false
		}
		status = h.do("status", "--json")
		return strings.Contains(status, `"`+code+`"`) && strings.Contains(status, text)
	}, func() string { return status + agent.output() })
}

func expectValid(t *testing.T, p *testproject.Project, valid, failed int, log string) {
	t.Helper()
	if p.Count(selection.Valid) != valid || p.Count(selection.Failed) != failed {
		t.Errorf("%d valid and %d failed, want %d and %d\n%s", p.Count(selection.Valid), p.Count(selection.Failed), valid, failed, log)
	}
}

func (d *disk) freeMegabytes() float64 {
	var fs syscall.Statfs_t
	check(d.t, syscall.Statfs(d.dir, &fs))
	return float64(fs.Bavail) * float64(fs.Bsize) / (1 << 20)
}

func TestTasksWaitOutANoexecMount(t *testing.T) {
	t.Parallel()
	if !withOwnMounts(t) {
		return
	}
	d := newDisk(t)
	h, p := home{t, d.dir}, scriptProject(t, 8, selection.Job{DiskMB: 1}, "", testproject.Options{})
	h.prefer("")
	h.do(attach(p)...)
	check(t, syscall.Mount("", d.dir, "", syscall.MS_REMOUNT|syscall.MS_NOEXEC, ""))
	agent := h.start(cpuArgs...)
	h.awaitFinding(agent, "host-fault", "noexec")
	check(t, syscall.Mount("", d.dir, "", syscall.MS_REMOUNT, ""))
	expectValid(t, p, 8, 0, agent.succeed())
}

func TestAnyFolderMayBeAnotherFileSystem(t *testing.T) {
	t.Parallel()
	if !withOwnMounts(t) {
		return
	}
	for _, folder := range []string{"projects", "partial", "slots"} {
		h, p := home{t, t.TempDir()}, scriptProject(t, 2, selection.Job{DiskMB: 1}, `echo extra >copied`, testproject.Options{
			OnExchange: func(x testproject.Exchange) {
				for i := range x.Reply.Results {
					name := x.Reply.Results[i].Name + "_copied"
					x.Reply.Results[i].Outputs = append(x.Reply.Results[i].Outputs, wire.FileRef{Name: name, OpenName: "copied", Copy: true})
					x.Reply.Files = append(x.Reply.Files, wire.File{Name: name, GzipWhenDone: true})
				}
			},
		})
		dir := filepath.Join(h.dir, folder)
		check(t, os.Mkdir(dir, 0o700))
		check(t, syscall.Mount("proof", dir, "tmpfs", 0, "size=64m"))
		h.prefer("")
		h.do(attach(p)...)
		expectValid(t, p, 2, 0, folder+"\n"+h.do(cpuArgs...))
		check(t, syscall.Unmount(dir, syscall.MNT_DETACH))
	}
}

func TestATaskThatFillsTheDiskPastItsBoundFailsAlone(t *testing.T) {
	t.Parallel()
	if !withOwnMounts(t) {
		return
	}
	h := home{t, newDisk(t).dir}
	p := scriptProject(t, 4, selection.Job{DiskMB: 8}, `if grep -q '_1$' "$(path in)"; then cat /dev/zero >big; exit 1; fi`, testproject.Options{})
	h.prefer("")
	h.do(attach(p)...)
	expectValid(t, p, 3, 1, h.do(cpuArgs...))
	if slots, _ := os.ReadDir(filepath.Join(h.dir, "slots")); len(slots) > 0 || p.Tasks()[0].Report.ExitStatus != boinc.ExitDiskLimit {
		t.Errorf("%d slots are left; reported %+v", len(slots), p.Tasks()[0].Report)
	}
}

func TestDownloadsAndTasksKeepOffTheSpaceThatIsToStayFree(t *testing.T) {
	t.Parallel()
	if !withOwnMounts(t) {
		return
	}
	d := newDisk(t)
	h := home{t, d.dir}
	sizes := map[string]int{"sieve_1": 80 << 20, "sieve_2": 30 << 20}
	p := scriptProject(t, 4, selection.Job{DiskMB: 1}, "", testproject.Options{Apps: map[string]testproject.App{"sieve": {
		Input: func(t selection.Task) []byte {
			return append([]byte(t.Workunit+"\n"), make([]byte, sizes[t.Workunit])...)
		},
	}}})
	h.prefer("<disk_min_free_gb>0.02</disk_min_free_gb>")
	h.do(attach(p)...)
	d.fill(40 << 20 / os.Getpagesize())
	agent := h.start(cpuArgs...)
	h.awaitFinding(agent, "transfers-failing", "too little room")
	eventually(t, time.Minute, "the small tasks", func() bool { return p.Count(selection.Valid) == 2 }, agent.output)
	if free := d.freeMegabytes(); free < 35 {
		t.Errorf("%.0f MB are free", free)
	}
	d.free()
	expectValid(t, p, 3, 1, agent.succeed())
}

func TestATaskThatGrowsIntoTheSpaceThatIsToStayFreeWaits(t *testing.T) {
	t.Parallel()
	if !withOwnMounts(t) {
		return
	}
	d := newDisk(t)
	h := home{t, d.dir}
	// It obeys an order to quit, which is all that its shared memory would hold.
	p := scriptProject(t, 1, selection.Job{DiskMB: 16}, `touch big
while test $(wc -c <big) -lt 12000000; do grep -q '<quit' boinc_mmap_file && exit 0; head -c 500000 /dev/zero >>big; sleep 0.2; done`, testproject.Options{})
	h.prefer("<disk_min_free_gb>0.02</disk_min_free_gb>")
	h.do(attach(p)...)
	h.do("fetch", "--host", "cpu-only", "--force")
	d.fill(24 << 20 / os.Getpagesize())
	agent := h.start(cpuArgs...)
	h.awaitFinding(agent, "host-fault", saysFull)
	if free := d.freeMegabytes(); free < 13 {
		t.Errorf("%.0f MB are free", free)
	}
	d.free()
	expectValid(t, p, 1, 0, agent.succeed())
}

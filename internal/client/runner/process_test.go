//go:build linux || windows

package runner

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestCheckpointSuspendQuitAndResume(t *testing.T) {
	job := demoapp.Job{Name: "j", Seconds: 1.5}
	r := demoRig(t, job)
	r.spec.CheckpointPeriod = 100 * time.Millisecond
	const pause = 2 * time.Second // more than the whole job
	began, suspended := time.Now(), false
	var resumed atomic.Bool
	first := r.run(func(p *Process, e Event) {
		if e.Kind == Checkpointed && !suspended {
			suspended = true
			p.Suspend()
			time.AfterFunc(pause, func() { p.Resume(); resumed.Store(true) })
		} else if e.Kind == Checkpointed && resumed.Load() {
			p.Quit()
		}
	})
	if first.Outcome != Restart || first.CPUSeconds < 0.2 || first.ElapsedSeconds > (time.Since(began)-pause).Seconds() {
		t.Fatalf("the first run, after %v: %+v", time.Since(began), first)
	}
	r.restart()
	second := r.run(nil)
	r.expect(second, Finished, 0, "resuming at")
	if told := must(appipc.ParseInitData(r.inSlot(appipc.InitDataFile))); told.CPUSeconds != first.CPUSeconds || told.ElapsedSeconds != first.ElapsedSeconds {
		t.Errorf("told to start from %v and %v, after %+v", told.CPUSeconds, told.ElapsedSeconds, first)
	}
	r.expectOutput(job)
}

func TestAbort(t *testing.T) {
	r := demoRig(t, demoapp.Job{Seconds: 99})
	r.expect(r.run(func(p *Process, _ Event) { p.Abort(boinc.ExitAbortedByProject, "not needed") }), Failed, boinc.ExitAbortedByProject, "not needed")
}

func TestTheDemoFailsOnACardThatIsTooSmall(t *testing.T) {
	for device, status := range []int{0, 1} {
		r := demoRig(t, demoapp.Job{})
		r.useGPUs(Device{Number: device})
		r.spec.Task.Version.Cmdline = demoapp.NeedArgs(5 << 30)
		r.spec.Env = []string{demoapp.CardEnv("NVIDIA", 0, 6<<30), demoapp.CardEnv("NVIDIA", 1, 4<<30)}
		if end := r.run(nil); end.ExitStatus != status || strings.Contains(end.Stderr, "out of memory") != (status != 0) {
			t.Errorf("device %d: %+v", device, end)
		}
	}
}

func TestTrickles(t *testing.T) {
	r := demoRig(t, demoapp.Job{Name: "hello", Seconds: 99, Trickle: true})
	var ups []wire.Trickle
	r.run(func(p *Process, e Event) {
		if e.Kind == TrickledUp {
			ups = append(ups, e.Trickle)
			check(r.TrickleDown(projectURL, "<result_name>task_0</result_name>\n<time>7</time>\n<time>to stop</time>"))
		} else if strings.Contains(r.inSlot(appipc.StderrFile), "trickle down: <time>to stop</time>\n") {
			p.Quit()
		}
	})
	if len(ups) != 1 || !strings.HasPrefix(string(ups[0]), "<result_name>task_0</result_name>\n<time>") || !strings.HasSuffix(string(ups[0]), "<job>hello</job>\n") {
		t.Errorf("trickled up: %q", ups)
	}
}

func TestTimeLimit(t *testing.T) {
	for bound, want := range map[float64]float64{1e12: 1000, 1e11: 12 * 3600} {
		task := wire.Task{Workunit: wire.Workunit{FLOPBound: bound}, Version: wire.AppVersion{Usage: wire.Usage{FLOPS: 1e9}}}
		got := timeLimit(&task)
		if task.App.NonCPUIntensive = true; got != want || timeLimit(&task) != 0 {
			t.Errorf("%g: got %v, and %v if not CPU-intensive", bound, got, timeLimit(&task))
		}
	}
}

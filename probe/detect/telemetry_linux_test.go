//go:build !nodrivers

package detect_test

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/lab/emulate"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/probe/detect"
)

func cpuTime(who int) time.Duration {
	var u syscall.Rusage
	_ = syscall.Getrusage(who, &u)
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// crowd starts a desktop's worth of processes, each with 30 open files, and puts the real /proc under a sysroot.
func crowd(b *testing.B, sysroot string) {
	cmd := exec.Command("sh", "-c", "for i in $(seq 400); do cat <&3 >/dev/null & done; exec >&-; wait")
	end, hold, err := os.Pipe()
	if err != nil {
		b.Fatal(err)
	}
	defer end.Close()
	cmd.ExtraFiles = slices.Repeat([]*os.File{end}, 27)
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { hold.Close(); _ = cmd.Wait() })
	_, _ = io.Copy(io.Discard, out) // until all are there
	proc := filepath.Join(sysroot, "proc")
	if err := errors.Join(os.RemoveAll(proc), os.Symlink("/proc", proc)); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkTelemetry follows four cards with a task each and judges them, as run and watch do.
// It counts the CPU time of both processes, with the child's start.
func BenchmarkTelemetry(b *testing.B) {
	b.Run("hurried", func(b *testing.B) { follow(b, b.N, 50*time.Millisecond) })
	// This has the cold caches and the search of all processes that a quick run lacks.
	b.Run("five-minutes", func(b *testing.B) { follow(b, 31, telemetry.DefaultPeriod) })
}

func follow(b *testing.B, n int, period time.Duration) {
	var heads []int
	h := detect.LiveHost(b, 2, func() int {
		head, app := detect.Wrapped(b)
		heads = append(heads, head)
		return app
	})
	scene := telemetry.Scene{Host: h}
	for i, d := range h.Devices {
		scene.Tasks = append(scene.Tasks, telemetry.Task{Name: d.ID, PID: heads[i], Cards: []string{d.ID}})
	}
	m := &detect.Monitor{Options: detect.Emulated(b, h, emulate.Faults{})}
	crowd(b, m.Sysroot)
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var gone chan struct{}
	samples, before := 0, cpuTime(syscall.RUSAGE_SELF)+cpuTime(syscall.RUSAGE_CHILDREN)
	f := telemetry.Follower{Sampler: m, Period: period}
	f.Run(ctx, func() telemetry.Scene { return scene }, func(e *telemetry.Evidence) {
		if found := rules.OfTelemetry(e, true); len(found) > 0 || slices.ContainsFunc(e.Cards, func(c *telemetry.Card) bool { return c.Now.Utilization == nil }) {
			b.Fatalf("%+v %+v", e, found)
		}
		if gone, samples = m.ChildGone(), samples+1; samples == n {
			stop()
		}
	})
	<-gone
	each := (cpuTime(syscall.RUSAGE_SELF) + cpuTime(syscall.RUSAGE_CHILDREN) - before).Seconds() / float64(samples)
	b.ReportMetric(1000*each, "cpu-ms/sample")
	b.ReportMetric(100*each/telemetry.DefaultPeriod.Seconds(), "%core")
}

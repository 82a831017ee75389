//go:build !nodrivers

package detect_test

import (
	"context"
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

// BenchmarkTelemetry follows four cards with a task each and judges them, as run and watch do, only faster.
// It counts the CPU time of both processes, with the child's start.
func BenchmarkTelemetry(b *testing.B) {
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
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	var gone chan struct{}
	samples, before := 0, cpuTime(syscall.RUSAGE_SELF)+cpuTime(syscall.RUSAGE_CHILDREN)
	f := telemetry.Follower{Sampler: m, Period: 50 * time.Millisecond}
	f.Run(ctx, func() telemetry.Scene { return scene }, func(e *telemetry.Evidence) {
		if found := rules.OfTelemetry(e, true); len(found) > 0 || slices.ContainsFunc(e.Cards, func(c *telemetry.Card) bool { return c.Now.Utilization == nil }) {
			b.Fatalf("%+v %+v", e, found)
		}
		if gone, samples = m.ChildGone(), samples+1; samples == b.N {
			stop()
		}
	})
	<-gone
	each := (cpuTime(syscall.RUSAGE_SELF) + cpuTime(syscall.RUSAGE_CHILDREN) - before).Seconds() / float64(samples)
	b.ReportMetric(1000*each, "cpu-ms/sample")
	b.ReportMetric(100*each/telemetry.DefaultPeriod.Seconds(), "%core")
}

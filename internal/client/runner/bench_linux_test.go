package runner

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// BenchmarkTurnaround is all that a task costs beyond its own work, from no slot to no slot.
func BenchmarkTurnaround(b *testing.B) {
	r := scriptRig(b, "echo 1 >out\n"+finish)
	r.output(wire.FileRef{OpenName: "out", Copy: true}, wire.File{Name: "result"})
	for b.Loop() {
		r.expect(r.run(nil), Finished, 0, "")
		must(r.Collect(projectURL, &r.spec.Task))
		check(r.store.FreeSlot(r.owner()))
	}
}

// BenchmarkLookingAfter is what running tasks cost the agent, a second at a
// time. It takes -benchtime 30x to include a round of every measurement.
func BenchmarkLookingAfter(b *testing.B) {
	const tasks = 8
	r := demoRig(b, demoapp.Job{Seconds: 1e4})
	r.tick = time.Second
	ctx, quit := context.WithCancel(b.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer quit()
	var p *Process
	for i := range tasks {
		r.spec.Task.Result.Name = fmt.Sprint("task_", i)
		started := must(r.Start(ctx, r.spec))
		running.Go(func() { started.Wait(ctx, func(Event) {}) })
		p = started
	}
	cpu := func() int64 {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before := cpu()
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(float64(cpu()-before)/1e3/tasks/b.Elapsed().Seconds(), "cpu-µs/task-s")
	_, private, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.supervisor.pid)))), "RssAnon:")
	var kB float64
	must(fmt.Sscan(private, &kB))
	b.ReportMetric(kB, "supervisor-kB")
}

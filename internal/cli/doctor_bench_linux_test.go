package cli

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/testkit/stocktest"
)

// builtCommand builds and installs fetchagent, since a test binary is larger. The
// file that the linker has just written can be cached, and so mapped, 2 MB at a time.
func builtCommand(tb testing.TB) string {
	built, path := filepath.Join(tb.TempDir(), "built"), filepath.Join(tb.TempDir(), "fetchagent")
	for _, args := range [][]string{{"go", "build", "-o", built, "github.com/fetchagent/fetchagent/cmd/fetchagent"}, {"install", built, path}} {
		if out, err := exec.CommandContext(tb.Context(), args[0], args[1:]...).CombinedOutput(); err != nil {
			tb.Fatalf("%v\n%s", err, out)
		}
	}
	return path
}

// BenchmarkDoctor measures the processor time of the whole command, on 10,000 tasks and a log of 2 MB, and on multiples of both.
func BenchmarkDoctor(b *testing.B) {
	command := builtCommand(b)
	for _, scale := range []int{1, 4, 10} {
		b.Run(fmt.Sprint(scale, "x"), func(b *testing.B) {
			now, tasks := time.Now(), scale*10_000
			dir := stocktest.Write(b, tasks, float64(now.Unix()), [3]int{8, 3, 0})
			log := busyLog(scale*2<<20, now)
			putFile(b, filepath.Join(dir, diagnose.LogFile), log)
			var cpu time.Duration
			for b.Loop() {
				cmd := exec.CommandContext(b.Context(), command, "doctor", "--boinc-dir", dir, "--data-dir", b.TempDir(), "--json")
				out, _ := cmd.CombinedOutput()
				if !bytes.Contains(out, fmt.Append(nil, tasks, " tasks")) || !bytes.Contains(out, fmt.Append(nil, strings.Count(log, "\n"), " events of the log")) {
					b.Fatalf("not all was checked: %s", out[max(len(out)-1000, 0):])
				}
				cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
		})
	}
}

// busyLog is two days of a host that finishes a task and is refused another, again and again.
func busyLog(size int, end time.Time) string {
	const (
		span   = 48 * time.Hour
		events = `Starting task t%d
Computation for task t%[1]d finished
Started upload of t%[1]d_0
Finished upload of t%[1]d_0
Sending scheduler request: To fetch work.
Reporting 1 completed tasks
Requesting new tasks for NVIDIA GPU
Scheduler request completed: got 0 new tasks
Project has no tasks available
Project requested delay of 7 seconds`
	)
	var log strings.Builder
	for i := 0; log.Len() < size; i++ {
		at := end.Add(-span / time.Duration(size) * time.Duration(size-log.Len()))
		for event := range strings.SplitSeq(fmt.Sprintf(events, i), "\n") {
			log.WriteString(diagnose.LogLine(at, "project0", event) + "\n")
		}
	}
	return log.String()
}

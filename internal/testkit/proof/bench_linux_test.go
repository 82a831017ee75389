//go:build peers

package proof

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// cpus is what both clients are told that they have. The applications sleep, so two cores will do.
const cpus = 4

// contender is fetchagent or the stock client, with a project of its own. The
// two work at the same time, so that whatever else loads the machine loads both.
type contender struct {
	home
	name    string
	project *testproject.Project
	guiPort string // of the GUI RPC, if that is served

	pid    int
	output func() string
}

func contenders(b *testing.B, newProject func() *testproject.Project) (both []*contender) {
	for _, name := range []string{"ours", "stock"} {
		c := &contender{home: home{b, b.TempDir()}, name: name}
		c.prefer("")
		c.write("cc_config.xml", peertest.Config(fmt.Sprintf("<ncpus>%d</ncpus>\n<report_results_immediately>1</report_results_immediately>", cpus)))
		c.project = newProject()
		both = append(both, c)
	}
	return both
}

func (c *contender) launch() {
	if c.name == "stock" {
		args := []string{"--skip_cpu_benchmarks", "--no_gpus", "--no_priority_change", "--attach_project", c.project.URL, string(testproject.AnyKey)}
		if c.guiPort == "" {
			args = append(args, "--no_gui_rpc")
		} else {
			args = append(args, "--gui_rpc_port", c.guiPort)
		}
		stock := peertest.Start(c.tb, c.dir, peertest.Options{Args: args})
		c.pid, c.output = stock.PID(), stock.Output
		return
	}
	c.do(attach(c.project)...)
	agent := c.start("run", "--normal-priority", "--gui-rpc", c.guiPort)
	c.pid, c.output = agent.Process.Pid, agent.output
}

// queue is a project without limits.
func queue(count int, job selection.Job) *selection.Project {
	source := testproject.Demo()
	source.Jobs = []selection.Jobs{{App: "sieve", Count: count, Job: job}}
	source.Config.Limits, source.Config.TasksPerReply, source.Config.DailyQuota = selection.Limits{}, 0, count
	source.Config.SendAborts = false
	return source
}

// oneSecond is an application that notes when it begins and ends. The real API would add two seconds to each task.
const oneSecond = `#!/bin/sh
date +%s.%N >>../../began
sleep 1
link=$(sed -n 's/^<soft_link>\(.*\)<.*/\1/p' out)
echo done >"${link:-out}"
echo 0 >boinc_finish_called
date +%s.%N >>../../ended
`

func (h home) instants(name string) (seconds []float64) {
	text, err := os.ReadFile(filepath.Join(h.dir, name))
	check(h.tb, err)
	for word := range strings.FieldsSeq(string(text)) {
		at, err := strconv.ParseFloat(word, 64)
		check(h.tb, err)
		seconds = append(seconds, at)
	}
	slices.Sort(seconds)
	return seconds
}

// dropInputs spares the clients a download for each task, which would set the stock client's pace.
func dropInputs(x testproject.Exchange) {
	for i := range x.Reply.Workunits {
		x.Reply.Workunits[i].Inputs = nil
	}
	x.Reply.Files = slices.DeleteFunc(x.Reply.Files, func(f wire.File) bool { return strings.HasSuffix(f.Name, "_in") })
}

func BenchmarkPeerShortTasks(b *testing.B) {
	if !peertest.BenchmarkInNamespace(b) {
		return
	}
	const tasks = 200
	both := contenders(b, func() *testproject.Project {
		// The estimate is so low that all tasks come with the stock client's first request, for one second of work.
		return testproject.StartFor(b, queue(tasks, selection.Job{FLOP: 1e6, FLOPBound: 1e15, MemoryMB: 1, DiskMB: 1}),
			testproject.Options{Apps: map[string]testproject.App{"sieve": {Program: []byte(oneSecond)}}, OnExchange: dropInputs})
	})
	for _, c := range both {
		c.launch()
	}
	for _, c := range both {
		eventually(b, 6*time.Minute, c.name, func() bool { return c.project.Count(selection.Valid) == tasks }, c.output)
		began, ended := c.instants("began"), c.instants("ended")
		var gaps []float64
		for i, at := range began[cpus:] {
			gaps = append(gaps, 1000*(at-ended[i]))
		}
		slices.Sort(gaps)
		b.ReportMetric(ended[tasks-1]-began[0], c.name+"-all-s")
		b.ReportMetric(gaps[len(gaps)/2], c.name+"-gap-median-ms")
		b.ReportMetric(gaps[len(gaps)-1], c.name+"-gap-worst-ms")
	}
}

// multiply makes a reply's one task into many, as neither client asks for more once it has a thousand.
func multiply(r *wire.Reply, tasks int) {
	for i := len(r.Results); 0 < i && i < tasks; i++ {
		workunit, result, output := r.Workunits[0], r.Results[0], r.Files[len(r.Files)-1]
		workunit.Name = fmt.Sprintf("%s_%d", workunit.Name, i)
		result.Name, result.Workunit, output.Name = workunit.Name+"_0", workunit.Name, workunit.Name+"_0_out"
		result.Outputs = []wire.FileRef{{Name: output.Name, OpenName: demoapp.OutputName}}
		r.Workunits, r.Results, r.Files = append(r.Workunits, workunit), append(r.Results, result), append(r.Files, output)
	}
}

func (c *contender) held() int {
	if c.name == "ours" {
		return strings.Count(c.do("status", "--json"), `"plan_class"`)
	}
	text, err := os.ReadFile(filepath.Join(c.dir, "client_state.xml"))
	check(c.tb, err)
	return strings.Count(string(text), "<result>")
}

// own returns the client's process and, of ours, the supervisors.
func (c *contender) own() []int {
	return append(slices.DeleteFunc(c.workers(), func(pid int) bool {
		// The demo application may be the same program.
		arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return !strings.Contains(string(arguments), "--supervise-task")
	}), c.pid)
}

func (c *contender) cpuTime() (total time.Duration) {
	for _, pid := range c.own() {
		var used unix.Timespec
		check(c.tb, unix.ClockGettime(int32(^pid<<3|2), &used)) // as clock_getcpuclockid makes it
		total += time.Duration(used.Nano())
	}
	return total
}

// megabytes sums proportional set sizes, in which a page that processes share counts once.
func (c *contender) megabytes(field string) (total float64) {
	for _, pid := range c.own() {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		check(c.tb, err)
		_, rest, _ := strings.Cut(string(text), "\n"+field+":")
		var kilobytes float64
		_, err = fmt.Sscan(rest, &kilobytes)
		check(c.tb, err)
		total += kilobytes / 1024
	}
	return total
}

// peakMegabytes is the most that the client's own process has had resident.
func (c *contender) peakMegabytes() (megabytes float64) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.pid))
	check(c.tb, err)
	_, rest, _ := strings.Cut(string(text), "VmHWM:")
	_, err = fmt.Sscan(rest, &megabytes)
	check(c.tb, err)
	return megabytes / 1024
}

func (c *contender) stateMegabytes() float64 {
	info, err := os.Stat(filepath.Join(c.dir, map[string]string{"ours": statedb.FileName, "stock": "client_state.xml"}[c.name]))
	check(c.tb, err)
	return float64(info.Size()) / (1 << 20)
}

var heldTasks = flag.Int("tasks", 10_000, "how many tasks BenchmarkPeerHolding sends in one reply")

// settle waits until tasks are running, and the client has gone a second without much to do.
func (c *contender) settle() {
	eventually(c.tb, 4*time.Minute, c.name+" to settle", func() bool {
		if len(c.workers())-len(c.own())+1 != cpus {
			return false
		}
		before := c.cpuTime()
		time.Sleep(time.Second)
		return c.cpuTime()-before < 50*time.Millisecond
	}, c.output)
}

func BenchmarkPeerHolding(b *testing.B) {
	if !peertest.BenchmarkInNamespace(b) {
		return
	}
	tasks, window := *heldTasks, 2*time.Minute // which takes in one of Go's periodic collections
	both := contenders(b, func() *testproject.Project {
		return testproject.StartFor(b, queue(1, selection.Job{FLOP: 3e12, FLOPBound: 1e16, MemoryMB: 50, DiskMB: 1, DelaySeconds: 365 * 86400}), testproject.Options{
			Job:        func(selection.Task) demoapp.Job { return demoapp.Job{Seconds: 3600} },
			OnExchange: func(x testproject.Exchange) { multiply(x.Reply, tasks) },
		})
	})
	for _, c := range both {
		c.launch()
	}
	for _, c := range both {
		c.settle()
	}
	time.Sleep(time.Minute) // for both to tidy up after the reply
	var before []time.Duration
	for _, c := range both {
		before = append(before, c.cpuTime())
	}
	time.Sleep(window)
	for i, c := range both {
		b.ReportMetric(before[i].Seconds(), c.name+"-intake-cpu-s")
		b.ReportMetric(1000*(c.cpuTime()-before[i]).Seconds()/window.Seconds(), c.name+"-cpu-ms/s")
		b.ReportMetric(c.megabytes("Pss"), c.name+"-MB")
		b.ReportMetric(c.megabytes("Pss_Anon"), c.name+"-anonymous-MB")
		b.ReportMetric(c.peakMegabytes(), c.name+"-peak-MB")
		b.ReportMetric(c.stateMegabytes(), c.name+"-state-MB")
		if held := c.held(); held != tasks {
			b.Fatalf("%s holds %d tasks:\n%s", c.name, held, c.output())
		}
	}
}

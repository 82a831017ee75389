package proof

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/boinc/appipc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

var (
	kills = flag.Int("kills", 16, "how often each fault test kills the agent; the long form is 200")
	seed  = flag.Uint64("seed", 1, "decides the fault tests' commands, moments and faults")
)

var (
	runArgs   = []string{"run", "--host", "gtx1660s-gtx1650", "--until-idle", "--normal-priority"}
	fetchArgs = []string{"fetch", "--host", "gtx1660s-gtx1650", "--force"}
)

func TestKills(t *testing.T) {
	t.Parallel()
	newOrdeal(t, t.TempDir(), nil).endure()
}

func TestKillsOnAFullDisk(t *testing.T) {
	t.Parallel()
	if withOwnMounts(t) {
		d := newDisk(t)
		newOrdeal(t, d.dir, d).endure()
	}
}

// ordeal kills one command after another in a data directory, and remembers what must not be lost.
type ordeal struct {
	home
	project *testproject.Project
	disk    *disk // nil if it is never to be full
	random  *rand.Rand
	// steps gets each request that reaches the project, by which kills are timed.
	steps chan testproject.Step
	// attachTime is how long an attach takes on this machine, as loaded now.
	attachTime time.Duration

	seqno    int64
	stages   map[string]state.Stage // of the tasks held at the last look
	finished map[string]bool        // tasks whose application was seen to have finished
	tally    map[string]int

	mu       sync.Mutex
	fault    func(testproject.Step) testproject.Fault // nil once the faults are over
	lastSent int64
	acked    map[string]bool
	// noRoom lists tasks whose reply was lost, and which the project then took back because the disk was full.
	noRoom []string
}

func newOrdeal(t *testing.T, dir string, d *disk) *ordeal {
	o := &ordeal{
		home: home{t, dir}, disk: d, random: rand.New(rand.NewPCG(*seed, 0)), steps: make(chan testproject.Step, 1000),
		finished: map[string]bool{}, tally: map[string]int{},
		fault: testproject.RandomFaults(*seed, 0.1), lastSent: -1, acked: map[string]bool{},
	}
	source := testproject.Demo()
	source.Jobs, source.Config.DailyQuota, source.Config.MinFreeDiskGB = nil, 100_000, 0.001
	o.project = testproject.StartFor(t, source, testproject.Options{
		Seed: *seed, Fault: o.onStep, OnExchange: o.onExchange,
		Job: func(task selection.Task) demoapp.Job {
			// Some checkpoint, and some have an output whose upload can be resumed.
			n := 0
			for _, c := range task.Workunit {
				n += int(c)
			}
			return demoapp.Job{Seconds: 0.02 + 0.06*float64(n%4), OutputBytes: 100_000 * (n % 3), Trickle: n%5 == 0}
		},
	})
	o.prefer("<disk_interval>0.1</disk_interval>")
	return o
}

func (o *ordeal) onStep(step testproject.Step) testproject.Fault {
	select {
	case o.steps <- step:
	default:
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.fault == nil {
		return testproject.NoFault
	}
	return o.fault(step)
}

func (o *ordeal) onExchange(x testproject.Exchange) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if x.Request == nil {
		return
	}
	if x.Request.Seqno <= o.lastSent {
		o.tb.Errorf("request %d came after request %d", x.Request.Seqno, o.lastSent)
	}
	o.lastSent = x.Request.Seqno
	if x.Request.Host.DiskFree < 10<<20 {
		o.noRoom = append(o.noRoom, selection.OutcomeOf(x.Request, x.Reply).Expired...)
	}
	for _, ack := range x.Reply.Acks {
		o.acked[ack.Name] = o.acked[ack.Name] || !x.Dropped
	}
}

func (o *ordeal) endure() {
	began := time.Now()
	home{o.tb, o.tb.TempDir()}.do(attach(o.project)...)
	o.attachTime = time.Since(began)
	// Where a kill lands depends on the machine's load, so they go on until one has caught a task.
	enough := func(killed int) bool {
		return killed >= *kills && o.tally["tasks caught ready"] > 0 || killed >= *kills*10
	}
	// The first attach also creates the state.
	for killed, attached := 0, false; !enough(killed); attached = len(o.look().Projects) > 0 {
		if o.project.Unsent() < 4 {
			for _, app := range []string{"sieve", "fold"} {
				check(o.tb, o.project.AddJobs(selection.Jobs{App: app, Count: 4, Job: selection.Job{FLOP: 1e12, MemoryMB: 10, DiskMB: 1}}))
			}
		}
		args := runArgs
		if n := o.random.IntN(10); n == 0 || !attached {
			args = attach(o.project)
		} else if n == 1 {
			args = fetchArgs
		}
		if o.strike(args) {
			killed++
			if o.tally["kills of "+args[0]]++; !attached {
				o.attachTime += o.attachTime / 10 // the load may have grown since it was timed
			}
		}
	}
	o.finish()
}

func (o *ordeal) upTo(d time.Duration) time.Duration { return time.Duration(o.random.Int64N(int64(d))) }

// strike starts a command, and reports whether it was still there to be killed.
func (o *ordeal) strike(args []string) bool {
	for len(o.steps) > 0 {
		<-o.steps
	}
	// The disk fills up before the command starts, or while it is at work.
	const before, during = 0, 1
	fills := -1
	if o.disk != nil {
		defer o.disk.free()
		fills = o.random.IntN(4)
	}
	spare := max(o.random.IntN(60)-20, 0)
	if fills == before {
		o.disk.fill(spare)
	}
	c := o.start(args...)
	switch args[0] {
	case "attach":
		time.Sleep(o.upTo(o.attachTime * 3 / 2))
	case "fetch":
		o.awaitSteps(c, 1)
		time.Sleep(o.upTo(5 * time.Millisecond))
	default:
		o.awaitSteps(c, o.random.IntN(12))
		if fills == during {
			o.disk.fill(spare)
			time.Sleep(o.upTo(300 * time.Millisecond))
		}
		// Both the instants around a request, and the longer life of a task.
		time.Sleep(o.upTo(300*time.Millisecond) >> o.random.IntN(8))
	}
	c.kill()
	// A request that the project has yet to read would come out of order, which no client can help.
	ctx, cancel := context.WithTimeout(o.tb.Context(), time.Minute)
	defer cancel()
	check(o.tb, o.project.Settle(ctx))
	eventually(o.tb, 10*time.Second, "the tasks' processes to end", func() bool { return len(o.workers()) == 0 }, c.output)
	if fills == before || fills == during {
		o.tally["full disks"]++
	}
	o.checkWords(c)
	return !c.ProcessState.Exited()
}

func (o *ordeal) awaitSteps(c *command, n int) {
	for range n {
		select {
		case <-o.steps:
		case <-c.done:
		case <-time.After(400*time.Millisecond + 2*o.attachTime):
			return
		}
	}
}

func (o *ordeal) checkWords(c *command) {
	if c.ProcessState.ExitCode() > 1 {
		o.tb.Fatalf("%s crashed:\n%s", c.Args[1], c.output())
	}
	for line := range strings.Lines(c.output()) {
		if strings.Contains(line, "no space left") && !strings.Contains(line, saysFull) {
			o.tb.Errorf("%s does not say that the disk is full: %s", c.Args[1], line)
		}
	}
}

var stageOrder = []state.Stage{state.Received, state.Ready, state.Uploading, state.Done}

// look checks what a kill has left against what was there before.
func (o *ordeal) look() *state.State {
	if _, err := os.Stat(filepath.Join(o.dir, statedb.FileName)); err != nil && o.stages == nil {
		return &state.State{} // the next attach has to create it
	}
	stored := o.inspect()
	o.mu.Lock()
	defer o.mu.Unlock()
	var seqno int64
	for _, p := range stored.Projects {
		seqno = p.Seqno
	}
	if seqno < o.seqno || seqno <= o.lastSent {
		o.tb.Fatalf("the next sequence number is %d; it was %d, and %d has been sent", seqno, o.seqno, o.lastSent)
	}
	stages := map[string]state.Stage{}
	for _, t := range stored.Tasks {
		stages[t.Name] = t.Stage
		o.tally["tasks caught "+string(t.Stage)]++
	}
	for name, was := range o.stages {
		if is, held := stages[name]; !held && !o.acked[name] {
			o.tb.Fatalf("%s was %s, and is gone without an acknowledgement", name, was)
		} else if held && slices.Index(stageOrder, is) < slices.Index(stageOrder, was) {
			o.tb.Fatalf("%s has gone back from %s to %s", name, was, is)
		}
	}
	o.seqno, o.stages = seqno, stages
	o.lookInSlots()
	return stored
}

// lookInSlots catches a result that is computed again, which would hide its loss.
func (o *ordeal) lookInSlots() {
	slots, _ := filepath.Glob(filepath.Join(o.dir, "slots", "*"))
	for _, slot := range slots {
		text, _ := os.ReadFile(filepath.Join(slot, appipc.InitDataFile))
		init, err := appipc.ParseInitData(string(text))
		if err != nil || o.stages[init.Task] != state.Ready {
			continue
		}
		_, err = os.Stat(filepath.Join(slot, appipc.FinishFile))
		if err != nil && o.finished[init.Task] {
			o.tb.Fatalf("%s had finished, and was started again", init.Task)
		}
		o.finished[init.Task] = err == nil
	}
}

// finish lets the agent work undisturbed, after which every task must be valid and nothing left behind.
func (o *ordeal) finish() {
	o.mu.Lock()
	o.fault = nil
	o.mu.Unlock()
	o.do(attach(o.project)...)
	log := o.do(runArgs...)
	if held := o.look().Tasks; len(held) > 0 {
		o.tb.Errorf("%d tasks are still held:\n%s", len(held), log)
	}
	for _, t := range o.project.Tasks() {
		o.tally["tasks "+string(t.State)]++
		o.tally["resends"] += t.Resends
		if t.State != selection.Valid && !slices.Contains(o.noRoom, t.Name) {
			o.tb.Errorf("%s is %s (%v): %s", t.Name, t.State, t.Flaw, stderrOf(t.Report))
		}
		for _, pattern := range []string{"projects/*/%s_in", "projects/*/%s_*_out", "slots/*%.0s"} {
			if left, _ := filepath.Glob(filepath.Join(o.dir, fmt.Sprintf(pattern, t.Workunit))); left != nil {
				o.tb.Fatalf("left behind: %s", left)
			}
		}
	}
	if o.tally["tasks caught ready"] == 0 {
		o.tb.Error("no kill came while a task was held")
	}
	o.tb.Logf("seed %d: %v", *seed, o.tally)
}

func stderrOf(r *wire.Report) string {
	if r == nil {
		return "it was not reported"
	}
	return fmt.Sprintf("status %d\n%s", r.ExitStatus, r.Stderr)
}

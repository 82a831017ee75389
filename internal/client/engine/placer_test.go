package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/place"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// placer drives placement alone, with tasks that checkpoint and take a while to exit.
type placer struct {
	*Engine
	t        *testing.T
	now      float64
	exitTime func() float64

	ends, exits         map[*Task]float64
	lastStop            map[*Task]moment
	stops               map[*Task]int
	starts              int
	late, inVain, story []string
}

// moment is where a task was, and how many tasks had been started.
type moment struct {
	on     fetch.CardSet
	starts int
}

// job is a kind of task. Its estimate is right.
type job struct {
	project    int
	app        string
	cpus, gpus float64
	ramMB      int64
	memory     float64 // as a part of the host's limit
}

func placerURL(i int) string { return fmt.Sprintf("http://127.0.0.1/%d/", i) }

// newPlacer has two unlike cards and three projects, of which the first has the limits.
func newPlacer(t *testing.T, cpus int, limits appconfig.AppConfig) *placer {
	cfg := testConfig()
	cfg.Client.NCPUs, cfg.Setups = cpus, map[string]Setup{placerURL(0): {Apps: limits}}
	p := &placer{
		t: t, now: epoch, exitTime: func() float64 { return 30 },
		ends: map[*Task]float64{}, exits: map[*Task]float64{}, lastStop: map[*Task]moment{}, stops: map[*Task]int{},
	}
	p.Engine = New(&state.State{}, builtin(t, mixed), cfg, p.now)
	for i := range 3 {
		p.EditProject(p.Attach(placerURL(i), p.now), p.now, func(r *state.Project) { r.NoNewWork = true })
	}
	return p
}

func (p *placer) give(j job, seconds, due float64) {
	p.serial++
	usage, class := fetch.Usage{Resource: wire.CPU, CPUs: j.cpus, GPUs: j.gpus}, fmt.Sprintf("%gc", j.cpus)
	if j.gpus > 0 {
		usage.Resource, class = wire.NVIDIA, fmt.Sprintf("%gg%dMB", j.gpus, j.ramMB)
	}
	t := &Task{Task: &state.Task{
		TaskID: state.TaskID{Name: fmt.Sprintf("p%d/%s/%s#%d", j.project, j.app, class, p.serial)}, Serial: p.serial,
		Stage: state.Ready, Version: wire.VersionID{App: j.app, PlanClass: class}, Usage: usage, GPURAM: j.ramMB << 20,
		Memory: j.memory * p.room.Memory, FLOP: seconds * 1e9, FLOPS: 1e9, ReceivedAt: p.now, Deadline: p.now + due,
	}}
	if j.gpus > 0 {
		t.Description = &coproc.Description{Resource: wire.NVIDIA}
	}
	p.hold(p.projects[j.project], t, p.now)
	t.lane = p.laneFor(t)
	p.enqueue(t, p.now)
	p.tell(fmt.Sprintf("given (%.1f h, due at %.1f h)", seconds/hour, (t.Deadline-epoch)/hour), t)
}

func (p *placer) tell(what string, t *Task) {
	p.story = append(p.story, fmt.Sprintf("%8.3f h %s %s", (p.now-epoch)/hour, t.Name, what))
}

func (p *placer) pass(seconds float64) {
	end := p.now + seconds
	for range 100_000 {
		for _, t := range p.running {
			p.Progressed(t, Progress{t.ElapsedAt(p.now) / (t.FLOP / t.FLOPS), p.now-t.run.started > 5*minute}, p.now)
		}
		actions, wake := p.Step(p.now)
		p.Stored()
		for _, a := range slices.Clone(actions) {
			p.carryOut(a)
		}
		p.checkLimits()
		var next *Task
		for _, t := range p.running {
			if p.ends[t] <= wake {
				next, wake = t, p.ends[t]
			}
		}
		if p.now = min(wake, end); wake > end {
			return
		}
		if next != nil {
			p.exit(next)
		}
	}
	p.t.Fatal("the engine spins")
}

func (p *placer) exit(t *Task) {
	if _, told := p.exits[t]; told {
		delete(p.exits, t)
		p.tell("exits", t)
		p.Exited(t, Exit{Outcome: state.Stopped}, p.now)
		return
	}
	if p.tell("finishes", t); p.now > t.Deadline {
		p.late = append(p.late, t.Name)
	}
	p.Exited(t, Exit{Outcome: state.Finished}, p.now)
}

func (p *placer) carryOut(a Action) {
	switch t := a.Task; a.Kind {
	case Start:
		p.tell(fmt.Sprintf("starts on %b (urgent %v)", t.run.on, t.lane.Urgent), t)
		if m, ok := p.lastStop[t]; ok && m == (moment{t.run.on, p.starts}) {
			p.inVain = append(p.inVain, fmt.Sprintf("%s at %.3f h", t.Name, (p.now-epoch)/hour))
		}
		p.starts++
		p.ends[t] = p.now + max(t.FLOP/t.FLOPS-t.Elapsed, 1)
	case Quit, Suspend:
		p.stops[t]++
		p.lastStop[t] = moment{t.run.on, p.starts}
		if a.Kind == Suspend {
			p.tell("is suspended", t)
			return
		}
		p.tell("is told to quit", t)
		p.exits[t] = p.now + p.exitTime()
		p.ends[t] = p.exits[t]
	default:
	}
}

func (p *placer) checkLimits() {
	var portion [fetch.MaxCards]float64
	var promised [fetch.MaxCards]int64
	memory := 0.0
	apps, all, limits := map[string]int{}, 0, p.projects[0].setup.Apps
	for _, t := range p.running {
		for i := range t.run.on.All {
			portion[i], promised[i] = portion[i]+min(t.Usage.GPUs, 1), promised[i]+t.GPURAM
		}
		if memory += t.Memory; t.project == p.projects[0] {
			apps[t.Version.App]++
			all++
		}
	}
	over := limits.ProjectMaxConcurrent > 0 && all > limits.ProjectMaxConcurrent
	for _, a := range limits.Apps {
		over = over || apps[a.Name] > a.MaxConcurrent
	}
	for i, c := range p.cards {
		over = over || portion[i] > 1+place.Tolerance || promised[i] > c.Memory().Value
	}
	if over || memory > p.room.Memory+1 {
		p.t.Fatalf("a limit is exceeded:\n%s", p)
	}
}

func (p *placer) String() string { return strings.Join(p.story, "\n") }

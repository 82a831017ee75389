package faults

import (
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	epoch        = 1.8e9
	projectURL   = "http://project.invalid/"
	rivalURL     = "http://rival.invalid/"
	crashSeconds = 20
	olderVersion = 701 // what an older server says that it is
)

// player carries out the engine's actions at once, on a clock of its own.
type player struct {
	Fault
	engine  *engine.Engine
	host    probe.Host
	ours    bool
	now     float64
	model   *selection.Project
	servers map[string]*selection.Server
	running []execution
	history audit.History
	run     Run
	// inTime holds the tasks that finished by their deadline.
	inTime map[string]bool
	// batchAt is when the first task of the latest batch was sent; 0 until then.
	batchAt float64
}

type execution struct {
	task       *engine.Task
	cards      []*probe.Device
	start, end float64
	crashes    bool
}

func (f Fault) play(host probe.Host, project *selection.Project, policy fetch.Policy) (Run, error) {
	cfg := engine.Config{Policy: policy, Prefs: appconfig.DefaultPreferences(), Random: rand.New(rand.NewPCG(2012, 2021)).Float64}
	cfg.Prefs.WorkBufMinDays, cfg.Prefs.WorkBufAdditionalDays = f.bufferDays, f.bufferDays/10
	if policy == fetch.Stock {
		cfg.Rules, cfg.Report = sim.StockRules{}, coproc.Options{Policy: coproc.Stock, UseAllGPUs: true}
	}
	p := &player{
		Fault: f, host: host, ours: policy != fetch.Stock, now: epoch, model: project, servers: map[string]*selection.Server{},
		engine:  engine.New(&state.State{Host: state.Host{CPID: "example", Name: "example"}}, host, cfg, epoch),
		history: audit.History{Speeds: map[wire.VersionID]float64{}, Lost: map[string]wire.Resource{}},
		run:     Run{Busy: map[string]float64{}},
		inTime:  map[string]bool{},
	}
	p.engine.SetConditions(engine.Conditions{DiskTotal: 1 << 42, DiskFree: 1 << 41})
	order := []string{projectURL}
	projects := map[string]*selection.Project{projectURL: project}
	if f.rival != nil {
		order, projects[rivalURL] = append(order, rivalURL), f.rival(host.System.Platform)
	}
	if f.rivalFirst {
		slices.Reverse(order)
	}
	for _, url := range order {
		if err := errors.Join(p.attach(url, projects[url]), p.playUntil(p.now+10)); err != nil {
			return Run{}, err
		}
	}
	err := p.playUntil(epoch + f.Seconds)
	p.sumUp()
	return p.run, err
}

// attach starts as a host that the project knows.
func (p *player) attach(url string, project *selection.Project) (err error) {
	if p.servers[url], err = selection.NewServer(project, nil); err != nil {
		return err
	}
	p.engine.EditProject(p.engine.Attach(url, p.now), p.now, func(s *state.Project) { s.HostID, s.Seqno = 1, 1 })
	return nil
}

func (p *player) playUntil(end float64) error {
	const maxSteps = 1_000_000
	for range maxSteps {
		actions, wake := p.engine.Step(p.now)
		p.engine.Stored()
		for _, a := range slices.Clone(actions) {
			p.carryOut(a)
		}
		if len(actions) > 0 {
			continue
		}
		next := -1
		for i, x := range p.running {
			if x.end <= wake {
				next, wake = i, x.end
			}
		}
		if p.now = min(wake, end); wake > end {
			return nil
		}
		if next >= 0 {
			p.finish(next)
		}
	}
	return errors.New("the reproduction does not come to an end")
}

func (p *player) carryOut(a engine.Action) {
	switch t := a.Task; a.Kind {
	case engine.Contact:
		p.contact(a.Call)
	case engine.Download:
		p.engine.Downloaded(t, nil, p.now)
	case engine.Upload:
		p.engine.Uploaded(t, nil, p.now)
	case engine.Start:
		p.start(t)
	case engine.Suspend, engine.Quit, engine.Abort:
		if i := slices.IndexFunc(p.running, func(x execution) bool { return x.task == t }); i >= 0 {
			p.stop(i)
		}
		if a.Kind != engine.Suspend {
			p.engine.Exited(t, engine.Exit{Outcome: state.Stopped, Elapsed: t.ElapsedAt(p.now)}, p.now)
		}
	case engine.Discard:
		p.engine.Discarded(a.Project, a.Files)
	case engine.Cancel, engine.Release, engine.Forget:
	}
}

func (p *player) contact(call *engine.Call) {
	req, server := *call.Request, p.servers[call.Project.URL]
	req.Authenticator = "example"
	if call.Project.URL == rivalURL {
		p.engine.Replied(call, server.Handle(&req, p.now), p.now)
		return
	}
	if p.batches > 0 && server.Unsent("") == 0 && len(req.Held.Tasks) == 0 {
		p.batches, p.batchAt = p.batches-1, 0
		_ = server.AddJobs(p.model.Jobs[0]) // the server was made with these jobs
	}
	x := audit.Exchange{Request: &req, Reply: server.Handle(&req, p.now), Host: &p.host, Ours: p.ours, History: p.history}
	if p.model.Config.Older != (selection.Older{}) {
		x.Reply.SchedulerVersion = olderVersion
	}
	// The project's description holds until the first reply has changed its database.
	if p.run.Requests++; p.run.Requests == 1 {
		x.Project = p.model
	}
	result := audit.Check(x)
	if p.loses != nil && p.loses(&req, result.Tasks) {
		p.loses, p.run.Lost = nil, len(result.Tasks)
		for _, t := range result.Tasks {
			p.history.Lost[t.Result.Name] = t.Resource()
		}
		p.engine.Failed(call, engine.CallFailure{Delivered: true}, p.now)
		return
	}
	p.note(result)
	p.engine.Replied(call, x.Reply, p.now)
}

func (p *player) start(t *engine.Task) {
	class := t.Version.PlanClass
	x := execution{task: t, cards: t.Cards(), start: p.now, end: p.now + max(t.FLOP/p.speeds[class]-t.ElapsedAt(p.now), 0)}
	for _, card := range x.cards {
		if room, _ := coproc.RoomFor(t.GPURAM, card); room != coproc.Roomy || p.crashes != nil && p.crashes(class, card) {
			x.end, x.crashes = p.now+crashSeconds, true
		}
	}
	p.running = append(p.running, x)
}

// stop takes an execution off its devices. Time on a task that crashes is not work.
func (p *player) stop(i int) execution {
	x := p.running[i]
	p.running = slices.Delete(p.running, i, i+1)
	for _, card := range x.cards {
		if !x.crashes {
			p.run.Busy[card.ID] += p.now - x.start
		}
	}
	return x
}

func (p *player) finish(i int) {
	x := p.stop(i)
	exit := engine.Exit{Outcome: state.Finished}
	if x.crashes {
		exit = engine.Exit{Outcome: state.Failed, End: state.End{ExitStatus: 1}}
	}
	if x.task.Owner().URL == projectURL {
		p.noteEnd(x)
	}
	p.engine.Exited(x.task, exit, p.now)
}

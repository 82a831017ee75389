package web

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	projectURL = "https://demo.example/"
	accountKey = "5ec2e75ec2e75ec2e75ec2e75ec2e700"
	smallCard  = "0000:01:00.0"
	hour       = 3600
)

// machine is the real engine on the demo host, against the server's model and on a clock of its own.
type machine struct {
	*engine.Engine
	Began  float64
	Runs   []state.Run
	Last   map[string]*state.Summary
	now    float64
	server *selection.Server
	meter  activity.Meter
	ends   map[*engine.Task]float64
	faulty string // a card on which tasks fail
	tamper func(*wire.Reply)
}

func demoMachine(tb testing.TB) *machine {
	tb.Helper()
	project := testproject.Demo()
	project.Jobs[0].Count, project.Jobs[1].Count = 100, 1000
	host, err := probe.Builtin("demo")
	if err != nil {
		tb.Fatal(err)
	}
	m := &machine{now: float64(time.Date(2026, 3, 1, 13, 30, 0, 0, time.Local).Unix()), ends: map[*engine.Task]float64{}, tamper: func(*wire.Reply) {}}
	if m.server, err = selection.NewServer(project, nil); err != nil {
		tb.Fatal(err)
	}
	m.Began, m.Last = m.now, map[string]*state.Summary{}
	m.load(&state.State{Host: state.Host{CPID: "c", Name: "n"}}, host)
	m.Attach(projectURL, m.now)
	return m
}

func (m *machine) load(s *state.State, host probe.Host) {
	m.Engine = engine.New(s, host, engine.Config{Prefs: appconfig.DefaultPreferences(), Random: rand.New(rand.NewPCG(1, 2)).Float64}, m.now)
	m.SetConditions(engine.Conditions{DiskTotal: 1 << 44, DiskFree: 1 << 43})
}

// aDay has a pause in the evening, and a card that goes wrong towards the end.
func aDay(tb testing.TB) *machine {
	m := demoMachine(tb)
	m.pass(6 * hour)
	m.SetPaused(true)
	m.pass(2.5 * hour)
	m.SetPaused(false)
	m.pass(10 * hour)
	m.faulty = smallCard
	m.pass(6.72 * hour)
	return m
}

func (m *machine) pass(seconds float64) {
	for end := m.now + seconds; m.now < end; {
		actions, wake := m.Step(m.now)
		m.Runs = append(m.Runs, m.Changes().Runs...)
		m.Stored()
		for _, a := range slices.Clone(actions) {
			m.carryOut(a)
		}
		if len(actions) > 0 {
			continue
		}
		for _, t := range m.Running() {
			wake = min(wake, m.ends[t])
		}
		m.now = min(wake, end)
		for _, t := range slices.Clone(m.Running()) {
			m.Progressed(t, engine.Progress{Fraction: t.ElapsedAt(m.now) * t.FLOPS / t.FLOP, Checkpointed: true}, m.now)
			if m.ends[t] > m.now {
				continue
			}
			exit := engine.Exit{Outcome: state.Finished}
			if m.fails(t) {
				exit = engine.Exit{Outcome: state.Failed, End: state.End{ExitStatus: 1, Message: "it exited with status 1"}}
			}
			m.meter.Ended(projectURL, exit.Outcome == state.Failed)
			m.Exited(t, exit, m.now)
		}
	}
}

func (m *machine) fails(t *engine.Task) bool {
	return slices.ContainsFunc(t.Cards(), func(d *probe.Device) bool { return d.ID == m.faulty })
}

func (m *machine) carryOut(a engine.Action) {
	switch t := a.Task; a.Kind {
	case engine.Contact:
		request, host := *a.Call.Request, m.Host()
		request.Authenticator = accountKey
		m.now++ // a request takes time
		reply := m.server.Handle(&request, m.now)
		m.tamper(reply)
		x, _ := agent.Receive(m.Engine, a.Call, reply, m.now)
		m.Last[projectURL] = agent.Summarize(x, host, m.now)
		m.meter.Answered(projectURL, request.WantsWork(), len(x.Tasks))
	case engine.Download:
		m.Downloaded(t, nil, m.now)
	case engine.Upload:
		m.Uploaded(t, nil, m.now)
	case engine.Start:
		if m.ends[t] = m.now + t.FLOP/t.FLOPS - t.Elapsed; m.fails(t) {
			m.ends[t] = m.now + hour/3
		}
	case engine.Quit, engine.Abort:
		m.Exited(t, engine.Exit{Outcome: state.Stopped}, m.now)
	case engine.Discard:
		m.Discarded(a.Project, a.Files)
	}
}

func (m *machine) overview(context.Context) (*Overview, error) {
	s := agent.Describe(m.Engine, m.now, nil)
	s.Began, s.Totals = m.Began, m.meter.Read(time.Now())
	if err := agent.Complete(s, m); err != nil {
		return nil, err
	}
	return runOverview(s, output.List(m.Runs, agent.DescribeRun)), nil
}

func (m *machine) Key(string) (wire.Secret, error) { return accountKey, nil }

// Summary returns a copy, as a database does.
func (m *machine) Summary(url string) (s *state.Summary, err error) {
	stored, _ := json.Marshal(m.Last[url])
	err = json.Unmarshal(stored, &s)
	return s, err
}

// BenchmarkPage takes an overview of 10,000 tasks and as many runs, and writes the page.
func BenchmarkPage(b *testing.B) {
	const tasks = 10_000
	m := demoMachine(b)
	m.pass(hour)
	stored := state.State{Projects: []state.Project{m.Projects()[0].Project}}
	for i := range tasks {
		t, start := *m.Tasks()[i%len(m.Tasks())].Task, m.now-activity.Day*float64(i+1)/tasks
		t.Name, t.Serial = fmt.Sprint("task", i), uint64(i+1)
		stored.Tasks, m.Runs = append(stored.Tasks, t), append(m.Runs, state.Run{Start: start, End: start + 30})
	}
	m.load(&stored, m.Host())
	m.pass(1)
	for b.Loop() {
		v, _ := m.overview(b.Context())
		if err := writePage(io.Discard, v); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(len(m.Tasks())), "tasks")
}

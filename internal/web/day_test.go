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
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

var projectURL = sim.URL(0)

const (
	accountKey = "5ec2e75ec2e75ec2e75ec2e75ec2e700"
	smallCard  = "0000:01:00.0"
	hour       = 3600
)

// machine is the demo host on the virtual clock, with what an agent records of it.
type machine struct {
	*engine.Engine
	tb     testing.TB
	world  *sim.World
	Began  float64
	Runs   []state.Run
	Last   map[string]*state.Summary
	meter  activity.Meter
	faulty string // a card on which tasks fail
	tamper func(*wire.Reply)
}

func demoMachine(tb testing.TB) *machine { return machineOf(tb, "demo", testproject.Demo()) }

func machineOf(tb testing.TB, hostName string, project *selection.Project) *machine {
	tb.Helper()
	host, err := probe.Builtin(hostName)
	if err != nil {
		tb.Fatal(err)
	}
	prefs := appconfig.DefaultPreferences()
	return newMachine(tb, &sim.Scenario{
		Host: host, Projects: []sim.Project{{Model: project, Share: 100}}, Seconds: 2 * activity.Day,
		Buffer: fetch.Buffer{Min: prefs.WorkBufMinDays * activity.Day, Extra: prefs.WorkBufAdditionalDays * activity.Day},
	})
}

func newMachine(tb testing.TB, s *sim.Scenario) *machine {
	tb.Helper()
	w, err := sim.NewWorld(s, sim.Device)
	if err != nil {
		tb.Fatal(err)
	}
	m := &machine{Engine: w.Engine, tb: tb, world: w, Began: w.Clock(), Last: map[string]*state.Summary{}, tamper: func(*wire.Reply) {}}
	w.Script = sim.Script{Replied: m.replied, Fate: m.fate, Ran: m.ran}
	return m
}

func (m *machine) replied(call *engine.Call, reply *wire.Reply, now float64) engine.Receipt {
	m.tamper(reply)
	x, receipt := agent.Receive(m.Engine, call, reply, now)
	agent.Remember(m.Engine, call.Project, x)
	m.Last[call.Project.URL] = agent.Summarize(x, m.Host(), now)
	m.meter.Answered(call.Project.URL, call.Request.WantsWork(), len(x.Tasks))
	return receipt
}

func (m *machine) fate(t *engine.Task) (flops float64, crashes bool) {
	return t.FLOPS, slices.ContainsFunc(t.Cards(), func(d *probe.Device) bool { return d.ID == m.faulty })
}

func (m *machine) ran(run state.Run) {
	if m.Runs = append(m.Runs, run); run.Outcome != state.Stopped {
		m.meter.Ended(projectURL, run.Outcome == state.Failed)
	}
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
	m.tb.Helper()
	if err := m.world.Run(m.tb.Context(), seconds); err != nil {
		m.tb.Fatal(err)
	}
}

func (m *machine) overview(context.Context) (*Overview, error) {
	s := agent.Describe(m.Engine, m.world.Clock(), nil)
	s.Began, s.Totals = m.Began, m.meter.Read(time.Now())
	if err := agent.Complete(s, m); err != nil {
		return nil, err
	}
	return RunOverview(s, output.List(m.Runs, agent.DescribeRun)), nil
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
		t, start := *m.Tasks()[i%len(m.Tasks())].Task, m.world.Clock()-activity.Day*float64(i+1)/tasks
		t.Name, t.Serial = fmt.Sprint("task", i), uint64(i+1)
		stored.Tasks, m.Runs = append(stored.Tasks, t), append(m.Runs, state.Run{Start: start, End: start + 30})
	}
	m.Engine = engine.New(&stored, m.Host(), engine.Config{Prefs: appconfig.DefaultPreferences(), Random: rand.Float64}, m.world.Clock())
	m.Step(m.world.Clock())
	for b.Loop() {
		v, _ := m.overview(b.Context())
		if err := writePage(io.Discard, v); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(len(m.Tasks())), "tasks")
}

//go:build linux || windows

package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/testproject"
)

func TestSnapshotCrossesTheSocketWhole(t *testing.T) {
	r := newRig(t, jobs(8, 8), lasting(600))
	r.start()
	r.eventually("tasks run", func() bool { return len(r.runningOn()) == 2 })
	want, err := r.agent.Snapshot(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	stop, err := api.Serve(t.Context(), dir, fixed{r.agent, want})
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	client, err := api.Dial(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	got, err := client.Snapshot(t.Context())
	diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(fetch.Ask{}, fetch.Request{}, fetch.Snapshot{}))
	if err != nil || diff != "" {
		t.Error(err, diff)
	}
}

type fixed struct {
	api.Agent
	snapshot *api.Snapshot
}

func (f fixed) Snapshot(context.Context) (*api.Snapshot, error) { return f.snapshot, nil }

func TestCreditIsKeptThroughAReplyWithout(t *testing.T) {
	r := newRig(t, jobs(0, 0), testproject.Options{})
	r.rewrite(strings.NewReplacer("</scheduler_reply>", `<user_name>Ada</user_name><team_name>Engines</team_name>
		<user_total_credit>1000.5</user_total_credit><user_expavg_credit>20</user_expavg_credit>
		<host_total_credit>300</host_total_credit><host_expavg_credit>4.25</host_expavg_credit></scheduler_reply>`).Replace)
	r.must(forceOrder)
	r.rewrite(func(string) string { return "<scheduler_reply></scheduler_reply>" })
	r.must(forceOrder)
	a := r.status().Projects[0].Account
	if a.UserName != "Ada" || a.TeamName != "Engines" || a.UserCredit != (api.Credit{Total: 1000.5, Average: 20}) || a.HostCredit != (api.Credit{Total: 300, Average: 4.25}) {
		t.Errorf("got %+v", a)
	}
}

func TestModesLastAcrossRestarts(t *testing.T) {
	r := newRig(t, jobs(0, 0), testproject.Options{})
	r.must(api.SetMode{Activity: api.Computing, Mode: api.Always})
	r.must(api.SetMode{Activity: api.Computing, Mode: api.Never, For: time.Hour})
	r.must(api.SetMode{Activity: api.Network, Mode: api.Never})
	s := r.status()
	if c := s.Modes[api.Computing]; s.Rest != api.RestPaused || c.Lasting != api.Always || c.Until < s.Now+3500 || !s.Offline || s.Modes[api.GPUs].Mode != api.Auto {
		t.Errorf("resting %q, with %+v", s.Rest, s.Modes)
	}
	r.must(api.SetMode{Activity: api.Computing, Mode: api.Restore})
	if c := r.status().Modes[api.Computing]; c != (api.Switch{Mode: api.Always, Lasting: api.Always}) {
		t.Errorf("restored: %+v", c)
	}
	for _, bad := range []api.SetMode{{Activity: "disk", Mode: api.Never}, {Activity: api.GPUs}, {Activity: api.GPUs, Mode: api.Never, For: -1}} {
		if r.do(bad).Error == "" {
			t.Errorf("%+v was taken", bad)
		}
	}
}

func TestPausedTaskStaysSoAndEventsTellOfTheNext(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(2, 0), lasting(600))
	r.must(forceOrder)
	r.write(r.projectFile("app_config.xml"), "<app_config><project_max_concurrent>1</project_max_concurrent></app_config>")
	stop := r.start()
	var tasks []api.Task
	r.eventually("one runs, and the limit holds the other", func() bool {
		tasks = r.status().Tasks
		slices.SortFunc(tasks, func(a, b api.Task) int { return strings.Compare(string(b.State), string(a.State)) })
		return tasks[0].Running != nil && tasks[1].Obstacle == api.AtLimit
	})
	client, err := api.Dial(t.Context(), r.Dir)
	if err != nil {
		t.Fatal(err)
	}
	before, _ := client.Events(t.Context(), 0)
	r.must(api.Pause{Tasks: []string{tasks[0].Name}, Paused: true})
	swapped := func() bool { s := r.states(); return s["paused"] == 1 && s["running"] == 1 }
	r.eventually("the other runs", swapped)
	after, err := client.Events(t.Context(), uint64(len(before)))
	if !slices.ContainsFunc(after, func(e api.Event) bool {
		return e.Text == "started" && e.Project == r.url && slices.Contains(e.Details, api.Detail{Key: "task", Value: tasks[1].Name})
	}) || after[0].Number != uint64(len(before))+1 {
		t.Errorf("after %d events came %+v, %v", len(before), after, err)
	}
	stop()
	r.start()
	r.eventually("it is so after a restart", swapped)
	if r.must(api.Pause{Tasks: []string{tasks[0].Name}}); r.states()["paused"] > 0 {
		t.Errorf("resumed, tasks are %v", r.states())
	}
}

// crowd adds copies of the first task, each changed by edit, until there are 10,000.
func (r *rig) crowd(edit func(*state.Task)) {
	r.t.Helper()
	db, err := statedb.Open(r.Dir)
	if err != nil {
		r.t.Fatal(err)
	}
	defer db.Close()
	s, _ := db.Load()
	var c state.Changes
	for i := len(s.Tasks); i < 10_000; i++ {
		t := s.Tasks[0]
		t.Name, t.Serial, t.Stage = fmt.Sprint("copy_", i), uint64(i+1), state.Ready
		edit(&t)
		c.Tasks = append(c.Tasks, &t)
	}
	if err := db.Commit(&c); err != nil {
		r.t.Fatal(err)
	}
}

func TestSlowRemovalHoldsUpOnlyItsProjectsReply(t *testing.T) {
	r := newRig(t, jobs(1, 0), testproject.Options{})
	a, err := Open(t.Context(), r.Options)
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	release := make(chan struct{})
	a.read(func(float64) { a.remove(r.url, func() error { <-release; return nil }, nil) })
	var fetching sync.WaitGroup
	fetching.Go(func() { _, _ = a.Fetch(t.Context(), forceOrder) })
	for len(r.project.Exchanges()) == 0 {
		time.Sleep(time.Millisecond)
	}
	time.Sleep(50 * time.Millisecond)
	during, _ := a.Snapshot(t.Context())
	close(release)
	fetching.Wait()
	if after, _ := a.Snapshot(t.Context()); len(during.Tasks) != 0 || len(after.Tasks) != 1 {
		t.Errorf("%d tasks during the removal, and %d after", len(during.Tasks), len(after.Tasks))
	}
}

func crowdedAgent(b *testing.B) *Agent {
	r := newRig(b, jobs(1, 0), testproject.Options{})
	r.must(forceOrder)
	r.crowd(func(*state.Task) {})
	a, err := Open(b.Context(), r.Options)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { a.Close() })
	a.event(func(now float64) { a.engine.Step(now) })
	return a
}

// BenchmarkSnapshotLock is the time for which a snapshot of 10,000 tasks holds the lock.
func BenchmarkSnapshotLock(b *testing.B) {
	a, room := crowdedAgent(b), make([]api.Task, 0, 10_000)
	for b.Loop() {
		a.read(func(now float64) { Describe(a.engine, now, room) })
	}
}

// BenchmarkStart is the time from one task's exit until the next start is decided and
// stored, among 10,000 tasks, alone and while a client takes snapshots without a pause.
func BenchmarkStart(b *testing.B) {
	for _, readers := range []int{0, 1} {
		b.Run(fmt.Sprint("readers=", readers), func(b *testing.B) {
			a := crowdedAgent(b)
			ctx, cancel := context.WithCancel(b.Context())
			stop, err := api.Serve(ctx, a.Dir, a)
			if err != nil {
				b.Fatal(err)
			}
			defer stop()
			defer cancel()
			client, _ := api.Dial(ctx, a.Dir)
			for range readers {
				go func() {
					for ctx.Err() == nil {
						_, _ = client.Snapshot(ctx)
					}
				}()
			}
			var took []time.Duration
			for b.Loop() {
				time.Sleep(3 * time.Millisecond)
				began := time.Now()
				a.event(func(now float64) {
					a.engine.Exited(a.engine.Running()[0], engine.Exit{Outcome: state.Stopped, Ordered: true}, now)
					if actions, _ := a.engine.Step(now); len(actions) != 1 || actions[0].Kind != engine.Start {
						b.Fatalf("got %+v", actions)
					}
				})
				took = append(took, time.Since(began))
			}
			slices.Sort(took)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(took[len(took)/2].Microseconds()), "median-µs")
			b.ReportMetric(float64(took[len(took)*99/100].Microseconds()), "p99-µs")
		})
	}
}

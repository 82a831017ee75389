//go:build linux || windows

package agent

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/probe"
)

func lasting(seconds float64) testproject.Options {
	return testproject.Options{Job: func(selection.Task) demoapp.Job { return demoapp.Job{Seconds: seconds} }}
}

// start runs the agent until stop, or the end of the test.
func (r *rig) start() (stop func()) {
	r.t.Helper()
	a, err := Open(r.t.Context(), r.Options)
	if err != nil {
		r.t.Fatal(err)
	}
	r.agent = a
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer a.Close()
		if err := a.Run(ctx); err != nil {
			r.t.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	r.t.Cleanup(stop)
	_ = a.await(ctx, func() bool { return a.running != nil })
	return stop
}

func (r *rig) runUntilIdle() {
	r.t.Helper()
	if err := r.tryUntilIdle(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) tryUntilIdle() error {
	o := r.Options
	o.UntilIdle = true
	ctx, cancel := context.WithTimeout(r.t.Context(), 2*time.Minute)
	defer cancel()
	a, err := Open(ctx, o)
	if err != nil {
		return err
	}
	defer a.Close()
	return errors.Join(a.Run(ctx), ctx.Err())
}

func (r *rig) eventually(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("never came to pass: %s; tasks are %v", what, r.states())
		}
	}
}

// found returns the standing finding with a code, or one without any.
func (r *rig) found(code finding.Code) finding.Finding {
	r.t.Helper()
	for _, f := range r.status().Findings {
		if f.Code == code {
			return f
		}
	}
	return finding.Finding{}
}

func (r *rig) runningOn() (cards []string) {
	for _, t := range r.status().Tasks {
		if t.Running != nil {
			cards = append(cards, t.Running.Cards...)
		}
	}
	slices.Sort(cards)
	return cards
}

func (r *rig) projectFile(name string) string {
	return filepath.Join("projects", boinc.ProjectDirName(r.url), name)
}

func TestWholeCycle(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(5, 8), testproject.Options{Job: func(selection.Task) demoapp.Job { return demoapp.Job{Seconds: 0.1, OutputBytes: 20000, Trickle: true} }})
	r.Env = []string{demoapp.CardEnv("NVIDIA", 0, 6<<30), demoapp.CardEnv("NVIDIA", 1, 4<<30)}
	r.runUntilIdle()
	if valid := r.project.Count(selection.Valid); valid != 13 || len(r.project.Trickles()) != 13 || len(r.status().Tasks) > 0 {
		t.Errorf("%d valid, %d trickles, held %v", valid, len(r.project.Trickles()), r.states())
	}
	if runs := r.must(api.History{Card: "1650", Last: 99}).value.(api.Past).Runs; len(runs) == 0 || runs[0].Version.PlanClass != "cuda_2gb" {
		t.Errorf("the 4 GB card ran %+v", runs)
	}
	ofATask := regexp.MustCompile(`slots/.|(sieve|fold)_\d+(_|\.|$)`)
	_ = fs.WalkDir(os.DirFS(r.Dir), ".", func(path string, d fs.DirEntry, _ error) error {
		if info, _ := d.Info(); ofATask.MatchString(path) && info.Mode()&0o100 == 0 && !strings.HasSuffix(path, ".cmd") {
			t.Errorf("%s was left behind", path)
		}
		return nil
	})
	if _, err := os.Stat(filepath.Join(r.Dir, r.projectFile(testproject.TableName))); err != nil {
		t.Errorf("the sticky file: %v", err)
	}
}

func TestControlWhileRunning(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(1, 8), lasting(600))
	r.start()
	on := func(cards ...string) func() bool { return func() bool { return slices.Equal(r.runningOn(), cards) } }
	r.eventually("both cards work", on(smallCard, largeCard))
	if sharedtest.OwnerOnly(t, filepath.Join(r.Dir, api.ControlDir)); r.status().Began == 0 {
		t.Error("the status is not the running agent's")
	}

	r.must(api.Pause{Cards: []string{"01:00.0"}, Paused: true})
	r.eventually("one card rests", on(largeCard))
	r.must(api.Pause{Paused: true})
	r.eventually("all rests", func() bool { s := r.states(); return s["running"] == 0 && s["suspended"] == 1 })
	if still := r.must(api.Pause{}).value.(api.Changed).PausedCards; len(still) != 1 || still[0].ID != smallCard {
		t.Errorf("after resume, %v are paused", still)
	}
	r.must(api.Pause{Cards: []string{"gtx 1650"}})
	r.eventually("all works again", func() bool { return r.states()["running"] == 3 })

	var running []string
	for _, task := range r.status().Tasks {
		if task.State == "running" {
			running = append(running, task.Name)
		}
	}
	r.must(api.Abort{Task: running[0]})
	r.project.Abort(running[1])
	r.eventually("both aborts are reported", func() bool {
		r.must(forceOrder)
		return r.project.Count(selection.Failed) == 2
	})
	for _, task := range r.project.Tasks() {
		if want, ok := map[string]int{running[0]: boinc.ExitAbortedByUser, running[1]: boinc.ExitAbortedByProject}[task.Name]; ok && task.Report.ExitStatus != want {
			t.Errorf("%s was reported with status %d, want %d", task.Name, task.Report.ExitStatus, want)
		}
	}

	r.must(api.Detach{Project: r.url, Wait: 2 * time.Minute})
	left, _ := filepath.Glob(filepath.Join(r.Dir, "[ps][rl]o*", "*"))
	if r.project.Count(selection.Sent) > 0 || len(r.status().Projects) > 0 || left != nil {
		t.Errorf("after detach: %d tasks are out, and %v is left", r.project.Count(selection.Sent), left)
	}
}

func TestTasksGoOnAfterARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(1, 1), lasting(3))
	stop := r.start()
	r.eventually("there is progress", func() bool {
		tasks := r.status().Tasks
		return len(tasks) == 2 && tasks[0].Fraction > 0
	})
	if stop(); r.states()["postponed"] > 0 {
		t.Errorf("after a clean stop, tasks are %v", r.states())
	}
	if r.runUntilIdle(); r.project.Count(selection.Valid) != 2 {
		t.Errorf("the project has %+v", r.project.Tasks())
	}
}

func TestTasksWaitForACardThatIsMissingAtStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(0, 1), lasting(0.1))
	r.must(forceOrder)
	whole := r.host.Load()
	r.host.Store(new(whole.Keep(func(d *probe.Device) bool { return d.ID != largeCard })))
	r.start()
	if s := r.status(); s.Tasks[0].State != "waiting-for-card" || s.Findings[0].Code != "card-missing" {
		t.Errorf("got %+v", s)
	}
	r.host.Store(whole)
	r.eventually("the task is done", func() bool { return r.states()["finished"] == 1 || r.project.Count(selection.Valid) == 1 })
}

func TestVersionIsBarredFromACardThatItFailsOn(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(0, 16), lasting(0.3))
	r.Env = []string{demoapp.CardEnv("NVIDIA", 1, 1<<20)}
	r.runUntilIdle()
	if failed, valid := r.project.Count(selection.Failed), r.project.Count(selection.Valid); failed != 3 || valid != 13 {
		t.Errorf("%d failed and %d valid", failed, valid)
	}
	barred := func() bool {
		return slices.ContainsFunc(r.status().Findings, func(f finding.Finding) bool {
			return f.Code == "version-barred" && strings.Contains(f.Message, "GTX 1650")
		})
	}
	if !barred() || !strings.Contains(r.shown.String(), "version-barred") {
		t.Errorf("findings: %+v", r.status().Findings)
	}
	if r.must(api.Work{Allowed: true}); barred() {
		t.Error("the bar outlives `work allow`")
	}
}

func TestNothingRunsWithoutAGoodSignature(t *testing.T) {
	t.Parallel()
	signature := regexp.MustCompile(`(?s)<file_signature>.*?</file_signature>`)
	for name, forge := range map[string]func(string) string{
		"none": func(reply string) string { return signature.ReplaceAllString(reply, "") },
		"wrong": func(reply string) string {
			return signature.ReplaceAllString(reply, "<file_signature>"+strings.Repeat("ab", 128)+"\n.</file_signature>")
		},
		"own app_info.xml": func(reply string) string {
			return strings.ReplaceAll(reply, ">"+testproject.TableName+"<", ">app_info.xml<")
		},
	} {
		r := newRig(t, jobs(1000, 0), lasting(0.1))
		r.rewrite(forge)
		r.runUntilIdle()
		if sent := len(r.project.Tasks()); sent == 0 || sent > 12 || r.project.Count(selection.Failed) != sent || strings.Contains(r.shown.String(), "msg=started") {
			t.Errorf("%s: %d sent, %d given back", name, sent, r.project.Count(selection.Failed))
		}
	}
}

func TestNewKeyNeedsTheOldOnesSignature(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(1, 0), lasting(0.1))
	r.must(forceOrder)
	if err := r.project.RotateKey(); err != nil {
		t.Fatal(err)
	}
	r.rewrite(func(reply string) string { return strings.ReplaceAll(reply, "code_sign_key_signature", "other") })
	if out := r.must(forceOrder); !strings.Contains(out.String(), "signing-key-refused") {
		t.Errorf("got\n%s", out)
	}
	r.scheduler.Store(nil)
	if err := r.project.AddJobs(jobs(1, 0).Jobs[0]); err != nil {
		t.Fatal(err)
	}
	if r.runUntilIdle(); r.project.Count(selection.Valid) != 2 {
		t.Errorf("with a task under each key: %+v", r.project.Tasks())
	}
}

func TestOwnApplication(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(2, 2), lasting(0.1))
	program, err := demoapp.Launcher()
	if err != nil {
		t.Fatal(err)
	}
	mine := "mine" + demoapp.LauncherSuffix()
	r.write(r.projectFile(mine), string(program))
	r.write(r.projectFile("app_info.xml"), `<app_info><app><name>fold</name></app><file_info><name>`+mine+`</name><executable/></file_info>
		<app_version><app_name>fold</app_name><version_num>7</version_num><api_version>8.2.4</api_version><plan_class>own</plan_class>
		<coproc><type>NVIDIA</type><count>1</count></coproc><file_ref><file_name>`+mine+`</file_name><main_program/></file_ref></app_version></app_info>`)
	r.runUntilIdle()
	_, err = os.Stat(filepath.Join(r.Dir, r.projectFile(mine)))
	if r.project.Count(selection.Valid) != 2 || r.project.Unsent() != 2 || err != nil {
		t.Errorf("the project has %+v; the program: %v", r.project.Tasks(), err)
	}
}

func TestReloadKeepsTheOldSettingsIfTheNewAreBad(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(4, 0), lasting(600))
	limit := func(n string) {
		r.write(r.projectFile("app_config.xml"), "<app_config><project_max_concurrent>"+n+"</project_max_concurrent></app_config>")
	}
	r.must(forceOrder)
	limit("1")
	r.start()
	one := func() bool { return maps.Equal(r.states(), map[string]int{"running": 1, "ready": 3}) }
	r.eventually("one task runs", one)

	limit("lots")
	if err := r.agent.Reload(r.Report, 0); err == nil || !strings.Contains(err.Error(), "app_config.xml:1") {
		t.Errorf("the bad file: %v", err)
	}
	if !one() {
		t.Errorf("tasks are %v", r.states())
	}
	limit("3")
	if err := r.agent.Reload(r.Report, 0); err != nil {
		t.Error(err)
	}
	r.eventually("three tasks run", func() bool { return r.states()["running"] == 3 })
}

func TestUntilIdleGivesUpOnAProjectThatCannotBeUsed(t *testing.T) {
	t.Parallel()
	for cause, reply := range map[string]string{
		"account key": sharedtest.Read(t, sharedtest.Sample(t, "recordings/scheduler/named/bad-authenticator/reply.xml")),
		"empty":       "",
	} {
		r := newRig(t, jobs(1, 1), lasting(0.1))
		r.rewrite(func(string) string { return reply })
		if err := r.tryUntilIdle(); err == nil || !strings.Contains(err.Error(), cause) || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}

func TestCommandFindsAnAgentThatStartsWhileItProbes(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(0, 0), lasting(0.1))
	slow := r.Options
	slow.Probe = func(ctx context.Context) (probe.Host, error) {
		r.start()
		return r.Probe(ctx)
	}
	a, _, err := Reach(t.Context(), slow)
	if err != nil {
		t.Fatal(err)
	}
	if s, err := a.Snapshot(t.Context()); err != nil || s.Began == 0 {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestStatusAnswersWhileTheAgentStops(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(0, 0), lasting(0.1))
	asked, answer := make(chan struct{}, 1), make(chan struct{})
	r.intercept(func(http.ResponseWriter, *http.Request, http.Handler) { asked <- struct{}{}; <-answer })
	defer close(answer)
	stop := r.start()
	<-asked
	go stop()
	for range 10 {
		if time.Sleep(20 * time.Millisecond); r.status().Began == 0 {
			t.Fatal("it did not wait for the reply")
		}
	}
}

func TestProjectNeitherReplacesNorDeletesTheVolunteersFiles(t *testing.T) {
	t.Parallel()
	own := map[string]string{
		"mine": "a program", "app_config.xml": "<app_config/>",
		"app_info.xml": `<app_info><app><name>sieve</name></app><file_info><name>mine</name><executable/></file_info><app_version>
			<app_name>sieve</app_name><version_num>7</version_num><file_ref><file_name>mine</file_name><main_program/></file_ref></app_version></app_info>`,
	}
	for name, content := range own {
		r := newRig(t, jobs(1, 0), lasting(0.1))
		for name, content := range own {
			r.write(r.projectFile(name), content)
		}
		r.rewrite(strings.NewReplacer(">"+testproject.TableName+"<", ">./"+name+"<").Replace)
		r.runUntilIdle()
		if left, err := os.ReadFile(filepath.Join(r.Dir, r.projectFile(name))); string(left) != content || r.project.Count(selection.Failed) != 1 {
			t.Errorf("%s holds %q, %v; the project has %+v", name, left, err, r.project.Tasks())
		}
	}
}

// Trying again cannot mend these, and would hold the task for ever.
func TestTaskWhoseFilesCanNeverBeUsedFails(t *testing.T) {
	t.Parallel()
	for cause, spoil := range map[string]func(*rig){
		"downloading": func(r *rig) {
			r.write(r.projectFile(testproject.TableName+"/in-the-way"), "")
			r.write(r.projectFile(testproject.TableName+".folder/in-the-way"), "") // so that it cannot be moved aside
		},
		"clash": func(r *rig) {
			r.rewrite(strings.NewReplacer("<open_name>in<", "<open_name>out/in<").Replace)
		},
	} {
		r := newRig(t, jobs(1, 0), lasting(0.1))
		spoil(r)
		if r.runUntilIdle(); r.project.Count(selection.Failed) != 1 || !strings.Contains(r.project.Tasks()[0].Report.Stderr, cause) {
			t.Errorf("%s: the project has %+v", cause, r.project.Tasks())
		}
	}
}

func TestCardThatVanishesCostsOneTask(t *testing.T) {
	t.Parallel()
	project := jobs(0, 3)
	project.Jobs[1].FLOP /= 30 // so that all three come for the large card's trial
	r := newRig(t, project, lasting(0.1))
	r.must(forceOrder)
	held, whole := len(r.status().Tasks), *r.host.Load()
	r.Env = []string{demoapp.CardEnv("NVIDIA", 0, 1<<20)}
	var probed atomic.Bool
	r.Probe = func(context.Context) (probe.Host, error) {
		if !probed.Swap(true) {
			return whole, nil
		}
		time.Sleep(time.Second)
		return whole.Keep(func(d *probe.Device) bool { return d.ID != largeCard }), nil
	}
	r.start()
	r.eventually("the loss is seen", func() bool { s := r.states(); return s["running"]+s["ready"]+s["received"] == 0 })
	if held < 3 || r.states()["waiting-for-card"] != held-1 {
		t.Errorf("of %d tasks: %v", held, r.states())
	}
}

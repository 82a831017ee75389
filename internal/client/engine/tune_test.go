package engine

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// contended is a world of one tuned card of 5937 MB, on which tasks slow each other down.
type contended struct {
	*world
	// throughput is, by app, the card's with 1, 2, 3... tasks; the last holds for more.
	throughput map[string][]float64
	// silent tasks report no progress; the others checkpoint too.
	silent bool
	cpus   float64 // that each keeps busy
	// trouble says how a run ends at once among so many, if it does.
	trouble func(t *Task, among int) state.Outcome

	done map[string]float64 // by task
	work map[string]float64 // by app, in seconds alone
	peak map[string]int     // by app
}

// trueFLOPS is the speed of a task alone, whatever the server comes to think.
const trueFLOPS = 5e10

// newContended has endless tasks of about ten minutes, and CPU tasks if an app is named "sieve".
func newContended(t *testing.T, megabytes float64, throughput map[string][]float64, set ...func(*selection.Project, *Config)) *contended {
	demo, cfg := testproject.Demo(), testConfig()
	var catalog selection.Catalog
	for _, app := range []string{"fold", "knit", "sieve"} {
		version := selection.Version{App: app, Platform: demo.Versions[0].Platform, PlanClass: "cuda_2gb"}
		if app == "sieve" {
			version.PlanClass = ""
		}
		if throughput[app] != nil {
			catalog.Apps, catalog.Versions = append(catalog.Apps, selection.App{Name: app}), append(catalog.Versions, version)
			for range 100 { // in turn, as a feeder has them
				catalog.Jobs = append(catalog.Jobs, selection.Jobs{App: app, Count: 5, Priority: -len(catalog.Jobs) % 100, Job: selection.Job{FLOP: 3e13}})
			}
		}
	}
	project := selection.NewProject(catalog)
	project.Classes, project.Config.TasksPerReply = demo.Classes[1:2], 0
	project.Classes[0].MinGPURAMMB = megabytes
	for _, f := range set {
		f(project, &cfg)
	}
	c := &contended{world: newWorld(t, mixed, project, cfg), throughput: throughput, done: map[string]float64{}}
	c.fate = func(*Task) (float64, Exit) { return never, Exit{} }
	c.SetHost(c.Host().Keep(func(d *probe.Device) bool { return d.ID == largeCard }), c.now)
	c.SetCard(largeCard, state.Card{Auto: true}, c.now)
	return c
}

// play lets some hours pass, and counts work and peaks anew.
func (c *contended) play(hours float64) {
	c.t.Helper()
	const tick = 10
	c.work, c.peak = map[string]float64{}, map[string]int{}
	for range int(hours * hour / tick) {
		c.pass(0)
		tasks, counts := c.runningOn(0), map[string]int{}
		c.now += tick
		for _, t := range tasks {
			app, curve := t.Version.App, c.throughput[t.Version.App]
			counts[app]++
			c.peak[app] = max(c.peak[app], counts[app])
			if c.trouble != nil && c.trouble(t, len(tasks)) != "" {
				c.done[t.Name] = 0
				c.Exited(t, Exit{Outcome: c.trouble(t, len(tasks))}, c.now)
				continue
			}
			seconds := tick * curve[min(len(tasks), len(curve))-1] / float64(len(tasks))
			c.work[app], c.done[t.Name] = c.work[app]+seconds, c.done[t.Name]+seconds*trueFLOPS/t.FLOP
			if c.UsedCPU(t, c.cpus*(c.now-t.run.started), c.now); c.done[t.Name] >= 1 {
				c.Exited(t, Exit{Outcome: state.Finished}, c.now)
			} else if !c.silent {
				c.Progressed(t, Progress{Fraction: c.done[t.Name], Checkpointed: true}, c.now)
			}
		}
	}
	c.pass(0)
}

// want checks each version's number of tasks, and the bound that holds it there.
func (c *contended) want(want string) {
	c.t.Helper()
	var got []string
	for _, t := range c.Tunings(largeCard) {
		text := fmt.Sprintf("%s %d", t.Version.App, t.Record.Tasks)
		if t.Record.Tasks == t.Most {
			text += " " + string(t.Bound)
		}
		got = append(got, text)
	}
	if slices.Sort(got); fmt.Sprint(got) != want {
		c.t.Errorf("got %v, want %s", got, want)
	}
}

func (c *contended) lost() (n int) {
	for _, t := range c.server.Tasks() {
		if t.State != selection.Valid && c.projects[0].Task(t.Name) == nil {
			n++
		}
	}
	return n + len(slices.DeleteFunc(slices.Clone(c.tasks), func(t *Task) bool { return t.End == nil || t.Fraction == 1 }))
}

func fold(throughput ...float64) map[string][]float64 {
	return map[string][]float64{"fold": throughput}
}

var rising = fold(1, 1.5, 1.8, 2, 1.7)

func TestTheBestNumberIsFound(t *testing.T) {
	for _, silent := range []bool{false, true} {
		c := newContended(t, 500, rising)
		c.silent = silent
		if c.play(8); c.work["fold"] < 0.9*2*8*hour || c.lost() > 0 {
			t.Errorf("silent %v: %.1f h of work, %d lost", silent, c.work["fold"]/hour, c.lost())
		}
		c.want("[fold 4]")
		// What is kept of the card's speed stays that of one task alone.
		if v := c.projects[0].Versions[0]; math.Abs(v.CardFLOPS[largeCard]/trueFLOPS-1) > 0.05 {
			t.Errorf("silent %v: the speed is %g, not %g", silent, v.CardFLOPS[largeCard], trueFLOPS)
		}
	}
}

func TestATrialThatHurtsIsCutShort(t *testing.T) {
	c := newContended(t, 500, fold(1, 0.4), func(p *selection.Project, _ *Config) {
		for i := range p.Jobs {
			p.Jobs[i].FLOP *= 20
		}
	})
	if c.play(4); c.work["fold"] < 0.97*4*hour || c.peak["fold"] != 2 {
		t.Errorf("%.2f h of work, with up to %d", c.work["fold"]/hour, c.peak["fold"])
	}
	c.want("[fold 1]")
}

func TestNothingIsTriedUnasked(t *testing.T) {
	c := newContended(t, 500, rising)
	c.play(1)
	c.SetCard(largeCard, state.Card{}, c.now)
	c.play(1)
	if c.play(2); c.peak["fold"] != 1 || len(c.projects[0].Versions[0].Tuning) > 0 {
		t.Errorf("up to %d ran; %v", c.peak["fold"], c.projects[0].Versions[0].Tuning)
	}
}

func TestTrialsKeepWithinBounds(t *testing.T) {
	limited := func(apps appconfig.AppConfig) func(*selection.Project, *Config) {
		return func(_ *selection.Project, cfg *Config) { cfg.Setups = map[string]Setup{projectURL: {Apps: apps}} }
	}
	for _, b := range []struct {
		bound Bound
		most  int
		c     *contended
		set   func(*contended)
	}{
		{ByVideoMemory, 2, newContended(t, 2000, rising), nil},
		{ByAppLimit, 3, newContended(t, 500, rising), func(c *contended) { c.LimitApp(c.projects[0], "fold", largeCard, 3, c.now) }},
		{ByConcurrency, 2, newContended(t, 500, rising, limited(appconfig.AppConfig{ProjectMaxConcurrent: 2})), nil},
		{ByCPUs, 3, newContended(t, 500, rising, func(_ *selection.Project, cfg *Config) { cfg.Client.NCPUs = 3 }), func(c *contended) { c.cpus = 0.95 }},
		{ByDeadlines, 1, newContended(t, 500, rising, func(p *selection.Project, _ *Config) {
			for i := range p.Jobs {
				p.Jobs[i].FLOP, p.Jobs[i].DelaySeconds = 6*p.Jobs[i].FLOP, 3*hour
			}
		}), nil},
	} {
		if b.set != nil {
			b.set(b.c)
		}
		if b.c.play(3); b.c.peak["fold"] != b.most {
			t.Errorf("%s: up to %d ran", b.bound, b.c.peak["fold"])
		}
		b.c.want(fmt.Sprintf("[fold %d %s]", b.most, b.bound))
	}
}

func TestSeenCPUsAreKeptFromCPUTasks(t *testing.T) {
	c := newContended(t, 500, map[string][]float64{"fold": {1, 1.6, 1.2}, "sieve": {1}})
	c.cpus = 0.9
	c.play(0.01)
	c.wantBusy(map[string]int{largeCard: 1, "": 4})
	c.play(2)
	c.wantBusy(map[string]int{largeCard: 2, "": 2})
}

func TestAFailureInCompanyCostsNoTask(t *testing.T) {
	for name, outcome := range map[string]state.Outcome{"an error": state.Failed, "a temporary exit": state.Postponed} {
		c := newContended(t, 0, rising)
		c.trouble = func(_ *Task, among int) state.Outcome { return map[bool]state.Outcome{true: outcome}[among > 2] } // all three at once
		c.play(4)
		crowded := slices.ContainsFunc(c.tasks, func(t *Task) bool { return t.Crowded != nil && t.End == nil })
		if ended := c.ran(outcome)["cuda_2gb "+largeCard]; ended != 3 || c.lost() > 0 || crowded || len(c.projects[0].Troubles) > 0 {
			t.Errorf("%s: %d runs ended so, and %d tasks were lost; some still wait: %v", name, ended, c.lost(), crowded)
		}
		c.want("[fold 2 failure]")
	}
}

func TestABadTaskIsNotHeldAgainstTheNumber(t *testing.T) {
	c := newContended(t, 500, rising)
	c.play(2)
	bad := c.running[0]
	c.trouble = func(t *Task, _ int) state.Outcome { return map[*Task]state.Outcome{bad: state.Failed}[t] }
	c.play(0.01)
	c.want("[fold 3 failure]")
	if c.play(2); c.lost() != 1 || c.ran(state.Failed)["cuda_2gb "+largeCard] != 2 {
		t.Errorf("%d lost; failed %v", c.lost(), c.ran(state.Failed))
	}
	c.want("[fold 4]")
}

func TestTasksThatStallInCompanyGoOnAlone(t *testing.T) {
	c := newContended(t, 500, fold(1, 0))
	c.silent = true
	if c.play(6); c.lost() > 0 || c.count(selection.Valid) < 20 {
		t.Errorf("%d lost, %d valid", c.lost(), c.count(selection.Valid))
	}
	c.want("[fold 1 failure]")
}

// restart goes on from what has been stored.
func (c *contended) restart(host probe.Host) {
	stored := state.State{Host: c.Settings(), Projects: []state.Project{c.projects[0].Project}}
	for _, t := range c.tasks {
		stored.Tasks = append(stored.Tasks, *t.Task)
	}
	for _, f := range c.projects[0].files {
		stored.Files = append(stored.Files, f.File)
	}
	text, err := json.Marshal(stored)
	var loaded state.State
	if err != nil || json.Unmarshal(text, &loaded) != nil {
		c.t.Fatal(err)
	}
	conditions := c.conditions
	c.Engine = New(&loaded, host, c.cfg, c.now)
	c.SetConditions(conditions)
}

func TestWhatWasFoundLastsUntilTheDriverOrVersionChanges(t *testing.T) {
	c := newContended(t, 500, fold(1, 1.5, 1.2))
	withDriver := func(version string) probe.Host {
		host := c.Host().Keep(func(*probe.Device) bool { return true })
		host.Devices[0].DriverVersion.Value = version
		return host
	}
	c.SetHost(withDriver("550"), c.now)
	c.play(2)
	for _, driver := range []string{"550", ""} {
		c.restart(withDriver(driver))
		if c.wantBusy(map[string]int{largeCard: 2}); c.Tunings(largeCard)[0].Record.Driver != "550" {
			t.Errorf("with driver %q, it has started again", driver)
		}
	}
	c.throughput = fold(1, 1.5, 1.9, 1.2)
	c.restart(withDriver("560"))
	c.wantBusy(map[string]int{largeCard: 1})
	c.play(2)
	c.want("[fold 3]")

	c.throughput = fold(1, 0.8)
	for _, t := range slices.Clone(c.tasks) {
		c.Abort(t, c.now)
	}
	c.tamper = func(r *wire.Reply) {
		for i := range r.AppVersions {
			r.AppVersions[i].VersionNum++
		}
		for i := range r.Results {
			r.Results[i].VersionNum++
		}
	}
	if c.play(2); c.peak["fold"] != 2 {
		t.Errorf("up to %d of the new version ran", c.peak["fold"])
	}
	c.want("[fold 1]")
}

func TestTwoAppsTakeTurnsAtTheirOwnNumbers(t *testing.T) {
	c := newContended(t, 500, map[string][]float64{"fold": {1, 1.5, 1.8, 2, 1.7}, "knit": {1, 0.7, 0.5}})
	c.play(24)
	c.want("[fold 4 knit 1]")
	if used := (c.work["fold"]/2 + c.work["knit"]) / (24 * hour); used < 0.95 || c.work["knit"] < 4*hour || c.work["fold"] < 4*hour {
		t.Errorf("the card did %.0f%% of its best: %v", 100*used, c.work)
	}
}

func TestProjectsShareATunedCardByTheirShares(t *testing.T) {
	p := newPlacer(t, 4, appconfig.AppConfig{})
	p.SetCard(smallCard, state.Card{Paused: true}, p.now)
	p.SetCard(largeCard, state.Card{Auto: true}, p.now)
	p.projects[0].share = 300
	for i := range 1000 {
		p.give(job{project: i % 2, app: "fold", gpus: 1}, 10*minute, 30*day)
	}
	p.pass(2 * day)
	if first, second := p.projects[0].RecentWork, p.projects[1].RecentWork; first < 2.5*second || first > 3.5*second {
		t.Errorf("the first had %.1f times as much", first/second)
	}
}

func TestRequestsFillTheBufferAtTheMeasuredRate(t *testing.T) {
	c := newContended(t, 500, rising, func(_ *selection.Project, cfg *Config) {
		cfg.Prefs.WorkBufMinDays, cfg.Prefs.WorkBufAdditionalDays = 2.0/24, 6.0/24
	})
	c.play(6)
	for _, t := range slices.Clone(c.tasks) {
		c.Abort(t, c.now)
	}
	c.play(0.1)
	var seconds float64
	for _, t := range c.tasks {
		if t.End == nil {
			seconds += (1 - t.Fraction) * t.FLOP / trueFLOPS / 2
		}
	}
	if seconds < 7*hour || seconds > 9*hour {
		t.Errorf("%.1f h are queued", seconds/hour)
	}
}

func TestALimitForOneAppLeavesTheRestToOthers(t *testing.T) {
	c := newContended(t, 500, map[string][]float64{"fold": {1}, "knit": {1}})
	c.SetCard(largeCard, state.Card{Tasks: 3}, c.now)
	c.LimitApp(c.projects[0], "fold", largeCard, 1, c.now)
	if c.play(6); c.peak["fold"] != 1 || c.peak["knit"] < 2 {
		t.Errorf("peaks %v", c.peak)
	}
	c.wantBusy(map[string]int{largeCard: 3})

	moved := c.Host().Keep(func(*probe.Device) bool { return true })
	moved.Devices[0].ID = smallCard
	c.restart(moved)
	c.EditProject(c.projects[0], c.now, func(p *state.Project) { p.NoNewWork = true })
	for _, t := range c.tasks {
		if t.Version.App == "knit" {
			c.Abort(t, c.now)
		}
	}
	c.wantBusy(map[string]int{smallCard: 1})
	c.LimitApp(c.projects[0], "fold", smallCard, 0, c.now)
	c.wantBusy(map[string]int{smallCard: 3})
}

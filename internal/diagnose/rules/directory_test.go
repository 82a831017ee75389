package rules

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/change"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe"
)

const (
	tiny      = "http://127.0.0.1:8080/tiny/"
	replyFile = "sched_reply_127.0.0.1_8080_tiny.xml"
	appConfig = "projects/127.0.0.1_8080_tiny/app_config.xml"
	fiveGB    = "5368709120"
)

// client is a copy of a directory with a 6 GB and a 4 GB card, and an app that needs 5 GB.
type client struct {
	*testing.T
	dir     string
	history history.History
	// adjust changes the evidence in ways that a copy's files cannot.
	adjust func(*diagnose.Evidence)
}

func unlikeCards(t *testing.T) *client {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(sharedtest.Sample(t, "stock/unlike-cards"))); err != nil {
		t.Fatal(err)
	}
	c := &client{T: t, dir: dir, adjust: func(*diagnose.Evidence) {}}
	c.replace(boinc.StateFile, "<p_ncpus>2<", "<p_ncpus>1<") // which its one CPU task fills, whatever the cards do
	return c
}

func (c *client) write(name, content string) {
	if err := os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o644); err != nil {
		c.Fatal(err)
	}
}

func (c *client) replace(name, old, replacement string) {
	c.Helper()
	text := sharedtest.Read(c, c.dir, name)
	if !strings.Contains(text, old) {
		c.Fatalf("%s has no %s", name, old)
	}
	c.write(name, strings.ReplaceAll(text, old, replacement))
}

func (c *client) needs(bytes int64) { c.replace(replyFile, fiveGB, fmt.Sprint(bytes)) }

func (c *client) options(markup string) {
	c.write(appconfig.ClientConfigFile, "<cc_config>\n<options>\n"+markup+"\n</options>\n</cc_config>\n")
}

func (c *client) usesOneCard() { c.replace(boinc.StateFile, "<count>2</count>", "<count>1</count>") }

func (c *client) evidence() *diagnose.Evidence {
	e, err := diagnose.Gather(c.Context(), diagnose.Target{Dir: c.dir}, c.history, time.Unix(1_900_000_000, 0))
	if err != nil {
		c.Fatal(err)
	}
	c.adjust(e)
	return e
}

// expect compares the cards' states, and the findings that matter with their cards' numbers.
func (c *client) expect(want string) *diagnose.Diagnosis {
	c.Helper()
	d := diagnosed(c.T, c.evidence())
	var parts []string
	for _, card := range d.Cards {
		parts = append(parts, string(card.State))
	}
	for _, f := range d.Findings {
		if f.Severity != finding.Info {
			parts = append(parts, string(f.Code))
			if i := slices.IndexFunc(d.Cards, func(c *diagnose.Card) bool { return c.ID == f.Subject.Device && !c.Unseen }); i >= 0 {
				parts[len(parts)-1] += fmt.Sprint(":", d.Cards[i].Number())
			}
		}
	}
	if got := strings.Join(parts, " "); got != want {
		c.Errorf("got  %s\nwant %s", got, want)
	}
	return d
}

// fix applies the prescription, and checks that a second one is empty.
func (c *client) fix() (files int) {
	c.Helper()
	all := func(finding.Finding) bool { return true }
	changes, err := Prescribe(c.evidence(), all)
	if err == nil {
		_, err = change.Journal(c.TempDir()).Apply(changes, time.Now())
	}
	again, againErr := Prescribe(c.evidence(), all)
	if err := errors.Join(err, againErr); err != nil || again != nil {
		c.Fatalf("%v; a second fix would change %d files", err, len(again))
	}
	return len(changes)
}

func (c *client) excluded(device int) bool {
	return c.evidence().Dir.Config.Stock.Excludes(tiny, "tinygpu", "NVIDIA", device)
}

// ran adds runs to the history: "." succeeded, "x" failed.
func (c *client) ran(device int, outcomes string) {
	e := c.evidence()
	for _, outcome := range outcomes {
		c.history.Runs = append(c.history.Runs, history.Run{
			Project: tiny, Task: fmt.Sprint("t", len(c.history.Runs)), App: "tinygpu", Card: Diagnose(e).Cards[device].Key,
			Failed: outcome == 'x', Ended: float64(e.Now.Unix() - 1000 + int64(len(c.history.Runs))),
		})
	}
}

func TestAnAppTooLargeForOneCard(t *testing.T) {
	c := unlikeCards(t)
	c.ran(1, "xxxx")
	// The failures, the overstated report and a refusal are all symptoms.
	f := c.expect("working failing task-unfit-for-device:1").Findings[0]
	if !says(f, "needs 5120 MB", "has 4096 MB", "failed 4 of") {
		t.Errorf("%+v", f)
	}
	if c.fix(); c.excluded(0) || !c.excluded(1) {
		t.Error("the wrong card is excluded")
	}
	c.expect("working idle device-unused:1")
}

func TestTheHistoryRemembersWhatTheReplyNoLongerSays(t *testing.T) {
	c := unlikeCards(t)
	c.history.Needs = c.evidence().Exchanges[tiny].Needs(tiny)
	c.write(replyFile, "")
	c.expect("working failing task-unfit-for-device:1")
	c.history.Needs = nil
	c.expect("working working report-overstates-device:1")
}

func TestCardsComeFromTheLogIfNeedBe(t *testing.T) {
	c := unlikeCards(t)
	if err := os.Remove(filepath.Join(c.dir, stock.CoprocFile)); err != nil {
		t.Fatal(err)
	}
	c.expect("working failing task-unfit-for-device:1")
}

func TestTheLastCardIsNotExcluded(t *testing.T) {
	c := unlikeCards(t)
	c.needs(8 << 30)
	if c.expect("failing failing task-unfit-for-device:0 task-unfit-for-device:1"); c.fix() != 0 {
		t.Error("a file was changed")
	}
}

func TestAnUnusedCardIsEnabledSafely(t *testing.T) {
	c := unlikeCards(t)
	c.options("")
	c.usesOneCard()
	if c.expect("working idle device-unused:1"); c.fix() != 0 {
		t.Error("a card that can run nothing was enabled")
	}
	c.replace(boinc.StateFile, "<workunit>\n    <name>gpu1<", `<app><name>small</name></app><app_version><app_name>small</app_name><version_num>1</version_num>
<coproc><type>NVIDIA</type><count>1</count></coproc><gpu_ram>1e9</gpu_ram></app_version><workunit><name>gpu1<`)
	c.fix()
	if config := c.evidence().Dir.Config.Stock; !config.UseAllGPUs || len(config.Exclusions) != 1 || !c.excluded(1) {
		t.Errorf("%+v", config)
	}
	c.adjust = func(e *diagnose.Evidence) { e.Local, e.Running = true, true }
	c.expect("working idle restart-needed:1")
}

func TestARepairThatUncoversAnotherFault(t *testing.T) {
	c := unlikeCards(t)
	c.needs(3 << 29)
	c.write(appConfig+".txt", "<app_config><app><name>tinygpu</name><gpu_versions><gpu_usage>0,25</gpu_usage><cpu_usage>0.1</cpu_usage></gpu_versions></app></app_config>")
	c.expect("working working config-wrong-file-name config-bad-value")
	c.fix()
	if got := c.evidence().Dir.Projects[0].AppConfig.Stock.App("tinygpu").Usage; got != (appconfig.Usage{GPUs: 0.5, CPUs: 0.1}) {
		t.Errorf("usage %v; two tasks fit on the 4 GB card", got)
	}
	c.replace(appConfig, "0.5", "0.33")
	c.expect("working failing gpu-usage-overcommits-memory:1")
}

func TestADiscardedFileHidesWhatFollowsFromIt(t *testing.T) {
	c := unlikeCards(t)
	c.fix()
	c.replace(appconfig.ClientConfigFile, "<cc_config>", "\ufeff<cc_config>")
	c.expect("working failing config-byte-order-mark")
	if c.fix(); len(c.evidence().Dir.Config.Stock.Exclusions) != 1 {
		t.Error("the file was not simply repaired")
	}
}

func TestFailuresByCard(t *testing.T) {
	for _, tc := range [][3]string{
		{"....", "..xxx", "working failing app-fails-on-device:1"},
		{"....", "xx", "working working tasks-failing"},
		{"xxx", "xxx", "failing failing tasks-failing"},
		{"", "xxx", "failing failing tasks-failing"},
		{"......x...", "..........", "working working"},
	} {
		c := unlikeCards(t)
		c.needs(1 << 30)
		c.ran(0, tc[0])
		c.ran(1, tc[1])
		if c.expect(tc[2]); (c.fix() == 1) != strings.Contains(tc[2], "on-device") {
			t.Errorf("%v: wrongly fixed, or not", tc)
		}
	}
}

func TestAReportedFailureIsTracedThroughItsOutput(t *testing.T) {
	c := unlikeCards(t)
	c.write("sched_request_127.0.0.1_8080_tiny.xml", sharedtest.Read(t, sharedtest.Sample(t, "recordings/lifecycle/http/18-scheduler.request")))
	d := diagnosed(c.T, c.evidence())
	i := slices.IndexFunc(d.Runs, func(r history.Run) bool { return r.Failed })
	if i < 0 || d.Runs[i].Task != "gpu2_0" || d.Runs[i].App != "tinygpu" || d.Runs[i].Card != d.Cards[1].Key || d.Runs[i].ExitStatus != 2 {
		t.Errorf("%+v", d.Runs)
	}
}

func running(name string, device int, fraction, elapsed float64) guirpc.Task {
	return guirpc.Task{
		Name: name, Project: tiny, PlanClass: "cuda_5gb", Resources: fmt.Sprintf("1 CPU + 1 NVIDIA GPU (device %d)", device),
		Active: &guirpc.Active{Scheduled: 2, FractionDone: fraction, Elapsed: elapsed},
	}
}

func TestARunningClient(t *testing.T) {
	first := running("gpu1_0", 0, 0.5, 5)
	for want, live := range map[string]diagnose.Live{
		"working working":              {Active: []guirpc.Task{first, running("gpu2_0", 1, 0.9, 5000)}},
		"working idle device-idle:1":   {Active: []guirpc.Task{first}},
		"idle idle gpu-suspended":      {Status: guirpc.Status{GPUs: guirpc.UserActive}},
		"working failing task-stuck:1": {Active: []guirpc.Task{first, running("gpu2_0", 1, 0.4, 5000)}},
		// The figure that the client makes up for an app that reports none.
		"failing working task-stuck:0": {Active: []guirpc.Task{running("gpu1_0", 0, 1, 5000), running("gpu2_0", 1, 0.9, 5)}},
	} {
		c := unlikeCards(t)
		c.needs(1 << 30)
		c.history.Placements = []history.Placement{{Project: tiny, Task: "gpu2_0", FractionDone: 0.4, ProgressAt: 4}}
		c.adjust = func(e *diagnose.Evidence) {
			e.Local, e.Running, e.Live = true, true, &live
			for i := range e.Dir.Projects[0].Tasks {
				e.Dir.Projects[0].Tasks[i].Active = &stock.Active{}
			}
		}
		c.expect(want)
	}
}

func TestAgainstOurOwnProbe(t *testing.T) {
	for want, alter := range map[string]func(*diagnose.Evidence){
		"working working":                       func(*diagnose.Evidence) {},
		"working working device-gone:1":         func(e *diagnose.Evidence) { e.Probed.Devices = e.Probed.Devices[:1] },
		"idle idle client-not-running":          func(e *diagnose.Evidence) { e.Local = true },
		"working idle device-missed":            func(e *diagnose.Evidence) { e.Seen.Devices = e.Seen.Devices[:1] },
		"idle idle device-missed device-missed": func(e *diagnose.Evidence) { e.Seen.Devices = nil },
		"working idle device-unusable": func(e *diagnose.Evidence) {
			e.Seen.Devices, e.Probed.Devices[1].Unusable = e.Seen.Devices[:1], probe.NoDriver
		},
		"working working device-doubled:1": func(e *diagnose.Evidence) {
			e.Probed.Devices, e.Seen.Devices[1].PCIAddress = e.Probed.Devices[:1], probe.Fact[string]{}
		},
	} {
		c := unlikeCards(t)
		c.needs(1 << 30)
		c.adjust = func(e *diagnose.Evidence) {
			e.Probed = &probe.Host{Devices: slices.Clone(e.Seen.Devices)}
			alter(e)
		}
		c.expect(want)
	}
}

func TestWhatTheConfigurationRulesOut(t *testing.T) {
	for options, want := range map[string]string{
		"<no_gpus>1</no_gpus>":                               "idle idle device-unused",
		"<ignore_nvidia_dev>1</ignore_nvidia_dev>":           "working idle device-unused:1",
		"<exclude_gpu><url>" + tiny + "</url></exclude_gpu>": "idle idle tasks-without-device device-unused:0 device-unused:1",
	} {
		c := unlikeCards(t)
		c.options(options)
		if c.expect(want); c.fix() != 0 {
			t.Errorf("%s was overruled", options)
		}
	}
}

func TestAClientWithPartsMissing(t *testing.T) {
	for want, alter := range map[string]func(*diagnose.Evidence){
		"idle idle no-projects":             func(e *diagnose.Evidence) { e.Dir.Projects = nil },
		"idle idle client-not-running":      func(e *diagnose.Evidence) { e.Dir.Projects, e.Local = nil, true },
		"working working source-unreadable": func(e *diagnose.Evidence) { e.Gaps = []error{os.ErrPermission} },
	} {
		c := unlikeCards(t)
		c.needs(1 << 30)
		c.adjust = alter
		c.expect(want)
	}
}

func TestIncludeNarrowsAWiderExclusion(t *testing.T) {
	c := unlikeCards(t)
	c.options("<exclude_gpu><url>" + tiny + "</url></exclude_gpu>")
	e := c.evidence()
	d := Diagnose(e)
	card, err := d.FindCard("1660")
	if err != nil {
		t.Fatal(err)
	}
	content, err := e.File(appconfig.KindClientConfig, "").Edited(func(ed *appconfig.Editor) { d.Include(ed, card, e.Dir.Projects[0], "tinygpu") })
	c.write(appconfig.ClientConfigFile, string(content))
	if err != nil || c.excluded(0) || !c.excluded(1) || !c.evidence().Dir.Config.Stock.Excludes(tiny, "tiny", "NVIDIA", 0) {
		t.Errorf("%v\n%s", err, content)
	}
}

func TestAReplyIsNotPairedWithAnotherRequest(t *testing.T) {
	c := unlikeCards(t)
	if !c.evidence().Exchanges[tiny].Paired {
		t.Error("a true pair was refused")
	}
	for _, reply := range []string{"", "<html>503</html>", "<scheduler_reply><app>", sharedtest.Read(t, sharedtest.Sample(t, "recordings/lifecycle/http/18-scheduler.reply"))} {
		if c.write(replyFile, reply); c.evidence().Exchanges[tiny].Paired {
			t.Errorf("paired with %.40q", reply)
		}
	}
}

// TestRecordedDirectories: a host that the stock client ran without complaint has no error but for missing cards.
func TestRecordedDirectories(t *testing.T) {
	sharedtest.Each(t, "recordings/client/named/*", func(t *testing.T, path string) {
		c := client{T: t, dir: filepath.Join(path, "data"), adjust: func(*diagnose.Evidence) {}}
		e := c.evidence()
		d := Diagnose(e)
		for _, f := range d.Findings {
			if f.Severity == finding.Error && f.Code != "tasks-without-device" || f.Code == Unread {
				t.Errorf("%+v", f)
			}
		}
		if len(d.Cards) != len(e.Seen.Devices) {
			t.Errorf("%d cards are shown of %d", len(d.Cards), len(e.Seen.Devices))
		}
	})
}

func TestAFileWithoutSettingsIsNoObstacleToAFix(t *testing.T) {
	for _, content := range []string{"\r\n", "<?xml version=\"1.0\"?>\n<!-- <cc_config></cc_config> -->\n"} {
		c := unlikeCards(t)
		c.write(appconfig.ClientConfigFile, content)
		if c.fix(); !c.excluded(1) || !strings.HasPrefix(sharedtest.Read(t, c.dir, appconfig.ClientConfigFile), content) {
			t.Errorf("%q: %s", content, sharedtest.Read(t, c.dir, appconfig.ClientConfigFile))
		}
	}
}

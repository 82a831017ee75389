package cli

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/testkit/browsertest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/web"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const smallCard, largeCard = "0000:01:00.0", "0000:02:00.0"

// liveRun is `run` on two unlike cards, with tasks that outlast the test.
type liveRun struct {
	*testing.T
	browser *browsertest.Browser // may be nil
	dir     string
	project *testproject.Project
	page    servedPage
}

func cardOnPage(id string) string { return fmt.Sprintf(`.device[data-key=%q]`, id) }

func (r *liveRun) start(source *selection.Project, key wire.Secret, before ...[]string) {
	r.dir = r.TempDir()
	r.project = testproject.StartFor(r, source, testproject.Options{Job: func(task selection.Task) demoapp.Job { return demoapp.Job{Name: task.Name, Seconds: 900} }})
	putFile(r, filepath.Join(r.dir, "global_prefs_override.xml"), alwaysCompute)
	r.do("attach", r.project.URL, "--key", string(key))
	for _, args := range before {
		r.do(args...)
	}
	r.restart()
}

func (r *liveRun) restart() {
	if r.page = servePage(r, "fetchagent", "run", "--host", "gtx1660s-gtx1650", "--normal-priority", "--data-dir", r.dir); r.browser != nil {
		r.browser.Open(r.page.url)
	}
}

func (r *liveRun) do(args ...string) string {
	r.Helper()
	out, _ := alongside(r, r.dir, args...)
	return out
}

// sees waits until a device is in a state, with some texts among its causes and fixes, and checks that all the views agree.
func (r *liveRun) sees(id string, state activity.State, texts ...string) *web.Overview {
	r.Helper()
	told := func(s activity.Standing) bool {
		all := strings.Join(slices.Concat(s.Whys(), s.Fixes()), " ")
		return s.State == state && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(all, text) })
	}
	var shown activity.Standing
	v := r.page.await(func(v *web.Overview) bool {
		shown = v.Devices[slices.IndexFunc(v.Devices, func(d web.DeviceOverview) bool { return d.ID == id })].Standing
		return told(shown)
	})
	var status struct {
		GPUs []struct {
			ID string `json:"pci_address"`
			activity.Standing
		}
		CPU activity.Standing
	}
	if err := json.Unmarshal([]byte(r.do("status", "--json")), &status); err != nil {
		r.Fatal(err)
	}
	stated := status.CPU
	for _, card := range status.GPUs {
		if card.ID == id {
			stated = card.Standing
		}
	}
	text := strings.Join(strings.Fields(r.do("status")), " ")
	if !told(stated) || slices.ContainsFunc(texts, func(want string) bool { return !strings.Contains(text, want) }) {
		r.Fatalf("the page has %+v, and status %+v:\n%s", shown, stated, text)
	}
	series := []string{fmt.Sprintf(`fetchagent_device_state{device=%q,state=%q} 1`, id, state)}
	if len(texts) > 0 {
		series = append(series, fmt.Sprintf(`fetchagent_device_idle_cause{cause=%q,device=%q} 1`, shown.Causes[0].Code, id))
	}
	if r.page.shows("metrics", string(testproject.AnyKey), series...); r.browser != nil {
		r.browser.Says(cardOnPage(id), append(output.List(texts, func(s string) string { return s[1:] }), string(state[1:]))...) // less the capitals
		r.browser.Show(strings.NewReplacer("/", "-", " ", "-").Replace(r.Name()+"-"+string(state)), 1200, "light")
	}
	return v
}

func (r *liveRun) warns(v *web.Overview, code finding.Code, text string) {
	r.Helper()
	if !slices.ContainsFunc(v.Findings, func(f finding.Finding) bool {
		return f.Code == code && f.Severity != finding.Info && strings.Contains(f.Message, text) && f.Fix != ""
	}) {
		r.Errorf("no %s with %q: %+v", code, text, v.Findings)
	}
	if r.browser != nil {
		r.browser.Says("#findings", string(code), text, "Fix")
	}
}

var idleStories = map[string]func(*liveRun){
	"a card too small": func(r *liveRun) {
		source := testproject.Demo()
		source.Versions = slices.DeleteFunc(source.Versions, func(v selection.Version) bool { return v.App == "fold" && v.PlanClass != "cuda_5gb" })
		r.start(source, testproject.AnyKey)
		r.sees(largeCard, activity.Working)
		for range 3 {
			r.warns(r.sees(smallCard, activity.Idle, "5000 MB", "Attach a project"), "device-without-work", "5000 MB")
			r.do("fetch", "--force")
		}
		_ = r.page.cmd.Process.Kill()
		_ = r.page.cmd.Wait()
		r.restart()
		r.sees(smallCard, activity.Idle, "5000 MB")
		r.project.Close()
		_ = exec.Command("fetchagent", "fetch", "--force", "--data-dir", r.dir).Run() // which fails
		r.sees(smallCard, activity.Idle, "5000 MB", "no usable reply")
	},
	"a server that stops": func(r *liveRun) {
		r.start(testproject.Demo(), testproject.AnyKey, []string{"work", "stop"})
		r.sees(largeCard, activity.Idle, "you have stopped new work", "fetchagent work allow")
		r.project.Close()
		r.do("work", "allow")
		r.warns(r.sees(largeCard, activity.Idle, "no usable reply", "fetchagent fetch --force"), "project-unreachable", "cannot be reached")
	},
	"settings": func(r *liveRun) {
		r.start(testproject.Demo(), testproject.AnyKey, []string{"work", "stop", "--resource", "cpu"})
		r.sees(activity.CPU, activity.Idle, "you have stopped new CPU work", "--resource cpu")
		r.sees(smallCard, activity.Working)
		r.do("pause", "--project", r.project.URL)
		r.sees(smallCard, activity.Paused, "you have paused this project", "fetchagent resume --project "+r.project.URL)
		r.do("resume", "--project", r.project.URL)
		r.do("config", "set", "no_gpus", "1")
		r.sees(smallCard, activity.Unused, "no_gpus", "fetchagent config unset no_gpus")
		if v := r.sees(largeCard, activity.Unused, "no_gpus"); slices.ContainsFunc(v.Findings, func(f finding.Finding) bool { return strings.Contains(f.Fix, "fetchagent probe") }) {
			r.Errorf("a card is called missing: %+v", v.Findings)
		}
		r.do("config", "unset", "no_gpus")
		r.sees(smallCard, activity.Working)
		r.do("config", "exclude", smallCard, "--project", r.project.URL)
		r.sees(smallCard, activity.Idle, "excludes", "fetchagent config include "+smallCard)
		r.do("config", "include", smallCard)
		r.sees(smallCard, activity.Working)
	},
	"a wrong key": func(r *liveRun) {
		source := testproject.Demo()
		source.User.Key = testproject.AnyKey
		r.start(source, wire.Secret(strings.Repeat("9", 32)))
		for _, id := range []string{smallCard, largeCard, activity.CPU} {
			r.warns(r.sees(id, activity.Idle, "account key", "fetchagent attach"), "refused", "account key")
		}
		r.do("attach", r.project.URL, "--key", string(testproject.AnyKey))
		r.sees(smallCard, activity.Working)
	},
	"a kill": func(r *liveRun) {
		r.start(testproject.Demo(), testproject.AnyKey)
		// The busy time is that of this process, and the timeline that of the record.
		worked := r.page.await(func(v *web.Overview) bool { return v.Devices[0].Totals.Busy > 8 }).Devices[0].Totals.Busy
		_ = r.page.cmd.Process.Kill()
		_ = r.page.cmd.Wait()
		r.do("pause")
		r.restart()
		v, drawn := r.sees(largeCard, activity.Paused, "everything"), 0.0
		for _, use := range v.Devices[0].Use {
			if use != nil {
				drawn += *use * float64(v.Window.Step)
			}
		}
		if drawn < worked/2 {
			r.Errorf("%.1f s of work are drawn as %.1f s", worked, drawn)
		}
	},
}

func TestIdleDevicesInEveryView(t *testing.T) {
	t.Parallel()
	for name, story := range idleStories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(&liveRun{T: t})
		})
	}
}

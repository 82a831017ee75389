//go:build linux || windows

package agent

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/testproject"
)

func TestANoticeIsAWarning(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(99, 0), lasting(600))
	r.rewrite(func(reply string) string {
		return strings.Replace(reply, "<project_name>", `<message priority="notice">Accept the terms</message><message priority="low">Hello</message><project_name>`, 1)
	})
	r.start()
	r.eventually("it is logged", func() bool { return regexp.MustCompile(`level=WARN.*Accept the terms`).MatchString(r.shown.String()) })
	warns := func(f finding.Finding) bool {
		return f.Severity == finding.Warning && strings.Contains(f.Message, "Accept the terms")
	}
	if f := r.status().Findings; !slices.ContainsFunc(f, warns) || !strings.Contains(r.shown.String(), "project-notice") || regexp.MustCompile(`attention: Hello`).MatchString(r.shown.String()) {
		t.Errorf("got %+v", f)
	}
}

func TestACorrectedKeyEndsTheWait(t *testing.T) {
	t.Parallel()
	source := jobs(2, 0)
	source.User.Key = "the0right0key"
	r := newRig(t, source, lasting(0))
	r.do(forceOrder)
	waits := func() bool { s := r.status(); return s.Projects[0].NextRequest > s.Now+600 }
	if f := r.found("refused"); !waits() || !strings.Contains(f.Fix, "fetchagent attach") {
		t.Fatalf("got %+v", f)
	}
	if r.must(api.Attach{URL: r.url, Key: accountKey}); !waits() {
		t.Error("the same key has ended the project's wait")
	}
	r.must(api.Attach{URL: r.url, Key: "the0right0key"})
	if waits() || r.found("refused").Code != "" || len(r.fetch(api.Fetch{}).Exchanges[0].Tasks) == 0 {
		t.Errorf("got %+v", r.status())
	}
}

func TestALiftedLimitEndsTheBackoff(t *testing.T) {
	t.Parallel()
	for name, lift := range map[string]func(*rig){
		"reload":     func(r *rig) { _ = r.agent.Reload(r.Report, 0) },
		"work allow": func(r *rig) { r.must(api.Work{Allowed: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jobs(0, 20), lasting(600))
			const prefs = "<global_preferences><run_on_batteries/><run_gpu_if_user_active/><disk_max_used_gb>%g</disk_max_used_gb></global_preferences>"
			r.write("global_prefs_override.xml", fmt.Sprintf(prefs, 1e-6))
			r.fetch(api.Fetch{})
			if s := r.status(); len(s.Tasks) > 0 || !slices.ContainsFunc(s.Plan.Asks, func(a fetch.Ask) bool { return a.Reason.Until > s.Now+60 }) {
				t.Fatalf("no backoff shows: %+v", s.Plan.Asks)
			}
			if name == "reload" {
				r.start()
			}
			r.write("global_prefs_override.xml", fmt.Sprintf(prefs, 100.0))
			if lift(r); name != "reload" {
				if f := r.found("refused"); f.Code != "" {
					t.Errorf("there is still %+v", f)
				}
				r.start()
			}
			r.eventually("tasks come", func() bool { return len(r.status().Tasks) > 0 })
		})
	}
}

func TestAProjectThatBeginsAnewIsTakenUpAgain(t *testing.T) {
	t.Parallel()
	for name, order := range map[string]func(*rig) any{
		"attach": func(r *rig) any { return api.Attach{URL: r.url, Key: accountKey} },
		"reset":  func(r *rig) any { return api.Reset{Project: r.url} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, n := onInternet(t)
			r.runUntilIdle()
			source := jobs(3, 0)
			for i := range source.Versions {
				source.Versions[i].VersionNum++
			}
			restarted, err := testproject.New(source, lasting(0))
			if err != nil {
				t.Fatal(err)
			}
			n.project = restarted
			r.must(order(r))
			if r.runUntilIdle(); restarted.Count(selection.Valid) != 3 {
				t.Errorf("%d are valid", restarted.Count(selection.Valid))
			}
		})
	}
}

func TestResetGivesTasksBackAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(1, 0), lasting(600))
	r.write(r.projectFile("app_config.xml"), "<app_config><report_results_immediately>1</report_results_immediately></app_config>")
	r.start()
	r.eventually("a task runs", func() bool { return r.states()["running"] == 1 })
	r.must(api.Work{})
	host := r.status().Projects[0].HostID
	if held := r.must(api.Reset{Project: r.url, Careful: true}).value.(api.WasReset).AtStake; held == nil {
		t.Fatal("it did not hold back")
	}
	r.must(api.Reset{Project: r.url})
	r.eventually("only the volunteer's file is left", func() bool {
		left, _ := filepath.Glob(filepath.Join(r.Dir, r.projectFile("*")))
		return len(r.status().Tasks) == 0 && len(left) == 1 && filepath.Base(left[0]) == "app_config.xml"
	})
	if p := r.status().Projects[0]; p.HostID != host || !p.NoNewWork {
		t.Errorf("got %+v", p)
	}
}

//go:build linux || windows

package agent

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/sys/session"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/limits"
	"github.com/fetchagent/fetchagent/internal/sys/input"
	"github.com/fetchagent/fetchagent/internal/testproject"
)

func (r *rig) setOptions(options string) {
	r.write("cc_config.xml", "<cc_config><options>"+options+"</options></cc_config>")
}

func (r *rig) setPreferences(prefs string) {
	r.write("global_prefs_override.xml", "<global_preferences>"+prefs+"</global_preferences>")
}

func (r *rig) reload() {
	r.t.Helper()
	if err := r.agent.Reload(r.Report, r.Stall); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) tells(code finding.Code, text string) bool {
	return slices.ContainsFunc(r.status().Findings, func(f finding.Finding) bool { return f.Code == code && strings.Contains(f.Message, text) })
}

func TestAGameAUserAndLoadHoldWorkBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(1, 8), lasting(600))
	var playing, typing, busy atomic.Bool
	r.Sensors = Sensors{
		Period:   10 * time.Millisecond,
		Displays: func() map[string]bool { return map[string]bool{smallCard: true, largeCard: false} },
		Input: func(context.Context, time.Time, []string) input.Reading {
			return input.Reading{Known: typing.Load(), Doubt: "it is shy"}
		},
		Load:     func() (float64, error) { return map[bool]float64{true: 0.3}[busy.Load()], nil },
		Programs: func(names []string) ([]string, error) { return map[bool][]string{true: names}[playing.Load()], nil },
	}
	holds := func(why api.Rest, cards ...string) {
		t.Helper()
		r.eventually(fmt.Sprint(why, cards), func() bool { return r.status().Rest == why && slices.Equal(r.runningOn(), cards) })
	}
	playing.Store(true)
	r.setOptions("<exclusive_app>game</exclusive_app>")
	r.start()
	if s := r.status(); s.Limits.Computing != (api.Hold{Reason: api.RestExclusive, Setting: "exclusive_app", Program: "game"}) || !s.Offline || len(r.project.Tasks()) > 0 {
		t.Errorf("at the start: %+v", s.Limits)
	}
	if c, err := r.agent.Pause(t.Context(), api.Pause{}); err != nil || !strings.Contains(c.Held, "exclusive_app") {
		t.Errorf("a resumption is told %q, %v", c.Held, err)
	}
	r.setOptions("<exclusive_gpu_app>game</exclusive_gpu_app>")
	r.reload()
	holds("", largeCard)
	playing.Store(false)
	holds("", smallCard, largeCard)
	busy.Store(true)
	holds(api.RestLoad)
	busy.Store(false)
	typing.Store(true)
	holds("", largeCard)
	s := r.status()
	if i := slices.IndexFunc(s.Devices, func(d api.Device) bool { return d.ID == smallCard }); s.Devices[i].Hold.Until <= s.Now || s.Limits.GPUs.Reason != "" {
		t.Errorf("%+v", s.Devices)
	}
	if log := r.shown.String(); !r.tells("use-not-sensed", "it is shy") || !strings.Contains(log, "computing stops while other programs keep the CPUs busy (suspend_cpu_usage)") {
		t.Error("it was not told")
	}
}

func TestTheSessionIsHeardAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(1, 8), lasting(600))
	var state atomic.Value
	changed := make(chan struct{})
	state.Store(session.State{})
	r.Sensors = Sensors{Period: time.Hour, Session: &session.Watcher{Read: func() session.State { return state.Load().(session.State) }, Changed: changed}}
	r.start()
	for _, step := range []struct {
		session.State
		running, suspended int
	}{{session.State{}, 3, 0}, {session.State{Sleeping: true}, 0, 1}, {session.State{Remote: true}, 1, 0}, {session.State{}, 3, 0}} {
		state.Store(step.State)
		changed <- struct{}{}
		r.eventually(fmt.Sprintf("%+v", step), func() bool {
			s := r.states()
			return s["running"] == step.running && s["suspended"] == step.suspended
		})
	}
}

func TestSensorsAreReadOnlyWhenNeededAndDue(t *testing.T) {
	var loads, scans int
	s := senses{Sensors: Sensors{
		Load:     func() (float64, error) { loads++; return map[int]float64{1: 1, 2: 0.5}[loads], nil },
		Programs: func([]string) ([]string, error) { scans++; return nil, nil },
	}}
	s.take(t.Context(), limits.Needs{}, nil, 0)
	var seen []float64
	for range 13 {
		s.round++
		s.take(t.Context(), limits.Needs{Load: true}, nil, 0)
		s.take(t.Context(), limits.Needs{Load: true}, nil, 0) // as after a rereading
		seen = append(seen, s.Readings.Load)
	}
	if want := []float64{0, 0, 0, 0, .5, .5, .5, .5, .5, .5, .5, .5, 0}; scans > 0 || loads != 4 || !slices.Equal(seen, want) {
		t.Errorf("%d scans, %d loads: %v", scans, loads, seen)
	}
}

func TestEveryRequestTakesTheProxy(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(1, 0), lasting(0))
	var proxied, scheduled atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		proxied.Add(1)
		r.project.ServeHTTP(w, req)
	}))
	defer proxy.Close()
	r.intercept(func(w http.ResponseWriter, req *http.Request, project http.Handler) {
		scheduled.Add(1)
		project.ServeHTTP(w, req)
	})
	at, _ := url.Parse(proxy.URL)
	use := func(port, more string) {
		r.setOptions("<proxy_info><http_server_name>127.0.0.1</http_server_name><http_server_port>" + port + "</http_server_port>" + more + "</proxy_info>")
	}
	use(at.Port(), "")
	if r.must(api.Attach{URL: r.url, Key: accountKey}); proxied.Load() == 0 {
		t.Error("attach went directly")
	}
	const least = 6 // the master page, a request, a program, an input, an output and a report
	if r.runUntilIdle(); r.project.Count(selection.Valid) != 1 || proxied.Load() < least || scheduled.Load() > 0 {
		t.Errorf("%d requests by the proxy, and %d directly", proxied.Load(), scheduled.Load())
	}
	before := proxied.Load()
	use(at.Port(), "<no_proxy>example.org, 127.0.0.1</no_proxy>")
	if r.must(api.Attach{URL: r.url, Key: accountKey}); proxied.Load() != before {
		t.Error("no_proxy was not obeyed")
	}
	use("99999", "")
	if out := r.do(api.Attach{URL: r.url, Key: accountKey}); !strings.Contains(out.Error, "65535") || !r.tells("config-unread", "proxy_info") {
		t.Errorf("with a proxy that cannot be: %s", out)
	}
}

func TestVolumeOutlastsARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(1, 0), lasting(0))
	r.setPreferences("<daily_xfer_limit_mb>0.001</daily_xfer_limit_mb><daily_xfer_period_days>2</daily_xfer_period_days><max_bytes_sec_down>1e6</max_bytes_sec_down>")
	stop := r.start()
	r.eventually("the allowance is spent", func() bool { return r.status().Offline })
	stop()
	r.start()
	if s := r.status(); s.Limits.Network.Reason != api.RestVolume || s.Limits.Network.Until < s.Now+22*3600 || r.project.Count(selection.Valid) > 0 {
		t.Errorf("%+v", s.Limits)
	}
	r.setPreferences("")
	r.setOptions("<report_results_immediately/>")
	r.reload()
	r.eventually("the task is done", func() bool { return r.project.Count(selection.Valid) == 1 })
}

func TestCopiedPreferencesHoldUntilTheSiteHasNewer(t *testing.T) {
	t.Parallel()
	r := newRig(t, jobs(0, 0), testproject.Options{})
	r.write("global_prefs.xml", "<global_preferences><mod_time>20</mod_time><cpu_usage_limit>50</cpu_usage_limit><hangup_if_dialed/></global_preferences>")
	for _, c := range []struct{ changed, duty float64 }{{10, 0.5}, {30, 0.7}} {
		r.rewrite(func(reply string) string {
			return strings.Replace(reply, "</scheduler_reply>", fmt.Sprintf(
				"<global_preferences>\n<mod_time>%v</mod_time>\n<cpu_usage_limit>70</cpu_usage_limit>\n</global_preferences>\n</scheduler_reply>", c.changed), 1)
		})
		r.fetch(api.Fetch{Force: true})
		if got := r.status().Limits.Duty.Value; got != c.duty || r.tells("setting-not-obeyed", "hangup_if_dialed") != (c.duty == 0.5) {
			t.Errorf("with the site's of %v: %v, %v", c.changed, got, r.status().Findings)
		}
	}
}

func TestExitOptions(t *testing.T) {
	t.Parallel()
	for option, want := range map[string]map[string]int{
		"<exit_when_idle/>":                         {},
		"<exit_after_finish/>":                      {"uploading": 1, "ready": 1},
		"<exit_before_start/>":                      nil,
		"<exit_after_finish/><abort_jobs_on_exit/>": {"uploading": 1},
	} {
		r := newRig(t, jobs(2, 0), lasting(1))
		r.setOptions("<ncpus>1</ncpus>" + option)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		a, err := Open(ctx, r.Options)
		if err == nil {
			err = a.Run(ctx)
			a.Close()
		}
		ran := len(r.must(api.History{}).value.(api.Past).Runs)
		if got := r.states(); err != nil || ctx.Err() != nil || want == nil && ran > 0 || want != nil && fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s: %v after %d runs: %v, %v", option, got, ran, err, ctx.Err())
		}
		cancel()
	}
}

func TestThrottleCycles(t *testing.T) {
	for percent := 1.0; percent < 100; percent++ {
		still, run := cycle(percent / 100)
		slept := (still + time.Second).Truncate(time.Second) // as the API's worker does
		if got := 100 * (1 - slept.Seconds()/(still+run).Seconds()); got < percent-0.01 || got > percent+0.01 || min(still, run) < time.Second {
			t.Errorf("at %v%%, %v still and %v running give %v%%", percent, still, run, got)
		}
	}
}

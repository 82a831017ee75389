package web

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

var dataPaths = []string{"/", "/status.json", "/metrics"}

func ask(h http.Handler, method, host, path string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, nil)
	r.Host = host
	h.ServeHTTP(w, r)
	return w
}

func get(t *testing.T, source Source, path string) string {
	t.Helper()
	w := ask(handler(source, 0), http.MethodGet, "localhost", path)
	if w.Code != http.StatusOK {
		t.Fatalf("%s: status %d: %s", path, w.Code, w.Body)
	}
	return w.Body.String()
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

const injection = `"'><script>window.injected=1</script><img src=x onerror="window.injected=1">`

// hostile has a server that puts markup, control codes, long words and the account key wherever it can.
func hostile(tb testing.TB) *machine {
	m, text := demoMachine(tb), injection+"\x1b[2J\u202e\xff`"+accountKey+"`"+strings.Repeat("W", 5000)
	m.tamper = func(r *wire.Reply) {
		r.ProjectName, r.Messages = text, append(r.Messages, wire.Message{Raw: text})
	}
	m.pass(60)
	for _, t := range m.Running() {
		t.Name, t.Version.App = text, text
	}
	return m
}

func TestADay(t *testing.T) {
	m := aDay(t)
	var v Overview
	if err := json.Unmarshal([]byte(get(t, m.overview, "/status.json")), &v); err != nil {
		t.Fatal(err)
	}
	if len(v.Devices) != 4 || v.Window.Step*activity.Columns != activity.Day || v.Findings[0].Severity != finding.Error {
		t.Fatalf("%+v", v)
	}
	paused, _ := v.Window.Column(m.Began + 7*hour)
	for _, d := range v.Devices {
		failures := slices.Max(d.Failures) > 0
		if *d.Use[paused] != 0 || *d.Use[paused-20] != 1 || failures != (d.ID == smallCard) || (d.State == activity.Working) == failures {
			t.Errorf("%s is %s, with %v in the pause and %v before, and failures %v", d.ID, d.State, *d.Use[paused], *d.Use[paused-20], d.Failures)
		}
		if want := 21.5 / 24; !failures && (math.Abs(*d.MeanUse-want) > 0.01 || d.Tasks == 0 || d.Seconds == 0) {
			t.Errorf("%s: a use of %v, want %.3f; %d queued", d.ID, *d.MeanUse, want, d.Tasks)
		}
	}
	if last := v.Projects[0].Last; len(last.Asked) == 0 || last.Asked[0].Reason == "" {
		t.Errorf("the last exchange: %+v", last)
	}
	contains(t, get(t, m.overview, "/"), "<h1>Tasks are failing on 1 device", "Failing</span>", "The last day", "GTX 1660 SUPER", "6 GB", "kept failing here", "version-barred", "<code>fetchagent history</code>")
}

func TestEmptyStates(t *testing.T) {
	m := demoMachine(t)
	contains(t, get(t, m.overview, "/"), "Nothing is computing", "No request is on record yet", "No fault was found", "no record")
	m.SetPaused(true)
	contains(t, get(t, m.overview, "/"), "Paused</span>", "<code>fetchagent resume</code>")
	contains(t, get(t, m.overview, "/status.json"), `"running": []`, `"notes": []`, `"findings": []`)
	m.SetPaused(false)
	m.pass(hour)
	contains(t, get(t, m.overview, "/"), "Every device is at work", "Nothing needs your attention")
	contains(t, get(t, m.overview, "/status.json"), `"why": []`, `"causes": []`)
}

func TestServerTextStaysTextAndTheKeyHidden(t *testing.T) {
	m := hostile(t)
	for _, path := range dataPaths {
		if body := get(t, m.overview, path); strings.Contains(body, accountKey) || strings.ContainsAny(body, "\x1b\u202e") || strings.Contains(body, `\u001b`) {
			t.Errorf("%s shows the key or a control code", path)
		}
	}
	page := get(t, m.overview, "/")
	if strings.Count(page, "<script") != 1 || strings.Contains(page, "<img src=x") || strings.Contains(page, strings.Repeat("W", 2001)) {
		t.Errorf("the page has the server's markup, or all of its text:\n%s", page)
	}
	contains(t, page, "&lt;script&gt;window.injected", "[redacted]")
	if p := m.Projects()[0]; !strings.Contains(p.Name, accountKey) || !strings.Contains(strings.Join(m.Last[p.URL].Messages, ""), accountKey) {
		t.Error("the key was not planted, or the overview has changed its source")
	}
}

func TestOnlyReadsUnderALoopbackName(t *testing.T) {
	h := handler(demoMachine(t).overview, 0)
	for _, path := range append([]string{"/page.css", "/page.js", "/icon.svg"}, dataPaths...) {
		for _, c := range []struct {
			method, host string
			want         int
		}{
			{"GET", "127.0.0.1:80", 200}, {"GET", "[::1]:80", 200}, {"HEAD", "LocalHost", 200},
			{"GET", "example.org", 403}, {"GET", "localhost.example.org:80", 403}, {"GET", "127.0.0.1.example.org", 403}, {"GET", "", 403},
			{"POST", "localhost", 405}, {"PUT", "localhost", 405}, {"DELETE", "localhost", 405}, {"OPTIONS", "localhost", 405},
		} {
			w := ask(h, c.method, c.host, path)
			if csp := w.Header().Get("Content-Security-Policy"); w.Code != c.want || !strings.HasPrefix(csp, "default-src 'none'") || strings.Contains(csp, "unsafe") {
				t.Errorf("%s %s%s: status %d, want %d; policy %q", c.method, c.host, path, w.Code, c.want, csp)
			}
		}
	}
	if w := ask(h, "GET", "localhost", "/page.html"); w.Code != http.StatusNotFound {
		t.Errorf("the template is served: %d", w.Code)
	}
}

func TestMetrics(t *testing.T) {
	for _, m := range []*machine{demoMachine(t), aDay(t), hostile(t)} {
		text := get(t, m.overview, "/metrics")
		if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
			t.Error(problems, err)
		}
		if strings.Contains(text, "script") || strings.Contains(text, "fold") {
			t.Errorf("a server has chosen a label:\n%s", text)
		}
	}
	contains(t, get(t, aDay(t).overview, "/metrics"),
		"# TYPE fetchagent_device_idle_seconds_total counter",
		`fetchagent_device_running_tasks{device="cpu"} 4`,
		`fetchagent_device_queued_tasks{device="0000:01:00.0"} 0`,
		`fetchagent_requests_total{outcome="failed",project="http://project1.invalid/"} 0`,
		`fetchagent_tasks_ended_total{outcome="failed",project="http://project1.invalid/"} 3`,
		`fetchagent_findings_by_code{code="version-barred"} 1`)
}

func TestReadersShareAnOverview(t *testing.T) {
	m, taken := demoMachine(t), 0
	h := handler(func(ctx context.Context) (*Overview, error) {
		taken++
		return m.overview(ctx)
	}, time.Hour)
	if ask(h, "GET", "localhost", "/page.css"); taken != 0 {
		t.Error("an overview was taken for nobody")
	}
	var readers sync.WaitGroup
	for _, path := range slices.Repeat(dataPaths, 3) {
		readers.Go(func() { ask(h, "GET", "localhost", path) })
	}
	if readers.Wait(); taken != 1 {
		t.Errorf("%d overviews were taken", taken)
	}
}

func TestASourceThatFails(t *testing.T) {
	h := handler(func(context.Context) (*Overview, error) { return nil, errors.New("the disk has gone") }, 0)
	for _, path := range dataPaths {
		if w := ask(h, "GET", "localhost", path); w.Code != http.StatusServiceUnavailable || !strings.Contains(w.Body.String(), "the disk has gone") {
			t.Errorf("%s: %d %s", path, w.Code, w.Body)
		}
	}
}

func TestIdleDeviceIsToldWhatPlacementFound(t *testing.T) {
	limited := appconfig.AppConfig{ProjectMaxConcurrent: 1}
	tight := appconfig.DefaultPreferences()
	tight.RAMMaxUsedBusyPct, tight.RAMMaxUsedIdlePct = 0.01, 0.01
	for want, cfg := range map[string]engine.Config{
		"max_concurrent":  {Prefs: appconfig.DefaultPreferences(), Setups: map[string]engine.Setup{projectURL: {Apps: limited}}},
		"wait for memory": {Prefs: tight},
	} {
		m := demoMachine(t)
		m.pass(hour)
		cfg.Random = func() float64 { return 0.5 }
		m.Configure(cfg, m.world.Clock())
		m.SetPaused(true) // so that all is placed anew
		m.pass(60)
		m.SetPaused(false)
		m.pass(60)
		v, _ := m.overview(t.Context())
		idle := slices.DeleteFunc(v.Devices, func(d DeviceOverview) bool { return d.State == activity.Working })
		if len(idle) == 0 || slices.ContainsFunc(idle, func(d DeviceOverview) bool { return len(d.Why) != 1 || !strings.Contains(d.Why[0], want) }) {
			t.Errorf("%s: idle are %+v", want, output.List(idle, func(d DeviceOverview) []string { return d.Why }))
		}
	}
}

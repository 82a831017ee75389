package agent

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testproject"
)

var (
	fetchOrder = api.Fetch{Wait: time.Minute}
	forceOrder = api.Fetch{Force: true}
)

func TestFetchAsksForEachClassAndThenRests(t *testing.T) {
	r := newRig(t, jobs(100, 100), testproject.Options{})
	devices := map[string][]string{}
	for _, x := range r.fetch(fetchOrder).Exchanges {
		for _, task := range x.Tasks {
			devices[task.Version.PlanClass] = task.Cards
		}
	}
	want := map[string][]string{"": {}, "cuda_5gb": {largeCard}, "cuda_2gb": {largeCard, smallCard}}
	if !maps.EqualFunc(devices, want, slices.Equal) {
		t.Errorf("got %v, want %v", devices, want)
	}
	again := r.fetch(fetchOrder)
	if len(again.Exchanges) != 0 || len(again.Plan.Asks) != 3 || len(again.Plan.Requests) > 0 || len(r.status().Tasks) != len(r.project.Tasks()) {
		t.Errorf("with full buffers: %+v", again)
	}
}

func TestDelayHoldsAcrossRestartsUnlessForced(t *testing.T) {
	source := jobs(100, 100)
	source.Config.MinIntervalSeconds = 600
	r := newRig(t, source, testproject.Options{})
	if out := r.fetch(fetchOrder); out.Postponed != r.url || out.PostponedFor < 500 {
		t.Errorf("no word of the second class in %+v", out)
	}
	r.must(fetchOrder)
	if out := r.do(api.Detach{Project: r.url}); !strings.Contains(out.Error, "allows no request") {
		t.Errorf("detach: %+v", out)
	}
	if n, wait := len(r.project.Exchanges()), int64(r.status().Projects[0].NextRequest)-time.Now().Unix(); n != 1 || wait < 500 {
		t.Errorf("%d requests, and a wait of %d s", n, wait)
	}
	if r.must(forceOrder); len(r.project.Exchanges()) != 2 {
		t.Errorf("%d requests after one was forced", len(r.project.Exchanges()))
	}
}

func TestRequestIsOnDiskBeforeItIsSent(t *testing.T) {
	r := newRig(t, jobs(1, 0), testproject.Options{})
	asCrashed := t.TempDir()
	r.intercept(func(w http.ResponseWriter, req *http.Request, project http.Handler) {
		content, _ := os.ReadFile(filepath.Join(r.Dir, statedb.FileName))
		_ = os.WriteFile(filepath.Join(asCrashed, statedb.FileName), content, 0o600)
		project.ServeHTTP(w, req)
	})
	r.must(forceOrder)
	db, err := statedb.Open(asCrashed)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	s, _ := db.Load()
	x, _ := db.Exchange(r.url)
	if p := s.Projects[0]; p.Seqno != 1 || len(p.History.Unanswered) == 0 || !strings.Contains(x.Request, "<rpc_seqno>0<") || strings.Contains(x.Request, accountKey) {
		t.Errorf("project %+v, request\n%s", p, x.Request)
	}
}

func TestBadReplyLosesNothing(t *testing.T) {
	r := newRig(t, jobs(100, 100), testproject.Options{})
	r.must(forceOrder)
	held := len(r.status().Tasks)
	for cause, answer := range map[string]func(http.ResponseWriter){
		"HTTP 500": func(w http.ResponseWriter) { w.WriteHeader(http.StatusInternalServerError) },
		"sign-in":  func(w http.ResponseWriter) { fmt.Fprint(w, "<html>\x1b[2JSign in") },
		"cut off":  func(w http.ResponseWriter) { fmt.Fprint(w, "<scheduler_reply><hostid>9</hostid>") },
		"wait of 48h": func(w http.ResponseWriter) {
			w.Header().Set("Retry-After", "9999999")
			w.WriteHeader(http.StatusTooManyRequests)
		},
	} {
		r.intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { answer(w) })
		out := r.do(forceOrder)
		s := r.status()
		if p := s.Projects[0]; !strings.Contains(out.Error, cause) || len(s.Tasks) != held || p.HostID == 9 || int64(p.NextRequest) < time.Now().Unix()+20 {
			t.Errorf("%s: error %q; %d of %d tasks; %+v", cause, out.Error, len(s.Tasks), held, p)
		}
	}
	if wait := int64(r.status().Projects[0].NextRequest) - time.Now().Unix(); wait < 47*3600 || wait > 48*3600+1 {
		t.Errorf("a wait of %d s after Retry-After", wait)
	}
}

func TestLostReplyIsAskedForAgain(t *testing.T) {
	r := newRig(t, jobs(5, 1), testproject.Options{})
	r.project.DropReplies(1)
	if out := r.do(forceOrder); out.Error == "" {
		t.Fatal("the lost reply went unnoticed")
	}
	tasks := r.fetch(forceOrder).Exchanges[0].Tasks
	if len(tasks) != 6 || !tasks[0].Resent || r.project.Count(selection.Expired) > 0 {
		t.Errorf("got %+v", tasks)
	}
}

func TestDamagedTaskIsReportedAndTheOthersKept(t *testing.T) {
	r := newRig(t, jobs(3, 0), testproject.Options{})
	result := regexp.MustCompile(`(?s)<result>.*?</result>`)
	r.rewrite(func(reply string) string {
		reply = strings.Replace(reply, "<open_name>in<", "<open_name>../in<", 1)
		results := result.FindAllString(reply, -1)
		if results == nil {
			return reply
		}
		return strings.Replace(reply, "</scheduler_reply>", results[2]+"<message>\x1b]0;x\x07\u009b "+accountKey+"</message></scheduler_reply>", 1)
	})
	out := r.must(forceOrder)
	for _, want := range []string{"leads out of its directory", "task-damaged", "task-repeated"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
	if got := r.states(); !maps.Equal(got, map[string]int{"received": 2, "failed": 1}) {
		t.Errorf("held: %v", got)
	}
	r.must(fetchOrder)
	if got := r.states(); got["failed"] != 0 || r.project.Count(selection.Failed) != 1 || r.project.Count(selection.Sent) != 2 {
		t.Errorf("then held: %v; the project has %+v", got, r.project.Tasks())
	}
}

func TestRefusedKeyIsAFailure(t *testing.T) {
	r := newRig(t, jobs(1, 0), testproject.Options{})
	refusal := sharedtest.Read(t, sharedtest.Sample(t, "recordings/scheduler/named/bad-authenticator/reply.xml"))
	r.rewrite(func(string) string { return refusal })
	if out := r.do(fetchOrder); !strings.Contains(out.Error, "account key") {
		t.Errorf("got %+v", out)
	}
}

func TestDetachGivesTasksBack(t *testing.T) {
	r := newRig(t, jobs(100, 100), testproject.Options{})
	r.must(fetchOrder)
	detach := api.Detach{Project: "demo project", Wait: time.Minute}
	r.intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	if out := r.do(detach); !strings.Contains(out.Error, "stays attached") || len(r.status().Tasks) != len(r.project.Tasks()) {
		t.Fatalf("with the project down: %+v", out)
	}
	r.scheduler.Store(nil)
	r.must(detach)
	if s := r.status(); len(s.Projects)+len(s.Tasks) > 0 || r.project.Count(selection.Failed) != len(r.project.Tasks()) {
		t.Errorf("left: %+v; the project has %d back", s, r.project.Count(selection.Failed))
	}
}

func TestAbandonTellsNobody(t *testing.T) {
	r := newRig(t, jobs(2, 0), testproject.Options{})
	r.must(forceOrder)
	r.must(api.Detach{Project: r.url, Abandon: true})
	if s := r.status(); len(s.Projects)+len(s.Tasks) > 0 || len(r.project.Exchanges()) != 1 {
		t.Errorf("left: %+v", s)
	}
}

func TestAccountPreferencesTakeEffect(t *testing.T) {
	r := newRig(t, jobs(0, 0), testproject.Options{})
	r.rewrite(func(reply string) string {
		return strings.Replace(reply, "</scheduler_reply>", `<host_venue>home</host_venue>
			<global_preferences><mod_time>5</mod_time><venue name="home"><max_ncpus_pct>50</max_ncpus_pct></venue></global_preferences>
			<project_preferences><resource_share>7</resource_share><no_cuda>1</no_cuda></project_preferences></scheduler_reply>`, 1)
	})
	r.must(forceOrder)
	r.must(forceOrder)
	last := r.project.Exchanges()[1].Request
	if last.CPUInstances != 2 || last.Coprocs.NVIDIA.Seconds != 0 || last.Preferences.ModifiedAt != 5 || last.AccountPreferences != nil || r.status().Projects[0].Share != 7 {
		t.Errorf("the next request: %s", last.Encode())
	}
}

func TestStockClientsDirectoryIsLeftAlone(t *testing.T) {
	r := newRig(t, jobs(0, 0), testproject.Options{})
	r.Dir = t.TempDir()
	r.write("client_state.xml", "<client_state/>")
	r.write("slots/0/checkpoint", "a week's work")
	_, _, err := Reach(t.Context(), r.Options)
	if files, _ := filepath.Glob(filepath.Join(r.Dir, "s*", "*", "*")); err == nil || !strings.Contains(err.Error(), "stock client") || len(files) != 1 {
		t.Errorf("got %v, and %v is left", err, files)
	}
}

func TestEmptyNameIsNoProjects(t *testing.T) {
	r := newRig(t, jobs(0, 0), testproject.Options{})
	if out := r.do(api.Detach{}); out.Error == "" || len(r.status().Projects) != 1 {
		t.Errorf("got %+v", out)
	}
}

func TestSchedulerThatKeepsFailingIsLookedUpAgain(t *testing.T) {
	r := newRig(t, jobs(1, 0), testproject.Options{})
	parked := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>We have moved.")) }))
	defer parked.Close()
	a, err := Open(t.Context(), r.Options)
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	a.engine.SetSchedulers(a.engine.Project(r.url), []string{parked.URL})
	for i := range 4 {
		if _, err := a.Fetch(t.Context(), forceOrder); (err == nil) != (i == 3) {
			t.Errorf("request %d: %v", i, err)
		}
	}
}

func TestForceAsksEachProjectOnce(t *testing.T) {
	r := newRig(t, jobs(100, 100), testproject.Options{})
	other := testproject.StartFor(t, jobs(100, 100), testproject.Options{})
	r.must(api.Attach{URL: other.URL, Key: accountKey})
	r.must(forceOrder)
	r.must(api.Fetch{Project: other.URL, Force: true})
	if first, second := len(r.project.Exchanges()), len(other.Exchanges()); first != 1 || second != 2 {
		t.Errorf("%d and %d requests", first, second)
	}
}

package agent

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/render"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/probe"
)

func TestMain(m *testing.M) {
	demoapp.Main()
	os.Exit(m.Run())
}

const (
	accountKey = "5ec2e75ec2e75ec2e75ec2e75ec2e700"
	smallCard  = "0000:01:00.0"
	largeCard  = "0000:02:00.0"
)

// rig is a data directory attached to a test project, on a 6 GB + 4 GB host.
type rig struct {
	Options
	t       *testing.T
	url     string
	project *testproject.Project
	host    atomic.Pointer[probe.Host]
	// scheduler, when set, stands between the agent and the project's scheduler.
	scheduler atomic.Pointer[middleware]
	shown     transcript
	// agent is the one that was last started.
	agent *Agent
}

type middleware func(w http.ResponseWriter, r *http.Request, project http.Handler)

// transcript holds all output and logs.
type transcript struct {
	sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.Lock()
	defer s.Unlock()
	return s.text.String()
}

// jobs returns the demo project with so many CPU and GPU jobs.
func jobs(cpu, gpu int) *selection.Project {
	p := testproject.Demo()
	p.Jobs[0].Count, p.Jobs[1].Count = cpu, gpu
	return p
}

func newRig(t *testing.T, source *selection.Project, o testproject.Options) *rig {
	t.Helper()
	r := &rig{t: t}
	host, err := probe.Builtin("gtx1660s-gtx1650")
	if err != nil {
		t.Fatal(err)
	}
	r.host.Store(&host)
	if r.project, err = testproject.New(source, o); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if between := r.scheduler.Load(); between != nil && strings.HasSuffix(req.URL.Path, "cgi") {
			(*between)(w, req, r.project)
		} else {
			r.project.ServeHTTP(w, req)
		}
	}))
	r.url = server.URL + "/"
	r.Options = Options{
		Dir: t.TempDir(), LoopbackOnly: true, NormalPriority: true,
		Log:   slog.New(slog.NewTextHandler(&r.shown, &slog.HandlerOptions{Level: slog.LevelDebug})),
		Probe: func(context.Context) (probe.Host, error) { return *r.host.Load(), nil },
	}
	t.Cleanup(func() {
		server.Close()
		if shown := r.shown.String(); strings.Contains(shown, accountKey) || strings.ContainsAny(shown, "\x1b\x07\u009b") {
			t.Error("the account key or a control code was shown")
		} else if t.Failed() {
			t.Log(shown[max(len(shown)-8000, 0):])
		}
	})
	r.write("global_prefs_override.xml", "<global_preferences><run_on_batteries/></global_preferences>")
	r.must(Order{Attach: &Attach{URL: r.url, Key: accountKey}})
	return r
}

func (r *rig) intercept(between middleware) { r.scheduler.Store(&between) }

// rewrite edits the text of each reply.
func (r *rig) rewrite(edit func(string) string) {
	r.intercept(func(w http.ResponseWriter, req *http.Request, project http.Handler) {
		reply := httptest.NewRecorder()
		project.ServeHTTP(reply, req)
		_, _ = w.Write([]byte(edit(reply.Body.String())))
	})
}

func (r *rig) write(name, content string) {
	r.t.Helper()
	path := filepath.Join(r.Dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		r.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		r.t.Fatal(err)
	}
}

// do acts as a command does: through the socket, or by opening the directory anew.
func (r *rig) do(order Order) Output {
	r.t.Helper()
	out, err := Do(r.t.Context(), r.Options, order)
	if err != nil {
		r.t.Fatal(err)
	}
	if order.Status == nil {
		_, _ = r.shown.Write([]byte(out.JSON + out.Text + out.Error))
	}
	return out
}

func (r *rig) must(order Order) Output {
	r.t.Helper()
	out := r.do(order)
	if out.Error != "" {
		r.t.Fatal(out.Error)
	}
	return out
}

func decode[T any](t *testing.T, out Output) (view T) {
	t.Helper()
	if err := json.Unmarshal([]byte(out.JSON), &view); err != nil {
		t.Fatal(err)
	}
	return view
}

func (r *rig) status() render.Status {
	r.t.Helper()
	out := r.must(Order{Status: &Status{}})
	if strings.Contains(out.JSON+out.Text, accountKey) || strings.Contains(out.Text, "\x1b") {
		r.t.Error("status shows the account key or a control code")
	}
	return decode[render.Status](r.t, out)
}

// states counts the tasks in each state.
func (r *rig) states() map[string]int {
	r.t.Helper()
	counts := map[string]int{}
	for _, t := range r.status().Tasks {
		counts[t.State]++
	}
	return counts
}

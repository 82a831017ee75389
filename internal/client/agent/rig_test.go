package agent

import (
	"context"
	"errors"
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
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/internal/text/output"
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
	t       testing.TB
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

func newRig(t testing.TB, source *selection.Project, o testproject.Options) *rig {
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
	r.must(api.Attach{URL: r.url, Key: accountKey})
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

// result is what came of an order.
type result struct {
	value any
	Error string
}

// The orders that take no argument.
type (
	syncOrder  struct{}
	leaveOrder struct{}
)

func obey(ctx context.Context, a api.Agent, order any) (any, error) {
	switch o := order.(type) {
	case nil:
		return a.Snapshot(ctx)
	case api.History:
		return a.History(ctx, o)
	case api.Attach:
		return a.Attach(ctx, o)
	case api.Detach:
		return a.Detach(ctx, o)
	case api.JoinManager:
		return a.JoinManager(ctx, o)
	case syncOrder:
		return a.SyncManager(ctx)
	case leaveOrder:
		return a.LeaveManager(ctx)
	case api.Fetch:
		return a.Fetch(ctx, o)
	case api.Pause:
		return a.Pause(ctx, o)
	case api.SetMode:
		return a.SetMode(ctx, o)
	case api.Share:
		return a.Share(ctx, o)
	case api.Work:
		return a.Work(ctx, o)
	case api.Reset:
		return a.Reset(ctx, o)
	case api.Confine:
		return a.Confine(ctx, o)
	case api.Abort:
		return a.Abort(ctx, o)
	case api.TransferOrder:
		return a.Transfer(ctx, o)
	}
	return nil, errors.ErrUnsupported
}

// do acts as a command does: through the socket, or by opening the directory anew.
func (r *rig) do(order any) (out result) {
	r.t.Helper()
	a, done, err := Reach(r.t.Context(), r.Options)
	if err != nil {
		r.t.Fatal(err)
	}
	out.value, err = obey(r.t.Context(), a, order)
	if err = errors.Join(err, done()); err != nil {
		out.Error = err.Error()
	}
	if shown := out.String(); strings.Contains(shown, accountKey) || strings.ContainsAny(shown, "\x1b\x07\u009b") {
		r.t.Errorf("the account key or a control code was shown: %s", shown)
	}
	return out
}

// String is the result as --json would print it.
func (r result) String() string {
	var text strings.Builder
	_ = output.JSON(&text, struct{ Value any }{r.value})
	return text.String() + r.Error
}

func (r *rig) must(order any) result {
	r.t.Helper()
	out := r.do(order)
	if out.Error != "" {
		r.t.Fatal(out.Error)
	}
	return out
}

func (r *rig) fetch(o api.Fetch) *api.Fetched {
	r.t.Helper()
	return r.must(o).value.(*api.Fetched)
}

func (r *rig) status() *api.Snapshot {
	r.t.Helper()
	return r.must(nil).value.(*api.Snapshot)
}

// states counts the tasks in each state.
func (r *rig) states() map[string]int {
	r.t.Helper()
	counts := map[string]int{}
	for _, t := range r.status().Tasks {
		counts[string(t.State)]++
	}
	return counts
}

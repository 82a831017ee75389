package watch

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/stock/change"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

const (
	tiny        = "http://127.0.0.1:8080/tiny/"
	requestFile = "sched_request_127.0.0.1_8080_tiny.xml"
	replyFile   = "sched_reply_127.0.0.1_8080_tiny.xml"
)

// rig is a watcher, and a stand-in client whose tasks the test starts and ends.
type rig struct {
	*testing.T
	*Watcher
	dir  string
	stop func()

	mu           sync.Mutex
	active, old  string
	down         bool
	samples      int
	events       []Event
	tasksStarted int
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, dir: t.TempDir()}
	if err := os.CopyFS(r.dir, os.DirFS(sharedtest.Sample(t, "stock/unlike-cards"))); err != nil {
		t.Fatal(err)
	}
	r.write(replyFile, "")
	return r
}

func (r *rig) write(name, content string) {
	if err := os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o644); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) with(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *rig) serve(conn net.Conn) {
	defer conn.Close()
	for requests := bufio.NewReader(conn); ; {
		request, err := requests.ReadString(3)
		reply := "<host_info/><cc_status/><msgs/><nonce>1</nonce><authorized/><seqno>1</seqno><success/>"
		down := false
		r.with(func() {
			if down = r.down; strings.Contains(request, "<get_results>") {
				r.samples++
			}
			reply += "<results>" + r.active + "</results><old_results>" + r.old + "</old_results>"
		})
		if err != nil || down {
			return
		}
		fmt.Fprintf(conn, "<boinc_gui_rpc_reply>%s</boinc_gui_rpc_reply>\x03", reply)
	}
}

func (r *rig) start(o Options) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		r.Fatal(err)
	}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go r.serve(conn)
		}
	}()
	_, port, _ := net.SplitHostPort(l.Addr().String())
	o.Target, o.Interval, o.HistoryPath = diagnose.Target{Dir: r.dir, Port: port, Probe: o.Target.Probe}, 30*time.Millisecond, filepath.Join(r.dir, "ours", "history.json")
	o.OnEvent = func(e Event) { r.with(func() { r.events = append(r.events, e) }) }
	if r.Watcher, err = New(o); err != nil {
		r.Fatal(err)
	}
	ctx, cancel := context.WithCancel(r.Context())
	done := make(chan error)
	go func() { done <- r.Watcher.Run(ctx) }()
	r.stop = sync.OnceFunc(func() {
		if cancel(); <-done != nil {
			r.Error("the watcher failed")
		}
		l.Close()
	})
	r.Cleanup(r.stop)
}

func (r *rig) await(what string, happened func() bool) {
	r.Helper()
	for deadline, ok := time.Now().Add(time.Minute), false; ; time.Sleep(5 * time.Millisecond) {
		if r.with(func() { ok = happened() }); ok {
			return
		} else if time.Now().After(deadline) {
			r.Fatalf("still waiting for %s; events: %+v", what, r.events)
		}
	}
}

// told needs the lock.
func (r *rig) told(kind EventKind) []Event {
	return slices.DeleteFunc(slices.Clone(r.events), func(e Event) bool { return e.Kind != kind })
}

func (r *rig) awaitEvents(kind EventKind, n int) {
	r.Helper()
	r.await(fmt.Sprint(n, " events of kind ", kind), func() bool { return len(r.told(kind)) >= n })
}

// runPair runs a task on each card until the watcher has seen them. That on the second fails.
func (r *rig) runPair() {
	var ended string
	var seenBy int
	r.with(func() {
		for device := range 2 {
			r.tasksStarted++
			r.active += fmt.Sprintf(`<result><name>t%d</name><project_url>%s</project_url><active_task><scheduler_state>2</scheduler_state></active_task>
<resources>1 CPU + 1 NVIDIA GPU (device %d)</resources></result>`, r.tasksStarted, tiny, device)
			ended += fmt.Sprintf(`<old_result><result_name>t%d</result_name><project_url>%s</project_url><app_name>tinygpu</app_name>
<exit_status>%d</exit_status></old_result>`, r.tasksStarted, tiny, device)
		}
		seenBy = r.samples + 3
	})
	r.await("samples", func() bool { return r.samples >= seenBy })
	r.with(func() { r.active, r.old = "", r.old+ended })
}

func recorded(t *testing.T, name string) string {
	return sharedtest.Read(t, sharedtest.Sample(t, "recordings/lifecycle/http/"+name))
}

func TestAnAppThatFailsOnOneCardIsFoundAcrossARestart(t *testing.T) {
	for _, fix := range []bool{false, true} {
		r := newRig(t)
		var o Options
		if fix {
			o.Journal = change.Journal(t.TempDir())
		}
		r.start(o)
		r.runPair()
		r.awaitEvents(TaskFailed, 1)
		r.with(func() { r.down = true })
		r.awaitEvents(Disconnected, 1)
		r.with(func() { r.down, r.old = false, "" })
		r.awaitEvents(Connected, 2)
		r.runPair()
		r.runPair()
		r.await("the finding", func() bool {
			return slices.ContainsFunc(r.told(Raised), func(e Event) bool {
				return e.Key.Code == rules.FailsOnCard && e.Key.Device == "0000:02:00.0"
			})
		})
		r.stop()
		if excluded := strings.Contains(sharedtest.Read(t, r.dir, "cc_config.xml"), "<device_num>1<"); excluded != fix || len(r.told(TaskFailed)) != 3 {
			t.Errorf("with fix %v: excluded %v; %d failures told", fix, excluded, len(r.told(TaskFailed)))
		}
		if h, err := history.Load(r.HistoryPath); err != nil || len(h.Runs) != 6 || len(h.Placements) != 0 || len(r.History().Runs) != 6 {
			t.Errorf("%+v, %v", h, err)
		}
	}
}

// TestExchangesArePaired rewrites the files in the client's order, with long pauses in each passing state.
func TestExchangesArePaired(t *testing.T) {
	r := newRig(t)
	r.start(Options{})
	tasks := map[string]int{"04": 2, "11": 1, "18": 0}
	for i, n := range []string{"04", "11", "18"} {
		request, reply := recorded(t, n+"-scheduler.request"), recorded(t, n+"-scheduler.reply")
		for _, step := range [][2]string{{requestFile, request[:500]}, {requestFile, request}, {replyFile, ""}, {replyFile, reply[:500]}, {replyFile, reply}} {
			r.write(step[0], step[1])
			time.Sleep(70 * time.Millisecond)
		}
		r.awaitEvents(Exchanged, i+1)
		r.with(func() {
			if told := r.told(Exchanged); len(told) != i+1 || told[i].Tasks != tasks[n] {
				t.Errorf("after exchange %s: %+v", n, told)
			}
		})
	}
	r.stop()
	// The last reply names no version, and yet a new watcher knows the need, and audits nothing twice.
	r.events = nil
	r.start(Options{})
	r.await("the finding", func() bool {
		return slices.ContainsFunc(r.told(Raised), func(e Event) bool { return e.Key.Code == rules.TaskUnfit })
	})
	time.Sleep(3 * settle)
	if r.stop(); len(r.told(Exchanged)) != 0 {
		t.Error("an exchange was audited again")
	}
}

func TestTheLogGivesWhatItGivesAlone(t *testing.T) {
	r := newRig(t)
	var log string
	for _, text := range []string{"Task a is 2.00 days overdue", "Requesting new tasks for CPU", "Scheduler request completed: got 0 new tasks", "Invalid or missing account key."} {
		log += diagnose.LogLine(time.Now(), "Tiny Test", text) + "\n"
	}
	r.write(diagnose.LogFile, log)
	r.start(Options{})
	alone := rules.Diagnose(diagnose.OfLog(log)).Findings
	if len(alone) != 2 {
		t.Fatalf("%+v", alone)
	}
	for _, f := range alone {
		r.await(string(f.Code), func() bool {
			return slices.ContainsFunc(r.told(Raised), func(e Event) bool { return e.Key.Code == f.Code && e.Findings[0].Severity == f.Severity })
		})
	}
}

func TestADamagedHistoryIsSetAside(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history.json")
	if err := os.WriteFile(path, []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := New(Options{HistoryPath: path}); err != nil || sharedtest.Read(t, path+".damaged") != "{" {
		t.Error(err)
	}
}

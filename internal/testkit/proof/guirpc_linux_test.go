package proof

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/testproject"
)

func TestATakenGUIPortIsWaitedForUnlessItWasTyped(t *testing.T) {
	t.Parallel()
	h := home{t, t.TempDir()}
	squatter, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	address := squatter.Addr().String()
	typed := h.start("run", "--host", "demo", "--gui-rpc", address)
	typed.await("choose another")
	eventually(t, time.Minute, "it to end", typed.ended, typed.output)

	h.write(guirpc.AddressFile, address+"\r\n")
	run := h.start("run", "--host", "demo")
	run.await("not served until")
	h.do("pause")
	squatter.Close()
	run.await("serving the GUI RPC")
	conn, err := guirpc.Dial(t.Context(), "tcp", address)
	check(t, err)
	defer conn.Close()
	password, err := os.ReadFile(filepath.Join(h.dir, guirpc.PasswordFile))
	check(t, err)
	check(t, conn.Authorize(t.Context(), strings.TrimSpace(string(password))))
	if status, err := conn.Status(t.Context()); err != nil || status.Tasks != guirpc.UserRequest {
		t.Errorf("%+v, %v", status, err)
	}
	run.stop()
}

func TestTransfersAndLeavingFromTheCommandLine(t *testing.T) {
	t.Parallel()
	h, source := home{t, t.TempDir()}, testproject.Demo()
	source.Jobs, source.Jobs[0].Count = source.Jobs[:1], 2
	var mended atomic.Bool
	project := testproject.StartFor(t, source, testproject.Options{Fault: func(step testproject.Step) testproject.Fault {
		if step == testproject.Downloading && !mended.Load() {
			return testproject.Busy
		}
		return testproject.NoFault
	}})
	says := func(want string, args ...string) {
		t.Helper()
		if got := strings.Join(strings.Fields(h.do(args...)), " "); !strings.Contains(got, want) {
			t.Errorf("%s: want %q in %q", args, want, got)
		}
	}
	var status struct {
		Projects  []struct{}
		Transfers []struct{ Name string }
	}
	look := func() { check(t, json.Unmarshal([]byte(h.do("status", "--json")), &status)) }
	h.prefer("")
	h.do(attach(project)...)
	run := h.start("run", "--host", "demo", "--normal-priority")
	run.await("transfer failed")
	says("has read its configuration again", "config", "reread")
	says("No project has a notice", "status", "--notices")
	says(" failure", "status")
	says("sieve_1_in", "status", "-v")
	says("Gave up sieve_1_in", "abort", "--transfer", "sieve_1_in")
	says("it is left once", "detach", "--when-done", project.URL)
	says("leaves when done", "status")
	mended.Store(true)
	says("are tried again", "resume", "--transfers")
	eventually(t, 2*time.Minute, "the project to be left", func() bool { look(); return len(status.Projects) == 0 }, run.output)
	if run.stop(); !strings.Contains(run.output(), "finished task=sieve_2_0") || strings.Contains(run.output(), "task=sieve_1_0 on=") || len(status.Transfers) > 0 {
		t.Errorf("only the second task should have run:\n%s", run.output())
	}
}

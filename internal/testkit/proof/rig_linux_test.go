// Package proof has only tests, which drive the built fetchagent from outside:
// they kill it, fill its disk, and measure it beside the stock client.
package proof

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
)

// binaryVar names the built program, so that a test that is run again in a namespace builds none.
const binaryVar = "FETCHAGENT_PROOF_BINARY"

func TestMain(m *testing.M) {
	demoapp.Main()
	if os.Getenv(binaryVar) != "" {
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "fetchagent-proof-")
	if err == nil {
		err = build(filepath.Join(dir, "fetchagent"))
	}
	status := 1
	if err == nil {
		status = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	os.RemoveAll(dir)
	os.Exit(status)
}

func build(path string) error {
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, "github.com/fetchagent/fetchagent/cmd/fetchagent").CombinedOutput(); err != nil {
		return fmt.Errorf("building fetchagent: %w\n%s", err, out)
	}
	return os.Setenv(binaryVar, path)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// eventually fails the test, with what explain then says, unless done reports true within the limit.
func eventually(tb testing.TB, limit time.Duration, what string, done func() bool, explain func() string) {
	tb.Helper()
	for end := time.Now().Add(limit); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			tb.Fatalf("waited %v for %s:\n%s", limit, what, explain())
		}
	}
}

// home is a data directory.
type home struct {
	tb  testing.TB
	dir string
}

func (h home) write(name, content string) {
	h.tb.Helper()
	check(h.tb, os.WriteFile(filepath.Join(h.dir, name), []byte(content), 0o600))
}

// prefer overrides preferences, on top of those that let any machine compute.
func (h home) prefer(more string) {
	h.write("global_prefs_override.xml", `<global_preferences>
<run_if_user_active>1</run_if_user_active>
<run_gpu_if_user_active>1</run_gpu_if_user_active>
<ram_max_used_busy_pct>90</ram_max_used_busy_pct>
<run_on_batteries>1</run_on_batteries>
<suspend_cpu_usage>0</suspend_cpu_usage>
<disk_max_used_pct>100</disk_max_used_pct>
<disk_min_free_gb>0.001</disk_min_free_gb>
`+more+"\n</global_preferences>\n")
}

// inspect opens the state, which no process may have open.
func (h home) inspect() *state.State {
	h.tb.Helper()
	db, err := statedb.Open(h.dir)
	check(h.tb, err)
	defer db.Close()
	stored, err := db.Load()
	check(h.tb, err)
	_, err = db.Runs(0)
	check(h.tb, err)
	return stored
}

// workers returns the processes that work in a slot: supervisors, applications and their children.
func (h home) workers() (pids []int) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if dir, _ := os.Readlink(link); strings.HasPrefix(dir, filepath.Join(h.dir, "slots")) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(link)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// command is a fetchagent process.
type command struct {
	*exec.Cmd
	tb   testing.TB
	done chan struct{}

	mu   sync.Mutex
	said bytes.Buffer
}

func (h home) start(args ...string) *command {
	h.tb.Helper()
	c := &command{Cmd: exec.Command(os.Getenv(binaryVar), append(args, "--data-dir", h.dir)...), tb: h.tb, done: make(chan struct{})}
	c.Stdout, c.Stderr = c, c
	check(h.tb, c.Start())
	go func() {
		_ = c.Wait() // the status stays in ProcessState
		close(c.done)
	}()
	h.tb.Cleanup(c.kill)
	return c
}

// do runs a command that must succeed.
func (h home) do(args ...string) string {
	h.tb.Helper()
	return h.start(args...).succeed()
}

func attach(p *testproject.Project) []string {
	return []string{"attach", p.URL, "--key", string(testproject.AnyKey)}
}

func (c *command) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.said.Write(text)
}

func (c *command) output() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.said.String()
}

func (c *command) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *command) kill() {
	_ = c.Process.Kill() // it may have ended
	<-c.done
}

func (c *command) succeed() string {
	c.tb.Helper()
	if eventually(c.tb, time.Minute, c.Args[1]+" to end", c.ended, c.output); !c.ProcessState.Success() {
		c.tb.Fatalf("%s: %v\n%s", c.Args[1], c.ProcessState, c.output())
	}
	return c.output()
}

// stop ends the agent as a service manager would.
func (c *command) stop() {
	c.tb.Helper()
	check(c.tb, c.Process.Signal(syscall.SIGTERM))
	c.succeed()
}

func (c *command) await(text string) {
	c.tb.Helper()
	eventually(c.tb, 30*time.Second, strconv.Quote(text), func() bool { return strings.Contains(c.output(), text) }, c.output)
}

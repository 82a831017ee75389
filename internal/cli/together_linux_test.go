package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
)

// desk runs commands on one data directory, beside a project whose answers can be held up.
type desk struct {
	t        *testing.T
	dir, url string
	slow     atomic.Bool
	// A request that is held up is told of in arrived, and goes on when release is closed.
	arrived, release chan struct{}
}

func newDesk(t *testing.T) *desk {
	t.Parallel()
	d := &desk{t: t, dir: t.TempDir(), arrived: make(chan struct{}, 99), release: make(chan struct{})}
	project, err := testproject.New(testproject.Demo(), testproject.Options{Job: func(selection.Task) demoapp.Job { return demoapp.Job{Seconds: 600} }})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if d.slow.Load() {
			d.arrived <- struct{}{}
			select {
			case <-d.release:
			case <-t.Context().Done():
			}
		}
		project.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	d.url = server.URL + "/"
	putFile(t, filepath.Join(d.dir, "global_prefs_override.xml"), alwaysCompute)
	return d
}

// started is a command under way.
type started struct {
	*exec.Cmd
	out strings.Builder
}

func (d *desk) start(stdin io.Reader, args ...string) *started {
	d.t.Helper()
	ctx, cancel := context.WithTimeout(d.t.Context(), 2*time.Minute)
	c := &started{Cmd: exec.CommandContext(ctx, "fetchagent", append(args, "--data-dir", d.dir)...)}
	c.Stdin, c.Stdout, c.Stderr = stdin, &c.out, &c.out
	if err := c.Start(); err != nil {
		d.t.Error(err)
	}
	d.t.Cleanup(func() { cancel(); _ = c.Wait() })
	return c
}

func (d *desk) expect(c *started, status int, text string) {
	d.t.Helper()
	if _ = c.Wait(); c.ProcessState.ExitCode() != status || !strings.Contains(strings.Join(strings.Fields(c.out.String()), " "), text) {
		d.t.Errorf("%v: %v, want status %d and %q:\n%s", c.Args, c.ProcessState, status, text, &c.out)
	}
}

func (d *desk) run(status int, text string, args ...string) {
	d.t.Helper()
	d.expect(d.start(nil, args...), status, text)
}

// await repeats status until it shows a text.
func (d *desk) await(text string) {
	d.t.Helper()
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		c := d.start(nil, "status", "--json", "--host", "cpu-only")
		if _ = c.Wait(); strings.Contains(c.out.String(), text) {
			return
		} else if time.Since(began) > time.Minute {
			d.t.Fatalf("no %s in %s", text, &c.out)
		}
	}
}

func (d *desk) startRun() *started {
	run := d.start(nil, "run", "--host", "cpu-only")
	d.await(`"running": true`)
	return run
}

func TestDuringASlowFetchReadersAnswerAndWritersWait(t *testing.T) {
	d := newDesk(t)
	d.run(0, "Attached", "attach", d.url, "--key", "k")
	d.slow.Store(true)
	fetch := d.start(nil, "fetch", "--force", "--host", "demo")
	<-d.arrived
	pause := d.start(nil, "pause", "--host", "demo")
	d.run(0, d.url, "status", "--host", "demo")
	d.run(0, "No run", "history", "--host", "demo")
	d.run(0, "", "fetch", "--dry-run", "--host", "demo")
	close(d.release)
	d.expect(fetch, 0, "")
	d.expect(pause, 0, "Paused everything")
}

func TestAFrozenAgentHoldsNobodyAndObeysNothingLate(t *testing.T) {
	d := newDesk(t)
	run := d.startRun()
	d.run(1, "in use", "run", "--host", "cpu-only")
	_ = run.Process.Signal(syscall.SIGSTOP)
	pause := d.start(nil, "pause")
	d.run(0, "agent-not-answering", "status", "--json", "--host", "cpu-only")
	d.expect(pause, 1, "does not answer")
	_ = run.Process.Signal(syscall.SIGCONT)
	d.run(0, `"resting": null`, "status", "--json")
}

func TestAnInterruptedAttachAttachesNothing(t *testing.T) {
	d := newDesk(t)
	d.startRun()
	d.slow.Store(true)
	attach := d.start(nil, "attach", d.url, "--key", "k")
	<-d.arrived
	_ = attach.Process.Signal(os.Interrupt)
	d.expect(attach, 1, "")
	close(d.release)
	time.Sleep(500 * time.Millisecond)
	d.run(0, `"projects": []`, "status", "--json")
}

func TestTheFirstSignalEndsALongRead(t *testing.T) {
	d := newDesk(t)
	for _, args := range [][]string{{"audit", "--log", "-"}, {"attach", d.url, "--key-file", "-"}, {"attach", d.url, "--email", "a@b"}, {"audit", "--log", "/dev/stdin"}, {"run", "--host", "-"}} {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		c := d.start(r, args...)
		_, _ = w.WriteString("x")
		// Once that is read, the command is waiting for more.
		for unread := 1; unread > 0 && t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
			unread, _ = unix.IoctlGetInt(int(w.Fd()), unix.TIOCINQ)
		}
		_ = c.Process.Signal(syscall.SIGTERM)
		d.expect(c, 1, "interrupted")
		_ = cmp.Or(r.Close(), w.Close())
	}
}

func TestEditsAtOnceAreAllKept(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "cc_config.xml")
	putFile(t, file, "<cc_config>\n</cc_config>\n")
	tags := strings.Fields("no_gpus use_all_gpus fetch_minimal_work no_alt_platform sched_op_debug task_debug cpu_sched coproc_debug")
	journals := [...]string{t.TempDir(), t.TempDir()}
	var all sync.WaitGroup
	for i, tag := range tags {
		all.Go(func() { (&desk{t: t, dir: journals[i%2]}).run(0, "", "config", "set", tag, "1", "--file", file) })
	}
	all.Wait()
	for _, tag := range tags {
		if text := sharedtest.Read(t, file); !strings.Contains(text, "<"+tag+">1") {
			t.Errorf("%s is lost:\n%s", tag, text)
		}
	}
}

// terminal returns one on which some text has been typed.
func terminal(t *testing.T, typed string) *os.File {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { keyboard.Close() })
	n, _ := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	_ = unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { tty.Close() })
	_, _ = keyboard.WriteString(typed)
	return tty
}

func TestDetachAsksOnATerminal(t *testing.T) {
	d := newDesk(t)
	d.run(0, "Attached", "attach", d.url, "--key", "k")
	d.startRun()
	d.await(`"state": "running"`)
	d.expect(d.start(terminal(t, "\n"), "detach", d.url), 1, "gives up the work done on")
	d.expect(d.start(terminal(t, "n\n"), "reset", d.url), 1, "nothing was changed")
	d.run(0, `"state": "running"`, "status", "--json")
	d.expect(d.start(terminal(t, "y\n"), "detach", d.url), 0, "Detached")
}

func TestPurgingThePackageKeepsTheKeys(t *testing.T) {
	for _, action := range []string{"remove", "purge", "0"} {
		root := t.TempDir()
		state := filepath.Join(root, "var/lib/fetchagent/state.db")
		if err := os.MkdirAll(filepath.Dir(state), 0o700); err != nil {
			t.Fatal(err)
		}
		putFile(t, state, "keys")
		script := exec.CommandContext(t.Context(), "sh", filepath.Join(sharedtest.Root(t), "packaging/scripts/postremove"), action)
		script.Env = append(os.Environ(), "DPKG_ROOT="+root)
		if out, err := script.CombinedOutput(); err != nil || !strings.Contains(string(out), "is kept") || sharedtest.Read(t, state) != "keys" {
			t.Errorf("%s: %v\n%s", action, err, out)
		}
	}
}

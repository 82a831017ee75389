package peertest

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Config returns a cc_config.xml with the given options and the one that every run needs.
func Config(options string) string {
	return "<cc_config>\n<options>\n<dont_contact_ref_site>1</dont_contact_ref_site>\n" + options + "\n</options>\n</cc_config>\n"
}

// Options says how to start the client.
type Options struct {
	Args []string // after --dir, --no_info_fetch and --allow_multiple_clients
	Env  []string // added to the test's own, such as an emulated host's
}

// Client is a running stock client.
type Client struct {
	tb   testing.TB
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Start runs the client named by $FETCHAGENT_STOCK_CLIENT on a data directory,
// until the test ends. After [InNamespace] it shares the test's loopback;
// otherwise it has no network at all. A cc_config.xml is written if there is
// none, and one that is there must set dont_contact_ref_site.
func Start(tb testing.TB, dir string, o Options) *Client {
	tb.Helper()
	binary := os.Getenv("FETCHAGENT_STOCK_CLIENT")
	if binary == "" {
		tb.Fatal("FETCHAGENT_STOCK_CLIENT must name the stock client's binary")
	}
	requireQuietConfig(tb, filepath.Join(dir, "cc_config.xml"))
	log, err := os.Create(filepath.Join(tb.TempDir(), "client.log"))
	if err != nil {
		tb.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(binary, append([]string{"--dir", dir, "--no_info_fetch", "--allow_multiple_clients"}, o.Args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = slices.Concat(os.Environ(), o.Env, []string{"PATH=" + pathWithoutContainers(tb)})
	if cmd.SysProcAttr = newNamespace(); isInside(tb) {
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	}
	cmd.SysProcAttr.Setpgid = true
	if err := cmd.Start(); err != nil {
		tb.Fatalf("starting the stock client: %v", err)
	}
	c := &Client{tb, cmd, log.Name(), make(chan struct{})}
	go func() {
		_ = cmd.Wait() // tests judge the client by what it wrote
		close(c.done)
	}()
	tb.Cleanup(c.Stop)
	return c
}

var quietOption = regexp.MustCompile(`<dont_contact_ref_site(/>|>\s*1)`)

func requireQuietConfig(tb testing.TB, path string) {
	tb.Helper()
	config, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.WriteFile(path, []byte(Config("")), 0o644)
	} else if err == nil && !quietOption.Match(config) {
		tb.Fatalf("%s must set dont_contact_ref_site; see peertest.Config", path)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// pathWithoutContainers offers the system's programs but for docker and podman,
// which the client would use to pull an image through a daemon outside the namespace.
func pathWithoutContainers(tb testing.TB) string {
	tb.Helper()
	dir := tb.TempDir()
	programs, _ := filepath.Glob("/usr/bin/*")
	for _, program := range programs {
		if name := filepath.Base(program); !strings.Contains(name, "docker") && !strings.Contains(name, "podman") {
			if err := os.Symlink(program, filepath.Join(dir, name)); err != nil {
				tb.Fatal(err)
			}
		}
	}
	return dir
}

// PID returns the client's process id.
func (c *Client) PID() int { return c.cmd.Process.Pid }

// Output returns what the client has written so far: its event log.
func (c *Client) Output() string {
	out, err := os.ReadFile(c.log)
	if err != nil {
		c.tb.Fatal(err)
	}
	return string(out)
}

// WaitFor returns the output once it holds text, and fails the test if that takes too long.
func (c *Client) WaitFor(text string, limit time.Duration) string {
	c.tb.Helper()
	deadline := time.Now().Add(limit)
	for {
		ended := c.endsWithin(50 * time.Millisecond)
		if out := c.Output(); strings.Contains(out, text) {
			return out
		} else if ended || time.Now().After(deadline) {
			c.tb.Fatalf("the stock client did not say %q (ended: %v):\n%s", text, ended, out)
		}
	}
}

// Wait returns the output once the client has ended by itself, and fails the test if that takes too long.
func (c *Client) Wait(limit time.Duration) string {
	c.tb.Helper()
	if !c.endsWithin(limit) {
		c.tb.Fatalf("the stock client still runs after %v:\n%s", limit, c.Output())
	}
	return c.Output()
}

// Stop asks the client to end, and kills its process group if it does not.
func (c *Client) Stop() {
	if c.cmd.Process.Signal(syscall.SIGTERM) == nil && !c.endsWithin(10*time.Second) {
		_ = syscall.Kill(-c.PID(), syscall.SIGKILL)
	}
	<-c.done
}

func (c *Client) endsWithin(limit time.Duration) bool {
	select {
	case <-c.done:
		return true
	case <-time.After(limit):
		return false
	}
}

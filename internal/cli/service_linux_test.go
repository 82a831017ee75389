package cli

import (
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testkit/stocktest"
	"github.com/fetchagent/fetchagent/internal/testproject"
)

// unit is a command that was started as systemd does it.
type unit struct {
	*testing.T
	*exec.Cmd
	notices net.PacketConn
	config  string
}

func startUnit(t *testing.T, dir string, args ...string) *unit {
	socket := filepath.Join(t.TempDir(), "n")
	notices, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		t.Fatal(err)
	}
	u := &unit{t, exec.CommandContext(t.Context(), "fetchagent", args...), notices, filepath.Join(t.TempDir(), "f.toml")}
	putFile(t, u.config, "")
	u.Env = append(os.Environ(), "NOTIFY_SOCKET="+socket, "WATCHDOG_USEC=90000", "FETCHAGENT_CONFIG="+u.config, "FETCHAGENT_DATA_DIR="+dir)
	u.Stderr = new(strings.Builder)
	if err := u.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		notices.Close()
		_ = u.Wait()
	})
	u.await("READY=1")
	return u
}

func (u *unit) await(want string) {
	u.Helper()
	_ = u.notices.SetReadDeadline(time.Now().Add(time.Minute))
	for notice := make([]byte, 4096); ; {
		n, _, err := u.notices.ReadFrom(notice)
		if err != nil {
			u.Fatalf("waiting for %q: %v", want, err)
		} else if strings.Contains(string(notice[:n]), want) {
			return
		}
	}
}

func (u *unit) reload(file, status string) {
	u.Helper()
	putFile(u.T, u.config, file)
	_ = u.Process.Signal(syscall.SIGHUP)
	u.await("RELOADING=1")
	u.await("READY=1\nSTATUS=" + status)
}

func TestBothCommandsAnswerSystemd(t *testing.T) {
	client := stocktest.Write(t, 10, float64(time.Now().Unix()), [3]int{7, 20, 5})
	for _, c := range []struct {
		args    []string
		changed string
	}{
		{[]string{"run"}, "report=floor"},
		{[]string{"watch", "--boinc-dir", client}, "watch.interval=1s"},
	} {
		u := startUnit(t, t.TempDir(), append(c.args, "--host", "demo", "--log-format", "json")...)
		u.await("WATCHDOG=1")
		u.reload("\nreport = 'none'", "The old settings stay: "+u.config+":2")
		u.reload("report = 'floor'\nwatch.interval = '1s'\nprobe-timeout = '9s'", "")
		u.await("WATCHDOG=1")
		_ = u.Process.Signal(syscall.SIGTERM)
		u.await("STOPPING=1")
		err, log := u.Wait(), u.Stderr.(*strings.Builder).String()
		if err != nil || !strings.Contains(log, `"now":"`+c.changed+`"`) || !strings.Contains(log, `"settings":"probe-timeout"`) {
			t.Errorf("%s: %v\n%s", c.args[0], err, log)
		}
	}
}

func TestApplicationsGetNothingOfSystemds(t *testing.T) {
	seen := filepath.Join(t.TempDir(), "environment")
	app := testproject.App{Program: []byte("#!/bin/sh\nenv >env && mv env '" + seen + "'\nexec sleep 60\n")}
	project := testproject.StartFor(t, testproject.Demo(), testproject.Options{Apps: map[string]testproject.App{"sieve": app}})
	t.Setenv(keyVariable, string(testproject.AnyKey))
	dir := t.TempDir()
	putFile(t, filepath.Join(dir, "global_prefs_override.xml"), alwaysCompute)
	if out, err := exec.CommandContext(t.Context(), "fetchagent", "attach", project.URL, "--data-dir", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if out, err := exec.CommandContext(t.Context(), "fetchagent", "confine", project.URL, "--write", filepath.Dir(seen), "--data-dir", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	u := startUnit(t, dir, "run", "--host", "cpu-only", "--normal-priority")
	for began := time.Now(); time.Since(began) < time.Minute; u.await("WATCHDOG=1") {
		if _, err := os.Stat(seen); err == nil {
			break
		}
	}
	env := sharedtest.Read(t, seen)
	for name, want := range map[string]bool{"PATH=": true, "NOTIFY_SOCKET=": false, "WATCHDOG_USEC=": false, keyVariable + "=": false} {
		if strings.Contains(env, name) != want {
			t.Errorf("the application has %s: %v", name, !want)
		}
	}
}

func TestRootLeavesNoFileOfItsOwn(t *testing.T) {
	const owner = 54321
	dir := t.TempDir()
	if os.Chmod(filepath.Dir(dir), 0o755) != nil || os.Chown(dir, owner, owner) != nil {
		t.Skip("only root can give a directory away")
	}
	if out, err := exec.CommandContext(t.Context(), "fetchagent", "status", "--host", "demo", "--data-dir", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	files := 0
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if files++; err == nil && info.Sys().(*syscall.Stat_t).Uid != owner {
			t.Errorf("%s is root's", path)
		}
		return err
	})
	if err != nil || files < 2 {
		t.Errorf("%d files: %v", files, err)
	}
}

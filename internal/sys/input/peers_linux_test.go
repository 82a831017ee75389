//go:build peers

package input

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
	"github.com/jezek/xgb/xtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve runs a server until the test ends, and returns the line in which it says where it listens.
func serve(t *testing.T, program string, args ...string) (string, *os.Process) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(err)
	}
	cmd := exec.Command(program, args...)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Process.Signal(syscall.SIGCONT)
		_ = cmd.Wait()
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	check(t, err)
	return strings.TrimSpace(line), cmd.Process
}

func TestPeerXServer(t *testing.T) {
	number, server := serve(t, "Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset")
	display := ":" + number
	mouse, err := xgb.NewConnDisplay(display)
	check(t, err)
	defer mouse.Close()
	check(t, xtest.Init(mouse))
	check(t, os.Remove("/tmp/.X11-unix/X"+number)) // as a service with its own /tmp finds it

	var x X11
	time.Sleep(2 * time.Second)
	before, err := x.Idle(display)
	check(t, err)
	check(t, xtest.FakeInputChecked(mouse, xproto.MotionNotify, 1, 0, 0, 5, 5, 0).Check())
	if after, err := x.Idle(display); err != nil || before < 2*time.Second || after >= before {
		t.Errorf("idle for %v, and after a move for %v: %v", before, after, err)
	}
	check(t, server.Signal(syscall.SIGSTOP))
	time.Sleep(100 * time.Millisecond)
	if idle, err := x.Idle(display); err == nil {
		t.Errorf("a stopped server said %v", idle)
	}
}

func TestPeerBus(t *testing.T) {
	socket := "unix:path=" + filepath.Join(t.TempDir(), "bus")
	t.Setenv("DBUS_SYSTEM_BUS_ADDRESS", socket)
	absent := func(what string) {
		if got, err := new(Logind).Desktops(t.Context()); got != nil || err != nil {
			t.Errorf("without %s: %v, %v", what, got, err)
		}
	}
	absent("a bus")
	serve(t, "dbus-daemon", "--session", "--print-address", "--address", socket)
	absent("logind")

	bus, err := dbus.Connect(socket)
	check(t, err)
	defer bus.Close()
	type session struct {
		ID         string
		UID        uint32
		User, Seat string
		Path       dbus.ObjectPath
	}
	var sessions []session
	for id, kind := range map[string][2]string{"desk": {"x11", "user"}, "login": {"wayland", "greeter"}, "console": {"tty", "user"}} {
		s := session{ID: id, Seat: "seat0", Path: dbus.ObjectPath("/org/freedesktop/login1/session/" + id)}
		sessions = append(sessions, s)
		check(t, bus.ExportMethodTable(map[string]any{"GetAll": func(string) (map[string]any, *dbus.Error) {
			return map[string]any{"Type": kind[0], "Class": kind[1], "Active": true, "Display": ":4", "Timestamp": uint64(1e6), "IdleHint": true, "IdleSinceHint": uint64(2e6)}, nil
		}}, s.Path, "org.freedesktop.DBus.Properties"))
	}
	check(t, bus.ExportMethodTable(map[string]any{"ListSessions": func() ([]session, *dbus.Error) { return sessions, nil }}, "/org/freedesktop/login1", logind+".Manager"))
	_, err = bus.RequestName(logind, 0)
	check(t, err)

	var l Logind
	for range 2 { // the connection is kept
		got, err := l.Desktops(t.Context())
		if want := (Desktop{Display: ":4", X11: true, Began: time.Unix(1, 0), Idle: true, Changed: time.Unix(2, 0)}); err != nil || len(got) != 1 || got[0] != want {
			t.Errorf("%+v, %v", got, err)
		}
	}
}

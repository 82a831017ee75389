package service

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestOnlyALivingLoopIsVouchedFor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "n")
	systemd, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", path)
	t.Setenv("WATCHDOG_USEC", "15000")
	t.Setenv("WATCHDOG_PID", "")
	hear := func(within time.Duration) string {
		notice := make([]byte, 256)
		_ = systemd.SetReadDeadline(time.Now().Add(within))
		n, _, _ := systemd.ReadFrom(notice)
		return string(notice[:max(n, 0)])
	}
	expect := func(want string) {
		t.Helper()
		if got := hear(time.Minute); got != want {
			t.Fatalf("heard %q, want %q", got, want)
		}
	}
	calls, stop := Attend(t.Context(), slog.New(slog.DiscardHandler), func() error { return errors.New("line 1\nREADY=0") })
	for _, want := range []string{"READY=1", "WATCHDOG=1", "WATCHDOG=1"} {
		if got := hear(50 * time.Millisecond); got != "" {
			t.Fatalf("heard %q while the loop was stuck", got)
		}
		(<-calls)()
		expect(want)
	}

	if err := syscall.Kill(os.Getpid(), syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	for got := ""; !strings.HasPrefix(got, "RELOADING=1\nMONOTONIC_USEC="); got = hear(time.Minute) {
		(<-calls)()
	}
	expect("READY=1\nSTATUS=The old settings stay: line 1 READY=0")
	stop()
	expect("STOPPING=1")
}

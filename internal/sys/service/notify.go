// Package service is what run and watch need in order to be a system's service.
package service

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/fetchagent/fetchagent/internal/sys/logging"
	"github.com/fetchagent/fetchagent/internal/text/plain"
)

// Attend tells systemd, if it listens, how a command's main loop is doing, and
// answers SIGHUP with reload. The loop must run each function that comes from
// calls. So nothing is said of a loop that has not begun, a stuck one leaves
// the watchdog unfed, and reload may touch what the loop owns.
func Attend(ctx context.Context, log *slog.Logger, reload func() error) (calls <-chan func(), stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	loop, hangups, done := make(chan func()), make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(hangups, syscall.SIGHUP)
	var feeds <-chan time.Time
	if limit, _ := daemon.SdWatchdogEnabled(false); limit > 0 {
		feeds = time.Tick(limit / 3)
	}
	notify := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			log.Warn("cannot notify systemd", "error", err)
		}
	}
	reloadAloud := func() {
		notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
		status := ""
		if err := reload(); err != nil {
			logging.Fault(log, err)
			log.Error("the old settings stay")
			status = "The old settings stay: " + plain.Line(err.Error())
		} else {
			log.Info("the configuration was read again")
		}
		notify(daemon.SdNotifyReady + "\nSTATUS=" + status)
	}
	go func() {
		defer close(done)
		for next := func() { notify(daemon.SdNotifyReady) }; ctx.Err() == nil; {
			select {
			case loop <- next:
			case <-ctx.Done():
			}
			select {
			case <-feeds:
				next = func() { notify(daemon.SdNotifyWatchdog) }
			case <-hangups:
				next = reloadAloud
			case <-ctx.Done():
			}
		}
		notify(daemon.SdNotifyStopping)
	}()
	return loop, func() {
		cancel()
		<-done
		signal.Stop(hangups)
	}
}

package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"

	manager "github.com/kardianos/service"

	"github.com/fetchagent/fetchagent/internal/sys/logging"
)

// The names of `watch` and `run` as services.
const (
	Name       = "fetchagent-watch"
	RunnerName = "fetchagent-run"
)

// State is how a service stands.
type State string

// The states.
const (
	Absent  State = "not-installed"
	Stopped State = "stopped"
	Running State = "running"
)

var errUseUnits = errors.New(`on Linux the package brings the services, as systemd units:
  sudo systemctl enable --now fetchagent-watch    follow the stock client
  sudo systemctl enable --now fetchagent-run      run tasks
  systemctl status fetchagent-watch fetchagent-run
  sudo systemctl disable --now fetchagent-watch`)

// definition describes the watcher, started with flags, to a system's service manager.
func definition(goos string, flags []string) (*manager.Config, error) {
	c := &manager.Config{
		Name: Name, DisplayName: "fetchagent watcher", Description: "Follows the stock BOINC client, and keeps what it forgets.",
		Arguments: append([]string{"watch"}, flags...),
	}
	switch goos {
	case "windows":
		c.UserName = `NT AUTHORITY\LocalService`
		c.Option = manager.KeyValue{"DelayedAutoStart": true, "OnFailure": "restart", "OnFailureDelayDuration": "30s"}
		return c, nil
	case "darwin":
		// An agent of the user's, who may read the client's files, needs no root.
		home, err := os.UserHomeDir()
		c.Option = manager.KeyValue{"UserService": true, "RunAtLoad": true, "LogDirectory": filepath.Join(home, "Library", "Logs")}
		return c, err
	}
	return nil, errUseUnits
}

func open(p manager.Interface, flags []string) (manager.Service, error) {
	c, err := definition(runtime.GOOS, flags)
	if err != nil {
		return nil, err
	}
	return manager.New(p, c)
}

// Install has the system run `watch` with flags, from now on.
func Install(flags []string) error {
	s, err := open(nil, flags)
	if err != nil {
		return err
	}
	if err := s.Install(); err != nil {
		return explain(err)
	}
	if err := s.Start(); err != nil {
		return fmt.Errorf("%s is installed, but did not start: %w", Name, err)
	}
	return nil
}

// Uninstall stops the watcher and removes its service. Its history stays.
func Uninstall() error {
	s, err := open(nil, nil)
	if err != nil {
		return err
	}
	if _, err := s.Status(); errors.Is(err, manager.ErrNotInstalled) {
		return err
	}
	_ = s.Stop() // fails if it is not running
	return explain(s.Uninstall())
}

// Status asks the service manager.
func Status() (State, error) {
	s, err := open(nil, nil)
	if err != nil {
		return "", err
	}
	switch status, err := s.Status(); {
	case errors.Is(err, manager.ErrNotInstalled):
		return Absent, nil
	case status == manager.StatusRunning:
		return Running, err
	default:
		return Stopped, err
	}
}

func explain(err error) error {
	if errors.Is(err, os.ErrPermission) && runtime.GOOS == "windows" {
		return fmt.Errorf("%w; use a terminal that was opened with \"Run as administrator\"", err)
	}
	return err
}

// Host runs the program and returns its exit status. Windows stops a service by
// a message and not a signal, and gives it no stderr: there the program gets a
// context that the message ends, and the event log. Elsewhere that is nil.
func Host(ctx context.Context, run func(context.Context, logging.Sink) int) int {
	if runtime.GOOS != "windows" || manager.Interactive() {
		return run(ctx, nil)
	}
	p := &program{run: run, status: make(chan int, 1)}
	if s, err := open(p, nil); err != nil || s.Run() != nil {
		return 1
	}
	return 0
}

// program is what Windows starts and stops.
type program struct {
	run    func(context.Context, logging.Sink) int
	cancel context.CancelFunc
	status chan int
}

func (p *program) Start(s manager.Service) error {
	events, err := s.SystemLogger(nil)
	if err != nil {
		return err
	}
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(context.Background())
	go func() {
		status := p.run(ctx, func(level slog.Level, line string, _ map[string]string) error {
			switch {
			case level >= slog.LevelError:
				return events.Error(line)
			case level >= slog.LevelWarn:
				return events.Warning(line)
			}
			return events.Info(line)
		})
		if ctx.Err() == nil {
			os.Exit(status) // Windows restarts only a service that dies
		}
		p.status <- status
	}()
	return nil
}

func (p *program) Stop(manager.Service) error {
	p.cancel()
	if status := <-p.status; status != 0 {
		return fmt.Errorf("exit status %d", status)
	}
	return nil
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/statedb"
	"github.com/fetchagent/fetchagent/internal/client/store"
	"github.com/fetchagent/fetchagent/internal/sys/private"
	"github.com/fetchagent/fetchagent/internal/sys/service"
)

// runLog, in the data directory, has what a runner without a window says.
const runLog = "run.log"

// newLogOn is what Windows starts at log-on, in a window that goes when the command ends.
func newLogOn(g *globals) *cobra.Command {
	// Else cobra takes a start by Explorer for a double click, and only tells how to open a terminal.
	if len(os.Args) > 1 {
		cobra.MousetrapHelpText = ""
	}
	return &cobra.Command{Use: "log-on", Hidden: true, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		_, err := g.startRunner()
		return err
	}}
}

func (g *globals) runnerCommand(words ...string) (command []string, dir string, err error) {
	if dir, err = g.dataPath(); err != nil {
		return nil, "", err
	}
	self, err := os.Executable()
	flags, flagsErr := g.namingFiles(dir)
	return slices.Concat([]string{self}, words, flags), dir, errors.Join(err, flagsErr)
}

// startRunner returns a channel that tells, with its last words, if the runner ends.
func (g *globals) startRunner() (ended <-chan error, err error) {
	if _, err := service.AtLogOn(); err != nil {
		return nil, err
	}
	command, dir, err := g.runnerCommand("run")
	if err != nil {
		return nil, err
	}
	log, from, err := openRunLog(dir)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	runner := exec.Command(command[0], command[1:]...)
	runner.Dir, runner.Stderr = dir, log
	if err := service.Detach(runner); err != nil {
		return nil, err
	}
	end := make(chan error, 1)
	go func() {
		_ = runner.Wait() // its log says more
		said, _ := os.ReadFile(log.Name())
		end <- fmt.Errorf("run ended at once:\n%s", strings.TrimSpace(string(said[min(from, int64(len(said))):])))
	}()
	return end, nil
}

// openRunLog also returns where the new lines begin. A log that has grown large is first set aside.
func openRunLog(dir string) (log *os.File, from int64, err error) {
	const largeBytes = 8 << 20
	path := filepath.Join(dir, runLog)
	if info, err := os.Stat(path); err == nil && info.Size() > largeBytes {
		_ = os.Rename(path, path+".old") // else it grows on
	}
	if err := private.MkdirAll(dir); err != nil {
		return nil, 0, err
	}
	if log, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, store.FileMode); err == nil {
		from, _ = log.Seek(0, io.SeekEnd)
	}
	return log, from, err
}

func (g *globals) installRunner(ctx context.Context) error {
	command, dir, err := g.runnerCommand("service", "log-on")
	if err != nil {
		return err
	}
	if other, err := runnerDir(); err != nil {
		return err
	} else if other != "" && !strings.EqualFold(other, dir) {
		return fmt.Errorf("run is installed already, for %s; `fetchagent service uninstall --run` ends that", other)
	}
	if err := service.SetAtLogOn(command); err != nil || answers(ctx, dir) {
		return err
	}
	ended, err := g.startRunner()
	for err == nil && !answers(ctx, dir) {
		select {
		case err = <-ended:
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
	if err != nil {
		return fmt.Errorf("%s is installed, but did not start: %w", service.RunnerName, err)
	}
	return nil
}

// uninstallRunner returns when tasks have checkpointed and the data directory is free.
func uninstallRunner(ctx context.Context) error {
	dir, err := runnerDir()
	if err != nil {
		return err
	} else if dir == "" {
		return errors.New("run is not installed")
	}
	if err := service.SetAtLogOn(nil); err != nil {
		return err
	}
	client, err := api.Dial(ctx, dir)
	if errors.Is(err, api.ErrNoAnswer) {
		return err
	} else if err != nil {
		return nil //nolint:nilerr // it is not running
	}
	if err := client.Quit(ctx); err != nil {
		return err
	}
	for ctx.Err() == nil {
		if db, err := statedb.Open(dir); err == nil {
			return db.Close()
		} else if !errors.Is(err, statedb.ErrInUse) {
			return err
		}
	}
	return ctx.Err()
}

// runnerDir returns the data directory of the runner that starts at log-on, or "".
func runnerDir() (string, error) {
	command, err := service.AtLogOn()
	if len(command) == 0 {
		return "", err
	}
	return command[len(command)-1], nil
}

func answers(ctx context.Context, dir string) bool {
	_, err := api.Dial(ctx, dir)
	return err == nil
}

func runnerState(ctx context.Context) (service.State, error) {
	switch dir, err := runnerDir(); {
	case dir == "":
		return service.Absent, err
	case answers(ctx, dir):
		return service.Running, nil
	}
	return service.Stopped, nil
}

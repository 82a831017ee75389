// Command fetchagent asks BOINC projects for work that each GPU can run, and
// explains what comes back.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/fetchagent/fetchagent/internal/demoapp"
	"github.com/fetchagent/fetchagent/internal/plain"
	"github.com/fetchagent/fetchagent/internal/runner"
)

// Exit statuses.
const (
	exitFailed   = 1
	exitUsage    = 2
	exitFindings = 3
)

// exitStatus ends the program without a further message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	runner.Supervise()
	demoapp.Main()
	os.Exit(execute())
}

func execute() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends us at once

	var g globals
	cmd, err := newRoot(&g).ExecuteContextC(ctx)
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	}
	fmt.Fprintln(os.Stderr, "fetchagent:", plain.Block(err.Error()))
	if !g.started || errors.As(err, new(usageError)) {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

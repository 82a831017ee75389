// Package cli is the command line. Each command lies beside its view: a struct
// whose exported fields are its JSON, with a WriteText method for the terminal.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/fetchagent/fetchagent/internal/sys/logging"
	"github.com/fetchagent/fetchagent/internal/sys/service"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/internal/text/plain"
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

// Main runs the command line, and exits.
func Main() {
	demoapp.Main()
	os.Exit(service.Host(context.Background(), execute))
}

func execute(ctx context.Context, systemLog logging.Sink) int {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends us at once

	var g globals
	if g.log.system = systemLog; logging.UnderJournal() {
		g.log.system = logging.Journal
	}
	root := newRoot(&g)
	root.SetIn(interruptible{ctx.Done(), os.Stdin})
	if named, _, err := root.Find(os.Args[1:]); err == nil {
		defer endOnSignal(ctx, named.Name())()
	}
	cmd, err := root.ExecuteContextC(ctx)
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	case g.started && !g.log.forPeople() && !errors.As(err, new(usageError)):
		logging.Fault(g.logger(cmd), err)
		return exitFailed
	}
	fmt.Fprintln(os.Stderr, "fetchagent:", plain.Block(err.Error()))
	if !g.started || errors.As(err, new(usageError)) {
		if cmd.HasParent() {
			fmt.Fprintln(os.Stderr, "Usage:", cmd.UseLine())
		}
		fmt.Fprintf(os.Stderr, "Run '%s --help' for more.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
)

// agentFlags are the flags of the commands that work on our own state.
type agentFlags struct {
	host        hostFlags
	probes      bool
	allowRemote bool
	report      coproc.Options
	stall       time.Duration
	purpose     agent.Purpose
	confine     *bool // nil for a command without that setting
}

// addHost is for a command that needs to know the cards.
func (f *agentFlags) addHost(cmd *cobra.Command) {
	f.probes = true
	f.host.addFlags(cmd)
}

// acceptHost is for the others, so that a script can give every command the same flags.
func (f *agentFlags) acceptHost(cmd *cobra.Command) {
	f.host.addFlags(cmd)
	for _, name := range []string{"host", "sysroot", "probe-timeout"} {
		_ = cmd.Flags().MarkHidden(name)
	}
}

func (f *agentFlags) addTimeout(cmd *cobra.Command) {
	cmd.Flags().Var(durationIn(&f.stall, 0, 0, 24*time.Hour), "timeout", "give up on a server that sends nothing for this long; 0s is 2m for requests and 5m for files")
}

// addRequests is for a command that makes scheduler requests.
func (f *agentFlags) addRequests(cmd *cobra.Command) {
	f.addHost(cmd)
	f.addTimeout(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.allowRemote, "allow-remote", false, "let a replayed host talk to projects beyond loopback")
	flags.Var(oneOf(&f.report.Policy, coproc.ByClass, coproc.Floor, coproc.Stock), "report", "describe unlike cards by this `POLICY`: class, floor or stock")
	flags.BoolVar(&f.report.UsableMemory, "usable-memory", false, "report the memory that the driver leaves, not that on the board")
}

func (f *agentFlags) options(g *globals, cmd *cobra.Command) agent.Options {
	o := agent.Options{Log: g.logger(cmd), Report: f.report, Stall: f.stall, Purpose: f.purpose, Unconfined: f.confine != nil && !*f.confine}
	if f.probes {
		o.LoopbackOnly = f.host.replayed() && !f.allowRemote
		o.Probe = func(ctx context.Context) (probe.Host, error) { return f.host.load(ctx, g) }
	}
	return o
}

// ownOptions is options for the data directory.
func (f *agentFlags) ownOptions(g *globals, cmd *cobra.Command) (o agent.Options, err error) {
	g.preferService(cmd)
	o = f.options(g, cmd)
	o.Dir, err = g.dataDir()
	return o, err
}

// order has the running agent, or else this process, carry out an order, and
// prints the view of its result. Only a fetch has one along with an error.
func order[O, R any](f *agentFlags, g *globals, cmd *cobra.Command, method func(api.Agent, context.Context, O) (R, error), o O, view func(R) output.View) error {
	options, err := f.ownOptions(g, cmd)
	if err != nil {
		return err
	}
	a, done, err := agent.Reach(cmd.Context(), options)
	if _, absent := os.Stat(installed.Running); errors.Is(err, agent.ErrNothingToControl) && absent == nil {
		return fmt.Errorf("%w; to reach the running service, use sudo", err)
	} else if errors.Is(err, agent.ErrNothingToControl) {
		return fmt.Errorf("%w; for an agent under another account or directory, use sudo or --data-dir", err)
	} else if err != nil {
		return err
	}
	result, err := method(a, cmd.Context(), o)
	// The directory is let go first, as whoever reads the output may take long.
	closed := done()
	if fetched, _ := any(result).(*api.Fetched); err == nil || fetched != nil {
		err = errors.Join(err, g.print(cmd, view(result)))
	}
	return errors.Join(err, closed)
}

// optional returns the one argument, or "".
func optional(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

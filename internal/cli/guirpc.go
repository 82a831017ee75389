package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/guiserver"
)

// guiRPC is --gui-rpc.
type guiRPC struct{ address string }

const guiRPCFlag, guiRPCOff = "gui-rpc", "off"

func (r *guiRPC) addFlag(cmd *cobra.Command) {
	address := checked[string]{&r.address, func(text string) (_ string, err error) {
		if text != "" && text != guiRPCOff {
			_, _, err = guiserver.SplitAddress(text)
		}
		return text, err
	}, "string"}
	cmd.Flags().Var(address, guiRPCFlag, "serve BOINC Manager and boinccmd at this `ADDR`, such as 127.0.0.1:"+guirpc.DefaultPort+", or a port; off overrides import")
}

// serve answers from when the agent begins to run until stop. An address that was typed
// must be free. One that was only set is waited for, as a stock client that took it
// at boot must not keep us from computing.
func (r *guiRPC) serve(cmd *cobra.Command, a *agent.Agent) (stop func(), err error) {
	address := r.address
	if address == "" {
		if address, err = guiserver.SavedAddress(a.Dir); err != nil {
			return nil, err
		}
	}
	if address == "" || address == guiRPCOff {
		return func() {}, nil
	}
	server, err := guiserver.New(a, a.Dir, a.Log)
	if err != nil {
		return nil, fmt.Errorf("the GUI RPC has no password: %w", err)
	}
	// While tasks checkpoint after a signal, a viewer can still look on.
	ctx, cancel := context.WithCancel(context.WithoutCancel(cmd.Context()))
	listen := func() (net.Listener, error) { return guiserver.Listen(ctx, address, a.Dir) }
	l, taken := listen()
	if taken != nil && cmd.Flags().Changed(guiRPCFlag) {
		cancel()
		return nil, fmt.Errorf("--%s: %w; if the stock client has that port, stop it or choose another", guiRPCFlag, taken)
	}
	running, onRun := make(chan struct{}), a.OnRun
	a.OnRun = func(a *agent.Agent) {
		onRun(a)
		close(running)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		select {
		case <-running:
		case <-ctx.Done():
		}
		if taken != nil {
			l = awaitPort(ctx, a.Log, taken, listen)
		}
		if l != nil {
			server.Serve(ctx, l)
		}
	})
	return func() {
		cancel()
		serving.Wait()
	}, nil
}

// awaitPort returns nil if ctx ends first.
func awaitPort(ctx context.Context, log *slog.Logger, why error, listen func() (net.Listener, error)) net.Listener {
	log.Warn("the GUI RPC is not served until its address can be had", "error", why, "fix", "If the stock client has the port, stop and disable its service.")
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(5 * time.Second):
			if l, err := listen(); err == nil {
				return l
			}
		}
	}
}

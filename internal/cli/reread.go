package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

func newReread(g *globals) *cobra.Command {
	f := agentFlags{purpose: agent.Controlling}
	cmd := &cobra.Command{
		Use:   "reread",
		Short: "Have the running agent read cc_config.xml, each app_config.xml and the preferences again",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("boinc-dir") {
				return usagef("reread is for fetchagent's own directory, which --data-dir names")
			}
			reread := func(a api.Agent, ctx context.Context, _ struct{}) (running bool, _ error) {
				_, running = a.(*api.Client)
				return running, a.Reread(ctx)
			}
			return order(&f, g, cmd, reread, struct{}{}, func(running bool) output.View {
				if !running {
					return done{"The configuration can be read, and takes effect with `fetchagent run`."}
				}
				return done{"The agent has read its configuration again."}
			})
		},
	}
	f.acceptHost(cmd)
	return cmd
}

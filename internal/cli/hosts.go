package cli

import (
	"github.com/spf13/cobra"
)

func newHosts(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "hosts",
		Short: "List the built-in hosts that --host takes by name",
		Long: `Hosts lists the built-in hosts: those on which the known faults of work fetch were
reported, and some modern ones. Their figures are typical of the cards, not recorded.`,
		Example: `  fetchagent hosts
  fetchagent probe --host vram-384mb`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			hosts, err := NewHosts()
			if err != nil {
				return err
			}
			return g.print(cmd, hosts)
		},
	}
}

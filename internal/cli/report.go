package cli

import (
	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/probe/coproc"
)

func newReport(g *globals) *cobra.Command {
	var host hostFlags
	var policy string
	var options coproc.Options
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Show how the GPUs would be described to a project",
		Long: `Report prints the <coprocs> blocks that requests would carry. A server reads one
block a vendor, so unlike cards need a policy:

  class   one description for each kind of card, sent in turn (what fetch does)
  floor   one description that all of a vendor's cards meet
  stock   the best card times a count, as the stock client does

Whether the stock client uses a 4 GB card beside a 6 GB one depends on its version.
This follows 8.3.0, which does, unless --host names a file that a client wrote.`,
		Example: `  fetchagent report --host gtx1660s-gtx1650
  fetchagent report --host hd4600-hd5800 --policy stock --use-all-gpus`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Policy, err = coproc.ParsePolicy(policy); err != nil {
				return usageError{err}
			}
			if options.UseAllGPUs && options.Policy != coproc.Stock {
				return usagef("--use-all-gpus goes with --policy stock; the others always use every card")
			}
			h, err := host.describe(cmd.Context())
			if err != nil {
				return err
			}
			return g.print(cmd, NewReport(h, options))
		},
	}
	host.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&policy, "policy", string(coproc.ByClass), "`POLICY`: class, floor or stock")
	flags.BoolVar(&options.UsableMemory, "usable-memory", false, "report the memory that the driver leaves, not that on the board")
	flags.BoolVar(&options.UseAllGPUs, "use-all-gpus", false, "with --policy stock: as if cc_config.xml set use_all_gpus")
	return cmd
}

package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func newProbe(g *globals) *cobra.Command {
	var host hostFlags
	var save string
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Show every GPU, and the host",
		Long: `Probe asks NVML, CUDA, OpenCL, CAL and the kernel about this machine's GPUs, and
lists each card once. A driver that crashes or hangs costs only its own facts. With
--verbose it shows where each fact came from, and where sources disagree.

--save writes what the sources said to a profile, which has no serial number or host
name in it. Anyone can replay that with --host.`,
		Example: `  fetchagent probe --verbose
  fetchagent probe --save my-host.yaml
  fetchagent probe --host coproc_info.xml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A replayed host is shown as its file tells it, without this machine's processor.
			h, err := host.describe(cmd.Context())
			if err != nil {
				return err
			}
			if host.replay == "" {
				h = completeHost(cmd.Context(), g, h)
			}
			if save != "" {
				profile, err := h.Profile()
				if err == nil {
					err = os.WriteFile(save, profile, 0o644)
				}
				if err != nil {
					return fmt.Errorf("saving the profile: %w", err)
				}
			}
			return g.print(cmd, NewProbe(h, save, g.verbose))
		},
	}
	host.addFlags(cmd)
	cmd.Flags().StringVar(&save, "save", "", "write a profile of the raw observations to `FILE`")
	return cmd
}

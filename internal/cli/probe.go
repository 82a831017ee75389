package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/probe"
)

func newProbe(g *globals) *cobra.Command {
	var host hostFlags
	var save string
	var live bool
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Show every GPU, and the host",
		Long: `Probe asks NVML, CUDA, OpenCL, CAL and the kernel about this machine's GPUs, and
lists each card once. A driver that crashes or hangs costs only its own facts. With
--verbose it shows where each fact came from, and where sources disagree.

--save writes what the sources said to a profile, which has no serial number or host
name in it. Anyone can replay that with --host.`,
		Example: `  fetchagent probe --verbose
  fetchagent probe --live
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
			var readings *telemetry.Evidence
			if live {
				readings = host.glance(cmd.Context(), h)
				h.Readings = output.List(readings.Cards, func(c *telemetry.Card) probe.Reading {
					c.Now.Card = c.ID
					return c.Now
				})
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
			return g.print(cmd, NewProbe(h, save, g.verbose).with(readings))
		},
	}
	host.addFlags(cmd)
	cmd.Flags().StringVar(&save, "save", "", "write a profile of the raw observations to `FILE`")
	cmd.Flags().BoolVar(&live, "live", false, "add what each card is doing now: load, memory in use, temperature, power, throttling and processes")
	return cmd
}

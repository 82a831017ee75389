package cli

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/stock/stockplan"
)

func newPlan(g *globals) *cobra.Command {
	client := stockClient{g: g, host: &hostFlags{}}
	var at float64 // as given
	policy, now := fetch.Device, float64(time.Now().Unix())
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what work would be asked for next, and why",
		Long: `Reads the stock client's data directory, or fetchagent's, and shows what would be asked of which
project, with a reason for every device that asks for nothing. It changes
nothing and contacts nobody.

The device policy is fetchagent's own: it plays the queue forward card by card.
The stock policy gives the stock client's decision, and so tells why that client
is not asking for work.`,
		Example: `  fetchagent plan --policy stock
  fetchagent plan --boinc-dir ./copy-of-boinc --now 2026-12-25T12:00:00Z --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if own, err := client.ownPlan(cmd, policy, at); err != nil {
				return err
			} else if own != nil {
				return g.print(cmd, own)
			}
			collectRarely()
			d, err := client.dir.read()
			if err != nil {
				return err
			}
			s, err := stockplan.Snapshot(d, policy, now)
			if err != nil {
				return err
			}
			view := NewPlan(policy, s, policy.Plan(s))
			view.NoteGaps(d)
			return g.print(cmd, view)
		},
	}
	client.dir.add(cmd)
	client.host.addFlags(cmd)
	cmd.Flags().TextVar(&policy, "policy", policy, "the `POLICY` to decide by: device or stock")
	cmd.Flags().Func("now", "decide as at `TIME`, in Unix seconds or as 2026-12-25T12:00:00Z (default: the present)", func(text string) (err error) {
		now, err = parseInstant(text)
		at = now
		return err
	})
	return cmd
}

func parseInstant(text string) (float64, error) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 && seconds < 1e11 {
		return seconds, nil
	}
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return 0, errors.New("want Unix seconds, or a time with its zone such as 2026-12-25T12:00:00Z")
	}
	return float64(t.UnixMilli()) / 1000, nil
}

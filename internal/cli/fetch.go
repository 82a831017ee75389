package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/lab/demo"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/detect"
)

func newFetch(g *globals) *cobra.Command {
	var f agentFlags
	var o api.Fetch
	var inDemo bool
	cmd := &cobra.Command{
		Use:        "fetch [URL]",
		SuggestFor: []string{"update"},
		Short:      "Ask for work that each card can run, and check the reply",
		Long: `Fetch probes the host, asks the attached projects for what the CPU and each kind of
card need, and audits each reply. It runs no task.

Tasks that nothing runs harm a project. So beyond loopback, fetch only shows what it
would ask for, unless run is active or you add --take-work.

Given the account manager's URL, it asks that for its orders now.`,
		Example: `  fetchagent fetch --demo
  fetchagent fetch --dry-run
  fetchagent fetch https://project.example/ --force`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.DryRun {
				f.purpose = agent.Reading
			}
			if o.Project = optional(args); !inDemo && !o.DryRun && namesManager(f, g, cmd, o.Project) {
				return syncManager(&f, g, cmd)
			} else if !inDemo {
				return order(&f, g, cmd, api.Agent.Fetch, o, func(r *api.Fetched) output.View { return NewFetch(r) })
			}
			if o.Project != "" {
				return usagef("--demo has a project of its own, and takes no URL")
			}
			ours, stock, err := demo.Fetch(cmd.Context(), f.demoOptions(g, cmd))
			if err != nil {
				return err
			}
			view := NewFetch(ours)
			view.CompareWithStock(stock)
			return g.print(cmd, view)
		},
	}
	f.addRequests(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&inDemo, "demo", false, "fetch for a built-in host from a built-in project; needs no GPU, account or network")
	flags.BoolVar(&o.Force, "force", false, "make exactly one request now to the project, or to each, whatever the waits, as the Manager's Update does")
	flags.BoolVar(&o.DryRun, "dry-run", false, "show what would be asked for, and contact nothing")
	flags.BoolVar(&o.TakeWork, "take-work", false, "take tasks from beyond loopback although run is not active")
	flags.DurationVar(&o.Wait, "wait", 30*time.Second, "wait up to this long for a project to allow the request for a further kind of card")
	cmd.MarkFlagsMutuallyExclusive("demo", "force")
	cmd.MarkFlagsMutuallyExclusive("demo", "dry-run")
	return cmd
}

// demoOptions leaves the data directory alone. The host is the demo's, unless --host names another.
func (f *agentFlags) demoOptions(g *globals, cmd *cobra.Command) agent.Options {
	f.host.replay = cmp.Or(f.host.replay, "demo")
	o := f.options(g, cmd)
	o.Probe = func(ctx context.Context) (probe.Host, error) {
		host, err := f.host.describe(ctx)
		if err != nil {
			return host, err
		}
		return detect.Complete(ctx, host, ""), nil
	}
	return o
}

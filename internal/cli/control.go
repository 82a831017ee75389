package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func newStatus(g *globals) *cobra.Command {
	var f agentFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show projects, cards and tasks",
		Long:  "Status shows each project's last exchange, what each card is doing, and the tasks that are held.\nWith --verbose it lists every task.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.order(g, cmd, agent.Order{Status: &agent.Status{EveryTask: g.verbose}})
		},
	}
	f.addHost(cmd)
	return cmd
}

const cardUsage = "`CARD`, by PCI address or a part of its name"

func newHistory(g *globals) *cobra.Command {
	var f agentFlags
	var order agent.History
	cmd := &cobra.Command{
		Use:     "history",
		Short:   "Show which card ran what, and how that ended",
		Example: "  fetchagent history --card 1650",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if order.Last < 1 {
				return usagef("--last must be at least 1")
			}
			return f.order(g, cmd, agent.Order{History: &order})
		},
	}
	f.addHost(cmd)
	cmd.Flags().StringVar(&order.Card, "card", "", "show only this "+cardUsage)
	cmd.Flags().IntVar(&order.Last, "last", 50, "show the last `N` runs; 10,000 are kept")
	return cmd
}

func newPause(g *globals, paused bool) *cobra.Command {
	var f agentFlags
	order := agent.Pause{Paused: paused}
	verb, short := "resume", "Undo a pause"
	if paused {
		verb, short = "pause", "Stop running and fetching on one card, for one project, or altogether"
	}
	cmd := &cobra.Command{
		Use:     verb + " [--card CARD | --project URL]",
		Short:   short,
		Long:    short + ". A pause lasts across restarts.\nFinished results are still uploaded and reported.",
		Example: "  fetchagent " + verb + " --card 01:00.0",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.order(g, cmd, agent.Order{Pause: &order})
		},
	}
	f.addHost(cmd)
	cmd.Flags().StringVar(&order.Card, "card", "", "only this "+cardUsage)
	cmd.Flags().StringVar(&order.Project, "project", "", "only this project, by `URL` or name")
	cmd.MarkFlagsMutuallyExclusive("card", "project")
	return cmd
}

func newCard(g *globals) *cobra.Command {
	const mostTasks = 64
	var f agentFlags
	var order agent.Share
	cmd := &cobra.Command{
		Use:     "card CARD --tasks N",
		Short:   "Set how many tasks a card runs at once",
		Long:    "Card sets how many tasks share a card, which is named by PCI address or a part of its name.\nFewer run when their video memory would not fit. 0 leaves it to each project again.",
		Example: "  fetchagent card 1660 --tasks 2",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if order.Card = args[0]; order.Tasks < 0 || order.Tasks > mostTasks {
				return usagef("--tasks must be from 0 to %d", mostTasks)
			}
			return f.order(g, cmd, agent.Order{Share: &order})
		},
	}
	f.addHost(cmd)
	cmd.Flags().IntVar(&order.Tasks, "tasks", 0, "run up to `N` tasks at once")
	_ = cmd.MarkFlagRequired("tasks")
	return cmd
}

func newWork(g *globals) *cobra.Command {
	var f agentFlags
	var resource string
	cmd := &cobra.Command{
		Use:   "work stop|allow [URL]",
		Short: "Take no new work, or allow it again",
		Long: `Work stops or allows new tasks from one project or all, for one resource or all. Tasks
that are held go on. Allowing also lifts what fetchagent has barred after failures.`,
		Example: `  fetchagent work stop https://project.example/ --resource cpu
  fetchagent work allow`,
		ValidArgs: []string{"stop", "allow"},
		Args:      cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			order := agent.Work{Allowed: args[0] == "allow", Project: optional(args[1:]), Resource: wire.Resource(strings.ToLower(resource))}
			if !slices.Contains(cmd.ValidArgs, args[0]) {
				return usagef("say stop or allow, not %q", args[0])
			}
			if all := wire.Resources(); resource != "" && !slices.Contains(all[:], order.Resource) {
				return usagef("--resource is one of %v, not %q", all, resource)
			}
			return f.order(g, cmd, agent.Order{Work: &order})
		},
	}
	f.acceptHost(cmd)
	cmd.Flags().StringVar(&resource, "resource", "", "only this `RESOURCE`: cpu, nvidia, amd, intel or apple")
	return cmd
}

func newAbort(g *globals) *cobra.Command {
	var f agentFlags
	var order agent.Abort
	cmd := &cobra.Command{
		Use:   "abort TASK",
		Short: "End a task and give it back to its project",
		Long:  "Abort ends a task and reports it as aborted, which lowers this host's daily quota a little.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			order.Task = args[0]
			return f.order(g, cmd, agent.Order{Abort: &order})
		},
	}
	f.acceptHost(cmd)
	cmd.Flags().StringVar(&order.Project, "project", "", "the task's project, by `URL` or name, if several have one of that name")
	return cmd
}

package cli

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func newStatus(g *globals) *cobra.Command {
	f := agentFlags{purpose: agent.Reading}
	var notices, credit bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show projects, cards and tasks",
		Long:  "Status shows each project's last exchange, what each card is doing, the tasks that are held,\nand the files in transfer. With --verbose it lists every task and file.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			snapshot := func(a api.Agent, ctx context.Context, _ struct{}) (*api.Snapshot, error) { return a.Snapshot(ctx) }
			return order(&f, g, cmd, snapshot, struct{}{}, func(s *api.Snapshot) output.View {
				switch {
				case notices:
					return noticesView{noticeStatuses(s)}
				case credit:
					return newCreditView(s)
				}
				if s.Began == 0 {
					readings := f.host.glance(cmd.Context(), s.Host)
					s.AddReadings(readings)
					s.Findings = append(s.Findings, rules.OfTelemetry(readings, true)...)
				}
				return NewStatus(s, g.verbose)
			})
		},
	}
	f.addHost(cmd)
	f.addConfine(cmd, false)
	cmd.Flags().BoolVar(&notices, "notices", false, "show the projects' news instead")
	cmd.Flags().BoolVar(&credit, "credit", false, "show the credit of each day instead")
	cmd.MarkFlagsMutuallyExclusive("notices", "credit")
	return cmd
}

const cardUsage = "`CARD`, by PCI address, a part of its name, or vendor"

func newHistory(g *globals) *cobra.Command {
	f := agentFlags{purpose: agent.Reading}
	var o api.History
	cmd := &cobra.Command{
		Use:     "history",
		Short:   "Show which card ran what, and how that ended",
		Example: "  fetchagent history --card 1650",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.Last < 1 {
				return usagef("--last must be at least 1")
			}
			return order(&f, g, cmd, api.Agent.History, o, func(p api.Past) output.View { return newHistoryView(p) })
		},
	}
	f.addHost(cmd)
	cmd.Flags().Var(once(&o.Card), "card", "show only this "+cardUsage)
	cmd.Flags().IntVar(&o.Last, "last", 50, "show the last `N` runs; 10,000 are kept")
	return cmd
}

func newPause(g *globals, paused bool) *cobra.Command {
	f := agentFlags{purpose: agent.Controlling}
	var gpus, network, always, transfers bool
	o, mode := api.Pause{Paused: paused}, api.SetMode{Activity: api.Computing, Mode: api.Auto}
	verb, short := "resume", "Undo a pause"
	if paused {
		verb, short, mode.Mode = "pause", "Stop running and fetching on one card, for one project or task, or altogether", api.Never
	}
	cmd := &cobra.Command{
		Use:     verb + " [--card CARD | --project URL | --task TASK | --gpus | --network]",
		Short:   short,
		Long:    short + ". A pause lasts across restarts.\nFinished results are still uploaded and reported, unless the network is paused.",
		Example: "  fetchagent " + verb + " --card 01:00.0\n  fetchagent " + verb + " --gpus --for 2h",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch timed := cmd.Flags().Changed("for"); {
			case timed && mode.For <= 0:
				return usagef("--for must be a time above 0, such as 2h")
			case slices.Contains(slices.Concat(o.Cards, o.Projects, o.Tasks), ""):
				return usagef("a card, project or task needs a name")
			case transfers:
				return order(&f, g, cmd, api.Agent.Transfer, api.TransferOrder{}, func(c api.Changed) output.View { return retried(c) })
			case gpus:
				mode.Activity = api.GPUs
			case network:
				mode.Activity = api.Network
			case !timed && !always:
				return order(&f, g, cmd, api.Agent.Pause, o, func(c api.Changed) output.View { return pauseSet(o, c) })
			}
			if always {
				mode.Mode = api.Always
			}
			return order(&f, g, cmd, api.Agent.SetMode, mode, func(c api.Changed) output.View {
				s := c.Modes[mode.Activity]
				return done{ModeWords(mode.Activity, s, s.Until-mode.For.Seconds())}
			})
		},
	}
	f.addHost(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&o.Cards, "card", nil, "only this "+cardUsage+"; may be repeated, as may --project and --task")
	flags.StringArrayVar(&o.Projects, "project", nil, "only this project, by `URL` or name; with --task, the task's")
	flags.StringArrayVar(&o.Tasks, "task", nil, "only this `TASK`")
	flags.BoolVar(&gpus, "gpus", false, "only the work on GPUs")
	flags.BoolVar(&network, "network", false, "only requests and transfers")
	flags.DurationVar(&mode.For, "for", 0, "only for this long; not for a card, project or task")
	ofModes := []string{"gpus", "network", "for"}
	if !paused {
		flags.BoolVar(&always, "always", false, "go on whatever the preferences say of hours and batteries, until the next resume or pause")
		flags.BoolVar(&transfers, "transfers", false, "try now each file that waits after a failure")
		ofModes = append(ofModes, "always")
		for _, other := range append([]string{"card", "project", "task"}, ofModes...) {
			cmd.MarkFlagsMutuallyExclusive("transfers", other)
		}
	}
	for _, single := range []string{"card", "project", "task"} {
		for _, name := range ofModes {
			cmd.MarkFlagsMutuallyExclusive(single, name)
		}
	}
	cmd.MarkFlagsMutuallyExclusive("card", "project")
	cmd.MarkFlagsMutuallyExclusive("card", "task")
	cmd.MarkFlagsMutuallyExclusive("gpus", "network")
	return cmd
}

func newCard(g *globals) *cobra.Command {
	const mostTasks = 64
	f := agentFlags{purpose: agent.Controlling}
	var o api.Share
	var tasks string
	cmd := &cobra.Command{
		Use:   "card CARD --tasks N|auto [--app APP]",
		Short: "Set how many tasks a card runs at once, or have that measured",
		Long: `Card sets how many tasks share a card, which is named by PCI address, a part of its name,
its vendor, or "all". Fewer run when their video memory would not fit. With auto, it tries
more tasks of each app version and keeps the number that does most; status shows the trials.
0 leaves it to each project again. With --app it sets a limit for that app, which 0 lifts.`,
		Example: "  fetchagent card 1660 --tasks 2\n  fetchagent card all --tasks auto\n  fetchagent card all --app fold --tasks 1",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			tasks = strings.TrimSpace(tasks)
			if o.Card, o.Auto = args[0], strings.EqualFold(tasks, "auto"); !o.Auto {
				o.Tasks, err = strconv.Atoi(tasks)
			}
			switch ofApp := cmd.Flags().Changed("app") || o.Project != ""; {
			case err != nil || o.Tasks < 0 || o.Tasks > mostTasks:
				return usagef("--tasks must be from 0 to %d, or auto", mostTasks)
			case ofApp && strings.TrimSpace(o.App) == "":
				return usagef("a limit needs the name of its --app")
			case ofApp && o.Auto:
				return usagef("a limit for an app is a number; auto is for the whole card")
			}
			return order(&f, g, cmd, api.Agent.Share, o, func(c api.Changed) output.View { return shared(o, c) })
		},
	}
	f.addHost(cmd)
	cmd.Flags().StringVar(&tasks, "tasks", "", "run up to `N` tasks at once, or with auto the number that measures best")
	cmd.Flags().Var(once(&o.App), "app", "limit only this `APP`, by its short name")
	cmd.Flags().Var(once(&o.Project), "project", "the app's project, by `URL` or name; needed until a task of it has come")
	_ = cmd.MarkFlagRequired("tasks")
	return cmd
}

func newWork(g *globals) *cobra.Command {
	f := agentFlags{purpose: agent.Controlling}
	var resource string
	cmd := &cobra.Command{
		Use:   "work stop|allow [URL]",
		Short: "Take no new work, or allow it again",
		Long: `Work stops or allows new tasks from one project or all, for one resource or all. Tasks
that are held go on. Allowing also lifts what fetchagent has barred after failures,
and asks again at once where replies were empty.`,
		Example: `  fetchagent work stop https://project.example/ --resource cpu
  fetchagent work allow`,
		ValidArgs: []string{"stop", "allow"},
		Args:      cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			o := api.Work{Allowed: args[0] == "allow", Project: optional(args[1:]), Resource: wire.Resource(strings.ToLower(resource))}
			if !slices.Contains(cmd.ValidArgs, args[0]) {
				return usagef("say stop or allow, not %q", args[0])
			}
			if all := wire.Resources(); resource != "" && !slices.Contains(all[:], o.Resource) {
				return usagef("--resource is one of %v, not %q", all, resource)
			}
			return order(&f, g, cmd, api.Agent.Work, o, func(c api.Changed) output.View { return workSet(o, c) })
		},
	}
	f.acceptHost(cmd)
	cmd.Flags().Var(once(&resource), "resource", "only this `RESOURCE`: cpu, nvidia, amd, intel or apple")
	return cmd
}

func newAbort(g *globals) *cobra.Command {
	f := agentFlags{purpose: agent.Controlling}
	var o api.Abort
	var transfer bool
	cmd := &cobra.Command{
		Use:   "abort TASK | abort --transfer FILE",
		Short: "End a task and give it back to its project",
		Long:  "Abort ends a task and reports it as aborted, which lowers this host's daily quota a little.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.Task = args[0]; transfer {
				return order(&f, g, cmd, api.Agent.Transfer, api.TransferOrder{Project: o.Project, File: args[0], Abort: true}, func(api.Changed) output.View {
					return done{"Gave up " + args[0] + ". The tasks that wait for it are reported as failed."}
				})
			}
			return order(&f, g, cmd, api.Agent.Abort, o, func(api.Changed) output.View {
				return done{"Aborted " + o.Task + ". The project is told with the next request."}
			})
		},
	}
	f.acceptHost(cmd)
	cmd.Flags().Var(once(&o.Project), "project", "the task's project, by `URL` or name, if several have one of that name")
	cmd.Flags().BoolVar(&transfer, "transfer", false, "give up a download or an upload, and so the tasks that wait for it")
	return cmd
}

package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/client/importer"
	"github.com/fetchagent/fetchagent/internal/client/transfer"
	"github.com/fetchagent/fetchagent/internal/lab/demo"
	"github.com/fetchagent/fetchagent/internal/sys/private"
	"github.com/fetchagent/fetchagent/internal/sys/service"
	"github.com/fetchagent/fetchagent/internal/sys/session"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/detect"
)

type runFlags struct {
	agentFlags
	page                            statusPage
	gui                             guiRPC
	untilIdle, demo, normalPriority bool
}

func newRun(g *globals) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Fetch, run, upload and report tasks, each on a card that fits it (Linux, Windows)",
		Long: `Run does the whole work of a BOINC client for the attached projects, until it is
stopped. Ctrl-C or SIGTERM lets tasks checkpoint first; SIGHUP rereads the configuration.

While it runs, the other commands go through it: status, fetch, attach, detach, pause,
resume, work, card, abort and history.`,
		Example: `  fetchagent run --demo
  fetchagent run --until-idle
  fetchagent run --status-listen 127.0.0.1:31420
  fetchagent run --gui-rpc 127.0.0.1:31416`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := agent.CanRun(); err != nil {
				return err
			}
			if err := f.page.listen(); err != nil {
				return err
			}
			defer f.page.close()
			if f.demo {
				return f.runDemo(g, cmd)
			}
			return f.run(g, cmd)
		},
	}
	f.addRequests(cmd)
	f.addConfine(cmd, true)
	f.page.addFlag(cmd)
	f.gui.addFlag(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.untilIdle, "until-idle", false, "report each result at once, and end when no task is held and none comes")
	flags.BoolVar(&f.demo, "demo", false, "do all the work of a built-in project on a built-in host; needs no GPU, compiler or network")
	flags.BoolVar(&f.normalPriority, "normal-priority", false, "do not lower the priority of applications")
	cmd.MarkFlagsMutuallyExclusive("demo", guiRPCFlag)
	return cmd
}

func (f *runFlags) runDemo(g *globals, cmd *cobra.Command) error {
	o := f.demoOptions(g, cmd)
	o.OnRun = f.page.serveAgent(o.Log)
	if g.log.forPeople() && !g.json && g.log.level.Level() == slog.LevelInfo && !cmd.Flags().Changed("log-level") {
		// Some two hundred steps would bury the story.
		fmt.Fprintln(cmd.ErrOrStderr(), demoOpening)
		o.Log = textLogger(cmd, slog.LevelWarn)
	}
	r, err := demo.Run(cmd.Context(), o)
	if err != nil {
		return err
	}
	return g.print(cmd, newDemoView(r))
}

func (f *runFlags) run(g *globals, cmd *cobra.Command) error {
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	var bars *transfer.Bars
	if term.IsTerminal(int(os.Stderr.Fd())) && g.log.forPeople() {
		bars = transfer.NewBars(os.Stderr)
		cmd.SetErr(bars)
	}
	o, err := f.ownOptions(g, cmd)
	if err != nil {
		return err
	}
	o.Bars, o.UntilIdle, o.NormalPriority = bars, f.untilIdle, f.normalPriority
	o.OnRun, o.Sensors = f.page.serveAgent(o.Log), agent.MachineSensors(f.host.sysroot())
	if o.Sensors.Session, err = session.Watch(stop); err != nil {
		o.Log.Warn("sleep, log-off and Remote Desktop will go unnoticed", "error", err)
	} else {
		defer o.Sensors.Session.Close()
	}
	o.Cards = &telemetry.Follower{Sampler: f.host.monitor()}
	var a *agent.Agent
	var stopAttending func()
	o.Calls, stopAttending = service.Attend(ctx, o.Log, func() error {
		return g.reloadSettings(cmd, func() error { return a.Reload(f.report, f.stall) })
	})
	defer stopAttending()

	a, err = agent.Open(ctx, o)
	if err != nil {
		return err
	}
	defer a.Close()
	if power, cure := private.Privilege(); power != "" {
		o.Log.Warn("running as " + power + ", so the projects' programs are too; " + cure)
	}
	if !f.host.replayed() && stockClientHasWork(ctx, a.Dir) {
		if err := divideCards(cmd, a); err != nil {
			return err
		}
	}
	stopServing, err := f.gui.serve(cmd, a)
	if err != nil {
		return err
	}
	defer stopServing()
	if err := a.Run(ctx); err != nil || !g.json {
		return err
	}
	s, err := a.Snapshot(ctx)
	if err != nil {
		return err
	}
	return g.print(cmd, NewStatus(s, false))
}

// stockClientHasWork reports whether one runs that may have a project. One that import has emptied has none.
func stockClientHasWork(ctx context.Context, agentDir string) bool {
	pids, _ := detect.StockClients(ctx)
	return slices.ContainsFunc(pids, func(pid int) bool {
		dir, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
		if err != nil { // it is another account's
			dir = importer.Source(agentDir)
		}
		return dir == "" || !emptied(dir)
	})
}

// divideCards warns of a stock client, and on a terminal offers to leave it its cards.
func divideCards(cmd *cobra.Command, a *agent.Agent) error {
	ctx := cmd.Context()
	s, err := a.Snapshot(ctx)
	if err != nil {
		return err
	}
	offer := proposeDivision(s.Host.Keep(func(d *probe.Device) bool {
		return d.Usable() && !slices.ContainsFunc(s.Devices, func(o api.Device) bool { return o.ID == d.ID && o.Paused })
	}))
	a.Log.Warn("a stock BOINC client is running on this machine, and neither knows what the other runs", "fix", offer.Advice)
	if len(offer.Leave) == 0 || !term.IsTerminal(int(os.Stdin.Fd())) {
		return nil
	}
	if yes, err := ask(cmd, os.Stderr, offer.Question); !yes || err != nil {
		return ctx.Err() // no answer is a no
	}
	_, err = a.Pause(ctx, api.Pause{Cards: offer.Leave, Paused: true})
	return err
}

package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/client/importer"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

func newImport(g *globals) *cobra.Command {
	return newHandover(g, importer.Import, &cobra.Command{
		Use:   "import",
		Short: "Take over from the stock client: this computer's identity, projects, settings and tasks",
		Long: `Import moves all that a stopped stock client has into fetchagent: projects, keys, account
manager, preferences, queued tasks, checkpoints and results. Projects see the same
computer, and the Manager connects as before. The stock client is left
attached to nothing. If import is cut short, run it again. Export is the way back.`,
		Example: `  sudo systemctl disable --now boinc-client
  sudo fetchagent import
  sudo systemctl enable --now fetchagent-run`,
	})
}

func newExport(g *globals) *cobra.Command {
	return newHandover(g, importer.Export, &cobra.Command{
		Use:   "export",
		Short: "Hand everything back to the stock client, as it now stands",
		Long: `Export undoes import. Both clients must be stopped, and the stock client attached to
nothing. It then goes on with fetchagent's projects, settings, tasks and checkpoints,
and fetchagent is left attached to nothing. If export is cut short, run it again.`,
		Example: `  sudo systemctl disable --now fetchagent-run
  sudo fetchagent export
  sudo systemctl enable --now boinc-client`,
	})
}

func newHandover(g *globals, move func(context.Context, importer.Options) (*importer.Report, error), cmd *cobra.Command) *cobra.Command {
	var o importer.Options
	var yes bool
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		// Root stays root, as the two directories may have different owners.
		g.preferService(cmd)
		o.Volunteer, _ = strconv.Atoi(os.Getenv("SUDO_UID")) // unset without sudo
		if o.AgentDir, err = g.dataPath(); err != nil {
			return err
		}
		view := func(r *importer.Report) *handoverView { return newHandoverView(cmd.Name(), r, g.verbose) }
		shown := false
		o.Confirm = func(r *importer.Report) (bool, error) {
			out := cmd.OutOrStdout()
			if g.json {
				if out = cmd.ErrOrStderr(); yes {
					return true, nil
				}
			}
			shown = true
			if err := output.Text(out, func(w io.Writer) { view(r).writePlan(w); fmt.Fprintln(w) }); err != nil || yes {
				return yes, err
			}
			return ask(cmd, out, "Go ahead?")
		}
		r, err := move(cmd.Context(), o)
		if err != nil {
			return err
		}
		v := view(r)
		v.planShown = shown
		if err := g.print(cmd, v); err != nil || r.Outcome != importer.Declined {
			return err
		}
		// So that a line which goes on to start the other service stops here.
		return exitStatus(exitFailed)
	}
	flags := cmd.Flags()
	flags.StringVar(&o.StockDir, "boinc-dir", "", "the stock client's data `DIR` (default: the one that was imported, or where this platform keeps it)")
	_ = cmd.MarkFlagDirname("boinc-dir") // fails only for a flag that does not exist
	flags.BoolVar(&o.DryRun, "dry-run", false, "show what would change hands, and change nothing")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask")
	new(agentFlags).acceptHost(cmd)
	return cmd
}

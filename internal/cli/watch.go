package cli

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/diagnose/watch"
	"github.com/fetchagent/fetchagent/internal/stock/change"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/sys/service"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/web"
)

type watchFlags struct {
	client          stockClient
	page            statusPage
	fix             bool
	interval, limit time.Duration
}

func newWatch(g *globals) *cobra.Command {
	f := watchFlags{client: stockClient{g: g, host: &hostFlags{}}}
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Follow the stock client, and keep what it forgets",
		Long: `Follows the stock client, across its restarts, until interrupted. It audits each
exchange with a project, and records how much GPU memory each app version needs,
which card ran each task and how that ended. From that history, which doctor
reads too, it finds an app that fails on one card only and a task that is stuck.

It changes nothing unless --fix is given, and then cures only what makes tasks
fail. With --json, events go to stderr and one object is printed at the end.
SIGHUP rereads the settings.`,
		Example: `  fetchagent watch
  fetchagent watch --fix
  fetchagent watch --status-listen 127.0.0.1:31421
  fetchagent watch --for 8h --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.limit < 0 {
				return usagef("--for cannot be negative")
			}
			dataDir, err := g.dataDir()
			if err = errors.Join(err, f.client.locate(cmd)); err != nil {
				return err
			}
			if f.client.dir.packed {
				return errors.New("nothing happens in a bundle; doctor reads one")
			}
			target := f.client.target
			return f.run(g, cmd, watch.Options{Target: target, HistoryPath: history.Path(dataDir, target.Dir), Interval: f.interval, Journal: f.journal(g), Sampler: f.client.host.monitor()})
		},
	}
	f.client.addFlags(cmd)
	f.page.addFlag(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.fix, "fix", false, "add an exclusion or correct gpu_usage, without asking, when that stops tasks failing")
	flags.Var(durationIn(&f.interval, watch.DefaultInterval, 10*time.Millisecond, time.Hour), "interval", "how often to ask a quiet client what runs")
	flags.DurationVar(&f.limit, "for", 0, "end after this long")
	return cmd
}

// journal is "" unless the watcher may change things.
func (f *watchFlags) journal(g *globals) (journal change.Journal) {
	if f.fix {
		journal, _ = g.journal() // fails only as dataDir does
	}
	return journal
}

func (f *watchFlags) run(g *globals, cmd *cobra.Command, options watch.Options) error {
	ctx, out, log, v := cmd.Context(), cmd.OutOrStdout(), g.logger(cmd), newWatchView(g.verbose)
	if g.json {
		out = cmd.ErrOrStderr()
	}
	if f.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.limit)
		defer cancel()
	}
	options.OnEvent = func(e watch.Event) {
		if g.log.forPeople() {
			_ = output.Text(out, func(w io.Writer) { v.Add(w, e) }) // the history is worth keeping even if nobody reads this
		} else {
			v.Log(log, e)
		}
	}
	w, err := watch.New(options)
	if err != nil {
		return err
	}
	if err := f.page.listen(); err != nil {
		return err
	}
	defer f.page.close()
	f.page.serve(log, func(ctx context.Context) (v *web.Overview, err error) {
		err = w.Look(ctx, func(s watch.Sight) { v = WatchOverview(s) })
		return v, err
	})
	var stopAttending func()
	w.Calls, stopAttending = service.Attend(ctx, log, func() error {
		return g.reloadSettings(cmd, func() error {
			w.Retune(f.interval, f.journal(g))
			return nil
		})
	})
	defer stopAttending()
	if err := w.Run(ctx); err != nil {
		return err
	}
	if !g.log.forPeople() && !g.json {
		log.Info("stopped", "exchanges", v.Exchanges, "failed", v.Failures)
		return nil
	}
	v.End(w.History())
	return g.print(cmd, v)
}

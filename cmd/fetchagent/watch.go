package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/render"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/watch"
	"github.com/fetchagent/fetchagent/internal/web"
)

func newWatch(g *globals) *cobra.Command {
	client := stockClient{g: g, host: &hostFlags{}}
	var options watch.Options
	var page statusPage
	var fix bool
	var limit time.Duration
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Follow the stock client, and keep what it forgets",
		Long: `Follows the stock client, across its restarts, until interrupted. It audits each
exchange with a project, and records how much GPU memory each app version needs,
which card ran each task and how that ended. From that history, which doctor
reads too, it finds an app that fails on one card only and a task that is stuck.

It changes nothing unless --fix is given, and then cures only what makes tasks
fail. With --json, events go to stderr and one object is printed at the end.`,
		Example: `  fetchagent watch
  fetchagent watch --fix
  fetchagent watch --status-listen 127.0.0.1:31421
  fetchagent watch --for 8h --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Interval < 10*time.Millisecond || options.Interval > time.Hour || limit < 0 {
				return usagef("--interval must be from 10ms to 1h, and --for not negative")
			}
			dataDir, err := g.dataDir()
			if err = errors.Join(err, client.locate(cmd)); err != nil {
				return err
			}
			if client.dir.packed {
				return errors.New("nothing happens in a bundle; doctor reads one")
			}
			if options.Target, options.HistoryPath = client.target, history.Path(dataDir, client.target.Dir); fix {
				options.Journal, _ = g.journal() // fails only as dataDir does
			}
			return runWatch(cmd, g, options, &page, limit)
		},
	}
	client.addFlags(cmd)
	page.addFlag(cmd)
	cmd.Flags().BoolVar(&fix, "fix", false, "add an exclusion or correct gpu_usage, without asking, when that stops tasks failing")
	cmd.Flags().DurationVar(&options.Interval, "interval", watch.DefaultInterval, "how often to ask a quiet client what runs")
	cmd.Flags().DurationVar(&limit, "for", 0, "end after this long")
	return cmd
}

func runWatch(cmd *cobra.Command, g *globals, options watch.Options, page *statusPage, limit time.Duration) error {
	ctx, out, v := cmd.Context(), cmd.OutOrStdout(), render.NewWatch(g.verbose)
	if g.json {
		out = cmd.ErrOrStderr()
	}
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	options.OnEvent = func(e watch.Event) {
		_ = render.Text(out, func(w io.Writer) { v.Add(w, e) }) // the history is worth keeping even if nobody reads this
	}
	w, err := watch.New(options)
	if err != nil {
		return err
	}
	if err := page.listen(); err != nil {
		return err
	}
	defer page.close()
	page.serve(g.logger(cmd), web.OfWatcher(w))
	if err := w.Run(ctx); err != nil {
		return err
	}
	v.End(w.Snapshot())
	return g.print(cmd, v)
}

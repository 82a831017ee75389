package cli

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/sys/loopback"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

type serveFlags struct {
	project string
	drop    uint
	manager bool
	older   olderFlags
	options testproject.Options
}

func newServe(g *globals) *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve [--project DIR] [--listen ADDR]",
		Short: "Run a test project on loopback",
		Long: `Serve runs a BOINC project that answers as the real scheduler does, until it is
stopped. Any client on this machine can attach to it, download signed programs, run
them, upload and report. It keeps everything in memory, and logs each request.

The project is described by a folder: catalog.json, config.xml and, if wanted,
config_aux.xml and plan_class_spec.xml. Without one it is the demo project.`,
		Example: `  fetchagent serve --listen 127.0.0.1:8080
  fetchagent serve --project ./project --drop-replies 1 --older resend-ignores-request`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.serve(g, cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.project, "project", "", "the project folder, `DIR` (default: the demo project)")
	flags.StringVar(&f.options.Listen, "listen", "127.0.0.1:0", "the loopback address, `ADDR`; port 0 takes a free one")
	flags.UintVar(&f.drop, "drop-replies", 0, "lose the first `N` replies that carry tasks, after acting on their requests")
	flags.Uint64Var(&f.options.Seed, "seed", 1, "the seed of the project's random choices")
	flags.BoolVar(&f.manager, "manager", false, "also play an account manager, whose orders are in the folder's "+testproject.OrdersFile)
	f.older.add(cmd)
	return cmd
}

func (f *serveFlags) serve(g *globals, cmd *cobra.Command) (err error) {
	if err := loopback.Check(f.options.Listen); err != nil {
		return usagef("--listen: %w", err)
	}
	source := testproject.Demo()
	if f.project != "" && !isDemo(f.project) {
		if source, err = loadProject(cmd, f.project); err != nil {
			return err
		}
		if f.options.Apps, err = testproject.ReadApps(os.DirFS(f.project), source); err != nil {
			return fmt.Errorf("%s: %w", f.project, err)
		}
	}
	if err := f.older.apply(&source.Config.Older); err != nil {
		return err
	}
	log := g.logger(cmd)
	f.options.OnExchange = func(x testproject.Exchange) { LogServed(log, x) }
	if err := f.readAccount(log); err != nil {
		return fmt.Errorf("%s: %w", f.project, err)
	}
	p, err := testproject.Start(source, f.options)
	if err != nil {
		return err
	}
	defer p.Close()
	p.DropReplies(int(f.drop))
	if err := g.print(cmd, NewServing(p, source, f.manager)); err != nil {
		return err
	}
	<-cmd.Context().Done()
	return nil
}

// readAccount takes from the folder the account's preferences, and the account manager's orders.
func (f *serveFlags) readAccount(log *slog.Logger) (err error) {
	if f.manager {
		f.options.Manager = &testproject.ManagerOptions{OnExchange: func(x testproject.ManagerExchange) { logManaged(log, x) }}
	}
	if f.project == "" || !hasFile(f.project, "catalog.json") {
		return nil // the demo project has no folder
	}
	folder := os.DirFS(f.project)
	if f.options.Preferences, err = testproject.ReadPreferences(folder); err != nil || !f.manager {
		return err
	}
	// They are read for each request, so that a tester can change them.
	f.options.Manager.Orders = func(*wire.ManagerRequest) (*wire.ManagerReply, error) { return testproject.ReadOrders(folder) }
	_, err = testproject.ReadOrders(folder)
	return err
}

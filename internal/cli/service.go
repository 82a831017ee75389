package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/sys/service"
)

var installed = service.Installed()

// preferService points root, who has named no data directory, at that of the
// packaged runner. Another user is told why the service's projects are not there.
func (g *globals) preferService(cmd *cobra.Command) {
	if g.dir != "" {
		return
	}
	if _, err := os.Stat(installed.Runner); err == nil && os.Geteuid() == 0 {
		g.impliedDir = installed.Runner
	} else if _, err := os.Stat(installed.Running); err == nil {
		g.logger(cmd).Info("this is your own data directory; for that of the running service, use sudo")
	}
}

func newService(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "service",
		Short: "Have Windows or macOS keep the watcher running, or Windows start run at log-on",
		Long: `Service installs watch as a service on Windows, from an administrator's terminal, or as
a launch agent of your own on macOS. It runs this program from where it is now, with
the settings file that is in force now.

With --run, Windows starts run instead, without a window, whenever you log on. That
needs no administrator, and unlike a service it can use the GPUs.

On Linux the package brings two systemd units instead: fetchagent-watch and fetchagent-run.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	add := func(use, short string, watcher func() error, runner func(context.Context) error) {
		var run bool
		sub := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) (err error) {
			v := Service{Name: service.Name}
			if run {
				if v.Name, err = service.RunnerName, runner(cmd.Context()); err == nil {
					v.State, err = runnerState(cmd.Context())
				}
			} else if err = watcher(); err == nil {
				v.State, err = service.Status()
			}
			if err != nil {
				return err
			}
			return g.print(cmd, v)
		}}
		sub.Flags().BoolVar(&run, "run", false, "act on run, and not the watcher (Windows)")
		cmd.AddCommand(sub)
	}
	add("install", "Start the watcher now, and at each boot (Windows) or login (macOS)", g.installService, g.installRunner)
	add("uninstall", "Stop the watcher and remove its service; its history stays", service.Uninstall, uninstallRunner)
	add("status", "Say whether the watcher is installed and running", func() error { return nil }, func(context.Context) error { return nil })
	cmd.AddCommand(newLogOn(g))
	return cmd
}

func (g *globals) installService() error {
	flags, err := g.namingFiles(cmp.Or(g.dir, installed.Watcher))
	if err != nil {
		return err
	}
	return service.Install(flags)
}

// namingFiles returns the flags for a service, which has neither our directory nor our environment.
func (g *globals) namingFiles(dataDir string) (flags []string, err error) {
	for _, named := range [][2]string{{"--config", g.config.path}, {"--data-dir", dataDir}} {
		if named[1] == "" {
			continue
		}
		path, err := filepath.Abs(named[1])
		if err != nil {
			return nil, err
		}
		flags = append(flags, named[0], path)
	}
	return flags, nil
}

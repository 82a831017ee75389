package cli

import (
	"cmp"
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
		Short: "Have Windows or macOS keep the watcher running",
		Long: `Service installs watch as a service on Windows, from an administrator's terminal, or as
a launch agent of your own on macOS. It runs this program from where it is now, with
the settings file that is in force now.

On Linux the package brings two systemd units instead: fetchagent-watch and fetchagent-run.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	add := func(use, short string, act func() error) {
		cmd.AddCommand(&cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			if err := act(); err != nil {
				return err
			}
			state, err := service.Status()
			if err != nil {
				return err
			}
			return g.print(cmd, Service{Name: service.Name, State: state})
		}})
	}
	add("install", "Start the watcher now, and at each boot (Windows) or login (macOS)", g.installService)
	add("uninstall", "Stop the watcher and remove its service; its history stays", service.Uninstall)
	add("status", "Say whether the watcher is installed and running", func() error { return nil })
	return cmd
}

// installService names the files, since a service has neither our directory nor our environment.
func (g *globals) installService() error {
	var flags []string
	for _, named := range [][2]string{{"--config", g.config.path}, {"--data-dir", cmp.Or(g.dir, installed.Watcher)}} {
		if named[1] == "" {
			continue
		}
		path, err := filepath.Abs(named[1])
		if err != nil {
			return err
		}
		flags = append(flags, named[0], path)
	}
	return service.Install(flags)
}

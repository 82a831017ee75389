package cli

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/diagnose"
)

func newAppConfig(g *globals) *cobra.Command {
	c := &configurer{stockClient: stockClient{g: g}}
	return c.parent(&cobra.Command{
		Use:   "appconfig",
		Short: "Set how many tasks run on a GPU, or at once",
		Long: `Shows and edits a project's app_config.xml. The project is found from the app's name.
Edits leave every other byte alone, keep a backup and have the running client
reread its files. "fetchagent config undo" takes one back.`,
	}, c.showCommand(), c.perGPUCommand(), c.limitCommand())
}

func (c *configurer) showCommand() *cobra.Command {
	return &cobra.Command{
		Use: "show", Short: "Show and check each project's app_config.xml and app_info.xml", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			files, e, err := c.files(cmd, nil)
			if err != nil {
				return err
			}
			if files = slices.DeleteFunc(files, func(f diagnose.ConfigFile) bool { return f.Project == "" }); c.project != "" {
				p, err := c.resolve(e)
				if err != nil {
					return err
				}
				files = slices.DeleteFunc(files, func(f diagnose.ConfigFile) bool { return f.Project != p.URL })
			}
			v, err := checkFiles(files, e)
			if err != nil {
				return err
			}
			return c.g.print(cmd, v)
		},
	}
}

// appConfigFile returns the file to edit, and the client if there is one.
func (c *configurer) appConfigFile(cmd *cobra.Command) (file diagnose.ConfigFile, e *diagnose.Evidence, err error) {
	if c.file != "" {
		file, e, err = c.open(cmd, c.file)
		file.Kind = appconfig.KindAppConfig
		return file, e, err
	}
	if e, err = c.gather(cmd); err != nil {
		return file, nil, err
	}
	p, err := c.resolve(e)
	if err != nil {
		return file, nil, err
	}
	return *e.File(appconfig.KindAppConfig, p.URL), e, nil
}

func (c *configurer) perGPUCommand() *cobra.Command {
	var cpus float64
	cmd := &cobra.Command{
		Use:     "tasks-per-gpu APP N",
		Short:   "Run N tasks of an app at once on each GPU",
		Long:    "Sets gpu_usage, and the cpu_usage without which the client ignores it.\nIt refuses a number that the cards' memory is known not to hold.",
		Example: "  fetchagent appconfig tasks-per-gpu pulsar 2\n  fetchagent appconfig tasks-per-gpu pulsar 3 --cpus 0.5",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			const most = 30
			n, err := strconv.Atoi(args[1])
			if c.app = args[0]; err != nil || n < 1 || n > most || c.app == "" || !(cpus >= 0 && cpus < 1e4) {
				return usagef("give an app, a whole number of tasks from 1 to %d, and a positive --cpus if any", most)
			}
			file, e, err := c.appConfigFile(cmd)
			if err != nil {
				return err
			}
			usage := appconfig.Usage{GPUs: appconfig.GPUUsageFor(n), CPUs: cmp.Or(cpus, file.CPUsOf(e, c.app))}
			edit := func(ed *appconfig.Editor) { ed.SetUsage(c.app, usage) }
			if force, _ := cmd.Flags().GetBool("force"); !force {
				if err := file.CheckFit(e, c.app, edit); err != nil {
					return err
				}
			}
			return c.edit(cmd, e, file, edit)
		},
	}
	cmd.Flags().Float64Var(&cpus, "cpus", 0, "CPUs to reserve for each task (default: as now)")
	cmd.Flags().Bool("force", false, "even if the tasks need more memory than a card has")
	return c.editing(cmd, true)
}

func (c *configurer) limitCommand() *cobra.Command {
	return c.editing(&cobra.Command{
		Use:     "limit [APP] N",
		Short:   "Run at most N tasks of an app, or of the project, at once; 0 lifts the limit",
		Example: "  fetchagent appconfig limit pulsar 4\n  fetchagent appconfig limit 6 --project einstein",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			n, err := strconv.ParseUint(args[len(args)-1], 10, 16)
			if err != nil {
				return usagef("%q is not a number of tasks", args[len(args)-1])
			} else if len(args) == 2 {
				c.app = args[0]
			}
			file, e, err := c.appConfigFile(cmd)
			if err != nil {
				return err
			}
			return c.edit(cmd, e, file, func(ed *appconfig.Editor) { ed.SetMaxConcurrent(c.app, int(n)) })
		},
	}, true)
}

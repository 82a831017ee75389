package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/stock/change"
)

// configurer is what the subcommands of config and appconfig share.
type configurer struct {
	stockClient
	dryRun             bool
	file, project, app string
}

func (c *configurer) parent(cmd *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	// Without these, cobra answers a mistyped subcommand with help and status 0.
	cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	c.addFlags(cmd)
	cmd.PersistentFlags().StringVar(&c.project, "project", "", "the `PROJECT`, by URL or part of its name, where it cannot be told")
	cmd.AddCommand(commands...)
	return cmd
}

// editing adds the flags of a command that changes a file.
func (c *configurer) editing(cmd *cobra.Command, anyFile bool) *cobra.Command {
	cmd.Flags().BoolVarP(&c.dryRun, "dry-run", "n", false, "show the diff and change nothing")
	edit := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		// An edit that another command has overtaken is made again, from what that one wrote.
		for began, dir := time.Now(), c.dir; ; c.dir, c.target = dir, (diagnose.Target{}) {
			if err = edit(cmd, args); !errors.Is(err, change.ErrOvertaken) || time.Since(began) > change.Turn || cmd.Context().Err() != nil {
				return err
			}
		}
	}
	if anyFile {
		cmd.Flags().StringVar(&c.file, "file", "", "edit this `FILE` instead of the client's")
	}
	return cmd
}

func newConfig(g *globals) *cobra.Command {
	c := &configurer{stockClient: stockClient{g: g}}
	return c.parent(&cobra.Command{
		Use:   "config",
		Short: "Check, repair and edit the configuration files",
		Long: `Checks cc_config.xml, app_config.xml, app_info.xml and preference files, and says
what the client will really do with them. Edits leave every other byte alone,
keep a backup and have the running client reread its files.`,
	}, c.checkCommand(), c.repairCommand(), c.setCommand(), c.unsetCommand(), c.cardCommand(false), c.cardCommand(true), newReread(g), &cobra.Command{
		Use: "undo", Short: "Take back the latest change made by config, appconfig, doctor or watch", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.undo(cmd) },
	})
}

// open reads a file that the user named, and the client that it belongs to if there is one.
func (c *configurer) open(cmd *cobra.Command, path string) (file diagnose.ConfigFile, e *diagnose.Evidence, err error) {
	named := c.dir.named != ""
	if file, err = diagnose.ReadConfigFile(path); err != nil || !c.adopt(path) {
		return file, nil, stock.Explain(err)
	}
	if e, err = c.gather(cmd); err != nil && named {
		return file, nil, err
	} else if err != nil {
		c.g.logger(cmd).Warn("the file is taken alone, as its client cannot be read", "error", err)
		return file, nil, nil
	}
	for _, p := range e.Dir.Projects {
		if diagnose.SameFile(filepath.Dir(path), p.Files.Dir) {
			file.Project = p.URL
		}
	}
	if file.Project == "" && file.Kind == appconfig.KindAppConfig {
		config, _ := appconfig.ReadAppConfig(file.Content)
		if p, err := e.FindProject(c.project, append(config.Meant.Apps, appconfig.App{})[0].Name); err == nil {
			file.Project = p.URL
		} else if c.project != "" {
			return file, nil, err
		}
	}
	return file, e, nil
}

// files returns the file named in args, or else all of the client's.
func (c *configurer) files(cmd *cobra.Command, args []string) ([]diagnose.ConfigFile, *diagnose.Evidence, error) {
	if len(args) == 0 {
		e, err := c.gather(cmd)
		if err != nil {
			return nil, nil, err
		}
		return slices.DeleteFunc(slices.Clone(e.Files), func(f diagnose.ConfigFile) bool { return f.Content == nil }), e, nil
	}
	path := args[0]
	if _, err := os.Stat(path); err != nil {
		if path = diagnose.Misnamed(path); path == "" {
			return nil, nil, stock.Explain(err)
		}
	}
	file, e, err := c.open(cmd, path)
	if err == nil && file.Kind == "" {
		err = fmt.Errorf("%s has none of <cc_config>, <app_config>, <app_info> and <global_preferences>, and its name does not say which it should be", path)
	}
	return []diagnose.ConfigFile{file}, e, err
}

func checkFiles(files []diagnose.ConfigFile, e *diagnose.Evidence) (ConfigChecks, error) {
	var checks []ConfigCheck
	for _, f := range files {
		report, err := f.Check(e)
		if err != nil {
			return ConfigChecks{}, err
		}
		checks = append(checks, NewConfigCheck(f, report, e != nil && (f.Project != "" || f.Kind == appconfig.KindClientConfig)))
	}
	return NewConfigChecks(checks), nil
}

func (c *configurer) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check [FILE]",
		Short: "Show what a file means, what is wrong with it, and what the client does with it",
		Long: `Checks one file, or all of the client's. Each finding has its line, cause and fix.
App names, URLs and device numbers are checked against the client in whose
directory the file lies, or the one named by --boinc-dir.`,
		Example: "  fetchagent config check\n  fetchagent config check app_config.xml --json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			files, e, err := c.files(cmd, args)
			if err != nil {
				return err
			}
			v, err := checkFiles(files, e)
			if err != nil {
				return err
			} else if len(args) == 1 {
				return c.g.printCheck(cmd, v.Files[0], v.Findings)
			}
			return c.g.printCheck(cmd, v, v.Findings)
		},
	}
}

func (c *configurer) repairCommand() *cobra.Command {
	return c.editing(&cobra.Command{
		Use:     "repair [FILE]",
		Short:   "Mend the faults whose meaning is clear",
		Long:    "Mends one file, or all of the client's, so that the stock client reads what was meant.\nWhat is ambiguous is listed and left alone.",
		Example: "  fetchagent config repair --dry-run\n  fetchagent config repair app_config.xml.txt",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			files, e, err := c.files(cmd, args)
			if err != nil {
				return err
			}
			var changes []change.File
			for i, f := range files {
				report, err := f.Check(e)
				if err != nil {
					return err
				}
				if repair := f.Repair(report); repair != nil {
					changes, files[i].Content = append(changes, repair...), repair[0].After
					if repair[0].Path != f.Path {
						files[i].Path, files[i].ProperPath = repair[0].Path, ""
					}
				}
			}
			left, err := checkFiles(files, e)
			if err != nil {
				return err
			}
			v, err := c.commit(cmd, e, changes...)
			if err != nil {
				return err
			}
			return cmp.Or(c.g.printCheck(cmd, repairView{changeView: v, Findings: left.Findings}, left.Findings), tookOrFail(v))
		},
	}, false)
}

func (c *configurer) commit(cmd *cobra.Command, e *diagnose.Evidence, files ...change.File) (*changeView, error) {
	files = slices.DeleteFunc(files, func(f change.File) bool { return !f.Changes() })
	v := newChangeView(files)
	if c.dryRun || len(files) == 0 {
		return v, nil
	}
	return v, c.apply(cmd, e, files, v)
}

// edit makes one edit to one file, and prints the change.
func (c *configurer) edit(cmd *cobra.Command, e *diagnose.Evidence, file diagnose.ConfigFile, edit func(*appconfig.Editor)) error {
	content, err := file.Edited(edit)
	if err != nil {
		return explainWrite(err)
	}
	if untouched, _ := file.Edited(func(*appconfig.Editor) {}); string(untouched) == string(content) {
		content = file.Content // no empty file is made for an edit that has nothing to do
	}
	v, err := c.commit(cmd, e, change.File{Path: file.Path, Before: file.Content, After: content})
	if err != nil {
		return err
	}
	return cmp.Or(c.g.print(cmd, v), tookOrFail(v))
}

// editSetting edits the file that has a setting.
func (c *configurer) editSetting(cmd *cobra.Command, name string, edit func(*appconfig.Editor)) (err error) {
	var file diagnose.ConfigFile
	var e *diagnose.Evidence
	if c.mayBegin = true; c.file != "" {
		file, e, err = c.open(cmd, c.file)
		file.Kind = cmp.Or(file.Kind, appconfig.KindWith(name))
	} else if e, err = c.gather(cmd); err == nil {
		file = *e.File(appconfig.KindWith(name), "")
	}
	if err != nil {
		return err
	}
	return c.edit(cmd, e, file, edit)
}

func (c *configurer) setCommand() *cobra.Command {
	return c.editing(&cobra.Command{
		Use:     "set TAG VALUE",
		Short:   "Set an option or log flag of cc_config.xml, or a preference in global_prefs_override.xml",
		Example: "  fetchagent config set sched_op_debug 1\n  fetchagent config set work_buf_min_days 0.5\n  fetchagent config set start_hour 22:30\n  fetchagent config set exclusive_app game.exe",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.editSetting(cmd, args[0], func(ed *appconfig.Editor) { ed.Set(args[0], args[1]) })
		},
	}, true)
}

func (c *configurer) unsetCommand() *cobra.Command {
	return c.editing(&cobra.Command{
		Use: "unset TAG [VALUE]", Short: "Remove an option, log flag or preference, or one value of a list", Args: cobra.RangeArgs(1, 2),
		Example: "  fetchagent config unset no_gpus\n  fetchagent config unset exclusive_app game.exe",
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.editSetting(cmd, args[0], func(ed *appconfig.Editor) {
				if len(args) == 2 {
					ed.Unlist(args[0], args[1])
				} else {
					ed.Set(args[0], "")
				}
			})
		},
	}, true)
}

func (c *configurer) cardCommand(include bool) *cobra.Command {
	const naming = "\nName the card by PCI address, by part of its name, or as the client numbers it (nvidia:1)."
	var host hostFlags
	cmd := &cobra.Command{
		Use:     "exclude CARD",
		Short:   "Keep an app, a project or all work off a card",
		Long:    "Keeps an app or a project off a card, at once. With neither, the client ignores the card\nfrom its next start." + naming,
		Example: "  fetchagent config exclude 'GTX 1650' --app pulsar\n  fetchagent config exclude 02:00.0 --project einstein",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c.host = &host
			return c.setCard(cmd, args[0], include)
		},
	}
	if include {
		cmd.Use, cmd.Short = "include CARD", "Let an app, a project or all work onto a card again"
		cmd.Long = "Removes what keeps work off a card, and leaves the other cards as they were." + naming
		cmd.Example = "  fetchagent config include nvidia:1\n  fetchagent config include 1650 --app pulsar"
	}
	host.addFlags(cmd)
	cmd.Flags().StringVar(&c.app, "app", "", "only this `APP`")
	return c.editing(cmd, false)
}

func (c *configurer) setCard(cmd *cobra.Command, name string, include bool) error {
	e, err := c.gather(cmd)
	if err != nil {
		return err
	}
	d := diagnose.Examine(e)
	card, err := d.FindCard(name)
	if err != nil {
		return err
	}
	var project *stock.Project
	if c.project != "" || c.app != "" {
		if project, err = c.resolve(e); err != nil {
			return err
		}
	}
	return c.edit(cmd, e, *e.File(appconfig.KindClientConfig, ""), func(ed *appconfig.Editor) {
		if include {
			d.Include(ed, card, project, c.app)
		} else {
			diagnose.Exclude(ed, card, project, c.app)
		}
	})
}

// resolve finds the project, and makes c.app the app's short name. A client
// learns of apps with their tasks, so with none known any name is taken.
func (c *configurer) resolve(e *diagnose.Evidence) (p *stock.Project, err error) {
	if p, err = e.FindProject(c.project, c.app); err == nil && c.app != "" && len(p.Apps) > 0 {
		c.app, err = diagnose.FindApp(p, c.app)
	}
	return p, err
}

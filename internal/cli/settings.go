package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fetchagent/fetchagent/internal/sys/private"
	"github.com/fetchagent/fetchagent/internal/sys/settings"
)

// settingNames lists the flags that are also settings. One after "command." is
// that command's alone, so that watch's fix is not doctor's. A flag that does
// something once, or that holds a secret, does not belong here.
var settingNames = []string{
	"log-level", "log-format", "data-dir", "boinc-dir", "gui-rpc-port", "probe-timeout", "sysroot",
	"report", "usable-memory", "timeout", "confine",
	"run.status-listen", "run.gui-rpc", "run.normal-priority",
	"watch.status-listen", "watch.interval", "watch.fix",
}

// liveSettings are those that a reload changes; the rest need a restart.
var liveSettings = []string{"log-level", "report", "usable-memory", "timeout", "watch.interval", "watch.fix"}

var systemSettingsFile = settings.SystemFile()

// flagOf returns the flag that a key sets in cmd, or nil.
func flagOf(cmd *cobra.Command, key settings.Key) *pflag.Flag {
	command, name := key.Split()
	if command != "" && cmd.CommandPath() != cmd.Root().Name()+" "+command {
		return nil
	}
	return cmd.Flag(name)
}

// anyFlagOf returns the flag that a key sets in the first command that has it.
func anyFlagOf(root *cobra.Command, key settings.Key) *pflag.Flag {
	for _, cmd := range root.Commands() {
		if flag := flagOf(cmd, key); flag != nil {
			return flag
		}
	}
	return nil
}

// settingKeys has each value tried on a spare copy of its flag. So every
// command finds every fault, and a bad file changes nothing.
func settingKeys(root *cobra.Command) []settings.Key {
	var spare *cobra.Command
	keys := make([]settings.Key, len(settingNames))
	for i, name := range settingNames {
		key := settings.Key{Name: name}
		placeholder, _ := pflag.UnquoteUsage(anyFlagOf(root, key))
		key.IsPath = placeholder == "DIR"
		key.Parse = func(text string) (string, error) {
			if spare == nil {
				spare = newRoot(new(globals))
			}
			value := anyFlagOf(spare, key).Value
			if err := value.Set(text); err != nil {
				return "", explainValue(value, err)
			}
			return value.String(), nil
		}
		keys[i] = key
	}
	return keys
}

// explainValue replaces the words of strconv, which pflag passes on.
func explainValue(value pflag.Value, err error) error {
	switch value.Type() {
	case "bool":
		return errors.New("use true or false")
	case "uint16":
		return errors.New("use a whole number from 0 to 65535")
	}
	return err
}

// configuration is the settings that a command runs with.
type configuration struct {
	// named is --config, and path the file that was read.
	named, path string
	keys        []settings.Key
	values      settings.Values
}

func (c *configuration) read() (path string, values settings.Values, err error) {
	path = settings.Find(c.named, systemSettingsFile)
	if path != "" && path == systemSettingsFile && c.named == "" {
		if err := private.Trusted(path); err != nil {
			return path, nil, fmt.Errorf("%w; remove it, or name the settings with --config", err)
		}
	}
	values, err = settings.Load(path, c.keys)
	return path, values, err
}

// open returns the flag that a key may set in cmd, or nil.
func (c *configuration) open(cmd *cobra.Command, key settings.Key) *pflag.Flag {
	flag, demo := flagOf(cmd, key), cmd.Flag("demo")
	// The demo must not take the port of the service's status page.
	if command, _ := key.Split(); flag == nil || flag.Changed || command != "" && demo != nil && demo.Changed {
		return nil
	}
	return flag
}

// apply gives each flag that the command line has left alone its setting.
func (c *configuration) apply(cmd *cobra.Command) (err error) {
	c.keys = settingKeys(cmd.Root())
	if c.path, c.values, err = c.read(); err != nil {
		return err
	}
	for _, key := range c.keys {
		value, set := c.values[key.Name]
		if flag := c.open(cmd, key); flag != nil && set {
			err = errors.Join(err, flag.Value.Set(value.Text))
		}
	}
	return err
}

// reloadSettings reads them again, sets the flags of the live ones, and calls take
// to put those in force. If anything fails, the flags are as they were.
func (g *globals) reloadSettings(cmd *cobra.Command, take func() error) error {
	_, values, err := g.config.read()
	if err != nil {
		return err
	}
	before := map[*pflag.Flag]string{}
	var changed, waiting []string
	for _, key := range g.config.keys {
		flag := g.config.open(cmd, key)
		if flag == nil {
			continue
		}
		switch text := cmp.Or(values[key.Name].Text, flag.DefValue); {
		case text == flag.Value.String():
		case slices.Contains(liveSettings, key.Name):
			before[flag], changed = flag.Value.String(), append(changed, key.Name+"="+text)
			err = errors.Join(err, flag.Value.Set(text))
		default:
			waiting = append(waiting, key.Name)
		}
	}
	if err == nil {
		err = take()
	}
	if err != nil {
		for flag, text := range before {
			err = errors.Join(err, flag.Value.Set(text))
		}
		return err
	}
	g.log.takeLevel(g.verbose)
	if changed != nil {
		g.logger(cmd).Info("settings have changed", "now", strings.Join(changed, " "))
	}
	if waiting != nil {
		g.logger(cmd).Warn("these settings change only with a restart", "settings", strings.Join(waiting, " "))
	}
	return nil
}

func newSettings(g *globals) *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "settings",
		Short: "Check fetchagent's own settings, and show where each comes from",
		Long: fmt.Sprintf(`A setting is a flag that can also be given in the environment or in a TOML file. The
flag wins over the variable, and that over the file. One file is read, the first of:
--config, $FETCHAGENT_CONFIG, fetchagent/%s in the user's configuration
directory, and %s.

The settings are these. One such as watch.fix is "fix" under [watch] in the file, and
$FETCHAGENT_WATCH_FIX in the environment.

  %s`, settings.FileName, systemSettingsFile, strings.Join(settingNames, "\n  ")),
		Example: `  fetchagent settings
  fetchagent settings --check`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if check && !g.json {
				return nil // a fault has ended every command before it came here
			}
			v := NewSettings(g.config.path)
			for _, key := range g.config.keys {
				flag, value := anyFlagOf(cmd.Root(), key), g.config.values[key.Name]
				if flag.Changed {
					value = settings.Value{Text: flag.Value.String(), Source: "--" + flag.Name}
				}
				v.Add(key.Name, cmp.Or(value.Text, flag.DefValue), value.Source, slices.Contains(liveSettings, key.Name))
			}
			return g.print(cmd, v)
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "print nothing unless there is a fault")
	return cmd
}

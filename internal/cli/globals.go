package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/sys/service"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

// globals holds the flags that every command has.
type globals struct {
	json    bool
	verbose bool
	dir     string
	// impliedDir, if set, stands in for the user's state directory.
	impliedDir string
	config     configuration
	log        logFlags
	// started is set once the command line has been accepted.
	started bool
}

func (g *globals) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.BoolVar(&g.json, "json", false, "print one JSON object instead of text")
	flags.BoolVarP(&g.verbose, "verbose", "v", false, "show more detail")
	flags.StringVar(&g.dir, "data-dir", "", "keep fetchagent's own state in `DIR` (default: the user's state directory, or for root the service's)")
	flags.StringVar(&g.config.named, "config", "", "read the settings from `FILE`; see 'fetchagent help settings'")
	g.log.addFlags(root)
}

// dataDir is dataPath for a command that writes there. In a directory that was
// named, or is the service's, root goes on as its owner.
func (g *globals) dataDir() (string, error) {
	dir, err := g.dataPath()
	if err != nil || g.dir == "" && g.impliedDir == "" {
		return dir, err
	}
	if err := service.BecomeOwner(dir); err != nil {
		return "", err
	}
	return dir, nil
}

// dataPath returns our own state directory, which need not exist yet.
func (g *globals) dataPath() (string, error) {
	if dir := cmp.Or(g.dir, g.impliedDir); dir != "" {
		return filepath.Abs(dir)
	}
	base, err := userStateDir()
	if err != nil {
		return "", fmt.Errorf("no place for state: %w; name one with --data-dir", err)
	}
	return filepath.Join(base, "fetchagent"), nil
}

func userStateDir() (string, error) {
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam to other machines
	case "darwin":
		return os.UserConfigDir()
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

func (g *globals) print(cmd *cobra.Command, v output.View) error {
	if g.json {
		return output.JSON(cmd.OutOrStdout(), v)
	}
	return output.Text(cmd.OutOrStdout(), v.WriteText)
}

// printCheck is print for a check, which fails when it has found an error.
func (g *globals) printCheck(cmd *cobra.Command, v output.View, findings []finding.Finding) error {
	if err := g.print(cmd, v); err != nil {
		return err
	}
	for _, f := range findings {
		if f.Severity == finding.Error {
			return exitStatus(exitFindings)
		}
	}
	return nil
}

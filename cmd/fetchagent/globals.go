package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/render"
)

// globals holds the flags that every command has.
type globals struct {
	json    bool
	verbose bool
	dir     string
	// started is set once the command line has been accepted.
	started bool
}

func (g *globals) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.BoolVar(&g.json, "json", false, "print one JSON object instead of text")
	flags.BoolVarP(&g.verbose, "verbose", "v", false, "show more detail")
	flags.StringVar(&g.dir, "data-dir", "", "keep fetchagent's own state in `DIR` (default $FETCHAGENT_DATA_DIR, or the user's state directory)")
}

// dataDir returns our own state directory, which need not exist yet.
func (g *globals) dataDir() (string, error) {
	if dir := cmp.Or(g.dir, os.Getenv("FETCHAGENT_DATA_DIR")); dir != "" {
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

// logger writes to stderr. The handler quotes control codes.
func (g *globals) logger(cmd *cobra.Command) *slog.Logger {
	level := slog.LevelInfo
	if g.verbose {
		level = slog.LevelDebug
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
}

func (g *globals) print(cmd *cobra.Command, v render.View) error {
	if g.json {
		return render.JSON(cmd.OutOrStdout(), v)
	}
	return render.Text(cmd.OutOrStdout(), v.WriteText)
}

// printCheck is print for a check, which fails when it has found an error.
func (g *globals) printCheck(cmd *cobra.Command, v render.View, findings []render.Finding) error {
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

package cli

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fetchagent/fetchagent/internal/sys/logging"
)

// logFlags say what is logged, and how.
type logFlags struct {
	levelName, format string
	level             slog.LevelVar
	// system is the log of the service manager that started us, if one did.
	system logging.Sink
}

func (f *logFlags) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.Var(oneOf(&f.levelName, "info", "debug", "warn", "error"), "log-level", "log nothing below `LEVEL`: debug, info, warn or error")
	flags.Var(oneOf(&f.format, "auto", "text", "json"), "log-format", "write the log in `FORMAT`: text, json, or auto for the journal under systemd and else text")
}

// takeLevel puts --log-level in force, in the loggers that exist too.
func (f *logFlags) takeLevel(verbose bool) {
	if _ = f.level.UnmarshalText([]byte(f.levelName)); verbose { // the flag has checked the name
		f.level.Set(slog.LevelDebug)
	}
}

// forPeople reports whether the log is text on stderr, and not records.
func (f *logFlags) forPeople() bool {
	return f.format == "text" || f.format == "auto" && f.system == nil
}

func (g *globals) logger(cmd *cobra.Command) *slog.Logger {
	switch f := &g.log; {
	case f.forPeople():
		return textLogger(cmd, &f.level)
	case f.format == "json":
		return slog.New(logging.JSON(cmd.ErrOrStderr(), &f.level))
	default:
		return slog.New(logging.System(f.system, &f.level))
	}
}

func textLogger(cmd *cobra.Command, level slog.Leveler) *slog.Logger {
	return slog.New(logging.Text(cmd.ErrOrStderr(), level, term.IsTerminal(int(os.Stderr.Fd()))))
}

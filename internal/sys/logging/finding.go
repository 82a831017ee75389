package logging

import (
	"context"
	"log/slog"

	"github.com/fetchagent/fetchagent/finding"
)

// Finding logs one at the level of its severity.
func Finding(log *slog.Logger, f finding.Finding) {
	level := map[finding.Severity]slog.Level{finding.Info: slog.LevelDebug, finding.Warning: slog.LevelWarn, finding.Error: slog.LevelError}
	log.Log(context.Background(), level[f.Severity], f.Message, "code", f.Code, "fix", f.Fix)
}

package cli

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/text/plain"
)

// olderFlags make a modelled project answer as older or proposed servers do.
type olderFlags struct {
	behaviours  []string
	feederSlots uint
	dispatch    string
}

func (f *olderFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&f.behaviours, "older", nil,
		"answer as older servers do; `LIST` holds resend-ignores-request, shared-gpu-limit or only-work-req-seconds")
	flags.UintVar(&f.feederSlots, "feeder-slots", 0, "let the feeder run empty after `N` jobs in one request")
	flags.StringVar(&f.dispatch, "dispatch", "", "give each job to a resource by `RULE`: flops, request or request-per-instance")
}

// apply adds to what the project's own config.xml says.
func (f *olderFlags) apply(older *selection.Older) error {
	for _, name := range f.behaviours {
		switch strings.TrimSpace(name) {
		case "resend-ignores-request":
			older.ResendIgnoresRequest = true
		case "shared-gpu-limit":
			older.SharedGPULimit = true
		case "only-work-req-seconds":
			older.OnlyWorkSeconds = true
		default:
			return usagef("--older: %q is not resend-ignores-request, shared-gpu-limit or only-work-req-seconds", name)
		}
	}
	if f.feederSlots > 0 {
		older.FeederSlots = int(f.feederSlots)
	}
	switch rule := selection.Dispatch(f.dispatch); rule {
	case selection.ByPass:
	case selection.ByFLOPS, selection.ByRequest, selection.ByRequestPerInstance:
		older.Dispatch = rule
	default:
		return usagef("--dispatch: %q is not flops, request or request-per-instance", rule)
	}
	return nil
}

// isDemo reports whether a name stands for the demo project, as it does unless there is such a folder.
func isDemo(dir string) bool { return dir == "demo" && !exists(filepath.Join(dir, "catalog.json")) }

// loadProject reads a project folder, and shows its warnings on stderr.
func loadProject(cmd *cobra.Command, dir string) (*selection.Project, error) {
	if isDemo(dir) {
		return testproject.Demo(), nil
	}
	p, err := selection.LoadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, w := range p.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", plain.Line(w.Error()))
	}
	return p, nil
}

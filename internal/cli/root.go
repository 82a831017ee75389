package cli

import (
	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/version"
)

// The groups under which help lists the commands.
const (
	groupMain      = "main"
	groupAlongside = "alongside"
	groupTesting   = "testing"
)

func newRoot(g *globals) *cobra.Command {
	root := &cobra.Command{
		Use:           "fetchagent",
		Short:         "Ask BOINC projects for work that each GPU can run, and explain what comes back",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			// cobra checks these only later, when a failure no longer counts as wrong usage.
			if err := cmd.ValidateRequiredFlags(); err != nil {
				return err
			}
			if err := cmd.ValidateFlagGroups(); err != nil {
				return err
			}
			if g.started = true; !isOurs(cmd) {
				return nil
			}
			err := g.config.apply(cmd)
			g.log.takeLevel(g.verbose)
			return err
		},
	}
	g.addFlags(root)
	root.AddGroup(
		&cobra.Group{ID: groupMain, Title: "Fetching and running work:"},
		&cobra.Group{ID: groupAlongside, Title: "Alongside the stock client:"},
		&cobra.Group{ID: groupTesting, Title: "Explaining and reproducing:"},
	)
	addCommands(root, groupMain,
		newFetch(g),
		newRun(g),
		newAttach(g),
		newDetach(g),
		newReset(g),
		newImport(g),
		newExport(g),
		newStatus(g),
		newHistory(g),
		newPause(g, true),
		newPause(g, false),
		newWork(g),
		newCard(g),
		newAbort(g),
		newConfine(g),
		newProbe(g),
		newReport(g),
		newSettings(g),
	)
	addCommands(root, groupAlongside,
		newDoctor(g),
		newWatch(g),
		newConfig(g),
		newAppConfig(g),
		newBundle(g),
		newPlan(g),
		newService(g),
	)
	addCommands(root, groupTesting,
		newExplain(g),
		newAudit(g),
		newReproduce(g),
		newFaults(g),
		newServe(g),
		newSimulate(g),
		newHosts(g),
		newEmulate(),
	)
	return root
}

// isOurs is false for help and completion, which must work whatever the settings file holds.
func isOurs(cmd *cobra.Command) bool {
	return cmd.GroupID != "" || cmd.HasParent() && isOurs(cmd.Parent())
}

func addCommands(root *cobra.Command, group string, commands ...*cobra.Command) {
	for _, cmd := range commands {
		cmd.GroupID = group
		root.AddCommand(cmd)
	}
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/plain"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// askFirst has an order carried out with *careful set if there is somebody to ask. Should it then
// have held back for the work at stake, it is given again once they agree. No lock is held meanwhile.
func askFirst[O, R any](f *agentFlags, g *globals, cmd *cobra.Command, method func(api.Agent, context.Context, O) (R, error), o *O, careful *bool, view func(R) output.View) error {
	yes, _ := cmd.Flags().GetBool("yes")
	*careful = !yes && term.IsTerminal(int(os.Stdin.Fd()))
	var held *api.AtStake
	err := order(f, g, cmd, func(a api.Agent, ctx context.Context, o O) (R, error) {
		result, err := method(a, ctx, o)
		if r, ok := any(result).(interface{ HeldBack() *api.AtStake }); ok && err == nil && r.HeldBack() != nil {
			held, err = r.HeldBack(), errors.New("nothing was changed")
		}
		return result, err
	}, *o, view)
	if held == nil {
		return err
	}
	question := fmt.Sprintf("This gives up the work done on %s of %s. Go on?", words.Count(held.Tasks, "task"), held.Project)
	if agreed, silence := ask(cmd, cmd.ErrOrStderr(), plain.Line(question)); !agreed {
		return cmp.Or(silence, fmt.Errorf("%w; `fetchagent work stop` lets the tasks that are held finish first", err))
	}
	*careful = false
	return order(f, g, cmd, method, *o, view)
}

func addYes(cmd *cobra.Command) {
	cmd.Flags().BoolP("yes", "y", false, "give up started work without asking, as is done without a terminal")
}

func newReset(g *globals) *cobra.Command {
	var f agentFlags
	var o api.Reset
	cmd := &cobra.Command{
		Use:   "reset URL",
		Short: "Start afresh with a project, and stay attached",
		Long: `Reset gives the project's unfinished tasks back with the next request, deletes the files that it
sent, and forgets its code-signing key and all failures. Finished results, your own files
and settings, the account and this host's id there stay.`,
		Example: "  fetchagent reset https://project.example/",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Project = args[0]
			return askFirst(&f, g, cmd, api.Agent.Reset, &o, &o.Careful, func(r api.WasReset) output.View { return resetView(r) })
		},
	}
	f.acceptHost(cmd)
	addYes(cmd)
	return cmd
}

type resetView api.WasReset

func (v resetView) WriteText(w io.Writer) {
	text := "Reset " + v.URL + "."
	if v.Tasks > 0 {
		text += fmt.Sprintf(" It is given %s back with the next request.", words.Count(v.Tasks, "task"))
	}
	output.Wrapped(w, "", text)
}

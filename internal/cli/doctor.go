package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

func newDoctor(g *globals) *cobra.Command {
	client := stockClient{g: g, host: &hostFlags{}, dir: boincDirFlag{takesPosts: true}}
	var fix, yes, undo bool
	cmd := &cobra.Command{
		Use:   "doctor [FILE...]",
		Short: "Say why a client, or one of its GPUs, is idle or failing, and fix it",
		Long: `Reads the stock client's state, configuration, last exchanges and event log, asks
it what it is doing if it runs, and shows each card against each project and app.
It contacts no project, and without --fix it writes nothing.

--fix shows a diff and asks. It keeps a backup, has the client reread its files
and checks that the change took. --undo takes the latest change back.

It also takes what someone has posted: a copy of their directory, a bundle, a lone
client_state.xml or log, or a zip or folder of files under any names; - is standard
input. It then takes the cards from there, and says what it could not check.
The exit status is 3 if a finding of severity error stands.`,
		Example: `  fetchagent doctor
  fetchagent doctor --fix
  fetchagent doctor --boinc-dir their-bundle.zip -v
  fetchagent doctor client_state.xml stdoutdae.txt`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if client.dir.stdin = cmd.InOrStdin(); len(args) > 0 {
				if cmd.Flags().Changed("boinc-dir") || undo {
					return usagef("posted files go with neither --boinc-dir nor --undo")
				}
				if client.dir.named = strings.Join(args, ", "); len(args) > 1 {
					client.dir.posts = args
				}
			}
			if undo {
				return client.undo(cmd)
			}
			if yes && !fix {
				return usagef("--yes goes with --fix or --undo")
			}
			collectRarely()
			e, err := client.gather(cmd)
			if err != nil {
				return err
			}
			client.readCards(cmd, e)
			v := client.doctorView(e)
			if !fix {
				return g.printCheck(cmd, v, v.Plain())
			}
			if v, err = cure(cmd, &client, e, v, yes); err != nil {
				return err
			}
			return cmp.Or(g.printCheck(cmd, v, v.Plain()), tookOrFail(v.Change))
		},
	}
	client.addFlags(cmd)
	cmd.Flags().BoolVar(&fix, "fix", false, "cure what can be cured, after showing the diff and asking")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&undo, "undo", false, "take back the latest change")
	cmd.MarkFlagsMutuallyExclusive("fix", "undo")
	return cmd
}

// cure returns the view of the client after the cure.
func cure(cmd *cobra.Command, client *stockClient, e *diagnose.Evidence, before *doctorView, yes bool) (*doctorView, error) {
	files, err := rules.Prescribe(e, func(f finding.Finding) bool { return !e.Agent || f.Subject.File != "" })
	if err != nil {
		return nil, explainWrite(err)
	}
	change, out := newChangeView(files), cmd.OutOrStdout()
	if client.g.json {
		out = cmd.ErrOrStderr()
	}
	agreed := yes
	if len(files) > 0 && (!yes || !client.g.json) {
		if err := output.Text(out, func(w io.Writer) { before.WriteText(w); fmt.Fprintln(w); change.WriteDiff(w) }); err != nil {
			return nil, err
		}
		if !yes {
			if agreed, err = ask(cmd, out, "Make this change?"); err != nil {
				return nil, err
			}
		}
	}
	if before.Change = change; len(files) == 0 || !agreed {
		return before, nil
	}
	if err := client.apply(cmd, e, files, change); err != nil {
		return nil, err
	}
	if e, err = client.gather(cmd); err != nil {
		return nil, fmt.Errorf("the change was made, but: %w", err)
	}
	client.readCards(cmd, e)
	after := client.doctorView(e)
	after.After(before, change)
	return after, nil
}

func ask(cmd *cobra.Command, out io.Writer, question string) (bool, error) {
	fmt.Fprint(out, question+" [y/N] ")
	if line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n'); line != "" {
		answer := strings.ToLower(strings.TrimSpace(line))
		return answer == "y" || answer == "yes", nil
	}
	fmt.Fprintln(out)
	return false, errors.New("no answer came, so nothing was changed; --yes makes the change without asking")
}

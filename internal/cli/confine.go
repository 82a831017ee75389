package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/client/agent"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

func newConfine(g *globals) *cobra.Command {
	f := agentFlags{purpose: agent.Controlling}
	var o api.Confine
	cmd := &cobra.Command{
		Use:   "confine URL",
		Short: "Show or widen what a project's applications may read and write",
		Long: `An application gets its slot, its project's folder, a home and a temporary folder of its
own, the GPUs, and the system to read. Confine opens further paths to one project's, or
lifts their confinement. It holds for each task from its next start.`,
		Example: `  fetchagent confine https://project.example/ --read /srv/models --write /tmp
  fetchagent confine https://project.example/ --default`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			o.Project = args[0]
			for _, paths := range [][]string{o.Read, o.Write} {
				for i := range paths {
					if _, err := os.Stat(paths[i]); err != nil {
						return fmt.Errorf("nothing was opened: %w", err)
					}
					if paths[i], err = filepath.Abs(paths[i]); err != nil {
						return err
					}
				}
			}
			return order(&f, g, cmd, api.Agent.Confine, o, func(c api.Confined) output.View { return newConfinedView(c) })
		},
	}
	f.acceptHost(cmd)
	f.addConfine(cmd, false)
	flags := cmd.Flags()
	flags.StringArrayVar(&o.Read, "read", nil, "also let them read and run what is at or below `PATH`")
	flags.StringArrayVar(&o.Write, "write", nil, "also let them write at or below `PATH`")
	flags.BoolVar(&o.Lifted, "off", false, "let them reach all that this account can")
	flags.BoolVar(&o.Default, "default", false, "take back all that was opened")
	for _, name := range []string{"read", "write", "default"} {
		cmd.MarkFlagsMutuallyExclusive("off", name)
	}
	return cmd
}

// addConfine adds the setting, which commands other than run only tell of.
func (f *agentFlags) addConfine(cmd *cobra.Command, shown bool) {
	f.confine = cmd.Flags().Bool("confine", true, "keep applications to their own files, the system and the GPUs")
	cmd.Flag("confine").Hidden = !shown
}

type confinedView struct {
	URL      string   `json:"url"`
	Confined bool     `json:"confined"`
	Read     []string `json:"read"`
	Write    []string `json:"write"`

	why string
}

func newConfinedView(c api.Confined) confinedView {
	v := confinedView{URL: c.URL, Read: append([]string{}, c.Read...), Write: append([]string{}, c.Write...)}
	if c.Unconfined != nil {
		v.why = c.Unconfined.Why
	} else if c.Lifted {
		v.why = "you have lifted that"
	}
	v.Confined = v.why == ""
	return v
}

func (v confinedView) WriteText(w io.Writer) {
	if !v.Confined {
		output.Wrapped(w, "", fmt.Sprintf("The applications of %s are not confined, as %s.", v.URL, v.why))
		return
	}
	output.Wrapped(w, "", fmt.Sprintf("The applications of %s are confined to their own files, the system and the GPUs.", v.URL))
	if len(v.Read) > 0 {
		output.Wrapped(w, "", "They may also read "+words.And(v.Read)+".")
	}
	if len(v.Write) > 0 {
		output.Wrapped(w, "", "They may also write "+words.And(v.Write)+".")
	}
}

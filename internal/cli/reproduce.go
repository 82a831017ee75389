package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/bundle"
	"github.com/fetchagent/fetchagent/internal/diagnose/posted"
	"github.com/fetchagent/fetchagent/internal/lab/reproduce"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
)

func newReproduce(g *globals) *cobra.Command {
	var host hostFlags
	var out string
	cmd := &cobra.Command{
		Use:   "reproduce FILE... [--out DIR]",
		Short: "Turn posted files into a host and a project folder",
		Long: `Reproduce takes what someone has posted, as files, folders or zip archives under any
names: client_state.xml, coproc_info.xml, requests and replies, an event log, the
scheduler's log, or the output of clinfo or nvidia-smi. It writes host.yaml and a
folder for each project, which explain, simulate and serve accept, and says what it
had to guess. It contacts nobody, and writes no key or URL.`,
		Example: `  fetchagent reproduce client_state.xml coproc_info.xml --out case
  fetchagent reproduce their-bundle.zip`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if entries, _ := os.ReadDir(out); len(entries) > 0 {
				return fmt.Errorf("%s is not empty; name another folder with --out", out)
			}
			set, err := posted.Read(args, cmd.InOrStdin())
			if err != nil {
				return err
			}
			var given *probe.Host
			if host.replay != "" {
				h, err := host.describe(cmd.Context())
				if given = &h; err != nil {
					return err
				}
			}
			c, err := reproduce.Make(set, given)
			if err != nil {
				return err
			}
			if err := cmp.Or(os.MkdirAll(out, 0o755), bundle.Files(c.Files).Unpack(out)); err != nil {
				return err
			}
			return g.print(cmd, newReproduceView(c, out, set.Unused))
		},
	}
	cmd.Flags().StringVar(&out, "out", "case", "write into `DIR`, which must be empty")
	cmd.Flags().StringVar(&host.replay, "host", "", "take the host from `FILE`, or a built-in one by name, instead of from the posted files")
	completeHosts(cmd)
	return cmd
}

// reproduceView is the view of `reproduce`.
type reproduceView struct {
	Host     string              `json:"host"`
	Projects []reproducedProject `json:"projects"`
	Guesses  []string            `json:"guesses"`
	Unused   []string            `json:"unused"`

	cards int
}

type reproducedProject struct {
	Name     string `json:"name"`
	Folder   string `json:"folder"`
	Versions int    `json:"app_versions"`
}

func newReproduceView(c *reproduce.Case, out string, unused []string) reproduceView {
	return reproduceView{
		Host: filepath.Join(out, diagnose.ProfileFile), Guesses: c.Guesses, Unused: append([]string{}, unused...), cards: len(c.Host.Devices),
		Projects: output.List(c.Projects, func(p reproduce.Project) reproducedProject {
			return reproducedProject{p.Name, filepath.Join(out, p.Folder), p.Versions}
		}),
	}
}

// WriteText implements a view.
func (v reproduceView) WriteText(w io.Writer) {
	rows := [][]string{{v.Host, "the host, with " + words.Count(v.cards, "GPU")}}
	for _, p := range v.Projects {
		rows = append(rows, []string{p.Folder, p.Name + ", with " + words.Count(p.Versions, "app version")})
	}
	fmt.Fprintln(w, "Wrote:")
	output.Table(w, "  ", nil, rows)
	for _, guess := range v.Guesses {
		output.Wrapped(w, "note: ", guess)
	}
	if len(v.Unused) > 0 {
		output.Wrapped(w, "not used: ", words.And(v.Unused))
	}
	project, host := words.Shell(v.Projects[0].Folder), words.Shell(v.Host)
	fmt.Fprintf(w, "\nNext:\n  fetchagent explain --project %s --host %s\n  fetchagent simulate --project %[1]s --host %[2]s\n  fetchagent serve --project %[1]s\n", project, host)
}

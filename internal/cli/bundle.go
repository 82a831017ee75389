package cli

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/diagnose/bundle"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/sys/atomicfile"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
)

func newBundle(g *globals) *cobra.Command {
	client := stockClient{g: g, host: &hostFlags{}, staysRoot: true}
	cmd := &cobra.Command{
		Use:   "bundle [FILE]",
		Short: "Pack what a bug report needs, without keys, ids, names or addresses",
		Long: `Writes a zip archive (by default fetchagent-bundle.zip) of the host's profile and
the stock client's or fetchagent's state, configuration, last exchanges, event log and findings.
Keys, ids, names, addresses, comments and the tasks' output are removed.

doctor and plan read it with --boinc-dir, and any command with --host.`,
		Example: `  fetchagent bundle
  fetchagent doctor --boinc-dir fetchagent-bundle.zip
  fetchagent probe --host fetchagent-bundle.zip`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := append(args, "fetchagent-bundle.zip")[0]
			if _, err := os.Stat(path); err == nil {
				if _, err := bundle.Read(path); err != nil {
					return fmt.Errorf("%s is there already, and only a bundle is written over", path)
				}
			}
			e, err := client.gather(cmd)
			if err != nil {
				return err
			}
			if client.own != nil && client.own.recorded {
				return fmt.Errorf("%s is a bundle already", client.name())
			}
			var files bundle.Files
			var leftOut []error
			if e.Agent {
				files, err = agentBundle(e, client.record)
			} else if files, leftOut, err = bundle.Collect(e); err == nil {
				err = addFindings(cmd, files)
			}
			if err != nil {
				return err
			}
			archive, err := files.Zip(time.Now())
			if err != nil {
				return err
			}
			if err := atomicfile.Write(path, archive, 0o644); err != nil {
				return err
			}
			return g.print(cmd, bundleView{path, slices.Sorted(maps.Keys(files)), output.List(leftOut, error.Error)})
		},
	}
	client.addFlags(cmd)
	return cmd
}

// addFindings diagnoses the bundle itself, so that its findings can quote nothing that was removed.
func addFindings(cmd *cobra.Command, files bundle.Files) error {
	dir, err := unpack(files)
	if err != nil {
		return err
	}
	e, err := diagnose.Gather(cmd.Context(), diagnose.Target{Dir: dir}, history.History{}, time.Now())
	if err != nil {
		return fmt.Errorf("the bundle would not be readable: %w", err)
	}
	e.Gaps = nil // they would name the temporary directory, and are found again on reading
	return addView(files, "findings", newDoctorView("this bundle", e, true))
}

// unpack returns a directory that lasts until the command ends.
func unpack(files bundle.Files) (string, error) {
	dir, err := os.MkdirTemp("", "fetchagent-bundle-")
	if err != nil {
		return "", err
	}
	cobra.OnFinalize(func() { os.RemoveAll(dir) })
	return dir, files.Unpack(dir)
}

func unpackBundle(path string) (string, error) {
	files, err := bundle.Read(path)
	if err != nil {
		return "", err
	}
	return unpack(files)
}

func bundledHost(path string) (probe.Host, error) {
	files, err := bundle.Read(path)
	if err != nil {
		return probe.Host{}, err
	}
	host, err := probe.ParseProfile(string(files[diagnose.ProfileFile]))
	if err != nil {
		return host, fmt.Errorf("%s: %s: %w", path, diagnose.ProfileFile, err)
	}
	return host, nil
}

// bundleView is the view of `bundle`.
type bundleView struct {
	Path    string   `json:"path"`
	Files   []string `json:"files"`
	LeftOut []string `json:"left_out"`
}

// WriteText implements a view.
func (v bundleView) WriteText(w io.Writer) {
	fmt.Fprintf(w, "Wrote %s, with:\n  %s\n", v.Path, strings.Join(v.Files, "\n  "))
	for _, why := range v.LeftOut {
		output.Wrapped(w, "left out: ", why)
	}
	output.Wrapped(w, "", "Keys, ids, names, addresses, comments and the tasks' output are removed. The projects' URLs, task names and the hardware remain.")
	fmt.Fprintf(w, "To see what its reader will: fetchagent doctor --boinc-dir %s\n", words.Shell(v.Path))
}

//go:build packaging

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/fetchagent/fetchagent/internal/version"
)

// With the packaging tag, the program only writes its man pages and completions:
//
//	go run -tags packaging ./cmd/fetchagent PREFIX/share
//
// The tag keeps a Markdown converter out of the real one.
func init() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "this build only writes the manual: name a directory for it")
		os.Exit(exitUsage)
	}
	if err := writeManual(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(exitFailed)
	}
	os.Exit(0)
}

const overview = `fetchagent is a client for BOINC volunteer computing. It tells projects the truth about each GPU,
asks for work that each can run, and says why when none comes. It runs tasks itself, or looks after
the stock client. To see it work without an account, try "fetchagent fetch --demo".`

const closing = `
# EXIT STATUS
0 on success, 1 on failure, 2 for a mistake on the command line, and 3 when a check has found an error.

# FILES
/etc/fetchagent/fetchagent.toml
: The settings of the services, each with its explanation.

/usr/share/doc/fetchagent/
: Guides and references.
`

func writeManual(share string) error {
	root := newRoot(new(globals))
	root.InitDefaultCompletionCmd()
	root.DisableAutoGenTag = true
	var errs []error
	place := func(dir string) string {
		dir = filepath.Join(share, dir)
		errs = append(errs, os.MkdirAll(dir, 0o755))
		return dir
	}
	bash, zsh, fish := place("bash-completion/completions"), place("zsh/site-functions"), place("fish/vendor_completions.d")
	man := place("man/man1")
	errs = append(errs,
		root.GenBashCompletionFileV2(filepath.Join(bash, "fetchagent"), true),
		root.GenZshCompletionFile(filepath.Join(zsh, "_fetchagent")),
		root.GenFishCompletionFile(filepath.Join(fish, "fetchagent.fish"), true),
	)
	root.Long = overview
	toMarkdown(root)
	root.Long += closing
	header := doc.GenManHeader{Source: "fetchagent " + version.String(), Manual: "User Commands"}
	return errors.Join(append(errs, doc.GenManTree(root, &header, man))...)
}

var markup = strings.NewReplacer(`\`, `\\`, "<", `\<`, "*", `\*`, "_", `\_`, "[", `\[`)

// toMarkdown rewrites help, which is plain text, as the Markdown that cobra takes it for.
func toMarkdown(cmd *cobra.Command) {
	paragraphs := strings.Split(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n")
	for i, p := range paragraphs {
		if paragraphs[i] = markup.Replace(p); strings.Contains("\n"+p, "\n  ") {
			paragraphs[i] = "```\n" + p + "\n```" // a table keeps its layout
		}
	}
	if cmd.HasAvailableSubCommands() {
		paragraphs = append(paragraphs, "# COMMANDS")
	}
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			paragraphs = append(paragraphs, definition("**"+sub.Name()+"**", sub.Short))
		}
		toMarkdown(sub)
	}
	// cobra would list a flag as --host="", so they are listed here and hidden from it.
	cmd.InitDefaultHelpFlag()
	paragraphs = append(paragraphs, "# OPTIONS")
	for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		flags.VisitAll(func(f *pflag.Flag) {
			if !f.Hidden {
				paragraphs = append(paragraphs, option(f))
			}
		})
	}
	cmd.Use, cmd.Long = markup.Replace(cmd.Use), strings.Join(paragraphs, "\n\n")
	cmd.ResetFlags()
	cmd.Flags().AddFlag(&pflag.Flag{Name: "help", Hidden: true}) // or cobra adds it again
}

func definition(term, text string) string { return term + "\n: " + markup.Replace(text) }

func option(f *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(f)
	term := "**--" + f.Name + "**"
	if f.Shorthand != "" {
		term = "**-" + f.Shorthand + "**, " + term
	}
	if value != "" {
		term += " *" + markup.Replace(value) + "*"
	}
	if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
		usage += " (default " + f.DefValue + ")"
	}
	return definition(term, usage)
}

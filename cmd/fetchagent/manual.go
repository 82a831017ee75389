//go:build packaging

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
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
the stock client. To see it work without an account, try **fetchagent fetch --demo**.

# EXIT STATUS
0 on success, 1 on failure, 2 for a mistake on the command line, and 3 when a check has found an error.

# FILES
**/etc/fetchagent/fetchagent.toml**
	The settings, each with its explanation.

**/usr/share/doc/fetchagent/**
	Guides and references.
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
	toMarkdown(root)
	root.Long = overview
	return errors.Join(append(errs,
		root.GenBashCompletionFileV2(filepath.Join(bash, "fetchagent"), true),
		root.GenZshCompletionFile(filepath.Join(zsh, "_fetchagent")),
		root.GenFishCompletionFile(filepath.Join(fish, "fetchagent.fish"), true),
		doc.GenManTree(root, &doc.GenManHeader{Source: "fetchagent " + version.String(), Manual: "User Commands"}, man),
	)...)
}

var markup = strings.NewReplacer(`\`, `\\`, "<", `\<`, "*", `\*`, "_", `\_`, "[", `\[`)

// toMarkdown rewrites help, which is plain text, as the Markdown that cobra takes it for.
func toMarkdown(cmd *cobra.Command) {
	paragraphs := strings.Split(cmd.Long, "\n\n")
	for i, p := range paragraphs {
		if paragraphs[i] = markup.Replace(p); strings.Contains("\n"+p, "\n  ") || strings.Contains("\n"+p, "\n\t") {
			paragraphs[i] = "```\n" + p + "\n```" // a table or a command keeps its layout
		}
	}
	cmd.Long, cmd.Use = strings.Join(paragraphs, "\n\n"), markup.Replace(cmd.Use)
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { f.Usage = markup.Replace(f.Usage) })
	for _, sub := range cmd.Commands() {
		toMarkdown(sub)
	}
}

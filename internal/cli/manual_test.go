package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

// manual returns the text of the README and of each page, by path.
func manual(t *testing.T) map[string]string {
	t.Helper()
	root := sharedtest.Root(t)
	paths, _ := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	pages := map[string]string{}
	for _, path := range append(paths, filepath.Join(root, "README.md")) {
		pages[path] = sharedtest.Read(t, path)
	}
	return pages
}

// ourCommands lists the commands below cmd, each before its own.
func ourCommands(cmd *cobra.Command) (all []*cobra.Command) {
	for _, c := range cmd.Commands() {
		if c.IsAvailableCommand() {
			all = append(append(all, c), ourCommands(c)...)
		}
	}
	return all
}

func flagTable(flags *pflag.FlagSet) string {
	var rows strings.Builder
	flags.VisitAll(func(f *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(f)
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
			usage += " (default " + f.DefValue + ")"
		}
		if !f.Hidden {
			fmt.Fprintf(&rows, "| `%s` | %s |\n", strings.TrimSpace("--"+f.Name+" "+strings.ToUpper(value)), asMarkdown.Replace(usage))
		}
	})
	if rows.Len() == 0 {
		return ""
	}
	return "\n| Flag | Meaning |\n|---|---|\n" + rows.String()
}

var asMarkdown = strings.NewReplacer("|", `\|`, "<", "&lt;", "$", `\$`, "*", `\*`)

// The reference is made from the commands themselves; -update rewrites it.
func TestCommandReference(t *testing.T) {
	const marker = "## Flags of every command\n"
	path := filepath.Join(sharedtest.Root(t), "docs", "commands.md")
	have := sharedtest.Read(t, path)
	intro, _, _ := strings.Cut(have, marker)
	root := newRoot(&globals{})
	var want strings.Builder
	want.WriteString(intro + marker + flagTable(root.PersistentFlags()))
	for _, c := range ourCommands(root) {
		name := strings.TrimPrefix(c.CommandPath(), "fetchagent ")
		fmt.Fprintf(&want, "\n## %s\n\n`%s%s`: %s.\n%s", name, name, strings.TrimPrefix(c.Use, c.Name()), asMarkdown.Replace(c.Short), flagTable(c.LocalFlags()))
	}
	if *update {
		if err := os.WriteFile(path, []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(want.String(), have); diff != "" {
		t.Errorf("run go test ./internal/cli -run CommandReference -update\n%s", diff)
	}
}

var mention = regexp.MustCompile("(?m)(?:`|^ {2,}(?:sudo )?)fetchagent ([a-z][^`|#\n]*)")

// Commands in running text and in help cannot all be run, but must at least exist.
func TestMentionedCommandsExist(t *testing.T) {
	texts := manual(t)
	for _, c := range ourCommands(newRoot(&globals{})) {
		texts[c.CommandPath()] = c.Long + "\n" + c.Example
	}
	for where, text := range texts {
		for _, m := range mention.FindAllStringSubmatch(text, -1) {
			own, _, _ := strings.Cut(m[1], " -- ")
			root := newRoot(&globals{})
			root.InitDefaultCompletionCmd()
			cmd, rest, err := root.Find(strings.Fields(own))
			if err != nil {
				t.Errorf("%s: fetchagent %s: %v", where, own, err)
				continue
			}
			for _, word := range rest {
				if name, isFlag := strings.CutPrefix(word, "--"); isFlag && name != "help" && cmd.Flag(strings.Split(name, "=")[0]) == nil {
					t.Errorf("%s: fetchagent %s: there is no %s", where, own, word)
				}
			}
		}
	}
}

var (
	link      = regexp.MustCompile(`\]\(([^):#]*)(#[^)]+)?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^\w -]`)
)

func TestLinksLeadSomewhere(t *testing.T) {
	pages := manual(t)
	for path, text := range pages {
		for _, m := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			_, err := os.Stat(target)
			anchored := m[2] == "" || slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool {
				return "#"+strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			})
			if err != nil || !anchored {
				t.Errorf("%s: %s%s leads nowhere", filepath.Base(path), m[1], m[2])
			}
		}
		if name := filepath.Base(path); name != "README.md" && !strings.Contains(pages[filepath.Join(sharedtest.Root(t), "README.md")], "docs/"+name) {
			t.Errorf("the README does not list %s", name)
		}
	}
}

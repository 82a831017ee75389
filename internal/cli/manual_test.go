package cli

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/client/health"
	"github.com/fetchagent/fetchagent/internal/client/importer"
	"github.com/fetchagent/fetchagent/internal/diagnose/rules"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe"
)

// manual returns the text of the README and of each page, by path.
func manual(t *testing.T) map[string]string {
	t.Helper()
	root := sharedtest.Root(t)
	paths, _ := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	pages := map[string]string{}
	for _, path := range append(paths, filepath.Join(root, "README.md"), filepath.Join(root, "CHANGELOG.md")) {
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

// flagLines describes each visible flag in a line.
func flagLines(flags *pflag.FlagSet) (lines []string) {
	flags.VisitAll(func(f *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(f)
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
			usage += " (default " + f.DefValue + ")"
		}
		if !f.Hidden {
			lines = append(lines, fmt.Sprintf("- `%s`: %s\n", strings.TrimSpace("--"+f.Name+" "+strings.ToUpper(value)), asMarkdown.Replace(usage)))
		}
	})
	return lines
}

// commandReference describes once each flag that several commands have.
func commandReference(root *cobra.Command) string {
	uses := map[string]int{}
	for _, c := range ourCommands(root) {
		for _, line := range flagLines(c.LocalFlags()) {
			uses[line]++
		}
	}
	maps.DeleteFunc(uses, func(_ string, n int) bool { return n == 1 })
	text := "\n" + strings.Join(flagLines(root.PersistentFlags()), "") + "\n## Flags of several\n\n" + strings.Join(slices.Sorted(maps.Keys(uses)), "")
	for _, c := range ourCommands(root) {
		name := strings.TrimPrefix(c.CommandPath(), "fetchagent ")
		if c.Parent() == root {
			text += "\n## " + name + "\n"
		}
		text += fmt.Sprintf("\n`%s%s`: %s.", name, strings.TrimPrefix(c.Use, c.Name()), asMarkdown.Replace(c.Short))
		var shared []string
		own := "\n"
		for _, line := range flagLines(c.LocalFlags()) {
			if uses[line] > 0 {
				shared = append(shared, flagName.FindString(line))
			} else {
				own += line
			}
		}
		if shared != nil {
			text += " Takes `" + strings.Join(shared, "`, `") + "`."
		}
		text += strings.TrimSuffix("\n"+own, "\n\n")
		text = strings.TrimSuffix(text, "\n") + "\n"
	}
	return text
}

var flagName = regexp.MustCompile(`--[\w-]+`)

var asMarkdown = strings.NewReplacer("<", "&lt;", "$", `\$`, "*", `\*`)

// checkGenerated holds a page, from a marker on, to a text; -update rewrites it.
func checkGenerated(t *testing.T, page, marker, text string) {
	t.Helper()
	path := filepath.Join(sharedtest.Root(t), "docs", page)
	have := sharedtest.Read(t, path)
	intro, _, _ := strings.Cut(have, marker)
	if want := intro + marker + text; *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(want, have); diff != "" {
		t.Errorf("run go test ./internal/cli -run Reference -update\n%s", diff)
	}
}

func TestCommandReference(t *testing.T) {
	checkGenerated(t, "commands.md", "## Flags of every command\n", commandReference(newRoot(&globals{})))
}

func TestFindingReference(t *testing.T) {
	all := slices.Concat(appconfig.Rules(), probe.Rules.Entries(), rules.Table.Entries(), health.Standing.Entries(), health.Settings.Entries(), health.Progress.Entries(), health.Received.Entries(), importer.Rules.Entries())
	slices.SortFunc(all, func(a, b finding.Entry) int {
		if a.Topic != b.Topic {
			return int(a.Topic - b.Topic)
		}
		return strings.Compare(string(a.Code), string(b.Code))
	})
	var text strings.Builder
	seen := map[finding.Code]bool{}
	for i, e := range all {
		if seen[e.Code] || e.Meaning == "" {
			t.Errorf("%s needs exactly one rule, with a meaning", e.Code)
		}
		if seen[e.Code] = true; i == 0 || e.Topic != all[i-1].Topic {
			fmt.Fprintf(&text, "\n## %s\n\n", e.Topic)
		}
		fmt.Fprintf(&text, "- `%s` (%s): %s.\n", e.Code, e.Severity, strings.TrimSuffix(e.Meaning, "."))
	}
	checkGenerated(t, "findings.md", "This list is made from the rules themselves.\n", text.String())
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
		if name := filepath.Base(path); filepath.Base(filepath.Dir(path)) == "docs" && !strings.Contains(pages[filepath.Join(sharedtest.Root(t), "README.md")], "docs/"+name) {
			t.Errorf("the README does not list %s", name)
		}
	}
}

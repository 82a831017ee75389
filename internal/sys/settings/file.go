package settings

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

const (
	maxBytes  = textfile.MB / 16
	maxFaults = 20
)

const backslashHint = `a path with backslashes goes in single quotes, as in 'C:\BOINC'`

// entry is one key and its value, as the file has them.
type entry struct {
	name, text string
	line       int
	// compound is set for a list, which no setting takes.
	compound bool
}

func readFile(path string, keys []Key, values Values) error {
	text, err := textfile.Read(path, maxBytes)
	if err != nil {
		return fmt.Errorf("cannot read the settings: %w", err)
	}
	if err := toml.Unmarshal([]byte(text), new(map[string]any)); err != nil {
		return syntaxFault(path, text, err)
	}
	var faults []error
	for _, e := range entries(text) {
		source := fmt.Sprintf("%s:%d", path, e.line)
		if value, err := e.value(keys, filepath.Dir(path)); err == nil {
			values[e.name] = Value{value, source}
		} else if faults = append(faults, fmt.Errorf("%s: %w", source, err)); len(faults) == maxFaults {
			break
		}
	}
	return errors.Join(faults...)
}

func syntaxFault(path, text string, err error) error {
	cause := strings.TrimPrefix(err.Error(), "toml: ")
	at, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %s", path, cause)
	}
	number, _ := at.Position()
	lines := strings.Split(text, "\n")
	line := lines[min(number, len(lines))-1]
	_, value, assigns := strings.Cut(line, "=")
	switch value = strings.TrimSpace(value); {
	case strings.Contains(cause, "already"):
	case strings.ContainsRune(line, 0):
		cause = "this is not UTF-8, and has no byte order mark to say what it is"
	case strings.ContainsAny(line, "“”‘’„"):
		cause = `quotes must be straight ones, as in "class"`
	case strings.ContainsRune(line, '\u00a0'):
		cause = "there is a no-break space, where a plain one must be"
	case strings.HasPrefix(value, `"`) && strings.Contains(value, `\`):
		cause += "; " + backslashHint
	case assigns && value != "" && !strings.ContainsAny(value[:1], `"'[{#`):
		cause = `a value goes in quotes, as in "5s", unless it is a number, true or false`
	case !assigns && !strings.Contains(line, "["):
		cause += `; a setting is written name = "value", and a comment starts with #`
	}
	return fmt.Errorf("%s:%d: %s", path, number, cause)
}

// entries lists a valid document's values. Only the parser knows their lines.
func entries(text string) (list []entry) {
	var parser unstable.Parser
	named := func(prefix string, n *unstable.Node) (name string, line int) {
		for parts := n.Key(); parts.Next(); {
			prefix += string(parts.Node().Data) + "."
			line = parser.Shape(parts.Node().Raw).Start.Line
		}
		return strings.TrimSuffix(prefix, "."), line
	}
	var add func(prefix string, pair *unstable.Node)
	add = func(prefix string, pair *unstable.Node) {
		name, line := named(prefix, pair)
		value := pair.Value()
		if value.Kind != unstable.InlineTable {
			list = append(list, entry{name, string(value.Data), line, value.Kind == unstable.Array})
			return
		}
		for inner := value.Children(); inner.Next(); {
			add(name+".", inner.Node())
		}
	}
	prefix := ""
	for parser.Reset([]byte(text)); parser.NextExpression(); {
		if n := parser.Expression(); n.Kind == unstable.KeyValue {
			add(prefix, n)
		} else {
			table, _ := named("", n)
			prefix = table + "."
		}
	}
	return list
}

func (e entry) value(keys []Key, dir string) (string, error) {
	i := slices.IndexFunc(keys, func(k Key) bool { return k.Name == e.name })
	switch {
	case i < 0:
		return "", fmt.Errorf("%q is not a setting; %s", e.name, suggest(e.name, keys))
	case e.compound:
		return "", fmt.Errorf("%s takes one value, not a list", e.name)
	case keys[i].IsPath && strings.ContainsFunc(e.text, unicode.IsControl):
		return "", fmt.Errorf("%s cannot be %q: %s", e.name, e.text, backslashHint)
	}
	text, err := keys[i].Parse(e.text)
	if err != nil {
		return "", fmt.Errorf("%s cannot be %q: %w", e.name, e.text, err)
	}
	if keys[i].IsPath && text != "" {
		return resolve(text, dir)
	}
	return text, nil
}

func resolve(path, dir string) (string, error) {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	if filepath.IsAbs(path) {
		return path, nil
	}
	return filepath.Abs(filepath.Join(dir, path))
}

// suggest names the key that was meant: one spelt much like it, in whichever table.
func suggest(name string, keys []Key) string {
	table, word := Key{Name: strings.ToLower(name)}.Split()
	distance := func(k Key) int {
		_, flag := k.Split()
		return levenshtein.ComputeDistance(word, flag)
	}
	nearest := max(len(word)/3, 1)
	for _, key := range keys {
		nearest = min(nearest, distance(key))
	}
	var meant []string
	for _, key := range keys {
		switch command, flag := key.Split(); {
		case distance(key) > nearest:
		case command == table:
			return fmt.Sprintf("did you mean %q?", key.Name)
		case command == "":
			meant = append(meant, fmt.Sprintf("%q above the first table", flag))
		default:
			meant = append(meant, fmt.Sprintf("%q under [%s]", flag, command))
		}
	}
	if meant == nil {
		return "`fetchagent help settings` lists them"
	}
	return "did you mean " + strings.Join(meant, " or ") + "?"
}

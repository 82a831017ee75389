package settings

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	_ "github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func anyButBad(text string) (string, error) {
	if text == "bad" {
		return "", errors.New("the cause")
	}
	return text, nil
}

var keys = []Key{
	{"log-colour", false, anyButBad}, {"some-dir", true, anyButBad},
	{"run.listen", false, anyButBad}, {"watch.listen", false, anyButBad}, {"watch.mend", false, anyButBad},
}

func load(t *testing.T, content string) (Values, string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "f.toml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	values, err := Load(path, keys)
	return values, path, err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "# note\nlog-colour = \"grün\"\nsome-dir = 'sub'\n\n[watch]\nmend = true # yes\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, content := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "CRLF": crlf, "UTF-16LE": little, "UTF-16BE": big,
		"no last line end": strings.TrimSpace(clean), "Latin-1 comment": strings.Replace(clean, "note", "caf\xe9", 1),
		"dotted": strings.Replace(clean, "[watch]\n", "\nwatch.", 1), "inline": strings.Replace(clean, "[watch]\nmend = true", "\nwatch = {mend = true}", 1),
	} {
		got, path, err := load(t, content)
		want := Values{
			"log-colour": {"grün", path + ":2"}, "some-dir": {filepath.Join(filepath.Dir(path), "sub"), path + ":3"}, "watch.mend": {"true", path + ":6"},
		}
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestFaultsHaveLineAndCause(t *testing.T) {
	for content, want := range map[string]string{
		"\nlog_color = 1":                  `:2: "log_color" is not a setting; did you mean "log-colour"?`,
		"LOG-COLOUR = 1":                   `did you mean "log-colour"?`,
		"listen = 1":                       `did you mean "listen" under [run] or "listen" under [watch]?`,
		"[wacth]\nmend = true":             `:2: "wacth.mend" is not a setting; did you mean "mend" under [watch]?`,
		"[watch]\nlog-colour = 1":          `did you mean "log-colour" above the first table?`,
		"force = true":                     "help settings",
		"\n\nlog-colour = 'bad'":           `:3: log-colour cannot be "bad": the cause`,
		"a = 1\nb = 2":                     `:2: "b" is not`,
		"log-colour = [1]":                 ":1: log-colour takes one value",
		"log-colour = 1\nlog-colour = 2":   ":2: key log-colour is already defined",
		"\nlog-colour = 5s":                ":2: a value goes in quotes",
		"log-colour = “red”":               ":1: quotes must be straight",
		"log-colour\u00a0= 1":              ":1: there is a no-break space",
		"log-colour: red":                  "a setting is written name = ",
		`some-dir = "C:\Users"`:            "single quotes",
		`some-dir = "C:\temp"`:             "single quotes",
		"[watch":                           "f.toml:1: ",
		"a\x00=\x001\x00":                  "no byte order mark",
		"a = " + strings.Repeat("[", 60e3): "f.toml:1: ",
		strings.Repeat("#", maxBytes+1):    "larger than the limit",
	} {
		if _, _, err := load(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", content, err, want)
		}
	}
}

func TestAnyTextIsReadOrNamesItsFile(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"watch", "mend", ".", "=", " ", "\n", "\r", "[", "]", "{", "}", `"`, "'", `\`, "1", "true", ",", "#", "é"})
	rapid.Check(t, func(rt *rapid.T) {
		if _, path, err := load(t, strings.Join(rapid.SliceOf(pieces).Draw(rt, "text"), "")); err != nil && !strings.HasPrefix(err.Error(), path+":") {
			rt.Fatal(err)
		}
	})
}

func TestTheEnvironmentWins(t *testing.T) {
	t.Setenv("FETCHAGENT_WATCH_MEND", "false")
	t.Setenv("FETCHAGENT_LOG_COLOUR", "")
	got, _, err := load(t, "log-colour = 'red'\nwatch.mend = true")
	if err != nil || got["watch.mend"] != (Value{"false", "$FETCHAGENT_WATCH_MEND"}) || got["log-colour"].Text != "red" {
		t.Error(got, err)
	}
}

func TestFindTakesTheFirstPlace(t *testing.T) {
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, t.TempDir())
	}
	t.Setenv("FETCHAGENT_CONFIG", "")
	dir, _ := os.UserConfigDir()
	system := filepath.Join(t.TempDir(), FileName)
	expect := func(named, want string) {
		t.Helper()
		if got := Find(named, system); got != want {
			t.Errorf("found %q, want %q", got, want)
		}
	}
	expect("", "")
	for _, path := range []string{system, filepath.Join(dir, "fetchagent", FileName)} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		expect("", path)
	}
	t.Setenv("FETCHAGENT_CONFIG", "variable")
	expect("", "variable")
	expect("flag", "flag")
}

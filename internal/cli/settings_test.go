package cli

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/sys/settings"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func TestTheShippedFileShowsEverySettingWithItsDefault(t *testing.T) {
	shipped := filepath.Join(sharedtest.Root(t), "packaging", settings.FileName)
	root := newRoot(new(globals))
	keys := settingKeys(root)
	if values, err := settings.Load(shipped, keys); err != nil || len(values) > 0 {
		t.Fatalf("as shipped it sets %v: %v", values, err)
	}
	text, path := sharedtest.Read(t, shipped), filepath.Join(t.TempDir(), settings.FileName)
	putFile(t, path, regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(text, "$1"))
	values, err := settings.Load(path, keys)
	if err != nil {
		t.Fatal(err)
	}
	manual := sharedtest.Read(t, sharedtest.Root(t), "docs", "service.md")
	for _, key := range keys {
		flag, live := anyFlagOf(root, key), slices.Contains(liveSettings, key.Name)
		if value, shown := values[key.Name]; !shown || value.Text != flag.DefValue {
			t.Errorf("%s is shown as %+v, and its default is %q", key.Name, value, flag.DefValue)
		}
		if strings.Contains(text, "(restart)\n#"+flag.Name+" =") == live {
			t.Errorf("%s: the file is wrong about a restart", key.Name)
		}
		if row := "| `" + key.Name + "` | " + map[bool]string{true: "reload", false: "restart"}[live]; !strings.Contains(manual, row) {
			t.Errorf("docs/service.md has no row %s", row)
		}
	}
}

func TestReloadIsAllOrNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), settings.FileName)
	putFile(t, path, "report = 'floor'\nlog-level = 'warn'\n")
	var g globals
	var log strings.Builder
	run, _, _ := newRoot(&g).Find([]string{"run"})
	run.SetErr(&log)
	if err := errors.Join(run.ParseFlags([]string{"--config", path, "--timeout", "7s"}), g.config.apply(run)); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		file    string
		refusal error
		want    string
	}{
		{"report = 'stock'\nusable-memory = 'very'", nil, "floor false 7s false"},
		{"report = 'stock'\nusable-memory = true", errors.New("a bad cc_config.xml"), "floor false 7s false"},
		{"usable-memory = true\ntimeout = '1s'\nrun.normal-priority = true\nwatch.fix = true", nil, "class true 7s false"},
	} {
		putFile(t, path, step.file)
		err := g.reloadSettings(run, func() error { return step.refusal })
		var got []string
		for _, name := range []string{"report", "usable-memory", "timeout", "normal-priority"} {
			got = append(got, run.Flag(name).Value.String())
		}
		if strings.Join(got, " ") != step.want || (err != nil) != strings.HasPrefix(step.want, "floor") {
			t.Errorf("%q: %v, %v", step.file, got, err)
		}
	}
	for _, want := range []string{`now="log-level=info report=class usable-memory=true"`, "only with a restart settings=run.normal-priority\n"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %s:\n%s", want, &log)
		}
	}
}

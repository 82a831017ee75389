// Package layers has only a test, which holds each folder to what it may import.
package layers

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

const module = "github.com/fetchagent/fetchagent/"

// A place is a folder, and stands for every package in and below it.
type places []string

func (ps places) hold(pkg string) bool {
	return slices.ContainsFunc(ps, func(p string) bool { return pkg == p || strings.HasPrefix(pkg, p+"/") })
}

// ground is what all three products stand on.
var ground = places{
	"appconfig", "fetch", "finding", "probe", "schedclient",
	"internal/boinc", "internal/place", "internal/sys", "internal/telemetry", "internal/text", "internal/tune", "internal/version",
}

// allowed says what a folder may import besides the ground and itself. The first row that holds it counts.
var allowed = []struct{ from, to places }{
	{ground, nil},
	{places{"internal/stock"}, nil},
	{places{"internal/diagnose"}, places{"internal/stock"}},
	{places{"internal/client/api"}, nil},
	{places{"internal/client/importer"}, places{"internal/client", "internal/stock"}},
	{places{"internal/client/acctmgr"}, places{"internal/client/api"}},
	{places{"internal/client/guiserver"}, places{"internal/client/api"}},
	{places{"internal/client"}, places{"internal/diagnose"}},
	{places{"internal/testproject"}, nil},
	{places{"internal/lab"}, places{"internal/client", "internal/diagnose", "internal/stock", "internal/testproject"}},
	{places{"internal/web"}, places{"internal/client/api"}},
	{places{"internal/cli"}, places{"internal/client", "internal/diagnose", "internal/lab", "internal/stock", "internal/testproject", "internal/web"}},
	{places{"internal/testkit"}, nil},
	{places{"cmd"}, places{"internal/cli"}},
	{places{"packaging"}, places{"internal/lab/emulate"}},
}

// confined names the only places that may import a library, and why.
var confined = []struct {
	library string
	to      places
	reason  string
}{
	{"github.com/spf13/", places{"internal/cli"}, "flags are wiring only"},
	{"github.com/NVIDIA/go-nvml", places{"probe/internal"}, "a missing symbol kills the process"},
	{"github.com/ebitengine/purego", places{"probe/internal"}, "drivers are loaded only in a child process"},
	{"github.com/shirou/gopsutil", places{"probe/internal/system"}, "its next major version should touch one package"},
	{"github.com/prometheus/", places{"internal/web"}, "counting is ours, and only its format is theirs"},
	{"github.com/landlock-lsm/", places{"internal/sys/confine"}, "other systems confine by other means"},
	{"github.com/godbus/", places{"internal/sys/input"}, "only logind is asked"},
	{"github.com/jezek/xgb", places{"internal/sys/input"}, "only the idle time is asked"},
	{"github.com/Microsoft/go-winio", places{"internal/client/api"}, "only the control channel is a pipe"},
	{"go.etcd.io/bbolt", places{"internal/client/statedb"}, "one package owns the stored format"},
}

// pure packages are given the time and the randomness, so that the simulator can run them as they are.
var (
	pure    = []string{"fetch", "internal/place", "internal/tune", "internal/client/engine", "internal/client/limits", "internal/client/state"}
	clock   = regexp.MustCompile(`\btime\.(Now|Since|Until|Sleep|After\w*|New\w+|Tick)\(`)
	outside = places{
		"os", "net", "syscall", "io/fs", "crypto/rand", "golang.org/x/sys",
		module + "internal/sys", module + "internal/client/statedb", module + "internal/client/store", module + "internal/client/runner", module + "probe/detect",
	}
)

// violation says what is wrong with one import, or "".
func violation(pkg, imported string) string {
	row := slices.IndexFunc(allowed, func(a struct{ from, to places }) bool { return a.from.hold(pkg) })
	if row < 0 {
		return "its folder has no rule"
	}
	if ours, ok := strings.CutPrefix(imported, module); ok && !slices.Concat(ground, allowed[row].from, allowed[row].to).hold(ours) {
		return fmt.Sprintf("beyond the ground and itself, it may import only %v", allowed[row].to)
	}
	if slices.Contains(pure, pkg) && outside.hold(imported) {
		return "it may reach no file, socket or clock"
	}
	for _, c := range confined {
		if strings.HasPrefix(imported, c.library) && !c.to.hold(pkg) {
			return fmt.Sprintf("it belongs in %v: %s", c.to, c.reason)
		}
	}
	return ""
}

// TestImports parses the files itself, so that it sees those of every platform.
func TestImports(t *testing.T) {
	root := os.DirFS(sharedtest.Root(t))
	err := fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && d.Name() == "testdata" {
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		src, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, src, parser.ImportsOnly)
		if err != nil {
			return err
		}
		if slices.Contains(pure, path.Dir(name)) && clock.Match(src) {
			t.Errorf("%s reads the clock", name)
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if why := violation(path.Dir(name), imported); why != "" {
				t.Errorf("%s imports %s: %s", name, imported, why)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestViolationsAreSeen(t *testing.T) {
	for _, bad := range [][2]string{
		{"probe", module + "internal/stock"},
		{"internal/diagnose/watch", module + "internal/client/api"},
		{"internal/client/agent", module + "internal/stock"},
		{"internal/client/handover", module + "internal/stock/datadir"},
		{"internal/client/acctmgr", module + "internal/client/engine"},
		{"internal/web", module + "internal/client/agent"},
		{"internal/client/guiserver", module + "internal/client/agent"},
		{"internal/place", "net/http"},
		{"fetch", "go.etcd.io/bbolt"},
		{"internal/unlisted", "fmt"},
	} {
		if violation(bad[0], bad[1]) == "" {
			t.Errorf("%s may import %s", bad[0], bad[1])
		}
	}
}

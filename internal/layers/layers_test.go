// Package layers has only a test, which keeps imports pointing downwards.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/sharedtest"
)

const module = "github.com/fetchagent/fetchagent/"

// layers lists the packages from the bottom up. A package may import those of
// earlier rows only. A name ending in /* stands for the packages below it,
// which may also import each other.
var layers = [][]string{
	{"finding", "internal/activity", "internal/atomicfile", "internal/codesign", "internal/peertest", "internal/plain", "internal/sharedtest", "internal/textfile", "internal/version"},
	{"internal/boincxml", "internal/logging", "internal/settings", "probe"},
	{"appconfig", "internal/service", "probe/internal/*", "schedclient/wire"},
	{"fetch/selection", "internal/appipc", "internal/stock/*", "internal/store", "probe/coproc", "schedclient"},
	{"internal/loopback", "probe/detect"},
	{"internal/stock"},
	{"fetch", "fetch/audit"},
	{"internal/demoapp", "internal/explain", "internal/stockplan"},
	{"internal/doctor", "internal/emulate", "internal/runner", "internal/state", "internal/testproject", "internal/transfer"},
	{"internal/bundle", "internal/engine", "internal/watch"},
	{"internal/faults", "internal/sim"},
	{"internal/render"},
	{"internal/agent"},
	{"internal/web"},
	{"cmd/fetchagent", "packaging/tool"},
}

// confined names the only place that may import a library, and why.
var confined = []struct{ library, place, reason string }{
	{"github.com/spf13/", "cmd/", "commands are wiring only"},
	{"github.com/NVIDIA/go-nvml", "probe/internal/", "a missing symbol kills the process"},
	{"github.com/ebitengine/purego", "probe/internal/", "drivers are loaded only in a child process"},
	{"github.com/shirou/gopsutil", "probe/internal/system", "its next major version should touch one package"},
	{"github.com/prometheus/", "internal/web", "counting is ours, and only its format is theirs"},
	{"go.etcd.io/bbolt", "internal/state", "one package owns the stored format"},
}

func layerOf(pkg string) (row int, entry string) {
	for i, names := range layers {
		for _, name := range names {
			if prefix, isTree := strings.CutSuffix(name, "*"); name == pkg || isTree && strings.HasPrefix(pkg, prefix) {
				return i, name
			}
		}
	}
	return -1, ""
}

// violation says what is wrong with one import, or "".
func violation(pkg, imported string) string {
	row, entry := layerOf(pkg)
	if row < 0 {
		return "the package has no layer"
	}
	if ours, ok := strings.CutPrefix(imported, module); ok {
		if other, otherEntry := layerOf(ours); other >= row && otherEntry != entry {
			return "it is not in a lower layer"
		}
	}
	for _, c := range confined {
		if strings.HasPrefix(imported, c.library) && !strings.HasPrefix(pkg, c.place) {
			return "it belongs in " + c.place + ": " + c.reason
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
		{"probe", module + "fetch"},
		{"fetch", module + "fetch/audit"},
		{"fetch", "go.etcd.io/bbolt"},
		{"internal/unlisted", "fmt"},
	} {
		if violation(bad[0], bad[1]) == "" {
			t.Errorf("%s may import %s", bad[0], bad[1])
		}
	}
}

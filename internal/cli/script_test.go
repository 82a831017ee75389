package cli

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/diagnose/bundle"
	"github.com/fetchagent/fetchagent/internal/sys/service"
	"github.com/fetchagent/fetchagent/internal/sys/settings"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
)

var update = flag.Bool("update", false, "rewrite the golden files inside the scripts")

// alwaysCompute are preferences under which run senses nothing of the machine that tests it.
const alwaysCompute = `<global_preferences><run_on_batteries/><run_gpu_if_user_active/><suspend_cpu_usage>0</suspend_cpu_usage>
<ram_max_used_busy_pct>90</ram_max_used_busy_pct></global_preferences>`

func TestMain(m *testing.M) {
	demoapp.Main()
	systemSettingsFile, installed = "", service.Places{}
	stockPlaces = func() []string { return nil }
	testscript.Main(isolated{m}, map[string]func(){"fetchagent": Main})
}

// isolated runs the tests without the settings of whoever runs them.
type isolated struct{ *testing.M }

func (m isolated) Run() int {
	for _, name := range settingNames {
		os.Unsetenv(settings.Key{Name: name}.Variable())
	}
	os.Setenv("FETCHAGENT_CONFIG", os.DevNull)
	return m.M.Run()
}

// TestScripts runs the real command on testdata/script. Scripts find the
// sample recordings under $SAMPLES.
func TestScripts(t *testing.T) {
	samples := sharedtest.Sample(t, "")
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		UpdateScripts:       *update,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("SAMPLES", samples)
			env.Setenv("FETCHAGENT_DATA_DIR", filepath.Join(env.WorkDir, "data"))
			env.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))
			return nil
		},
		Condition: func(name string) (bool, error) {
			switch name {
			case "links":
				return sharedtest.CanSymlink(t), nil
			case "wine":
				return sharedtest.UnderWine(), nil
			}
			return false, fmt.Errorf("unknown condition %q", name)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"copydir": cmdCopyDir,
			"exits":   cmdExits,
			"expand":  cmdExpand,
			"nowhere": cmdNowhere,
			"quit":    cmdQuit,
			"until":   cmdUntil,
			"json":    cmdJSON,
			"project": cmdProject,
			"unzip":   cmdUnzip,
			"zip":     cmdZip,
		},
	})
}

// cmdCopyDir is `copydir FROM TO`.
func cmdCopyDir(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.CopyFS(ts.MkAbs(args[1]), os.DirFS(ts.MkAbs(args[0]))))
}

// cmdExpand is `expand FILE`, which puts the variables' values in it.
func cmdExpand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}

// cmdNowhere is `nowhere DIR TEXT...`.
func cmdNowhere(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(filepath.WalkDir(ts.MkAbs(args[0]), func(path string, entry fs.DirEntry, err error) error {
		for _, text := range args[1:] {
			if err == nil && !entry.IsDir() && strings.Contains(ts.ReadFile(path), text) {
				err = fmt.Errorf("%s holds %q", path, text)
			}
		}
		return err
	}))
}

// cmdUntil is `until TEXT program args...`, which repeats the program until it prints that.
func cmdUntil(ts *testscript.TestScript, _ bool, args []string) {
	for end := time.Now().Add(2 * time.Minute); ts.Exec(args[1], args[2:]...) != nil || !strings.Contains(ts.ReadFile("stdout"), args[0]); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(end) {
			ts.Fatalf("it never printed %s", args[0])
		}
	}
}

// cmdQuit is `quit DIR`, for a system on which the agent there cannot be sent a signal.
func cmdQuit(ts *testscript.TestScript, _ bool, args []string) {
	agent, err := api.Dial(context.Background(), ts.MkAbs(args[0]))
	ts.Check(err)
	ts.Check(agent.Quit(context.Background()))
}

// cmdUnzip is `unzip BUNDLE DIR`.
func cmdUnzip(ts *testscript.TestScript, _ bool, args []string) {
	files, err := bundle.Read(ts.MkAbs(args[0]))
	ts.Check(cmp.Or(err, os.Mkdir(ts.MkAbs(args[1]), 0o700)))
	ts.Check(files.Unpack(ts.MkAbs(args[1])))
}

// cmdZip is `zip ARCHIVE NAME FILE [NAME FILE]...`.
func cmdZip(ts *testscript.TestScript, _ bool, args []string) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for pair := range slices.Chunk(args[1:], 2) {
		w, err := archive.Create(pair[0])
		ts.Check(err)
		_, err = io.WriteString(w, ts.ReadFile(pair[1]))
		ts.Check(err)
	}
	ts.Check(cmp.Or(archive.Close(), os.WriteFile(ts.MkAbs(args[0]), packed.Bytes(), 0o600)))
}

// cmdExits is `exits STATUS program args...`.
func cmdExits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

// cmdJSON is `json PATH WANT`: a value in the last stdout, as compact JSON.
// PATH is keys and indexes joined by dots; a final # is a list's length.
func cmdJSON(ts *testscript.TestScript, negated bool, args []string) {
	value := json.RawMessage(ts.ReadFile("stdout"))
	for step := range strings.SplitSeq(args[0], ".") {
		var list []json.RawMessage
		var object map[string]json.RawMessage
		switch i, err := strconv.Atoi(step); {
		case step == "#":
			ts.Check(json.Unmarshal(value, &list))
			value = json.RawMessage(strconv.Itoa(len(list)))
		case err == nil && json.Unmarshal(value, &list) == nil && i < len(list):
			value = list[i]
		case json.Unmarshal(value, &object) == nil && object[step] != nil:
			value = object[step]
		default:
			ts.Fatalf("%s: nothing at %q", args[0], step)
		}
	}
	got, err := json.Marshal(value)
	ts.Check(err)
	if (string(got) == args[1]) == negated {
		ts.Fatalf("%s is %s, want %s (negated: %v)", args[0], got, args[1], negated)
	}
}

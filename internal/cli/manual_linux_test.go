package cli

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
)

// example is a command in a code block. In a console block, the lines after it must be in its output.
type example struct {
	command string
	shown   []string
}

var commandLine = regexp.MustCompile(`^\s*(?:\$ )?(?:fetchagent|go run \./cmd/fetchagent) ([^#]*)`)

func examplesOf(page string) (examples []example) {
	fence := ""
	for line := range strings.Lines(page) {
		m := commandLine.FindStringSubmatch(line)
		switch {
		case strings.HasPrefix(line, "```") && fence == "":
			fence = strings.TrimSpace(line)
		case strings.HasPrefix(line, "```"):
			fence = ""
		case m != nil && (fence != "" || strings.HasPrefix(line, "    ")):
			examples = append(examples, example{command: strings.TrimSpace(m[1])})
		case fence == "```console" && examples != nil:
			last := &examples[len(examples)-1]
			last.shown = append(last.shown, strings.TrimSpace(line))
		}
	}
	return examples
}

// reader is someone who follows a page, with the files that it takes for granted.
type reader struct {
	dir     string
	env     []string
	project string
}

func newReader(t *testing.T) reader {
	t.Helper()
	source := testproject.Demo()
	source.Jobs[0].Count, source.Jobs[1].Count = 2, 0
	project := testproject.StartFor(t, source, testproject.Options{Job: func(selection.Task) demoapp.Job { return demoapp.Job{Seconds: 0.1} }})
	root, dir := sharedtest.Root(t), t.TempDir()
	sample := func(rel string) string { return sharedtest.Read(t, sharedtest.Sample(t, rel)) }
	const exchange = "recordings/scheduler/named/mixed-cards-best-reported/"
	err := errors.Join(
		os.CopyFS(filepath.Join(dir, "boinc"), os.DirFS(sharedtest.Sample(t, "stock/unlike-cards"))),
		os.CopyFS(filepath.Join(dir, "project"), os.DirFS(filepath.Join(root, "internal/testproject/demo"))),
		os.Symlink(filepath.Join(root, "testdata"), filepath.Join(dir, "testdata")),
		os.Symlink(filepath.Join(root, "internal"), filepath.Join(dir, "internal")),
		os.Mkdir(filepath.Join(dir, "data"), 0o700),
	)
	for name, content := range map[string]string{
		"key.txt":                        "0123abcd\n",
		"coproc_info.xml":                sample("recordings/detection/gtx1660s-gtx1650/coproc_info.xml"),
		"cc_config.xml":                  sample("hand-edited/cc-misspelt-device/cc_config.xml"),
		"sched_request_example.org.xml":  strings.ReplaceAll(sample(exchange+"request.xml"), "6442450944", "6225395712"), // as that host has it
		"sched_reply_example.org.xml":    strings.ReplaceAll(sample(exchange+"reply.xml"), "http://127.0.0.1/proj/", "https://example.org/"),
		"data/global_prefs_override.xml": alwaysCompute,
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	return reader{dir, append(os.Environ(),
		"FETCHAGENT_DATA_DIR="+filepath.Join(dir, "data"), "FETCHAGENT_BOINC_DIR="+filepath.Join(dir, "boinc"), "FETCHAGENT_RUN_NORMAL_PRIORITY=true",
	), project.URL}
}

var (
	projectAddress = regexp.MustCompile(`https?://\S+`)
	listenAddress  = regexp.MustCompile(`(listen 127\.0\.0\.1):\d+`)
	endless        = regexp.MustCompile(`^(run|watch|serve)\b`)
	// The reader says yes, has the client's files elsewhere, emulates the cards, and has no time for 200 hosts.
	adapted = strings.NewReplacer("doctor --fix", "doctor --fix --yes", "/var/lib/boinc-client", "boinc", " --tasks ", " --host demo --tasks ", "--hosts 200 --days 7", "--hosts 2 --days 1")
)

func (r reader) try(t *testing.T, e example) {
	t.Helper()
	line := projectAddress.ReplaceAllString(listenAddress.ReplaceAllString(adapted.Replace(e.command), "$1:0"), r.project)
	if _, err := exec.LookPath("cc"); err != nil && strings.HasPrefix(line, "emulate ") {
		t.Skip("emulate needs a C compiler")
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "exec fetchagent "+line)
	out := &firstWords{started: make(chan struct{})}
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.dir, r.env, out, out
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	if endless.MatchString(line) && !strings.Contains(line, "--demo") && !strings.Contains(line, "--until-idle") {
		<-out.started
		_ = cmd.Process.Signal(os.Interrupt)
	}
	if err := cmd.Wait(); err != nil && cmd.ProcessState.ExitCode() != exitFindings {
		t.Errorf("fetchagent %s: %v\n%s", line, err, &out.text)
	}
	for _, shown := range e.shown {
		if !strings.Contains(out.text.String(), shown) {
			t.Errorf("fetchagent %s does not print %q, but\n%s", line, shown, &out.text)
			return
		}
	}
}

// firstWords collects output, and tells when it begins.
type firstWords struct {
	text    strings.Builder
	started chan struct{}
	once    sync.Once
}

func (w *firstWords) Write(p []byte) (int, error) {
	w.once.Do(func() { close(w.started) })
	return w.text.Write(p)
}

// TestManual runs each page's commands, in order.
func TestManual(t *testing.T) {
	if testing.Short() {
		t.Skip("the demos take some seconds")
	}
	for path, page := range manual(t) {
		if examples := examplesOf(page); examples != nil {
			t.Run(filepath.Base(path), func(t *testing.T) {
				t.Parallel()
				r := newReader(t)
				for _, e := range examples {
					t.Run(e.command, func(t *testing.T) { r.try(t, e) })
				}
			})
		}
	}
}

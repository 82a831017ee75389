package cli

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/internal/testproject/demoapp"
	"github.com/fetchagent/fetchagent/internal/web"
)

// servedPage is the status page of a command that runs until the test ends.
type servedPage struct {
	testing.TB
	url string
	cmd *exec.Cmd
}

func servePage(t testing.TB, command string, args ...string) servedPage {
	cmd := exec.Command(command, append(args, "--status-listen", "127.0.0.1:0")...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "FETCHAGENT_CONFIG="+os.DevNull)
	log, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		_ = cmd.Wait()
	})
	var said string
	for lines := bufio.NewScanner(log); lines.Scan(); said += lines.Text() + "\n" {
		if url := regexp.MustCompile(`status page.*(http://[\d.:]+/)`).FindStringSubmatch(lines.Text()); url != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return servedPage{t, url[1], cmd}
		}
	}
	t.Fatalf("no address was told:\n%s", said)
	return servedPage{}
}

func (p servedPage) get(path string) string {
	p.Helper()
	reply, err := http.Get(p.url + path)
	if err != nil {
		p.Fatal(err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != http.StatusOK {
		p.Fatal(reply.Status, err, string(body))
	}
	return string(body)
}

func (p servedPage) await(happened func(*web.Overview) bool) (v *web.Overview) {
	p.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		text := p.get("status.json")
		if v = nil; json.Unmarshal([]byte(text), &v) == nil && happened(v) {
			return v
		} else if time.Now().After(deadline) {
			p.Fatalf("still waiting:\n%s", regexp.MustCompile(`(?s)"(use|failures)": \[.*?\]`).ReplaceAllString(text, ""))
		}
	}
}

func (p servedPage) shows(path, key string, wanted ...string) {
	p.Helper()
	body := p.get(path)
	for _, want := range wanted {
		if !strings.Contains(body, want) || strings.Contains(body, key) {
			p.Fatalf("/%s lacks %q, or has the key:\n%s", path, want, body)
		}
	}
}

func TestStatusPageOfRun(t *testing.T) {
	t.Parallel()
	source, dir, key := testproject.Demo(), t.TempDir(), string(testproject.AnyKey)
	source.Config.Name, source.Jobs[0].Count, source.Jobs[1].Count = "<b>"+key, 2, 0
	project := testproject.StartFor(t, source, testproject.Options{Job: func(task selection.Task) demoapp.Job { return demoapp.Job{Name: task.Name, Seconds: 0.1} }})
	putFile(t, filepath.Join(dir, "global_prefs_override.xml"), alwaysCompute)
	page := servePage(t, "fetchagent", "run", "--host", "demo", "--normal-priority", "--data-dir", dir)
	page.shows("", key, "No project is attached", "GTX 1650")

	alongside(t, dir, "attach", project.URL, "--key", key)
	v := page.await(func(v *web.Overview) bool { return len(v.Projects) == 1 && v.Projects[0].Totals.Finished == 2 })
	if card, cpu := v.Devices[0], v.Devices[3]; card.Totals.Idle == 0 || card.Totals.Busy > 0 || cpu.Totals.Busy == 0 || *card.MeanUse > 0 || len(card.Why) == 0 {
		t.Errorf("card %+v, %v; CPU %+v", card.Totals, card.Why, cpu.Totals)
	}
	page.shows("", key, "&lt;b&gt;[redacted]", "2 finished")
	page.shows("metrics", key, `fetchagent_tasks_received_total{project="`+project.URL+`"} 2`)
}

func TestStatusPageOfTheDemo(t *testing.T) {
	t.Parallel()
	servePage(t, "fetchagent", "run", "--demo").shows("", string(testproject.AnyKey), "GTX 1660 SUPER")
}

func TestStatusPageOfWatch(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(sharedtest.Sample(t, "stock/unlike-cards"))); err != nil {
		t.Fatal(err)
	}
	const reply = "sched_reply_127.0.0.1_8080_tiny.xml"
	key := regexp.MustCompile(`[0-9a-f]{32}`).FindString(sharedtest.Read(t, dir, "account_127.0.0.1_8080_tiny.xml"))
	page := servePage(t, "fetchagent", "watch", "--boinc-dir", dir, "--data-dir", t.TempDir(), "--interval", "100ms")
	page.shows("", key, "watching the BOINC client", "GTX 1650", "task-unfit-for-device", "no record")

	putFile(t, filepath.Join(dir, reply), strings.Replace(sharedtest.Read(t, dir, reply),
		"</scheduler_reply>", `<message priority="low">1 &lt; 2, and your key is `+key+"</message>\n</scheduler_reply>", 1))
	page.await(func(v *web.Overview) bool { n := v.Projects[0].Totals; return n.Served+n.Empty+n.Reports == 1 })
	page.shows("", key, "1 &lt; 2, and your key is [redacted]")
	page.shows("status.json", key, "your key is [redacted]")
	page.shows("metrics", key, `command="watch"`, `fetchagent_findings_by_code{code="task-unfit-for-device"}`)
}

//go:build peers

package guiserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/testkit/peertest"
	"github.com/fetchagent/fetchagent/internal/testproject"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// boinccmd is Debian's, run in the data directory, where it finds the password.
type boinccmd struct {
	*rig
	used map[string]bool
}

func (b boinccmd) output(args ...string) (string, error) {
	cmd := exec.CommandContext(b.t.Context(), filepath.Join(filepath.Dir(os.Getenv("FETCHAGENT_STOCK_CLIENT")), "boinccmd"), args...)
	cmd.Dir = b.dir
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// run takes the arguments as one line, and what the output must hold. With "Operation failed" among that, it must fail.
func (b boinccmd) run(line string, parts ...string) {
	b.t.Helper()
	args := strings.Fields(strings.ReplaceAll(line, "URL", b.url))
	for _, arg := range args {
		b.used[arg] = true
	}
	out, err := b.output(append([]string{"--host", b.address}, args...)...)
	if (err != nil) != slices.Contains(parts, "Operation failed") {
		b.t.Errorf("%s: %v\n%s", line, err, out)
	}
	if holds(b.t, line, out, parts...); !strings.Contains(line, "_account") {
		holds(b.t, line, out, "!"+key, "!\x03", "!\x1b")
	}
}

func TestPeerBoinccmd(t *testing.T) {
	if !peertest.InNamespace(t) {
		return
	}
	b := boinccmd{newRig(t, nil, guirpc.PasswordFile, "sesame\n"), map[string]bool{}}
	if out, err := b.output("--host", b.address, "--passwd", "wrong", "--set_run_mode", "never"); err == nil {
		t.Errorf("a wrong password was taken: %s", out)
	}
	b.wantUnchanged()
	for _, part := range []func(){b.joins, b.transfers, b.looks, b.switches, b.steers, b.configures, b.manages, b.leaves} {
		part()
	}
	help, _ := b.output("--help")
	for _, m := range regexp.MustCompile(`(?m)^ (--\w+)|^   (?:op|mode) = (.*)`).FindAllStringSubmatch(help, -1) {
		onlyOnMacOS := m[1] == "--run_graphics_app" || strings.Contains(m[2], "runfullscreen")
		for word := range strings.SplitSeq(m[1]+m[2], " | ") {
			if !b.used[word] && !onlyOnMacOS {
				t.Errorf("%s was not tried", word)
			}
		}
	}
}

func (b boinccmd) joins() {
	b.run("--client_version", "8.2.")
	b.run("--get_project_config URL", "name: Demo Project")
	b.run("--lookup_account URL "+email+" wrong", "bad password")
	b.run("--lookup_account URL "+email+" "+secretWord, "account key: "+key)
	b.run("--create_account URL new@example.org "+secretWord+" New", "account key: "+key)
	b.busy.Store(true)
	b.run("--project_attach URL " + key)
	b.run("--project_attach URL "+key, "Operation failed", "already attached")
}

func (b boinccmd) transfers() {
	s := b.await("a failed download", func(s *api.Snapshot) bool {
		return slices.ContainsFunc(s.Transfers, func(t api.Transfer) bool { return t.Failures > 0 })
	})
	input := s.Transfers[slices.IndexFunc(s.Transfers, func(t api.Transfer) bool {
		return strings.HasPrefix(t.Name, "sieve") && strings.HasSuffix(t.Name, "_in")
	})].Name
	b.run("--get_file_transfers", "name: "+input, "direction: download")
	b.run("--file_transfer URL " + input + " retry")
	b.run("--file_transfer URL " + input + " abort")
	b.run("--get_file_transfers", "!name: "+input)
	b.busy.Store(false)
	b.await("the files", func(s *api.Snapshot) bool {
		b.run("--network_available")
		return len(s.Transfers) == 0
	})
	b.awaitWork()
}

func (b boinccmd) looks() {
	cards := []string{"(device 0) on GTX 1660 SUPER", "(device 1) on GTX 1650", "active_task_state: EXECUTING"}
	b.run("--get_tasks", cards...)
	b.run("--get_simple_gui_info", cards...)
	b.run("--get_state", append(cards, "name: fold\n", "plan class: cuda_5gb", "project: Demo Project")...)
	b.run("--get_project_status", "name: Demo Project", "user_total_credit: 1234.5", "results.php?a=1&b=2", "user_name: Vol a<b>&")
	b.run("--get_host_info", "NVIDIA GPU", "domain name: fetchagent-")
	b.run("--get_disk_usage", "master URL: "+b.url)
	b.run("--get_messages", "[Demo Project] started: task ")
	b.run("--get_message_count", "!received: 0")
	b.run("--get_notices", "Faster by half.\n1 &lt; 2")
	b.run("--get_daily_xfer_history", "bytes downloaded")
}

func (b boinccmd) switches() {
	for name, activity := range map[string]api.Activity{"run": api.Computing, "gpu": api.GPUs, "network": api.Network} {
		b.run("--set_" + name + "_mode always")
		b.run("--set_" + name + "_mode never 600")
		if s := b.snapshot(); s.Modes[activity].Mode != api.Never || s.Modes[activity].Lasting != api.Always || s.Modes[activity].Until > s.Now+600 {
			b.t.Errorf("%s is %+v", activity, s.Modes[activity])
		}
		b.run("--get_cc_status", "suspended: user request", "current mode: never", "perm mode: always")
		b.run("--set_" + name + "_mode auto")
	}
	b.run("--get_cc_status", "!suspended:", "!never")
}

func (b boinccmd) steers() {
	for _, c := range [][3]string{
		{"suspend", "resume", "suspended via GUI"}, {"nomorework", "allowmorework", "don't request more work"},
		{"detach_when_done", "dont_detach_when_done", "don't request more work"},
	} {
		b.run("--project URL " + c[0])
		b.run("--get_project_status", c[2]+": yes")
		b.run("--project URL " + c[1])
		b.run("--get_project_status", c[2]+": no")
	}
	s := b.awaitWork()
	task := s.Tasks[slices.IndexFunc(s.Tasks, func(t api.Task) bool { return t.Running != nil })].Name
	b.run("--task URL " + task + " suspend")
	b.run("--get_tasks", "suspended via GUI: yes")
	b.run("--task URL " + task + " resume")
	b.run("--get_tasks", "!suspended via GUI: yes")
	b.run("--task URL " + task + " abort")
	b.await("its report", func(s *api.Snapshot) bool {
		return s.Asking == "" && !slices.ContainsFunc(s.Tasks, func(t api.Task) bool { return t.Name == task })
	})
	b.run("--get_old_tasks", "task "+task, "exit status: 203")
	b.run("--task URL "+task+" abort", "Operation failed")

	b.run("--set_network_mode never") // so that no request comes unasked
	before := b.requests.Load()
	b.run("--project URL update")
	b.await("the update", func(*api.Snapshot) bool { return b.requests.Load() == before+1 })
	b.run("--set_network_mode auto")
}

func (b boinccmd) configures() {
	b.run("--get_app_config URL", "Operation failed")
	b.write(filepath.Join("projects", boinc.ProjectDirName(b.url), "app_config.xml"), "<app_config><app><name>fold</name><max_concurrent>7</max_concurrent></app></app_config>")
	b.run("--get_app_config URL", "<max_concurrent>7<")
	cpus := func(want int) {
		b.t.Helper()
		if devices := b.snapshot().Devices; devices[len(devices)-1].Resource != wire.CPU || devices[len(devices)-1].Count != want {
			b.t.Errorf("%+v, want %d CPUs", devices, want)
		}
	}
	b.write("cc_config.xml", "<cc_config><options><ncpus>6</ncpus></options></cc_config>")
	b.run("--read_cc_config")
	cpus(6)
	b.write("global_prefs_override.xml", "<global_preferences><run_on_batteries/><max_ncpus_pct>50</max_ncpus_pct></global_preferences>")
	b.run("--read_global_prefs_override")
	cpus(3)
	b.run("--set_proxy_settings 127.0.0.1 3128 me secret 127.0.0.1 1080 you secret 127.0.0.1")
	b.run("--get_proxy_settings", "HTTP server name: 127.0.0.1", "HTTP server port: 3128", "SOCKS5 user name: you")
	b.write("cc_config.xml", "")
	b.run("--read_cc_config")
	b.run("--run_benchmarks")
	b.run("--reset_host_info")
	b.run("--get_messages", "benchmark: ")
	b.run("--set_host_info phone", "Operation failed", "what it has probed")
}

func (b boinccmd) leaves() {
	b.run("--project URL nomorework")
	b.run("--project URL reset")
	b.await("the reset", func(s *api.Snapshot) bool { return len(s.Projects) == 1 && len(s.Tasks) == 0 })
	b.run("--project URL detach")
	b.await("the project to be left", func(s *api.Snapshot) bool { return len(s.Projects) == 0 })
	b.run("--quit")
	select {
	case <-b.ended:
	case <-time.After(time.Minute):
		b.t.Error("the agent still runs")
	}
}

func (b boinccmd) manages() {
	manager := "URL" + testproject.ManagerPath + " " + email + " "
	b.run("--acct_mgr attach "+manager+"wrong", "bad password")
	b.run("--acct_mgr info", "!Test Manager")
	for _, verbs := range [][2]string{{"--acct_mgr attach ", "--acct_mgr detach"}, {"--join_acct_mgr ", "--quit_acct_mgr"}} {
		b.run(verbs[0] + manager + secretWord)
		b.await("the manager", func(s *api.Snapshot) bool { return s.Manager != nil })
		b.run("--acct_mgr info", "Name: Test Manager")
		b.run("--get_project_status", "attached via Account Manager: yes")
		b.run("--project URL detach", "Operation failed", "using account manager")
		before := len(b.ManagerExchanges())
		b.run("--acct_mgr sync")
		b.await("the contact", func(*api.Snapshot) bool { return len(b.ManagerExchanges()) > before })
		b.run(verbs[1])
		b.await("the manager to be left", func(s *api.Snapshot) bool { return s.Manager == nil })
	}
}

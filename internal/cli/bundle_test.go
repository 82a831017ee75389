package cli

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/fetchagent/fetchagent/internal/diagnose/bundle"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

// alongside runs the real command, with its state in dataDir, and returns its output and exit status.
func alongside(tb testing.TB, dataDir string, args ...string) (stdout string, status int) {
	tb.Helper()
	cmd := exec.CommandContext(tb.Context(), "fetchagent", append(args, "--data-dir", dataDir)...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, _ := cmd.Output()
	if status = cmd.ProcessState.ExitCode(); status != 0 && status != exitFindings {
		tb.Fatalf("%v: exit status %d\n%s%s", args, status, out, &stderr)
	}
	return string(out), status
}

func putFile(tb testing.TB, path, content string) {
	tb.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		tb.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		tb.Fatal(err)
	}
}

func findingCodes(tb testing.TB, output string) string {
	tb.Helper()
	var v struct{ Findings []struct{ Code string } }
	if err := json.Unmarshal([]byte(output), &v); err != nil {
		tb.Fatalf("%v\n%s", err, output)
	}
	var codes []string
	for _, f := range v.Findings {
		codes = append(codes, f.Code)
	}
	return strings.Join(codes, " ")
}

// TestBundleHoldsNoSecret plants secrets in every source. Each made-up one has "Zq" in it.
func TestBundleHoldsNoSecret(t *testing.T) {
	dir, dataDir := t.TempDir(), t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(sharedtest.Sample(t, "stock/unlike-cards"))); err != nil {
		t.Fatal(err)
	}
	const name = "127.0.0.1_8080_tiny"
	plant := func(file, before, markup string) {
		text := sharedtest.Read(t, dir, file)
		if !strings.Contains(text, before) {
			t.Fatalf("%s has no %s", file, before)
		}
		putFile(t, filepath.Join(dir, file), strings.Replace(text, before, markup+before, 1))
	}
	plant("client_state.xml", "<p_ncpus>", "<domain_name>ZqHost.ZqFirm.example</domain_name><ip_addr>198.51.100.77</ip_addr><mac_address>0a:1b:2c:3d:4e:5f</mac_address>")
	plant("client_state.xml", "<rpc_seqno>", "<user_name>ZqAnn <b> O'Hara</user_name><team_name>ZqTeam &amp; Co</team_name><userid>86753091</userid>"+
		"<hostid>4455667</hostid><user_total_credit>31337.25</user_total_credit><tag_of_tomorrow>ZqUnforeseen</tag_of_tomorrow>")
	plant("client_state.xml", "<rpc_seqno>", "<user_name>Zq&#195;&#150;sterberg</user_name><team_name>Zq\xe9quipe</team_name>")
	plant("sched_reply_"+name+".xml", "<userid>", "<message>ZqÖsterberg, Zq\xe9quipe, ZqLogin2 at ZqFirm.example: hostid=7788990, key=ZqKey, 0a-1b-2c-3d-4e-5f</message>")
	plant("coproc_info.xml", "</coprocs>", "by <ZqBob@example.org>")
	plant("client_state.xml", "</result>", "<stderr_out><![CDATA[<name>ZqStderr</name> in /home/ZqLogin]]></stderr_out>")
	plant("client_state.xml", "</client_state>", "<proxy_info><http_server_name>ZqProxy</http_server_name><http_user_passwd>97531864</http_user_passwd></proxy_info>")
	plant("account_"+name+".xml", "</project_preferences>", "<project_specific><name>ZqNickname</name></project_specific>")
	plant("sched_request_"+name+".xml", "<hostid>", "<global_prefs_source_email_hash>ZqHash</global_prefs_source_email_hash><msg_from_host><name>ZqTrickle</name></msg_from_host>")
	plant("sched_reply_"+name+".xml", "<userid>", `<message priority="low">Hello ZqAnn <b> O'Hara of ZqTeam & Co (Zq.ann@example.org, 2001:db8::77), host 4455667: see http://example.org/x?auth=ZqToken</message>`+
		"<rss_feeds><rss_feed><url>http://example.org/notices.php?userid=1&auth=1_ZqRSS</url></rss_feed></rss_feeds>")
	plant("coproc_info.xml", "</coprocs>", `<warning>cannot load C:\Users\Ann ZqWindows\cuda.dll</warning>`)
	plant("cc_config.xml", "</options>", "<!-- ZqComment --> ZqStray <device_name>ZqDevice</device_name><exclusive_app>ZqGame.exe</exclusive_app><proxy_info><socks5_user_passwd>ZqSocks</socks5_user_passwd></proxy_info>")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("<app_config><app_version><app_name>tiny</app_name><cmdline>--key ZqWide</cmdline></app_version></app_config>")
	for file, content := range map[string]string{
		"projects/" + name + "/app_config.xml": wide,
		"acct_mgr_login.xml":                   "<acct_mgr_login><login>ZqLogin2</login></acct_mgr_login>",
		"gui_rpc_auth.cfg":                     "ZqPassword\n",
		"global_prefs.xml":                     "<global_preferences><source_scheduler>http://ZqUser:ZqPass@example.org/cgi</source_scheduler></global_preferences>",
		"global_prefs_override.xml":            "<global_preferences><!-- ZqBill -->\n</global_preferences>",
		"stdoutdae.txt": "25-Dec-2026 17:21:01 [---] Running under account ZqAccount\n25-Dec-2026 17:21:01 [Tiny Test] [http] Sent header: Cookie ZqCookie\n" +
			"25-Dec-2026 17:21:02 [Tiny Test] URL http://127.0.0.1:8080/tiny/; Computer ID 7788990; resource share 100\n" +
			"25-Dec-2026 17:21:03 [Tiny Test] Message from server: zqhost of Zq\xe9quipe is using ZqPassword, key 502b5feefd9bb380662804f8276fbbbd\n",
	} {
		putFile(t, filepath.Join(dir, file), content)
	}
	h := history.History{Runs: []history.Run{{Project: "http://127.0.0.1:8080/tiny/", Task: "batch_ZqHost_1", App: "tinygpu"}}}
	if err := h.Save(history.Path(dataDir, dir)); err != nil {
		t.Fatal(err)
	}
	const uuid = "GPU-8f6c3e1a-1111-2222-3333-444455556666"
	profile := filepath.Join(dataDir, "host.yaml")
	putFile(t, profile, `profile: 1
observations:
  - source: cuda
    detail: loaded /home/ZqDriver/libcuda.so
    cards:
      - {vendor: nvidia, name: NVIDIA GeForce GTX 1660 SUPER, usable_memory: 6 GiB, cuda: {}, uuid: `+uuid+`}
      - {vendor: nvidia, name: NVIDIA GeForce GTX 1650, usable_memory: 4 GiB, cuda: {}}
`)

	path := filepath.Join(t.TempDir(), "bundle.zip")
	alongside(t, dataDir, "bundle", path, "--boinc-dir", dir, "--host", profile)
	files, err := bundle.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(file string, d fs.DirEntry, _ error) error {
		if packed := files[file] != nil; !d.IsDir() && packed != (filepath.Ext(file) == ".xml" && file != "acct_mgr_login.xml" || file == "stdoutdae.txt") {
			t.Errorf("%s: packed is %v", file, packed)
		}
		return nil
	})
	for file, content := range files {
		text := strings.ToLower(file + strings.ReplaceAll(string(content), "\x00", ""))
		for _, secret := range []string{
			"zq", "o'hara", "198.51.100.77", "2001:db8", "0a:1b", "0a-1b", "86753091", "4455667", "7788990", "31337", "97531864", uuid[4:12], strings.ToLower(dir),
			"502b5feefd", "2459bc2982", "9c28480c7b", "ae0a53bdd7", "d5765848e9", ">vol<", // the recording's key, ids and name
		} {
			if i := strings.Index(text, secret); i >= 0 {
				t.Errorf("%s holds %q", file, text[max(i-30, 0):min(i+30, len(text))])
			}
		}
	}

	original, _ := alongside(t, dataDir, "doctor", "--json", "--boinc-dir", dir, "--host", profile)
	packed, _ := alongside(t, t.TempDir(), "doctor", "--json", "--boinc-dir", path)
	want := findingCodes(t, original)
	if !strings.Contains(want, "config-utf16") || !strings.Contains(want, "task-unfit-for-device") ||
		findingCodes(t, packed) != want || findingCodes(t, string(files["findings.json"])) != want {
		t.Errorf("the directory gives %s, the bundle %s, and its own findings %s", want, findingCodes(t, packed), findingCodes(t, string(files["findings.json"])))
	}
}

//go:build linux || windows

package guiserver

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func (r *rig) of(op string, more ...string) string {
	return fmt.Sprintf("<%s><project_url>%s</project_url>%s</%[1]s>", op, r.url, strings.Join(more, ""))
}

func TestWorkIsShownWithItsCards(t *testing.T) {
	r := newRig(t, nil)
	r.attach()
	r.awaitWork()
	p := r.owner()
	seen := map[string]bool{}
	for e := range p.tree("<get_state/>").Child("client_state").Children() {
		text := func(name string) string { return e.Child(name).Text() }
		var parents []string
		switch seen[e.Name+text("name")+text("master_url")] = true; e.Name {
		case "app_version":
			parents, seen[text("version_num")+text("plan_class")] = []string{"app" + text("app_name")}, true
		case "workunit":
			parents = []string{"app" + text("app_name")}
		case "result":
			parents = []string{"project" + text("project_url"), "workunit" + text("wu_name"), text("version_num") + text("plan_class")}
		}
		if slices.ContainsFunc(parents, func(name string) bool { return !seen[name] }) {
			t.Errorf("%s comes before one of %q", e.Raw(), parents)
		}
	}
	p.want("<get_state/>", "<have_cuda/>", "<count>2</count>", "<user_total_credit>1234.5<", "results.php?a=1&amp;b=2", "!passwd<", "<user_name>Vol a&lt;b&gt;&amp;")
	p.want("<get_results><active_only>1</active_only></get_results>", "NVIDIA GPU (device 0) on GTX 1660 SUPER<", "NVIDIA GPU (device 1) on GTX 1650<", "<active_task_state>1<", "!<pid>0<")
	p.want("<get_statistics/>", "<host_total_credit>56<")
	p.want("<get_messages><seqno>0</seqno></get_messages>", "<seqno>1<", "<body>\nstarted: task ", "hello &lt;b&gt;")
	p.want("<get_messages><seqno>1</seqno></get_messages>", "!<seqno>1<", "<seqno>2<")
	// Notices are HTML inside XML, so what is to stay text is escaped twice.
	p.want("<get_notices/>", "<title>New &amp;lt;apps&amp;gt;<", "Faster by half.\n1 &amp;lt; 2", "forum.php?id=1</link>", "!alert", "!Old news")
	if used, _ := p.tree("<get_disk_usage/>").Child("disk_usage_summary").Child("project").Child("disk_usage").Float(); used <= 0 {
		t.Errorf("the project uses %v bytes", used)
	}

	conn, err := guirpc.Dial(t.Context(), "tcp", r.address)
	check(t, err)
	defer conn.Close()
	tasks, err := conn.Tasks(t.Context(), true)
	var devices []int
	for _, task := range tasks {
		_, _, on := task.GPUs()
		devices = append(devices, on...)
	}
	if slices.Sort(devices); err != nil || !slices.Equal(slices.Compact(devices), []int{0, 1}) {
		t.Errorf("our own client reads the devices %v: %v", devices, err)
	}
}

// Whatever a reader may look for in the stock client's replies is in ours, but for what is listed.
func TestRepliesHaveTheRecordedElements(t *testing.T) {
	dir := sharedtest.Full(t, "recordings/lifecycle/gui-rpc")
	r := newRig(t, nil)
	r.attach()
	r.awaitWork()
	lacking := []string{"swap_size", "virtual_size", "working_set_size", "ams_password_error"}
	var compare func(stock, ours *boincxml.Element)
	compare = func(stock, ours *boincxml.Element) {
		for e := range stock.Children() {
			if ours.Child(e.Name) != nil {
				compare(e, ours.Child(e.Name))
			} else if !slices.Contains(lacking, e.Name) && e.Name != "resources" {
				t.Errorf("<%s> lacks <%s>", stock.Name, e.Name)
			}
		}
	}
	p := r.owner()
	for _, name := range []string{"03-exchange_versions", "05-get_cc_status", "06-get_results", "09-set_app_config", "12-project_nomorework", "13-project_update"} {
		request, err := os.ReadFile(filepath.Join(dir, name+".request"))
		check(t, err)
		reply, err := os.ReadFile(filepath.Join(dir, name+".reply"))
		check(t, err)
		fmt.Fprint(p, strings.TrimSuffix(strings.ReplaceAll(string(request), "http://127.0.0.1:8080/tiny/", r.url), "\x03"), "\x03")
		stock, err := boincxml.Parse(string(reply), guirpc.ReplyRoot)
		check(t, err)
		ours, err := boincxml.Parse(p.receive(), guirpc.ReplyRoot)
		check(t, err)
		compare(stock.Root, ours.Root)
	}
}

func TestFindingsAreNoticesWhileTheyHold(t *testing.T) {
	r := newRig(t, nil)
	p := r.owner()
	p.want("<get_notices/>", "!config-unread")
	r.write("cc_config.xml", "<cc_config><options><ncpus>many</ncpus></options></cc_config>")
	p.want("<read_cc_config/>", "<error>")
	p.want("<get_notices/>", "config-unread", "&amp;lt;ncpus&amp;gt;", "!<seqno>-1<")
	last := p.tree("<get_notices/>").Child("notices").Child("notice").Child("seqno").Text()
	since := "<get_notices><seqno>" + last + "</seqno></get_notices>"
	p.want(since, "!<notice>")
	p.want("<set_cc_config></set_cc_config>", "<success/>")
	p.want(since, "<seqno>-1<", "!config-unread")
	p.want(since, "!<notice>")

	// Back again, it is shown, and under its old number, which raises no alert.
	r.write("cc_config.xml", "<cc_config><options><ncpus>many</ncpus></options></cc_config>")
	p.ask("<read_cc_config/>")
	p.want(since, "<seqno>-1<", "config-unread", "<seqno>"+last+"<")
}

func TestTheWizardFindsAnAccountAndAttaches(t *testing.T) {
	r := newRig(t, nil)
	p, at := r.owner(), "<url>"+r.url+"</url>"
	login := func(address, word string) string {
		return at + "<email_addr>" + address + "</email_addr><passwd_hash>" + guirpc.Proof(word, address) + "</passwd_hash>"
	}
	p.want("<get_all_projects_list/>", "<project>", "<name>x86_64-pc-linux-gnu<", "<account_manager>")
	r.write(guirpc.ProjectListFile, "<?xml version=\"1.0\"?><projects><project><name>R&D</name></project></projects>")
	p.want("<get_all_projects_list/>", "\n<name>R&amp;D<", "!Any")
	p.slow("get_project_config", at, "<platform_name>x86_64-pc-linux-gnu<", "!error_num")
	p.slow("get_project_config", "<url>"+r.url+"nothing/</url>", "<error_num>-224<")
	p.slow("lookup_account", login(email, "wrong"), "<error_num>-206<")
	p.slow("lookup_account", login("other@example.org", secretWord), "<error_num>-136<")
	p.slow("lookup_account", login("vol", secretWord)+"<ldap_auth>1</ldap_auth>", "not encrypted")
	p.slow("lookup_account", login(email, secretWord), "<authenticator>"+key)
	r.owner().want("<lookup_account_poll/>", "!authenticator")
	p.slow("create_account", login(email, secretWord), "<error_num>-137<", "already exists")
	p.ask("<exchange_versions><name>BOINC Manager</name></exchange_versions>")
	p.slow("create_account", login("new@example.org", "x")+"<user_name>A &amp; B</user_name><consented_to_terms/>", "<authenticator>"+key)
	holds(t, "the new account", r.created.Load().Encode(), "consent_flag=1", "source=BOINC+Manager", "user_name=A+%26+B")

	attach := r.of("project_attach", "<authenticator>"+key+"</authenticator>")
	p.want(r.of("project_attach"), "<error>Missing authenticator<")
	p.want("<project_attach/>", "<error>Missing URL<")
	p.want("<set_cc_config><cc_config><options><disallow_attach>1</disallow_attach></options></cc_config></set_cc_config>", "<success/>")
	p.want("<get_cc_status/>", "<disallow_attach>1<")
	p.ask(attach)
	p.want("<project_attach_poll/>", "disallow_attach", "<error_num>-1<")
	p.want("<set_cc_config/>", "<success/>")
	p.slow("project_attach", "<project_url>"+r.url+"</project_url><authenticator>"+key+"</authenticator>", "<error_num>0<")
	p.want(attach, "<error>Already attached to project<")
}

func TestConfigurationIsReadAsMeantAndWrittenOnlyIfSound(t *testing.T) {
	const edited = "\ufeff<?xml version=\"1.0\"?>\r\n<cc_config><!-- mine \x03 --><options><ncpus>3</ncpus><exclusive_app>R&D.exe</exclusive_app></options></cc_config>"
	r := newRig(t, nil, "cc_config.xml", edited)
	p := r.owner()
	p.want("<get_cc_config/>", "\n<ncpus>3</ncpus>\n<exclusive_app>R&amp;D.exe<")
	p.want("<set_cc_config><cc_config><options><ncpus>many</ncpus></options></cc_config></set_cc_config>", "<error>")
	p.want("<set_cc_config><options><ncpus>2</ncpus></options></set_cc_config>", "<error>")
	p.want("<set_proxy_settings><proxy_info><http_server_name>unused</http_server_name></proxy_info></set_proxy_settings>", "<success/>")
	if got := r.read("cc_config.xml"); got != edited {
		t.Errorf("the file became %q", got)
	}
	p.want("<set_proxy_settings><proxy_info><use_http_proxy/><http_server_name>127.0.0.1</http_server_name><http_server_port>9</http_server_port></proxy_info></set_proxy_settings>", "<success/>")
	p.want("<get_proxy_settings/>", "<use_http_proxy/>", "!<use_socks_proxy", "<http_server_port>9<")
	holds(t, "with a proxy", r.read("cc_config.xml"), "<!-- mine", "<ncpus>3<", "<http_server_name>127.0.0.1<")
	p.want("<set_proxy_settings><proxy_info><http_server_name>127.0.0.1</http_server_name></proxy_info></set_proxy_settings>", "<success/>")
	holds(t, "without", r.read("cc_config.xml"), "!proxy", "<ncpus>3<")

	p.want(`<set_global_prefs_override><global_preferences><work_buf_min_days>2.5</work_buf_min_days>
<day_prefs><day_of_week>2</day_of_week><start_hour>0</start_hour><end_hour>7.5</end_hour></day_prefs></global_preferences></set_global_prefs_override>`, "<success/>")
	p.want("<get_global_prefs_working/>", "<work_buf_min_days>2.5<", "<day_of_week>2</day_of_week>\n<start_hour>0</start_hour>\n<end_hour>7.5<", "<override_file_present>1<")
	p.want("<set_global_prefs_override>\n\n</set_global_prefs_override>", "<success/>")
	p.want("<get_global_prefs_override/>", "<error>no prefs override file<")
	p.want("<get_global_prefs_working/>", "<work_buf_min_days>0.1<", "<override_file_present>0<")
	p.want("<set_app_config><url>"+r.url+"</url><app_config></app_config></set_app_config>", "<error>")
}

func TestAnAppConfigIsNotWrittenThroughALink(t *testing.T) {
	r := newRig(t, nil, "precious", "mine")
	r.attach()
	p, at := r.owner(), "<url>"+r.url+"</url>"
	set := "<set_app_config>" + at + "<app_config><project_max_concurrent>2</project_max_concurrent></app_config></set_app_config>"
	p.want(set, "<success/>")
	p.want("<get_app_config>"+at+"</get_app_config>", "<project_max_concurrent>2<")
	path := filepath.Join(r.dir, "projects", boinc.ProjectDirName(r.url), "app_config.xml")
	check(t, os.Remove(path))
	sharedtest.Symlink(t, filepath.Join(r.dir, "precious"), path)
	if p.want(set, "is a link"); r.read("precious") != "mine" {
		t.Error("another file was replaced")
	}
}

func TestAnOrderWithoutANameConcernsNothing(t *testing.T) {
	r := newRig(t, nil)
	r.busy.Store(true)
	r.attach()
	r.await("transfers", func(s *api.Snapshot) bool { return len(s.Transfers) > 0 })
	p := r.owner()
	for _, op := range []string{"project_suspend", "project_nomorework", "project_detach", "project_detach_when_done", "project_update"} {
		p.want("<"+op+"/>", "<error>Missing project URL<")
		p.want("<"+op+"><project_url>http://127.0.0.1:1/</project_url></"+op+">", "<error>No such project<")
	}
	for _, op := range []string{"suspend_result", "abort_result", "abort_file_transfer"} {
		p.want(r.of(op), "<error>")
		p.want(r.of(op, "<name>none</name><filename>none</filename>"), "<error>")
	}
	p.want("<set_run_mode><never/><duration>soon</duration></set_run_mode>", "<error>")
	p.want("<get_simple_gui_info/>", "!suspended_via_gui", "!dont_request_more_work")
	p.want("<get_results/>", "<state>1<", "!ready_to_report")
	r.wantUnchanged()
}

func TestDetachWhenDoneReportsEveryTaskFirst(t *testing.T) {
	r := newRig(t, nil)
	r.short.Store(true)
	r.busy.Store(true)
	r.attach()
	r.await("a failed transfer", func(s *api.Snapshot) bool {
		return slices.ContainsFunc(s.Transfers, func(t api.Transfer) bool { return t.Failures > 0 })
	})
	p := r.owner()
	p.want(r.of("project_detach_when_done"), "<success/>")
	held := len(r.await("the reply", func(s *api.Snapshot) bool { return s.Asking == "" }).Tasks)
	r.busy.Store(false)
	r.await("the project to be left", func(s *api.Snapshot) bool {
		p.want("<network_available/>", "<success/>")
		return len(s.Projects) == 0
	})
	if old := p.ask("<get_old_results/>"); held == 0 || strings.Count(old, "<exit_status>0<") != held {
		t.Errorf("%d tasks were held, and these reported: %s", held, old)
	}
}

func TestTheCacheFollowsTheQueue(t *testing.T) {
	host, err := probe.Builtin("gtx1660s-gtx1650")
	check(t, err)
	task := func(name string, remaining float64, cards ...string) api.Task {
		return api.Task{Name: name, Resource: wire.NVIDIA, CPUs: 0.2, GPUs: 1, Remaining: remaining, Cards: cards}
	}
	both, one := []string{host.Devices[0].ID, host.Devices[1].ID}, host.Devices[0].ID
	var cache taskCache
	for _, tasks := range [][]api.Task{
		{task("a_0", 1, both...), task("b_0", 2, one), task("c_0", 3, both...)},
		{task("b_0", 2, both...), task("c_0", 9, one), task("d_1", 4, one)},
		{task("d_1", 4, one), task("b_0", 2, one)},
		nil,
	} {
		s, all := &api.Snapshot{Host: host, Tasks: tasks}, func(*api.Task) bool { return true }
		got, want := string(cache.appendTo(nil, s, all)), string(new(taskCache).appendTo(nil, s, all))
		limited := len(slices.DeleteFunc(slices.Clone(tasks), func(t api.Task) bool { return len(t.Cards) > 1 }))
		if got != want || len(cache.entries) != len(tasks) || strings.Count(got, "0.2 CPUs + 1 NVIDIA GPU for GTX 1660 SUPER<") != limited {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	}
}

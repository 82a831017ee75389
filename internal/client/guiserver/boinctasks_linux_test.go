package guiserver

import (
	"regexp"
	"strings"
	"testing"
)

// The requests are framed as the published sources of BoincTasks and BoincTasks Js frame them, slips included.
func TestBoincTasksIsAnsweredOnOneConnection(t *testing.T) {
	r := newRig(t, nil)
	r.attach()
	r.awaitWork()
	p, url := r.owner(), "<url>"+r.url+"</url>"
	const apps = "<app_config><project_max_concurrent>9</project_max_concurrent></app_config>"
	for _, c := range [][]string{
		{"<exchange_versions>\n<major>7</major>\n</exchange_versions>", "<major>8<"},
		{"<get_state/>", "<have_cuda/>", "<workunit>"},
		{"<get_results>\n<active_only>1</active_only>\n</get_results>", "\n<active_task>\n", " + 1 NVIDIA GPU (device 0)"},
		{"<get_results><active_only></active_only></get_results>", "<active_task>"},
		{"<get_old_results/>", "<old_results>"},
		{"<get_file_transfers/>n", "<file_transfers>"},
		{"<get_daily_xfer_history/>", "<dx>"},
		{"<get_statistics/>", "<daily_statistics>"},
		{"<get_disk_usage/>", "<d_total>"},
		{"<get_host_info/>", "<p_ncpus>"},
		{"<get_cc_status/>", "<task_mode>"},
		{"<get_project_status/>", "<master_url>"},
		{"<get_message_count/>", "<seqno>"},
		{"<get_notices>\n</get_notices>", "<notice>"},
		{"<acct_mgr_info>/n", "<acct_mgr_url>"},
		{"<get_proxy_settings/>", "<proxy_info>"},
		{"<get_global_prefs_working/>", "<max_ncpus_pct>"},
		{"<set_global_prefs_override><global_preferences>\n<run_on_batteries>1</run_on_batteries></global_preferences></set_global_prefs_override>", "<success/>"},
		{"<read_global_prefs_override/>", "<success/>"},
		{`<set_cc_config><?xml version="1.0"?><cc_config><options><ncpus>5</ncpus></options></cc_config></set_cc_config>` + "\x03", "<success/>"},
		{"<get_cc_config/>", "<ncpus>5<"},
		{"<set_app_config >" + url + apps + "</set_app_config >\x03", "<success/>"},
		{"<read_cc_config/>", "<success/>"},
		{"<get_app_config>" + url + "</get_app_config>", "<project_max_concurrent>9<"},
		{"<set_app_config>\n" + url + "\n</set_app_config>", "<success/>"}, // its editor was emptied
		{"<get_app_config>" + url + "</get_app_config>", "not found"},
	} {
		p.want(c[0], c[1:]...)
	}
	// It reads by lines of up to 255 bytes, and a message's text from the line after its tag.
	messages := p.ask("<get_messages/>")
	if n := strings.Count(messages, "<msg>"); n == 0 || len(regexp.MustCompile(`<body>\n.+\n</body>`).FindAllString(messages, -1)) != n {
		t.Errorf("%d messages:\n%s", n, messages)
	}
	for line := range strings.Lines(p.ask("<get_state/>")) {
		if len(line) > 255 && !strings.Contains(line, "<p_features>") || strings.Count(line, "</") > 1 {
			t.Errorf("BoincTasks cannot read %q", line)
		}
	}
}

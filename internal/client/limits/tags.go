package limits

import (
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
)

// rule says what the agent does about some tags.
type rule struct {
	// tags lie in the block that in leads to.
	in, tags string
	// why they are not obeyed; "" if they are.
	why string
	// kept lists the values that are obeyed all the same, or are the stock client's
	// defaults, which BOINC Manager writes out in full. So a rule that keeps all only records why.
	kept string
	// routine is a value that BOINC Manager writes unasked, which in a file of its writing is nobody's choice.
	routine string
	// harmless is set when nothing happens that the volunteer has asked not to.
	harmless bool
}

const (
	options      = "options/"
	proxy        = "options/proxy_info/"
	android      = "it is for Android"
	unprivileged = "fetchagent may not raise a priority; on Linux, LimitNICE=-15 in its unit lets it"
	dialUp       = "it is for dial-up connections"
)

// rules has every tag of every file.
var rules = map[appconfig.Kind][]rule{
	appconfig.KindPreferences: {
		{tags: `run_on_batteries run_if_user_active run_gpu_if_user_active idle_time_to_run suspend_if_no_recent_input
			suspend_cpu_usage max_ncpus_pct cpu_usage_limit niu_suspend_cpu_usage niu_max_ncpus_pct niu_cpu_usage_limit
			ram_max_used_busy_pct ram_max_used_idle_pct vm_max_used_pct leave_apps_in_memory cpu_scheduling_period_minutes
			start_hour end_hour net_start_hour net_end_hour work_buf_min_days work_buf_additional_days
			disk_interval disk_max_used_gb disk_max_used_pct disk_min_free_gb
			max_bytes_sec_up max_bytes_sec_down daily_xfer_limit_mb daily_xfer_period_days host_venue mod_time`},
		{in: "day_prefs/", tags: "day_of_week start_hour end_hour net_start_hour net_end_hour"},
		{tags: "source_project source_scheduler host_specific override_file_present preset"}, // these only describe the others
		{tags: "max_cpus", why: "max_ncpus_pct has replaced it, in the stock client too", kept: "0", harmless: true},
		{tags: "dont_verify_images", why: "every file is verified", kept: "0", harmless: true},
		{tags: "confirm_before_connecting", why: dialUp, kept: "0 1", harmless: true},
		{tags: "hangup_if_dialed", why: dialUp, kept: "0", harmless: true},
		{tags: "network_wifi_only", why: android, kept: "0 1", harmless: true}, // 1 is the default beside a site's preferences
		{tags: "battery_charge_min_pct", why: android, kept: "0 90", harmless: true},
		{tags: "battery_max_temperature", why: android, kept: "0 40", harmless: true},
	},
	appconfig.KindClientConfig: {
		{in: options, tags: `exclusive_app exclusive_gpu_app ignore_tty start_delay dont_suspend_nci ncpus no_gpus no_opencl
			ignore_nvidia_dev ignore_ati_dev ignore_intel_dev ignore_apple_dev alt_platform no_alt_platform
			fetch_minimal_work report_results_immediately max_tasks_reported rec_half_life_days max_overdue_days
			max_file_xfers max_file_xfers_per_project http_transfer_timeout http_transfer_timeout_bps
			no_priority_change lower_client_priority no_rdp_check stderr_head device_name suppress_net_info no_disk_usage
			exit_when_idle exit_before_start exit_after_finish abort_jobs_on_exit
			allow_remote_gui_rpc simple_gui_only disallow_attach
			http_1_0 skip_cpu_benchmarks unsigned_apps_ok dont_check_file_sizes save_stats_days max_event_log_lines`},
		{in: "log_flags/", tags: `task file_xfer sched_ops cpu_sched task_debug coproc_debug checkpoint_debug mem_usage_debug
			sched_op_debug work_fetch_debug file_xfer_debug http_debug http_xfer_debug`},
		// What these ask for is always so.
		{in: options, tags: `prioritize_gpu fetch_on_update dont_contact_ref_site no_info_fetch os_random_only allow_multiple_clients
			dont_use_docker dont_use_podman dont_use_vbox dont_use_wsl disallowed_wsl max_stderr_file_size max_stdout_file_size`},
		{in: "options/exclude_gpu/", tags: "url type app device_num"},
		{in: proxy, tags: `http_server_name http_server_port http_user_name http_user_passwd use_http_proxy use_http_auth
			socks_server_name socks_server_port socks5_user_name socks5_user_passwd use_socks_proxy no_proxy no_autodetect`},
		{in: proxy, tags: "socks5_remote_dns", why: "a SOCKS proxy is always given the name", kept: "0 1"},
		{in: proxy, tags: "socks_version", why: "only SOCKS 5 is spoken", kept: "0 5"},
		{in: proxy, tags: "autodetect_protocol autodetect_server_name autodetect_port", why: "no proxy is detected; name it in http_server_name", kept: "0"},
		{in: options, tags: "force_auth", why: "only the methods basic and digest are spoken, so the proxy is not given its password", kept: "default basic digest"},
		{in: options, tags: "process_priority process_priority_special", why: unprivileged, kept: "-1 0 1 2"},
		{in: options, tags: "use_all_gpus", why: "every card is used, unless ignore_nvidia_dev or its like leaves it out", kept: "1", harmless: true, routine: "0"},
		{in: "options/coproc/", tags: "type count device_nums peak_flops non_gpu coproc_opencl", why: "only cards that the probe finds are used"},
		{in: options, tags: "use_certs use_certs_only", why: "applications are checked against their project's key, not certificates", kept: "0"},
		{in: options, tags: "run_apps_manually", why: "applications are always started", kept: "0"},
		{in: options, tags: "allow_gui_rpc_get", why: "the GUI RPC serves no files to browsers", kept: "0", harmless: true},
		{in: options, tags: "vbox_window", why: "VirtualBox is not used", kept: "0", harmless: true},
		{in: options, tags: "client_download_url client_new_version_text client_version_check_url network_test_url", why: "only projects and account managers are contacted", harmless: true},
		{in: "log_flags/", why: "these trace the stock client's own workings; `fetchagent status -v` and `plan` show this one's", kept: "0", harmless: true, tags: `android_debug
			app_msg_receive app_msg_send async_file_debug benchmark_debug cpu_sched_debug cpu_sched_status dcf_debug disk_usage_debug
			gui_rpc_debug gui_rpc_msg_debug heartbeat_debug idle_detection_debug network_status_debug notice_debug poll_debug priority_debug
			proxy_debug rr_simulation rrsim_detail scrsave_debug slot_debug sporadic_debug state_debug
			statefile_debug suspend_debug time_debug trickle_debug unparsed_xml`},
	},
	appconfig.KindAppConfig: {
		{tags: "project_max_concurrent report_results_immediately"},
		{in: "app/", tags: "name max_concurrent fraction_done_exact report_results_immediately gpu_versions/gpu_usage gpu_versions/cpu_usage"},
		{in: "app_version/", tags: "app_name plan_class cmdline avg_ncpus ngpus"},
	},
	appconfig.KindAppInfo: {
		{in: "app/", tags: "name user_friendly_name"},
		{in: "app/", tags: "non_cpu_intensive sporadic", why: "what the project says of an app holds", kept: "0"},
		{in: "app/", tags: "fraction_done_exact", why: "it is read from app_config.xml", kept: "0", harmless: true},
		{in: "app_version/", tags: `app_name version_num api_version platform plan_class cmdline file_prefix avg_ncpus flops gpu_ram
			dont_throttle is_wrapper coproc/type coproc/count file_ref/file_name file_ref/open_name file_ref/main_program file_ref/copy_file`},
		{in: "app_version/", tags: "max_ncpus file_ref/no_validate"}, // these mean nothing to any client
		{in: "app_version/", tags: "needs_network", why: "tasks run while the network may not be used", kept: "0"},
		{in: "app_version/", tags: "file_ref/optional", why: "all of a version's files must be there", kept: "0", harmless: true},
		// The volunteer's own files are neither checked nor deleted.
		{in: "file_info/", tags: "name executable sticky no_delete generated_locally status nbytes max_nbytes"},
		{in: "file_info/", tags: "md5_cksum file_signature signature_required url download_url", why: "your own files are neither fetched nor checked", kept: "0"},
	},
}

func ruleOf(kind appconfig.Kind, path string) *rule {
	for i := range rules[kind] {
		r := &rules[kind][i]
		if name, ok := strings.CutPrefix(path, r.in); ok && slices.Contains(strings.Fields(r.tags), name) {
			return r
		}
	}
	return nil
}

// Lapse is some tags that are set and not obeyed, for one reason.
type Lapse struct {
	Tags []string
	Why  string
	// Harmless is set when nothing happens that the volunteer has asked not to.
	Harmless bool
}

// Unobeyed returns those of a file's values that the agent does not act on.
func Unobeyed(kind appconfig.Kind, values []appconfig.Value, mayRaisePriority bool) (all []Lapse) {
	inFull := len(values) > len(appconfig.Paths(kind))/2
	for _, v := range values {
		r := ruleOf(kind, v.Path)
		if number, err := strconv.ParseFloat(v.Text, 64); err == nil {
			v.Text = strconv.FormatFloat(number, 'f', -1, 64)
		}
		if r == nil || r.why == "" || r.why == unprivileged && mayRaisePriority || v.Text == "" || inFull && v.Text == r.routine || slices.Contains(strings.Fields(r.kept), strings.ToLower(v.Text)) {
			continue
		}
		i := slices.IndexFunc(all, func(l Lapse) bool { return l.Why == r.why })
		if i < 0 {
			i, all = len(all), append(all, Lapse{Why: r.why, Harmless: r.harmless})
		}
		if tag := strings.TrimPrefix(v.Path, options); !slices.Contains(all[i].Tags, tag) {
			all[i].Tags = append(all[i].Tags, tag)
		}
	}
	return all
}

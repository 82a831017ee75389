package appconfig

import (
	"maps"
	"strings"
)

type valueType uint8

const (
	block valueType = iota
	flag
	whole
	decimal
	word
	opaque // a block whose content is of no interest here
)

// reaction is what the stock client does on meeting something unexpected in a block.
type reaction uint8

const (
	stepOver reaction = iota // goes on with the very next token
	skipOver                 // looks for the matching closing tag, to the end of the file if need be
	giveUp                   // stops reading the file
)

// tag describes an element, and how the stock client treats it.
type tag struct {
	name    string
	typ     valueType
	repeats bool
	same    string // the tag that this is another spelling of

	children          map[string]*tag
	onText, onUnknown reaction
	// atomic blocks are dropped unless they are closed and have their key.
	atomic bool
	key    string
}

// leaves declares tags of one type. A name ending in * may be repeated, and
// old=new is another spelling.
func leaves(typ valueType, names string) []*tag {
	var tags []*tag
	for name := range strings.FieldsSeq(names) {
		name, repeats := strings.CutSuffix(name, "*")
		name, same, _ := strings.Cut(name, "=")
		tags = append(tags, &tag{name: name, typ: typ, repeats: repeats, same: same})
	}
	return tags
}

func (t tag) of(groups ...[]*tag) []*tag {
	t.children = maps.Clone(t.children)
	if t.children == nil {
		t.children = map[string]*tag{}
	}
	for _, group := range groups {
		for _, child := range group {
			t.children[child.name] = child
		}
	}
	return []*tag{&t}
}

var schemas = map[Kind]*tag{
	KindAppConfig: appConfigSchema[0], KindClientConfig: clientSchema[0], KindAppInfo: appInfoSchema[0], KindPreferences: prefsSchema[0],
}

var appConfigSchema = tag{name: "app_config", onText: giveUp, onUnknown: skipOver}.of(
	leaves(whole, "project_max_concurrent"),
	leaves(flag, "report_results_immediately"),
	tag{name: "app", repeats: true, atomic: true, key: "name", onText: skipOver, onUnknown: skipOver}.of(
		leaves(word, "name"),
		leaves(whole, "max_concurrent"),
		leaves(flag, "fraction_done_exact report_results_immediately"),
		tag{name: "gpu_versions"}.of(leaves(decimal, "gpu_usage cpu_usage")),
	),
	tag{name: "app_version", repeats: true, atomic: true, key: "app_name", onText: giveUp, onUnknown: skipOver}.of(
		leaves(word, "app_name plan_class cmdline"),
		leaves(decimal, "avg_ncpus ngpus"),
	),
)

var clientSchema = tag{name: "cc_config", onUnknown: skipOver}.of(
	tag{name: "log_flags", onUnknown: skipOver}.of(leaves(flag, `android_debug app_msg_receive app_msg_send
		async_file_debug benchmark_debug checkpoint_debug coproc_debug cpu_sched cpu_sched_debug cpu_sched_status
		dcf_debug disk_usage_debug file_xfer file_xfer_debug gui_rpc_debug gui_rpc_msg_debug heartbeat_debug http_debug
		http_xfer_debug idle_detection_debug mem_usage_debug network_status_debug notice_debug poll_debug priority_debug
		proxy_debug rr_simulation rrsim_detail sched_op_debug sched_ops scrsave_debug slot_debug sporadic_debug state_debug
		statefile_debug suspend_debug task task_debug time_debug trickle_debug unparsed_xml work_fetch_debug`)),
	tag{name: "options", onUnknown: skipOver}.of(
		leaves(flag, `abort_jobs_on_exit allow_gui_rpc_get allow_multiple_clients allow_remote_gui_rpc disallow_attach
			dont_check_file_sizes dont_contact_ref_site dont_suspend_nci dont_use_docker dont_use_podman dont_use_vbox
			dont_use_wsl exit_after_finish exit_before_start exit_when_idle fetch_minimal_work fetch_on_update http_1_0
			lower_client_priority no_alt_platform no_disk_usage no_gpus no_info_fetch no_opencl no_priority_change
			no_rdp_check os_random_only prioritize_gpu report_results_immediately run_apps_manually simple_gui_only
			skip_cpu_benchmarks stderr_head suppress_net_info unsigned_apps_ok use_all_gpus use_certs use_certs_only vbox_window`),
		leaves(whole, `http_transfer_timeout http_transfer_timeout_bps ignore_apple_dev* ignore_ati_dev*
			ignore_cuda_dev=ignore_nvidia_dev* ignore_intel_dev* ignore_nvidia_dev* max_event_log_lines max_file_xfers
			max_file_xfers_per_project max_tasks_reported ncpus process_priority process_priority_special save_stats_days`),
		leaves(decimal, "max_overdue_days max_stderr_file_size max_stdout_file_size rec_half_life_days start_delay"),
		leaves(word, `alt_platform* client_download_url client_new_version_text client_version_check_url device_name
			disallowed_wsl* exclusive_app* exclusive_gpu_app* force_auth ignore_tty* network_test_url`),
		tag{name: "proxy_info"}.of(
			leaves(flag, "use_http_proxy use_socks_proxy use_http_auth socks5_remote_dns no_autodetect"),
			leaves(whole, "http_server_port socks_server_port socks_version autodetect_protocol autodetect_port"),
			leaves(word, `http_server_name http_user_name http_user_passwd socks_server_name socks5_user_name
				socks5_user_passwd no_proxy autodetect_server_name`),
		),
		tag{name: "exclude_gpu", repeats: true, atomic: true, key: "url"}.of(leaves(word, "url type app"), leaves(whole, "device_num")),
		tag{name: "coproc", repeats: true, atomic: true, key: "type"}.of(
			leaves(word, "type device_nums"), leaves(whole, "count"), leaves(decimal, "peak_flops"),
			leaves(flag, "non_gpu"), leaves(opaque, "coproc_opencl"),
		),
	),
)

var infoFile = tag{repeats: true, atomic: true, key: "name", onText: skipOver, onUnknown: skipOver}.of(
	leaves(word, "name md5_cksum url* download_url* file_signature"),
	leaves(decimal, "nbytes max_nbytes"), leaves(whole, "status"), leaves(flag, "executable sticky signature_required no_delete generated_locally"),
)[0]

func (t tag) named(name, same string) []*tag {
	t.name, t.same = name, same
	return []*tag{&t}
}

var appInfoSchema = tag{name: "app_info"}.of(
	infoFile.named("file_info", ""), infoFile.named("file", "file_info"),
	tag{name: "app", repeats: true, atomic: true, key: "name", onText: skipOver, onUnknown: skipOver}.of(
		leaves(word, "name user_friendly_name"), leaves(flag, "non_cpu_intensive sporadic fraction_done_exact"),
	),
	tag{name: "app_version", repeats: true, atomic: true, key: "app_name", onText: skipOver, onUnknown: skipOver}.of(
		leaves(word, "app_name api_version platform plan_class cmdline file_prefix"),
		leaves(whole, "version_num"),
		leaves(decimal, "avg_ncpus max_ncpus flops gpu_ram"),
		leaves(flag, "dont_throttle is_wrapper needs_network"),
		tag{name: "coproc", atomic: true, key: "type"}.of(leaves(word, "type"), leaves(decimal, "count")),
		tag{name: "file_ref", repeats: true, atomic: true, key: "file_name", onText: skipOver, onUnknown: skipOver}.of(
			leaves(word, "file_name open_name"), leaves(flag, "main_program copy_file optional no_validate"),
		),
	),
)

var dayHours = leaves(decimal, "start_hour end_hour net_start_hour net_end_hour")

var venue = tag{name: "venue", repeats: true, onUnknown: skipOver}.of(
	leaves(flag, `confirm_before_connecting dont_verify_images hangup_if_dialed host_specific leave_apps_in_memory
		network_wifi_only run_gpu_if_user_active run_if_user_active run_on_batteries override_file_present`),
	leaves(whole, "daily_xfer_period_days max_cpus"),
	leaves(decimal, `battery_charge_min_pct battery_max_temperature cpu_scheduling_period_minutes cpu_usage_limit
		daily_xfer_limit_mb disk_interval disk_max_used_gb disk_max_used_pct disk_min_free_gb idle_time_to_run
		max_bytes_sec_down max_bytes_sec_up max_ncpus_pct mod_time niu_cpu_usage_limit niu_max_ncpus_pct
		niu_suspend_cpu_usage ram_max_used_busy_pct ram_max_used_idle_pct suspend_cpu_usage suspend_if_no_recent_input
		vm_max_used_pct work_buf_additional_days work_buf_min_days`),
	leaves(word, "preset"),
	dayHours,
	tag{name: "day_prefs", repeats: true, atomic: true, key: "day_of_week", onUnknown: skipOver}.of(leaves(whole, "day_of_week"), dayHours),
)

var prefsSchema = tag{name: "global_preferences", onUnknown: skipOver, children: venue[0].children}.of(
	leaves(word, "source_project source_scheduler host_venue"), venue,
)

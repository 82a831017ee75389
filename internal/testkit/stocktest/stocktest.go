// Package stocktest writes large data directories for benchmarks, in a form that the stock client accepts.
package stocktest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// The host and its projects.
const (
	Projects = 10
	CPUs     = 64
	GPUs     = 4
)

const gpuRecord = `<coproc_cuda>
   <count>1</count>
   <name>NVIDIA GeForce GTX 1660 SUPER</name>
   <available_ram>6000000000.000000</available_ram>
   <have_cuda>1</have_cuda>
   <peak_flops>5000000000000.000000</peak_flops>
   <cudaVersion>12040</cudaVersion>
   <totalGlobalMem>6225002496.000000</totalGlobalMem>
   <major>7</major>
   <minor>5</minor>
   <pci_info><bus_id>%d</bus_id><device_id>0</device_id><domain_id>0</domain_id></pci_info>
</coproc_cuda>
`

const stateHead = `<client_state>
<host_info>
    <host_cpid>0123456789abcdef0123456789abcdef</host_cpid>
    <p_ncpus>%d</p_ncpus>
    <p_fpops>4000000000.000000</p_fpops>
    <p_iops>16000000000.000000</p_iops>
    <p_membw>1000000000.000000</p_membw>
    <p_calculated>%f</p_calculated>
</host_info>
<time_stats>
    <on_frac>1.000000</on_frac>
    <active_frac>1.000000</active_frac>
    <gpu_active_frac>1.000000</gpu_active_frac>
    <last_update>%[2]f</last_update>
</time_stats>
`

const projectHead = `<project>
    <master_url>%s</master_url>
    <project_name>%s</project_name>
    <hostid>1</hostid>
    <rec>%d.000000</rec>
    <rec_time>%f</rec_time>
    <dont_use_dcf/>
    <scheduler_url>%[1]scgi</scheduler_url>
</project>
<app>
    <name>sieve</name>
</app>
<file>
    <name>program</name>
    <status>1</status>
    <executable/>
    <download_url>%[1]sdownload/program</download_url>
</file>
`

const fileRecord = `<file>
    <name>%s_0_out</name>
    <nbytes>0.000000</nbytes>
    <max_nbytes>10000000.000000</max_nbytes>
    <status>0</status>
    <upload_url>%supload</upload_url>
</file>
`

const versionRecord = `<app_version>
    <app_name>sieve</app_name>
    <version_num>100</version_num>
    <platform>x86_64-pc-linux-gnu</platform>
    <api_version>7.17.0</api_version>
    <file_ref>
        <file_name>program</file_name>
        <main_program/>
    </file_ref>
    %s
</app_version>
`

const workunitRecord = `<workunit>
    <name>%s</name>
    <app_name>sieve</app_name>
    <version_num>100</version_num>
    <rsc_fpops_est>%f</rsc_fpops_est>
    <rsc_fpops_bound>57600000000000000.000000</rsc_fpops_bound>
    <rsc_memory_bound>50000000.000000</rsc_memory_bound>
    <rsc_disk_bound>100000.000000</rsc_disk_bound>
</workunit>
`

const resultRecord = `<result>
    <name>%s_0</name>
    <final_cpu_time>0.000000</final_cpu_time>
    <final_elapsed_time>0.000000</final_elapsed_time>
    <exit_status>0</exit_status>
    <state>2</state>
    <platform>x86_64-pc-linux-gnu</platform>
    <version_num>100</version_num>%s
    <wu_name>%[1]s</wu_name>
    <report_deadline>%[3]f</report_deadline>
    <received_time>%f</received_time>
    <file_ref>
        <file_name>%[1]s_0_out</file_name>
        <open_name>out</open_name>
    </file_ref>
</result>
`

// Write makes a data directory as at now, in which the projects share the
// tasks. They take from half an hour to two hours on a CPU, and every tenth is
// for a GPU. The buffer of 10 days has room for more than 10,000 of them.
// version is the client's, as major, minor and release.
func Write(tb testing.TB, tasks int, now float64, version [3]int) string {
	tb.Helper()
	dir := tb.TempDir()
	write := func(name, text string) {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			tb.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
			tb.Fatal(err)
		}
	}
	var state, cards bytes.Buffer
	fmt.Fprintf(&state, stateHead, CPUs, now)
	for p := range Projects {
		name := fmt.Sprint("project", p)
		url := "http://127.0.0.1:9/" + name + "/"
		write("account_127.0.0.1_9_"+name+".xml", "<account>\n<master_url>"+url+"</master_url>\n<authenticator>0123</authenticator>\n</account>\n")
		write("projects/127.0.0.1_9_"+name+"/program", "#!/bin/sh\nexec sleep 600\n")
		fmt.Fprintf(&state, projectHead, url, name, 1000+100*p, now)
		writeTasks(&state, name, url, tasks/Projects, now, rand.New(rand.NewPCG(uint64(p), 0)))
	}
	fmt.Fprintf(&state, "<platform_name>x86_64-pc-linux-gnu</platform_name>\n<core_client_major_version>%d</core_client_major_version>\n"+
		"<core_client_minor_version>%d</core_client_minor_version>\n<core_client_release>%d</core_client_release>\n</client_state>\n",
		version[0], version[1], version[2])
	for i := range GPUs {
		fmt.Fprintf(&cards, gpuRecord, i+1)
	}
	write("client_state.xml", state.String())
	write("coproc_info.xml", "<coprocs>\n"+cards.String()+"</coprocs>\n")
	write("global_prefs_override.xml", "<global_preferences>\n<work_buf_min_days>9</work_buf_min_days>\n<work_buf_additional_days>1</work_buf_additional_days>\n"+
		"<suspend_cpu_usage>0</suspend_cpu_usage>\n<run_gpu_if_user_active>1</run_gpu_if_user_active>\n</global_preferences>\n")
	write("cc_config.xml", fmt.Sprintf("<cc_config>\n<log_flags>\n<work_fetch_debug>1</work_fetch_debug>\n</log_flags>\n<options>\n<ncpus>%d</ncpus>\n"+
		"<dont_contact_ref_site>1</dont_contact_ref_site>\n<skip_cpu_benchmarks>1</skip_cpu_benchmarks>\n</options>\n</cc_config>\n", CPUs))
	return dir
}

func writeTasks(state *bytes.Buffer, project, url string, n int, now float64, random *rand.Rand) {
	name := func(i int) string { return fmt.Sprintf("%s_wu_%06d", project, i) }
	for i := range n {
		fmt.Fprintf(state, fileRecord, name(i), url)
	}
	fmt.Fprintf(state, versionRecord, "<avg_ncpus>1</avg_ncpus>\n    <flops>4e9</flops>")
	fmt.Fprintf(state, versionRecord, "<avg_ncpus>0.25</avg_ncpus>\n    <flops>4e10</flops>\n    <plan_class>cuda</plan_class>\n"+
		"    <coproc>\n        <type>NVIDIA</type>\n        <count>1</count>\n    </coproc>")
	for i := range n {
		fmt.Fprintf(state, workunitRecord, name(i), 4e9*(1800+5400*random.Float64()))
	}
	for i := range n {
		class := ""
		if i%10 == 0 {
			class = "\n    <plan_class>cuda</plan_class>"
		}
		// Twenty tasks came with each reply.
		fmt.Fprintf(state, resultRecord, name(i), class, now+200*86400, now-86400+float64(i/20))
	}
}

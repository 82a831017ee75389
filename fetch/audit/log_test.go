package audit

import (
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

func TestLogs(t *testing.T) {
	const (
		askGPU  = "Sending scheduler request: To fetch work.\nRequesting new tasks for NVIDIA GPU\n"
		nothing = "Scheduler request completed: got 0 new tasks\n"
		failure = "Computation for task a finished\nOutput file a_0 for task a absent\n"
	)
	asks := func(cpu, nvidia, ati string) string {
		return "Sending scheduler request: To fetch work.\n[sched_op] CPU work request: " + cpu + " seconds; 1.00 devices\n" +
			"[sched_op] NVIDIA GPU work request: " + nvidia + " seconds; 0.00 devices\n[sched_op] ATI GPU work request: " + ati + " seconds; 1.00 devices\n"
	}
	came := func(n, resource, seconds string) string {
		return "Scheduler request completed: got " + n + " new tasks\n[sched_op] estimated total " + resource + " task duration: " + seconds + " seconds\n"
	}
	for _, c := range [][2]string{
		{askGPU + "Scheduler request completed: got 3 new tasks\nStarted download of x\n", ""},
		{askGPU + nothing + "Project requested delay of 7 seconds\n", "unexplained-refusal/quota"},
		{askGPU + nothing + "No tasks sent\n", "vague-refusal/unsuited"},
		{askGPU + nothing + "No tasks sent\nThis computer has reached a limit on tasks in progress\n", ""},
		{askGPU + nothing + "Message from server: (reached daily quota of 100 tasks)\n", "refused/quota"},
		{askGPU + "Scheduler request failed: Timeout was reached\n", "request-failed"},
		{askGPU + "Scheduler request failed: Timeout was reached\n" + askGPU + came("1", "NVIDIA", "9"), ""},
		{askGPU + came("1", "NVIDIA", "9") + "Didn't resend lost task v.vlar_0 (expired)\n", "lost-task-expired"},
		{asks("64.00", "0.00", "3768.00") + came("4", "NVIDIA", "3306") + "Resent lost task a\n", "unrequested-resource"},
		{asks("7000.00", "7000.00", "0.00") + came("4", "NVIDIA", "4800"), "resource-starved/taken"},
		{asks("0.00", "86400.00", "86400.00") + came("150", "NVIDIA", "40000"), "shared-limit-used-up/shared-cap"},
		{asks("0.00", "500.00", "0.00") + came("1", "NVIDIA", "600"), ""},
		{"Requesting new tasks for CPU\nScheduler request failed: Timeout was reached\n" + askGPU + came("1", "NVIDIA", "9") + "Resent lost task a\n", "lost-task-moved"},
		{askGPU + "Scheduler request failed: Timeout was reached\n" + askGPU + came("1", "NVIDIA", "9") + "Resent lost task a\n", ""},
		{failure, "tasks-failing"},
		{"Aborting task a: exceeded elapsed time limit 15.00 (1.00G/474.70G)\n" + failure, "time-limit-exceeded"},
		{"Aborting task a; not started and deadline has passed\n", "deadline-missed"},
	} {
		for _, prefix := range []string{"25-Dec-2012 13:07:18 [SETI@home] ", "12/25/2012 1:07:18 PM | SETI@home | ", "25.12.2012 13:07:18\tSETI@home\t", ""} {
			text := prefix + strings.ReplaceAll(strings.TrimSpace(c[0]), "\n", "\n"+prefix)
			if got := alarms(CheckLog(text).Findings); got != c[1] {
				t.Errorf("%q, want %q, for\n%s", got, c[1], text)
			}
		}
	}
}

func TestLogCountsRepeatsAndWeighsFailures(t *testing.T) {
	refusal := "[P] Requesting new tasks for NVIDIA GPU\n[P] Scheduler request completed: got 0 new tasks\n"
	result := CheckLog(refusal + "[P] Output file x for task a absent\n[P] Output file y for task b absent\n" + refusal)
	f := only(t, result.Findings, UnexplainedRefusal)
	if top := f.Causes[0]; !slices.Equal(f.Lines, []int{1, 5}) || top.Reason != Quota || top.Likelihood != Likely || top.Number != 2 {
		t.Errorf("%+v", f)
	}
	if want := (LogProject{Name: "P", Requests: 2, Refusals: 2, Failed: 2}); result.Projects[0] != want {
		t.Errorf("%+v", result.Projects)
	}
}

func TestRecordedLogs(t *testing.T) {
	check := func(path, want string) {
		if got := alarms(CheckLog(sharedtest.Read(t, path)).Findings); got != want {
			t.Errorf("%s: %q, want %q", path, got, want)
		}
	}
	check(sharedtest.Sample(t, "recordings/lifecycle/client.log"), "report-overstates-device tasks-failing/unlike-cards")
	check(sharedtest.Full(t, "field-files/event_log/seti-6.10-no-work.txt"), "")
	check(sharedtest.Full(t, "recordings/client/named/mixed-nvidia-default/client.log"), "device-unused")
	check(sharedtest.Full(t, "recordings/client/named/mixed-nvidia-use-all/client.log"), "report-overstates-device")
	check(sharedtest.Full(t, "recordings/client/named/three-vendors/client.log"), "")
}

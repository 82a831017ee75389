package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/text/output"
)

// logCases returns logs, without stamps or projects, with their alarms.
func logCases() [][2]string {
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
	return [][2]string{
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
		{failure, "tasks-failing/failures"},
		{"Aborting task a: exceeded elapsed time limit 15.00 (1.00G/474.70G)\n" + failure, "time-limit-exceeded/failures"},
		{"Aborting task a; not started and deadline has passed\n", "deadline-missed"},
		{"Sending scheduler request: Requested by user.\nNot requesting tasks: suspended via Manager\nScheduler request completed\n", ""},
		// A later reply ends a refusal, but only for the resource that it serves.
		{askGPU + nothing + askGPU + came("1", "NVIDIA", "9"), ""},
		{askGPU + nothing + "Requesting new tasks for CPU\n" + came("1", "CPU", "9"), "unexplained-refusal/quota"},
		{askGPU + nothing + "Invalid or missing account key.\n", "refused/account"},
		{askGPU + nothing + "Invalid or missing account key.\n" + askGPU + nothing + "Project has no tasks available\n", ""},
		{asks("7000.00", "7000.00", "0.00") + came("4", "NVIDIA", "4800") + asks("7000.00", "0.00", "0.00") + came("4", "CPU", "7100"), ""},
	}
}

func prefixed(prefix, log string) string {
	return prefix + strings.ReplaceAll(strings.TrimSpace(log), "\n", "\n"+prefix) + "\n"
}

func logged(t *testing.T, text string) *diagnose.Diagnosis { return diagnosed(t, diagnose.OfLog(text)) }

func TestLogs(t *testing.T) {
	for _, c := range logCases() {
		for _, prefix := range []string{"25-Dec-2012 13:07:18 [SETI@home] ", "12/25/2012 1:07:18 PM | SETI@home | ", "25.12.2012 13:07:18\tSETI@home\t", ""} {
			text := prefixed(prefix, c[0])
			if got := alarms(logged(t, text).Findings); got != c[1] {
				t.Errorf("%q, want %q, for\n%s", got, c[1], text)
			}
		}
	}
}

func TestLogCountsRepeatsAndWeighsFailures(t *testing.T) {
	refusal := "[P] Requesting new tasks for NVIDIA GPU\n[P] Scheduler request completed: got 0 new tasks\n"
	result := logged(t, refusal+"[P] Output file x for task a absent\n[P] Output file y for task b absent\n"+refusal)
	f := only(t, result.Findings, UnexplainedRefusal)
	if top := result.Stories[0].Replies[1].Refusal[0]; !slices.Equal(f.Lines, []int{1, 5}) || top.Reason != audit.Quota || top.Likelihood != audit.Likely || top.Number != 2 {
		t.Errorf("%+v", f)
	}
}

func TestRecordedLogs(t *testing.T) {
	check := func(path, want string) {
		if got := alarms(logged(t, sharedtest.Read(t, path)).Findings); got != want {
			t.Errorf("%s: %q, want %q", path, got, want)
		}
	}
	lifecycle := sharedtest.Sample(t, "recordings/lifecycle/client.log")
	check(lifecycle, "report-overstates-device tasks-failing/failures")
	if f := only(t, logged(t, sharedtest.Read(t, lifecycle)).Findings, failing); !says(f, "tasks for the better card start on the lesser one") {
		t.Errorf("%+v", f)
	}
	check(sharedtest.Full(t, "field-files/event_log/seti-6.10-no-work.txt"), "")
	check(sharedtest.Full(t, "recordings/client/named/mixed-nvidia-default/client.log"), "device-unused")
	check(sharedtest.Full(t, "recordings/client/named/mixed-nvidia-use-all/client.log"), "report-overstates-device")
	check(sharedtest.Full(t, "recordings/client/named/three-vendors/client.log"), "")
}

// withLog is a healthy client that has no task or processor, and has no last exchange, with a log of some days ago.
func withLog(t *testing.T, log string, days int) (c *client, text string) {
	c = unlikeCards(t)
	c.write(replyFile, "")
	text = prefixed(c.evidence().Now.AddDate(0, 0, -days).Format("02-Jan-2006 15:04:05")+" [Tiny Test] ", log)
	c.write(diagnose.LogFile, text)
	c.adjust = func(e *diagnose.Evidence) { e.Dir.Projects[0].Tasks, e.Seen.Devices, e.Dir.Host.CPUs = nil, nil, 0 }
	return c, text
}

func TestALogGivesTheSameFindingsInItsDirectory(t *testing.T) {
	told := func(d *diagnose.Diagnosis) []string {
		return output.List(d.Findings, func(f finding.Finding) string { return fmt.Sprint(f.Code, f.Severity, f.Message, f.Fix) })
	}
	for _, log := range logCases() {
		c, text := withLog(t, log[0], 0)
		if got, want := told(diagnosed(t, c.evidence())), told(logged(t, text)); !slices.Equal(got, want) {
			t.Errorf("for\n%sgot  %q\nwant %q", text, got, want)
		}
	}
}

func TestADirectoryForgetsWhatIsAWeekOld(t *testing.T) {
	const log = "Aborting task a: exceeded elapsed time limit 15.00\nRequesting new tasks for CPU\nScheduler request completed: got 0 new tasks\n"
	for days, want := range map[int]string{6: "time-limit-exceeded unexplained-refusal", 8: ""} {
		c, _ := withLog(t, log, days)
		c.expect(want)
	}
}

func TestARefusalIsHarmlessWhileThereIsWork(t *testing.T) {
	const log = "Requesting new tasks for NVIDIA GPU\nScheduler request completed: got 0 new tasks\n"
	for said, want := range map[string]finding.Severity{"No tasks sent": finding.Info, "Invalid or missing account key.": finding.Error} {
		c, _ := withLog(t, log+said, 0)
		c.adjust = func(*diagnose.Evidence) {}
		if !slices.ContainsFunc(diagnosed(t, c.evidence()).Findings, func(f finding.Finding) bool { return says(f, strings.TrimSuffix(said, ".")) && f.Severity == want }) {
			t.Errorf("%q is no %s", said, want)
		}
	}
}

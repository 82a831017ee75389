package rules

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

// These tests have faults of the field cases' kinds in other forms, and healthy hosts that look like them.

// timed stamps events, of which "[P] " marks a project's. A line such as "+40m" lets time pass.
func timed(events string, stamp func(at time.Time, project, text string) string) (log string) {
	at := time.Date(2026, 9, 21, 14, 0, 0, 0, time.UTC)
	for event := range strings.SplitSeq(strings.TrimSpace(events), "\n") {
		if span, err := time.ParseDuration(event); err == nil {
			at = at.Add(span)
		} else if text, ok := strings.CutPrefix(event, "[P] "); ok {
			log += stamp(at, "Alpha@Home", text) + "\n"
		} else {
			log += stamp(at, "", event) + "\n"
		}
	}
	return log
}

const (
	asks      = "[P] Sending scheduler request: To fetch work.\n[P] Requesting new tasks for CPU\n"
	getsWork  = asks + "[P] Scheduler request completed: got 2 new tasks\n"
	getsNone  = asks + "[P] Scheduler request completed: got 0 new tasks\n"
	noContact = "Project communication failed: attempting access to reference site\n"
	offline   = noContact + "BOINC can't access Internet - check network connection or proxy configuration.\n"
	badCert   = "[P] [http] HTTP error: Peer certificate cannot be authenticated with given CA certificates\n"
	detached  = "[P] Resetting project\n[P] Detaching from project"
	overdue   = "[P] Task a is 1.20 days overdue; you may not get credit for it.\n"
	noOutput  = "[P] Computation for task a finished\n[P] Output file a_0 for task a absent\n"
)

func uploadsFail(files ...string) (events string) {
	for _, file := range files {
		events += "[P] Temporarily failed upload of " + file + ": transient HTTP error\n+40m\n"
	}
	return events
}

func TestLogsInContext(t *testing.T) {
	daemon := func(platform string) string {
		return "Starting BOINC client version 7.2.42 for " + platform + "\nRunning as a daemon\nNo usable GPUs found"
	}
	stalled := "[P] Sending scheduler request: Requested by user.\n[P] Not requesting tasks: some download is stalled\n[P] Scheduler request completed\n"
	for _, c := range [][2]string{
		{"request-failed", offline},
		{"request-failed", asks + "[P] Scheduler request failed: Couldn't resolve host name\n" + offline},
		{"", asks + "[P] Scheduler request failed: Couldn't resolve host name\n" + offline + "+10m\n" + getsWork},
		{"", uploadsFail("a") + offline + "[P] Finished upload of a"},
		{"request-failed", "[P] Fetching scheduler list\n" + noContact + "Internet access OK"},
		{"", "[P] Fetching scheduler list\n" + noContact + "+10m\n[P] Master file download succeeded"},
		{"", "[P] Fetching scheduler list\n[P] Master file download succeeded\n" + uploadsFail("a") + noContact},
		{"certificate-rejected", "[P] Fetching scheduler list\n" + badCert + noContact},
		{"certificate-rejected", asks + badCert + "[P] Scheduler request failed: transient HTTP error"},
		{"request-failed", badCert + "+1h\n" + asks + "[P] Scheduler request failed: transient HTTP error"},
		{"no-projects request-failed", "This computer is not attached to any projects\nFetching configuration file from https://p.example/\n" + noContact},
		{"request-failed", "Invalid URL: p"},
		{"", "Invalid URL: p\n+1m\n[P] Master file download succeeded\n" + getsWork},
		{"request-failed", asks + "[P] [error] No start tag in scheduler reply"},
		{"", asks + "[P] [error] No start tag in scheduler reply\n+10m\n" + getsWork},

		{"", getsNone + "[P] Message from server: Invalid or missing account key.\n+1m\n" + detached},
		{"refused/account", detached + "\n+1m\n" + getsNone + "[P] Message from server: Invalid or missing account key."},
		{"", asks + "[P] Scheduler request failed: HTTP service unavailable\n" + detached},
		{"refused/software", getsNone + "[P] No WSL distros found"},
		{"refused/memory", getsNone + "[P] No work sent\n[P] Your preferences limit memory usage to 460 MB, and 900 MB is needed"},

		{"uploads-stuck", uploadsFail("a", "b", "c")},
		{"", uploadsFail("a", "b", "c") + "[P] Finished upload of d"},
		{"", uploadsFail("a", "a", "a") + "[P] [file_xfer] Finished upload of file a"},
		{"not-asking", stalled},
		{"", stalled + "[P] Finished download of a"},

		{"deadline-missed", overdue},
		{"", overdue + "[P] task a aborted by user"},
		{"", "[P] Result a is no longer usable\n" + noOutput},
		{"tasks-failing/failures", noOutput + "[P] task a aborted by user"},
		{"task-restarting", strings.Repeat("[P] Result a exited with zero status but no 'finished' file\n", 3)},
		{"", "[P] Message from task: 0"},
		{"", "Suspending computation - user request\n+1h\n[P] Starting task a"},

		{"gpu-disabled-by-service", daemon("windows_x86_64")},
		{"", daemon("x86_64-apple-darwin")},
		{"", "[error] get_wsl_information(): Error -1"},
		{"config-harmful", "Config: abort jobs on exit"},
		{"config-harmful", "Config: exit before start task"},
		{"", "Config: abort jobs on exit\n+1m\nRe-reading cc_config.xml"},
		{"project-url-changed", getsWork + "[P] You are attached to this project twice.  Please remove projects named P, then add https://p.example/"},
		{"data-directory-unwritable", "Couldn’t write state file: fopen() failed"},
		{"config-rejected", "99 instances of NVIDIA specified in cc_config.xml; max is 64"},
		{"", "[P] Your app_config.xml file refers to an unknown application 'x'.  Known applications: None"},
	} {
		for _, layout := range []string{"own", "manager", "journal", "numbered"} {
			text := timed(c[1], layouts[layout])
			if got := alarms(logged(t, text).Findings); got != c[0] {
				t.Errorf("%q, want %q, for\n%s", got, c[0], text)
			}
		}
	}
}

// A fault that is told by its length needs the times.
func TestTimesInOtherLanguages(t *testing.T) {
	for _, form := range []string{
		"Po 02. září 2006, 15:04:05", "ma 02. marraskuuta 2006 15.04.05", "Pzt 02 Eyl 2006 15:04:05", "2006년 01월 02일 (월) 오후 03시 04분 05초",
		"Δευ 02 Σεπ 2006 03:04:05 μμ EEST", "2006. szept. 02., hétfő, 15:04:05 CEST", "пн, 02 вер 2006 15:04:05",
	} {
		text := timed(uploadsFail("a", "a", "a"), func(at time.Time, p, text string) string { return at.Format(form) + " | " + p + " | " + text })
		d := logged(t, text)
		if end := d.Log.End; alarms(d.Findings) != "uploads-stuck" || end.Hour() != 15 || (end.Month() == time.November) != strings.Contains(form, "marras") {
			t.Errorf("%q, until %v, for\n%s", alarms(d.Findings), end, text)
		}
	}
}

func copyOfCase(t *testing.T, name string) *client {
	c := &client{T: t, dir: t.TempDir(), adjust: func(*diagnose.Evidence) {}}
	if err := os.CopyFS(c.dir, os.DirFS(sharedtest.Sample(t, "field-cases/"+name))); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestCausesInTasksOutput(t *testing.T) {
	for output, want := range map[string][2]string{
		"Error: dlopen failed: libcufft.so.10: cannot open shared object file":        {"library-missing", "needs libcufft.so.10,"},
		"a: error while loading shared libraries: libz.so.1: wrong ELF class":         {"library-missing", "needs libz.so.1,"},
		"The code execution cannot proceed because cudart64_110.dll was not found.":   {"library-missing", "needs cudart64_110.dll,"},
		"Traceback:\nModuleNotFoundError: No module named 'x'":                        {"tasks-failing", "No module named"},
		"VT-x is disabled in the BIOS (VERR_VMX_MSR_ALL_VMX_DISABLED)":                {"tasks-failing", "VT-x"},
		"Unhandled Exception Detected...\nReason: Access Violation (0xc0000005) at 0": {"tasks-failing", "Access Violation"},
	} {
		c := copyOfCase(t, "tasks/dir-missing-library")
		c.replace(boinc.StateFile, "dock: error while loading shared libraries: libgomp.so.1: cannot open shared object file: No such file or directory", output)
		if f := diagnosed(t, c.evidence()).Findings[0]; string(f.Code) != want[0] || !says(f, want[1]) {
			t.Errorf("%q: %+v", output, f)
		}
	}
	if got := errorLine("<message>\nprocess got signal 11</message>\n<stderr_txt>\nstarting\n</stderr_txt>"); got != "process got signal 11" {
		t.Error(got)
	}
}

func TestAHealthyCopyWithOneChange(t *testing.T) {
	prefer := func(c *client, markup string) {
		c.write(appconfig.PreferencesOverrideFile, "<global_preferences>\n"+markup+"\n</global_preferences>\n")
	}
	hours := func(markup, zone string) func(*client) {
		return func(c *client) {
			prefer(c, markup)
			c.write(diagnose.LogFile, "")
			c.replace(boinc.StateFile, "<timezone>0<", "<timezone>"+zone+"<")
		}
	}
	refusal := func(said string) func(*client) {
		return func(c *client) { c.write(diagnose.LogFile, timed(getsNone+"[P] "+said, diagnose.LogLine)) }
	}
	const night = "<start_hour>20</start_hour>\n<end_hour>5</end_hour>"
	for i, c := range []struct {
		want, says string
		change     func(*client)
	}{
		{"computing-suspended", "time of day", hours(night, "0")},
		{"", "", hours(night, "32400")},
		{"network-suspended", "time of day", hours("<net_start_hour>20</net_start_hour>\n<net_end_hour>5</net_end_hour>", "0")},
		{"deadline-unreachable", "cpu_usage_limit", func(c *client) { prefer(c, "<cpu_usage_limit>5</cpu_usage_limit>") }},
		{"", "", func(c *client) { prefer(c, "<cpu_usage_limit>50</cpu_usage_limit>") }},
		{"request-failed", "master page", func(c *client) {
			c.replace(boinc.StateFile, "<rpc_seqno>", "<master_fetch_failures>5</master_fetch_failures>\n<rpc_seqno>")
		}},
		{"memory-short", "1 task", func(c *client) {
			c.replace(boinc.StateFile, "<active_task_set>", "<active_task_set>\n<active_task>\n<project_master_url>https://alpha.example/</project_master_url>\n"+
				"<result_name>alpha_wu_000000_0</result_name>\n<working_set_size_smoothed>17000000000</working_set_size_smoothed>\n</active_task>")
		}},
		// The tasks held make up for a quota, which ends by itself, and not for a lack of memory.
		{"refused/memory", "RAM", refusal("Sieve needs 3814.70 MB RAM but only 1843.20 MB is available for use.")},
		{"", "", refusal("This computer has finished a daily quota of 3 tasks")},
	} {
		host := copyOfCase(t, "gpu-lost/ok-dir-usual-warnings")
		c.change(host)
		if found := diagnosed(t, host.evidence()).Findings; alarms(found) != c.want || c.want != "" && !says(found[0], c.says) {
			t.Errorf("%d: want %q: %+v", i, c.want, found)
		}
	}
}

func TestAProjectThatHasEndedIsNotToBeAskedAgain(t *testing.T) {
	c := copyOfCase(t, "idle/dir-no-new-tasks")
	c.replace(boinc.StateFile, "<dont_use_dcf/>", "<ended/>")
	if f := only(t, diagnosed(t, c.evidence()).Findings, "cpu-idle"); !says(f, "has ended") || strings.Contains(f.Fix, "Allow") {
		t.Errorf("%+v", f)
	}
}

func TestADownloadUnderWayIsNotStalled(t *testing.T) {
	for retry, want := range map[string]string{"1790009000": "cpu-idle", "1789999900": ""} {
		c := copyOfCase(t, "gpu-lost/ok-dir-usual-warnings")
		c.replace(boinc.StateFile, "<executable/>", "<persistent_file_xfer>\n<next_request_time>"+retry+"</next_request_time>\n</persistent_file_xfer>")
		if found := diagnosed(t, c.evidence()).Findings; alarms(found) != want || want != "" && !says(found[0], "for the 4 CPUs to be used. Alpha@Home: a download is stalled") {
			t.Errorf("with a try due at %s: %+v", retry, found)
		}
	}
}

func TestAFinishedTaskIsLateUntilItIsReported(t *testing.T) {
	for state, warned := range map[stock.TaskState]bool{stock.Uploading: true, stock.Uploaded: true, stock.Aborted: false} {
		c := copyOfCase(t, "tasks/dir-overdue")
		c.adjust = func(e *diagnose.Evidence) { e.Dir.Projects[0].Tasks[0].State = state }
		found := diagnosed(t, c.evidence()).Findings
		i := slices.IndexFunc(found, func(f finding.Finding) bool { return f.Code == "deadline-missed" })
		if i >= 0 != warned || warned && (!says(found[i], "1 finished but unreported task") || !strings.HasPrefix(found[i].Fix, "Do not abort")) {
			t.Errorf("state %d: %+v", state, found)
		}
	}
}

func TestALogThatWasJustRotated(t *testing.T) {
	for last, want := range map[string]string{"[P] Started upload of a": "uploads-stuck", "[P] Finished upload of a": ""} {
		c := copyOfCase(t, "gpu-lost/ok-dir-usual-warnings")
		log := strings.TrimSpace(timed(uploadsFail("a", "a", "a")+last, diagnose.LogLine))
		cut := strings.LastIndex(log, "\n")
		c.write("stdoutdae.old", log[:cut])
		c.write(diagnose.LogFile, log[cut+1:])
		if got := alarms(diagnosed(t, c.evidence()).Findings); got != want {
			t.Errorf("%q, want %q, after %q", got, want, last)
		}
	}
}

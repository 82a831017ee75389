package rules

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock/history"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/probe/detect"
)

// layouts write an event as the programs and people who pass logs on do.
var layouts = map[string]func(at time.Time, project, text string) string{
	"own": diagnose.LogLine,
	"manager": func(at time.Time, p, text string) string {
		return at.Format("1/2/2006 3:04:05 PM | ") + p + " | " + text
	},
	"spaces": func(at time.Time, p, text string) string { return at.Format("02/01/2006 15:04:05 ") + p + " " + text },
	"tabs": func(at time.Time, p, text string) string {
		return "7\t" + p + at.Format("\t02.01.2006 15:04:05\t") + text + "\t"
	},
	"numbered": func(at time.Time, p, text string) string {
		return "7 " + p + at.Format(" 1/2/2006 3:04:05 PM ") + text
	},
	"android": func(at time.Time, p, text string) string {
		return at.Format("02/01/2006 15:04:05|") + p + "|<![CDATA[\n" + text + "\n]]>"
	},
	"journal": func(at time.Time, p, text string) string {
		return at.Format("Jan 02 15:04:05 tower boinc[812]: ") + diagnose.LogLine(at, p, text)
	},
	"compose": func(at time.Time, p, text string) string { return "client-1  | " + diagnose.LogLine(at, p, text) },
	"docker": func(at time.Time, p, text string) string {
		return at.Format("2006-01-02T15:04:05.000000000Z ") + diagnose.LogLine(at, p, text)
	},
	"both": func(at time.Time, p, text string) string {
		return at.Format("boinc_1  | 2006-01-02T15:04:05.000000000Z ") + diagnose.LogLine(at, p, text)
	},
	"rpc": func(at time.Time, p, text string) string {
		return fmt.Sprintf("<msg>\n <project>%s</project>\n <body><![CDATA[\n%s\n]]></body>\n <time>%d</time>\n</msg>", p, text, at.Unix())
	},
}

// mailed wraps and quotes a text, between lines of prose that sound like events.
func mailed(text, quote string, width int) string {
	out := "GPU detection failed, it used to say. Now:\n\n"
	for line := range strings.Lines(text) {
		row := quote
		for word := range strings.SplitSeq(strings.TrimSuffix(line, "\n"), " ") {
			if len(row) > len(quote) && len(row)+len(word) > width {
				out, row = out+strings.TrimRight(row, " ")+"\r\n", quote
			}
			row += word + " "
		}
		out += strings.TrimRight(row, " ") + "\r\n"
	}
	return out + quote + "\nNo tasks sent, is that bad?\n"
}

func written(lines []eventlog.Line, layout string) (text string) {
	for _, l := range lines {
		text += layouts[layout](l.Time, l.Project, l.Text) + "\n"
	}
	return text
}

func TestFieldLogsInEveryLayout(t *testing.T) {
	sharedtest.FieldCases(t, func(t *testing.T, c sharedtest.FieldCase) {
		lines := eventlog.Parse(sharedtest.Read(t, c.Dir, c.Run[2]), time.UTC).Lines
		for i := range slices.Backward(lines[1:]) { // a paste may begin within a record
			lines[i].Time, lines[i].Project = cmp.Or(lines[i].Time, lines[i+1].Time), cmp.Or(lines[i].Project, map[bool]string{true: lines[i+1].Project}[lines[i].Time.IsZero()])
		}
		backwards := slices.Clone(lines)
		slices.Reverse(backwards)
		want := alarms(logged(t, written(lines, "own")).Findings)
		for layout := range layouts {
			for form, text := range map[string]string{
				"plain": written(lines, layout), "newest first": written(backwards, layout),
				"wrapped": mailed(written(lines, layout), "> ", 72), "quoted twice": mailed(written(lines, layout), "> > ", 60),
			} {
				findings := logged(t, text).Findings
				if c.Check(t, layout+", "+form, findings); alarms(findings) != want {
					t.Errorf("%s, %s: %q, want %q", layout, form, alarms(findings), want)
				}
			}
		}
		// A state that has projects outweighs a log that says that there are none.
		if c.Raises[NoProjects] == "" {
			c.Check(t, "in a directory", inDirectory(t, c, written(lines, "own")).Findings)
		}
	}, "audit")
}

// inDirectory puts a log into a healthy directory of the same project. That holds no task, as tasks make a refusal harmless.
func inDirectory(t *testing.T, c sharedtest.FieldCase, log string) *diagnose.Diagnosis {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(c.Dir, "gpu-lost", "ok-dir-usual-warnings"))); err != nil {
		t.Fatal(err)
	}
	(&client{T: t, dir: dir}).write(diagnose.LogFile, strings.ReplaceAll(log, " Test Project", ""))
	e := gathered(t, diagnose.Target{Dir: dir})
	if !c.Quiet {
		e.Dir.Projects[0].Tasks = nil
	}
	return diagnosed(t, e)
}

func gathered(t *testing.T, target diagnose.Target) *diagnose.Evidence {
	e, err := diagnose.Gather(t.Context(), target, history.History{}, time.Unix(1_900_000_000, 0))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestFieldDirectories(t *testing.T) {
	sharedtest.FieldCases(t, func(t *testing.T, c sharedtest.FieldCase) {
		e := gathered(t, diagnose.Target{Dir: filepath.Join(c.Dir, c.Run[2])})
		if len(c.Run) > 4 {
			host, err := detect.Load(filepath.Join(c.Dir, c.Run[4]))
			if e.Probed = &host; err != nil {
				t.Fatal(err)
			}
		}
		c.Check(t, "as it is", diagnosed(t, e).Findings)
	}, "doctor")
}

func TestOtherWordings(t *testing.T) {
	const thrice = "\n[P] %[1]s\n[P] %[1]s\n[P] %[1]s"
	for log, want := range map[string]string{
		"GPU detection failed. error code 1":                                              "gpu-detection-failed",
		"[P] App version uses missing GPU 'NVIDIA'":                                       "tasks-without-device",
		"Remote desktop in use; disabling GPU tasks\nRemote desktop not in use; enabling": "",
		"Suspending computation - for a reason of the future":                             "computing-suspended",
		"Suspending computation - initial delay":                                          "",
		"No usable GPUs found\nSuspending GPU computation - computer is in use":           "",
		"Suspending file transfers - time of day":                                         "network-suspended",
		"[P] [error] MD5 check failed for a\n[P] [error] expected 1, got 2":               "download-failed",
		"[P] [error] MD5 check failed for a\n[P] Finished download of a":                  "",
		"[P] Giving up on upload of a: permanent upload error":                            "uploads-stuck",
		"Contacting account manager at https://m.example/\nProject communication failed":  "account-manager-failed",
		"[P] [cpu_sched_debug] enforce: task a can't run, too big 9MB > 1MB":              "memory-short",
		"[error] GUI RPC bind to port 31416 failed: 98\ngstate.init() failed":             "client-cannot-start",
		"[P] Missing <app_config> in app_config.xml":                                      "config-rejected",
		"[P] You used the wrong URL for this project. Then add https://n.example/":        "project-url-changed",
		"[P] Master URL changed from http://o.example/ to https://n.example/":             "",
		fmt.Sprintf(thrice, "Task a postponed for 600 seconds: No CUDA")[1:]:              "task-postponed",
		fmt.Sprintf(thrice, "Task a exited with a DLL initialization error.")[1:]:         "task-restarting",
		"[P] [error] The flux capacitor is upside down":                                   "client-error",
		"[P] [error] The flux capacitor is upside down\nStarting BOINC client":            "",
		"Lorem ipsum": "log-not-understood",
		"[P] Not requesting tasks: some task is suspended via Manager\n[P] task a resumed by user": "",
		"[P] Scheduler request completed: got 0 new tasks\n[P] Sieve needs 9MB more disk space.":   "refused/disk",
	} {
		text := strings.ReplaceAll(prefixed("21-Sep-2026 14:13:18 [---] ", log), "[---] [P]", "[P]")
		if got := alarms(logged(t, text).Findings); got != want {
			t.Errorf("%q, want %q, for\n%s", got, want, text)
		}
	}
}

func TestErrorLine(t *testing.T) {
	for output, want := range map[string]string{
		"<message>\nprocess exited with code 22 (0x16)</message>\n<stderr_txt>\nexecv: No such file\n":     "execv: No such file",
		"<message>\nProcess creation (a.exe) failed: denied</message>":                                     "Process creation (a.exe) failed: denied",
		"checked, no errors\nERROR: bad input\ncalled boinc_finish(1)":                                     "ERROR: bad input",
		"warning: cannot set priority\nclBuildProgram: CL_BUILD_PROGRAM_FAILURE\nprocess exited with code": "clBuildProgram: CL_BUILD_PROGRAM_FAILURE",
		"<message>\nprocess exited with code 1</message>":                                                  "",
	} {
		if got := errorLine(output); got != want {
			t.Errorf("%q, want %q", got, want)
		}
	}
}

func TestAZeroDiskCapIsCuredBySayingItInFull(t *testing.T) {
	e := gathered(t, diagnose.Target{Dir: sharedtest.Sample(t, "field-cases/refusal/dir-disk-zero-is-100")})
	changes, err := Prescribe(e, func(finding.Finding) bool { return true })
	if err != nil || len(changes) != 1 || !strings.Contains(string(changes[0].After), "<disk_max_used_gb>466<") {
		t.Errorf("%+v, %v", changes, err)
	}
}

// The real scheduler's log of each recorded exchange gives the alarms that concern its choice of versions.
func TestServerLogs(t *testing.T) {
	sharedtest.Each(t, "recordings/scheduler/named/*/scheduler.log", func(t *testing.T, path string) {
		dir := filepath.Dir(path)
		log, reply := sharedtest.Read(t, path), recorded(t, dir).Reply
		plain := logged(t, log)
		if plain.Served == nil {
			if len(reply.Results) > 0 {
				t.Error("no request was found")
			}
			return
		}
		if got := plain.Served[0].Tasks; got != len(reply.Results) {
			t.Errorf("%d tasks, want %d", got, len(reply.Results))
		}
		got, want := alarms(plain.Findings), faulty[filepath.Base(dir)]
		for _, alarm := range []string{"lost-task-expired", "slower-version/understated-memory", "refused/quota"} {
			if want != nil && want[0] == alarm && !strings.Contains(got, alarm) {
				t.Errorf("%q, want %q", got, alarm)
			}
		}
		if want == nil && got != "" {
			t.Errorf("a false alarm: %+v", plain.Findings)
		}
		if posted := alarms(logged(t, mailed(prefixed("2012-12-25 13:07:18.1234 [PID=812  ]    ", log), "> ", 72)).Findings); posted != got {
			t.Errorf("as posted %q, want %q", posted, got)
		}
	})
}

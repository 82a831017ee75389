package eventlog

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func TestLayouts(t *testing.T) {
	const event = "Sending scheduler request: To fetch work."
	when := time.Date(2013, 12, 25, 13, 7, 18, 0, time.UTC)
	for _, layout := range []string{
		"25-Dec-2013 13:07:18 [%s] %s",
		"2013-12-25 13:07:18 [%s] %s\r\n",
		"2013-12-25T13:07:18Z [%s] %s",
		"12/25/2013 1:07:18 PM | %s | %s",
		"12/25/13 1:07:18\u202fPM | %s | %s",
		"25/12/2013 1:07:18 p.m. | %s | %s",
		"25/12/2013 13:07:18|%s|%s",
		"25.12.2013 13:07:18 | %s | %s",
		"25.12.2013 13.07.18 | %s | %s",
		"25-12-2013 13:07:18\t%s\t%s",
		"Wed 25 Dec 2013 01:07:18 PM CET | %s | %s",
		"Wed Dec 25 13:07:18 2013 | %s | %s",
		"December 25, 2013 at 1:07:18 PM | %s | %s",
		"Mi 25 Dez 2013 13:07:18 CET | %s | %s",
		"mar. 25 déc. 2013 13:07:18 +0100 | %s | %s",
		"Ср 25 дек 2013 13:07:18 | %s | %s",
		"2013/12/25 下午 01:07:18 | %s | %s",
		"2013年12月25日 星期三 13时07分18秒 | %s | %s",
		"12/25/2013 1:07:18 PM %s %s",
		"Wed Dec 25 13:07:18 2013 %s %s",
		"25-Dec-2013 13:07:18 %s %s",
		"Wed 25 Dec 2013 01:07:18 PM CET %s %s",
		"2013-12-25T13:07:18.123Z %s %s",
		"Dec 25, 2013, 1:07:18\u202fPM [%s] %s",
		"1387976838 | %s | %s",
		"1387976838.25 [%s] %s",
		"Dec 25 13:07:18 tower boinc[812]: 25-Dec-2013 13:07:18 [%s] %s",
		"2013-12-25T13:07:18+0100 tower boinc[812]: [%s] %s",
		"41: 25-Dec-2013 13:07:18 (low) [%s] %s",
		"41\t%s\t12/25/2013 1:07:18 PM\t%s\t",
		"Dec 25 13:07:18 tower boinc[812]: \x1b[0;1;39m25-Dec-2013 13:07:18 [%s] %s\x1b[0m",
		"boinc-1  | 25-Dec-2013 13:07:18 [%s] %s",
		"client | 25-Dec-2013 13:07:18 [%s] %s",
		"boinc_1  | 2013-12-25T12:07:18.123456789Z 25-Dec-2013 13:07:18 [%s] %s",
		"2013-12-25T12:07:18.123456789Z 25-Dec-2013 13:07:18 [%s] %s",
		"25/12/2013 13:07:18|%s|<![CDATA[\n%s\n]]>",
		"<msg><project>%s</project><body><![CDATA[\n%s\n]]></body><time>1387976838</time></msg>",
		"> Dec 25 13:07:18 tower boinc[812]: 25-Dec-2013\n> 13:07:18 [%s]\n> %s\n>\n> Scheduler request failed, it used to say.",
		"> > [code]25-Dec-2013 13:07:18 [%s] %s[/code]",
	} {
		want := []Line{{1, when, "World Grid", event, RequestSent, [3]string{"To fetch work."}}}
		if diff := cmp.Diff(want, Parse(fmt.Sprintf(layout, "World Grid", event), time.UTC).Lines); diff != "" {
			t.Errorf("%q: %s", layout, diff)
		}
	}
}

func TestLinesWithoutTimeOrProject(t *testing.T) {
	for text, want := range map[string][]Line{
		"Initialization completed\n\n[A] one\nB | two\n[sched_op] four": {
			{Number: 1, Text: "Initialization completed", Kind: ClientReady}, {Number: 3, Project: "A", Text: "one"}, {Number: 4, Project: "B", Text: "two"},
			{Number: 5, Text: "[sched_op] four", Kind: Routine},
		},
		"Prose.\n[A] one\n31/31/2013 13:07:18 |  | three\nand more\n\n13:07:18 [C] five": {
			{Number: 2, Project: "A", Text: "one"}, {Number: 3, Text: "three and more"}, {Number: 6, Project: "C", Text: "five"},
		},
	} {
		if diff := cmp.Diff(want, Parse(text, time.UTC).Lines); diff != "" {
			t.Error(diff)
		}
	}
}

func TestWhatStandsAtTheEnd(t *testing.T) {
	const started, failed = "Starting BOINC client version 8.2.4 for x\n", "[P] Temporarily failed upload of a: connect() failed\n"
	for text, want := range map[string]string{
		"Suspending computation - on batteries\nResuming GPU computation":                 "on batteries×1",
		"Suspending computation - on batteries\nResuming computation":                     "",
		"Suspending computation - on batteries\n" + started:                               "",
		failed + started + failed + "[P] Finished upload of b\n[Q] Finished upload of a":  "a×2",
		failed + "[P] Finished upload of a (7 bytes)":                                     "",
		failed + "[P] Resetting project":                                                  "",
		"Missing start tag in cc_config.xml\n" + started + "Memory: 1 GB":                 "×1",
		"Missing start tag in cc_config.xml\n" + started + "Exiting\n" + started:          "",
		"Fehlendes Start-Tag in cc_config.xml\n" + started + "Re-reading cc_config.xml\n": "",
		"[error] Starting went wrong\n[P] [error] Got ack for task a, but can't find it":  "×1",
	} {
		var got []string
		for _, c := range Parse(text, time.UTC).Standing() {
			got = append(got, fmt.Sprint(c.Args[0], "×", len(c.Events)))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q leaves %q, want %q", text, got, want)
		}
	}
}

// No phrase may be hidden by an earlier one that means something else.
func TestEveryPhraseCanMatch(t *testing.T) {
	for _, row := range phrases {
		for _, pattern := range row.patterns {
			if kind, _ := lookUp(strings.NewReplacer("*", "x", "?", "y").Replace(pattern)); kind != row.kind {
				t.Errorf("%q is of kind %d, want %d", pattern, kind, row.kind)
			}
		}
	}
}

func TestOrderOfMonthAndDay(t *testing.T) {
	for _, c := range []struct {
		first, second, want string
	}{
		{"01/02/2024", "13/02/2024", "2024-02-01"},
		{"01/02/2024", "01/13/2024", "2024-01-02"},
		{"01.02.2024", "01.02.2024", "2024-02-01"},
		{"02/02/2024", "02/02/2024", "2024-02-02"},
		{"01/02/2024", "01/03/2024", "2024-01-02"},
		{"01/02/2024", "02/03/2024", "2024-02-01"},
	} {
		log := Parse(c.first+" 23:59:00 | P | a\n"+c.second+" 23:59:30 | P | b\n", time.UTC)
		if got := log.Lines[0].Time.Format(time.DateOnly); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestExchanges(t *testing.T) {
	log := Parse(`P | Sending scheduler request: To fetch work.
P | Reporting 2 completed tasks, requesting new tasks for CPU and ATI GPU
P | [sched_op] CPU work request: 64.00 seconds; 0.00 CPUs
P | [sched_op] NVIDIA work request: 0,00 seconds; 1,00 devices
P | Scheduler request completed: got 1 new tasks
P | [sched_op] Server version 701
P | Resent lost task a_0
Q | Starting task other
P | Project requested delay of 303 seconds
P | [sched_op] estimated total NVIDIA task duration: 3306 seconds
P | something that the client says later
P | Sending scheduler request: Requested by user. Requesting 8640 seconds of work, reporting 0 completed tasks
P | Scheduler request succeeded: got 0 new tasks
P | Message from server: No work sent
P | Requesting new tasks for Intel GPU
P | Scheduler request failed: Timeout was reached
P | Sending scheduler request: To report completed tasks.
P | Not requesting tasks: don't need
`, time.UTC)
	want := []Exchange{
		{
			Line: 1, Project: "P", Reason: "To fetch work", WantsWork: true, Wanted: []wire.Resource{wire.CPU, wire.AMD}, Reported: 2,
			Demands:  map[wire.Resource]wire.Demand{wire.CPU: {Seconds: 64}, wire.NVIDIA: {Instances: 1}},
			Received: map[wire.Resource]float64{wire.NVIDIA: 3306}, Answered: true, Tasks: 1, Messages: []string{"Resent lost task a_0"}, ServerVersion: 701,
		},
		{Line: 12, Project: "P", Reason: "Requested by user", WantsWork: true, Answered: true, Messages: []string{"No work sent"}},
		{Line: 15, Project: "P", WantsWork: true, Wanted: []wire.Resource{wire.Intel}, Failure: "Timeout was reached"},
		{Line: 17, Project: "P", Reason: "To report completed tasks", NotWanted: "don't need"},
	}
	if diff := cmp.Diff(want, log.Exchanges(), cmpopts.IgnoreUnexported(Exchange{}), cmpopts.IgnoreFields(Exchange{}, "Index", "Statements")); diff != "" {
		t.Error(diff)
	}
}

func TestRecordedLifecycle(t *testing.T) {
	log := Parse(sharedtest.Read(t, sharedtest.Sample(t, "recordings/lifecycle/client.log")), time.UTC)
	var got []string
	for _, e := range log.Exchanges()[:3] {
		got = append(got, fmt.Sprint(e.Project, e.Wanted, e.Tasks, e.Messages))
	}
	for _, task := range log.Tasks()[:3] {
		got = append(got, fmt.Sprint(task.Name, " ", task.Finished.Sub(task.Started), " ", task.Trouble))
	}
	for _, g := range log.GPUs() {
		got = append(got, fmt.Sprint(g.Name, " ", g.Memory>>20, g.Capability))
	}
	want := []string{
		"Tiny Test[cpu nvidia] 2 []", "Tiny Test[cpu nvidia] 1 []", "Tiny Test[cpu nvidia] 0 [Project has no tasks available]",
		"gpu1_0 11s ", "cpu1_0 12s ", "gpu2_0 2s output-absent",
		"NVIDIA GeForce GTX 1660 SUPER 6144 705", "NVIDIA GeForce GTX 1650 4096 705",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFirstTroubleIsTheCause(t *testing.T) {
	tasks := Parse(`[P] [coproc] Assigning NVIDIA instance 1 to a
[P] Starting task a using mb version 700 (cuda32) in slot 0
[P] Aborting task a: exceeded elapsed time limit 120.00 (100.00G/0.83G)
[P] Computation for task a finished
[P] Output file a_0 for task a absent`, time.UTC).Tasks()
	want := []Task{{Line: 3, Index: 2, Project: "P", Name: "a", App: "mb", PlanClass: "cuda32", Device: 1, Done: true, Trouble: TimeLimit}}
	if diff := cmp.Diff(want, tasks, cmpopts.IgnoreFields(Task{}, "Detail")); diff != "" {
		t.Error(diff)
	}
}

// Every request that a real client logged is found, and every stamp read.
func TestRealLogs(t *testing.T) {
	check := func(t *testing.T, path string) {
		text := sharedtest.Read(t, path)
		log := Parse(text, time.UTC)
		if got, want := len(log.Exchanges()), strings.Count(text, "Sending scheduler request"); got != want {
			t.Errorf("%d exchanges, want %d", got, want)
		}
		for _, line := range log.Lines {
			if line.Time.IsZero() && line.Text != "Initialization completed" {
				t.Errorf("no time: %+v", line)
			}
		}
	}
	sharedtest.Glob(t, sharedtest.Full(t, "field-files/event_log/*"), check)
	sharedtest.Glob(t, sharedtest.Full(t, "recordings/client/named/*/client.log"), check)
}

func TestAnyTextIsALog(t *testing.T) {
	piece := rapid.SampledFrom([]string{
		"\n", "|", "\t", "[", "] ", " ", "25-Dec-2013 ", "1/2/3 ", "13:07:18", "PM", "7: ", "(low) ", "h boinc[1]: ", "\xff",
		"Scheduler request completed", "Requesting new tasks for ", "Starting task ", "NVIDIA GPU 0: x (driver version)",
	})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(piece).Draw(t, "pieces"), "")
		log := Parse(text, time.UTC)
		if n := len(log.Lines); n > strings.Count(text, "\n")+1 || max(len(log.Exchanges()), len(log.Tasks()), len(log.GPUs())) > n {
			t.Fatal("more events than lines")
		}
	})
}

func BenchmarkTwoMegabytes(b *testing.B) {
	text := sharedtest.Read(b, sharedtest.Sample(b, "recordings/lifecycle/client.log"))
	text = strings.Repeat(text, 2<<20/len(text))
	for b.Loop() {
		log := Parse(text, time.UTC)
		log.Exchanges()
		log.Tasks()
		log.GPUs()
		log.Standing()
	}
}

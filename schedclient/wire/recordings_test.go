package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

var sameValues = cmp.Options{cmpopts.EquateEmpty(), cmpopts.IgnoreUnexported(Reply{})}

func readJSON[T any](t *testing.T, elem ...string) T {
	t.Helper()
	var v T
	if err := json.Unmarshal([]byte(sharedtest.Read(t, elem...)), &v); err != nil {
		t.Fatal(err)
	}
	return v
}

// readRequest also checks that writing the request loses nothing that was read.
func readRequest(t *testing.T, elem ...string) *Request {
	t.Helper()
	text := sharedtest.Read(t, elem...)
	req, err := ParseRequest(text)
	if cut := !strings.Contains(text, "</scheduler_request>"); errors.Is(err, ErrCutOff) != cut || req == nil {
		t.Fatal(err)
	}
	again, err := ParseRequest(string(req.Encode()))
	if diff := cmp.Diff(req, again, sameValues); err != nil || diff != "" {
		t.Errorf("written and read again: %v\n%s", err, diff)
	}
	return req
}

func readReply(t *testing.T, elem ...string) *Reply {
	t.Helper()
	reply, err := ParseReply(sharedtest.Read(t, elem...))
	if err != nil {
		t.Fatal(err)
	}
	again, err := ParseReply(string(reply.Encode()))
	if diff := cmp.Diff(reply, again, sameValues); err != nil || diff != "" {
		t.Errorf("written and read again: %v\n%s", err, diff)
	}
	return reply
}

func rawMessages(r *Reply) []string {
	var texts []string
	for _, m := range r.Messages {
		texts = append(texts, m.Raw)
	}
	slices.Sort(texts)
	return texts
}

func checkSchedulerCase(t *testing.T, dir string) {
	want := readJSON[struct {
		Tasks []struct {
			App        string
			VersionNum int    `json:"version_num"`
			PlanClass  string `json:"plan_class"`
			Resource   Resource
			Resent     bool
			Count      int
		}
		Messages []string
		Delay    float64 `json:"request_delay"`
	}](t, dir, "expected.json")
	reply := readReply(t, dir, "reply.xml")

	wantTasks, gotTasks := map[string]int{}, map[string]int{}
	for _, w := range want.Tasks {
		wantTasks[fmt.Sprintln(w.App, w.VersionNum, w.PlanClass, w.Resource, w.Resent)] = w.Count
	}
	for _, task := range reply.Tasks(readRequest(t, dir, "request.xml")) {
		if task.Damage != nil {
			t.Errorf("%s: %v", task.Result.Name, task.Damage)
		}
		u := task.Usage()
		gotTasks[fmt.Sprintln(task.App.Name, task.Version.VersionNum, task.Version.PlanClass, u.Resource(), task.Resent)]++
	}
	if diff := cmp.Diff(wantTasks, gotTasks) + cmp.Diff(want.Messages, rawMessages(reply), sameValues) + cmp.Diff(want.Delay, reply.RequestDelay); diff != "" {
		t.Error(diff)
	}
}

func TestSchedulerRecordings(t *testing.T) {
	sharedtest.Each(t, "recordings/scheduler/named/*", checkSchedulerCase)
	t.Run("random", func(t *testing.T) {
		sharedtest.Glob(t, filepath.Join(sharedtest.Unpack(t, "recordings/scheduler/random.tar.gz"), "*"), checkSchedulerCase)
	})
}

func TestClientRecordings(t *testing.T) {
	check := func(t *testing.T, path string) {
		want := readJSON[struct {
			Seconds   float64 `json:"work_req_seconds"`
			Resources map[Resource]struct {
				Seconds        float64 `json:"req_secs"`
				Instances      float64 `json:"req_instances"`
				EstimatedDelay float64 `json:"estimated_delay"`
			}
		}](t, filepath.Dir(path), "expected.json")
		req := readRequest(t, path)
		for _, r := range Resources() {
			if got := req.Demand(r); got != Demand(want.Resources[r]) || req.WorkSeconds != want.Seconds {
				t.Errorf("%s: got %+v of %g s, want %+v", r, got, req.WorkSeconds, want)
			}
		}
	}
	sharedtest.Glob(t, sharedtest.Full(t, "recordings/client/named/*/request.xml"), check)
	sharedtest.Glob(t, filepath.Join(sharedtest.Unpack(t, "recordings/client/random.tar.gz"), "*", "request.xml"), check)
}

func TestLifecycle(t *testing.T) {
	dir := sharedtest.Sample(t, "recordings/lifecycle/http")
	first := readReply(t, dir, "04-scheduler.reply")
	tasks := first.Tasks(readRequest(t, dir, "04-scheduler.request"))
	gpu := tasks[0]
	if first.HostID != 1 || len(tasks) != 2 || gpu.Damage != nil || gpu.Workunit.CommandLine != "--label demo" || gpu.Version.GPURAM != 5<<30 {
		t.Errorf("host %d, tasks %+v", first.HostID, tasks)
	}
	if out := gpu.Files[len(gpu.Files)-1]; len(gpu.Files) != 5 || len(out.Destinations()) != 1 || out.Sources() != nil || out.Certificate == "" {
		t.Errorf("files %+v", gpu.Files)
	}
	second := readRequest(t, dir, "11-scheduler.request")
	if second.CodeSignKey != first.CodeSignKey || len(second.Held.Tasks) != 2 || !strings.Contains(string(second.Trickles[0]), "<step>0</step>") {
		t.Errorf("second request %+v", second)
	}
	reports, last := readRequest(t, dir, "18-scheduler.request").Reports, readReply(t, dir, "18-scheduler.reply")
	if len(reports) != 3 || !reports[0].Succeeded() || reports[2].Succeeded() || !strings.Contains(reports[2].Stderr, "out of memory") {
		t.Errorf("reports %+v", reports)
	}
	if len(last.Acks) != 3 || len(last.Trickles) != 1 {
		t.Errorf("last reply %+v", last)
	}
}

func TestFieldFiles(t *testing.T) {
	type facts struct {
		ClientVersion   string   `json:"client_version"`
		WorkSeconds     float64  `json:"work_req_seconds"`
		CPUs            int      `json:"ncpus"`
		Reported        int      `json:"reported_results"`
		Held            int      `json:"other_results"`
		ProjectName     string   `json:"project_name"`
		Delay           float64  `json:"request_delay"`
		Messages        []string `json:"messages"`
		Results         int      `json:"results"`
		Files           int      `json:"file_infos"`
		NoAppsFor       []string `json:"no_rsc_apps"`
		PlatformEntries int      `json:"platform_entries"`
	}
	dir := sharedtest.Full(t, "field-files")
	expected := readJSON[map[string]struct{ Facts json.RawMessage }](t, dir, "expected.json")
	check := func(pattern string, read func(t *testing.T, path string) facts) {
		sharedtest.Glob(t, filepath.Join(dir, pattern, "*"), func(t *testing.T, path string) {
			var want facts
			err := json.Unmarshal(expected[pattern+"/"+filepath.Base(path)].Facts, &want)
			if diff := cmp.Diff(want, read(t, path), sameValues); err != nil || diff != "" {
				t.Error(err, diff)
			}
		})
	}
	check("sched_request", func(t *testing.T, path string) facts {
		r := readRequest(t, path)
		f := facts{
			ClientVersion: fmt.Sprintf("%d.%d.%d", r.ClientMajor, r.ClientMinor, r.ClientRelease),
			WorkSeconds:   r.WorkSeconds, CPUs: r.Host.CPUs, Reported: len(r.Reports),
		}
		if r.Held != nil {
			f.Held = len(r.Held.Tasks)
		}
		return f
	})
	check("sched_reply", func(t *testing.T, path string) facts {
		r := readReply(t, path)
		whole := slices.DeleteFunc(r.Tasks(&Request{}), func(t Task) bool { return t.Damage != nil })
		return facts{
			ProjectName: r.ProjectName, Delay: r.RequestDelay, Messages: rawMessages(r),
			Results: len(whole), Files: len(r.Files), NoAppsFor: r.NoAppsFor,
		}
	})
	check("project_config", func(t *testing.T, path string) facts {
		c, err := ParseProjectConfig(sharedtest.Read(t, path))
		if err != nil {
			t.Fatal(err)
		}
		return facts{PlatformEntries: len(c.Platforms)}
	})
}

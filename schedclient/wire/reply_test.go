package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
)

// twoTasks is a real reply with a GPU task, gpu1_0, and then a CPU task.
func twoTasks(tb testing.TB) string {
	return sharedtest.Read(tb, sharedtest.Sample(tb, "recordings/lifecycle/http/04-scheduler.reply"))
}

func TestDamageSpoilsOneTask(t *testing.T) {
	for _, tc := range []struct{ old, replacement, cause string }{
		{"<name>gpu1</name>", "<name>other</name>", `no workunit "gpu1"`},
		{"<version_num>100<", "<version_num>7<", "no version 100"},
		{"<name>gpu1_in</name>", "<name>other</name>", `does not describe file "gpu1_in"`},
		{"<file_name>gpu1_in<", "<file_name>a/../../gpu1_in<", "leads out of its directory"},
		{"<open_name>in<", "<open_name>/etc/passwd<", "leads out of its directory"},
		{"<open_name>in<", `<open_name>..\in<`, "leads out of its directory"},
		{"<name>gpu1_0<", "<name>gpu&#27;1_0<", "control code"},
		{"<rsc_fpops_est>1", "<rsc_fpops_est>-1", "<rsc_fpops_est> is -1e+11"},
		{"<rsc_fpops_est>100000000000.000000", "<rsc_fpops_est>NaN", `<rsc_fpops_est> is "NaN"`},
		{"<flops>10980685037.342262", "<flops>1e300", "<flops> is 1e+300"},
		{"<gpu_ram>5368709120.000000", "<gpu_ram>lots", `<gpu_ram> is "lots"`},
		{"<nbytes>10<", "<nbytes>1e40<", "plausible size"},
		{"<nbytes>10<", "<nbytes>-10<", "negative size"},
		{"<report_deadline>1798305695", "<report_deadline>0", "<report_deadline> is 0"},
	} {
		reply, err := ParseReply(strings.Replace(twoTasks(t), tc.old, tc.replacement, 1))
		if err != nil {
			t.Fatal(err)
		}
		tasks := reply.Tasks(&Request{})
		if got := fmt.Sprint(tasks[0].Damage); !strings.Contains(got, tc.cause) || tasks[1].Damage != nil {
			t.Errorf("%s: the damage is %q and %v, want %q and none", tc.replacement, got, tasks[1].Damage, tc.cause)
		}
	}
}

func TestTaskSentTwiceIsKeptOnce(t *testing.T) {
	reply, _ := ParseReply(twoTasks(t))
	reply.Results = append(reply.Results, reply.Results[0])
	if tasks := reply.Tasks(&Request{}); len(tasks) != 2 || !tasks[0].Repeated || tasks[1].Repeated {
		t.Errorf("got %+v", tasks)
	}
}

func TestWorkunitUsageReplacesTheVersions(t *testing.T) {
	task := Task{
		Version:  AppVersion{Usage: Usage{CPUs: 1, FLOPS: 5}},
		Workunit: Workunit{Usage: Usage{CPUs: 0.5, Coproc: &CoprocUse{"ATI", 2}}},
	}
	if u := task.Usage(); u.Resource() != AMD || u.Instances() != 2 || u.CPUs != 0.5 || u.FLOPS != 5 {
		t.Errorf("got %+v", u)
	}
}

func TestDelaysAreCapped(t *testing.T) {
	r, err := ParseReply("<scheduler_reply><request_delay>1e18</request_delay><next_rpc_delay>-4</next_rpc_delay></scheduler_reply>")
	if err != nil || r.RequestDelay != 2*86400 || r.NextRPCDelay != 0 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestMessageText(t *testing.T) {
	m := Message{Raw: `Tasks: _("need 2 < 3") &amp; _("more") _("open`}
	if got, want := m.Text(), `Tasks: need 2 < 3 & more _("open`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestKeyIsSentButNeverShown(t *testing.T) {
	req := &Request{Authenticator: "topsecret"}
	var shown strings.Builder
	fmt.Fprintf(&shown, "%v %+v %#v %s", req, req, req, req.Authenticator)
	slog.New(slog.NewTextHandler(&shown, nil)).Info("", "key", req.Authenticator, "request", req)
	if err := json.NewEncoder(&shown).Encode(req); err != nil || strings.Contains(shown.String(), "topsecret") {
		t.Errorf("%v: %s", err, &shown)
	}
	if !strings.Contains(string(req.Encode()), "<authenticator>topsecret</authenticator>") {
		t.Error("the request lacks the key")
	}
}

func TestEmptyTaskListIsAList(t *testing.T) {
	if text := string((&Request{Held: &HeldTasks{}}).Encode()); !strings.Contains(text, "</other_results>") {
		t.Errorf("the server would see no list in\n%s", text)
	}
	if req, _ := ParseRequest("<scheduler_request><other_results/></scheduler_request>"); req.Held != nil {
		t.Error("<other_results/> was read as a list")
	}
}

func TestStderrCannotEndItsElement(t *testing.T) {
	req := &Request{Reports: []Report{{Name: "a", Stderr: StderrOut("8.2.4", "]]>", "</stderr_out></result><hostid>9</hostid>")}}}
	got, err := ParseRequest(string(req.Encode()))
	if err != nil || got.HostID != 0 || !cmp.Equal(got.Reports, req.Reports) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestCutReplyIsNeverAccepted(t *testing.T) {
	text := strings.TrimSpace(twoTasks(t))
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(len("<scheduler_reply>"), len(text)-1).Draw(t, "length")
		if _, err := ParseReply(text[:n]); !errors.Is(err, ErrCutOff) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestNoiseBetweenElementsChangesNothing(t *testing.T) {
	text := twoTasks(t)
	want, _ := ParseReply(text)
	noise := rapid.SampledFrom([]string{"", "\r\n", "<!-- <result> -->", "<new><name>x</name></new>", "<br>", "Notice: a < b & c"})
	rapid.Check(t, func(t *rapid.T) {
		var noisy strings.Builder
		for _, piece := range strings.SplitAfter(text, "</name>") {
			noisy.WriteString(piece + noise.Draw(t, "noise"))
		}
		got, err := ParseReply(noisy.String())
		if diff := cmp.Diff(want, got, sameValues); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}

// FuzzReply checks that whatever is read as a whole task is safe to act on.
func FuzzReply(f *testing.F) {
	f.Add(twoTasks(f))
	f.Fuzz(func(t *testing.T, text string) {
		reply, err := ParseReply(text)
		if err != nil {
			return
		}
		if !(reply.RequestDelay >= 0 && reply.RequestDelay <= MaxDelaySeconds) {
			t.Errorf("delay %g", reply.RequestDelay)
		}
		for _, task := range reply.Tasks(&Request{}) {
			for _, file := range task.Files {
				if task.Damage == nil && (!filepath.IsLocal(file.Name) || !(task.Workunit.FLOP > 0)) {
					t.Errorf("accepted file %q with an estimate of %g", file.Name, task.Workunit.FLOP)
				}
			}
		}
	})
}

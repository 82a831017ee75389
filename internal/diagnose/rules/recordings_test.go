package rules

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func pair(tb testing.TB, request, reply string) (x audit.Exchange) {
	tb.Helper()
	var err error
	if x.Request, err = wire.ParseRequest(sharedtest.Read(tb, request)); err != nil && !errors.Is(err, wire.ErrCutOff) {
		tb.Fatal(err)
	}
	if x.Reply, err = wire.ParseReply(sharedtest.Read(tb, reply)); err != nil {
		tb.Fatal(err)
	}
	return x
}

// recorded loads a case with its project.
func recorded(tb testing.TB, dir string) audit.Exchange {
	tb.Helper()
	x := pair(tb, filepath.Join(dir, "request.xml"), filepath.Join(dir, "reply.xml"))
	var err error
	if x.Project, err = selection.LoadDir(filepath.Join(dir, "project")); err != nil {
		tb.Fatal(err)
	}
	return x
}

func sample(tb testing.TB, name string) audit.Exchange {
	tb.Helper()
	return recorded(tb, sharedtest.Sample(tb, "recordings/scheduler/named/"+name))
}

func builtin(tb testing.TB, name string) *probe.Host {
	tb.Helper()
	h, err := probe.Builtin(name)
	if err != nil {
		tb.Fatal(err)
	}
	return &h
}

// faulty gives each named case's alarms with its project and, where they
// differ, without. A case that is not listed is healthy and must have none.
var faulty = map[string][]string{
	"bad-authenticator":                          {"refused/account"},
	"builtin-opencl-ati-unknown":                 {"unexplained-refusal/unsuited", "unexplained-refusal/quota"},
	"cal-hd4600-gets-hd5-version":                {"cal-target-misnumbered", ""},
	"cal-listed-01-hd2900":                       {"unexplained-refusal/unsuited", "unexplained-refusal/quota"},
	"cal-listed-05-hd4350":                       {"cal-target-misnumbered", ""},
	"cal-listed-08-hd4800":                       {"unexplained-refusal/unsuited", "unexplained-refusal/quota"},
	"cal-modern-card-is-target-zero":             {"unexplained-refusal/unsuited", "unexplained-refusal/quota"},
	"deadline-ignored-for-empty-queue":           {"deadline-unreachable"},
	"deadline-infeasible":                        {"refused/deadline"},
	"disk-too-small":                             {"refused/disk"},
	"driver-too-old":                             {"refused/driver"},
	"gpu-ram-cal-only-reads-zero":                {"unexplained-refusal/unsuited", "unexplained-refusal/quota"},
	"gpu-ram-360-needs-384":                      {"slower-version/understated-memory", ""},
	"hostid-zero-abandons-tasks":                 {"host-record-reset", ""},
	"limit-per-request-default":                  {"shared-limit-used-up/shared-cap"},
	"limit-total-starves-nvidia":                 {"shared-limit-used-up/shared-cap"},
	"lost-expired-after-cpu-request-met":         {"lost-task-expired"},
	"lost-expired-deadline":                      {"lost-task-expired"},
	"lost-expired-resource-not-asked":            {"lost-task-expired"},
	"lost-resent-to-other-resource":              {"lost-task-moved", ""},
	"lost-resent-to-zero-second-resource-idle":   {"unrequested-resource lost-task-moved", "unrequested-resource"},
	"lost-resent-to-zero-second-resource-legacy": {"lost-task-moved", ""},
	"memory-too-small":                           {"refused/memory"},
	"no-double-precision":                        {"vague-refusal/unsuited"},
	"quota-reached-explained":                    {"refused/quota"},
	"quota-reached-silent":                       {"unexplained-refusal/quota"},
	"request-truncated":                          {"refused/bad-request"},
	"scarce-all-to-gpu":                          {"resource-starved/taken"},
	"seqno-too-low-abandons-tasks":               {"host-record-reset"},
	"seqno-too-low-new-host":                     {"host-record-reset"},
	"sign-key-with-escaped-newlines":             {"refused/account"},
	"unsupported-platform":                       {"refused/platform"},
}

func TestNamedCases(t *testing.T) {
	sharedtest.Each(t, "recordings/scheduler/named/*", func(t *testing.T, dir string) {
		want := faulty[filepath.Base(dir)]
		if want == nil {
			want = []string{""}
		}
		x := recorded(t, dir)
		if got := alarms(audited(t, x)); got != want[0] {
			t.Errorf("with the project: %q, want %q", got, want[0])
		}
		x.Project = nil
		if got := alarms(audited(t, x)); got != want[len(want)-1] {
			t.Errorf("without the project: %q, want %q", got, want[len(want)-1])
		}
	})
}

// A full reply leaves some resource out in the normal course of things, and fetchagent asks for it next.
func TestOurSharedLimitIsNoAlarm(t *testing.T) {
	x := sample(t, "limit-total-starves-nvidia")
	x.Ours = true
	for _, project := range []*selection.Project{x.Project, nil} {
		x.Project = project
		if found := expect(t, x, "").Findings; !slices.ContainsFunc(found, func(f finding.Finding) bool { return f.Code == SharedLimit }) {
			t.Errorf("the limit is not told: %+v", found)
		}
	}
}

// The model knows why each random case went as it did, so it can mark the guesses made without it.
func TestRandomCases(t *testing.T) {
	dirs, _ := filepath.Glob(filepath.Join(sharedtest.Unpack(t, "recordings/scheduler/random.tar.gz"), "*"))
	var score scorecard
	for _, dir := range dirs {
		x := recorded(t, dir)
		informed := audit.Check(x)
		if informed.ModelError != nil || len(informed.Differences) > 0 {
			t.Errorf("%s: a real reply differs from the model", filepath.Base(dir))
		}
		if x.Request.WantsWork() && len(informed.Tasks) == 0 && (informed.Refusal == nil || informed.Refusal[0].Likelihood < audit.Certain) {
			t.Errorf("%s: a refusal has no certain cause", filepath.Base(dir))
		}
		x.Project = nil
		score.add(informed, audit.Check(x))
	}
	t.Logf("%d cases; without the project: %+v", len(dirs), score)
	if len(dirs) == 0 || score.unfounded*100 > score.alarms*15 || score.firstCause*3 < score.guessed*2 {
		t.Error("the guesses have become worse")
	}
}

type scorecard struct {
	alarms, unfounded                int // with the model, that resource has only a harmless cause
	guessed, firstCause, amongCauses int // of refusals without a reason
}

func reasons(r audit.Result) []audit.Reason {
	causes := r.Refusal
	for _, s := range r.Starved() {
		causes = slices.Concat(causes, s.Causes)
	}
	return output.List(causes, func(c audit.Cause) audit.Reason { return c.Reason })
}

func (s *scorecard) add(informed, blind audit.Result) {
	truth := reasons(informed)
	for _, f := range OfExchange(blind) {
		founded := slices.ContainsFunc(OfExchange(informed), func(known finding.Finding) bool {
			return known.Subject.Resource == f.Subject.Resource && known.Severity != finding.Info
		})
		if f.Severity != finding.Info {
			s.alarms++
			if !founded {
				s.unfounded++
			}
		}
		if (f.Code == UnexplainedRefusal || f.Code == VagueRefusal) && blind.Refusal[0].Likelihood < audit.Certain {
			s.guessed++
			i := slices.IndexFunc(blind.Refusal, func(c audit.Cause) bool { return slices.Contains(truth, c.Reason) })
			if i >= 0 {
				s.amongCauses++
			}
			if i == 0 {
				s.firstCause++
			}
		}
	}
}

func TestLifecycleIsHealthy(t *testing.T) {
	sharedtest.Each(t, "recordings/lifecycle/http/*-scheduler.request", func(t *testing.T, request string) {
		for _, f := range audited(t, pair(t, request, strings.TrimSuffix(request, "request")+"reply")) {
			if f.Severity != finding.Info {
				t.Errorf("%+v", f)
			}
		}
	})
}

func TestFieldFiles(t *testing.T) {
	for _, c := range [][3]string{
		{"seti-client-6.10", "seti-611-no-tasks", "0 [no-work]"},
		{"seti-client-7.2", "seti-too-recent", "0 [too-soon]"},
		{"seti-client-7.2", "seti-with-work", "4 []"}, // its own request was not published
		{"casathome-client-7.2", "casathome-701-no-gpu-apps", "0 [no-work]"},
		{"milkyway-client-7.2", "milkyway-705-too-recent", "0 [too-soon]"},
	} {
		result := audit.Check(pair(t, sharedtest.Full(t, "field-files/sched_request/"+c[0]+".xml"), sharedtest.Full(t, "field-files/sched_reply/"+c[1]+".xml")))
		if got := fmt.Sprint(len(result.Tasks), reasons(result)); got != c[2] || alarms(OfExchange(result)) != "" {
			t.Errorf("%s: %s, want %s and no alarm: %+v", c[1], got, c[2], OfExchange(result))
		}
	}
}

func TestRecordedFindingsAreWorded(t *testing.T) {
	check := func(t *testing.T, dir string) {
		x := recorded(t, dir)
		audited(t, audit.Exchange{Request: x.Request, Reply: x.Reply})
		audited(t, x)
		// A host that is not the request's brings out the findings about cards.
		x.Host = builtin(t, "three-vendors")
		audited(t, x)
		x.Ours = true
		audited(t, x)
	}
	sharedtest.Each(t, "recordings/scheduler/named/*", check)
	t.Run("random", func(t *testing.T) {
		sharedtest.Glob(t, filepath.Join(sharedtest.Unpack(t, "recordings/scheduler/random.tar.gz"), "*"), check)
	})
}

package selection_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

type rejected struct {
	App        string `json:"app"`
	VersionNum int    `json:"version_num"`
	PlanClass  string `json:"plan_class"`
}

type expected struct {
	Tasks        []selection.TaskGroup `json:"tasks"`
	Expired      []string              `json:"expired"`
	Rejected     []rejected            `json:"rejected_versions"`
	Messages     []string              `json:"messages"`
	RequestDelay float64               `json:"request_delay"`
}

func TestNamedRecordings(t *testing.T) {
	sharedtest.Each(t, "recordings/scheduler/named/*", agree)
}

func TestRandomRecordings(t *testing.T) {
	sharedtest.Glob(t, filepath.Join(sharedtest.Unpack(t, "recordings/scheduler/random.tar.gz"), "*"), agree)
}

// These are the random cases with changes that reach further rules, answered by the same server.
func TestVariedRecordings(t *testing.T) {
	sharedtest.Glob(t, filepath.Join(sharedtest.UnpackSample(t, "recordings/scheduler/varied.tar.gz"), "*"), agree)
}

// agree holds the model to all that a recording shows.
func agree(t *testing.T, dir string) {
	p, err := selection.LoadDir(filepath.Join(dir, "project"))
	if err != nil || len(p.Warnings) > 0 {
		t.Fatal(err, p)
	}
	var out *selection.Prediction
	req, unreadable := wire.ParseRequest(sharedtest.Read(t, dir, "request.xml"))
	if unreadable != nil {
		out = selection.PredictUnreadable(p, unreadable)
	} else if out, err = selection.Predict(p, req, req.TimeStats.Now, nil); err != nil {
		t.Fatal(err)
	}
	var want expected
	if err := json.Unmarshal([]byte(sharedtest.Read(t, dir, "expected.json")), &want); err != nil {
		t.Fatal(err)
	}
	got := expected{out.Tasks, out.Expired, nil, out.Messages, out.RequestDelay}
	for _, v := range out.Rejected {
		got.Rejected = append(got.Rejected, rejected{v.App, v.VersionNum, v.PlanClass})
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateApprox(1e-12, 0)); diff != "" {
		t.Fatalf("-server +model:\n%s", diff)
	}
	agreeInDetail(t, dir, out)
	explainsItself(t, out)
}

// agreeInDetail compares what expected.json leaves out.
func agreeInDetail(t *testing.T, dir string, out *selection.Prediction) {
	recorded, err := wire.ParseReply(sharedtest.Read(t, dir, "reply.xml"))
	if err != nil {
		t.Fatal(err)
	}
	type details struct {
		Versions  map[wire.VersionID]wire.AppVersion
		Acks      []wire.Named
		NoAppsFor []string
		NewHostID bool
	}
	of := func(reply *wire.Reply) details {
		d := details{map[wire.VersionID]wire.AppVersion{}, reply.Acks, reply.NoAppsFor, reply.HostID != 0}
		for _, v := range reply.AppVersions {
			v.Files = nil
			d.Versions[v.VersionID] = v
		}
		return d
	}
	byName := cmpopts.SortSlices(func(a, b wire.Named) bool { return a.Name < b.Name })
	if diff := cmp.Diff(of(recorded), of(out.Reply), cmpopts.EquateApprox(1e-9, 1e-6), byName, cmpopts.SortSlices(strings.Compare)); diff != "" {
		t.Errorf("-server +model:\n%s", diff)
	}
}

// explainsItself checks the explanation against the outcome, which is worked out separately.
func explainsItself(t *testing.T, out *selection.Prediction) {
	for _, s := range out.Shortfalls {
		if len(s.Causes) == 0 {
			t.Errorf("%s got %.0f of %.0f s, for no reason", s.Resource, s.Got, s.Asked)
		}
	}
	for _, v := range out.Verdicts {
		for _, sent := range out.Reply.AppVersions {
			if sent.VersionID == v.Version && len(out.Lost) == 0 && v.Answer != selection.Yes {
				t.Errorf("%v was sent, but its verdict is %s: %+v", v.Version, v.Answer, v.Failed)
			}
		}
	}
}

package stockplan

import (
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/testkit/sharedtest"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// decision is a recording's expected.json.
type decision struct {
	Now         float64
	Project     string
	WorkSeconds float64 `json:"work_req_seconds"`
	Resources   map[wire.Resource]demand
}

type demand struct {
	Seconds        float64 `json:"req_secs"`
	Instances      float64 `json:"req_instances"`
	EstimatedDelay float64 `json:"estimated_delay"`
}

func recording(t *testing.T, path string, policy fetch.Policy) (*fetch.Snapshot, decision) {
	t.Helper()
	var want decision
	if err := json.Unmarshal([]byte(sharedtest.Read(t, path, "expected.json")), &want); err != nil {
		t.Fatal(err)
	}
	return snapshot(t, filepath.Join(path, "data"), policy, want.Now), want
}

func snapshot(tb testing.TB, path string, policy fetch.Policy, now float64) *fetch.Snapshot {
	tb.Helper()
	dir, err := stock.Read(path)
	if err != nil {
		tb.Fatal(err)
	}
	s, err := Snapshot(dir, policy, now)
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

func firstRequest(s *fetch.Snapshot, d fetch.Decision) decision {
	got := decision{Now: s.Now, Resources: map[wire.Resource]demand{}}
	for _, a := range d.Asks {
		got.Resources[a.Resource] = demand{}
	}
	if len(d.Requests) > 0 {
		r := d.Requests[0]
		got.Project, got.WorkSeconds = s.Projects[r.Project].URL, r.WorkSeconds
		for _, a := range r.Asks {
			got.Resources[a.Resource] = demand(a.Demand)
		}
	}
	return got
}

var withinOnePercent = cmp.Comparer(func(a, b float64) bool { return math.Abs(a-b) <= 0.01*min(a, b)+1e-6 })

func eachRecording(t *testing.T, test func(t *testing.T, path string)) {
	t.Run("named", func(t *testing.T) { sharedtest.Each(t, "recordings/client/named/*", test) })
	t.Run("random", func(t *testing.T) {
		sharedtest.Glob(t, filepath.Join(sharedtest.Unpack(t, "recordings/client/random.tar.gz"), "*"), test)
	})
}

func TestStockPolicyAgreesWithTheClient(t *testing.T) {
	eachRecording(t, func(t *testing.T, path string) {
		s, want := recording(t, path, fetch.Stock)
		if diff := cmp.Diff(want, firstRequest(s, fetch.Stock.Plan(s)), withinOnePercent); diff != "" {
			t.Errorf("(-recorded +planned):\n%s", diff)
		}
	})
}

func TestDevicePolicyOnEveryRecording(t *testing.T) {
	eachRecording(t, func(t *testing.T, path string) {
		s, _ := recording(t, path, fetch.Device)
		d := fetch.Device.Plan(s)
		for _, a := range d.Asks {
			if a.Reason.Code == "" || a.Seconds == 0 && a.Instances > 0 {
				t.Errorf("%+v", a)
			}
		}
		for _, r := range d.Requests {
			if r.WorkSeconds == 0 {
				t.Errorf("work_req_seconds is 0 in %+v", r)
			}
		}
		want := firstRequest(s, d)
		slices.Reverse(s.Projects)
		for i := range s.Tasks {
			s.Tasks[i].Project = len(s.Projects) - 1 - s.Tasks[i].Project
		}
		if diff := cmp.Diff(want, firstRequest(s, fetch.Device.Plan(s))); diff != "" {
			t.Errorf("the order of the projects matters:\n%s", diff)
		}
	})
}

package fetch_test

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/fetchagent/fetchagent/fetch"
	_ "github.com/fetchagent/fetchagent/internal/testkit/sharedtest" // seeds rapid
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func pick[T any](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "") }

func anyUsage(t *rapid.T) fetch.Usage {
	if r := pick(t, wire.CPU, wire.CPU, wire.NVIDIA, wire.AMD, wire.Intel); r != wire.CPU {
		return fetch.Usage{Resource: r, CPUs: pick(t, 0, 0.2, 1), GPUs: pick(t, 1, 0.5, 0.33, 2)}
	}
	return fetch.Usage{Resource: wire.CPU, CPUs: pick(t, 1, 1, 4, 0.5)}
}

func anyExchange(t *rapid.T, at float64) fetch.Exchange {
	x := fetch.Exchange{At: at, Limit: pick(t, false, true), Held: [...]int{pick(t, 0, 5), pick(t, 0, 4), 0, 0, 0}}
	for _, asked := range []fetch.Asked{{Resource: wire.CPU}, {Resource: wire.NVIDIA, Class: pick(t, "big", "small", "gone")}, {Resource: wire.AMD, Class: "amd"}} {
		a := fetch.Answer{Asked: asked}
		if a.Seconds = pick(t, 1.0, day); pick(t, false, true) {
			a.Got = []fetch.Delivery{{
				App: pick(t, "x", "y"), PlanClass: pick(t, "a", "b"), Tasks: pick(t, 1, 20), Seconds: pick(t, 0.0, 600, day), Span: pick(t, 0.0, hour, 9*day),
			}}
		}
		x.Answers = append(x.Answers, a)
	}
	return x
}

func anyProject(t *rapid.T, url string) fetch.Project {
	p := fetch.Project{
		URL: url, Share: pick(t, 100.0, 10, 0), RecentWork: pick(t, 0, 1e9, 1e12), NoNewWork: pick(t, false, false, false, true),
		NotBefore: start + pick(t, 0.0, 0, 7, day), Excluded: pick[fetch.CardSet](t, 0, 0, 1, 6), MaxConcurrent: pick(t, 0, 0, 1, 3),
	}
	for _, name := range []string{"x", "y"} {
		p.Apps = append(p.Apps, fetch.App{
			Name: name, MaxConcurrent: pick(t, 0, 0, 2), Excluded: pick[fetch.CardSet](t, 0, 0, 2, 7), Versions: []fetch.Usage{anyUsage(t), anyUsage(t)},
		})
	}
	for _, r := range []wire.Resource{wire.CPU, wire.NVIDIA, wire.AMD} {
		backoff := fetch.Backoff{Since: start - pick(t, 60.0, day), Until: start + pick(t, 0.0, 0, hour), Interval: hour}
		p.History.Lanes = append(p.History.Lanes, fetch.Lane{Resource: r, Backoff: backoff})
	}
	for n := pick(t, 0, 1, 5); n > 0; n-- {
		p.History.Exchanges = append(p.History.Exchanges, anyExchange(t, start-float64(n)*pick(t, 60.0, day)))
	}
	p.Versions = []fetch.Version{{App: "x", PlanClass: "a", Works: pick[fetch.CardSet](t, 0, 3), Failing: 1, Barred: pick[fetch.CardSet](t, 0, 1, 3)}}
	return p
}

func anySnapshot(t *rapid.T) *fetch.Snapshot {
	s := &fetch.Snapshot{
		Now: start, CPUs: pick(t, 1, 4, 8), CPUFLOPS: 1e9, Wary: pick(t, false, true), CPUPaused: pick(t, false, false, false, true),
		Buffer: fetch.Buffer{Min: pick(t, 0.0, hour, day), Extra: pick(t, 0.0, day)}, Availability: fetch.Availability{CPU: pick(t, 1, 0.3)},
		Cards: []fetch.Card{{Resource: wire.NVIDIA, Paused: pick(t, false, true)}, {Resource: wire.NVIDIA}, {Resource: wire.AMD}},
		Classes: []fetch.Class{
			{ID: "big", Resource: wire.NVIDIA, Own: 1, Counted: 1, TwoAPIs: true}, {ID: "small", Resource: wire.NVIDIA, Own: 2, Counted: 3},
			{ID: "amd", Resource: wire.AMD, Own: 4, Counted: 4},
		},
	}
	for i := range pick(t, 1, 2, 4) {
		s.Projects = append(s.Projects, anyProject(t, fmt.Sprint(i)))
	}
	for range pick(t, 0, 3, 30) {
		p := rapid.IntRange(0, len(s.Projects)-1).Draw(t, "")
		app := pick(t, s.Projects[p].Apps...)
		task := fetch.Task{Project: p, App: app.Name, Usage: pick(t, app.Versions...), Remaining: pick(t, 0.0, 100, hour, 2*day), FLOPS: 1e9, Deadline: start + pick(t, 0.0, 5*day)}
		task.Cards = map[wire.Resource]fetch.CardSet{wire.NVIDIA: pick[fetch.CardSet](t, 1, 3), wire.AMD: 4}[task.Resource]
		s.Tasks = append(s.Tasks, task)
	}
	return s
}

func TestEveryDecisionIsSound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, policy := anySnapshot(t), pick(t, fetch.Device, fetch.Device, fetch.Stock)
		before := fmt.Sprint(*s)
		d := policy.Plan(s)
		if fmt.Sprint(*s) != before || !reflect.DeepEqual(d, policy.Plan(s)) {
			t.Fatal("planning is not pure")
		}
		if d.Next <= s.Now || d.Next > s.Now+day {
			t.Fatalf("the next plan is in %g s", d.Next-s.Now)
		}
		if _, err := json.Marshal(d); err != nil {
			t.Fatalf("it cannot cross the agent's socket: %v", err)
		}
		wanted := 0.0
		for _, a := range d.Asks {
			if sum := a.Seconds + a.Instances + a.EstimatedDelay; a.Reason.Code == "" || math.IsNaN(sum) || math.IsInf(sum, 0) ||
				min(a.Seconds, a.Instances, a.EstimatedDelay) < 0 || a.Seconds == 0 && a.Instances > 0 {
				t.Fatalf("%+v", a)
			}
			wanted += a.Seconds
		}
		for _, r := range d.Requests {
			checkRequest(t, s, policy, r)
			for _, a := range r.Asks {
				wanted -= a.Seconds
			}
		}
		if math.Abs(wanted) > 1e-3 {
			t.Fatalf("the reasons and the requests differ by %g s", wanted)
		}
	})
}

func checkRequest(t *rapid.T, s *fetch.Snapshot, policy fetch.Policy, r fetch.Request) {
	p := &s.Projects[r.Project]
	if p.NoNewWork || p.NotBefore > s.Now || !r.WantsWork() || len(r.Asks) != 3 {
		t.Fatalf("%+v of %+v", r, p)
	}
	if policy == fetch.Stock {
		return
	}
	for _, a := range r.Asks {
		devices := s.CPUs
		if a.Class != fetch.None {
			devices = (s.Classes[a.Class].Counted &^ p.Excluded).Len()
		}
		if r.WorkSeconds < a.Seconds || a.Seconds > float64(devices)*s.Buffer.High()+1e-3 || a.Instances > float64(devices)+1e-3 {
			t.Fatalf("%+v for %d devices", a, devices)
		}
	}
}

func TestOrderOfProjectsMakesNoDifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := anySnapshot(t)
		asked := func() (out []string) {
			for _, a := range fetch.Device.Plan(s).Asks {
				out = append(out, fmt.Sprint(s.Projects[a.Project].URL, a.Class, a.Demand, a.Reason.Code))
			}
			return out
		}
		want := asked()
		slices.Reverse(s.Projects)
		for i := range s.Tasks {
			s.Tasks[i].Project = len(s.Projects) - 1 - s.Tasks[i].Project
		}
		if got := asked(); !slices.Equal(got, want) {
			t.Fatalf("%v, and reversed %v", want, got)
		}
	})
}

func TestOneRequestIsMadeWhenItMustBe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := anySnapshot(t)
		project := rapid.IntRange(0, len(s.Projects)-1).Draw(t, "")
		d := pick(t, fetch.Device, fetch.Stock).PlanFor(s, project, pick(t, fetch.Reporting, fetch.Forced))
		if len(d.Requests) != 1 || d.Requests[0].Project != project || s.Projects[project].NoNewWork && d.Requests[0].WantsWork() {
			t.Fatalf("%+v", d.Requests)
		}
	})
}

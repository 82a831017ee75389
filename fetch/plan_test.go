package fetch_test

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

var (
	oneCPU = fetch.Usage{Resource: wire.CPU, CPUs: 1}
	oneGPU = fetch.Usage{Resource: wire.NVIDIA, GPUs: 1}
)

// host has four CPUs, two like cards, a buffer of 10 to 20 hours, and two
// projects, of which the first has the better priority.
type host struct{ fetch.Snapshot }

func newHost() *host {
	return &host{fetch.Snapshot{
		Now: start, CPUs: 4, CPUFLOPS: 1e9, Buffer: fetch.Buffer{Min: 10 * hour, Extra: 10 * hour},
		Cards:    []fetch.Card{{ID: "a", Resource: wire.NVIDIA}, {ID: "b", Resource: wire.NVIDIA}},
		Classes:  []fetch.Class{{ID: "a", Resource: wire.NVIDIA, Own: 3, Counted: 3, PeakFLOPS: 1e12}},
		Projects: []fetch.Project{{URL: "first", Share: 100}, {URL: "second", Share: 100, RecentWork: 1e12}},
	}}
}

func (h *host) add(project, n int, u fetch.Usage, hours float64) *fetch.Task {
	for range n {
		h.Tasks = append(h.Tasks, fetch.Task{Project: project, App: "app", Usage: u, Remaining: hours * hour, Deadline: start + 30*day, Cards: 3})
	}
	if p := &h.Projects[project]; len(p.Apps) == 0 {
		p.Apps = []fetch.App{{Name: "app", Versions: []fetch.Usage{u}}}
	}
	return &h.Tasks[len(h.Tasks)-1]
}

func (h *host) first() *fetch.Project { return &h.Projects[0] }

// asked is what a project is asked for a resource, in device-hours and instances.
type asked struct {
	Hours, Instances float64
	Code             fetch.Code
}

func askedOf(d fetch.Decision, project int, r wire.Resource) asked {
	a := d.Asks[slices.IndexFunc(d.Asks, func(a fetch.Ask) bool { return a.Project == project && a.Resource == r })]
	return asked{a.Seconds / hour, a.Instances, a.Reason.Code}
}

const second = 1.0 / hour

type planCase struct {
	name     string
	set      func(*host)
	project  int
	resource wire.Resource
	want     asked
}

func checkPlans(t *testing.T, policy fetch.Policy, cases []planCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			h := newHost()
			c.set(h)
			if diff := cmp.Diff(c.want, askedOf(policy.Plan(&h.Snapshot), c.project, c.resource), cmpopts.EquateApprox(1e-6, 0)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

// The look-ahead must foresee what the engine will do, or it asks for work that would only wait.
func TestForecastFollowsPlacement(t *testing.T) {
	const gb = 1 << 30
	cpu, gpu := wire.CPU, wire.NVIDIA
	sized := func(h *host, memory float64, video int64) {
		h.Memory, h.Cards[0].Memory, h.Cards[1].Memory = 8*gb, 6*gb, 6*gb
		for i := range h.Tasks {
			h.Tasks[i].Memory, h.Tasks[i].VideoMemory = memory, video
		}
	}
	// A long task has all the CPUs, and a short one waits.
	pressed := func(h *host, due float64) {
		h.add(0, 1, fetch.Usage{Resource: cpu, CPUs: 4}, 30)
		h.add(0, 1, oneCPU, 5).Deadline = start + due
		h.Tasks[0].Running = true
	}
	checkPlans(t, fetch.Device, []planCase{
		{"memory holds two tasks at a time", func(h *host) { h.add(0, 4, oneCPU, 4); sized(h, 3*gb, 0) }, 0, cpu, asked{24, 0, fetch.BufferLow}},
		{"so a few fill the buffer", func(h *host) { h.add(0, 4, oneCPU, 11); sized(h, 3*gb, 0) }, 0, cpu, asked{0, 0, fetch.BufferFull}},
		{"and another project may have smaller ones", func(h *host) { h.add(0, 4, oneCPU, 11); sized(h, 3*gb, 0) }, 1, cpu, asked{40, 2, fetch.BufferLow}},
		{"CPU tasks do not keep memory from a card", func(h *host) {
			h.add(0, 9, oneCPU, 30)
			h.add(0, 1, oneGPU, 5)
			sized(h, 4*gb, 0)
		}, 0, gpu, asked{35, 1, fetch.BufferLow}},
		{"video memory holds one half-card task", func(h *host) { h.add(0, 4, fetch.Usage{Resource: gpu, GPUs: 0.5}, 11); sized(h, 0, 4*gb) }, 0, gpu, asked{0, 0, fetch.BufferFull}},
		{"a card runs as many as it is set to", func(h *host) { h.add(0, 2, oneGPU, 30); h.Cards[0].Tasks = 2 }, 0, gpu, asked{10, 0.5, fetch.BufferLow}},
		{"new tasks overtake a limited queue, and so must fill its CPUs too", func(h *host) {
			h.add(1, 30, oneCPU, 5)
			h.Projects[1].MaxConcurrent = 3
		}, 0, cpu, asked{80, 1, fetch.BufferLow}},
		{"but not that of a project that is owed more", func(h *host) {
			h.add(0, 30, oneCPU, 5)
			h.first().MaxConcurrent = 3
		}, 1, cpu, asked{20, 1, fetch.BufferLow}},
		{"a task in no hurry waits", func(h *host) { pressed(h, 30*day) }, 1, cpu, asked{0, 0, fetch.BufferFull}},
		{"an urgent one goes first, and leaves CPUs free", func(h *host) { pressed(h, 7*hour) }, 1, cpu, asked{15, 3, fetch.BufferLow}},
	})
}

func backedOff(r wire.Resource, since float64) fetch.History {
	return fetch.History{Lanes: []fetch.Lane{{Resource: r, Backoff: fetch.Backoff{Since: since, Until: start + 20*hour, Interval: day}}}}
}

func served(r wire.Resource, class string, got fetch.Delivery) fetch.History {
	answer := fetch.Answer{Asked: fetch.Asked{Resource: r, Class: class}, Got: []fetch.Delivery{got}}
	return fetch.History{Exchanges: []fetch.Exchange{{At: start - hour, Answers: []fetch.Answer{answer}}}}
}

func TestDevicePolicy(t *testing.T) {
	cpu, gpu := wire.CPU, wire.NVIDIA
	checkPlans(t, fetch.Device, []planCase{
		{"a long task fills one CPU", func(h *host) { h.add(0, 1, oneCPU, 100) }, 0, cpu, asked{60, 3, fetch.BufferLow}},
		{"the second project is outranked", func(*host) {}, 1, cpu, asked{0, 0, fetch.Outranked}},
		{"a larger share outranks", func(h *host) { h.first().RecentWork, h.Projects[1].Share = 5e11, 300 }, 1, cpu, asked{80, 4, fetch.BufferLow}},
		{"half a card is left", func(h *host) { h.add(0, 3, fetch.Usage{Resource: gpu, GPUs: 0.5}, 30) }, 0, gpu, asked{10, 0.5, fetch.BufferLow}},
		{"a fifth of a card fits nothing", func(h *host) { h.add(0, 4, fetch.Usage{Resource: gpu, GPUs: 0.4}, 30) }, 0, gpu, asked{0, 0, fetch.BufferFull}},
		{"a task takes both cards", func(h *host) { h.add(0, 1, fetch.Usage{Resource: gpu, GPUs: 2}, 5) }, 0, gpu, asked{30, 0, fetch.BufferLow}},
		{"GPU tasks take CPUs", func(h *host) { h.add(1, 2, fetch.Usage{Resource: gpu, GPUs: 1, CPUs: 1}, 30) }, 0, cpu, asked{40, 2, fetch.BufferLow}},
		{"wide tasks leave a CPU to others", func(h *host) { h.add(1, 3, fetch.Usage{Resource: cpu, CPUs: 3}, 10) }, 0, cpu, asked{20, 1, fetch.BufferLow}},
		{"but not to their own project", func(h *host) { h.add(0, 3, fetch.Usage{Resource: cpu, CPUs: 3}, 10) }, 0, cpu, asked{0, 0, fetch.BufferFull}},
		{"a paused card", func(h *host) { h.Cards[0].Paused = true }, 0, gpu, asked{20, 1, fetch.BufferLow}},
		{"paused CPUs", func(h *host) { h.CPUPaused = true }, 0, cpu, asked{0, 0, fetch.Paused}},
		{"an excluded card", func(h *host) { h.first().Excluded = 1 }, 0, gpu, asked{20, 1, fetch.BufferLow}},
		{"goes to the next project", func(h *host) { h.first().Excluded = 1 }, 1, gpu, asked{20, 1, fetch.BufferLow}},
		{"tasks that no card may run", func(h *host) {
			h.add(0, 1, oneGPU, 1)
			h.first().Apps = append(h.first().Apps, fetch.App{Name: "other"})
			h.first().Apps[0].Excluded = 3
		}, 0, gpu, asked{0, 0, fetch.Stranded}},
		{"a refused class", func(h *host) { h.first().RefusedClasses = []string{"a"} }, 0, gpu, asked{0, 0, fetch.Refused}},
		{"a class that is held", func(h *host) {
			h.first().Holds = []fetch.Hold{{Resource: gpu, Class: "a", Reason: fetch.Reason{Code: fetch.Failing, Until: start + hour}}}
		}, 0, gpu, asked{0, 0, fetch.Failing}},
		{"GPUs come first under a limit", func(h *host) { h.first().MaxConcurrent = 3 }, 0, cpu, asked{20, 1, fetch.LimitBound}},
		{"the rest goes to the next project", func(h *host) { h.first().MaxConcurrent = 3 }, 1, cpu, asked{60, 3, fetch.BufferLow}},
		{"cards that never had work keep no place from the CPUs", func(h *host) {
			h.first().MaxConcurrent, h.first().History = 1, served(gpu, "a", fetch.Delivery{})
			h.first().History.Exchanges[0].Answers[0].Got = nil
		}, 0, cpu, asked{20, 1, fetch.LimitBound}},
		{"a limit is reached", func(h *host) { h.add(0, 1, oneCPU, 30); h.first().Apps[0].MaxConcurrent = 1 }, 0, cpu, asked{0, 0, fetch.ConcurrencyLimit}},
		{"a request delay", func(h *host) { h.first().NotBefore = start + 7 }, 0, cpu, asked{0, 0, fetch.RequestDelay}},
		{"leaves idle devices to others", func(h *host) { h.first().NotBefore = start + 7 }, 1, cpu, asked{80, 4, fetch.BufferLow}},
		{"but not busy ones", func(h *host) { h.first().NotBefore = start + 7; h.add(1, 4, oneCPU, 5) }, 1, cpu, asked{0, 0, fetch.Outranked}},
		{"work is on its way", func(h *host) {
			d := fetch.Device.Plan(&h.Snapshot)
			h.first().History, h.first().InFlight = h.first().History.Sending(&d.Requests[0]), true
		}, 1, cpu, asked{0, 0, fetch.Outranked}},
		{"a backoff holds while another project supplies", func(h *host) {
			h.first().History, h.first().Refused = backedOff(gpu, start-2*hour), []wire.Resource{cpu}
		}, 1, gpu, asked{40, 2, fetch.BufferLow}},
		{"and ends after an hour if none does", func(h *host) {
			h.first().History, h.first().Refused, h.Projects[1].NoNewWork = backedOff(gpu, start-2*hour), []wire.Resource{cpu}, true
		}, 0, gpu, asked{40, 2, fetch.BufferLow}},
		{"short deadlines", func(h *host) { t := h.add(0, 1, oneCPU, 4); t.Received, t.Deadline = start, start+20*hour }, 0, cpu, asked{36, 3, fetch.DeadlineBound}},
		{"and estimates that no task has checked", func(h *host) {
			t := h.add(0, 1, oneCPU, 4)
			t.Received, t.Deadline, h.first().Untimed = start, start+20*hour, []wire.Resource{cpu}
		}, 0, cpu, asked{16, 3, fetch.DeadlineBound}},
		{"a first request takes a day at most", func(h *host) { h.Buffer.Min = 5 * day }, 0, cpu, asked{96, 4, fetch.DeadlineBound}},
		{"no request for every task", func(h *host) { h.Buffer.Extra = 0; h.add(0, 4, oneCPU, 9.5); h.add(0, 2, oneGPU, 30) }, 0, cpu, asked{0, 0, fetch.BufferFull}},
		{"one long task would meet the seconds", func(h *host) {
			h.add(0, 4, oneCPU, 5)
			h.first().History = served(cpu, "", fetch.Delivery{Tasks: 1, Seconds: 100 * hour})
		}, 0, cpu, asked{60, 4, fetch.BufferLow}},
		{"a resource that may get a limited app is tried first", func(h *host) { h.add(0, 1, oneCPU, 30); h.first().Apps[0].MaxConcurrent = 1 }, 0, gpu, asked{second, 2, fetch.FillIdle}},
		{"and filled once it has another", func(h *host) {
			h.add(0, 1, oneCPU, 30)
			h.first().Apps[0].MaxConcurrent = 1
			h.first().Apps = append(h.first().Apps, fetch.App{Name: "other", Versions: []fetch.Usage{oneGPU}})
		}, 0, gpu, asked{40, 2, fetch.BufferLow}},
		{"a limit's time to the deadline is shared by all resources", func(h *host) {
			h.add(0, 3, oneCPU, 4)
			h.first().MaxConcurrent, h.first().Apps[0].Versions = 1, []fetch.Usage{oneCPU, oneGPU}
			h.first().History = served(gpu, "a", fetch.Delivery{Tasks: 1, Span: 40 * hour})
		}, 0, gpu, asked{8, 1, fetch.DeadlineBound}},
		{"a damaged estimate", func(h *host) { h.add(0, 1, oneCPU, math.Inf(1)); h.add(0, 1, oneCPU, math.NaN()) }, 0, cpu, asked{60, 3, fetch.BufferLow}},
		{"a part-time host", func(h *host) { h.Availability.CPU = 0.5; h.add(0, 4, oneCPU, 4) }, 0, cpu, asked{48, 0, fetch.BufferLow}},
		{"stalled downloads", func(h *host) { h.first().DownloadStalled = true }, 0, cpu, asked{0, 0, fetch.DownloadStalled}},
		{"one task that is not CPU-intensive", func(h *host) { h.Projects[1].NonCPUIntensive = true }, 1, cpu, asked{second, 0, fetch.KeepOne}},
	})
}

// The recordings cover the rest; see internal/stock/stockplan.
func TestStockRulesThatWereNotRecorded(t *testing.T) {
	cpu, gpu := wire.CPU, wire.NVIDIA
	checkPlans(t, fetch.Stock, []planCase{
		{"a request delay", func(h *host) { h.first().NotBefore = start + 7 }, 1, cpu, asked{80, 4, fetch.BufferLow}},
		{"nine uploads", func(h *host) { h.first().Uploading = 9 }, 0, cpu, asked{0, 0, fetch.TooManyUploads}},
		{"eight uploads", func(h *host) { h.first().Uploading = 8 }, 0, cpu, asked{80, 4, fetch.BufferLow}},
		{"1,001 tasks", func(h *host) { h.add(0, 1001, oneCPU, 0.001) }, 0, gpu, asked{0, 0, fetch.TooManyTasks}},
		{"first contact", func(h *host) { h.Projects[1].Stock.FirstContact = true }, 1, gpu, asked{second, 0, fetch.FirstContact}},
		{"not CPU-intensive", func(h *host) { h.Projects[1].NonCPUIntensive = true }, 1, cpu, asked{second, 0, fetch.KeepOne}},
		{"and has its task", func(h *host) { h.Projects[1].NonCPUIntensive = true; h.add(1, 1, oneCPU, 9) }, 1, cpu, asked{0, 0, fetch.HasOne}},
		{"computing is suspended", func(h *host) { h.CPUPaused = true }, 0, gpu, asked{0, 0, fetch.Paused}},
		{"suspended GPUs leave their CPUs", func(h *host) {
			h.add(0, 2, fetch.Usage{Resource: gpu, GPUs: 1, CPUs: 1}, 30)
			h.Cards[0].Paused, h.Cards[1].Paused = true, true
		}, 0, cpu, asked{80, 4, fetch.BufferLow}},
		{"minimal work", func(h *host) { h.Buffer.Minimal = true }, 0, gpu, asked{second, 2, fetch.FillIdle}},
	})
}

func TestPlanningForOneProject(t *testing.T) {
	for _, policy := range []fetch.Policy{fetch.Device, fetch.Stock} {
		for _, c := range []struct {
			name      string
			why       fetch.Occasion
			project   int
			notBefore float64
			requests  int
			hours     float64
		}{
			{"named, ignoring priority", fetch.Named, 1, 0, 1, 20},
			{"named, obeying its delay", fetch.Named, 1, start + 60, 0, 0},
			{"forced", fetch.Forced, 1, start + 60, 1, 20},
			{"reporting tops up", fetch.Reporting, 0, 0, 1, 20},
			{"reporting yields to a better project", fetch.Reporting, 1, 0, 1, 0},
		} {
			h := newHost()
			h.add(0, 4, oneCPU, 15)
			h.add(0, 2, oneGPU, 30)
			h.Projects[c.project].NotBefore = c.notBefore
			d := policy.PlanFor(&h.Snapshot, c.project, c.why)
			if got := askedOf(d, c.project, wire.CPU); len(d.Requests) != c.requests || got.Hours != c.hours || len(d.Asks) != 2 {
				t.Errorf("%s, %s: %d requests, %+v", policy, c.name, len(d.Requests), got)
			}
		}
	}
}

func TestNextIsWhenTheBufferRunsLow(t *testing.T) {
	for _, policy := range []fetch.Policy{fetch.Device, fetch.Stock} {
		h := newHost()
		h.add(0, 4, oneCPU, 13)
		h.add(0, 2, oneGPU, 30)
		if d := policy.Plan(&h.Snapshot); len(d.Requests) > 0 || d.Next != start+3*hour {
			t.Errorf("%s: %d requests, next in %g s", policy, len(d.Requests), d.Next-start)
		}
	}
}

func TestFailuresBackTheProjectOff(t *testing.T) {
	var h fetch.History
	var waits []float64
	for range 50 {
		h = h.Failed(fetch.Device, start, 1)
		waits = append(waits, math.Round((h.RetryAt-start)/minute))
	}
	if want := []float64{1, 2, 4, 5, 5, 6, 6, 6}; !slices.Equal(waits[:8], want) || slices.Max(waits) != 60 {
		t.Errorf("waits of %v minutes, want %v and on to 60", waits, want)
	}
	if stock := h.Failed(fetch.Stock, start, 1); stock.RetryAt != start+4*hour {
		t.Errorf("stock waits %g s at most, want 4 hours", stock.RetryAt-start)
	}
	if h = h.Replied(fetch.Device, &fetch.Request{}, &wire.Reply{}, nil, start, 0); h.RetryAt != 0 || h.Failures != 0 {
		t.Errorf("after a reply: %+v", h)
	}
}

func TestOnlyARequestThatMayHaveArrivedIsRepeated(t *testing.T) {
	h := newHost()
	r := &fetch.Device.Plan(&h.Snapshot).Requests[0]
	sending := h.first().History.Sending(r)
	if h.first().History = sending.NotSent(r); askedOf(fetch.Device.Plan(&h.Snapshot), 0, wire.CPU).Code != fetch.BufferLow {
		t.Error("a request that never left is repeated")
	}
	h.first().History = sending
	again := &fetch.Device.Plan(&h.Snapshot).Requests[0]
	if h.first().History = sending.Sending(again).NotSent(again); askedOf(fetch.Device.Plan(&h.Snapshot), 0, wire.CPU).Code != fetch.Recovering {
		t.Error("a lost reply is forgotten when the next request cannot connect")
	}
}

func TestStoredKeysAreStable(t *testing.T) {
	const text = `{"exchanges":[{"at":1,"chance":0.5,"held":[1,2,3,4,5],"uploading":6,"limit":true,"answers":[{"resource":"amd","class":"c",` +
		`"only":"opencl","seconds":7,"got":[{"app":"a","plan_class":"p","tasks":1,"instances":2,"seconds":3,"longest":4,"flops":5,"span":6,` +
		`"surplus":true}],"unfit":true}]}],"delay":8,"no_apps":["cpu"],"no_apps_at":9,` +
		`"lanes":[{"resource":"amd","class":"c","backoff":{"since":1,"until":2,"interval":3}}],"failures":1,"retry_at":2,` +
		`"unanswered":[{"resource":"amd","class":"c","seconds":3,"instances":4,"delay":5}],"attempts":6}`
	var h fetch.History
	if err := json.Unmarshal([]byte(text), &h); err != nil {
		t.Fatal(err)
	}
	if back, _ := json.Marshal(h); string(back) != text {
		t.Errorf("got %s", back)
	}
}

func TestFirstFormatKeepsItsWaitsAndItsLostRequest(t *testing.T) {
	const lane = `"lanes":[{"resource":"nvidia","class":"a","backoff":{"since":1799999990,"until":1800000500,"interval":600,"held":4,"busy":5},` +
		`"task_seconds":6,"most":3,"capped":true}],"ration":7,"ceiling":8`
	for more, want := range map[string]asked{
		``:                                    {0, 0, fetch.BackedOff},
		`,"failures":1,"retry_at":1800000060`: {0, 0, fetch.Unreachable},
		`,"unanswered":[{"resource":"nvidia","class":"a","seconds":36000,"instances":2}],"attempts":1`: {11, 2, fetch.Recovering},
	} {
		h := newHost()
		h.Projects, h.first().Refused = h.Projects[:1], []wire.Resource{wire.CPU}
		if err := json.Unmarshal([]byte("{"+lane+more+"}"), &h.first().History); err != nil {
			t.Fatal(err)
		}
		if got := askedOf(fetch.Device.Plan(&h.Snapshot), 0, wire.NVIDIA); got != want {
			t.Errorf("with %s: %+v, want %+v", more, got, want)
		}
	}
}

func TestRecentWork(t *testing.T) {
	if got := fetch.RecentWork(8, 0, 10*day); math.Abs(got-4) > 1e-9 {
		t.Errorf("after one half-life, 8 is %g", got)
	}
	steps := 0.0
	for range 100 {
		steps = fetch.RecentWork(steps, 5*hour, hour)
	}
	if once := fetch.RecentWork(0, 500*hour, 100*hour); math.Abs(steps-once) > 1e-9 {
		t.Errorf("%g in steps, %g at once", steps, once)
	}
}

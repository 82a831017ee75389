package fetch_test

import (
	"testing"

	"math"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// firstReply is time for one request, and not for a second.
const firstReply = 4

// batch offers a number of tasks to an idle host whose backoffs have run out,
// and returns the minutes that they take.
func (r *volunteer) batch(app string, n int) float64 {
	r.allow("", false)
	r.run(2 * day)
	r.allow("", true)
	began := r.Clock()
	r.addJobs(app, n)
	r.run(12 * hour)
	if left := r.server.Unsent(app) + r.project.Held(); left > 0 {
		r.t.Fatalf("%d tasks are left", left)
	}
	return (r.lastEnd - began) / minute
}

func TestScarceTasksAreSplitToEndSoonest(t *testing.T) {
	for _, c := range []struct {
		name      string
		policy    sim.Policy
		first, n  int
		wantAbout float64
	}{
		{"stock", sim.Stock, 4, 4, 80},
		{"the CPU's speed is unknown", sim.Device, 4, 4, 60},
		{"both speeds are known", sim.Device, 7, 4, 60},
		{"two tasks are best left to the GPU", sim.Device, 7, 2, 40},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newVolunteer(t, c.policy, "gtx460", 1, project(version{"app", "", 60}, version{"app", "opencl_nvidia", 20}))
			r.batch("app", c.first)
			got := r.batch("app", c.n)
			if t.Logf("%.1f minutes", got); got < c.wantAbout-1 || got > c.wantAbout+2 {
				t.Errorf("%d tasks took %.1f minutes, want about %g", c.n, got, c.wantAbout)
			}
		})
	}
}

func threeVendors() *selection.Project {
	return project(version{"app", "opencl_nvidia", 10}, version{"app", "opencl_ati", 20}, version{"app", "opencl_intel_gpu", 60})
}

func TestSharedLimitLeavesNoVendorIdle(t *testing.T) {
	for name, limit := range map[string]func(*selection.Config){
		"in all":           func(c *selection.Config) { c.Limits.Total.Tasks = 20 },
		"on an old server": func(c *selection.Config) { c.Limits.GPU.Tasks, c.Older.SharedGPULimit = 20, true },
		"in one reply":     func(c *selection.Config) { c.TasksPerReply = 5 },
	} {
		t.Run(name, func(t *testing.T) {
			play := func(policy sim.Policy) (r *volunteer, worst float64) {
				p := threeVendors()
				limit(&p.Config)
				r = newVolunteer(t, policy, "three-vendors", 2, p)
				r.SetBuffer(fetch.Buffer{Min: day, Extra: hour})
				r.addJobs("app", 1e5)
				r.run(3 * hour)
				before := r.idle()
				r.run(2 * day)
				for i, idle := range r.idle() {
					worst = max(worst, (idle-before[i])/(2*day))
				}
				return r, worst
			}
			ours, idle := play(sim.Device)
			stock, stockIdle := play(sim.Stock)
			t.Logf("worst card idle %.1f%% in %d requests; stock %.1f%% in %d", 100*idle, ours.sent, 100*stockIdle, stock.sent)
			if idle > 0.01 {
				t.Errorf("a card was idle %.1f%% of the time", 100*idle)
			}
			if name != "in one reply" && stockIdle < 0.5 {
				t.Errorf("the limit starves no card under the stock policy, so the test shows nothing")
			}
		})
	}
}

func TestPerGPULimitKeepsEveryClassWorking(t *testing.T) {
	p := project(version{"app", "opencl_nvidia", 30}, version{"app", "opencl_nvidia_6gb", 20})
	p.Config.Limits.GPU = selection.Limit{Tasks: 5, PerProcessor: true}
	r := newVolunteer(t, sim.Device, "gtx1660s-gtx1650", 2, p)
	r.SetBuffer(fetch.Buffer{Min: day, Extra: hour})
	r.addJobs("app", 1e5)
	r.run(2 * day)
	for i, idle := range r.idle() {
		if idle > 10*minute {
			t.Errorf("card %d was idle for %.0f s", i, idle)
		}
	}
	// With only the slower version, the two cards would do 192 tasks, and with the faster on one, 240.
	if tasks := len(r.server.Tasks()); r.sent > 2*tasks/3 || tasks < 230 {
		t.Errorf("%d requests for %d tasks", r.sent, tasks)
	}
}

func TestLostTasksComeBackForTheSameDevice(t *testing.T) {
	cpuOnly, gpuOnly := version{"cpu", "", 30}, version{"gpu", "opencl_nvidia", 10}
	for _, c := range []struct {
		name, host string
		versions   []version
		lose       int
	}{
		{"an app for each resource", "gtx460", []version{cpuOnly, gpuOnly}, 1},
		{"one app for both", "gtx460", []version{{"gpu", "", 30}, gpuOnly}, 1},
		{"the next reply is lost too", "gtx460", []version{cpuOnly, gpuOnly}, 2},
		{"two classes", "gtx1660s-gtx1650", []version{cpuOnly, gpuOnly, {"gpu", "opencl_nvidia_6gb", 5}}, 1},
		{"three vendors", "three-vendors", []version{gpuOnly, {"gpu", "opencl_ati", 20}, {"gpu", "opencl_intel_gpu", 40}}, 1},
	} {
		for _, perReply := range []int{0, 10} {
			t.Run(c.name, func(t *testing.T) {
				p := project(c.versions...)
				p.Config.ResendLost, p.Config.TasksPerReply = true, perReply
				r := newVolunteer(t, sim.Device, c.host, 4, p)
				for _, app := range p.Apps {
					r.addJobs(app.Name, 1000)
				}
				r.lose = c.lose
				r.run(firstReply)
				lost := r.server.Tasks()
				if len(lost) < 6 || r.project.Held() > 0 {
					t.Fatalf("%d tasks were sent and %d arrived", len(lost), r.project.Held())
				}
				r.run(9 * minute)
				// The server picks the fastest GPU first, so like tasks of one app may swap vendors.
				r.checkResent(lost, c.host == "three-vendors")
				if h := r.project.History; len(h.Unanswered) > 0 {
					t.Errorf("still recovering: %+v", h.Unanswered)
				}
			})
		}
	}
}

func (r *volunteer) checkResent(lost []selection.Task, maySwap bool) {
	balance := map[wire.VersionID]int{}
	for _, was := range lost {
		now, _ := r.server.Task(was.Name)
		balance[was.Version]--
		balance[now.Version]++
		if now.Resends == 0 || now.Version != was.Version && !maySwap || now.State != selection.Sent && now.State != selection.Valid {
			r.t.Errorf("%s was sent as %v; after %d resends it is %v, %s", was.Name, was.Version, now.Resends, now.Version, now.State)
		}
	}
	for v, n := range balance {
		if n != 0 {
			r.t.Errorf("%v came back with %+d tasks", v, n)
		}
	}
}

// CPU tasks are lost, and by the next request it is the GPU that wants work.
func TestLostCPUTasksAreNotExpiredByAGPURequest(t *testing.T) {
	expired := func(policy sim.Policy) (n int) {
		p := project(version{"cpu", "", 30}, version{"gpu", "opencl_nvidia", 10})
		p.Config.ResendLost = true
		r := newVolunteer(t, policy, "gtx460", 1, p)
		r.addJobs("cpu", 100)
		r.addJobs("gpu", 100)
		r.allow(wire.NVIDIA, false)
		r.lose = 1
		r.run(firstReply)
		lost := r.server.Tasks()
		r.allow(wire.NVIDIA, true)
		r.SetBuffer(fetch.Buffer{Min: 10 * minute})
		r.run(5 * minute)
		for _, was := range lost {
			if now, _ := r.server.Task(was.Name); now.Resends == 0 {
				n++
			}
		}
		return n
	}
	if ours, stock := expired(sim.Device), expired(sim.Stock); ours != 0 || stock == 0 {
		t.Errorf("%d tasks expired, and %d under the stock policy; want none, and some", ours, stock)
	}
}

func TestRepeatedRequestsLevelOff(t *testing.T) {
	limited := func(n int) []appconfig.App { return []appconfig.App{{Name: "app", MaxConcurrent: n}} }
	for _, c := range []struct {
		name    string
		set     func(*sim.Project)
		buffers float64 // the most device-buffers that may be queued
		running int
	}{
		{"plain", func(*sim.Project) {}, 8, 8},
		{"max_concurrent 1", func(p *sim.Project) { p.AppConfig.Apps = limited(1) }, 1, 1},
		{"project_max_concurrent 3", func(p *sim.Project) { p.AppConfig.ProjectMaxConcurrent = 3 }, 3, 3},
		{"share 0", func(p *sim.Project) { p.Share = 0 }, 0.1, 8},
		{"share 0 and max_concurrent 1", func(p *sim.Project) { p.Share, p.AppConfig.Apps = 0, limited(1) }, 0.1, 1},
		{"the app without a limit never comes again", func(p *sim.Project) {
			p.AppConfig.Apps, p.Model, p.Refill = limited(1), project(version{"app", "", 30}, version{"other", "", 30}), math.Inf(1)
			p.Model.Jobs = []selection.Jobs{{App: "other", Count: 1}}
		}, 6, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newVolunteer(t, sim.Device, "cpu-only", 8, project(version{"app", "", 30}), c.set)
			buffer := fetch.Buffer{Min: 12 * hour, Extra: 6 * hour}
			r.SetBuffer(buffer)
			r.addJobs("app", 1e5)
			most := 0.0
			for range 4 * 24 {
				r.run(hour)
				most = max(most, r.queued())
			}
			if limit := c.buffers*buffer.High() + float64(c.running)*30*minute; most > limit {
				t.Errorf("%.1f hours were queued, want at most %.1f", most/hour, limit/hour)
			}
			done, want := r.finished, 4*48*c.running
			if t.Logf("%d requests, %.0f hours queued at most", r.sent, most/hour); float64(done) < 0.98*float64(want) {
				t.Errorf("%d tasks were done, want %d", done, want)
			}
		})
	}
}

func TestNothingIsFetchedThatWouldBeLate(t *testing.T) {
	r := newVolunteer(t, sim.Device, "cpu-only", 4, project(version{"app", "", 120}))
	r.SetBuffer(fetch.Buffer{Min: 5 * day, Extra: 5 * day})
	if err := r.server.AddJobs(selection.Jobs{App: "app", Count: 1e5, Job: selection.Job{DelaySeconds: 2 * day}}); err != nil {
		t.Fatal(err)
	}
	for range 7 * 24 {
		r.run(hour)
		if queued := r.queued() / 4; queued > day+3*hour || queued < 12*hour {
			t.Fatalf("%.1f hours are queued against deadlines of 48", queued/hour)
		}
	}
	// The others only report results, which wait for an hour at most.
	if r.asked > 7*6 {
		t.Errorf("%d requests for work in a week", r.asked)
	}
}

func TestBackoffOfAnEmptyCard(t *testing.T) {
	for _, c := range []struct {
		name, class string
		policy      sim.Policy
		least, most int // requests in the third and fourth days
	}{
		{"stops growing at an hour", "opencl_nvidia", sim.Device, 47, 49},
		{"grows for the stock client", "opencl_nvidia", sim.Stock, 1, 4},
		{"grows when the project has no app", "opencl_ati", sim.Device, 1, 4},
		{"grows when no app fits the card", "opencl_nvidia_6gb", sim.Device, 1, 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newVolunteer(t, c.policy, "gtx460", 1, project(version{"app", c.class, 10}, version{"app", "", 10}))
			if r.allow(wire.CPU, false); c.class != "opencl_nvidia" {
				r.addJobs("app", 10)
			}
			r.run(2 * day)
			before := r.sent
			r.run(2 * day)
			if n := r.sent - before; n < c.least || n > c.most {
				t.Errorf("%d requests, want %d to %d", n, c.least, c.most)
			}
		})
	}
}

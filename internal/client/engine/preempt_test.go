package engine

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/state"
)

var queueSeeds = flag.Int("queues", 200, "how many queues TestPlacementOnRandomQueues draws")

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomLimits(r *rand.Rand) appconfig.AppConfig {
	limits := appconfig.AppConfig{ProjectMaxConcurrent: r.IntN(4)}
	if r.IntN(2) == 0 {
		limits.Apps = []appconfig.App{{Name: "a", MaxConcurrent: 1 + r.IntN(3)}}
	}
	return limits
}

func randomJob(r *rand.Rand) job {
	j := job{project: pick(r, 0, 0, 0, 1, 2), app: pick(r, "a", "a", "b"), cpus: pick[float64](r, 1, 1, 1, 2, 0)}
	if r.IntN(2) == 0 {
		j.cpus, j.gpus, j.ramMB = pick(r, 0.1, 1), pick(r, 1, 1, 0.5, 2), pick[int64](r, 1000, 3000)
		if j.gpus < 2 && r.IntN(3) == 0 {
			j.ramMB = 5000
		}
	}
	return j
}

const arrivals = 12

// playRandomQueue gives tasks in batches and runs them all. With ample time, each
// is due only after all before it could have run one at a time, twice over.
func (p *placer) playRandomQueue(r *rand.Rand, ample bool) {
	jobs := make([]job, 2+r.IntN(4))
	for i := range jobs {
		jobs[i] = randomJob(r)
	}
	work := 0.0
	for range arrivals {
		j, seconds := pick(r, jobs...), pick[float64](r, 0.5, 2, 6)*hour
		for range 1 + r.IntN(4) {
			due := seconds*pick[float64](r, 2, 4, 10) + 2*hour
			if work += seconds; ample {
				due += 2 * work
			}
			p.give(j, seconds*(0.8+0.4*r.Float64()), due)
		}
		p.pass(r.Float64() * 3 * hour)
		if r.IntN(3) == 0 {
			p.pass(0)
			p.Configure(p.cfg, p.now)
			p.SetHost(p.host, p.now)
		}
	}
	p.pass(1.3*work + day)
}

func TestPlacementOnRandomQueues(t *testing.T) {
	for seed := range uint64(*queueSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			limits, ample := randomLimits(r), seed%2 == 0
			p := newPlacer(t, pick(r, 2, 4), limits)
			p.exitTime = func() float64 { return 1 + 59*r.Float64() }
			p.playRandomQueue(r, ample)
			for _, task := range p.tasks {
				if task.End == nil {
					t.Errorf("starved: %s", task.Name)
				}
				if p.stops[task] > arrivals {
					t.Errorf("stopped often: %s, %d times", task.Name, p.stops[task])
				}
			}
			if ample && len(p.late) > 0 {
				t.Errorf("late: %v", p.late)
			}
			if len(p.inVain) > 0 {
				t.Errorf("stopped for nothing: %d times, first %s", len(p.inVain), p.inVain[0])
			}
			if t.Failed() {
				t.Logf("%d CPUs, %+v\n%s", p.room.CPUs, limits, p)
			}
		})
	}
}

func (p *placer) wantCalm() {
	p.t.Helper()
	if len(p.inVain) > 0 || len(p.late) > 0 {
		p.t.Errorf("stopped for nothing %d times; late: %v\n%s", len(p.inVain), p.late, p)
	}
}

var (
	cpuJob = job{app: "a", cpus: 1}
	gpuJob = job{app: "a", cpus: 0.1, gpus: 1, ramMB: 1000}
)

func TestPlaceGoesToTheTaskThatFreedIt(t *testing.T) {
	p := newPlacer(t, 4, appconfig.AppConfig{ProjectMaxConcurrent: 2})
	p.give(gpuJob, 20*hour, 10*day)
	p.give(cpuJob, 8*hour, 12*hour)
	p.pass(1)
	for range 40 { // another project's short tasks keep a CPU about to come free
		p.give(job{project: 1, app: "b", cpus: 1}, hour, 10*day)
	}
	p.give(cpuJob, hour, 6*hour)
	p.pass(2 * day)
	p.wantCalm()
}

func TestCardDoesNotMakeACPUTaskLate(t *testing.T) {
	p := newPlacer(t, 4, appconfig.AppConfig{ProjectMaxConcurrent: 1})
	p.give(cpuJob, 10*hour, 20*hour)
	p.pass(9 * hour)
	p.give(gpuJob, 11*hour, 12.5*hour)
	p.pass(2 * day)
	p.wantCalm()
}

func TestCardDoesNotStopATaskOfAnUrgentLane(t *testing.T) {
	p := newPlacer(t, 4, appconfig.AppConfig{ProjectMaxConcurrent: 1})
	p.give(cpuJob, 5*hour, day)
	p.pass(1)
	p.give(cpuJob, 5*hour, day)
	p.give(cpuJob, 5*hour, day)
	p.pass(hour)
	p.give(gpuJob, hour, 10*day)
	p.pass(2 * day)
	p.wantCalm()
}

func TestPreemptionKeepsWithinMemory(t *testing.T) {
	p := newPlacer(t, 4, appconfig.AppConfig{})
	first, second := gpuJob, gpuJob
	first.memory, second.memory, second.project = 0.7, 0.7, 1
	p.give(job{project: 2, app: "b", cpus: 0.1, gpus: 1, ramMB: 5000}, hour, 10*day) // so that the next takes the small card
	p.give(first, 20*hour, 10*day)
	p.pass(2 * hour)
	p.give(second, hour, 4*hour)
	p.pass(2 * day)
	p.wantCalm()
}

func TestLaneThatCannotRunTakesNoPlace(t *testing.T) {
	p := newPlacer(t, 2, appconfig.AppConfig{ProjectMaxConcurrent: 1})
	p.SetCard(smallCard, state.Card{Paused: true}, p.now)
	p.SetCard(largeCard, state.Card{Paused: true}, p.now)
	p.give(job{project: 1, app: "b", cpus: 1}, 4*hour, 10*day)
	p.give(job{project: 1, app: "b", cpus: 1}, 4*hour, 10*day)
	p.pass(1)
	p.give(gpuJob, hour, 10*day)
	for range 3 {
		p.give(cpuJob, 4*hour, day)
	}
	if p.pass(hour - 2); len(p.stops) > 0 {
		t.Error(p)
	}
	if p.pass(hour); len(p.stops) != 1 { // only for its turn, after the scheduling period
		t.Error(p)
	}
}

func TestRoomIsKeptUntilTheLastVictimExits(t *testing.T) {
	p := newPlacer(t, 4, appconfig.AppConfig{})
	delay := 0.0
	p.exitTime = func() float64 { delay += 5; return delay }
	p.give(gpuJob, 0.5*hour, 10*day)
	p.give(gpuJob, 20*hour, 10*day)
	p.give(gpuJob, 20*hour, 11*day)
	p.pass(1)
	p.give(job{project: 1, app: "b", cpus: 0.1, gpus: 2, ramMB: 1000}, hour, 10*day)
	p.pass(2 * day)
	p.wantCalm()
}

func TestLimitedQueueDoesNotWaitForAllEarlierDeadlines(t *testing.T) {
	p := newPlacer(t, 4, appconfig.AppConfig{ProjectMaxConcurrent: 1})
	for range 80 { // 20 hours of all four CPUs
		p.give(job{project: 1, app: "b", cpus: 1}, hour, 30*hour)
	}
	for range 24 {
		p.give(cpuJob, hour, 36*hour)
	}
	p.pass(2 * day)
	p.wantCalm()
}

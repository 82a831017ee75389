//go:build linux || windows

package agent

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/internal/telemetry"
	"github.com/fetchagent/fetchagent/probe"
)

type sampler func(ctx context.Context, heads []int) probe.Sample

func (s sampler) Sample(ctx context.Context, _ probe.Host, _ []string, heads []int) probe.Sample {
	return s(ctx, heads)
}
func (sampler) Rouse() {}
func (sampler) Close() {}

func (r *rig) device(id string) api.Device {
	all := r.status().Devices
	return all[slices.IndexFunc(all, func(d api.Device) bool { return d.ID == id })]
}

func TestACardWhoseMemoryIsTakenWaitsAndSaysWhy(t *testing.T) {
	r := newRig(t, jobs(0, 30), lasting(600))
	taken := probe.Reading{
		Card: largeCard, UsedMemory: new(probe.Size(5000 << 20)), FreeMemory: new(probe.Size(937 << 20)),
		Users: []probe.User{{PID: 42, Name: "llm", Memory: new(probe.Size(5000 << 20))}},
	}
	r.host.Load().Readings = []probe.Reading{taken}
	var left atomic.Bool
	r.Cards = &telemetry.Follower{Period: 10 * time.Millisecond, Sampler: sampler(func(context.Context, []int) probe.Sample {
		if left.Load() {
			return probe.Sample{Readings: []probe.Reading{{Card: largeCard, FreeMemory: new(probe.Size(5937 << 20))}}}
		}
		return probe.Sample{Readings: []probe.Reading{taken}}
	})}
	r.start()
	r.eventually("the cause", func() bool {
		return slices.ContainsFunc(r.device(largeCard).Causes, func(c activity.Cause) bool {
			return c.Code == "video-memory" && strings.Contains(c.Why, "937 MB is free")
		})
	})
	r.eventually("the finding", func() bool {
		return strings.Contains(r.found("card-memory-taken").Message, "llm") && strings.Contains(r.shown.String(), "card-memory-taken")
	})
	r.eventually("the other card's task", func() bool { return slices.Equal(r.runningOn(), []string{smallCard}) })
	if live := r.device(largeCard).Live; *live.UsedMemory != 5000<<20 || live.Utilization != nil {
		t.Errorf("%+v", live)
	}
	left.Store(true)
	r.eventually("both cards' tasks", func() bool { return len(r.runningOn()) == 2 })
}

func TestAHungDriverHoldsNothingBack(t *testing.T) {
	r := newRig(t, jobs(0, 4), lasting(0))
	r.Cards = &telemetry.Follower{Sampler: sampler(func(ctx context.Context, _ []int) probe.Sample {
		<-ctx.Done()
		return probe.Sample{}
	})}
	if r.runUntilIdle(); strings.Count(r.shown.String(), "msg=started") != 4 {
		t.Error("not all four tasks ran")
	}
}

func TestTasksThatAllTakeOneCardAreFound(t *testing.T) {
	r := newRig(t, jobs(0, 30), lasting(600))
	r.Cards = &telemetry.Follower{Period: 10 * time.Millisecond, Sampler: sampler(func(_ context.Context, heads []int) probe.Sample {
		s := probe.Sample{Readings: []probe.Reading{{Card: largeCard}, {Card: smallCard, Users: []probe.User{}}}}
		for _, head := range heads {
			s.Readings[0].Users = append(s.Readings[0].Users, probe.User{PID: head + 1, Head: head})
		}
		return s
	})}
	r.start()
	r.eventually("the finding", func() bool { return strings.Contains(r.found("task-on-other-card").Message, "was given the GTX 1650") })
}

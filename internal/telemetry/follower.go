package telemetry

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fetchagent/fetchagent/probe"
)

// Sampler reads the cards; see [detect.Monitor].
type Sampler interface {
	Sample(ctx context.Context, h probe.Host, busy []string, heads []int) probe.Sample
	Rouse()
	Close()
}

// DefaultPeriod is the time between samples.
const DefaultPeriod = time.Minute / samplesAMinute

const samplesAMinute = 6

// Follower samples the cards for as long as a client runs. A nil one knows nothing.
type Follower struct {
	Sampler Sampler
	// Period sets the pace, and with it the rules' patience; 0 is [DefaultPeriod].
	Period time.Duration

	mu      sync.Mutex
	tracker Tracker
}

func sample(ctx context.Context, from Sampler, s Scene) probe.Sample {
	var busy []string
	var heads []int
	for _, t := range s.Tasks {
		if busy = append(busy, t.Cards...); t.PID > 0 {
			heads = append(heads, t.PID)
		}
	}
	return from.Sample(ctx, s.Host, busy, heads)
}

// Seed takes the free memory that a probe has just found, for the time before the first sample.
func (f *Follower) Seed(h probe.Host) *Evidence {
	var s probe.Sample
	for i := range h.Devices {
		s.Readings = append(s.Readings, h.Recorded(&h.Devices[i]))
	}
	return f.add(Scene{Host: h}, s, Scene{Host: h})
}

func (f *Follower) add(before Scene, s probe.Sample, after Scene) *Evidence {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tracker.Minute = samplesAMinute * cmp.Or(f.Period, DefaultPeriod)
	f.tracker.Add(before, s, after, time.Now())
	return f.tracker.Evidence(time.Now())
}

// Run takes samples until ctx ends, and calls sampled after each.
func (f *Follower) Run(ctx context.Context, scene func() Scene, sampled func(*Evidence)) {
	defer f.Sampler.Close()
	for period := cmp.Or(f.Period, DefaultPeriod); ; {
		before, began := scene(), time.Now()
		s := sample(ctx, f.Sampler, before)
		if ctx.Err() != nil {
			return
		}
		// A slow driver is asked less often, down to half the pace.
		pause := min(max(period, 100*time.Since(began)), 2*period)
		sampled(f.add(before, s, scene()))
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// Evidence returns what is known now. It never waits for a driver.
func (f *Follower) Evidence() *Evidence {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tracker.Evidence(time.Now())
}

// Glance takes a few samples in about a second if there are tasks to judge, and else as few as give every reading.
func Glance(ctx context.Context, from Sampler, scene Scene) *Evidence {
	const pause, toJudge = 300 * time.Millisecond, 4
	defer from.Close()
	var k Tracker
	for n := 1; ; n++ {
		from.Rouse()
		s := sample(ctx, from, scene)
		k.Add(scene, s, scene, time.Now())
		// Intel's drivers give counters, of which it takes two readings.
		counts := slices.ContainsFunc(s.Readings, func(r probe.Reading) bool {
			d := scene.Host.Device(r.Card)
			return d != nil && d.Vendor == probe.Intel && !r.Asleep && (r.Utilization == nil || r.Watts == nil) && (r.ClockMHz != nil || r.Celsius != nil || len(r.Users) > 0)
		})
		if len(s.Readings) == 0 || n >= toJudge || len(scene.Tasks) == 0 && (n > 1 || !counts) {
			return k.Evidence(time.Now())
		}
		select {
		case <-ctx.Done():
			return k.Evidence(time.Now())
		case <-time.After(pause):
		}
	}
}

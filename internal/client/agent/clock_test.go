//go:build linux || windows

package agent

import (
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/client/api"
)

const month = 30 * 24 * time.Hour

// wrongClock returns the error of the agent's wall clock, to be set.
func (r *rig) wrongClock() *atomic.Int64 {
	wrong := new(atomic.Int64)
	r.Wall = func() time.Time { return time.Now().Add(time.Duration(wrong.Load())) }
	return wrong
}

func TestAClockThatIsWrongForAWhileCostsNoTask(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		by               time.Duration
		atStart, remains bool
	}{
		"ahead": {by: month}, "behind": {by: -month},
		"ahead at the start": {by: month, atStart: true}, "behind at the start": {by: -month, atStart: true},
		"ahead for good": {by: month, atStart: true, remains: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jobs(8, 0), scripted("copy"))
			wrong := r.wrongClock()
			r.queue(8)
			deadline := r.status().Tasks[0].Deadline
			r.must(api.Pause{Paused: true})
			if c.atStart {
				wrong.Store(int64(c.by))
			}
			stop := r.start()
			wrong.Store(int64(c.by))
			r.must(forceOrder)
			if !c.remains {
				wrong.Store(0)
			}
			if s := r.status(); math.Abs(s.Now-unixSeconds(r.Wall())) > 60 || math.Abs(s.Tasks[0].Deadline-deadline) > 1 {
				t.Errorf("status gives the time as %f, and the deadline %f as %f", s.Now, deadline, s.Tasks[0].Deadline)
			}
			r.must(api.Pause{})
			stop()
			r.runUntilIdle()
			r.expectValid(8)
		})
	}
}

func TestNoWaitOutlastsItsLengthWhenTheClockIsCorrected(t *testing.T) {
	t.Parallel()
	source := jobs(1, 0)
	source.Config.MinIntervalSeconds = 1
	r := newRig(t, source, scripted("copy"))
	wrong := r.wrongClock()
	wrong.Store(int64(12 * month))
	r.must(forceOrder)
	r.must(api.SetMode{Activity: api.Computing, Mode: api.Never, For: time.Second})
	wrong.Store(0)
	if s := r.status(); s.Projects[0].NextRequest > s.Now+5 {
		t.Errorf("the next request is %.0f s away", s.Projects[0].NextRequest-s.Now)
	}
	if r.runUntilIdle(); r.project.Count(selection.Valid) != 1 {
		t.Errorf("the project has %+v", r.project.Tasks())
	}
}

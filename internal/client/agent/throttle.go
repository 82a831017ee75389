package agent

import (
	"context"
	"math"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/engine"
)

// cycle returns how long tasks are kept still, and how long they then run.
//
// A suspended application looks up once a second, counted from when it stopped. So it is kept
// still for whole seconds, and told to go on just before the last is over, or it would sleep one more.
func cycle(duty float64) (still, run time.Duration) {
	const shortest, lead = 2, 200 * time.Millisecond
	whole := math.Ceil(shortest * max((1-duty)/duty, 1))
	return seconds(min(whole, 3600)) - lead, seconds(min(whole*duty/(1-duty), 3600)) + lead
}

// throttle has all tasks stand still and run by turns, for as long as a preference asks for that.
func (a *Agent) throttle(ctx context.Context) {
	var (
		holding     bool
		turn, since time.Time
		held        []*engine.Task
	)
	for {
		var due <-chan time.Time
		a.read(func(float64) {
			now, duty := time.Now(), a.engine.InForce().Duty.Value
			for _, t := range held {
				a.engine.Throttled(t, now.Sub(since).Seconds())
			}
			held, since = held[:0], now
			if duty >= 1 {
				holding = false
			} else {
				if still, run := cycle(duty); !now.Before(turn) && holding {
					holding, turn = false, now.Add(run)
				} else if !now.Before(turn) {
					holding, turn = true, now.Add(still)
				}
				due = time.After(min(turn.Sub(now), time.Second)) // a task may start meanwhile
			}
			for t, p := range a.processes {
				if p.Process != nil && p.Throttle(holding) {
					held = append(held, t)
				}
			}
		})
		select {
		case <-ctx.Done():
			return
		case <-due:
		case <-a.obeying.rethrottle:
			turn = time.Time{}
		}
	}
}

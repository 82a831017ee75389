package agent

import (
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/sys/power"
)

// steadyClock is the engine's clock: see [state.Clock]. It is safe for concurrent use.
type steadyClock struct {
	wall func() time.Time

	mu     sync.Mutex
	origin time.Time // by [power.Awake]
	base   float64   // our reading then, and all sleep since
	asleep time.Duration
	skew   float64
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// resume goes on from a stored reading. While nothing ran, only the wall clock can tell how much time passed.
func (c *steadyClock) resume(stored state.Clock) {
	wall := unixSeconds(c.wall())
	c.origin, c.base, c.asleep = power.Awake(), max(wall+stored.Skew, stored.At), power.Asleep()
	if c.skew = stored.Skew; c.base > wall+stored.Skew {
		c.skew = c.base - wall
	}
}

func (c *steadyClock) now() float64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.base + power.Awake().Sub(c.origin).Seconds()
}

// compare returns how long the machine has slept since it was last called, and how far we are ahead of the wall clock.
func (c *steadyClock) compare() (slept, skew float64) {
	const noise = 1 // seconds
	c.mu.Lock()
	defer c.mu.Unlock()
	if asleep := power.Asleep(); (asleep - c.asleep).Seconds() > noise {
		slept, c.asleep = (asleep - c.asleep).Seconds(), asleep
		c.base += slept
	}
	if skew := c.base + power.Awake().Sub(c.origin).Seconds() - unixSeconds(c.wall()); math.Abs(skew-c.skew) > noise {
		c.skew = skew
	}
	return slept, c.skew
}

// tellTime returns the time, once the engine knows of any sleep or jump. It is called under the lock.
func (a *Agent) tellTime() float64 {
	slept, skew := a.clock.compare()
	if slept > 0 {
		a.engine.Slept(slept)
	}
	// A virtual machine that was paused sees only a jump.
	if a.engine.SetSkew(skew) || slept > 0 {
		select {
		case a.woke <- struct{}{}:
		default:
		}
	}
	return a.clock.now()
}

// witness notes the time at which a server says that it last answered.
type witness struct {
	http.RoundTripper
	sentAt float64
}

func (w *witness) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.RoundTripper.RoundTrip(req)
	if w.sentAt = 0; err == nil {
		if at, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
			w.sentAt = unixSeconds(at)
		}
	}
	return resp, err
}

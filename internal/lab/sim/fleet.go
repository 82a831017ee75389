package sim

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Fleet is comparisons on several hosts.
type Fleet []*Comparison

// CompareFleet generates hosts and compares the policies on each, several at a
// time. It keeps no timelines: [Recipe.Host] and [Compare] give any host's again.
// done, unless nil, is called as each host ends, from any goroutine.
func CompareFleet(ctx context.Context, recipe Recipe, hosts int, done func()) (Fleet, error) {
	fleet := make(Fleet, hosts)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < hosts && ctx.Err() == nil; i++ {
		group.Go(func() error {
			s, err := recipe.Host(i + 1)
			if err == nil {
				fleet[i], err = Compare(ctx, s)
			}
			if err != nil {
				return err
			}
			for _, r := range fleet[i].Results {
				for d := range r.Devices {
					r.Devices[d].Timeline = nil
				}
			}
			if done != nil {
				done()
			}
			return nil
		})
	}
	// The loop can also end with no host under way to report the cause.
	stopped := context.Cause(ctx)
	return fleet, cmp.Or(group.Wait(), stopped)
}

// Totals is one policy's measures over some hosts. Times are device-seconds.
type Totals struct {
	Counts
	CPU, GPU  Spent
	MixedLost float64
	// ShareDistance is the mean over the hosts with several projects.
	ShareDistance float64
}

// Spent is the time of some devices. Idle and Lost overlap.
type Spent struct{ All, Idle, Lost float64 }

// Spent returns the time of one of the comparison's tracks.
func (c *Comparison) Spent(t *Track) Spent {
	return Spent{float64(t.Count) * c.Seconds, t.Starved + t.Idle, t.Lost()}
}

// Totals adds up one policy's results.
func (f Fleet) Totals(p Policy) Totals {
	t, sharing := Totals{}, 0.0
	for _, c := range f {
		r := &c.Results[p]
		t.add(r.Counts)
		for d := range r.Devices {
			spent, sum := c.Spent(&r.Devices[d]), &t.GPU
			if d == cpus {
				sum = &t.CPU
			}
			*sum = Spent{sum.All + spent.All, sum.Idle + spent.Idle, sum.Lost + spent.Lost}
		}
		if c.Mixed() {
			t.MixedLost += r.Lost()
		}
		if len(c.Projects) > 1 {
			t.ShareDistance, sharing = t.ShareDistance+r.ShareDistance, sharing+1
		}
	}
	t.ShareDistance /= max(sharing, 1)
	return t
}

// UsefulWork returns the device policy's, and that of the better stock setting on this host.
func (c *Comparison) UsefulWork() Pair {
	return Pair{c.Results[Device].UsefulFLOP, max(c.Results[Stock].UsefulFLOP, c.Results[StockAllGPUs].UsefulFLOP)}
}

// Gain returns by what fraction the device policy did more useful work. It is infinite if only stock did none.
func (c *Comparison) Gain() float64 {
	work := c.UsefulWork()
	if work.Device == work.Stock {
		return 0
	}
	return work.Device/work.Stock - 1
}

// Extremes returns the hosts on which the device policy gains most and least.
func (f Fleet) Extremes() Fleet {
	byGain := func(a, b *Comparison) int { return cmp.Compare(a.Gain(), b.Gain()) }
	return slices.Compact(Fleet{slices.MaxFunc(f, byGain), slices.MinFunc(f, byGain)})
}

// Tolerance is the fraction of stock's useful work by which a host may be behind and count as even.
const Tolerance = 0.02

// Pair is a figure of the device policy, and the same of whichever stock setting does better in it.
type Pair struct{ Device, Stock float64 }

// Summary holds the device policy against the stock one.
type Summary struct {
	MixedLost Pair
	// OtherFLOP and OtherLate are of the hosts that are not mixed.
	OtherFLOP, OtherLate Pair
	Requests             Pair
	// Behind holds the hosts on which useful work is more than [Tolerance] under stock's, the worst first.
	Behind Fleet
}

// Summary compares the policies over the whole fleet.
func (f Fleet) Summary() Summary {
	pair := func(hosts Fleet, better func(a, b float64) float64, figure func(Totals) float64) Pair {
		return Pair{figure(hosts.Totals(Device)), better(figure(hosts.Totals(Stock)), figure(hosts.Totals(StockAllGPUs)))}
	}
	others := slices.DeleteFunc(slices.Clone(f), (*Comparison).Mixed)
	s := Summary{
		MixedLost: pair(f, math.Min, func(t Totals) float64 { return t.MixedLost }),
		OtherFLOP: pair(others, math.Max, func(t Totals) float64 { return t.UsefulFLOP }),
		OtherLate: pair(others, math.Min, func(t Totals) float64 { return float64(t.Late) }),
		Requests:  pair(f, math.Min, func(t Totals) float64 { return float64(t.Requests) }),
		Behind:    slices.DeleteFunc(slices.Clone(f), func(c *Comparison) bool { return c.Gain() >= -Tolerance }),
	}
	slices.SortStableFunc(s.Behind, func(a, b *Comparison) int { return cmp.Compare(a.Gain(), b.Gain()) })
	return s
}

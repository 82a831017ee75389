package audit

import (
	"cmp"
	"math"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Measured returns the speed that a version has shown on this host, or 0.
func (c *Result) Measured(v wire.VersionID) float64 {
	if speed := c.History.Speeds[v]; speed > 0 || c.Project == nil {
		return speed
	}
	return c.Recorded(v)
}

// availability is the share of the time in which a resource computes, as the server bounds it.
func (c *Result) availability(r wire.Resource) float64 {
	stats := c.Request.TimeStats
	active := stats.ActiveFraction
	if r != wire.CPU {
		active = cmp.Or(stats.GPUActiveFraction, active)
	}
	return min(max(cmp.Or(stats.OnFraction, 1)*cmp.Or(active, 1), 0.1), 1)
}

// Duration is a task's wall time at a speed; 0 when the speed is not known.
func (c *Result) Duration(t *Task, flops float64) float64 {
	if flops <= 0 {
		return 0
	}
	return t.Workunit.FLOP / flops / c.availability(t.Resource())
}

// Instances counts the devices of a resource that the request offers.
func (c *Result) Instances(r wire.Resource) int {
	if block := c.Request.Coprocs.Of(r); block != nil {
		return max(block.Count, 1)
	}
	n := float64(c.Request.Host.CPUs)
	if p := c.Request.Preferences; p != nil && p.MaxCPUsPercent > 0 {
		n = math.Floor(n * min(p.MaxCPUsPercent, 100) / 100)
	}
	return max(int(n), 1)
}

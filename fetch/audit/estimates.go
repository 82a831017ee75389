package audit

import (
	"cmp"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// farFactor is how far flops may be from the measured rate. Estimates that are
// off by 2 are ordinary, and run times vary with the data.
const farFactor = 2.5

func (c *checker) checkEstimates() {
	for _, b := range c.batches {
		stated, measured := b.tasks[0].Usage().FLOPS, c.measured(b.version.VersionID)
		if stated > 0 && measured > 0 && max(stated/measured, measured/stated) >= farFactor {
			f := Finding{Code: FLOPSOff, Severity: finding.Warning, Expected: measured, Actual: stated}
			// Servers start low on purpose, and no task is at risk from that.
			if stated < measured {
				f.Severity = finding.Info
			}
			c.add(b.finding(f))
		}
	}
	if !c.Now.IsZero() {
		for _, r := range wire.Resources() {
			c.checkDeadlines(r)
		}
	}
}

// measured returns the speed that a version has shown on this host, or 0.
func (c *checker) measured(v wire.VersionID) float64 {
	if speed := c.History.Speeds[v]; speed > 0 || c.Project == nil {
		return speed
	}
	return c.recorded(v)
}

// availability is the share of the time in which a resource computes, as the server bounds it.
func (c *checker) availability(r wire.Resource) float64 {
	stats := c.Request.TimeStats
	active := stats.ActiveFraction
	if r != wire.CPU {
		active = cmp.Or(stats.GPUActiveFraction, active)
	}
	return min(max(cmp.Or(stats.OnFraction, 1)*cmp.Or(active, 1), 0.1), 1)
}

// duration is a task's wall time at a speed; 0 when the speed is not known.
func (c *checker) duration(t *Task, flops float64) float64 {
	if flops <= 0 {
		return 0
	}
	return t.Workunit.FLOP / flops / c.availability(t.Resource())
}

func (c *checker) instances(r wire.Resource) int {
	if block := c.Request.Coprocs.Of(r); block != nil {
		return max(block.Count, 1)
	}
	n := float64(c.Request.Host.CPUs)
	if p := c.Request.Preferences; p != nil && p.MaxCPUsPercent > 0 {
		n = math.Floor(n * min(p.MaxCPUsPercent, 100) / 100)
	}
	return max(int(n), 1)
}

// checkDeadlines runs a resource's new tasks in order of deadline, spread
// perfectly over its devices. What is late even then is certain to be.
func (c *checker) checkDeadlines(r wire.Resource) {
	var tasks []*Task
	for _, b := range c.batches {
		if b.resource == r {
			tasks = append(tasks, b.tasks...)
		}
	}
	slices.SortStableFunc(tasks, func(a, b *Task) int { return cmp.Compare(a.Result.Deadline, b.Result.Deadline) })
	late := Finding{Code: DeadlineUnreachable, Severity: finding.Warning, Resource: r}
	queued := 0.0
	for _, t := range tasks {
		u := t.Usage()
		duration := c.duration(t, cmp.Or(c.measured(t.Version.VersionID), u.FLOPS))
		queued += duration * u.Instances() / float64(c.instances(r))
		needs, has := c.Request.Demand(r).EstimatedDelay+max(duration, queued), t.Result.Deadline-float64(c.Now.Unix())
		if needs <= has {
			continue
		}
		late.Tasks = append(late.Tasks, t.Result.Name)
		if needs-has > late.Actual-late.Expected {
			late.Version, late.Actual, late.Expected = t.Version.VersionID, needs, has
		}
	}
	if late.Tasks != nil {
		c.add(late)
	}
}

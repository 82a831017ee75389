package fetch

import (
	"cmp"
	"math"
	"slices"
)

// gauge measures the idle time of one pool that one project could fill.
type gauge struct {
	// grain is the least that one of its tasks takes of the pool, or 0 if it may not use the pool.
	grain float64
	// low and high are the levels of the buffer that the project is to keep in the pool.
	low, high float64
	// memory and videoMemory are the least that those it holds for the pool need; sized is set if it holds any.
	memory      float64
	videoMemory int64
	sized       bool
	// portion is the most that one of those takes of a card whose sharing is measured, or 0.
	portion float64
	// apps marks those of its first 64 apps that may use the pool, if all of them have a limit.
	apps uint64
	// reserves is set unless the project has had nothing for the pool, which is then unlikely to use its part of a limit.
	reserves bool

	// The pool, which has so much free, now has room for so many new tasks, and each would take so much.
	tasks, each, free float64

	dry               float64 // when there is first room for a task
	shortfall         float64 // device-seconds, up to the top of the buffer
	idleNow, idleSoon float64 // devices
	idleLow           float64 // devices with less than the minimum queued
	capped            bool    // a concurrency limit hid some of the room
}

func (d *deviceRules) gaugesOf(project int) []gauge {
	pools := d.cpuPool + 1
	return d.gauges[project*pools:][:pools]
}

func (d *deviceRules) sizeGauges() {
	for _, l := range d.lines {
		for pool := range l.Cards.All {
			if g := &d.gaugesOf(int(l.project))[pool]; l.Share(pool).Tasks > 0 {
				g.portion = max(g.portion, d.host.Portion(&l.Lane, pool))
			}
		}
		for pool := range d.cpuPool + 1 {
			switch g := &d.gaugesOf(int(l.project))[pool]; {
			case !l.Cards.Has(pool) && (pool != d.cpuPool || l.GPUs > 0):
			case g.sized:
				g.memory, g.videoMemory = min(g.memory, l.leastMemory), min(g.videoMemory, l.VideoMemory)
			default:
				g.memory, g.videoMemory, g.sized = l.leastMemory, l.VideoMemory, true
			}
		}
	}
}

// findRoom brings the gauges of a pool up to date with the load.
func (d *deviceRules) findRoom(pool int) {
	for p := range d.projects {
		switch g := &d.gaugesOf(p)[pool]; {
		case g.grain == 0:
		case pool == d.cpuPool:
			if g.tasks = d.load.CPUsFor(g.grain); g.tasks > 0 {
				g.tasks, g.each, g.free = min(g.tasks, d.load.MemoryFor(g.memory)), g.grain, d.load.FreeCPUs()
			}
		default:
			// A task for a card gets the memory that a CPU task leaves.
			g.each, g.free = cmp.Or(g.portion, d.host.Cards[pool].Portion(g.grain)), d.load.FreePart(pool)
			g.tasks = min(d.load.CardFor(pool, g.each, g.videoMemory), d.gpuLoad.MemoryFor(g.memory))
			if seats := d.seats(p, pool); seats < g.tasks {
				g.tasks, g.capped = seats, g.capped || d.clock < g.high
			}
		}
	}
}

// measure adds the room that there is from now until end to a project's gauges.
func (d *deviceRules) measure(project int, end float64) {
	h, gauges := &d.projects[project], d.gaugesOf(project)
	taken := 0.0 // places under the project's limits that new tasks on faster pools would take
	for k, pool := range d.bySpeed {
		g := &gauges[pool]
		tasks := g.tasks
		if tasks <= 0 {
			continue
		}
		if h.limited {
			if places := d.places(project, k, taken); places < tasks {
				tasks, g.capped = places, g.capped || d.clock < g.high
			}
			if g.reserves {
				taken += tasks
			}
		}
		if tasks <= 0 {
			continue
		}
		room := min(g.free, tasks*g.each)
		if d.clock < g.dry {
			g.dry = d.clock
		}
		wanted := room
		if pool == d.cpuPool && !h.limited {
			wanted += d.overtaken(h)
		}
		g.shortfall += wanted * max(min(end, g.high)-d.clock, 0)
		if d.clock == 0 {
			g.idleNow = room
		}
		if d.clock <= g.low && room > g.idleLow {
			g.idleLow = room
		}
		if d.clock <= d.lastCall {
			g.idleSoon = max(g.idleSoon, room)
		}
	}
}

// overtaken returns the CPUs of the queues that a limit holds back and that a
// project's new tasks would go ahead of. Work for only the room beside such a
// queue would be spread over all the CPUs, and be gone at once.
func (d *deviceRules) overtaken(h *holding) (cpus float64) {
	for _, l := range d.lines {
		if l.Waiting && l.GPUs == 0 && !l.Urgent && l.Places() <= 0 && l.Project.Served > h.Served {
			cpus += float64(l.Running) * l.CPUs
		}
	}
	return cpus
}

// places returns how many more of a project's tasks its limits let run on the kth fastest pool.
func (d *deviceRules) places(project, k int, taken float64) float64 {
	h, gauges, pool := &d.projects[project], d.gaugesOf(project), d.bySpeed[k]
	places := math.Inf(1)
	if h.Most > 0 {
		places = float64(h.Left()) - taken
		if pool != d.cpuPool {
			places += float64(d.onCPU[project]) // a GPU task goes ahead of these
		}
	}
	if apps := gauges[pool].apps; apps != 0 {
		sum := 0.0
		for i := range CardSet(apps).All {
			sum += float64(d.apps[int(h.firstApp)+i].Left())
		}
		if slices.ContainsFunc(d.bySpeed[:k], func(faster int) bool { return gauges[faster].apps&apps != 0 }) {
			sum -= taken
		}
		places = min(places, sum)
	}
	return places
}

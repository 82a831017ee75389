// Package activity counts what devices and projects have done, and lays a
// device's past out on a timeline.
package activity

import (
	"maps"
	"time"
)

// CPU stands for all the processors together, where a card has its ID.
const CPU = "cpu"

// Totals count from the start of the process, and never fall.
type Totals struct {
	Devices  map[string]Time   // by ID
	Projects map[string]Counts // by URL
}

// Time is the seconds in which a device had a task, and had none.
type Time struct {
	Busy float64 `json:"busy_seconds"`
	Idle float64 `json:"idle_seconds"`
}

// Counts are a project's requests and tasks, by outcome.
type Counts struct {
	Served   int `json:"requests_served"` // tasks came
	Empty    int `json:"requests_empty"`  // work was asked for, and none came
	Reports  int `json:"requests_report"` // no work was asked for
	Lost     int `json:"requests_failed"` // no usable reply came
	Received int `json:"tasks_received"`
	Finished int `json:"tasks_finished"`
	Failed   int `json:"tasks_failed"`
}

// Loads holds, by ID, the CPUs in use and the tasks on each card. A device of
// which nothing is known is left out.
type Loads map[string]float64

// Meter keeps [Totals]. The zero value is ready; it is not safe for concurrent use.
type Meter struct {
	devices  map[string]Time
	projects map[string]Counts
	loads    Loads
	since    time.Time
}

// Occupy says what the devices do from now on. It goes by the monotonic clock,
// so that neither sleep nor a change of the date counts.
func (m *Meter) Occupy(now time.Time, loads Loads) {
	if m.devices == nil {
		m.devices = map[string]Time{}
	}
	seconds := max(now.Sub(m.since).Seconds(), 0)
	for id, load := range m.loads {
		t := m.devices[id]
		if load > 0 {
			t.Busy += seconds
		} else {
			t.Idle += seconds
		}
		m.devices[id] = t
	}
	m.loads, m.since = loads, now
}

func (m *Meter) count(url string, add func(*Counts)) {
	if m.projects == nil {
		m.projects = map[string]Counts{}
	}
	c := m.projects[url]
	add(&c)
	m.projects[url] = c
}

// Answered counts a request that got a reply.
func (m *Meter) Answered(url string, wantedWork bool, tasks int) {
	m.count(url, func(c *Counts) {
		switch c.Received += tasks; {
		case tasks > 0:
			c.Served++
		case wantedWork:
			c.Empty++
		default:
			c.Reports++
		}
	})
}

// Unanswered counts requests that got none.
func (m *Meter) Unanswered(url string, requests int) {
	m.count(url, func(c *Counts) { c.Lost += requests })
}

// Ended counts a task that has run to its end.
func (m *Meter) Ended(url string, failed bool) {
	m.count(url, func(c *Counts) {
		if failed {
			c.Failed++
		} else {
			c.Finished++
		}
	})
}

// Read returns a copy of the totals up to now.
func (m *Meter) Read(now time.Time) Totals {
	m.Occupy(now, m.loads)
	return Totals{maps.Clone(m.devices), maps.Clone(m.projects)}
}

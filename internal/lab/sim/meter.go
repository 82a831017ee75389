package sim

import (
	"math"

	"slices"

	"github.com/fetchagent/fetchagent/probe"
)

// Columns is the number of equal steps in which a timeline is kept.
const Columns = 336

// Use is device time by what became of it.
type Use struct {
	Busy    []float64 // by project
	Failing float64   // on tasks that could not run there
	// Slower is the part of Busy that a faster version of the same app, which the device could have had, would have saved.
	Slower float64
	// Starved is idle while some project had work that the device could run, and Idle is idle otherwise.
	Starved, Idle float64
}

// Lost returns the time that another policy might have used.
func (u *Use) Lost() float64 { return u.Failing + u.Starved + u.Slower }

func (u *Use) add(o *Use, times float64) {
	for i, busy := range o.Busy {
		u.Busy[i] += busy * times
	}
	u.Failing += o.Failing * times
	u.Slower += o.Slower * times
	u.Starved += o.Starved * times
	u.Idle += o.Idle * times
}

// Track is the record of one card, or of all the CPUs, in device-seconds.
type Track struct {
	Card  *probe.Device // nil for the CPUs
	Count int
	Use
	Timeline []Use
}

// load is what a device is doing now, in devices.
type load struct {
	Use
	memory int64 // that its tasks use
}

// meter adds up what the devices do.
type meter struct {
	loads   []load
	records []Track
	column  int
	// spare holds, by project and app, what one reading has not yet counted as work for some device.
	spare [][]spare
}

type spare struct{ places, unsent int }

func newMeter(t *truth) meter {
	newUse := func() Use { return Use{Busy: make([]float64, len(t.projects))} }
	var m meter
	for _, card := range t.devices {
		track := Track{Card: card, Count: 1, Use: newUse(), Timeline: make([]Use, Columns)}
		for i := range track.Timeline {
			track.Timeline[i] = newUse()
		}
		m.records, m.loads = append(m.records, track), append(m.loads, load{Use: newUse()})
	}
	m.records[cpus].Count = t.Host.System.CPUs
	for i := range t.projects {
		m.spare = append(m.spare, make([]spare, len(t.projects[i].model.Apps)))
	}
	return m
}

// occupy counts a task as running when n is 1, and takes it off with -1.
func (m *meter) occupy(j *job, n int) {
	s := j.site
	s.running += n
	s.apps[s.versions[j.version].app].running += n
	take := func(l *load, amount float64) {
		if j.unfit {
			l.Failing += float64(n) * amount
		} else {
			l.Busy[s.index] += float64(n) * amount
		}
	}
	take(&m.loads[cpus], j.usage.CPUs)
	for _, d := range j.on {
		take(&m.loads[d], j.portion())
		if !j.unfit {
			m.loads[d].Slower += float64(n) * j.portion() * s.versions[j.version].on[d].slack
			m.loads[d].memory += int64(n) * j.task.GPURAM
		}
	}
}

// rounding is the fraction of a device that sums such as three times 0.33 leave over.
const rounding = 0.011

// measure accounts for the time from now until the next event.
func (w *World) measure(until float64) {
	anyIdle := false
	for d := range w.loads {
		l := &w.loads[d]
		l.Starved, l.Idle = 0, float64(w.records[d].Count)-l.Failing
		for _, busy := range l.Busy {
			l.Idle -= busy
		}
		if l.Slower < rounding*rounding {
			l.Slower = 0
		}
		if l.Idle < rounding {
			l.Idle = 0
		}
		anyIdle = anyIdle || l.Idle > 0
	}
	if anyIdle {
		for _, s := range w.sites {
			w.findWork(s)
		}
	}
	for from := w.now; from < until; {
		to := until
		if end := w.Seconds * float64(w.column+1) / Columns; w.column < Columns-1 {
			to = min(to, end)
		}
		for d := range w.loads {
			w.records[d].Timeline[w.column].add(&w.loads[d].Use, to-from)
		}
		if from = to; from < until {
			w.column++
		}
	}
}

// findWork moves from idle to starved as much as a project has work for: tasks
// that wait on the host and, while it is up, unsent jobs. No more count than
// could run at once under app_config.xml and the project's total limit on tasks.
func (w *World) findWork(s *site) {
	places := min(room(s.AppConfig.ProjectMaxConcurrent, s.running), room(s.model.Config.Limits.Total.Tasks, s.running))
	spares := w.spare[s.index]
	for i, a := range s.apps {
		if spares[i] = (spare{places: room(a.limit, a.running)}); !s.down && !s.model.Stopped {
			spares[i].unsent = a.unsent
		}
	}
	for i := range s.versions {
		v, waiting := &s.versions[i], s.waiting[i]
		app := &spares[v.app]
		for d, a := range v.on {
			l := &w.loads[d]
			if l.Idle == 0 || !a.runs {
				continue
			}
			n := min(int(math.Ceil(l.Idle/a.takes-rounding)), places, app.places)
			held, fetched := min(n, waiting), 0
			if a.offered {
				fetched = min(n-held, app.unsent)
			}
			n = held + fetched
			waiting, app.unsent, app.places, places = waiting-held, app.unsent-fetched, app.places-n, places-n
			filled := min(float64(n)*a.takes, l.Idle)
			l.Starved, l.Idle = l.Starved+filled, l.Idle-filled
		}
	}
}

// room returns how many more tasks a limit allows; 0 is no limit.
func room(limit, running int) int {
	if limit <= 0 {
		return endless
	}
	return max(limit-running, 0)
}

func (m *meter) tracks() []Track {
	tracks := slices.Clone(m.records)
	for d := range tracks {
		track := &tracks[d]
		track.Busy = slices.Clone(track.Busy)
		for i := range track.Timeline {
			track.add(&track.Timeline[i], 1)
		}
	}
	return tracks
}

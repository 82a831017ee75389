package fetch

import (
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/internal/place"
)

// The part of a deadline that is planned for. The rest is for outages and for
// devices that other work takes and, until a task has been timed, for estimates
// that are out by a factor of two.
const timedPart, untimedPart = 0.5, 0.25

// firstSpan is the deadline that is assumed of a project that has never sent a task.
const firstSpan = 4 * day

// backlog is the work that a lane's devices already have, in device-seconds.
type backlog struct {
	devices     float64 // that the lane's tasks may run on
	span        float64 // the time that the project allows for a task; infinite if unknown
	part        float64 // of span, that is planned for
	ahead       float64 // all that is due before a new task would be
	own         float64 // the project's
	ownInBuffer float64 // the same, with no task counted past the top of the buffer
	everywhere  float64 // the running time of the project's tasks, on any resource
	apps        []appBacklog
}

func (b *backlog) inTime() float64 { return b.span * b.part }

type appBacklog struct {
	seconds    float64
	everywhere float64
	tasks      int
	stranded   int // tasks that exclusions leave no card for
}

func (d *devicePlanner) backlog(p *Project, l *lane) backlog {
	b := backlog{devices: l.devices, span: math.Inf(1), part: timedPart, apps: make([]appBacklog, len(p.Apps))}
	if slices.Contains(p.Untimed, l.Resource) || !p.hasVersions() {
		b.part = untimedPart
	}
	if l.past.span > 0 {
		b.span = l.past.span
	}
	r, firstApp := uint8(resourceIndex(l.Resource)), d.projects[l.Project].firstApp
	// A task that other cards may run as well weighs on this lane only in part.
	weight := func(j *job) float64 {
		if r == cpu {
			return j.cpus
		}
		parts := 0.0
		for i := range (j.cards & l.cards).All {
			parts += d.portion(j, i)
		}
		return parts * max(j.gpus, 1) / float64(max((j.cards&d.active).Len(), 1)) / d.s.Tasks[j.task].pace(j.cards&d.active)
	}
	for i := range d.jobs {
		j := &d.jobs[i]
		if int(j.project) != l.Project {
			continue
		}
		if b.everywhere += j.left; j.app != None {
			b.apps[j.app-firstApp].everywhere += j.left
		}
		if j.resource != r {
			continue
		}
		t, w := &d.s.Tasks[j.task], weight(j)
		b.own, b.ownInBuffer = b.own+w*j.left, b.ownInBuffer+w*min(j.left, max(l.high, d.high))
		if span := t.Deadline - t.Received; l.past.span == 0 && t.Received > 0 && span > 0 {
			b.span = min(b.span, span)
		}
		if j.app == None {
			continue
		}
		a := &b.apps[j.app-firstApp]
		a.seconds, a.tasks = a.seconds+j.instances()*j.left, a.tasks+1
		if r != cpu && j.cards == 0 && t.Cards&l.cards != 0 {
			a.stranded++
		}
	}
	due := d.s.Now + b.span
	if math.IsInf(b.span, 1) {
		// Counting the whole queue would make a project with short deadlines refuse for ever.
		due = d.s.Now + firstSpan
	}
	for i := range d.jobs {
		if j := &d.jobs[i]; j.resource == r && d.s.Tasks[j.task].Deadline <= due {
			b.ahead += weight(j) * j.left
		}
	}
	return b
}

// boundByApps allows for the server's choosing the app. One that a limit or an
// exclusion confines to few devices would pile up while the rest stay hungry.
func (d *devicePlanner) boundByApps(p *Project, l *lane, b *backlog) {
	for i, app := range candidates(p, l.Resource) {
		held := b.apps[i]
		if held.stranded > 0 {
			l.refuse(Reason{Code: Stranded, App: app.Name, Count: held.stranded})
			return
		}
		width, why := d.width(p, app, l)
		if width == 0 || width >= l.devices {
			continue
		}
		queued, inTime := held.seconds/width, b.inTime()
		spare := (min(inTime, 2*d.high) - queued) * width
		if queued > d.high {
			l.gluttedApps = append(l.gluttedApps, app.Name)
		}
		switch {
		case spare >= l.Seconds:
			continue
		case spare > d.high*width/4 || held.tasks == 0:
			l.Seconds = max(spare, 1)
			l.ask(why)
		case l.idleSoon > 0 && queued < min(inTime, 4*d.high+day):
			l.fillIdle()
		default:
			l.refuse(Reason{Code: Surplus, App: app.Name, Queued: queued, Bound: d.high})
			d.wake.after((l.dry-d.lastCall)*l.availability, min(d.high/4, hour))
			return
		}
		l.partial = true
		if held.tasks > 0 && !math.IsInf(inTime, 1) {
			// Each device asked for brings a whole task.
			each := held.seconds / float64(held.tasks)
			l.Instances = min(l.Instances, math.Ceil((inTime-queued)*width/each)*l.grain)
		}
	}
}

// width returns how many devices of a lane's resource one app can keep busy.
func (d *devicePlanner) width(p *Project, app *App, l *lane) (float64, Reason) {
	width, why := l.devices, Reason{Code: l.Reason.Code, Bound: l.Reason.Bound}
	if l.Class != None {
		width = float64((l.cards &^ app.Excluded &^ l.barred(app.Name)).Len())
	}
	each := l.grain
	if i := slices.IndexFunc(app.Versions, func(u Usage) bool { return u.Resource == l.Resource }); i >= 0 {
		each = app.Versions[i].instances()
	}
	if l.Class != None && app.PerCard != nil {
		if most := d.seatedWidth(app, l.cards&^app.Excluded&^l.barred(app.Name), each); most < width {
			width, why = most, Reason{Code: LimitBound, App: app.Name, Max: slices.Max(app.PerCard), PerCard: true}
		}
	}
	if most := float64(app.MaxConcurrent) * each; most > 0 && most < width {
		width, why = most, Reason{Code: LimitBound, App: app.Name, Max: app.MaxConcurrent}
	}
	if p.MaxConcurrent > 0 && app.MaxConcurrent >= p.MaxConcurrent || why.App != "" && soleApp(p, l.Resource) {
		return l.devices, why // the gauges have seen to the limit that binds
	}
	return width, why
}

// boundByDeadlines keeps the work that is due by a new task's deadline within
// what the devices can do by then.
func (d *devicePlanner) boundByDeadlines(p *Project, l *lane, b *backlog) {
	if math.IsInf(b.span, 1) && !p.hasVersions() {
		b.span = firstSpan
	}
	width := b.devices
	if l.Class == None {
		width = max(width-d.feedingCPUs(), 1)
	}
	inTime, queued := b.inTime(), b.ahead/width
	// A limit's places are shared by the tasks of all resources.
	under := func(limit int, seconds float64) {
		places := float64(limit)
		if limit > 0 && (inTime*places-seconds)*l.grain < (inTime-queued)*width {
			width, queued = places*l.grain, seconds/places
		}
	}
	under(p.MaxConcurrent, b.everywhere)
	for i, app := range candidates(p, l.Resource) {
		if held := b.apps[i]; held.everywhere*l.grain > held.seconds+epsilon || soleApp(p, l.Resource) {
			under(app.MaxConcurrent, held.everywhere)
		}
	}
	spare := (inTime - queued) * width
	switch {
	case spare >= l.Seconds:
		return
	case queued < 0.75*inTime:
		l.Seconds = max(spare, 1)
		l.ask(Reason{Code: DeadlineBound, Queued: queued, Bound: b.span})
	case l.idleSoon > 0 && b.ownInBuffer < width*inTime || l.idleSoon > 0 && d.projects[l.Project].tasks <= int(b.devices/l.grain):
		l.fillIdle()
	default:
		l.refuse(Reason{Code: Deadlines, Queued: queued, Bound: b.span})
		d.wake.after(min(queued-0.75*inTime, max(l.dry-d.lastCall, inTime/8))*l.availability, forecastFloor)
	}
	l.partial = true
}

// feedingCPUs returns the whole CPUs that running GPU tasks take. The tasks
// that follow them will take as many, however short the GPUs' queues are now.
func (d *devicePlanner) feedingCPUs() (cpus float64) {
	for i := range d.jobs {
		if j, t := &d.jobs[i], d.task(int32(i)); j.resource != cpu && t.Running {
			cpus += (&place.Lane{CPUs: j.cpus, Shares: t.Shares}).CPUsOn(t.On)
		}
	}
	return math.Floor(cpus + epsilon)
}

package fetch

import (
	"math"
	"slices"
)

// deadlineMargin is the part of a deadline that is planned for. Estimates are
// often out by a factor of two.
const deadlineMargin = 0.5

// read adds up the gauges of a lane.
func (d *devicePlanner) read(l *lane) {
	l.room, l.devices = room{dry: d.horizon}, float64(l.cards.Len())
	if l.Class == None {
		l.devices = float64(d.s.CPUs)
	}
	if !l.open {
		return
	}
	for pool := range d.pools(l) {
		g, c := &d.gaugesOf(l.Project)[pool], &d.claims[pool]
		l.dry, l.capped = min(l.dry, g.dry), l.capped || g.capped
		if c.whole {
			continue
		}
		// A project under a limit of its own sees only a part of the room, and
		// what others claim comes out of the rest first.
		seconds, instances := c.seconds, c.instances
		if g.capped {
			seconds, instances = 0, 0
		}
		l.shortfall += max(g.shortfall-seconds, 0)
		l.idleNow += max(g.idleNow-instances, 0)
		l.idleSoon += max(g.idleSoon-instances, 0)
	}
	l.Reason.Busy, l.Reason.Beyond = l.dry, l.dry >= d.horizon
}

// backoffEnd returns when a lane may next cause a request.
func (d *devicePlanner) backoffEnd(l *lane) float64 {
	b := l.history.Backoff
	if d.why == Forced || b.Until <= d.s.Now {
		return 0
	}
	// By then the level is, at the earliest:
	reaches := func(level float64) float64 {
		if l.dry <= level {
			return 0
		}
		return d.s.Now + max((l.dry-level)*l.availability, forecastFloor)
	}
	end := b.Until
	if !b.Futile {
		end = min(end, max(b.Since+idleBackoff, reaches(fetchTime)))
	}
	if d.projects[l.Project].tasks+d.s.Projects[l.Project].Uploading < b.Held {
		// There is room under the limit. Waiting for half the queue to go saves a request for each task.
		end = min(end, reaches(max(b.Busy/2, fetchTime)))
	}
	return end
}

func (l *lane) backoffReason(until float64) Reason {
	if held := l.history.Backoff.Held; held > 0 {
		return Reason{Code: ServerLimit, Until: until, Count: held}
	}
	return Reason{Code: BackedOff, Until: until}
}

// size works out what each open lane would ask for.
func (d *devicePlanner) size(p *Project, lanes []lane) {
	for i := range lanes {
		l := &lanes[i]
		l.backedOff = l.open && d.backoffEnd(l) > d.s.Now
	}
	for i := range lanes {
		if l := &lanes[i]; l.open && l.Class != None && !l.backedOff {
			d.cover(l, lanes)
		}
	}
	for i := range lanes {
		if l := &lanes[i]; l.open {
			d.sizeLane(p, l)
		}
	}
}

// cover has a class ask for the better cards that it counts while their own
// class is backed off. A limit per GPU grows with the count, so it may be served when they are not.
func (d *devicePlanner) cover(l *lane, lanes []lane) {
	for i := range lanes {
		other := &lanes[i]
		if other.open && other.backedOff && other.Class != None && other.cards&^d.s.Classes[l.Class].Counted == 0 {
			until := d.backoffEnd(other)
			d.wake.at(until)
			other.refuse(other.backoffReason(until))
			l.cards, other.open = l.cards|other.cards, false
			d.read(l)
		}
	}
}

func (d *devicePlanner) sizeLane(p *Project, l *lane) {
	low, held := d.s.Buffer.Low(), d.projects[l.Project].tasks
	// Some projects are asked only at the last moment, for a task a device.
	var sparing Reason
	switch {
	case p.Share <= 0:
		sparing = Reason{Code: Backup, Bound: d.lastCall}
	case d.s.Buffer.Minimal:
		sparing = Reason{Code: BufferFull, Bound: d.lastCall}
	case held > maxRunnable:
		sparing = Reason{Code: TooManyTasks, Count: held, Max: maxRunnable}
	}
	if sparing.Code != "" {
		low = d.lastCall
	}
	l.due = l.dry <= low
	if !l.due {
		d.wake.after((l.dry-low)*l.availability, forecastFloor)
	}
	rival, preferred := d.rival(l)
	switch {
	case l.dry >= d.high && !l.due && l.capped:
		l.refuse(d.limitReason(ConcurrencyLimit, p, l))
	case l.dry >= d.high && !l.due:
		l.refuse(Reason{Code: BufferFull, Bound: d.s.Buffer.Low()})
	case sparing.Code != "" && !l.due:
		l.refuse(sparing)
	case l.shortfall == 0 && l.idleSoon == 0 && rival == None:
		l.refuse(Reason{Code: BufferFull, Bound: low})
		d.wake.after(0, forecastFloor)
	case l.shortfall == 0 && l.idleSoon == 0, preferred && !l.due, sparing.Code != "" && l.idleSoon == 0:
		l.refuse(Reason{Code: Outranked, Rival: rival})
	default:
		d.demand(p, l, sparing.Code != "")
	}
	if l.backedOff && l.Seconds > 0 {
		until := d.backoffEnd(l)
		d.wake.at(until)
		// It may ride along on another's request, unless that could only do harm.
		if l.due = false; len(l.gluttedApps) > 0 {
			l.refuse(l.backoffReason(until))
		}
	}
}

// rival returns a project with a claim on the lane, and whether all its pools have one.
func (d *devicePlanner) rival(l *lane) (project int, all bool) {
	project, all = None, true
	for pool := range d.pools(l) {
		if c := d.claims[pool]; c.preferred {
			project = c.by
		} else {
			all = false
		}
	}
	return project, all
}

func (d *devicePlanner) limitReason(code Code, p *Project, l *lane) Reason {
	r := Reason{Code: code, Max: p.MaxConcurrent}
	for _, a := range candidates(p, l.Resource) {
		if a.MaxConcurrent > 0 && (r.Max == 0 || a.MaxConcurrent < r.Max) {
			r.Max, r.App = a.MaxConcurrent, a.Name
		}
	}
	return r
}

// ask sets a lane's reason for asking.
func (l *lane) ask(r Reason) {
	r.Busy, r.Beyond = l.Reason.Busy, l.Reason.Beyond
	l.Reason = r
}

// demand asks for the lane's room, less what could not be done in time.
func (d *devicePlanner) demand(p *Project, l *lane, sparing bool) {
	l.Seconds, l.Instances, l.partial = max(l.shortfall, 1), l.idleNow, l.capped
	switch {
	case sparing:
		l.fillIdle()
	case l.capped:
		l.ask(d.limitReason(LimitBound, p, l))
	case l.due:
		l.ask(Reason{Code: BufferLow, Bound: d.s.Buffer.Low()})
	default:
		l.ask(Reason{Code: TopUp, Bound: d.high})
	}
	b := d.backlog(p, l)
	l.EstimatedDelay = b.ahead / b.devices
	if l.idleSoon > 0 {
		l.EstimatedDelay = min(l.EstimatedDelay, l.dry)
	}
	d.boundByApps(p, l, &b)
	// Room that the project's own tasks leave, being too wide for it, is never filled.
	if spare := b.devices*d.high - b.ownInBuffer; l.Seconds > 0 && spare < 1 {
		l.refuse(Reason{Code: Surplus, Queued: b.own / b.devices, Bound: d.high})
		d.wake.after(-spare/b.devices, d.high/10)
	} else if l.Seconds > 0 {
		l.Seconds = min(l.Seconds, spare)
		d.boundByDeadlines(p, l, &b)
	}
}

func (l *lane) fillIdle() {
	l.Seconds, l.Instances = 1, l.idleSoon
	l.ask(Reason{Code: FillIdle})
}

// backlog is the work that a lane's devices already have, in device-seconds.
type backlog struct {
	devices     float64 // that the lane's tasks may run on
	span        float64 // the time that the project allows for a task; infinite if unknown
	ahead       float64 // all that is due before a new task would be
	own         float64 // the project's
	ownInBuffer float64 // the same, with no task counted past the top of the buffer
	apps        []appBacklog
}

type appBacklog struct {
	seconds  float64
	tasks    int
	stranded int // tasks that exclusions leave no card for
}

func (d *devicePlanner) backlog(p *Project, l *lane) backlog {
	b := backlog{devices: l.devices, span: math.Inf(1), apps: make([]appBacklog, len(p.Apps))}
	if l.history.DeadlineSpan > 0 {
		b.span = l.history.DeadlineSpan
	}
	r, firstApp := uint8(resourceIndex(l.Resource)), d.projects[l.Project].firstApp
	// A task that other cards may run as well weighs on this lane only in part.
	weight := func(j *job) float64 {
		if r == cpu {
			return j.cpus
		}
		return j.gpus * float64((j.cards & l.cards).Len()) / float64(max((j.cards&d.active).Len(), 1))
	}
	for i := range d.jobs {
		j := &d.jobs[i]
		if j.resource != r || int(j.project) != l.Project {
			continue
		}
		t, w := &d.s.Tasks[j.task], weight(j)
		b.own, b.ownInBuffer = b.own+w*j.left, b.ownInBuffer+w*min(j.left, d.high)
		if span := t.Deadline - t.Received; l.history.DeadlineSpan == 0 && t.Received > 0 && span > 0 {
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
	for i := range d.jobs {
		if j := &d.jobs[i]; j.resource == r && d.s.Tasks[j.task].Deadline <= d.s.Now+b.span {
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
		queued, inTime := held.seconds/width, b.span*deadlineMargin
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
	if l.Class != None && app.Excluded&l.cards != 0 {
		width = float64((l.cards &^ app.Excluded).Len())
	}
	each := l.grain
	if i := slices.IndexFunc(app.Versions, func(u Usage) bool { return u.Resource == l.Resource }); i >= 0 {
		each = app.Versions[i].instances()
	}
	if most := float64(app.MaxConcurrent) * each; most > 0 && most < width {
		width, why = most, Reason{Code: LimitBound, App: app.Name, Max: app.MaxConcurrent}
	}
	if p.MaxConcurrent > 0 && app.MaxConcurrent >= p.MaxConcurrent {
		return l.devices, why // the project's limit binds first, and the gauges have seen to that
	}
	return width, why
}

// boundByDeadlines keeps the work that is due by a new task's deadline within
// what the devices can do by then.
func (d *devicePlanner) boundByDeadlines(p *Project, l *lane, b *backlog) {
	inTime, width, queued := b.span*deadlineMargin, b.devices, b.ahead/b.devices
	if most := float64(p.MaxConcurrent) * l.grain; most > 0 && most < width && (inTime*most-b.own) < (inTime-queued)*width {
		width, queued = most, b.own/most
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

package engine

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/place"
	"github.com/fetchagent/fetchagent/internal/tune"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// tunePeriod is how soon the tuner acts on what progress has shown.
const tunePeriod = 20

// retune chooses a number of tasks for each version on each tuned card.
func (e *Engine) retune(now float64) {
	if e.tuned == 0 {
		return
	}
	for _, p := range e.projects {
		for i := range p.Versions {
			for card := range e.tuned.All {
				e.choose(p, &p.Versions[i], card, now)
			}
		}
		e.assess(p)
	}
}

func (e *Engine) choose(p *Project, v *state.Version, card int, now float64) {
	c, lanes := &e.cards[card], e.lanesOn(p, v.ID, card)
	if len(lanes) == 0 {
		return
	}
	rec, driver := v.Tuning[c.ID], c.DriverVersion.Value
	// A driver that did not tell its version is not a new one.
	if rec == nil || driver != "" && rec.Driver != "" && driver != rec.Driver {
		if rec = new(tune.Record); v.Tuning == nil {
			v.Tuning = map[string]*tune.Record{}
		}
		v.Tuning[c.ID] = rec
	}
	rec.Driver = cmp.Or(driver, rec.Driver)
	most, _ := e.mostTasks(lanes, rec, card)
	if before := rec.Tasks; rec.Choose(most) != before {
		e.saveProject(p)
		e.planAt = min(e.planAt, now)
	}
	running := slices.DeleteFunc(e.runningOn(card), func(t *Task) bool { return t.run.stopping || !slices.Contains(lanes, t.lane) })
	if len(running) > 0 {
		e.tenancy(card).cpus = float64(rec.Tasks) * max(lanes[0].CPUs, rec.CPUs(rec.Tasks))
	}
	if len(running) > rec.Tasks {
		e.thin(running, rec, most, now)
	}
}

// lanesOn returns the lanes of a version that may share a card.
func (e *Engine) lanesOn(p *Project, v wire.VersionID, card int) []*lane {
	return slices.DeleteFunc(slices.Clone(e.lanes), func(l *lane) bool {
		return l.project != p || l.version != v || l.alone || l.Width() != 1 || !l.Cards.Has(card)
	})
}

func (e *Engine) runningOn(card int) []*Task {
	return slices.DeleteFunc(slices.Clone(e.running), func(t *Task) bool { return !t.run.on.Has(card) })
}

// thin stops the task with least to lose, if that costs less than running too many until one ends.
func (e *Engine) thin(running []*Task, rec *tune.Record, most int, now float64) {
	lost := func(t *Task) float64 { return t.ElapsedAt(now) - t.Elapsed }
	victim, soonest := running[0], never
	for _, t := range running {
		if soonest = min(soonest, t.Remaining(now)); lost(t) <= lost(victim) {
			victim = t
		}
	}
	if len(running) > most && victim.run.checkpointed || rec.WorthStopping(len(running), lost(victim), soonest) {
		e.quit(victim)
	}
}

// Bound is what keeps more tasks from being tried on a card.
type Bound string

// The bounds; "" is none.
const (
	ByVideoMemory Bound = "video-memory"
	ByAppLimit    Bound = "app-limit"
	ByConcurrency Bound = "max-concurrent"
	ByCPUs        Bound = "cpus"
	ByDeadlines   Bound = "deadlines"
	ByFailure     Bound = "failure"
)

// mostTasks returns how many tasks of some lanes may share a card, and why no more.
func (e *Engine) mostTasks(lanes []*lane, rec *tune.Record, card int) (int, Bound) {
	for n := 2; n <= tune.MostTasks; n++ {
		for _, l := range lanes {
			if why := e.forbids(l, rec, card, n); why != "" {
				return n - 1, why
			}
		}
	}
	return tune.MostTasks, ""
}

func (e *Engine) forbids(l *lane, rec *tune.Record, card, tasks int) Bound {
	cpus := float64(tasks) * max(l.CPUs, rec.CPUs(tasks))
	for other := range e.cards {
		if other != card {
			cpus += e.tenancy(other).cpus
		}
	}
	solo := e.soloFLOPS(l.project.version(l.version), card)
	late := func(t *Task) bool {
		allowed := t.Deadline - t.ReceivedAt
		return t.lane == l && place.Doubt*t.FLOP/solo/rec.Pace(tasks) > (allowed-place.Margin(allowed))*e.gpuAvailability()
	}
	switch memory := e.room.Cards[card].Memory; {
	case memory > 0 && int64(tasks)*l.VideoMemory > memory:
		return ByVideoMemory
	case tasks > l.App.MostOn(card):
		return ByAppLimit
	case tasks > min(setOr(l.App.Most, tasks), setOr(l.Project.Most, tasks)):
		return ByConcurrency
	case cpus > float64(e.room.CPUs)+place.Tolerance:
		return ByCPUs
	case slices.ContainsFunc(e.running, late) || len(l.ready) > 0 && late(l.ready[0]):
		return ByDeadlines
	case tasks == rec.FailsAt():
		return ByFailure
	}
	return ""
}

// soloFLOPS returns the speed of a task that has a card to itself: as measured, or else by the server's estimate.
func (e *Engine) soloFLOPS(v *state.Version, card int) float64 {
	return cmp.Or(e.cardFLOPS(v, &e.cards[card]), v.FLOPS)
}

// sharing returns how a version shares each tuned card, and what it gains. Both are nil without any.
func (e *Engine) sharing(v *state.Version) (shares []place.Share, gains []float64) {
	if e.tuned == 0 {
		return nil, nil
	}
	shares, gains = make([]place.Share, len(e.cards)), make([]float64, len(e.cards))
	for i := range e.tuned.All {
		rec := cmp.Or(v.Tuning[e.cards[i].ID], new(tune.Record))
		tasks := max(rec.Tasks, 1)
		shares[i], gains[i] = place.Share{Tasks: tasks, CPUs: min(rec.CPUs(tasks), float64(e.room.CPUs))}, float64(tasks)*rec.Pace(tasks)
	}
	return shares, gains
}

// share gives a lane its number of tasks on each tuned card, and the speeds that follow.
func (e *Engine) share(l *lane, verdict *fetch.Version) {
	l.Shares = nil
	switch v := l.project.version(l.version); {
	case l.Width() != 1:
	case l.alone:
		l.Shares = slices.Repeat([]place.Share{{Tasks: 1}}, len(e.cards))
	case l.Cards&e.tuned != 0 && v != nil:
		l.Shares, l.speeds, l.measuredFLOPS = verdict.Shares, make([]float64, len(e.cards)), 0
		for i := range l.Cards.All {
			if l.speeds[i] = e.soloFLOPS(v, i); e.tuned.Has(i) {
				l.speeds[i] *= verdict.Gains[i] / float64(l.Shares[i].Tasks)
			}
			l.measuredFLOPS = min(cmp.Or(l.measuredFLOPS, never), l.speeds[i])
		}
	}
}

// noteCompany tells the tuner what runs together on its cards from now on, and returns when it is next due.
func (e *Engine) noteCompany(now float64) (wake float64) {
	if wake = never; e.tuned == 0 {
		return wake
	}
	for card := range e.cards {
		tasks, held := e.runningOn(card), e.tenancy(card)
		held.cpus = 0
		for _, t := range tasks {
			held.cpus += t.lane.CPUsOn(t.run.on) / float64(t.run.on.Len())
		}
		if !e.tuned.Has(card) {
			continue
		}
		company, alike := make([]*tune.Run, len(tasks)), true
		for i, t := range tasks {
			if t.run.followed == nil {
				t.run.followed = tune.NewRun(t.FLOP, t.ElapsedAt(now), t.Fraction)
			}
			if t.lane.Share(card).Tasks > 0 && t.lane.speeds != nil {
				t.run.measuredFLOPS = t.lane.speeds[card]
			}
			company[i], alike = t.run.followed, alike && t.project == tasks[0].project && t.Version == tasks[0].Version
		}
		for _, t := range tasks {
			t.run.followed.Among(company, alike, t.ElapsedAt(now))
			wake = now + tunePeriod
		}
	}
	return wake
}

// recordOf returns where a task's run is to be noted, or nil if its card is not tuned.
func (e *Engine) recordOf(t *Task, r *run) *tune.Record {
	if r == nil || r.followed == nil || r.on.Len() != 1 || r.on&e.tuned == 0 {
		return nil
	}
	if v := t.project.version(t.Version); v != nil {
		return v.Tuning[e.cards[bits.TrailingZeros64(uint64(r.on))].ID]
	}
	return nil
}

// Followed reports whether the tuner watches the task's run.
func (t *Task) Followed() bool { return t.run != nil && t.run.followed != nil }

// UsedCPU notes the CPU time that the processes of such a run have had so far.
func (e *Engine) UsedCPU(t *Task, seconds, now float64) {
	if rec := e.recordOf(t, t.run); rec != nil {
		rec.UsedCPU(t.run.followed, t.ElapsedAt(now), seconds)
	}
}

// aloneSeconds notes a task's success, and returns the time that it would have taken with its card to itself.
func (e *Engine) aloneSeconds(t *Task, r *run) float64 {
	if rec := e.recordOf(t, r); rec != nil {
		return rec.Finished(r.followed, t.Elapsed, t.CPUSeconds)
	}
	return t.Elapsed
}

// stepBack reports whether the tuner is to blame for a run that went wrong. If so, fewer run from
// now on, and the task is to run alone. Should that go wrong too, the fault was its own.
func (e *Engine) stepBack(t *Task, r *run) bool {
	rec := e.recordOf(t, r)
	if c := t.Crowded; c != nil {
		if v := t.project.version(t.Version); v != nil && v.Tuning[c.Card] != nil {
			v.Tuning[c.Card].Acquit(c.Tasks)
		}
		c.Tasks, rec = 0, nil
	} else if rec != nil && r.followed.Crowd() > 1 {
		t.Crowded = &state.Crowding{Card: r.cards[0].ID, Tasks: r.followed.Crowd()}
		rec.Failed(t.Crowded.Tasks)
	} else {
		return false
	}
	e.saveTask(t)
	e.saveProject(t.project)
	return rec != nil
}

// forgetTuning is for a card that is no longer tuned, so that a new start is possible.
func (e *Engine) forgetTuning(card string) {
	for _, p := range e.projects {
		for _, v := range p.Versions {
			if v.Tuning[card] != nil {
				delete(v.Tuning, card)
				e.saveProject(p)
			}
		}
	}
}

// Tuning is where the search stands for one version on one card.
type Tuning struct {
	Project *Project
	Version wire.VersionID
	Record  *tune.Record // to read only
	// Most is how many may be tried, and Bound why no more.
	Most  int
	Bound Bound
}

// Tunings returns those of a card.
func (e *Engine) Tunings(id string) (all []Tuning) {
	for card := range (e.cardWithID(id) & e.tuned).All {
		for _, p := range e.projects {
			for _, v := range p.Versions {
				if rec := v.Tuning[id]; rec != nil {
					most, bound := e.mostTasks(e.lanesOn(p, v.ID, card), rec, card)
					all = append(all, Tuning{p, v.ID, rec, most, bound})
				}
			}
		}
	}
	return all
}

package engine

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/boinc"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// maxStrikes failures in a row bar a version from a card. One or two may be bad jobs.
const maxStrikes = 3

// impose starts a ban, which lasts twice as long as the one before.
func impose(b *state.Ban, first, now float64) {
	if b.Until <= now {
		b.Until = now + math.Ldexp(first, min(b.Times, 12))
		b.Times++
	}
}

func (e *Engine) checkStall(t *Task, now float64) {
	// The server's estimate still counts, since a few short tasks can make the measured one too hopeful.
	elapsed, estimate := t.ElapsedAt(now), max(t.estimate(), t.FLOP/t.FLOPS)
	still := elapsed - t.run.progressAt
	switch {
	case t.Usage.GPUs == 0 || !e.cfg.rules().Stalled(elapsed, estimate, still) || t.Crowded != nil && t.run.stopping:
	case e.stepBack(t, t.run):
		e.quit(t)
	default:
		e.abort(t, wire.ComputeError, boinc.ExitTimeLimit, fmt.Sprintf(
			"it ran for %.0f s against an estimate of %.0f s, and made no progress in the last %.0f s", elapsed, estimate, still), now)
	}
}

// succeeded learns a version's speed, and forgets its failures on the same devices.
func (e *Engine) succeeded(t *Task, cards []*probe.Device, seconds float64) {
	p := t.project
	p.Troubles = slices.DeleteFunc(p.Troubles, func(tr state.Trouble) bool {
		return tr.Version == t.Version && slices.Contains(deviceIDs(t, cards), tr.Card)
	})
	p.Closures = slices.DeleteFunc(p.Closures, func(c state.Closure) bool {
		return (c.Version == t.Version || c.Version == wire.VersionID{}) && c.Class == t.Class && c.Ban.Until <= t.ReceivedAt
	})
	e.learnSpeed(t, cards, seconds)
	e.assess(p)
	e.saveProject(p)
}

// deviceIDs returns the cards that a task ran on, or "" for the CPU.
func deviceIDs(t *Task, cards []*probe.Device) []string {
	if t.Usage.GPUs == 0 {
		return []string{""}
	}
	ids := make([]string, len(cards))
	for i, c := range cards {
		ids[i] = c.ID
	}
	return ids
}

// failed counts a failure against the version on the devices that it ran on.
func (e *Engine) failed(t *Task, cards []*probe.Device, stalled bool, now float64) {
	p, strikes := t.project, e.cfg.rules().Strikes(stalled)
	// A card that has gone, or whose memory another program has, says nothing of the version.
	if strikes == 0 || e.cardSet(cards).Len() < len(cards) || e.crowdedOut(t, e.cardSet(cards)) {
		return
	}
	e.saveProject(p)
	defer e.assess(p)
	last := cmp.Or(t.End.Message, fmt.Sprintf("exit status %d", t.End.ExitStatus))
	for _, id := range deviceIDs(t, cards) {
		tr := p.trouble(t.Version, id)
		tr.Class, tr.Last = t.Class, last
		switch tr.Strikes += strikes; {
		case tr.Strikes < maxStrikes:
		case id == "":
			e.closeWay(t, fmt.Sprintf("%d tasks in a row failed, the last as %s", tr.Strikes, last), hour, now)
		default:
			// Tasks wait for one more try before they are given back.
			again := tr.Strikes-strikes >= maxStrikes && tr.Ban.Until == 0
			impose(&tr.Ban, day, now)
			if e.arrange(now); again {
				e.giveBackBarred(t, now)
			}
		}
	}
}

// lacksMemory reports whether a bar may be for a version that came only because the
// project was told the memory on the board. A reply hides the minimum that was tested.
// But OpenCL classes never see that figure, and a version that has worked on the card, or uses little of it, has room.
func (e *Engine) lacksMemory(p *Project, tr *state.Trouble) bool {
	v, cards := p.version(tr.Version), e.cardWithID(tr.Card)
	if tr.Ban.Until == 0 || v == nil || cards == 0 || v.CardFLOPS[tr.Card] > 0 || strings.Contains(v.ID.PlanClass, "opencl") {
		return false
	}
	card := e.Devices(cards)[0]
	usable := card.UsableMemory.Value
	return usable > 0 && usable < card.Memory().Value && (v.GPURAM == 0 || v.GPURAM > usable/2)
}

// failsBelowDescription reports whether a task has failed on a card that it had only borrowed, and has one of its own to go to.
func (e *Engine) failsBelowDescription(t *Task, cards []*probe.Device) bool {
	l := t.lane
	return e.cardSet(cards)&^l.fit != 0 && (l.Cards&l.fit).Len() >= l.Width()
}

// runAgain starts a task afresh, in the lane that is now its own.
func (e *Engine) runAgain(t *Task, now float64) {
	e.emit(Release, t)
	t.Started, t.Elapsed, t.Fraction = false, 0, 0
	t.lane = e.laneFor(t)
	e.saveTask(t)
	e.enqueue(t, now)
}

func (p *Project) trouble(v wire.VersionID, card string) *state.Trouble {
	i := slices.IndexFunc(p.Troubles, func(tr state.Trouble) bool { return tr.Version == v && tr.Card == card })
	if i < 0 {
		i, p.Troubles = len(p.Troubles), append(p.Troubles, state.Trouble{Version: v, Card: card})
	}
	return &p.Troubles[i]
}

// barred returns the cards that a version is kept off.
func (e *Engine) barred(p *Project, v wire.VersionID) (set fetch.CardSet) {
	for _, tr := range p.Troubles {
		if tr.Version == v && tr.Ban.Until > 0 {
			set |= e.cardWithID(tr.Card)
		}
	}
	return set
}

func (e *Engine) cardWithID(id string) fetch.CardSet {
	if i := slices.IndexFunc(e.cards, func(c card) bool { return c.ID == id }); i >= 0 {
		return 1 << i
	}
	return 0
}

// classCards returns the cards of a class's kind or, if it is what several have in common, all of them.
func (e *Engine) classCards(class string) fetch.CardSet {
	if i := slices.IndexFunc(e.snapshot.Classes, func(c fetch.Class) bool { return c.ID == class }); i >= 0 {
		return cmp.Or(e.snapshot.Classes[i].Own, e.snapshot.Classes[i].Counted)
	}
	return 0
}

const whyBarred = "the version keeps failing on the cards that could run it"

// stuck reports whether bars leave a lane no card.
func (e *Engine) stuck(l *lane) bool {
	return l.Cards.Len() < l.Width() && l.fit&e.barred(l.project, l.version) != 0
}

// giveBackBarred returns the tasks of a failed one's version that have no card left.
func (e *Engine) giveBackBarred(failed *Task, now float64) {
	for _, t := range e.tasks {
		if t.lane != nil && t.run == nil && t.project == failed.project && t.Version == failed.Version && e.stuck(t.lane) {
			e.abort(t, wire.Aborted, boinc.ExitCannotStart, whyBarred, now)
		}
	}
}

// retest lifts, ahead of time, the oldest bars that keep a lane from running. One more failure renews a bar.
func (e *Engine) retest(l *lane) {
	p := l.project
	for e.stuck(l) {
		var oldest *state.Ban
		for i := range p.Troubles {
			tr := &p.Troubles[i]
			if tr.Version == l.version && tr.Ban.Until > 0 && e.cardWithID(tr.Card)&l.fit != 0 && (oldest == nil || tr.Ban.Until < oldest.Until) {
				oldest = &tr.Ban
			}
		}
		*oldest = state.Ban{Times: oldest.Times - 1}
		e.assess(p)
		e.saveProject(p)
	}
}

// retestStuck ends the wait of barred tasks that have had half their time, or that hold places under their project's limit.
func (e *Engine) retestStuck(now float64) {
	for _, l := range e.lanes {
		if len(l.ready) == 0 || !e.stuck(l) {
			continue
		}
		t, past := l.ready[0], l.project.History.Exchanges
		if now > (t.ReceivedAt+t.Deadline)/2 || len(past) > 0 && past[len(past)-1].Limit {
			e.retest(l)
		}
	}
}

// liftBars ends the bars that have run out, and reports whether there were any.
// The strikes stay, so that one more failure renews a bar.
func (e *Engine) liftBars(now float64) (lifted bool) {
	for _, p := range e.projects {
		for i := range p.Troubles {
			if ban := &p.Troubles[i].Ban; ban.Until > 0 && ban.Until <= now {
				ban.Until, lifted = 0, true
				e.saveProject(p)
			}
		}
	}
	return lifted
}

// giveBack returns a task that cannot be run. That lowers the host's quota, so
// the way that brought it is closed.
func (e *Engine) giveBack(t *Task, why string, now float64) {
	e.abort(t, wire.Aborted, boinc.ExitCannotStart, why, now)
	e.closeWay(t, why, day, now)
}

// countSpoiled closes a way that keeps bringing only tasks that go straight
// back, where giveBack cannot: they are damaged, or for a resource that was not
// asked for. Each is reported at once, and that request would fetch the next.
func (e *Engine) countSpoiled(c *Call, sent []wire.Task, now float64) {
	p := c.Project
	for _, w := range c.asked {
		why, sound := "", false
		for i := range sent {
			u, t := sent[i].Usage(), p.tasks[sent[i].Result.Name]
			r, damage := u.Resource(), sent[i].Damage
			unasked := !slices.ContainsFunc(c.asked, func(o way) bool { return o.resource == r })
			switch {
			// A task without a version may have come for any resource.
			case damage != nil && (r == w.resource || unasked || sent[i].Version.Files == nil):
				why = damage.Error()
			case t == nil:
			case t.End == nil:
				sound = sound || r == w.resource
			case unasked:
				why = t.End.Message
			}
		}
		if sound {
			delete(p.Spoiled, w.resource)
		} else if why != "" {
			if p.Spoiled == nil {
				p.Spoiled = map[wire.Resource]int{}
			}
			if p.Spoiled[w.resource]++; p.Spoiled[w.resource] >= maxStrikes {
				e.shut(p, w, wire.VersionID{}, why, hour, now)
			}
		}
	}
}

// closeWay stops asking in the way that brought a task, at first for some seconds.
func (e *Engine) closeWay(t *Task, why string, first, now float64) {
	e.shut(t.project, t.way(), t.Version, why, first, now)
}

func (e *Engine) shut(p *Project, w way, brought wire.VersionID, why string, first, now float64) {
	i := slices.IndexFunc(p.Closures, func(c state.Closure) bool { return way{c.Resource, c.Class} == w })
	if i < 0 {
		i, p.Closures = len(p.Closures), append(p.Closures, state.Closure{Resource: w.resource, Class: w.class})
	}
	c := &p.Closures[i]
	c.Version, c.Why = brought, why
	impose(&c.Ban, first, now)
	e.saveProject(p)
	e.planSoon(now)
}

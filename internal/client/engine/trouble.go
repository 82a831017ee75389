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
	if t.Usage.GPUs > 0 && e.cfg.rules().Stalled(elapsed, estimate, still) {
		e.abort(t, wire.ComputeError, boinc.ExitTimeLimit, fmt.Sprintf(
			"it ran for %.0f s against an estimate of %.0f s, and made no progress in the last %.0f s", elapsed, estimate, still), now)
	}
}

// succeeded learns a version's speed, and forgets its failures on the same devices.
func (e *Engine) succeeded(t *Task, cards []*probe.Device) {
	p := t.project
	p.Troubles = slices.DeleteFunc(p.Troubles, func(tr state.Trouble) bool {
		return tr.Version == t.Version && slices.Contains(deviceIDs(t, cards), tr.Card)
	})
	p.Closures = slices.DeleteFunc(p.Closures, func(c state.Closure) bool {
		return (c.Version == t.Version || c.Version == wire.VersionID{}) && c.Class == t.Class && c.Ban.Until <= t.ReceivedAt
	})
	e.learnSpeed(t, cards)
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
	// A card that has gone says nothing of the version.
	if strikes == 0 || e.cardSet(cards).Len() < len(cards) {
		return
	}
	e.saveProject(p)
	// A reply hides the minimum that was tested, so the version may have come
	// only for the board's memory. OpenCL classes never see that figure.
	if d := t.Description; d != nil && d.Memory > d.UsableMemory && !strings.Contains(t.Version.PlanClass, "opencl") {
		p.UsableMemory = true
	}
	last := cmp.Or(t.End.Message, fmt.Sprintf("exit status %d", t.End.ExitStatus))
	for _, id := range deviceIDs(t, cards) {
		tr := p.trouble(t.Version, id)
		tr.Class, tr.Last = t.Class, last
		switch tr.Strikes += strikes; {
		case tr.Strikes < maxStrikes:
		case id == "":
			e.closeWay(t, fmt.Sprintf("%d tasks in a row failed, the last as %s", tr.Strikes, last), hour, now)
		default:
			impose(&tr.Ban, day, now)
			e.enforceBars(t, now)
		}
	}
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

// ownCards returns the cards that a class is asked for.
func (e *Engine) ownCards(class string) fetch.CardSet {
	if i := slices.IndexFunc(e.snapshot.Classes, func(c fetch.Class) bool { return c.ID == class }); i >= 0 {
		return e.snapshot.Classes[i].Own
	}
	return 0
}

const whyBarred = "the version keeps failing on the cards that could run it"

// enforceBars follows a new bar: tasks that have no card left go back, and a
// class with no card left is not asked for.
func (e *Engine) enforceBars(failed *Task, now float64) {
	p := failed.project
	e.arrange(now)
	barred := e.barred(p, failed.Version)
	if e.ownCards(failed.Class)&^barred == 0 {
		e.closeWay(failed, whyBarred, day, now)
	}
	for _, t := range e.tasks {
		if l := t.lane; l != nil && t.run == nil && t.project == p && t.Version == failed.Version &&
			l.fit&barred != 0 && l.Cards.Len() < l.Width() {
			e.giveBack(t, whyBarred, now)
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

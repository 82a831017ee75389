package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// assess sums up what is known of a project's versions, and gives its lanes the cards that follow from that.
func (e *Engine) assess(p *Project) {
	p.verdicts = make([]fetch.Version, len(p.Versions))
	for i := range p.Versions {
		p.verdicts[i] = e.verdict(p, &p.Versions[i])
	}
	for _, l := range e.lanes {
		if l.project == p {
			e.assign(l)
		}
	}
	e.replace = true
}

func (e *Engine) verdict(p *Project, v *state.Version) fetch.Version {
	out := fetch.Version{App: v.ID.App, PlanClass: v.ID.PlanClass, Finished: v.Finished}
	out.Shares, out.Gains = e.sharing(v)
	for _, tr := range p.Troubles {
		if tr.Version != v.ID {
			continue
		}
		if out.Failing |= e.cardWithID(tr.Card); tr.Ban.Until > 0 {
			out.Barred, out.BarredUntil = out.Barred|e.cardWithID(tr.Card), max(out.BarredUntil, tr.Ban.Until)
			out.Retries = max(out.Retries, tr.Strikes-maxStrikes)
		}
	}
	for i := range e.cards {
		if v.CardFLOPS[e.cards[i].ID] > 0 {
			out.Works |= 1 << i
		}
	}
	if out.Works != 0 {
		out.Speeds = make([]float64, len(e.cards))
		for i := range e.cards {
			out.Speeds[i] = e.cardFLOPS(v, &e.cards[i])
		}
	}
	return out
}

func (p *Project) verdict(id wire.VersionID) *fetch.Version {
	if i := slices.IndexFunc(p.Versions, func(v state.Version) bool { return v.ID == id }); i >= 0 {
		return &p.verdicts[i]
	}
	return new(fetch.Version)
}

// assign gives a lane its cards, and the usage and speeds that depend on them.
func (e *Engine) assign(l *lane) {
	p, v := l.project, l.project.verdict(l.version)
	l.Cards = (l.fit | e.borrowable(l, v)) &^ e.excluded(p, l.version.App) &^ e.barred(p, l.version)
	l.Spare = cmp.Or(e.tooGoodFor(l, v), l.Cards&^l.fit)
	usage, cmdline := e.configured(p, l.version, l.asSent, l.Cards)
	l.CPUs, l.GPUs, l.cmdline = usage.CPUs, usage.GPUs, cmdline
	l.measuredFLOPS, l.speeds = e.measuredFLOPS(p.version(l.version), l.Cards), v.Speeds
	e.share(l, v)
}

// fitting returns the cards that meet the description that a lane's tasks were
// fetched with, and their own need of memory. Cards that fall a little short count
// only if no others are left, as after a driver update.
func (e *Engine) fitting(key laneKey) fetch.CardSet {
	var near, exact fetch.CardSet
	for _, class := range e.snapshot.Classes {
		if class.Resource != key.asSent.Resource {
			continue
		}
		for i := range (class.Counted &^ near).All {
			if card := e.cards[i].Device; e.cfg.rules().CanRun(key.description, key.gpuRAM, card) {
				if near |= 1 << i; e.cfg.rules().Meets(key.description, card) {
					exact |= 1 << i
				}
			}
		}
	}
	if float64(exact.Len()) < math.Ceil(key.asSent.GPUs) {
		return near
	}
	return exact
}

// borrowable returns the cards on which a lane's version has worked, or for which the project has sent it,
// unless it has failed there since.
func (e *Engine) borrowable(l *lane, v *fetch.Version) (cards fetch.CardSet) {
	if l.pinned || l.asSent.GPUs == 0 {
		return 0
	}
	known := v.Works
	for _, o := range e.lanes {
		if o.project == l.project && o.version == l.version {
			known |= o.fit
		}
	}
	for i := range (known &^ v.Failing).All {
		if room, _ := coproc.RoomFor(l.gpuRAM, e.cards[i].Device); room != coproc.TooSmall {
			cards |= 1 << i
		}
	}
	return cards
}

// tooGoodFor returns the cards of a lane, but for its slowest, on which a faster version of its app has worked.
// A server keeps one speed for each version on a host, so would take this one for the faster if it ran there.
func (e *Engine) tooGoodFor(l *lane, v *fetch.Version) (cards fetch.CardSet) {
	if v.Speeds == nil {
		return 0
	}
	slowest := math.Inf(1)
	for i := range l.Cards.All {
		slowest = min(slowest, e.room.Cards[i].FLOPS)
	}
	for i := range l.Cards.All {
		outruns := func(o fetch.Version) bool { return o.Works.Has(i) && o.Outruns(v, i) }
		if e.room.Cards[i].FLOPS > slowest && slices.ContainsFunc(l.project.verdicts, outruns) {
			cards |= 1 << i
		}
	}
	return cards
}

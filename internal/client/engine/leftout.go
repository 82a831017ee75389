package engine

import (
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// LeftOutBy returns the option of cc_config.xml by which a usable card is not used: a tag, or "ignore" for any of those that name it.
func (e *Engine) LeftOutBy(id string) string {
	shown := e.shownHost()
	switch d := e.host.Device(id); {
	case d == nil:
	case e.cfg.Client.NoGPUs:
		return "no_gpus"
	case shown.Device(id) == nil:
		return "no_opencl"
	case e.cfg.Client.Ignores(wire.Resource(d.Vendor).Type(), d.StockNumber.Value):
		return "ignore"
	}
	return ""
}

// evicted reports whether cc_config.xml has taken a running task's card from it.
func (e *Engine) evicted(t *Task) bool {
	r := t.run
	return r.on&e.excluded(t.project, t.Version.App) != 0 ||
		r.on.Len() < len(r.cards) && slices.ContainsFunc(r.cards, func(d *probe.Device) bool { return e.LeftOutBy(d.ID) != "" })
}

// LeavesOutCardsOf reports whether a task of a project waits for a card of a kind of which one is left out.
func (e *Engine) LeavesOutCardsOf(p *Project) bool {
	return slices.ContainsFunc(e.lanes, func(l *lane) bool {
		return l.project == p && l.fit.Len() < l.Width() && slices.ContainsFunc(e.host.Usable(probe.Vendor(l.asSent.Resource)), func(d *probe.Device) bool { return e.LeftOutBy(d.ID) != "" })
	})
}

// ShutOut returns the cards from which a project is excluded, or each app that it has sent for their kind.
func (e *Engine) ShutOut(p *Project) []*probe.Device {
	var some, open fetch.CardSet
	for _, v := range p.Versions {
		excluded := e.excluded(p, v.ID.App)
		for i, c := range e.cards {
			if wire.Resource(c.Vendor) == v.Usage.Resource {
				some, open = some|1<<i, open|1<<i&^excluded
			}
		}
	}
	return e.Devices(e.excluded(p, "") | some&^open)
}

// AppsInDoubt reports that a fault in app_info.xml keeps the project from being asked for work.
func (p *Project) AppsInDoubt() bool { return p.setup.InDoubt }

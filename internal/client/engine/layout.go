package engine

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/place"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// layout is what follows from the host, the configuration and the bars. Any
// change to those builds it anew.
type layout struct {
	room place.Host
	// scheduled is the part of the week that the preferences allow computing in.
	scheduled float64
	cards     []card // indexed as a fetch.CardSet is
	tuned     fetch.CardSet
	// classes[i] describes snapshot.Classes[i]; modest[i] does so by usable memory.
	classes, modest []coproc.Class
	lanes           []*lane
	laneOf          map[laneKey]*lane
}

type card struct {
	*probe.Device
	state.Card
	number int // as the stock client and its configuration files count
}

// lane queues tasks that can stand in for each other, so that placement looks
// at the heads of a few lanes however many tasks are held.
type lane struct {
	laneKey
	// Lane's usage is that after the volunteer's configuration.
	place.Lane
	cmdline string
	// fit are the cards that meet its description and its needs. Cards are those of
	// them that it is allowed on, and others on which its version is known to run.
	fit fetch.CardSet
	// measuredFLOPS is its version's speed on the CPU or the slowest card, and speeds that on each.
	measuredFLOPS float64
	speeds        []float64

	ready []*Task // those to be resumed first, then by deadline
	// reserved counts, during one placement, a task for which another is exiting.
	reserved     int
	obstacle     Obstacle
	blockedSince float64
}

func (l *lane) usage() fetch.Usage {
	return fetch.Usage{Resource: l.asSent.Resource, CPUs: l.CPUs, GPUs: l.GPUs}
}

type laneKey struct {
	project     *Project
	version     wire.VersionID
	asSent      fetch.Usage
	gpuRAM      int64
	description coproc.Description
	pinned      bool
	alone       bool
}

func (e *Engine) arrange(now float64) {
	e.limits = e.Limits(now)
	e.layout = layout{
		room:      place.Host{CPUs: int(e.limits.CPUs.Value), Memory: e.limits.Memory.Value},
		scheduled: scheduledFraction(e.cfg.Prefs.Computing),
		laneOf:    map[laneKey]*lane{},
	}
	e.arrangeCards()
	for _, p := range e.projects {
		p.setup, p.haste = e.cfg.Setups[p.URL], e.haste()
		p.UsableMemory = slices.ContainsFunc(p.Troubles, func(tr state.Trouble) bool { return e.lacksMemory(p, &tr) })
		e.assess(p)
		p.placed.Limit, p.appLimits = place.Limit{Most: p.setup.Apps.ProjectMaxConcurrent}, map[string]*place.Limit{}
	}
	e.postponed = e.postponed[:0]
	for _, t := range e.tasks {
		if t.Stage != state.Received && t.Stage != state.Ready || t.Carrier {
			continue
		}
		t.lane = e.laneFor(t)
		if t.Running() {
			t.lane.Count(1)
			t.run.on = e.cardSet(t.run.cards)
		} else if t.Stage == state.Ready && t.End == nil {
			e.enqueue(t, now)
		}
	}
	e.reviewAt, e.planAt = 0, 0
}

func (e *Engine) hostCPUs() int {
	if n := e.cfg.Client.NCPUs; n > 0 {
		return n
	}
	return e.host.System.CPUs
}

func (e *Engine) arrangeCards() {
	kept := 0
	used := e.shownHost().Keep(func(d *probe.Device) bool {
		use := d.Usable() && !e.cfg.Client.NoGPUs && kept < fetch.MaxCards &&
			!e.cfg.Client.Ignores(wire.Resource(d.Vendor).Type(), d.StockNumber.Value)
		if use {
			kept++
		}
		return use
	})
	s := &e.snapshot
	s.Cards, s.Classes = nil, nil
	for i := range used.Devices {
		d := &used.Devices[i]
		e.cards = append(e.cards, card{d, e.cardSettings(d.ID), d.StockNumber.Value})
		known := e.cfg.rules().Card(d)
		known.Tasks = e.cards[i].Tasks
		if e.room.Cards = append(e.room.Cards, known); e.cards[i].Paused {
			e.room.Paused |= 1 << i
		}
		if e.cards[i].Auto {
			e.tuned |= 1 << i
		}
		s.Cards = append(s.Cards, fetch.Card{ID: d.ID, Name: d.Name.Value, Resource: wire.Resource(d.Vendor), FLOPS: known.FLOPS, Memory: known.Memory, Tasks: known.Tasks, Tuned: e.cards[i].Auto})
	}
	modest := e.cfg.Report
	modest.UsableMemory = true
	for _, r := range wire.GPUs() {
		alternatives := coproc.Choices(used, r, modest)
		for _, c := range coproc.Choices(used, r, e.cfg.Report) {
			// The first that counts the same cards and more is the closest.
			counted, alternative := e.cardSet(c.Counted), c
			if i := slices.IndexFunc(alternatives, func(a coproc.Class) bool { return counted&^e.cardSet(a.Counted) == 0 }); i >= 0 {
				alternative = alternatives[i]
			}
			e.classes, e.modest = append(e.classes, c), append(e.modest, alternative)
			s.Classes = append(s.Classes, fetch.Class{
				ID: c.ID(), Resource: r, PeakFLOPS: c.Block.PeakFLOPS, TwoAPIs: c.TwoAPIs(),
				Own: e.cardSet(c.Members), Counted: counted,
			})
		}
	}
}

// classFor returns the description that an ask is to give a project.
func (e *Engine) classFor(p *Project, a *fetch.Ask) *coproc.Class {
	class := &e.classes[a.Class]
	if p.UsableMemory {
		class = &e.modest[a.Class]
	}
	switch a.Only {
	case fetch.OpenCL:
		return new(class.OnlyOpenCL())
	case fetch.Native:
		return new(class.WithoutOpenCL())
	}
	return class
}

func (e *Engine) cardSet(devices []*probe.Device) (set fetch.CardSet) {
	for i, c := range e.cards {
		if slices.ContainsFunc(devices, func(d *probe.Device) bool { return d.ID == c.ID }) {
			set |= 1 << i
		}
	}
	return set
}

// Devices returns the cards of a set.
func (e *Engine) Devices(set fetch.CardSet) []*probe.Device {
	devices := make([]*probe.Device, 0, set.Len())
	for i := range set.All {
		devices = append(devices, e.cards[i].Device)
	}
	return devices
}

func (e *Engine) laneFor(t *Task) *lane {
	key := laneKey{project: t.project, version: t.Version, asSent: t.Usage, gpuRAM: t.GPURAM, pinned: t.Pinned, alone: t.Crowded != nil}
	if t.Description != nil {
		key.description = *t.Description
	}
	if l := e.laneOf[key]; l != nil {
		return l
	}
	p, app := t.project, t.Version.App
	if p.appLimits[app] == nil {
		p.appLimits[app] = &place.Limit{Most: p.setup.Apps.App(app).MaxConcurrent, PerCard: e.perCard(p, app)}
	}
	l := &lane{laneKey: key, fit: e.fitting(key)}
	l.Lane = place.Lane{Project: &p.placed, App: p.appLimits[app], VideoMemory: t.GPURAM}
	e.laneOf[key] = l
	e.lanes = append(e.lanes, l)
	e.assess(p)
	return l
}

// excluded returns the cards that cc_config.xml keeps an app off; with app "", the whole project.
func (e *Engine) excluded(p *Project, app string) (set fetch.CardSet) {
	if len(e.cfg.Client.Exclusions) == 0 {
		return 0
	}
	for i, c := range e.cards {
		if kind := wire.Resource(c.Vendor).Type(); e.cfg.Client.Excludes(p.URL, app, kind, c.number) || e.cfg.Client.Excludes(p.Master(), app, kind, c.number) {
			set |= 1 << i
		}
	}
	return set
}

// configured applies app_config.xml, and the tasks-per-card setting of the given cards.
func (e *Engine) configured(p *Project, v wire.VersionID, u fetch.Usage, cards fetch.CardSet) (fetch.Usage, string) {
	set, cmdline := p.setup.Apps.Apply(v.App, v.PlanClass, appconfig.Usage{GPUs: u.GPUs, CPUs: u.CPUs})
	if u.CPUs = min(set.CPUs, float64(e.room.CPUs)); u.GPUs == 0 {
		return u, cmdline
	}
	u.GPUs = cmp.Or(set.GPUs, u.GPUs)
	most := 0.0
	for i := range cards.All {
		most = max(most, e.room.Cards[i].Portion(u.GPUs))
	}
	if u.GPUs <= 1 && most > 0 {
		u.GPUs = most
	}
	return u, cmdline
}

// enqueue puts a task that is ready, and not running, where it waits.
func (e *Engine) enqueue(t *Task, now float64) {
	if t.Paused {
		return
	}
	if t.NotBefore > now {
		e.postponed = append(e.postponed, t)
		return
	}
	l := t.lane
	i, _ := slices.BinarySearchFunc(l.ready, t, func(a, b *Task) int {
		return cmp.Or(falseFirst(!a.resumesFirst(), !b.resumesFirst()), cmp.Compare(a.Deadline, b.Deadline), cmp.Compare(a.Serial, b.Serial))
	})
	l.ready = slices.Insert(l.ready, i, t)
	e.replace = true
}

func (l *lane) remove(t *Task) {
	if i := slices.Index(l.ready, t); i == 0 {
		l.ready = l.ready[1:]
	} else if i > 0 {
		l.ready = slices.Delete(l.ready, i, i+1)
	}
}

// reviveTasks queues the postponed tasks whose time has come, and returns that of the next.
func (e *Engine) reviveTasks(now float64) float64 {
	next := never
	e.postponed = slices.DeleteFunc(e.postponed, func(t *Task) bool {
		if t.NotBefore > now {
			next = min(next, t.NotBefore)
			return false
		}
		e.enqueue(t, now)
		return true
	})
	return next
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

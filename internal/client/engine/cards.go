package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/internal/text/plain"
	"github.com/fetchagent/fetchagent/probe"
)

// displaced marks the ID of an absent card whose address another has taken.
const displaced = " (gone)"

// followCards makes all that is kept of a card follow it to the ID that a new probe gives it.
func (e *Engine) followCards(host probe.Host) {
	before := e.settings.Seen
	found := recognise(before, host)
	seen, moves := map[string]state.Identity{}, map[string]string{}
	for i := range host.Devices {
		d := &host.Devices[i]
		old, is := before[found[d.ID]], identityOf(d)
		if !d.Usable() {
			is.Name = cmp.Or(old.Name, is.Name) // without its driver, it has only its family's
		}
		seen[d.ID] = state.Identity{UUID: cmp.Or(is.UUID, old.UUID), PCIID: cmp.Or(is.PCIID, old.PCIID), Name: is.Name}
		if id := found[d.ID]; id != "" && id != d.ID {
			moves[id] = d.ID
		}
	}
	present := slices.Collect(maps.Values(found))
	for _, id := range slices.Sorted(maps.Keys(before)) {
		if slices.Contains(present, id) {
			continue
		}
		to := id
		for _, taken := seen[to]; taken; _, taken = seen[to] {
			to += displaced
		}
		if seen[to] = before[id]; to != id {
			moves[id] = to
		}
	}
	if !maps.Equal(seen, before) || len(moves) > 0 {
		e.settings.Seen, e.changes.Host = seen, &e.settings
		e.moveCards(moves)
	}
}

func identityOf(d *probe.Device) state.Identity {
	return state.Identity{UUID: d.UUID.Value, PCIID: d.PCIID.Value, Name: d.Name.Value}
}

// recognise returns the former ID of each card that has been seen before. Cards of one
// model without a UUID keep their order, as they do when buses are numbered anew.
func recognise(seen map[string]state.Identity, host probe.Host) map[string]string {
	found := map[string]string{}
	left := slices.Sorted(maps.Keys(seen))
	cards := slices.SortedFunc(slices.Values(host.Devices), func(a, b probe.Device) int { return strings.Compare(a.ID, b.ID) })
	pair := func(same func(old string, d *probe.Device) bool) {
		for i := range cards {
			d := &cards[i]
			if at := slices.IndexFunc(left, func(old string) bool { return found[d.ID] == "" && same(old, d) }); at >= 0 {
				found[d.ID] = left[at]
				left = slices.Delete(left, at, at+1)
			}
		}
	}
	alike := func(old string, d *probe.Device) bool {
		switch was, is := seen[old], identityOf(d); {
		case was.UUID != "" && is.UUID != "":
			return was.UUID == is.UUID
		case was.PCIID != "" && is.PCIID != "":
			return was.PCIID == is.PCIID
		default:
			return was.Name == is.Name || !d.Usable() && old == d.ID
		}
	}
	// With as many of a model as before, the order decides. Otherwise the address does.
	complete := func(old string, d *probe.Device) bool {
		n := 0
		for _, id := range left {
			if alike(id, d) {
				n++
			}
		}
		for i := range cards {
			if found[cards[i].ID] == "" && alike(old, &cards[i]) {
				n--
			}
		}
		return n == 0
	}
	pair(func(old string, d *probe.Device) bool { return d.UUID.Value != "" && seen[old].UUID == d.UUID.Value })
	pair(func(old string, d *probe.Device) bool { return alike(old, d) && complete(old, d) })
	pair(func(old string, d *probe.Device) bool { return alike(old, d) && old == d.ID })
	pair(alike)
	return found
}

func (e *Engine) moveCards(moves map[string]string) {
	if len(moves) == 0 {
		return
	}
	move := func(id string) string { return cmp.Or(moves[id], id) }
	e.settings.Cards = rekeyed(e.settings.Cards, move)
	for _, p := range e.projects {
		for _, kept := range []any{&p.History, p.Troubles, p.Closures, p.CardLimits, p.Refusals} {
			plain.EditStrings(kept, move)
		}
		for i := range p.Versions {
			p.Versions[i].CardFLOPS = rekeyed(p.Versions[i].CardFLOPS, move)
			p.Versions[i].Tuning = rekeyed(p.Versions[i].Tuning, move)
		}
		p.passed = nil
		e.saveProject(p)
	}
	for _, t := range e.tasks {
		if class := move(t.Class); class != t.Class {
			t.Class = class
			e.saveTask(t)
		}
		if t.Crowded != nil {
			t.Crowded.Card = move(t.Crowded.Card)
			e.saveTask(t)
		}
		if t.run != nil {
			for i, card := range t.run.cards {
				t.run.cards[i] = new(*card)
				t.run.cards[i].ID = move(card.ID)
			}
		}
	}
	e.changes.MovedCards = append(e.changes.MovedCards, moves)
}

func rekeyed[V any](m map[string]V, move func(string) string) map[string]V {
	if len(m) == 0 {
		return m
	}
	moved := make(map[string]V, len(m))
	for id, v := range m {
		// What belongs to a card that moves in wins over what nobody is known to own.
		if _, taken := moved[move(id)]; !taken || move(id) != id {
			moved[move(id)] = v
		}
	}
	return moved
}

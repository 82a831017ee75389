package engine

import (
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Refusals are kept only to be told. No decision reads them.

// Served ends the refusals of the CPU, or of some cards, for which a task has come.
func (e *Engine) Served(p *Project, r wire.Resource, cards []string) {
	p.Refusals = without(p.Refusals, r, cards, true)
}

// Refused notes those of a reply. One that lasts gives way only to another that
// does, as a project that has run out of work no longer says what a card lacks.
func (e *Engine) Refused(p *Project, refusals []state.Refusal) {
	p.Refusals = without(p.Refusals, "", nil, true)
	for _, r := range refusals {
		if p.Refusals = without(p.Refusals, r.Resource, r.Cards, r.Lasting); r.Lasting {
			p.Refusals = slices.Insert(p.Refusals, 0, r)
		} else {
			p.Refusals = append(p.Refusals, r)
		}
	}
	e.saveProject(p)
}

func without(all []state.Refusal, r wire.Resource, cards []string, lastingToo bool) (rest []state.Refusal) {
	for _, old := range all {
		if old.Resource == r && (lastingToo || !old.Lasting) {
			if old.Cards = slices.DeleteFunc(slices.Clone(old.Cards), func(id string) bool { return slices.Contains(cards, id) }); len(old.Cards) == 0 {
				continue
			}
		}
		rest = append(rest, old)
	}
	return rest
}

// forgiven drops the refusals of a resource, or with "" of each, as the volunteer may have ended their cause.
func forgiven(all []state.Refusal, r wire.Resource) []state.Refusal {
	return slices.DeleteFunc(slices.Clone(all), func(old state.Refusal) bool { return old.Resource != "" && (r == "" || old.Resource == r) })
}

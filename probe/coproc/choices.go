package coproc

import (
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// maxChoices bounds the descriptions of groups of cards, whose number can double with each card.
const maxChoices = 24

// Choices returns all the descriptions that work fetch may use for a resource,
// strongest first. Beside [Classes] they are each card's exact one, and what any
// several cards have in common. Those have no members, and no two count the same cards.
func Choices(h probe.Host, r wire.Resource, o Options) []Class {
	choices := Classes(h, r, o)
	if len(choices) == 0 || o.Policy == Floor || o.Policy == Stock {
		return choices
	}
	g := newGrouper(r, h.Usable(probe.Vendor(r)), o)
	add := func(cards []*probe.Device) {
		c := g.class(cards)
		known := slices.ContainsFunc(choices, func(o Class) bool { return slices.Equal(o.Counted, c.Counted) })
		if d := &c.Description; !known && (d.CUDA || d.CAL || d.OpenCL) {
			c.Members = nil
			choices = append(choices, c)
		}
	}
	add(sharingAnAPI(g.cards))
	for i := range g.cards {
		add(g.cards[i : i+1])
	}
	for i := 1; i < min(len(choices), maxChoices); i++ { // the list grows meanwhile
		for k := 0; k < i && len(choices) < maxChoices; k++ {
			add(slices.DeleteFunc(slices.Clone(g.cards), func(c *probe.Device) bool {
				return !slices.Contains(choices[i].Counted, c) && !slices.Contains(choices[k].Counted, c)
			}))
		}
	}
	slices.SortStableFunc(choices, strongerFirst)
	return choices
}

// ID names the class by its cards, and so stays the same from one run to the next.
func (c *Class) ID() string {
	if len(c.Members) > 0 {
		return c.Members[0].ID
	}
	ids := make([]string, len(c.Counted))
	for i, card := range c.Counted {
		ids[i] = card.ID
	}
	return "[" + strings.Join(ids, " ") + "]"
}

// TwoAPIs reports whether the class offers both OpenCL and the vendor's own API.
func (c *Class) TwoAPIs() bool {
	return c.Description.OpenCL && (c.Description.CUDA || c.Description.CAL)
}

// OnlyOpenCL returns the class without CUDA or CAL. It promises less, and so is still true.
func (c Class) OnlyOpenCL() Class {
	b := &c.Block
	b.HaveCUDA, b.CUDA, b.CUDAVersion, b.Major, b.Minor = false, wire.CUDA{}, 0, 0, 0
	b.HaveCAL, b.CALVersion, b.Target, b.AMDRuntime, b.ATIRuntime = false, "", 0, false, false
	c.Description = Describe(c.Description.Resource, b)
	return c
}

// WithoutOpenCL returns the class with only the vendor's own API.
func (c Class) WithoutOpenCL() Class {
	c.Block.HaveOpenCL, c.Block.OpenCL = false, nil
	c.Description = Describe(c.Description.Resource, &c.Block)
	return c
}

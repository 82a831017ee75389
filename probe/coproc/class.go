// Package coproc turns a host's cards into the blocks of a scheduler request,
// and holds what a block promises against a card. A server reads one block a
// vendor, so unlike cards are described in turn, one class a request.
package coproc

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Policy is a way of describing a vendor's cards.
type Policy string

// The policies.
const (
	ByClass Policy = "class" // one description for each kind of card
	Floor   Policy = "floor" // one description that all cards meet
	Stock   Policy = "stock" // the best card times a count, as the stock client does
)

// ParsePolicy reads the name of a policy.
func ParsePolicy(name string) (Policy, error) {
	if p := Policy(name); p == ByClass || p == Floor || p == Stock {
		return p, nil
	}
	return "", fmt.Errorf("unknown report policy %q: use class, floor or stock", name)
}

// Options says how to report. The zero value is the class policy with board memory.
type Options struct {
	Policy Policy
	// UsableMemory reports usable memory in place of the board's. Stock always does.
	UsableMemory bool
	// UseAllGPUs is the stock client's option of that name, for the Stock policy.
	UseAllGPUs bool
}

// Class is one description of some of a vendor's cards. Its cards point into
// the Host that it was made from.
type Class struct {
	// Block is ready to send, but for its Demand. Copy it before setting that.
	Block       wire.Coproc
	Description Description
	// Members are the cards of this kind. A card is a member of one class at most.
	Members []*probe.Device
	// Counted are the cards that Block counts: the members, and those of
	// stronger classes. Only under Stock may one fall short of Description.
	Counted []*probe.Device
}

// Classes returns the classes of a GPU resource, strongest first, or none if
// the host has no usable card of it.
func Classes(h probe.Host, r wire.Resource, o Options) []Class {
	cards := h.Usable(probe.Vendor(r))
	if len(cards) == 0 {
		return nil
	}
	if o.Policy == Stock {
		return []Class{stockClass(r, cards, o.UseAllGPUs)}
	}
	g := newGrouper(r, cards, o)
	if o.Policy == Floor {
		return []Class{g.class(sharingAnAPI(cards))}
	}
	return g.classes()
}

// Report returns the classes of every GPU resource that the host has.
func Report(h probe.Host, o Options) map[wire.Resource][]Class {
	report := map[wire.Resource][]Class{}
	for _, r := range wire.GPUs() {
		if classes := Classes(h, r, o); classes != nil {
			report[r] = classes
		}
	}
	return report
}

// grouper holds one vendor's cards, each with the block that describes it alone.
type grouper struct {
	resource wire.Resource
	cards    []*probe.Device
	blocks   map[*probe.Device]*wire.Coproc
}

func newGrouper(r wire.Resource, cards []*probe.Device, o Options) grouper {
	g := grouper{r, cards, make(map[*probe.Device]*wire.Coproc, len(cards))}
	for _, c := range cards {
		memory := c.Memory().Value
		if o.UsableMemory {
			memory = usableMemory(c)
		}
		g.blocks[c] = new(block(c, memory))
	}
	return g
}

func (g grouper) classes() []Class {
	var classes []Class
	for left := g.cards; len(left) > 0; {
		var members, rest []*probe.Device
		for _, c := range left {
			if c == left[0] || g.alike(left[0], c) {
				members = append(members, c)
			} else {
				rest = append(rest, c)
			}
		}
		left = rest
		class := g.class(members)
		if i := slices.IndexFunc(classes, func(c Class) bool { return c.Description == class.Description }); i >= 0 {
			classes[i].Members = append(classes[i].Members, members...)
		} else {
			classes = append(classes, class)
		}
	}
	slices.SortStableFunc(classes, strongerFirst)
	return classes
}

// strongerFirst goes by the count, as a class that is stronger in every way is met by fewer cards.
func strongerFirst(a, b Class) int {
	return cmp.Or(
		cmp.Compare(len(a.Counted), len(b.Counted)),
		cmp.Compare(b.Block.PeakFLOPS, a.Block.PeakFLOPS),
		cmp.Compare(b.Description.UsableMemory, a.Description.UsableMemory))
}

// alike reports whether two cards are of one model, or no plan class could tell them apart.
func (g grouper) alike(a, b *probe.Device) bool {
	da, db := Describe(g.resource, g.blocks[a]), Describe(g.resource, g.blocks[b])
	if a.Name.Value == b.Name.Value && a.BoardMemory.Known() && a.BoardMemory.Value == b.BoardMemory.Value {
		// One model: a display or ECC may take more of one board than of the other.
		da.Memory, da.UsableMemory, da.OpenCLMemory = 0, 0, 0
		db.Memory, db.UsableMemory, db.OpenCLMemory = 0, 0, 0
	}
	return da.TrueOf(b) && db.TrueOf(a)
}

// class describes the members, under the name of the slowest, and counts every
// card that meets the description. Each figure is the lowest of any counted card.
func (g grouper) class(members []*probe.Device) Class {
	b := *g.blocks[slices.MinFunc(members, func(a, b *probe.Device) int {
		return cmp.Compare(a.PeakFLOPS.Value, b.PeakFLOPS.Value)
	})]
	if b.OpenCL != nil {
		b.OpenCL = new(*b.OpenCL)
	}
	for counted := members; ; {
		for _, c := range counted {
			lower(&b, g.blocks[c])
		}
		d := Describe(g.resource, &b)
		meet := slices.DeleteFunc(slices.Clone(g.cards), func(c *probe.Device) bool {
			return !d.TrueOf(c) && !slices.Contains(counted, c)
		})
		if len(meet) == len(counted) {
			b.Count = len(meet)
			return Class{b, d, members, meet}
		}
		counted = meet
	}
}

// sharingAnAPI returns the most cards that one API offers: a description with
// no API would get no work for any of them.
func sharingAnAPI(cards []*probe.Device) []*probe.Device {
	native := slices.DeleteFunc(slices.Clone(cards), func(c *probe.Device) bool { return c.CUDA == nil && c.CAL == nil })
	openCL := slices.DeleteFunc(slices.Clone(cards), func(c *probe.Device) bool { return c.OpenCL == nil })
	if len(native) > len(openCL) {
		return native
	}
	if len(openCL) > 0 {
		return openCL
	}
	return cards
}

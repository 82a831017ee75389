package audit

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Describes reports whether a request could be a host's: whether the host has
// a card of each name that the request gives.
func Describes(req *wire.Request, h probe.Host) bool {
	for _, r := range wire.GPUs() {
		if block := req.Coprocs.Of(r); block != nil && !slices.ContainsFunc(h.Usable(probe.Vendor(r)), func(d *probe.Device) bool { return IsNamed(d, block) }) {
			return false
		}
	}
	return true
}

// IsNamed reports whether a block could describe the card. It allows for drivers that put the maker before the name,
// and for CAL, whose names are the client's own.
func IsNamed(card *probe.Device, block *wire.Coproc) bool {
	same := func(name string) bool {
		return name != "" && strings.TrimPrefix(name, "NVIDIA ") == strings.TrimPrefix(block.Name, "NVIDIA ")
	}
	return same(card.Name.Value) || card.OpenCL != nil && same(card.OpenCL.Name) || card.CAL != nil && block.HaveCAL && card.CAL.Target == block.Target
}

// Described returns what the request says of the cards of a kind.
func (c *Result) Described(r wire.Resource) coproc.Description {
	return coproc.Describe(r, c.Request.Coprocs.Of(r))
}

// Shortfalls returns the ways in which a card is less than its description,
// leaving out what changes between a request and a later look at the host:
// the driver, which all cards share, and how much of the board it leaves free.
func (c *Result) Shortfalls(r wire.Resource, card *probe.Device) []coproc.Shortfall {
	return slices.DeleteFunc(c.Described(r).Shortfalls(card), func(s coproc.Shortfall) bool {
		return s.Property == coproc.Memory && s.Need <= card.BoardMemory.Value ||
			slices.Contains([]coproc.Property{coproc.DriverVersion, coproc.CUDAVersion, coproc.CALVersion, coproc.OpenCLRevision}, s.Property)
	})
}

// place gives each task the cards that it may be run on.
func (c *Result) place() {
	for _, r := range wire.GPUs() {
		if block := c.Request.Coprocs.Of(r); block != nil && block.Count > 0 && c.Host != nil {
			c.Counted[r] = c.countedCards(r, block)
		}
	}
	for _, b := range c.Batches {
		cards := slices.DeleteFunc(slices.Clone(c.Counted[b.Resource]), func(card *probe.Device) bool {
			return c.Ours && !c.Described(b.Resource).CanRun(b.Version.GPURAM, card)
		})
		for _, t := range b.Tasks {
			t.Devices = cards
		}
	}
}

// countedCards works out which cards a block counts, which it does not say.
func (c *Result) countedCards(r wire.Resource, block *wire.Coproc) []*probe.Device {
	cards, d := c.Host.Usable(probe.Vendor(r)), c.Described(r)
	if c.Ours {
		if meeting := slices.DeleteFunc(slices.Clone(cards), func(card *probe.Device) bool { return !d.MetBy(card) }); len(meeting) >= block.Count {
			return meeting
		}
	}
	// Others are given the benefit of the doubt: the cards nearest to the description.
	distance := func(card *probe.Device) int {
		if IsNamed(card, block) {
			return len(c.Shortfalls(r, card))
		}
		return 1 + len(c.Shortfalls(r, card))
	}
	nearest := slices.SortedStableFunc(slices.Values(cards), func(a, b *probe.Device) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(b.Memory().Value, a.Memory().Value))
	})
	nearest = nearest[:min(block.Count, len(nearest))]
	return slices.DeleteFunc(cards, func(card *probe.Device) bool { return !slices.Contains(nearest, card) })
}

// Board returns the memory on the board of the card that the request
// describes. Without the card, it is the usual size just above what is reported.
func (c *Result) Board(r wire.Resource) (bytes int64, card *probe.Device) {
	for _, d := range c.Counted[r] {
		if IsNamed(d, c.Request.Coprocs.Of(r)) && d.BoardMemory.Known() && (card == nil || d.BoardMemory.Value < bytes) {
			bytes, card = d.BoardMemory.Value, d
		}
	}
	reported := c.Described(r).Memory
	if card != nil || reported <= 0 || r != wire.NVIDIA {
		return bytes, card
	}
	// Boards hold 4, 5 or 6 times a power of two, of which CUDA hides up to 7%.
	unit := int64(1) << max(bits.Len64(uint64(reported))-3, 0)
	for _, n := range [...]int64{4, 5, 6, 8} {
		if size := n * unit; size >= reported && float64(reported) >= 0.93*float64(size) {
			return size, nil
		}
	}
	return reported, nil
}

// AtRisk returns the cards against which a batch's need of memory is to be held.
func (c *Result) AtRisk(b Batch) []*probe.Device {
	cards := c.Counted[b.Resource]
	if !c.Ours || len(cards) == 0 {
		return cards
	}
	if len(b.Tasks[0].Devices) > 0 {
		cards = b.Tasks[0].Devices
	}
	room := func(card *probe.Device) coproc.Room {
		fit, _ := coproc.RoomFor(b.Version.GPURAM, card)
		return fit
	}
	// Our task goes to a roomy card first, so only the best on offer matters.
	return []*probe.Device{slices.MinFunc(cards, func(x, y *probe.Device) int { return cmp.Compare(room(x), room(y)) })}
}

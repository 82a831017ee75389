package audit

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func (c *checker) checkTasks() {
	var repeated []string
	for _, t := range c.tasks {
		if t.Repeated {
			repeated = append(repeated, t.Result.Name)
		}
		if t.Damage != nil {
			c.add(Finding{Code: TaskDamaged, Severity: finding.Error, Tasks: []string{t.Result.Name}, Text: t.Damage.Error()})
		}
	}
	if repeated != nil {
		c.add(Finding{Code: TaskRepeated, Severity: finding.Warning, Tasks: repeated})
	}
}

// Describes reports whether a request could be a host's: whether the host has
// a card of each name that the request gives.
func Describes(req *wire.Request, h probe.Host) bool {
	for _, r := range wire.GPUs() {
		if block := req.Coprocs.Of(r); block != nil && !slices.ContainsFunc(h.Usable(probe.Vendor(r)), func(d *probe.Device) bool { return isNamed(d, block) }) {
			return false
		}
	}
	return true
}

// isNamed allows for drivers that put the maker before the name, and for CAL, whose names are the client's own.
func isNamed(card *probe.Device, block *wire.Coproc) bool {
	same := func(name string) bool {
		return name != "" && strings.TrimPrefix(name, "NVIDIA ") == strings.TrimPrefix(block.Name, "NVIDIA ")
	}
	return same(card.Name.Value) || card.OpenCL != nil && same(card.OpenCL.Name) || card.CAL != nil && block.HaveCAL && card.CAL.Target == block.Target
}

func (c *checker) described(r wire.Resource) coproc.Description {
	return coproc.Describe(r, c.Request.Coprocs.Of(r))
}

// shortfalls returns the ways in which a card is less than its description,
// leaving out what changes between a request and a later look at the host:
// the driver, which all cards share, and how much of the board it leaves free.
func (c *checker) shortfalls(r wire.Resource, card *probe.Device) []coproc.Shortfall {
	return slices.DeleteFunc(c.described(r).Shortfalls(card), func(s coproc.Shortfall) bool {
		return s.Property == coproc.Memory && s.Need <= card.BoardMemory.Value ||
			slices.Contains([]coproc.Property{coproc.DriverVersion, coproc.CUDAVersion, coproc.CALVersion, coproc.OpenCLRevision}, s.Property)
	})
}

func (c *checker) checkCards() {
	for _, r := range wire.GPUs() {
		if block := c.Request.Coprocs.Of(r); block != nil && block.Count > 0 && c.Host != nil {
			c.counted[r] = c.countedCards(r, block)
			c.checkReport(r, block)
		}
		c.checkMemory(r)
	}
	for _, b := range c.batches {
		switch block := c.Request.Coprocs.Of(b.resource); {
		case b.resource == wire.CPU:
		case block == nil && slices.Contains(new(wire.GPUs())[:], b.resource):
			c.add(b.finding(Finding{Code: TaskUnfit, Severity: finding.Error, Shortfalls: []coproc.Shortfall{{Property: coproc.Vendor, Need: 1}}}))
		case len(c.counted[b.resource]) > 0:
			c.place(b)
		default:
			c.checkAgainstDescription(b)
		}
	}
}

// countedCards works out which cards a block counts, which it does not say.
func (c *checker) countedCards(r wire.Resource, block *wire.Coproc) []*probe.Device {
	cards, d := c.Host.Usable(probe.Vendor(r)), c.described(r)
	if c.Ours {
		if meeting := slices.DeleteFunc(slices.Clone(cards), func(card *probe.Device) bool { return !d.MetBy(card) }); len(meeting) >= block.Count {
			return meeting
		}
	}
	// Others are given the benefit of the doubt: the cards nearest to the description.
	distance := func(card *probe.Device) int {
		if isNamed(card, block) {
			return len(c.shortfalls(r, card))
		}
		return 1 + len(c.shortfalls(r, card))
	}
	nearest := slices.SortedStableFunc(slices.Values(cards), func(a, b *probe.Device) int {
		return cmp.Or(cmp.Compare(distance(a), distance(b)), cmp.Compare(b.Memory().Value, a.Memory().Value))
	})
	nearest = nearest[:min(block.Count, len(nearest))]
	return slices.DeleteFunc(cards, func(card *probe.Device) bool { return !slices.Contains(nearest, card) })
}

func (c *checker) checkReport(r wire.Resource, block *wire.Coproc) {
	counted := c.counted[r]
	if len(counted) < block.Count {
		c.add(Finding{Code: Overstated, Severity: finding.Warning, Resource: r, Expected: float64(len(counted)), Actual: float64(block.Count)})
	}
	for _, card := range counted {
		if short := c.shortfalls(r, card); len(short) > 0 {
			c.add(Finding{Code: Overstated, Severity: finding.Warning, Resource: r, Card: card, Shortfalls: short, Text: cmp.Or(block.Name, block.Model)})
		}
	}
}

// checkMemory notes a report that falls well short of the board.
func (c *checker) checkMemory(r wire.Resource) {
	// Drivers keep 1 to 3% of a modern board, which no project's minimum falls into.
	const noticeable = 1.05
	board, card := c.board(r)
	if reported := c.described(r).Memory; !c.Ours && reported > 0 && float64(board) > noticeable*float64(reported) {
		c.add(Finding{Code: MemoryUnderstated, Severity: finding.Info, Resource: r, Card: card, Expected: float64(board), Actual: float64(reported)})
	}
}

// board returns the memory on the board of the card that the request
// describes. Without the card, it is the usual size just above what is reported.
func (c *checker) board(r wire.Resource) (bytes int64, card *probe.Device) {
	for _, d := range c.counted[r] {
		if isNamed(d, c.Request.Coprocs.Of(r)) && d.BoardMemory.Known() && (card == nil || d.BoardMemory.Value < bytes) {
			bytes, card = d.BoardMemory.Value, d
		}
	}
	reported := c.described(r).Memory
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

// place gives a batch's tasks their cards, and holds their needs against each.
func (c *checker) place(b batch) {
	cards, need := c.counted[b.resource], b.version.GPURAM
	suspects := cards
	if c.Ours {
		cards = slices.DeleteFunc(slices.Clone(cards), func(card *probe.Device) bool { return !c.described(b.resource).CanRun(need, card) })
		// A task goes to a roomy card first, so only the best on offer matters.
		if len(cards) > 0 {
			suspects = cards
		}
		suspects = []*probe.Device{slices.MinFunc(suspects, func(x, y *probe.Device) int { return cmp.Compare(room(need, x), room(need, y)) })}
	}
	for _, t := range b.tasks {
		t.Devices = cards
	}
	for _, card := range suspects {
		switch fit, short := coproc.RoomFor(need, card); fit {
		case coproc.TooSmall:
			c.add(b.finding(Finding{Code: TaskUnfit, Severity: finding.Error, Card: card, Shortfalls: []coproc.Shortfall{short}}))
		case coproc.Tight:
			c.add(b.finding(Finding{Code: MemoryTight, Severity: finding.Warning, Card: card, Shortfalls: []coproc.Shortfall{short}}))
		}
	}
}

func room(need int64, card *probe.Device) coproc.Room {
	fit, _ := coproc.RoomFor(need, card)
	return fit
}

// checkAgainstDescription is for a host whose cards are not known. A version
// can say that it uses more memory than its plan class tests for.
func (c *checker) checkAgainstDescription(b batch) {
	d := c.described(b.resource)
	if total := max(d.Memory, d.OpenCLMemory, d.UsableMemory); total > 0 && b.version.GPURAM > total {
		short := coproc.Shortfall{Property: coproc.TaskMemory, Need: b.version.GPURAM, Have: total}
		c.add(b.finding(Finding{Code: TaskUnfit, Severity: finding.Error, Shortfalls: []coproc.Shortfall{short}}))
	}
}

// checkIdentity notices the only sign that a server gives of having lost track of a host.
func (c *checker) checkIdentity() {
	sent, got := c.Request.HostID, c.Reply.HostID
	f := Finding{Code: HostReset, Severity: finding.Warning, Expected: float64(sent), Actual: float64(got)}
	if c.agrees {
		f.Tasks = c.model.Abandoned
	}
	if listed := c.Request.Held != nil && len(c.Request.Held.Tasks) > 0; got != 0 && (f.Tasks != nil || sent != 0 && (got != sent || !listed)) {
		c.add(f)
	}
}

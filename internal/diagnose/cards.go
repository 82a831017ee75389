package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func (x *examiner) findCards() {
	for _, r := range wire.GPUs() {
		var cards []*Card
		for _, d := range x.Seen.Usable(probe.Vendor(r)) {
			cards = append(cards, &Card{Device: d, Key: d.ID + " " + d.Name.Value})
		}
		x.markUnused(r, cards)
		x.Cards = append(x.Cards, cards...)
		if x.Probed != nil {
			x.compare(r, cards)
		} else {
			x.findTwins(cards)
		}
	}
}

// counted returns how many cards of a kind the client used when it last started.
func (x *examiner) counted(r wire.Resource) int {
	if block := x.Dir.Coprocs.Of(r); block != nil {
		return block.Count
	}
	return 0
}

// markUnused works out which cards the client uses. It chooses when it starts,
// so its count may disagree with cc_config.xml as it now is.
func (x *examiner) markUnused(r wire.Resource, cards []*Card) {
	allowed := x.Seen.Keep(func(d *probe.Device) bool { return !x.config.Ignores(typeOf(d), d.StockNumber.Value) })
	best, chosen := coproc.StockChoice(allowed, r, x.config.UseAllGPUs)
	_, alike := coproc.StockChoice(allowed, r, false)
	among := func(list []*probe.Device, c *Card) bool {
		return slices.ContainsFunc(list, func(d *probe.Device) bool { return d.ID == c.ID })
	}
	rank := func(c *Card) int {
		return slices.Index([]bool{best != nil && best.ID == c.ID, among(alike, c), among(chosen, c), !x.config.Ignores(r.Type(), c.Number()), true}, true)
	}
	counted := x.counted(r)
	for i, c := range slices.SortedStableFunc(slices.Values(cards), func(a, b *Card) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(b.Memory().Value, a.Memory().Value))
	}) {
		inUse := i < counted || counted == 0 && among(chosen, c)
		switch {
		case x.config.NoGPUs:
			c.Unused = NoGPUs
		case x.config.Ignores(r.Type(), c.Number()):
			if c.Unused = Ignored; inUse && x.Running {
				x.add(Finding{Code: RestartNeeded, Severity: finding.Warning, Card: c})
			}
		case inUse:
		case !x.config.UseAllGPUs:
			c.Unused = Lesser
		case !among(chosen, c):
			c.Unused = NotSeen // it lacks the OpenCL that the best card has
		case x.Running:
			c.Unused = AwaitsRestart
			x.add(Finding{Code: RestartNeeded, Severity: finding.Warning, Card: c})
		}
	}
}

// samePlace compares PCI addresses, of which some sources omit the domain.
func samePlace(a, b *probe.Device) bool {
	x, y := a.PCIAddress.Value, b.PCIAddress.Value
	return x != "" && y != "" && (strings.HasSuffix(x, y) || strings.HasSuffix(y, x))
}

func mayBeSame(a, b *probe.Device) bool {
	return !a.PCIAddress.Known() || !b.PCIAddress.Known() || samePlace(a, b)
}

// compare pairs the client's cards with ours: by address, then by name, then in order.
func (x *examiner) compare(r wire.Resource, cards []*Card) {
	var ours []*probe.Device
	for i := range x.Probed.Devices {
		if d := &x.Probed.Devices[i]; d.Vendor == probe.Vendor(r) {
			ours = append(ours, d)
		}
	}
	present, theirs := len(ours), slices.Clone(cards)
	for _, match := range []func(a, b *probe.Device) bool{
		samePlace,
		func(a, b *probe.Device) bool { return mayBeSame(a, b) && a.Name.Value == b.Name.Value },
		mayBeSame,
	} {
		theirs = slices.DeleteFunc(theirs, func(c *Card) bool {
			i := slices.IndexFunc(ours, func(d *probe.Device) bool { return match(c.Device, d) })
			if i < 0 {
				return false
			}
			// The client's user may have access to a card that ours has not.
			if probed := *ours[i]; probed.Usable() {
				probed.StockNumber, c.Device = c.StockNumber, &probed
			}
			ours = slices.Delete(ours, i, i+1)
			return true
		})
	}
	x.checkSurplus(r, cards, theirs, present)
	for _, d := range ours {
		x.addUnseen(d)
	}
}

// checkSurplus judges the client's cards that match none of ours.
func (x *examiner) checkSurplus(r wire.Resource, cards, unmatched []*Card, present int) {
	for _, c := range unmatched {
		if present > 0 && (!c.PCIAddress.Known() || slices.ContainsFunc(cards, func(o *Card) bool { return o != c && samePlace(o.Device, c.Device) })) {
			if c.Unused == "" {
				x.add(Finding{Code: Doubled, Severity: finding.Error, Card: c, Count: len(cards), Total: present})
			}
		} else if c.Unused == "" {
			x.add(Finding{Code: Gone, Severity: finding.Warning, Card: c})
		}
	}
	if len(unmatched) == 0 && len(cards) > 0 && x.counted(r) > present && len(x.config.Coprocs) == 0 {
		x.add(Finding{Code: Doubled, Severity: finding.Error, Card: cards[len(cards)-1], Count: x.counted(r), Total: present})
	}
}

func (x *examiner) addUnseen(d *probe.Device) {
	unseen := *d
	unseen.StockNumber = probe.Fact[int]{}
	c := &Card{Device: &unseen, Unused: NotSeen}
	f := Finding{Code: Missed, Severity: finding.Error, Card: c}
	if !d.Usable() {
		f.Code, f.Severity = Unusable, finding.Warning
	}
	// Few want their processor's graphics to compute, and a card passed to a virtual machine is meant to be.
	if d.Integrated.Value && d.Vendor != probe.Apple || d.Unusable == probe.PassedOn {
		f.Severity = finding.Info
	}
	if x.config.NoGPUs {
		c.Unused = NoGPUs
	} else {
		x.add(f)
	}
	x.Cards = append(x.Cards, c)
}

// findTwins finds, without a probe, a card that two drivers offer.
func (x *examiner) findTwins(cards []*Card) {
	for i, c := range cards {
		if c.Unused == "" && !c.Slice && slices.ContainsFunc(cards[:i], func(o *Card) bool { return o.Unused == "" && samePlace(o.Device, c.Device) }) {
			x.add(Finding{Code: Doubled, Severity: finding.Error, Card: c, Count: 2, Total: 1})
		}
	}
	if n := len(cards); n > 0 && x.counted(cards[0].Resource()) > n && len(x.config.Coprocs) == 0 {
		x.add(Finding{Code: Doubled, Severity: finding.Warning, Card: cards[n-1], Count: x.counted(cards[0].Resource()), Total: n})
	}
}

// cardsOf returns the cards of a kind on which the client starts tasks, now or after a restart.
func (x *examiner) cardsOf(r wire.Resource) (cards []*Card) {
	for _, c := range x.Cards {
		if c.Resource() == r && (c.Unused == "" || c.Unused == AwaitsRestart) {
			cards = append(cards, c)
		}
	}
	return cards
}

// cardsNumbered returns the cards that the client means. It gives no number when it uses only one.
func (x *examiner) cardsNumbered(gpuType string, numbers []int) (cards []*Card) {
	for _, c := range x.Cards {
		if c.Resource().Type() == gpuType && c.StockNumber.Known() && (slices.Contains(numbers, c.Number()) || len(numbers) == 0 && c.Unused == "") {
			cards = append(cards, c)
		}
	}
	if len(numbers) == 0 && len(cards) > 1 {
		return nil
	}
	return cards
}

package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

func (d *Diagnosis) findCards() {
	for _, r := range wire.GPUs() {
		var cards []*Card
		for _, dev := range d.Seen.Usable(probe.Vendor(r)) {
			cards = append(cards, &Card{Device: dev, Key: dev.ID + " " + dev.Name.Value})
		}
		d.markUnused(r, cards)
		d.Cards = append(d.Cards, cards...)
		if d.Probed != nil {
			d.compare(r, cards)
		} else {
			d.findTwins(cards)
		}
	}
}

// counted returns how many cards of a kind the client used when it last started.
func (d *Diagnosis) counted(r wire.Resource) int {
	if block := d.Dir.Coprocs.Of(r); block != nil {
		return block.Count
	}
	return 0
}

// markUnused works out which cards the client uses. It chooses when it starts,
// so its count may disagree with cc_config.xml as it now is.
func (d *Diagnosis) markUnused(r wire.Resource, cards []*Card) {
	allowed := d.Seen.Keep(func(dev *probe.Device) bool { return !d.Config.Ignores(typeOf(dev), dev.StockNumber.Value) })
	best, chosen := coproc.StockChoice(allowed, r, d.Config.UseAllGPUs)
	_, alike := coproc.StockChoice(allowed, r, false)
	among := func(list []*probe.Device, c *Card) bool {
		return slices.ContainsFunc(list, func(dev *probe.Device) bool { return dev.ID == c.ID })
	}
	rank := func(c *Card) int {
		return slices.Index([]bool{best != nil && best.ID == c.ID, among(alike, c), among(chosen, c), !d.Config.Ignores(r.Type(), c.Number()), true}, true)
	}
	counted := d.counted(r)
	for i, c := range slices.SortedStableFunc(slices.Values(cards), func(a, b *Card) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(b.Memory().Value, a.Memory().Value))
	}) {
		inUse := i < counted || counted == 0 && among(chosen, c)
		switch {
		case d.Config.NoGPUs:
			c.Unused = NoGPUs
		case d.Config.Ignores(r.Type(), c.Number()):
			c.Unused, c.Changed = Ignored, inUse && d.Running
		case inUse:
		case !d.Config.UseAllGPUs:
			c.Unused = Lesser
		case !among(chosen, c):
			c.Unused = NotSeen // it lacks the OpenCL that the best card has
		case d.Running:
			c.Unused, c.Changed = AwaitsRestart, true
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
func (d *Diagnosis) compare(r wire.Resource, cards []*Card) {
	var ours []*probe.Device
	for i := range d.Probed.Devices {
		if dev := &d.Probed.Devices[i]; dev.Vendor == probe.Vendor(r) {
			ours = append(ours, dev)
		}
	}
	present, theirs := len(ours), slices.Clone(cards)
	for _, match := range []func(a, b *probe.Device) bool{
		samePlace,
		func(a, b *probe.Device) bool { return mayBeSame(a, b) && a.Name.Value == b.Name.Value },
		mayBeSame,
	} {
		theirs = slices.DeleteFunc(theirs, func(c *Card) bool {
			i := slices.IndexFunc(ours, func(dev *probe.Device) bool { return match(c.Device, dev) })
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
	d.checkSurplus(r, cards, theirs, present)
	for _, dev := range ours {
		unseen := *dev
		unseen.StockNumber = probe.Fact[int]{}
		c := &Card{Device: &unseen, Unused: NotSeen, Unseen: true}
		if d.Cards = append(d.Cards, c); d.Config.NoGPUs {
			c.Unused = NoGPUs
		}
	}
}

// checkSurplus judges the client's cards that match none of ours.
func (d *Diagnosis) checkSurplus(r wire.Resource, cards, unmatched []*Card, present int) {
	for _, c := range unmatched {
		switch {
		case c.Unused != "":
		case present > 0 && (!c.PCIAddress.Known() || slices.ContainsFunc(cards, func(o *Card) bool { return o != c && samePlace(o.Device, c.Device) })):
			d.Doubles = append(d.Doubles, Double{Card: c, Counted: len(cards), Present: present})
		default:
			c.Gone = true
		}
	}
	if len(unmatched) == 0 && len(cards) > 0 && d.counted(r) > present && len(d.Config.Coprocs) == 0 {
		d.Doubles = append(d.Doubles, Double{Card: cards[len(cards)-1], Counted: d.counted(r), Present: present})
	}
}

// findTwins finds, without a probe, a card that two drivers offer.
func (d *Diagnosis) findTwins(cards []*Card) {
	for i, c := range cards {
		if c.Unused == "" && !c.Slice && slices.ContainsFunc(cards[:i], func(o *Card) bool { return o.Unused == "" && samePlace(o.Device, c.Device) }) {
			d.Doubles = append(d.Doubles, Double{Card: c, Counted: 2, Present: 1})
		}
	}
	if n := len(cards); n > 0 && d.counted(cards[0].Resource()) > n && len(d.Config.Coprocs) == 0 {
		d.Doubles = append(d.Doubles, Double{Doubtful: true, Card: cards[n-1], Counted: d.counted(cards[0].Resource()), Present: n})
	}
}

// CardsOf returns the cards of a kind on which the client starts tasks, now or after a restart.
func (d *Diagnosis) CardsOf(r wire.Resource) (cards []*Card) {
	for _, c := range d.Cards {
		if c.Resource() == r && (c.Unused == "" || c.Unused == AwaitsRestart) {
			cards = append(cards, c)
		}
	}
	return cards
}

// cardsNumbered returns the cards that the client means. It gives no number when it uses only one.
func (d *Diagnosis) cardsNumbered(gpuType string, numbers []int) (cards []*Card) {
	for _, c := range d.Cards {
		if c.Resource().Type() == gpuType && c.StockNumber.Known() && (slices.Contains(numbers, c.Number()) || len(numbers) == 0 && c.Unused == "") {
			cards = append(cards, c)
		}
	}
	if len(numbers) == 0 && len(cards) > 1 {
		return nil
	}
	return cards
}

package engine

import (
	"cmp"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/place"
	"github.com/fetchagent/fetchagent/internal/version"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
)

// Rules are the judgements that the engine makes of cards and tasks. With
// others than its own, it plays another client.
type Rules interface {
	// Brand is the client's name in requests.
	Brand() string
	// Card returns what placement knows of a card.
	Card(*probe.Device) place.Card
	// CanRun reports whether a card that is reported may run a task fetched with a description.
	CanRun(fetchedWith coproc.Description, gpuRAM int64, card *probe.Device) bool
	// Meets reports whether a card is, to the byte, all that a description promised.
	Meets(fetchedWith coproc.Description, card *probe.Device) bool
	// Margin returns how long before its deadline a task that was allowed so many seconds should be done.
	Margin(allowed float64, b fetch.Buffer) float64
	// Stalled reports whether a GPU task is given up, whose last still seconds brought no progress.
	Stalled(elapsed, estimate, still float64) bool
	// Strikes returns what a failure counts against the version on its devices.
	Strikes(stalled bool) int
	// Speed returns the FLOPS to expect after a task has been timed. 0 is unknown, in known too.
	Speed(known, flop, seconds float64) float64
}

type ownRules struct{}

func (c *Config) rules() Rules { return cmp.Or[Rules](c.Rules, ownRules{}) }

var clientBrand = "fetchagent " + version.String()

func (ownRules) Brand() string { return clientBrand }

func (ownRules) Card(d *probe.Device) place.Card {
	return place.Card{FLOPS: d.PeakFLOPS.Value, Memory: d.UsableMemory.Or(d.BoardMemory).Value}
}

func (ownRules) CanRun(d coproc.Description, gpuRAM int64, card *probe.Device) bool {
	return d.CanRun(gpuRAM, card)
}

func (ownRules) Meets(d coproc.Description, card *probe.Device) bool { return d.TrueOf(card) }

func (ownRules) Margin(allowed float64, _ fetch.Buffer) float64 { return place.Margin(allowed) }

// A task has stalled when it is stallFactor times past its estimate, and
// has made no progress for as long as the estimate, or stallFloor if that is longer.
const stallFactor, stallFloor = 5, 30 * minute

func (ownRules) Stalled(elapsed, estimate, still float64) bool {
	return elapsed > stallFactor*estimate && still > max(estimate, stallFloor)
}

// Strikes counts a stall for more, as it has cost hours.
func (ownRules) Strikes(stalled bool) int {
	if stalled {
		return 2
	}
	return 1
}

// Speed averages times and not speeds, which one task that ends early would dominate.
func (ownRules) Speed(known, flop, seconds float64) float64 {
	const weight = 0.3
	return 1 / ((1-weight)/cmp.Or(known, flop/seconds) + weight*seconds/flop)
}

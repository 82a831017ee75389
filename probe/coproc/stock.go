package coproc

import (
	"cmp"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// StockChoice returns the card that the stock client would describe for a GPU
// resource, and the cards that it would use. For cards that cc_config.xml
// ignores, pass a Host without them. best is nil if there is no card.
//
// For a host read from the client's files, the client is the one that wrote
// them. For any other it is 8.3.0.
func StockChoice(h probe.Host, r wire.Resource, useAllGPUs bool) (best *probe.Device, used []*probe.Device) {
	return stockChoice(h.Usable(probe.Vendor(r)), useAllGPUs)
}

func stockChoice(cards []*probe.Device, useAll bool) (best *probe.Device, used []*probe.Device) {
	// Once CUDA or CAL has found a card, those that only OpenCL offers are not seen.
	if slices.ContainsFunc(cards, hasNativeAPI) {
		cards = slices.DeleteFunc(slices.Clone(cards), func(c *probe.Device) bool { return !hasNativeAPI(c) })
	}
	if len(cards) == 0 {
		return nil, nil
	}
	best = slices.MaxFunc(cards, func(a, b *probe.Device) int {
		ra, rb := rankOf(a), rankOf(b)
		return cmp.Or(slices.Compare(ra.generation[:], rb.generation[:]),
			cmp.Compare(ra.memory, rb.memory), cmp.Compare(a.PeakFLOPS.Value, b.PeakFLOPS.Value))
	})
	top := rankOf(best)
	for _, c := range cards {
		r := rankOf(c)
		similar := r.generation == top.generation && float64(r.memory) >= 0.7*float64(top.memory)
		if (useAll || similar) && (best.OpenCL == nil || c.OpenCL != nil) {
			used = append(used, c)
		}
	}
	return best, used
}

func hasNativeAPI(c *probe.Device) bool { return c.CUDA != nil || c.CAL != nil }

// rank is what the stock client compares cards by, before their speed.
type rank struct {
	generation [2]int
	memory     int64
}

func rankOf(c *probe.Device) rank {
	switch {
	case c.CUDA != nil:
		return rank{[2]int{hundreds(c.ComputeCapability.Value), cudaNumber(c.CUDAVersion.Value)}, stockAvailable(c)}
	case c.CAL != nil && c.CAL.DoublePrecision:
		return rank{[2]int{1}, c.Memory().Value}
	case c.CAL != nil:
		return rank{memory: c.Memory().Value}
	default:
		return rank{[2]int{hundreds(c.OpenCLVersion.Value)}, usableMemory(c)}
	}
}

// stockAvailable is the stock client's available_ram. Where one of its files
// gives the figure, that counts. Otherwise it is what 8.3.0 would find: that asks
// CUDA through a 32-bit call, and so takes 6 GB and 4 GB for alike. 7.20.5 does not.
func stockAvailable(c *probe.Device) int64 {
	for i := range c.Sightings {
		if s := &c.Sightings[i]; s.Source == probe.CUDA && s.FreeMemory > 0 {
			return int64(s.FreeMemory)
		}
	}
	free := c.FreeMemory.Or(c.UsableMemory).Or(c.BoardMemory).Value
	switch {
	case c.CUDA != nil:
		return min(free, math.MaxUint32)
	case c.CAL == nil && c.OpenCL != nil:
		return c.OpenCL.GlobalMemSize
	default:
		return free
	}
}

func stockClass(r wire.Resource, cards []*probe.Device, useAll bool) Class {
	best, used := stockChoice(cards, useAll)
	memory := usableMemory(best)
	if best.CAL != nil {
		memory = best.Memory().Value
	}
	b := block(best, memory)
	b.Count, b.AvailableRAM = len(used), stockAvailable(best)
	return Class{b, Describe(r, &b), used, used}
}

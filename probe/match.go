package probe

import (
	"cmp"
	"slices"
	"strings"
)

// group holds the sightings of one card.
type group []Sighting

func (g group) has(test func(*Sighting) bool) bool {
	for i := range g {
		if test(&g[i]) {
			return true
		}
	}
	return false
}

func (g group) from(sources ...Source) bool {
	return g.has(func(s *Sighting) bool { return slices.Contains(sources, s.Source) })
}

// address returns the fullest PCI address that any source gave.
func (g group) address() string {
	var address string
	for i := range g {
		if len(g[i].PCIAddress) > len(address) {
			address = g[i].PCIAddress
		}
	}
	return address
}

// gather sorts sightings into cards. The sources with the surest identities go first.
func gather(observations []Observation) []group {
	var groups []group
	for _, source := range []Source{Sysfs, ProcNVIDIA, KFD, NVML, CUDA, OpenCL, CAL} {
		for _, o := range observations {
			if o.Source == source {
				for _, list := range lists(o.Cards) {
					groups = join(groups, list)
				}
			}
		}
	}
	return splitSlicedCards(groups)
}

// lists splits an observation's GPUs by OpenCL platform. No list has a card twice.
func lists(cards []Sighting) [][]Sighting {
	var all [][]Sighting
	for _, s := range cards {
		i := slices.IndexFunc(all, func(l []Sighting) bool {
			return l[0].Platform == s.Platform && l[0].PlatformNumber == s.PlatformNumber
		})
		switch {
		case s.CPU, s.Source == Sysfs && isConsoleChip(&s):
		case i < 0:
			all = append(all, []Sighting{s})
		default:
			all[i] = append(all[i], s)
		}
	}
	return all
}

// join gives each sighting of a list to the card that it is most like, the
// surest pairs first and ties in order. What is left over are new cards.
func join(groups []group, list []Sighting) []group {
	type pair struct{ sighting, group, score int }
	var pairs []pair
	for i := range list {
		s := &list[i]
		// Once NVML has shown a card to be sliced, what is seen at its address is a slice.
		s.Slice = s.Slice || s.PCIAddress != "" && slices.ContainsFunc(groups, func(g group) bool {
			return g[0].Slice && g.address() == s.PCIAddress
		})
		for j, g := range groups {
			if score := likeness(s, g); score > 0 {
				pairs = append(pairs, pair{i, j, score})
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(b.score, a.score) })
	placed, taken := make([]bool, len(list)), make([]bool, len(groups))
	for _, p := range pairs {
		if !placed[p.sighting] && !taken[p.group] {
			placed[p.sighting], taken[p.group] = true, true
			groups[p.group] = append(groups[p.group], list[p.sighting])
		}
	}
	for i, s := range list {
		if !placed[i] {
			groups = append(groups, group{s})
		}
	}
	return groups
}

// The weight of each kind of evidence that two sightings are of one card.
// Each outweighs all those below it together.
const (
	lastResort = 1 << iota
	nothingAgainst
	sameIndex
	sameKind // both integrated, or neither
	sameMemory
	sameName
	sameChip
	sameStockNumber
	sameAddress
	sameUUID
)

// likeness scores a sighting against a card. Zero means that it is another card.
func likeness(s *Sighting, g group) int {
	if s.Vendor != g[0].Vendor || s.Slice != g[0].Slice {
		return 0
	}
	score, doubted := nothingAgainst, false
	for i := range g {
		score |= evidence(s, &g[i])
		doubted = doubted || differ(s, &g[i])
	}
	known := g.address()
	switch located := s.PCIAddress != "" && known != ""; {
	case located && sameSlot(s.PCIAddress, known):
		return score | sameAddress
	case located && (score < sameUUID || s.Vendor != NVIDIA):
		// Under WSL and in virtual machines NVIDIA's APIs can disagree on the
		// address. Other drivers have given every card of a model one UUID.
		return 0
	case score >= sameStockNumber:
		return score
	case doubted && (s.Vendor == NVIDIA || !g.from(Sysfs)):
		return 0
	case doubted:
		// PCI lists every card, so a doubtful match beats inventing one.
		return lastResort
	}
	return score
}

func evidence(a, b *Sighting) int {
	score := 0
	add := func(weight int, same bool) {
		if same {
			score |= weight
		}
	}
	add(sameUUID, a.UUID != "" && bareUUID(a.UUID) == bareUUID(b.UUID))
	add(sameStockNumber, a.Source != b.Source && equal(a.StockNumber, b.StockNumber))
	add(sameChip, a.calTarget() >= 0 && a.calTarget() == b.calTarget() || a.GFXTarget != "" && a.GFXTarget == b.GFXTarget)
	add(sameName, related(a.Name, b.Name))
	add(sameMemory, near(a.memory(), b.memory()))
	add(sameKind, equal(a.integrated(), b.integrated()))
	add(sameIndex, b.Source != NVML && equal(a.Index, b.Index))
	return score
}

// differ reports whether two sightings without a common key look like different cards.
func differ(a, b *Sighting) bool {
	switch {
	case a.Source != b.Source && unequal(a.StockNumber, b.StockNumber), unequal(a.integrated(), b.integrated()):
		return true
	case a.Vendor == NVIDIA:
		// One driver is behind all of NVIDIA's APIs, and gives one name.
		named := a.Name != "" && b.Name != "" && b.Source != Sysfs && !a.Slice
		return named && !related(a.Name, b.Name)
	case a.OpenCL != nil && b.OpenCL != nil && !related(a.Name, b.Name):
		// ROCm counts pairs of compute units where Mesa counts each.
		m, n := a.OpenCL.ComputeUnits, b.OpenCL.ComputeUnits
		return m == 0 || m != n && m != 2*n && n != 2*m
	}
	return false
}

func equal[T comparable](a, b *T) bool   { return a != nil && b != nil && *a == *b }
func unequal[T comparable](a, b *T) bool { return a != nil && b != nil && *a != *b }

// sameSlot compares addresses, of which one may lack its domain.
func sameSlot(a, b string) bool {
	return a == b || strings.HasSuffix(a, ":"+b) || strings.HasSuffix(b, ":"+a)
}

func bareUUID(uuid string) string {
	return strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(uuid), "gpu-"), "mig-")
}

// related reports whether two names are the same but for a maker's prefix, or
// a remark in brackets such as Mesa adds.
func related(a, b string) bool {
	core := func(name string) string {
		name, _, _ = strings.Cut(name, " (")
		return strings.TrimPrefix(strings.TrimPrefix(name, "NVIDIA "), "AMD ")
	}
	return a != "" && strings.EqualFold(core(a), core(b))
}

// near allows for the driver's share of a board.
func near(a, b Size) bool { return a > 0 && b > 0 && float64(min(a, b)) >= 0.9*float64(max(a, b)) }

func (s *Sighting) memory() Size { return cmp.Or(s.BoardMemory, s.UsableMemory) }

// integrated is what the source says, or what the address or the chip implies.
func (s *Sighting) integrated() *bool {
	const intelIGPU = "00:02.0"
	switch {
	case s.Integrated != nil:
		return s.Integrated
	case s.Vendor == Intel && s.PCIAddress != "":
		return new(sameSlot(s.PCIAddress, intelIGPU))
	case s.Vendor == Apple, s.GFXTarget != "":
		return new(s.Vendor == Apple || isAPU(s.GFXTarget))
	}
	return nil
}

// splitSlicedCards replaces each card that has MIG slices by them. They keep what PCI says of it.
func splitSlicedCards(groups []group) []group {
	sliced := map[string]group{}
	for _, g := range groups {
		if g[0].Slice && g.address() != "" {
			sliced[g.address()] = nil
		}
	}
	groups = slices.DeleteFunc(groups, func(g group) bool {
		_, isParent := sliced[g.address()]
		if isParent = isParent && !g[0].Slice; isParent && g[0].Source == Sysfs {
			sliced[g.address()] = g[:1]
		}
		return isParent
	})
	for i, g := range groups {
		groups[i] = append(g, sliced[g.address()]...)
	}
	return groups
}

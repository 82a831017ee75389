package probe

import (
	"slices"
	"strconv"
	"strings"
)

// PCIID returns the vendor's number on the PCI bus, or 0.
func (v Vendor) PCIID() int64 {
	switch v {
	case NVIDIA:
		return 0x10de
	case AMD:
		return 0x1002
	case Intel:
		return 0x8086
	default:
		return 0
	}
}

// vendorOfID returns the vendor with a PCI number, or "".
func vendorOfID(id int64) Vendor {
	for _, v := range []Vendor{NVIDIA, AMD, Intel} {
		if v.PCIID() == id {
			return v
		}
	}
	return ""
}

// VendorOfName returns the vendor that the name of a card or a company points to, or "".
func VendorOfName(name string) Vendor {
	for _, word := range words(name) {
		switch word {
		case "nvidia", "geforce", "quadro", "tesla", "gtx", "rtx":
			return NVIDIA
		case "amd", "ati", "radeon", "firepro", "advanced":
			return AMD
		case "intel":
			return Intel
		case "apple":
			return Apple
		}
	}
	return ""
}

func words(s string) []string {
	return strings.FieldsFunc(strings.ToLower(s), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
}

// calChip is a chip that CAL knows, with the block of PCI device IDs that its boards use.
type calChip struct {
	name            string
	firstID, lastID uint64
}

// calChips is indexed by CAL's target.
var calChips = []calChip{
	{"R600", 0x9400, 0x940f}, {"RV610", 0x94c0, 0x94cf}, {"RV630", 0x9580, 0x959f}, {"RV670", 0x9500, 0x951f},
	{name: "R700"}, {"RV770", 0x9440, 0x946f}, {"RV710", 0x9540, 0x955f}, {"RV730", 0x9480, 0x949f},
	{"Cypress", 0x6880, 0x689f}, {"Juniper", 0x68a0, 0x68bf}, {"Redwood", 0x68c0, 0x68df}, {"Cedar", 0x68e0, 0x68ff},
	{name: "Sumo"}, {name: "SuperSumo"}, {name: "Wrestler"}, {"Cayman", 0x6700, 0x671f},
	{name: "Kauai"}, {"Barts", 0x6720, 0x673f}, {"Turks", 0x6740, 0x675f}, {"Caicos", 0x6760, 0x677f},
	{"Tahiti", 0x6780, 0x679f}, {"Pitcairn", 0x6800, 0x681f}, {"Capeverde", 0x6820, 0x683f}, {name: "Devastator"},
	{name: "Scrapper"}, {"Oland", 0x6600, 0x663f}, {"Bonaire", 0x6640, 0x665f}, {name: "Spectre"},
	{name: "Spooky"}, {name: "Kalindi"}, {"Hainan", 0x6660, 0x667f}, {name: "Curacao"},
	{"Hawaii", 0x67a0, 0x67bf}, {name: "Skunk"}, {name: "Tonga"}, {name: "Vesuvius"},
	{name: "Tobago"}, {name: "Trinidad"}, {name: "Grenada"}, {name: "Fiji"},
}

// CALChip returns the name of the chip with a CAL target, or "".
func CALChip(target int) string {
	if target < 0 || target >= len(calChips) {
		return ""
	}
	return calChips[target].name
}

// CALTargetOf returns the target of the chip that a card's name mentions, or -1.
func CALTargetOf(name string) int {
	for _, word := range words(name) {
		// The stock client writes RV730 as R730, and R600 as RV600.
		word = strings.Replace(word, "rv", "r", 1)
		if i := slices.IndexFunc(calChips, func(c calChip) bool {
			return strings.Replace(strings.ToLower(c.name), "rv", "r", 1) == word
		}); i >= 0 {
			return i
		}
	}
	return -1
}

// calTarget returns the chip that a sighting of an AMD card points to, or -1.
func (s *Sighting) calTarget() int {
	switch {
	case s.Vendor != AMD:
		return -1
	case s.CAL != nil:
		return s.CAL.Target
	case s.OpenCL != nil:
		return CALTargetOf(s.OpenCL.Name)
	}
	id, err := strconv.ParseUint(strings.TrimPrefix(s.PCIID, "1002:"), 16, 16)
	return slices.IndexFunc(calChips, func(c calChip) bool { return err == nil && id > 0 && c.firstID <= id && id <= c.lastID })
}

// isAPU reports whether a gfx target is built only into processors.
func isAPU(gfx string) bool {
	return slices.Contains([]string{
		"gfx700", "gfx703", "gfx705", "gfx801", "gfx810", "gfx902", "gfx909", "gfx90c",
		"gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103",
	}, gfx) || strings.HasPrefix(gfx, "gfx115")
}

// isConsoleChip reports whether a PCI device only draws a server's or a virtual machine's console.
func isConsoleChip(s *Sighting) bool {
	const es1000, rageXL = "1002:515e", "1002:4752"
	return s.Vendor == Other || s.PCIID == es1000 || s.PCIID == rageXL
}

// peakFLOPS works out single-precision speed as the stock client does, since
// projects have tuned their plan classes to its figures.
func peakFLOPS(d *Device) float64 {
	var cl OpenCLInfo
	if d.OpenCL != nil {
		cl = *d.OpenCL
	}
	unitCycles := float64(cl.ComputeUnits) * float64(cl.MaxClockMHz) * 1e6
	switch {
	case d.Vendor == NVIDIA:
		perCycle := flopsPerSMCycle(d.ComputeCapability.Value)
		if a := d.CUDA; a != nil {
			if peak := float64(a.Multiprocessors) * float64(a.ClockKHz) * 1e3 * perCycle; sanePeak(peak) {
				return peak
			}
		}
		return unitCycles * perCycle
	case d.CAL != nil && d.CAL.SIMDs > 0:
		return float64(d.CAL.SIMDs) * float64(d.CAL.WavefrontSize) * 5 * float64(d.CAL.EngineClockMHz) * 1e6
	case d.Vendor == AMD && cl.AMDSIMDPerComputeUnit > 0:
		return unitCycles * 2 * float64(cl.AMDSIMDPerComputeUnit) * float64(cl.AMDSIMDWidth) * float64(cl.AMDSIMDInstructionWidth)
	case d.Vendor == AMD:
		return unitCycles * 80
	default:
		return unitCycles * 8
	}
}

func sanePeak(flops float64) bool { return flops >= minPeakFLOPS && flops <= maxPeakFLOPS }

// flopsPerSMCycle is cores times operations a core, or 0 if the capability is unknown.
func flopsPerSMCycle(cc Version) float64 {
	switch {
	case cc.Major == 0:
		return 0
	case cc.Major == 1:
		return 8 * 3
	case cc == Version{2, 0}:
		return 32 * 2
	case cc.Major == 2:
		return 48 * 2
	case cc.Major == 3:
		return 192 * 2
	case cc == Version{6, 0}, cc.Major == 7, cc == Version{8, 0}:
		return 64 * 2
	default:
		return 128 * 2
	}
}

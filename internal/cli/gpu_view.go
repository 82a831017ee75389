package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
)

// GPU is one card.
type GPU struct {
	ID            string       `json:"id"`
	Vendor        probe.Vendor `json:"vendor"`
	Name          string       `json:"name"`
	Usable        bool         `json:"usable"`
	UnusableCause *probe.Cause `json:"unusable_cause"`
	PCIAddress    *string      `json:"pci_address"`
	PCIID         *string      `json:"pci_id"`
	UUID          *string      `json:"uuid"`
	Integrated    *bool        `json:"integrated"`
	MIGSlice      bool         `json:"mig_slice"`

	DeviceNum   *int `json:"device_num"`
	CUDAOrdinal *int `json:"cuda_ordinal"`
	NVMLIndex   *int `json:"nvml_index"`
	OpenCLIndex *int `json:"opencl_index"`
	CALIndex    *int `json:"cal_index"`

	VRAM       *int64 `json:"vram_bytes"`
	UsableVRAM *int64 `json:"usable_vram_bytes"`
	FreeVRAM   *int64 `json:"free_vram_bytes"`

	ComputeCapability *probe.Version `json:"compute_capability"`
	CUDAVersion       *probe.Version `json:"cuda_version"`
	OpenCLVersion     *probe.Version `json:"opencl_version"`
	DriverVersion     *string        `json:"driver_version"`
	CALVersion        *string        `json:"cal_version"`
	CALTarget         *int           `json:"cal_target"`
	CALChip           *string        `json:"cal_chip"`
	GFXTarget         *string        `json:"gfx_target"`
	FP64              *bool          `json:"fp64"`
	PeakFLOPS         *float64       `json:"peak_flops"`

	// Sources gives the source of each of the keys above that is known.
	Sources   map[string]probe.Source `json:"sources"`
	Conflicts []GPUConflict           `json:"conflicts"`
}

// GPUConflict is a value that a source gave and the merge did not take.
type GPUConflict struct {
	Key    string       `json:"key"`
	Source probe.Source `json:"source"`
	Value  string       `json:"value"`
}

func newGPU(d *probe.Device) GPU {
	g := GPU{
		ID: d.ID, Vendor: d.Vendor, Name: d.Name.Value, Usable: d.Usable(), UnusableCause: output.OrNull(d.Unusable),
		PCIAddress: d.PCIAddress.Ptr(), PCIID: d.PCIID.Ptr(), UUID: d.UUID.Ptr(), Integrated: d.Integrated.Ptr(), MIGSlice: d.Slice,
		DeviceNum: d.StockNumber.Ptr(), CUDAOrdinal: d.CUDAOrdinal.Ptr(), NVMLIndex: d.NVMLIndex.Ptr(),
		OpenCLIndex: d.OpenCLIndex.Ptr(), CALIndex: d.CALIndex.Ptr(),
		VRAM: d.BoardMemory.Ptr(), UsableVRAM: d.UsableMemory.Ptr(), FreeVRAM: d.FreeMemory.Ptr(),
		ComputeCapability: d.ComputeCapability.Ptr(), CUDAVersion: d.CUDAVersion.Ptr(), OpenCLVersion: d.OpenCLVersion.Ptr(),
		DriverVersion: d.DriverVersion.Ptr(), CALVersion: d.CALVersion.Ptr(), CALTarget: d.CALTarget.Ptr(),
		GFXTarget: d.GFXTarget.Ptr(), FP64: d.FP64.Ptr(), PeakFLOPS: d.PeakFLOPS.Ptr(),
		Sources: map[string]probe.Source{}, Conflicts: []GPUConflict{},
	}
	if d.CALTarget.Known() {
		g.CALChip = output.OrNull(probe.CALChip(d.CALTarget.Value))
	}
	for _, f := range factsOf(d) {
		if f.source != "" {
			g.Sources[f.key] = f.source
		}
		for _, c := range d.Conflicts {
			if c.Fact == f.field {
				g.Conflicts = append(g.Conflicts, GPUConflict{f.key, c.Source, c.Value})
			}
		}
	}
	return g
}

// gpuFact is one fact of a card, under its names in Go, in JSON and for people.
type gpuFact struct {
	field, key, label string
	value             string // "" if unknown
	source            probe.Source
	others            []string
}

func wordFact[T comparable](field, key, label string, f probe.Fact[T], words func(T) string) gpuFact {
	return gpuFact{field: field, key: key, label: label, value: factText(f, words), source: f.Source}
}

// factText is "" for an unknown fact.
func factText[T comparable](f probe.Fact[T], words func(T) string) string {
	if !f.Known() {
		return ""
	}
	return words(f.Value)
}

func asIs[T any](v T) string { return fmt.Sprint(v) }

func yesOrNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

func calTargetWords(target int) string {
	if chip := probe.CALChip(target); chip != "" {
		return fmt.Sprintf("%d (%s)", target, chip)
	}
	return fmt.Sprint(target)
}

// factsOf lists the facts that a card of its vendor can have.
func factsOf(d *probe.Device) []gpuFact {
	facts := []gpuFact{
		wordFact("Name", "name", "Name", d.Name, asIs),
		wordFact("PCIAddress", "pci_address", "PCI address", d.PCIAddress, asIs),
		wordFact("PCIID", "pci_id", "PCI ID", d.PCIID, asIs),
		wordFact("UUID", "uuid", "UUID", d.UUID, asIs),
		wordFact("Integrated", "integrated", "Integrated", d.Integrated, yesOrNo),
		wordFact("StockNumber", "device_num", "BOINC's number", d.StockNumber, asIs),
		wordFact("BoardMemory", "vram_bytes", "Memory on the board", d.BoardMemory, words.Megabytes),
		wordFact("UsableMemory", "usable_vram_bytes", "Usable memory", d.UsableMemory, words.Megabytes),
		wordFact("FreeMemory", "free_vram_bytes", "Free memory", d.FreeMemory, words.Megabytes),
		wordFact("FP64", "fp64", "Double precision", d.FP64, yesOrNo),
		wordFact("PeakFLOPS", "peak_flops", "Peak speed", d.PeakFLOPS, words.Speed),
		wordFact("DriverVersion", "driver_version", "Driver", d.DriverVersion, asIs),
		wordFact("OpenCLVersion", "opencl_version", "OpenCL", d.OpenCLVersion, asIs),
		wordFact("OpenCLIndex", "opencl_index", "OpenCL's number", d.OpenCLIndex, asIs),
	}
	switch d.Vendor {
	case probe.NVIDIA:
		facts = append(facts,
			wordFact("CUDAVersion", "cuda_version", "CUDA", d.CUDAVersion, asIs),
			wordFact("ComputeCapability", "compute_capability", "Compute capability", d.ComputeCapability, asIs),
			wordFact("CUDAOrdinal", "cuda_ordinal", "CUDA's number", d.CUDAOrdinal, asIs),
			wordFact("NVMLIndex", "nvml_index", "NVML's number", d.NVMLIndex, asIs))
	case probe.AMD:
		facts = append(facts,
			wordFact("GFXTarget", "gfx_target", "gfx target", d.GFXTarget, asIs),
			wordFact("CALVersion", "cal_version", "CAL", d.CALVersion, asIs),
			wordFact("CALTarget", "cal_target", "CAL target", d.CALTarget, calTargetWords),
			wordFact("CALIndex", "cal_index", "CAL's number", d.CALIndex, asIs))
	}
	for i := range facts {
		for _, c := range d.Conflicts {
			if c.Fact == facts[i].field {
				facts[i].others = append(facts[i].others, fmt.Sprintf("%s: %s", c.Source, conflictWords(c)))
			}
		}
	}
	return facts
}

func conflictWords(c probe.Conflict) string {
	if n, err := strconv.ParseInt(c.Value, 10, 64); err == nil && strings.HasSuffix(c.Fact, "Memory") {
		return words.Megabytes(n)
	}
	return cmp.Or(map[string]string{"true": "yes", "false": "no"}[c.Value], c.Value)
}

// writeGPUs writes a line for each card.
func writeGPUs(w io.Writer, indent string, h probe.Host) {
	if len(h.Devices) == 0 {
		fmt.Fprintln(w, indent+"No GPU found.")
		return
	}
	output.Table(w, indent, []string{"Card", "Name", "Memory", "Usable", "fp64", "Peak", "Runs"}, output.List(h.Devices, func(d probe.Device) []string {
		board := cmp.Or(factText(d.BoardMemory, words.Megabytes), "?")
		if d.Integrated.Value && !d.BoardMemory.Known() {
			board = "shared"
		}
		return []string{
			d.ID, d.Name.Value, board, cmp.Or(factText(d.UsableMemory, words.Megabytes), "?"),
			cmp.Or(factText(d.FP64, yesOrNo), "?"), cmp.Or(factText(d.PeakFLOPS, words.Speed), "?"), offeredBy(&d),
		}
	}))
}

func offeredBy(d *probe.Device) string {
	if !d.Usable() {
		return "nothing: unusable"
	}
	var apis []string
	add := func(offered bool, name, version, note string) {
		if text := strings.TrimSpace(name + " " + version); offered && note != "" {
			apis = append(apis, text+" ("+note+")")
		} else if offered {
			apis = append(apis, text)
		}
	}
	add(d.CUDA != nil, "CUDA", factText(d.CUDAVersion, asIs), factText(d.ComputeCapability, func(v probe.Version) string { return "cc " + v.String() }))
	add(d.CAL != nil, "CAL target", cmp.Or(factText(d.CALTarget, calTargetWords), "?"), "")
	add(d.OpenCL != nil, "OpenCL", factText(d.OpenCLVersion, asIs), d.GFXTarget.Value)
	return strings.Join(apis, ", ")
}

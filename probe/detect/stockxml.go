package detect

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/cuda"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// stockVendors names each vendor's block, and its OpenCL records in coproc_info.xml.
var stockVendors = []struct {
	vendor        probe.Vendor
	block, openCL string
}{
	{probe.NVIDIA, "coproc_cuda", "nvidia_opencl"},
	{probe.AMD, "coproc_ati", "ati_opencl"},
	{probe.Intel, "coproc_intel_gpu", "intel_gpu_opencl"},
	{probe.Apple, "coproc_apple_gpu", "apple_gpu_opencl"},
	{probe.Other, "", "other_opencl"},
}

const bestOnly = "The file describes only each vendor's best card, so the others that it counts are unknown. coproc_info.xml tells them apart."

// section parses one element of a text that may be very large. It is nil if there is none.
func section(text, name string) (*boincxml.Element, error) {
	at := strings.Index(text, "<"+name+">")
	if at < 0 {
		return nil, nil
	}
	doc, err := boincxml.Parse(text[at:], name)
	if err != nil {
		return nil, err
	}
	if !doc.Complete {
		return nil, fmt.Errorf("it is cut off inside <%s>", name)
	}
	return doc.Root, nil
}

// parseStock reads coproc_info.xml, which has a record for each card, and the
// files that have one block for each vendor.
func parseStock(text string, twins bool) (probe.Host, error) {
	hostInfo, err := section(text, "host_info")
	if err != nil {
		return probe.Host{}, err
	}
	coprocs, err := section(text, "coprocs")
	if err != nil {
		return probe.Host{}, err
	}
	for _, root := range []string{"scheduler_request", "client_state"} {
		// The end may have held the GPUs.
		if coprocs == nil && (hostInfo == nil || root == "scheduler_request") && strings.Contains(text, "<"+root+">") && !strings.Contains(text, "</"+root+">") {
			return probe.Host{}, fmt.Errorf("it is cut off inside <%s>", root)
		}
	}
	all, about := sightings{}, ""
	byVendor := hostInfo != nil || strings.Contains(text, "<scheduler_request>")
	for _, v := range stockVendors {
		first := 0
		for e := range coprocs.All(v.block) {
			if byVendor && e != coprocs.Child(v.block) {
				continue // the last block replaces the others
			}
			n, err := all.addBlock(v.vendor, e, first, byVendor, twins)
			if err != nil {
				return probe.Host{}, err
			}
			if first += n; n > 1 {
				about = bestOnly
			}
		}
		for e := range coprocs.All(v.openCL) {
			all.add(probe.OpenCL, openCLRecord(v.vendor, e))
		}
	}
	var info wire.HostInfo
	boincxml.Decode(coprocs, &info) // coproc_info.xml has the OpenCL CPUs here
	boincxml.Decode(hostInfo, &info)
	for _, cpu := range info.OpenCLCPUs {
		all.add(probe.OpenCL, probe.Sighting{CPU: true, PlatformVendor: cpu.PlatformVendor, OpenCL: new(probe.OpenCLInfo(cpu.Device))})
	}
	h, err := all.merge(about)
	h.System, h.Benchmark = systemOf(&info, text), probe.Benchmark{FLOPS: info.FLOPS, IOPS: info.IOPS, MeasuredAt: int64(info.BenchmarkedAt)}
	return h, err
}

var (
	platformName = regexp.MustCompile(`<platform_name>\s*([^<\s]+)`)
	altPlatform  = regexp.MustCompile(`<alt_platform>\s*(?:<name>\s*)?([^<\s]+)`)
)

func systemOf(info *wire.HostInfo, text string) probe.System {
	s := probe.System{
		OSName: info.OSName, OSVersion: info.OSVersion,
		CPUs: max(info.CPUs, 0), CPUVendor: info.CPUVendor, CPUModel: info.CPUModel, CPUFeatures: info.CPUFeatures,
		Cache: probe.Size(max(info.Cache, 0)), Memory: probe.Size(max(info.Memory, 0)), Swap: probe.Size(max(info.Swap, 0)),
	}
	// The platforms stand together, and a pattern is slow over a large file.
	if at := strings.Index(text, "<platform_name>"); at >= 0 {
		text = text[at:min(len(text), at+4096)]
		if m := platformName.FindStringSubmatch(text); m != nil && m[1] != wire.AnonymousPlatform {
			s.Platform = strings.Clone(m[1])
		}
		for _, m := range altPlatform.FindAllStringSubmatch(text, -1) {
			s.AltPlatforms = append(s.AltPlatforms, strings.Clone(m[1]))
		}
	}
	return s
}

// stockBlock is a block with what the client adds to it in its own files.
type stockBlock struct {
	wire.Coproc
	Slots []struct {
		Bus    int `boinc:"bus_id"`
		Device int `boinc:"device_id"`
		Domain int `boinc:"domain_id"`
	} `boinc:"pci_info"`
}

// addBlock adds the cards that a block stands for, numbered from first, and returns how many.
func (all sightings) addBlock(vendor probe.Vendor, e *boincxml.Element, first int, byVendor, twins bool) (int, error) {
	var b stockBlock
	boincxml.Decode(e, &b)
	n := b.Count
	if !byVendor {
		n = max(n, 1) // coproc_info.xml gives AMD's cards a count of 0
	}
	if first+n > probe.MaxCards {
		return 0, errTooManyCards
	}
	for i := range n {
		card := probe.Sighting{Vendor: vendor, Name: cmp.Or(b.Name, b.Model), Index: new(first + i), StockNumber: new(first + i), PeakFLOPS: b.PeakFLOPS}
		if i < len(b.Slots) && (b.Slots[i].Bus != 0 || b.Slots[i].Device != 0 || b.Slots[i].Domain != 0) {
			card.PCIAddress = probe.Address(b.Slots[i].Domain, b.Slots[i].Bus, b.Slots[i].Device, 0)
		}
		if i > 0 && !twins {
			all.addUndescribed(card, b.HaveCUDA || !b.HaveOpenCL && vendor == probe.NVIDIA, b.HaveCAL || !b.HaveOpenCL && vendor == probe.AMD, b.HaveOpenCL)
			continue
		}
		// Clients before version 7 wrote no have_ flags.
		switch {
		case vendor == probe.NVIDIA && (b.HaveCUDA || !b.HaveOpenCL):
			all.add(probe.CUDA, cudaSighting(card, &b.Coproc))
		case vendor == probe.AMD && (b.HaveCAL || !b.HaveOpenCL):
			s := card
			s.CAL, s.FreeMemory = new(probe.CALInfo(b.CAL)), probe.Size(b.AvailableRAM)
			all.add(probe.CAL, s)
		}
		if b.OpenCL != nil {
			card.Platform, card.OpenCL = string(vendor), new(probe.OpenCLInfo(*b.OpenCL))
			all.add(probe.OpenCL, card)
		} else if byVendor && (b.HaveOpenCL || vendor == probe.Intel || vendor == probe.Apple) {
			card.Platform, card.OpenCL, card.UsableMemory = string(vendor), &probe.OpenCLInfo{Available: true}, probe.Size(b.AvailableRAM)
			all.add(probe.OpenCL, card)
		}
	}
	return max(n, 0), nil
}

// addUndescribed adds a card that is only counted. The client counts none that lacks an API of the best, and all share its driver.
func (all sightings) addUndescribed(like probe.Sighting, hasCUDA, hasCAL, hasOpenCL bool) {
	card := probe.Sighting{Vendor: like.Vendor, Index: like.Index, StockNumber: like.StockNumber, PCIAddress: like.PCIAddress, Undescribed: true}
	if s := card; hasCUDA {
		if n := len(all[probe.CUDA]); n > 0 {
			s.DriverVersion, s.CUDAVersion = all[probe.CUDA][n-1].DriverVersion, all[probe.CUDA][n-1].CUDAVersion
		}
		s.CUDA = &probe.CUDAInfo{}
		all.add(probe.CUDA, s)
	}
	if s := card; hasCAL {
		s.CAL = &probe.CALInfo{Target: -1}
		all.add(probe.CAL, s)
	}
	if hasOpenCL || !hasCUDA && !hasCAL {
		card.Platform, card.OpenCL = string(card.Vendor), &probe.OpenCLInfo{Available: true}
		all.add(probe.OpenCL, card)
	}
}

func cudaSighting(s probe.Sighting, b *wire.Coproc) probe.Sighting {
	triple := func(text string) (n [3]int) {
		_, _ = fmt.Sscan(text, &n[0], &n[1], &n[2]) // what is not there stays 0
		return n
	}
	s.UsableMemory, s.FreeMemory = probe.Size(b.TotalGlobalMem), probe.Size(b.AvailableRAM)
	s.ComputeCapability, s.CUDAVersion = probe.Version{Major: b.Major, Minor: b.Minor}, cuda.Version(b.CUDAVersion)
	if b.DriverVersion > 0 {
		s.DriverVersion = fmt.Sprintf("%d.%02d", b.DriverVersion/100, b.DriverVersion%100)
	}
	s.CUDA = &probe.CUDAInfo{
		Multiprocessors: b.Multiprocessors, ClockKHz: b.ClockRateKHz, WarpSize: b.WarpSize, DeviceOverlap: b.DeviceOverlap,
		SharedMemPerBlock: int(b.SharedMemPerBlock), RegsPerBlock: b.RegsPerBlock, MemPitch: int(b.MemPitch),
		MaxThreadsPerBlock: b.MaxThreadsPerBlock, MaxThreadsDim: triple(b.MaxThreadsDim), MaxGridSize: triple(b.MaxGridSize),
		TotalConstMem: int(b.TotalConstMem), TextureAlignment: int(b.TextureAlignment),
	}
	return s
}

func openCLRecord(vendor probe.Vendor, e *boincxml.Element) probe.Sighting {
	var r struct {
		wire.OpenCL
		StockNumber *int    `boinc:"device_num"`
		Index       *int    `boinc:"opencl_device_index"`
		PeakFLOPS   float64 `boinc:"peak_flops"`
	}
	boincxml.Decode(e, &r)
	return probe.Sighting{
		Vendor: vendor, Index: r.Index, StockNumber: r.StockNumber, PeakFLOPS: r.PeakFLOPS,
		// The file has no platform's name, and its version serves as well to tell platforms apart.
		Platform: cmp.Or(r.PlatformVersion, string(vendor)), OpenCL: new(probe.OpenCLInfo(r.OpenCL)),
	}
}

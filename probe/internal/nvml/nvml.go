// Package nvml asks NVIDIA's management library, the one source of the memory
// on the board. Linux builds with cgo go through go-nvml, and others call the
// same functions directly.
package nvml

import (
	"fmt"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/cuda"
	"github.com/fetchagent/fetchagent/probe/internal/dynlib"
)

var library = dynlib.Names{
	"linux":   {"libnvidia-ml.so.1", "/usr/lib/wsl/lib/libnvidia-ml.so.1", "libnvidia-ml.so"},
	"windows": {"nvml.dll", `C:\Program Files\NVIDIA Corporation\NVSMI\nvml.dll`},
}

// errDriverNotLoaded is ordinary where the libraries are installed and there is no card.
const errDriverNotLoaded = 9

var meanings = map[int32]string{
	4:  "permission denied",
	18: "the library and the kernel driver are of different versions; a restart usually cures that",
}

// api is the part of NVML that is asked, over a type of device handle. A
// function whose call fails, or is not in the library, returns zero.
type api[H any] interface {
	gauges[H]
	start() (status int32)
	count() (n int, status int32)
	driverVersion() string
	cudaVersion() int
	device(index int) (H, bool)
	slices(H) []H

	name(H) string
	uuid(H) string
	pci(H) (pciInfo, bool)
	memory(H) memoryInfo
	capability(H) probe.Version
}

// pciInfo is nvmlPciInfo_t, with room for its longest form. The address as
// text is empty on older drivers, so the numbers are used.
type pciInfo struct {
	_                       [16]byte
	domain, bus, device, id uint32
	_                       [36]byte
}

// memoryInfo is nvmlMemory_v2_t.
type memoryInfo struct {
	version, _               uint32
	total, reserved, free, _ uint64
}

// Observe lists the cards, with a card's MIG slices in its place.
func Observe() probe.Observation {
	lib, err := dynlib.Open(library)
	if err != nil {
		return dynlib.Unopened(err)
	}
	var lacking []string
	for _, name := range []string{"nvmlSystemGetDriverVersion", "nvmlDeviceGetName", "nvmlDeviceGetMemoryInfo"} {
		if !lib.Has(name) {
			lacking = append(lacking, name)
		}
	}
	return observe(newAPI(lib), lacking)
}

func observe[H any](a api[H], lacking []string) probe.Observation {
	if status := a.start(); status == errDriverNotLoaded {
		return probe.Observation{Outcome: probe.Absent, Detail: "the kernel driver is not loaded"}
	} else if status != 0 {
		return dynlib.Failure("nvmlInit", status, meanings)
	}
	n, status := a.count()
	if status != 0 {
		return dynlib.Failure("nvmlDeviceGetCount", status, meanings)
	}
	if o, absurd := dynlib.Miscount(int64(n)); absurd {
		return o
	}
	driver := probe.Sighting{DriverVersion: a.driverVersion(), CUDAVersion: cuda.Version(a.cudaVersion())}
	var cards []probe.Sighting
	lost := 0
	for i := range n {
		handle, ok := a.device(i)
		if !ok {
			lost++
			continue
		}
		card := driver
		card.ComputeCapability = a.capability(handle)
		if p, ok := a.pci(handle); ok {
			card.PCIAddress = probe.Address(int(p.domain), int(p.bus), int(p.device), 0)
			if p.id&0xffff == uint32(probe.NVIDIA.PCIID()) {
				card.PCIID = fmt.Sprintf("%04x:%04x", p.id&0xffff, p.id>>16)
			}
		}
		parts := a.slices(handle)
		if card.Slice = len(parts) > 0; !card.Slice {
			parts = []H{handle}
		}
		for number, part := range parts {
			s, m := card, a.memory(part)
			if s.Index = new(i); s.Slice {
				s.Index = new(number)
			}
			s.Name, s.UUID, s.BoardMemory, s.FreeMemory = a.name(part), a.uuid(part), probe.Size(m.total), probe.Size(m.free)
			if m.reserved > 0 && m.reserved < m.total {
				s.UsableMemory = probe.Size(m.total - m.reserved)
			}
			cards = append(cards, s)
		}
	}
	o := dynlib.Answer(cards, lacking)
	if lost > 0 {
		o.Detail = fmt.Sprintf("%d of its %d cards did not answer", lost, n)
	}
	return o
}

// maxSlices bounds a garbled count. A card has seven at most.
const maxSlices = 64

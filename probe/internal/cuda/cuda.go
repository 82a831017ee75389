// Package cuda asks the CUDA driver API. It makes no context, which would cost
// time and memory on every card.
package cuda

import (
	"strings"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/dynlib"
)

var library = dynlib.Names{
	"linux":   {"libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1", "libcuda.so"},
	"windows": {"nvcuda.dll"},
}

const errNoDevice = 100

var meanings = map[int32]string{
	34:  "the library is a toolkit's stub",
	803: "the library and the kernel driver are of different versions; a restart usually cures that",
	804: "the library is too new for the kernel driver",
	999: "the nvidia-uvm kernel module may need loading again, as after a suspend",
}

// Device attributes, by their numbers in cuda.h.
const (
	maxThreadsPerBlock = 1
	maxBlockDimX       = 2 // Y and Z follow
	maxGridDimX        = 5 // Y and Z follow
	sharedMemory       = 8
	constantMemory     = 9
	warpSize           = 10
	maxPitch           = 11
	registersPerBlock  = 12
	clockRate          = 13
	textureAlignment   = 14
	gpuOverlap         = 15
	multiprocessors    = 16
	integrated         = 18
	pciBus             = 33
	pciDevice          = 34
	pciDomain          = 50
	capabilityMajor    = 75
	capabilityMinor    = 76
)

type api struct {
	start        func(flags uint32) int32
	version      func(version *int32) int32
	count        func(n *int32) int32
	device       func(device *int32, ordinal int32) int32
	name         func(name *byte, size uint32, device int32) int32
	totalMemory  func(bytes *uint64, device int32) int32
	getAttribute func(value *int32, attribute, device int32) int32
	capability   func(major, minor *int32, device int32) int32
	uuid         func(uuid *[16]byte, device int32) int32 // nil before CUDA 9.2
}

// Observe lists the cards in CUDA's order.
func Observe() probe.Observation {
	lib, err := dynlib.Open(library)
	if err != nil {
		return dynlib.Unopened(err)
	}
	a := bind(lib)
	if status := a.start(0); status == errNoDevice {
		return lib.Answer(nil)
	} else if status != 0 {
		return dynlib.Failure("cuInit", status, meanings)
	}
	var n, version int32
	if status := a.count(&n); status != 0 {
		return dynlib.Failure("cuDeviceGetCount", status, meanings)
	}
	if o, absurd := dynlib.Miscount(int64(n)); absurd {
		return o
	}
	a.version(&version)
	var cards []probe.Sighting
	for ordinal := range n {
		var device int32
		if a.device(&device, ordinal) == 0 {
			s := a.describe(device)
			s.Index, s.CUDAVersion = new(int(ordinal)), Version(int(version))
			cards = append(cards, s)
		}
	}
	return lib.Answer(cards)
}

// Version decodes CUDA's way of writing a version: 12040 is 12.4.
func Version(n int) probe.Version { return probe.Version{Major: n / 1000, Minor: n % 1000 / 10} }

func bind(lib *dynlib.Library) *api {
	a := new(api)
	dynlib.Bind(lib, &a.start, "cuInit")
	dynlib.Bind(lib, &a.version, "cuDriverGetVersion")
	dynlib.Bind(lib, &a.count, "cuDeviceGetCount")
	dynlib.Bind(lib, &a.device, "cuDeviceGet")
	dynlib.Bind(lib, &a.name, "cuDeviceGetName")
	dynlib.Bind(lib, &a.totalMemory, "cuDeviceTotalMem_v2", "cuDeviceTotalMem")
	dynlib.Bind(lib, &a.getAttribute, "cuDeviceGetAttribute")
	dynlib.Bind(lib, &a.capability, "cuDeviceComputeCapability")
	if lib.Has("cuDeviceGetUuid") || lib.Has("cuDeviceGetUuid_v2") {
		// Only the second form tells MIG slices apart.
		dynlib.Bind(lib, &a.uuid, "cuDeviceGetUuid_v2", "cuDeviceGetUuid")
	}
	return a
}

func (a *api) attribute(device, attribute int32) (int, bool) {
	var value int32
	if a.getAttribute(&value, attribute, device) != 0 {
		return 0, false
	}
	return int(value), true
}

func (a *api) describe(device int32) probe.Sighting {
	get := func(attribute int32) int {
		value, _ := a.attribute(device, attribute)
		return value
	}
	triple := func(x int32) [3]int { return [3]int{get(x), get(x + 1), get(x + 2)} }
	s := probe.Sighting{
		Name:              dynlib.Text(256, func(name *byte, size uint32) int32 { return a.name(name, size, device) }),
		ComputeCapability: probe.Version{Major: get(capabilityMajor), Minor: get(capabilityMinor)},
		CUDA: &probe.CUDAInfo{
			Multiprocessors: get(multiprocessors), ClockKHz: get(clockRate), SharedMemPerBlock: get(sharedMemory),
			RegsPerBlock: get(registersPerBlock), WarpSize: get(warpSize), MemPitch: get(maxPitch),
			MaxThreadsPerBlock: get(maxThreadsPerBlock), MaxThreadsDim: triple(maxBlockDimX), MaxGridSize: triple(maxGridDimX),
			TotalConstMem: get(constantMemory), TextureAlignment: get(textureAlignment), DeviceOverlap: get(gpuOverlap),
		},
	}
	var major, minor int32
	if s.ComputeCapability.Major == 0 && a.capability(&major, &minor, device) == 0 { // before CUDA 5
		s.ComputeCapability = probe.Version{Major: int(major), Minor: int(minor)}
	}
	var memory uint64
	if a.totalMemory(&memory, device) == 0 {
		s.UsableMemory = probe.Size(memory)
	}
	if value, ok := a.attribute(device, integrated); ok {
		s.Integrated = new(value != 0)
	}
	if bus, ok := a.attribute(device, pciBus); ok {
		s.PCIAddress = probe.Address(get(pciDomain), bus, get(pciDevice), 0)
	}
	var uuid [16]byte
	if a.uuid != nil && a.uuid(&uuid, device) == 0 && uuid != [16]byte{} {
		if s.UUID = "GPU-" + dynlib.UUID(uuid); strings.Contains(s.Name, " MIG ") {
			s.UUID = "MIG-" + dynlib.UUID(uuid)
		}
	}
	return s
}

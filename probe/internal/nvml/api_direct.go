package nvml

import (
	"unsafe"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/dynlib"
)

// direct calls the library without cgo. It is in every build, so that a test can hold it against go-nvml.
type direct struct {
	gaugeCalls
	init          func() int32
	getCount      func(n *uint32) int32
	getDriver     func(text *byte, size uint32) int32
	getCUDA       func(version *int32) int32
	getDevice     func(index uint32, device *uintptr) int32
	getSliceCount func(device uintptr, n *uint32) int32
	getSlice      func(device uintptr, index uint32, slice *uintptr) int32
	getName       func(device uintptr, text *byte, size uint32) int32
	getUUID       func(device uintptr, text *byte, size uint32) int32
	getPCI        func(device uintptr, info *pciInfo) int32
	getMemory     func(device uintptr, totalFreeUsed *[3]uint64) int32
	getMemoryV2   func(device uintptr, info *memoryInfo) int32
	getCapability func(device uintptr, major, minor *int32) int32
}

func newDirect(lib *dynlib.Library) api[uintptr] {
	b := new(direct)
	b.bind(lib)
	dynlib.Bind(lib, &b.init, "nvmlInit_v2", "nvmlInit")
	dynlib.Bind(lib, &b.getCount, "nvmlDeviceGetCount_v2", "nvmlDeviceGetCount")
	dynlib.Bind(lib, &b.getDriver, "nvmlSystemGetDriverVersion")
	dynlib.Bind(lib, &b.getCUDA, "nvmlSystemGetCudaDriverVersion")
	dynlib.Bind(lib, &b.getDevice, "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetHandleByIndex")
	dynlib.Bind(lib, &b.getSliceCount, "nvmlDeviceGetMaxMigDeviceCount")
	dynlib.Bind(lib, &b.getSlice, "nvmlDeviceGetMigDeviceHandleByIndex")
	dynlib.Bind(lib, &b.getName, "nvmlDeviceGetName")
	dynlib.Bind(lib, &b.getUUID, "nvmlDeviceGetUUID")
	dynlib.Bind(lib, &b.getPCI, "nvmlDeviceGetPciInfo_v3", "nvmlDeviceGetPciInfo_v2", "nvmlDeviceGetPciInfo")
	dynlib.Bind(lib, &b.getMemory, "nvmlDeviceGetMemoryInfo")
	dynlib.Bind(lib, &b.getMemoryV2, "nvmlDeviceGetMemoryInfo_v2")
	dynlib.Bind(lib, &b.getCapability, "nvmlDeviceGetCudaComputeCapability")
	return b
}

func (b *direct) start() int32 { return b.init() }

func (b *direct) count() (int, int32) {
	var n uint32
	status := b.getCount(&n)
	return int(n), status
}

func (b *direct) driverVersion() string { return dynlib.Text(80, b.getDriver) }

func (b *direct) cudaVersion() int {
	var version int32
	b.getCUDA(&version)
	return int(version)
}

func (b *direct) device(index int) (d uintptr, ok bool) {
	ok = b.getDevice(uint32(index), &d) == 0
	return d, ok
}

func (b *direct) slices(d uintptr) []uintptr {
	var n uint32
	b.getSliceCount(d, &n)
	var all []uintptr
	for i := range min(n, maxSlices) {
		var slice uintptr
		if b.getSlice(d, i, &slice) == 0 {
			all = append(all, slice)
		}
	}
	return all
}

func (b *direct) name(d uintptr) string {
	return dynlib.Text(96, func(text *byte, size uint32) int32 { return b.getName(d, text, size) })
}

func (b *direct) uuid(d uintptr) string {
	return dynlib.Text(96, func(text *byte, size uint32) int32 { return b.getUUID(d, text, size) })
}

func (b *direct) pci(d uintptr) (info pciInfo, ok bool) {
	ok = b.getPCI(d, &info) == 0
	return info, ok
}

func (b *direct) memory(d uintptr) memoryInfo {
	if m := (memoryInfo{version: 2<<24 | uint32(unsafe.Sizeof(memoryInfo{}))}); b.getMemoryV2(d, &m) == 0 {
		return m
	}
	if m := [3]uint64{}; b.getMemory(d, &m) == 0 {
		return memoryInfo{total: m[0], free: m[1]}
	}
	return memoryInfo{}
}

func (b *direct) capability(d uintptr) probe.Version {
	var major, minor int32
	if b.getCapability(d, &major, &minor) != 0 {
		return probe.Version{}
	}
	return probe.Version{Major: int(major), Minor: int(minor)}
}

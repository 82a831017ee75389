//go:build linux && cgo && !nodrivers

package nvml

import (
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/dynlib"
)

// binding goes through go-nvml, in which calling a function that the library
// lacks ends the process. So each call is guarded.
type binding struct {
	nvml.Interface
	lib *dynlib.Library
}

func newAPI(lib *dynlib.Library) api[nvml.Device] {
	return binding{nvml.New(nvml.WithLibraryPath(lib.Name)), lib}
}

func (b binding) has(symbols ...string) bool { return slices.ContainsFunc(symbols, b.lib.Has) }

// value makes a guarded call, and gives zero if it fails.
func value[T any](b binding, call func() (T, nvml.Return), symbols ...string) (result T, ok bool) {
	if b.has(symbols...) {
		if v, status := call(); status == nvml.SUCCESS {
			return v, true
		}
	}
	return result, false
}

func orZero[T any](v T, _ bool) T { return v }

func (b binding) start() int32 {
	if !b.has("nvmlInit_v2", "nvmlInit") {
		return dynlib.NoSymbol
	}
	return int32(b.Init())
}

func (b binding) count() (int, int32) {
	if !b.has("nvmlDeviceGetCount_v2", "nvmlDeviceGetCount") {
		return 0, dynlib.NoSymbol
	}
	n, status := b.DeviceGetCount()
	return n, int32(status)
}

func (b binding) driverVersion() string {
	return orZero(value(b, b.SystemGetDriverVersion, "nvmlSystemGetDriverVersion"))
}

func (b binding) cudaVersion() int {
	return orZero(value(b, b.SystemGetCudaDriverVersion, "nvmlSystemGetCudaDriverVersion"))
}

func (b binding) device(index int) (nvml.Device, bool) {
	return value(b, func() (nvml.Device, nvml.Return) { return b.DeviceGetHandleByIndex(index) },
		"nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetHandleByIndex")
}

func (b binding) slices(d nvml.Device) []nvml.Device {
	var all []nvml.Device
	for i := range min(orZero(value(b, d.GetMaxMigDeviceCount, "nvmlDeviceGetMaxMigDeviceCount")), maxSlices) {
		get := func() (nvml.Device, nvml.Return) { return d.GetMigDeviceHandleByIndex(i) }
		if slice, ok := value(b, get, "nvmlDeviceGetMigDeviceHandleByIndex"); ok {
			all = append(all, slice)
		}
	}
	return all
}

func (b binding) name(d nvml.Device) string { return orZero(value(b, d.GetName, "nvmlDeviceGetName")) }

func (b binding) uuid(d nvml.Device) string { return orZero(value(b, d.GetUUID, "nvmlDeviceGetUUID")) }

func (b binding) pci(d nvml.Device) (pciInfo, bool) {
	p, ok := value(b, d.GetPciInfo, "nvmlDeviceGetPciInfo_v3", "nvmlDeviceGetPciInfo_v2", "nvmlDeviceGetPciInfo")
	return pciInfo{domain: p.Domain, bus: p.Bus, device: p.Device, id: p.PciDeviceId}, ok
}

func (b binding) memory(d nvml.Device) memoryInfo {
	if m, ok := value(b, d.GetMemoryInfo_v2, "nvmlDeviceGetMemoryInfo_v2"); ok {
		return memoryInfo{total: m.Total, reserved: m.Reserved, free: m.Free}
	}
	m, _ := value(b, d.GetMemoryInfo, "nvmlDeviceGetMemoryInfo")
	return memoryInfo{total: m.Total, free: m.Free}
}

func (b binding) capability(d nvml.Device) probe.Version {
	return orZero(value(b, func() (v probe.Version, status nvml.Return) {
		v.Major, v.Minor, status = d.GetCudaComputeCapability()
		return v, status
	}, "nvmlDeviceGetCudaComputeCapability"))
}

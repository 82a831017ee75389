//go:build linux && cgo

package nvml

import (
	"testing"
	"unsafe"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// TestLayoutsAreNVIDIAs holds the structs that builds without cgo pass to the
// library against those that NVIDIA generated from its header.
func TestLayoutsAreNVIDIAs(t *testing.T) {
	p, m := pciInfo{}, memoryInfo{}
	np, nm := nvml.PciInfo{}, nvml.Memory_v2{}
	got := [...]uintptr{unsafe.Sizeof(p), unsafe.Offsetof(p.domain), unsafe.Offsetof(p.id), unsafe.Sizeof(m), unsafe.Sizeof(m.version), unsafe.Offsetof(m.total), unsafe.Offsetof(m.free)}
	want := [...]uintptr{unsafe.Sizeof(np), unsafe.Offsetof(np.Domain), unsafe.Offsetof(np.PciDeviceId), unsafe.Sizeof(nm), unsafe.Sizeof(nm.Version), unsafe.Offsetof(nm.Total), unsafe.Offsetof(nm.Free)}
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestGaugesAreNVIDIAs(t *testing.T) {
	p, old, np, nold, nu := processInfo{}, processInfoV1{}, nvml.ProcessInfo_v2{}, nvml.ProcessInfo_v1{}, nvml.Utilization{}
	got := [...]uintptr{
		unsafe.Sizeof(p), unsafe.Sizeof(p), unsafe.Offsetof(p.pid), unsafe.Offsetof(p.memory), unsafe.Sizeof(old), unsafe.Offsetof(old.memory),
		unsafe.Sizeof([2]uint32{}), 0, temperatureOfGPU, clockOfGraphics, errInsufficientSize,
		reasonIdle, reasonPowerCap, reasonSlowdown, reasonSoftHeat, reasonHardHeat, reasonPowerBrake,
	}
	want := [...]uintptr{
		unsafe.Sizeof(np), unsafe.Sizeof(nvml.ProcessInfo{}), unsafe.Offsetof(np.Pid), unsafe.Offsetof(np.UsedGpuMemory), unsafe.Sizeof(nold), unsafe.Offsetof(nold.UsedGpuMemory),
		unsafe.Sizeof(nu), unsafe.Offsetof(nu.Gpu), uintptr(nvml.TEMPERATURE_GPU), uintptr(nvml.CLOCK_GRAPHICS), uintptr(nvml.ERROR_INSUFFICIENT_SIZE),
		nvml.ClocksEventReasonGpuIdle, nvml.ClocksEventReasonSwPowerCap, nvml.ClocksThrottleReasonHwSlowdown, nvml.ClocksEventReasonSwThermalSlowdown,
		nvml.ClocksThrottleReasonHwThermalSlowdown, nvml.ClocksThrottleReasonHwPowerBrakeSlowdown,
	}
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

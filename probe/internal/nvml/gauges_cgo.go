//go:build linux && cgo && !nodrivers

package nvml

import "github.com/NVIDIA/go-nvml/pkg/nvml"

func (b binding) stop() {
	if b.has("nvmlShutdown") {
		_ = b.Shutdown()
	}
}

func (b binding) busyPercent(d nvml.Device) (uint32, bool) {
	u, ok := value(b, d.GetUtilizationRates, "nvmlDeviceGetUtilizationRates")
	return u.Gpu, ok
}

func (b binding) celsius(d nvml.Device) (uint32, bool) {
	return value(b, func() (uint32, nvml.Return) { return d.GetTemperature(nvml.TEMPERATURE_GPU) }, "nvmlDeviceGetTemperature")
}

func (b binding) milliwatts(d nvml.Device) (uint32, bool) {
	return value(b, d.GetPowerUsage, "nvmlDeviceGetPowerUsage")
}

func (b binding) milliwattLimit(d nvml.Device) (uint32, bool) {
	return value(b, d.GetEnforcedPowerLimit, "nvmlDeviceGetEnforcedPowerLimit")
}

func (b binding) clockMHz(d nvml.Device) (uint32, bool) {
	return value(b, func() (uint32, nvml.Return) { return d.GetClockInfo(nvml.CLOCK_GRAPHICS) }, "nvmlDeviceGetClockInfo")
}

func (b binding) clockReasons(d nvml.Device) (uint64, bool) {
	if b.has("nvmlDeviceGetCurrentClocksEventReasons") {
		reasons, status := d.GetCurrentClocksEventReasons()
		return reasons, status == nvml.SUCCESS
	}
	return value(b, d.GetCurrentClocksThrottleReasons, "nvmlDeviceGetCurrentClocksThrottleReasons")
}

func (b binding) computing(d nvml.Device) ([]processInfo, bool) {
	return b.processes(d.GetComputeRunningProcesses, "nvmlDeviceGetComputeRunningProcesses")
}

func (b binding) drawing(d nvml.Device) ([]processInfo, bool) {
	return b.processes(d.GetGraphicsRunningProcesses, "nvmlDeviceGetGraphicsRunningProcesses")
}

func (b binding) processes(call func() ([]nvml.ProcessInfo, nvml.Return), symbol string) (all []processInfo, ok bool) {
	list, ok := value(b, call, symbol+"_v3", symbol+"_v2", symbol)
	for _, p := range list {
		all = append(all, processInfo{pid: p.Pid, memory: p.UsedGpuMemory})
	}
	return all, ok
}

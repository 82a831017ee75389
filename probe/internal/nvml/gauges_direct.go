package nvml

import "github.com/fetchagent/fetchagent/probe/internal/dynlib"

// gaugeCalls is the rest of [direct].
type gaugeCalls struct {
	shutdown                 func() int32
	getUtilization           func(device uintptr, gpuAndMemory *[2]uint32) int32
	getTemperature, getClock func(device uintptr, which uint32, n *uint32) int32
	getPower, getPowerLimit  func(device uintptr, milliwatts *uint32) int32
	getReasons               func(device uintptr, reasons *uint64) int32
	getComputing, getDrawing func(device uintptr) ([]processInfo, bool)
}

const (
	temperatureOfGPU    = 0
	clockOfGraphics     = 0
	errInsufficientSize = 7
)

func (g *gaugeCalls) bind(lib *dynlib.Library) {
	dynlib.Bind(lib, &g.shutdown, "nvmlShutdown")
	dynlib.Bind(lib, &g.getUtilization, "nvmlDeviceGetUtilizationRates")
	dynlib.Bind(lib, &g.getTemperature, "nvmlDeviceGetTemperature")
	dynlib.Bind(lib, &g.getClock, "nvmlDeviceGetClockInfo")
	dynlib.Bind(lib, &g.getPower, "nvmlDeviceGetPowerUsage")
	dynlib.Bind(lib, &g.getPowerLimit, "nvmlDeviceGetEnforcedPowerLimit")
	dynlib.Bind(lib, &g.getReasons, "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")
	g.getComputing = bindProcesses(lib, "nvmlDeviceGetComputeRunningProcesses")
	g.getDrawing = bindProcesses(lib, "nvmlDeviceGetGraphicsRunningProcesses")
}

func bindProcesses(lib *dynlib.Library, symbol string) func(uintptr) ([]processInfo, bool) {
	if lib.Has(symbol+"_v3") || lib.Has(symbol+"_v2") {
		return lister[processInfo](lib, symbol+"_v3", symbol+"_v2")
	}
	list := lister[processInfoV1](lib, symbol)
	return func(d uintptr) (all []processInfo, ok bool) {
		old, ok := list(d)
		for _, p := range old {
			all = append(all, processInfo{pid: p.pid, memory: p.memory})
		}
		return all, ok
	}
}

// lister makes more room until the list fits. There is twice what the call is told, in case a driver's entries are larger.
func lister[P any](lib *dynlib.Library, symbols ...string) func(uintptr) ([]P, bool) {
	var call func(device uintptr, n *uint32, list *P) int32
	dynlib.Bind(lib, &call, symbols...)
	return func(d uintptr) ([]P, bool) {
		for room := uint32(16); room <= 1<<12; room *= 4 {
			list, n := make([]P, 2*room), room
			if status := call(d, &n, &list[0]); status == 0 && n <= room {
				return list[:n], true
			} else if status != errInsufficientSize {
				break
			}
		}
		return nil, false
	}
}

func (g *gaugeCalls) stop() { g.shutdown() }

func (g *gaugeCalls) busyPercent(d uintptr) (uint32, bool) {
	var rates [2]uint32
	ok := g.getUtilization(d, &rates) == 0
	return rates[0], ok
}

func (g *gaugeCalls) celsius(d uintptr) (n uint32, ok bool) {
	ok = g.getTemperature(d, temperatureOfGPU, &n) == 0
	return n, ok
}

func (g *gaugeCalls) milliwatts(d uintptr) (n uint32, ok bool) {
	ok = g.getPower(d, &n) == 0
	return n, ok
}

func (g *gaugeCalls) milliwattLimit(d uintptr) (n uint32, ok bool) {
	ok = g.getPowerLimit(d, &n) == 0
	return n, ok
}

func (g *gaugeCalls) clockMHz(d uintptr) (n uint32, ok bool) {
	ok = g.getClock(d, clockOfGraphics, &n) == 0
	return n, ok
}

func (g *gaugeCalls) clockReasons(d uintptr) (reasons uint64, ok bool) {
	ok = g.getReasons(d, &reasons) == 0
	return reasons, ok
}

func (g *gaugeCalls) computing(d uintptr) ([]processInfo, bool) { return g.getComputing(d) }

func (g *gaugeCalls) drawing(d uintptr) ([]processInfo, bool) { return g.getDrawing(d) }

// Package cal asks AMD's CAL runtime, which came with the Catalyst drivers.
package cal

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/dynlib"
)

var library = dynlib.Names{
	"linux":   {"libaticalrt.so", "libamdcalrt.so"},
	"windows": {"aticalrt64.dll", "amdcalrt64.dll"},
}

// attributes is CALdeviceattribs.
type attributes struct {
	size, target                                 uint32
	localRAM, uncachedRemoteRAM, cachedRemoteRAM uint32
	engineClock, memoryClock                     uint32
	wavefrontSize, simds, doublePrecision        uint32
	_                                            [5]uint32
	pitchAlignment, surfaceAlignment             uint32
}

// limits is CALdeviceinfo.
type limits struct{ _, width1D, width2D, height2D uint32 }

// status is CALdevicestatus.
type status struct {
	size, freeLocalRAM uint32
	_                  [2]uint32
}

type api struct {
	start      func() int32
	version    func(major, minor, release *uint32) int32
	count      func(n *uint32) int32
	attributes func(a *attributes, ordinal uint32) int32
	limits     func(l *limits, ordinal uint32) int32
	open       func(device *uint32, ordinal uint32) int32
	status     func(s *status, device uint32) int32
	close      func(device uint32) int32
}

// Observe lists the cards in CAL's order. CAL knows no names or addresses.
func Observe() probe.Observation {
	lib, err := dynlib.Open(library)
	if err != nil {
		return dynlib.Unopened(err)
	}
	var a api
	dynlib.Bind(lib, &a.start, "calInit")
	dynlib.Bind(lib, &a.version, "calGetVersion")
	dynlib.Bind(lib, &a.count, "calDeviceGetCount")
	dynlib.Bind(lib, &a.attributes, "calDeviceGetAttribs")
	dynlib.Bind(lib, &a.limits, "calDeviceGetInfo")
	dynlib.Bind(lib, &a.open, "calDeviceOpen")
	dynlib.Bind(lib, &a.status, "calDeviceGetStatus")
	dynlib.Bind(lib, &a.close, "calDeviceClose")
	if code := a.start(); code != 0 {
		return dynlib.Failure("calInit", code, map[int32]string{1: "CAL needs access to a running X server"})
	}
	var n, major, minor, release uint32
	if code := a.count(&n); code != 0 {
		return dynlib.Failure("calDeviceGetCount", code, nil)
	}
	if o, absurd := dynlib.Miscount(int64(n)); absurd {
		return o
	}
	common := probe.CALInfo{ATIRuntime: strings.Contains(lib.Name, "atical"), AMDRuntime: strings.Contains(lib.Name, "amdcal")}
	if a.version(&major, &minor, &release) == 0 {
		common.CALVersion = fmt.Sprintf("%d.%d.%d", major, minor, release)
	}
	var cards []probe.Sighting
	for ordinal := range n {
		if info := common; a.describe(&info, ordinal) {
			cards = append(cards, probe.Sighting{Index: new(int(ordinal)), FreeMemory: a.freeMemory(ordinal), CAL: &info})
		}
	}
	return lib.Answer(cards)
}

func (a *api) describe(info *probe.CALInfo, ordinal uint32) bool {
	at := attributes{size: uint32(unsafe.Sizeof(attributes{}))}
	if a.attributes(&at, ordinal) != 0 {
		return false
	}
	info.Target, info.DoublePrecision = int(at.target), at.doublePrecision != 0
	info.LocalRAMMB, info.UncachedRemoteRAMMB, info.CachedRemoteRAMMB = int(at.localRAM), int(at.uncachedRemoteRAM), int(at.cachedRemoteRAM)
	info.EngineClockMHz, info.MemoryClockMHz = int(at.engineClock), int(at.memoryClock)
	info.WavefrontSize, info.SIMDs = int(at.wavefrontSize), int(at.simds)
	info.PitchAlignment, info.SurfaceAlignment = int(at.pitchAlignment), int(at.surfaceAlignment)
	if l := (limits{}); a.limits(&l, ordinal) == 0 {
		info.MaxResource1DWidth, info.MaxResource2DWidth, info.MaxResource2DHeight = int(l.width1D), int(l.width2D), int(l.height2D)
	}
	return true
}

func (a *api) freeMemory(ordinal uint32) probe.Size {
	var device uint32
	if a.open(&device, ordinal) != 0 {
		return 0
	}
	defer a.close(device)
	s := status{size: uint32(unsafe.Sizeof(status{}))}
	if a.status(&s, device) != 0 {
		return 0
	}
	return probe.Size(s.freeLocalRAM) << 20
}

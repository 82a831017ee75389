package selection

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// The tags from which classes read video memory.
const (
	ramFromCUDA      = "totalGlobalMem"
	ramFromOpenCL    = "global_mem_size"
	ramFromAvailable = "available_ram"
)

// vendor returns the GPU that a class tests, and whether the server runs that
// vendor's own checks: it does so only for some spellings of the type.
func (s *spec) vendor(h *machine) (k kind, ownChecks bool) {
	switch t := s.GPUType; {
	case t == "amd" || t == "ati":
		return amd, true
	case t == "nvidia":
		return nvidia, true
	case strings.HasPrefix(t, "intel"):
		return intel, true
	case t == "apple":
		return apple, true
	}
	for k := nvidia; k < kinds; k++ {
		name := k.resource().Type()
		if s.gpuType == nil && name == s.GPUType || s.gpuType != nil && h.count[k] > 0 && s.gpuType.MatchString(name) {
			return k, false
		}
	}
	return cpu, false
}

func (s *spec) testGPU(f *fit) {
	k, ownChecks := s.vendor(f.host)
	// The other spellings test the card, but yield a version that counts as CPU work.
	if ownChecks && k != apple || s.GPUType == "apple_gpu" {
		f.kind = k
	}
	if k == cpu {
		f.require(false, Failure{Check: CheckGPU, NeedText: cmp.Or(s.GPUTypePattern, s.GPUType)})
		return
	}
	card := f.card(k)
	if card == nil {
		return
	}
	var seen reading
	if ownChecks {
		seen = s.testVendor(f, k, card)
	} else {
		s.testGPUInWSL(f, k.resource().Type())
	}
	if s.OpenCL {
		seen.ram, seen.ramTag = float64(openCL(card).GlobalMemSize), ramFromOpenCL
		if f.require(card.HaveOpenCL, Failure{Check: CheckHasOpenCL}) {
			s.testOpenCL(&f.checklist, openCL(card))
		}
	}
	f.videoMemory(s.MinGPURAMMB*mb, seen.ram, seen.ramTag)
	if seen.driver != 0 {
		within(&f.checklist, seen.driverCheck, seen.driver, s.MinDriver, s.MaxDriver)
	}
	peak := peakFLOPS(k, card)
	if peak <= 0 || peak > 1e15 {
		peak = 100e9
	}
	within(&f.checklist, CheckGPUSpeed, peak, s.MinPeakFLOPS, s.MaxPeakFLOPS)
	s.useGPU(f, peak, seen.ram)
}

// reading is where a class finds a card's memory and driver. Some find neither.
type reading struct {
	ram         float64
	ramTag      string
	driver      int
	driverCheck Check
}

func (s *spec) testVendor(f *fit, k kind, card *wire.Coproc) (seen reading) {
	if s.MinGPURAMMB != 0 {
		f.advise(k, 0, s.MinGPURAMMB*mb)
	}
	if s.MinDriver != 0 && (k == nvidia || k == amd) {
		f.advise(k, max(s.MinDriver, -s.MinDriver), 0)
	}
	switch k {
	case nvidia:
		within(&f.checklist, CheckCapability, capability(card), s.MinCapability, s.MaxCapability)
		if s.CUDA {
			within(&f.checklist, CheckCUDA, card.CUDAVersion, s.MinCUDA, s.MaxCUDA)
		}
		seen = reading{float64(card.TotalGlobalMem), ramFromCUDA, card.DriverVersion, CheckDriver}
	case amd:
		seen = reading{float64(openCL(card).GlobalMemSize), ramFromOpenCL, s.testCAL(f, card), CheckCAL}
	case apple:
		within(&f.checklist, CheckMetal, card.MetalSupport, s.MinMetal, 0)
		return seen
	}
	s.testGPUInWSL(f, string(k.resource()))
	return seen
}

// testCAL returns the version of CAL, which stands in for the driver's.
func (s *spec) testCAL(f *fit, card *wire.Coproc) (version int) {
	if s.NeedsATILibs || s.NeedsAMDLibs {
		f.calLibraries(card, s.NeedsATILibs)
	}
	f.require(!s.WithoutOpenCL || !card.HaveOpenCL, Failure{Check: CheckNoOpenCL})
	within(&f.checklist, CheckCALTarget, card.Target, s.MinCALTarget, s.MaxCALTarget)
	if card.HaveCAL {
		version = calVersion(card)
		f.require(len(numbers(card.CALVersion)) >= 3, Failure{Check: CheckCALLibraries, NeedText: "CAL", HaveText: card.CALVersion})
	}
	return version
}

func (s *spec) testOpenCL(l *checklist, device *wire.OpenCL) {
	// A device that names no version passes the bounds.
	if version := openCLVersion(device); version != 0 {
		within(l, CheckOpenCL, version, s.MinOpenCL, s.MaxOpenCL)
		if s.MinOpenCLRevision != 0 || s.MaxOpenCLRevision != 0 {
			within(l, CheckOpenCLRevision, openCLRevision(device), s.MinOpenCLRevision, s.MaxOpenCLRevision)
		}
	}
	l.require(!s.FP64 || device.DoubleFPConfig != 0, Failure{Check: CheckFP64})
}

func (s *spec) useGPU(f *fit, peak, ram float64) {
	f.gpuRAM = cmp.Or(s.UsedGPURAMMB, s.MinGPURAMMB) * mb
	gpus := cmp.Or(s.GPUs, 1)
	if gpus < 0 {
		gpus = math.Floor(ram/f.gpuRAM) * f.gpuRAM / ram
	} else if text, set := f.host.custom[s.GPUShareTag]; set {
		share, _ := strconv.ParseFloat(strings.TrimSpace(text), 64)
		gpus *= cmp.Or(share, 1)
	}
	gpuFLOPS := s.PeakScale * gpus * peak
	f.split(gpuFLOPS, s.CPUFraction)
	f.flops *= s.SpeedScale
	f.cpus = cmp.Or(s.CPUs, f.cpus)
	f.peak = gpuFLOPS + f.cpus*f.host.cappedFLOPS
	if f.kind != cpu {
		f.gpus = gpus
	}
}

// split sets the speed and CPU use of a program that does a fraction of its
// operations on the CPU, and the rest on the GPU, one after the other.
func (f *fit) split(gpuFLOPS, cpuFraction float64) {
	cpuFLOPS := f.host.cappedFLOPS
	weighted := cpuFraction*gpuFLOPS + (1-cpuFraction)*cpuFLOPS
	f.flops = cpuFLOPS * gpuFLOPS / weighted
	f.cpus = cpuFraction * gpuFLOPS / weighted
}

// card returns the host's block for a vendor, or fails and returns nil.
func (f *fit) card(k kind) *wire.Coproc {
	if f.require(f.host.count[k] > 0, Failure{Check: CheckGPU, NeedText: string(k.resource())}) {
		return f.host.cards[k]
	}
	return nil
}

func (f *fit) videoMemory(need, have float64, tag string) {
	f.require(have >= need, Failure{Check: CheckGPURAM, Need: need, Have: have, HaveText: tag})
}

func (f *fit) calLibraries(card *wire.Coproc, namedATI bool) {
	if namedATI {
		f.require(card.ATIRuntime, Failure{Check: CheckCALLibraries, NeedText: "aticalrt"})
	} else {
		f.require(card.AMDRuntime, Failure{Check: CheckCALLibraries, NeedText: "amdcalrt"})
	}
}

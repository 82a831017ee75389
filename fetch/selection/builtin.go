package selection

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// builtIn returns the test of a class that the server has without a
// plan_class_spec.xml, or nil. It goes by parts of the name, in this order.
func builtIn(name string) func(*fit) {
	has := func(word string) bool { return strings.Contains(name, word) }
	switch {
	case name == "mt":
		return testThreads
	case has("opencl_cpu_intel"):
		return testIntelOpenCLCPU
	case strings.HasPrefix(name, "opencl"):
		return builtInOpenCL(name)
	case strings.HasPrefix(name, "ati"):
		if class, ok := calClasses[name]; ok {
			return class.test
		}
		return func(f *fit) { f.card(amd) }
	case has("cuda"):
		if class, ok := cudaClasses[name]; ok {
			return class.test
		}
	case name == "nci":
		return func(f *fit) { f.useCPU(0.01, 1.01) }
	case name == "sse3":
		return testSSE3
	case has("vbox"):
		return vboxClass{is64: has("64"), threads: has("mt"), accelerated: has("hwaccel")}.test
	case has("wsl"):
		return func(*fit) {} // passes, but with no speed
	}
	return nil
}

func (f *fit) useCPU(cpus, speedup float64) {
	f.cpus, f.flops, f.peak = cpus, speedup*f.host.cappedFLOPS, cpus*f.host.cappedFLOPS
}

func (f *fit) useWholeGPU(peak, ram, cpuFraction, efficiency float64) {
	f.gpus, f.gpuRAM = 1, ram
	f.split(efficiency*peak, cpuFraction)
	f.peak = peak + f.cpus*f.host.cappedFLOPS
}

func testThreads(f *fit) {
	within(&f.checklist, CheckCPUs, f.host.count[cpu], 2, 0)
	threads := min(f.host.count[cpu], 64)
	f.useCPU(float64(threads), 0.99*float64(threads))
	f.cmdline = "--nthreads " + strconv.Itoa(threads)
}

func testIntelOpenCLCPU(f *fit) {
	// The vendor must be exactly this, which no real driver reports.
	has := slices.ContainsFunc(f.host.OpenCLCPUs, func(c wire.OpenCLCPU) bool { return c.PlatformVendor == "intel" })
	f.require(has, Failure{Check: CheckHasOpenCL})
	testThreads(f)
}

func testSSE3(f *fit) {
	has := strings.Contains(strings.ToLower(f.host.CPUFeatures), "pni") || strings.Contains(f.host.CPUModel, "pni")
	f.require(has, Failure{Check: CheckCPUFeature, NeedText: "pni"})
	f.useCPU(1, 1.1)
}

type cudaClass struct {
	minCapability, maxCapability, minCUDA, minDriver int
	ram, efficiency                                  float64
}

var cudaClasses = map[string]cudaClass{
	"cuda":       {100, 199, 0, 17700, 256 * mb, 0.20},
	"cuda23":     {100, 199, 2030, 19038, 384 * mb, 0.21},
	"cuda_fermi": {200, 0, 3000, 19500, 384 * mb, 0.22},
}

func (c cudaClass) test(f *fit) {
	f.kind = nvidia
	card := f.card(nvidia)
	if card == nil {
		return
	}
	if f.host.runs("Darwin") {
		within(&f.checklist, CheckClient, f.host.client, minClientForMacCUDA, 0)
	}
	within(&f.checklist, CheckCapability, capability(card), c.minCapability, c.maxCapability)
	if card.DriverVersion != 0 {
		f.advise(nvidia, c.minDriver, c.ram)
	}
	// Either version may be unknown, but not both.
	if card.CUDAVersion != 0 {
		within(&f.checklist, CheckCUDA, card.CUDAVersion, c.minCUDA, 0)
	}
	if card.DriverVersion != 0 || card.CUDAVersion == 0 {
		within(&f.checklist, CheckDriver, card.DriverVersion, c.minDriver, 0)
	}
	f.videoMemory(c.ram, float64(cmp.Or(card.AvailableRAM, card.TotalGlobalMem)), ramFromAvailable)
	f.useWholeGPU(peakFLOPS(nvidia, card), c.ram, 0.01, c.efficiency)
}

type calClass struct {
	minCAL     int
	namedATI   bool
	efficiency float64
}

var calClasses = map[string]calClass{
	"ati":      {10000000, false, 0.20},
	"ati13amd": {10030000, false, 0.21},
	"ati13ati": {10030186, true, 0.22},
	"ati14":    {10040000, true, 0.23},
}

func (c calClass) test(f *fit) {
	const ram = 256 * mb
	f.kind = amd
	card := f.card(amd)
	if card == nil {
		return
	}
	version := calVersion(card)
	if version != 0 {
		f.advise(amd, c.minCAL, ram)
	}
	f.calLibraries(card, c.namedATI)
	within(&f.checklist, CheckCAL, version, c.minCAL, 0)
	f.videoMemory(ram, cmp.Or(float64(card.AvailableRAM), float64(card.LocalRAMMB)*mb), ramFromAvailable)
	f.useWholeGPU(peakFLOPS(amd, card), ram, 0.01, c.efficiency)
}

type openCLClass struct {
	kind                    kind
	word, prefix            string
	cpuFraction, efficiency float64
	minVersion              int
}

// builtInOpenCL finds the vendor by one word and then wants a prefix. For AMD
// the two differ, so that opencl_ati_101 is unknown.
func builtInOpenCL(name string) func(*fit) {
	for _, c := range [...]openCLClass{
		{nvidia, "nvidia", "opencl_nvidia", 0.01, 0.14, 0},
		{amd, "amd", "opencl_ati", 0.01, 0.14, 0},
		{intel, "intel_gpu", "opencl_intel_gpu", 0.1, 0.2, 0},
		{apple, "apple_gpu", "opencl_apple_gpu", 0.1, 0.2, 0},
	} {
		if !strings.Contains(name, c.word) {
			continue
		}
		if !strings.HasPrefix(name, c.prefix) {
			break
		}
		c.minVersion = trailingNumber(name)
		return c.test
	}
	return nil
}

func trailingNumber(name string) int {
	n, _ := strconv.Atoi(name[len(strings.TrimRight(name, digits)):])
	return n
}

func (c openCLClass) test(f *fit) {
	const ram = 256 * mb
	f.kind = c.kind
	card := f.card(c.kind)
	if card == nil {
		return
	}
	if f.require(card.HaveOpenCL, Failure{Check: CheckHasOpenCL}) {
		within(&f.checklist, CheckOpenCL, openCLVersion(openCL(card)), c.minVersion, 0)
	}
	if size := openCL(card).GlobalMemSize; size != 0 {
		f.videoMemory(ram, float64(size), ramFromOpenCL)
	}
	f.useWholeGPU(peakFLOPS(c.kind, card), ram, c.cpuFraction, c.efficiency)
}

type vboxClass struct{ is64, threads, accelerated bool }

func (c vboxClass) test(f *fit) {
	if version, installed := f.virtualBox(); installed {
		f.requireOrSay(version >= 30200, Failure{Check: CheckVirtualBox, Need: 30200, Have: float64(version)},
			"VirtualBox version 3.2 or later is required")
	}
	extensions := f.host.hasVMExtensions()
	f.requireOrSay(extensions || !c.is64 && !c.accelerated, Failure{Check: CheckVirtualization},
		"VirtualBox jobs require hardware acceleration support. Your processor does not support the required instruction set.")
	f.wordSize(c.is64)
	switch cpus := float64(f.host.count[cpu]); {
	case !c.threads:
		f.useCPU(1, 1)
	case !extensions:
		f.useCPU(1, 0.99)
	default:
		f.useCPU(cpus, 0.99*cpus)
		f.cmdline = fmt.Sprintf("--nthreads %f", cpus)
	}
}

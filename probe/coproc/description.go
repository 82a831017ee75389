package coproc

import (
	"math"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

const (
	mib           = 1 << 20
	firstWithFP64 = 103 // compute capability
)

// Description is what a block promises of each card that it counts, in the
// numbers that plan classes compare. Zero promises nothing. It is comparable,
// and its JSON is stable.
type Description struct {
	Resource wire.Resource `json:"resource"`
	CUDA     bool          `json:"cuda,omitempty"`
	CAL      bool          `json:"cal,omitempty"`
	OpenCL   bool          `json:"opencl,omitempty"`

	Memory       int64 `json:"memory_bytes,omitempty"`        // totalGlobalMem or localRAM
	UsableMemory int64 `json:"usable_memory_bytes,omitempty"` // available_ram
	OpenCLMemory int64 `json:"opencl_memory_bytes,omitempty"` // global_mem_size

	ComputeCapability int  `json:"compute_capability,omitempty"` // 7.5 is 705
	CUDAVersion       int  `json:"cuda_version,omitempty"`       // 12.4 is 12040
	DriverVersion     int  `json:"driver_version,omitempty"`     // NVIDIA's 550.78 is 55078
	OpenCLVersion     int  `json:"opencl_version,omitempty"`     // 1.2 is 102
	OpenCLRevision    int  `json:"opencl_revision,omitempty"`    // AMD's (1084.4) is 108440
	CALVersion        int  `json:"cal_version,omitempty"`        // 1.4.1734 is 10041734
	CALTarget         int  `json:"cal_target,omitempty"`
	FP64              bool `json:"fp64,omitempty"`
}

// Describe returns what a block promises, whichever client wrote it. A nil
// block, as for the CPU, promises nothing.
func Describe(r wire.Resource, b *wire.Coproc) Description {
	d := Description{Resource: r}
	if b == nil {
		return d
	}
	d.UsableMemory = b.AvailableRAM
	// Clients before version 7 sent no have_ flags.
	if d.CUDA = b.HaveCUDA || !b.HaveOpenCL && b.CUDAVersion > 0; d.CUDA {
		d.CUDAVersion = b.CUDAVersion
	}
	if d.CAL = b.HaveCAL || !b.HaveOpenCL && b.CALVersion != ""; d.CAL {
		d.CALVersion, d.CALTarget = calNumber(b.CALVersion), b.Target
	}
	d.Memory = max(b.TotalGlobalMem, int64(b.LocalRAMMB)*mib)
	d.ComputeCapability = hundreds(probe.Version{Major: b.Major, Minor: b.Minor})
	d.DriverVersion = b.DriverVersion
	d.FP64 = b.DoublePrecision || d.ComputeCapability >= firstWithFP64
	if cl := b.OpenCL; b.HaveOpenCL && cl != nil {
		d.OpenCL, d.OpenCLMemory, d.FP64 = true, cl.GlobalMemSize, cl.DoubleFPConfig != 0
		d.OpenCLVersion, d.OpenCLRevision = hundreds(probe.ParseVersion(cl.DeviceVersion)), revision(cl.DeviceVersion)
	}
	return d
}

// hundreds encodes a compute capability, or a version of OpenCL or of NVIDIA's driver.
func hundreds(v probe.Version) int { return 100*v.Major + min(v.Minor, 99) }

func cudaNumber(v probe.Version) int { return 1000*v.Major + 10*v.Minor }

func calNumber(s string) int {
	v := probe.ParseVersion(s)
	release, _ := strconv.Atoi(s[strings.LastIndexByte(s, '.')+1:])
	return 10_000_000*v.Major + 10_000*v.Minor + release
}

// revision encodes the runtime's number in "OpenCL 1.2 AMD-APP (1084.4)".
func revision(deviceVersion string) int {
	i := strings.LastIndexByte(deviceVersion, '(')
	if i < 0 {
		return 0
	}
	number, _, _ := strings.Cut(deviceVersion[i+1:], ")")
	r, err := strconv.ParseFloat(number, 64)
	if err != nil || !(r > 0 && r < 1e7) {
		return 0
	}
	return int(math.Round(100 * r))
}

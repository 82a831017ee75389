package coproc

import (
	"fmt"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// block describes one card, giving memory as its total.
func block(c *probe.Device, memory int64) wire.Coproc {
	b := wire.Coproc{
		Count: 1, Name: c.Name.Value, AvailableRAM: usableMemory(c), PeakFLOPS: c.PeakFLOPS.Value,
		HaveCUDA: c.CUDA != nil, HaveCAL: c.CAL != nil, HaveOpenCL: c.OpenCL != nil,
	}
	if b.HaveOpenCL {
		b.OpenCL = new(wire.OpenCL(*c.OpenCL))
		b.OpenCL.Name = b.Name // not the chip's code name
	}
	switch c.Vendor {
	case probe.NVIDIA:
		if b.HaveCUDA {
			b.CUDA = cudaPart(c.CUDA)
			b.CUDAVersion = cudaNumber(c.CUDAVersion.Value)
		}
		b.TotalGlobalMem, b.DriverVersion = memory, driverNumber(c)
		b.Major, b.Minor = c.ComputeCapability.Value.Major, c.ComputeCapability.Value.Minor
	case probe.AMD:
		if b.HaveCAL {
			b.CAL = wire.CAL(*c.CAL)
			b.Target = c.CALTarget.Value
		}
		b.LocalRAMMB, b.DoublePrecision = int(memory/mib), c.FP64.Value
	case probe.Apple:
		b.Model = c.Name.Value
		if b.HaveOpenCL {
			b.Cores = c.OpenCL.ComputeUnits
		}
	}
	return b
}

func cudaPart(a *probe.CUDAInfo) wire.CUDA {
	triple := func(n [3]int) string { return fmt.Sprint(n[0], n[1], n[2]) }
	return wire.CUDA{
		SharedMemPerBlock: int64(a.SharedMemPerBlock), RegsPerBlock: a.RegsPerBlock, WarpSize: a.WarpSize,
		MemPitch: int64(a.MemPitch), MaxThreadsPerBlock: a.MaxThreadsPerBlock,
		MaxThreadsDim: triple(a.MaxThreadsDim), MaxGridSize: triple(a.MaxGridSize),
		ClockRateKHz: a.ClockKHz, TotalConstMem: int64(a.TotalConstMem), TextureAlignment: int64(a.TextureAlignment),
		DeviceOverlap: a.DeviceOverlap, Multiprocessors: a.Multiprocessors,
	}
}

// lower makes b true of another card too, in all that a plan class can test.
func lower(b *wire.Coproc, other *wire.Coproc) {
	b.AvailableRAM = min(b.AvailableRAM, other.AvailableRAM)
	b.PeakFLOPS = min(b.PeakFLOPS, other.PeakFLOPS)
	b.TotalGlobalMem = min(b.TotalGlobalMem, other.TotalGlobalMem)
	b.CUDAVersion = min(b.CUDAVersion, other.CUDAVersion)
	if other.DriverVersion > 0 {
		b.DriverVersion = min(b.DriverVersion, other.DriverVersion)
	}
	if 100*other.Major+other.Minor < 100*b.Major+b.Minor {
		b.Major, b.Minor = other.Major, other.Minor
	}
	b.LocalRAMMB, b.Target = min(b.LocalRAMMB, other.LocalRAMMB), min(b.Target, other.Target)
	if calNumber(other.CALVersion) < calNumber(b.CALVersion) {
		b.CALVersion = other.CALVersion
	}
	b.DoublePrecision = b.DoublePrecision && other.DoublePrecision
	b.AMDRuntime, b.ATIRuntime = b.AMDRuntime && other.AMDRuntime, b.ATIRuntime && other.ATIRuntime
	b.HaveCUDA, b.HaveCAL = b.HaveCUDA && other.HaveCUDA, b.HaveCAL && other.HaveCAL
	if b.HaveOpenCL = b.HaveOpenCL && other.HaveOpenCL; b.HaveOpenCL {
		lowerOpenCL(b.OpenCL, other.OpenCL)
	} else {
		b.OpenCL = nil
	}
}

func lowerOpenCL(cl, other *wire.OpenCL) {
	cl.GlobalMemSize = min(cl.GlobalMemSize, other.GlobalMemSize)
	if other.DoubleFPConfig == 0 {
		cl.DoubleFPConfig = 0
	}
	// One text carries both the version and the revision.
	oldest := probe.ParseVersion(cl.DeviceVersion)
	lowestRevision := min(revision(cl.DeviceVersion), revision(other.DeviceVersion))
	if v := probe.ParseVersion(other.DeviceVersion); v.Compare(oldest) < 0 {
		oldest, cl.DeviceVersion = v, other.DeviceVersion
	}
	if revision(cl.DeviceVersion) > lowestRevision {
		cl.DeviceVersion = fmt.Sprintf("OpenCL %v (%s)", oldest, OpenCLRevision.Format(int64(lowestRevision)))
	}
}

// HostInfo returns the part of a request that describes the machine. The
// caller adds its own identity (name, CPID, time zone) and the disk figures.
func HostInfo(h probe.Host) wire.HostInfo {
	s := h.System
	info := wire.HostInfo{
		CPUs: s.CPUs, CPUVendor: s.CPUVendor, CPUModel: s.CPUModel, CPUFeatures: s.CPUFeatures,
		FLOPS: h.Benchmark.FLOPS, IOPS: h.Benchmark.IOPS, BenchmarkedAt: float64(h.Benchmark.MeasuredAt),
		Memory: int64(s.Memory), Cache: int64(s.Cache), Swap: int64(s.Swap),
		OSName: s.OSName, OSVersion: s.OSVersion,
	}
	for i := range h.Devices {
		if h.Devices[i].Usable() {
			info.UsableCoprocs++
		}
	}
	for _, cpu := range h.OpenCLCPUs {
		info.OpenCLCPUs = append(info.OpenCLCPUs, wire.OpenCLCPU{PlatformVendor: cpu.PlatformVendor, Device: wire.OpenCL(cpu.Info)})
	}
	return info
}

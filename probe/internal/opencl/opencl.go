// Package opencl asks the OpenCL loader for its platforms and their devices.
package opencl

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/dynlib"
)

var library = dynlib.Names{
	"linux":   {"libOpenCL.so.1", "libOpenCL.so"},
	"windows": {"OpenCL.dll"},
	"darwin":  {"/System/Library/Frameworks/OpenCL.framework/OpenCL"},
}

const (
	errNoPlatform = -1001
	maxPlatforms  = 32
	maxValueBytes = 1 << 16

	typeCPU = 1 << 1
	typeGPU = 1 << 2
	typeAll = 0xFFFFFFFF
)

// Queries, by their numbers in cl.h and cl_ext.h.
const (
	platformVersion = 0x0901
	platformName    = 0x0902
	platformVendor  = 0x0903

	deviceType     = 0x1000
	vendorID       = 0x1001
	computeUnits   = 0x1002
	clockFrequency = 0x100C
	singleFP       = 0x101B
	globalMemory   = 0x101F
	localMemory    = 0x1023
	endianLittle   = 0x1026
	available      = 0x1027
	execution      = 0x1029
	deviceName     = 0x102B
	deviceVendor   = 0x102C
	driverVersion  = 0x102D
	deviceVersion  = 0x102F
	extensions     = 0x1030
	doubleFP       = 0x1032
	halfFP         = 0x1033
	unifiedMemory  = 0x1035
	deviceUUID     = 0x106A
	pciBusInfo     = 0x410F

	nvCapabilityMajor = 0x4000
	nvCapabilityMinor = 0x4001
	nvBus             = 0x4008
	nvSlot            = 0x4009
	nvDomain          = 0x400A

	amdTopology         = 0x4037
	amdBoardName        = 0x4038
	amdSIMDs            = 0x4040
	amdSIMDWidth        = 0x4041
	amdInstructionWidth = 0x4042
)

// infoFunc is clGetPlatformInfo or clGetDeviceInfo.
type infoFunc func(object uintptr, query uint32, size uintptr, value *byte, written *uintptr) int32

// Observe lists the GPUs and CPUs of every platform that the loader offers.
func Observe() probe.Observation {
	lib, err := dynlib.Open(library)
	if err != nil {
		return dynlib.Unopened(err)
	}
	var (
		getPlatforms             func(room uint32, ids *uintptr, n *uint32) int32
		getDevices               func(platform uintptr, kind uint64, room uint32, ids *uintptr, n *uint32) int32
		platformInfo, deviceInfo infoFunc
	)
	dynlib.Bind(lib, &getPlatforms, "clGetPlatformIDs")
	dynlib.Bind(lib, &getDevices, "clGetDeviceIDs")
	dynlib.Bind(lib, &platformInfo, "clGetPlatformInfo")
	dynlib.Bind(lib, &deviceInfo, "clGetDeviceInfo")

	var n uint32
	platforms := make([]uintptr, maxPlatforms)
	if status := getPlatforms(maxPlatforms, &platforms[0], &n); status == errNoPlatform || status == 0 && n == 0 {
		return probe.Observation{Outcome: probe.Absent, Detail: "the loader finds no platform"}
	} else if status != 0 {
		return dynlib.Failure("clGetPlatformIDs", status, nil)
	}
	var cards []probe.Sighting
	buffer := make([]byte, maxValueBytes)
	for number, id := range platforms[:min(n, maxPlatforms)] {
		devices := make([]uintptr, probe.MaxCards)
		if getDevices(id, typeAll, probe.MaxCards, &devices[0], &n) != 0 {
			continue
		}
		platform, gpus := object{platformInfo, id, buffer}, 0
		for _, id := range devices[:min(n, probe.MaxCards)] {
			device := object{deviceInfo, id, buffer}
			kind := device.number(deviceType)
			if kind&(typeCPU|typeGPU) == 0 {
				continue
			}
			s := describe(platform, device)
			// Oclgrind and its like claim every type at once.
			if s.PlatformNumber, s.CPU = number, kind&typeCPU != 0; !s.CPU {
				s.Index, gpus = new(gpus), gpus+1
			}
			cards = append(cards, s)
		}
	}
	return lib.Answer(cards)
}

// object is a platform or a device.
type object struct {
	info   infoFunc
	id     uintptr
	buffer []byte
}

// value returns the answer to a query, or nil. It lasts until the next query.
func (o object) value(query uint32) []byte {
	var size uintptr
	if o.info(o.id, query, 0, nil, &size) != 0 || size == 0 || size > uintptr(len(o.buffer)) {
		return nil
	}
	// Some drivers insist on the exact size.
	clear(o.buffer[:size])
	if o.info(o.id, query, size, &o.buffer[0], nil) != 0 {
		return nil
	}
	return o.buffer[:size]
}

func (o object) text(query uint32) string {
	text, _, _ := bytes.Cut(o.value(query), []byte{0})
	return string(text)
}

func (o object) lookup(query uint32) (int64, bool) {
	switch b := o.value(query); len(b) {
	case 4:
		return int64(binary.NativeEndian.Uint32(b)), true
	case 8:
		return int64(binary.NativeEndian.Uint64(b)), true
	default:
		return 0, false
	}
}

func (o object) number(query uint32) int64 {
	n, _ := o.lookup(query)
	return n
}

func describe(platform, d object) probe.Sighting {
	cl := &probe.OpenCLInfo{
		Name: d.text(deviceName), Vendor: d.text(deviceVendor), VendorID: d.number(vendorID),
		Available: d.number(available) != 0, EndianLittle: d.number(endianLittle) != 0,
		HalfFPConfig: d.number(halfFP), SingleFPConfig: d.number(singleFP), DoubleFPConfig: d.number(doubleFP),
		ExecutionCapabilities: d.number(execution), Extensions: d.text(extensions),
		GlobalMemSize: d.number(globalMemory), LocalMemSize: d.number(localMemory),
		MaxClockMHz: int(d.number(clockFrequency)), ComputeUnits: int(d.number(computeUnits)),
		PlatformVersion: platform.text(platformVersion), DeviceVersion: d.text(deviceVersion), DriverVersion: d.text(driverVersion),
	}
	s := probe.Sighting{Platform: platform.text(platformName), PlatformVendor: platform.text(platformVendor), OpenCL: cl}
	if unified, ok := d.lookup(unifiedMemory); ok {
		s.Integrated = new(unified != 0)
	}
	// A driver may answer a query without listing its extension, and refuses one that it does not know.
	switch vendor := probe.VendorOfName(cl.Vendor); {
	case vendor == probe.NVIDIA, cl.VendorID == probe.NVIDIA.PCIID():
		cl.NVCapabilityMajor, cl.NVCapabilityMinor = int(d.number(nvCapabilityMajor)), int(d.number(nvCapabilityMinor))
		s.PCIAddress = nvidiaAddress(d)
	case vendor == probe.AMD, cl.VendorID == probe.AMD.PCIID():
		cl.AMDSIMDPerComputeUnit, cl.AMDSIMDWidth = int(d.number(amdSIMDs)), int(d.number(amdSIMDWidth))
		cl.AMDSIMDInstructionWidth = int(d.number(amdInstructionWidth))
		s.Name, s.PCIAddress = d.text(amdBoardName), amdAddress(d.value(amdTopology))
	}
	if b := d.value(pciBusInfo); len(b) == 16 {
		word := func(i int) int { return int(binary.NativeEndian.Uint32(b[4*i:])) }
		s.PCIAddress = probe.Address(word(0), word(1), word(2), word(3))
	}
	if b := d.value(deviceUUID); len(b) == 16 {
		s.UUID = dynlib.UUID([16]byte(b))
	}
	return s
}

func nvidiaAddress(d object) string {
	bus, ok := d.lookup(nvBus)
	if !ok {
		return ""
	}
	slot := int(d.number(nvSlot))
	domain, ok := d.lookup(nvDomain)
	if !ok {
		return withoutDomain(int(bus), slot>>3, slot&7)
	}
	return probe.Address(int(domain), int(bus), slot>>3, slot&7)
}

// amdAddress reads cl_device_topology_amd, whose bus is declared signed and is not.
func amdAddress(topology []byte) string {
	const pcie = 1
	if len(topology) < 24 || binary.NativeEndian.Uint32(topology) != pcie {
		return ""
	}
	return withoutDomain(int(topology[21]), int(topology[22]), int(topology[23]))
}

func withoutDomain(bus, device, function int) string {
	return strings.TrimPrefix(probe.Address(0, bus, device, function), "0000:")
}

package emulate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
)

// listing is a device on one platform. A card under two platforms is listed by both.
type listing struct {
	probe.Sighting
	card *probe.Device // an empty one for a CPU
}

func answerOpenCL(loader object, h probe.Host) {
	var listings []listing
	for _, d := range cardsWith(h, func(d *probe.Device) bool { return d.OpenCL != nil }) {
		for _, s := range d.Sightings {
			if s.OpenCL != nil {
				listings = append(listings, listing{s, d})
			}
		}
	}
	for _, o := range h.Observations {
		for _, s := range o.Cards {
			if s.CPU && s.OpenCL != nil {
				listings = append(listings, listing{s, new(probe.Device)})
			}
		}
	}
	byPlatform := func(a, b listing) int {
		return cmp.Or(cmp.Compare(a.PlatformNumber, b.PlatformNumber), cmp.Compare(a.Platform, b.Platform))
	}
	index := func(l listing) int { return *cmp.Or(l.Index, new(probe.MaxCards)) }
	slices.SortStableFunc(listings, func(a, b listing) int { return cmp.Or(byPlatform(a, b), cmp.Compare(index(a), index(b))) })

	var platform object
	platforms, devices, id := 0, 0, 0
	for i, l := range listings {
		if i == 0 || byPlatform(listings[i-1], l) != 0 {
			id++
			loader.setNumbered("child", platforms, words(id))
			platform, platforms, devices = loader.at(id), platforms+1, 0
			platform.setInfo(l.platformInfo())
		}
		id++
		platform.setNumbered("child", devices, words(id))
		devices++
		loader.at(id).set("type", words(l.deviceType()))
		loader.at(id).setInfo(l.deviceInfo(platform.id))
	}
}

// info holds answers by the numbers of their queries in cl.h and cl_ext.h.
type info map[int][]byte

func (o object) setInfo(answers info) {
	for query, value := range answers {
		o.setNumbered("info", query, value)
	}
}

func (l listing) vendorName() string {
	return cmp.Or(l.OpenCL.Vendor, map[probe.Vendor]string{
		probe.NVIDIA: "NVIDIA Corporation", probe.AMD: "Advanced Micro Devices, Inc.", probe.Intel: "Intel(R) Corporation", probe.Apple: "Apple",
	}[l.Vendor])
}

func (l listing) platformInfo() info {
	return info{
		0x0900: text("FULL_PROFILE"), 0x0901: text(cmp.Or(l.OpenCL.PlatformVersion, l.OpenCL.DeviceVersion)),
		0x0902: text(cmp.Or(l.Platform, l.PlatformVendor)), 0x0903: text(cmp.Or(l.PlatformVendor, l.vendorName())), 0x0904: text(""),
	}
}

func (l listing) deviceType() int64 {
	const cpu, gpu = 2, 4
	if l.CPU {
		return cpu
	}
	return gpu
}

func (l listing) deviceInfo(platform int) info {
	cl, extensions := l.OpenCL, strings.Fields(l.OpenCL.Extensions)
	offer := func(extension string) {
		if !slices.Contains(extensions, extension) {
			extensions = append(extensions, extension)
		}
	}
	const requiredOfFP32, requiredOfFP64 = 6, 63
	fp64 := cl.DoubleFPConfig
	if *cmp.Or(l.FP64, &l.card.FP64.Value) {
		fp64 = cmp.Or(fp64, requiredOfFP64)
		offer("cl_khr_fp64")
	}
	answers := info{
		0x1000: longs(l.deviceType()), 0x1001: words(cl.VendorID), 0x1002: words(cl.ComputeUnits), 0x100C: words(cl.MaxClockMHz),
		0x101B: longs(cmp.Or(cl.SingleFPConfig, requiredOfFP32)), 0x1032: longs(fp64), 0x1033: longs(cl.HalfFPConfig),
		0x101F: longs(cl.GlobalMemSize), 0x1010: longs(cl.GlobalMemSize / 4), 0x1023: longs(cl.LocalMemSize),
		0x1026: flag(true), 0x1027: flag(true), 0x1028: flag(false), 0x1029: longs(cl.ExecutionCapabilities),
		0x102B: text(cmp.Or(cl.Name, l.Name)), 0x102C: text(l.vendorName()), 0x102D: text(cl.DriverVersion),
		0x102E: text("FULL_PROFILE"), 0x102F: text(cl.DeviceVersion), 0x1031: longs(int64(platform)),
		// What every device has, and listing programs expect.
		0x1003: words(3), 0x1004: longs(256), 0x1005: longs(256, 256, 256), 0x100D: words(64), 0x1016: flag(false), 0x1022: words(1),
	}
	if integrated := cmp.Or(l.Integrated, l.card.Integrated.Ptr()); integrated != nil {
		answers[0x1035] = flag(*integrated)
	}
	if uuid := uuidOf(l.card); uuid != nil {
		answers[0x106A] = uuid
	}
	if extension := l.vendorInfo(answers); extension != "" {
		offer(extension)
	}
	answers[0x1030] = text(strings.Join(extensions, " "))
	return answers
}

// vendorInfo adds the card's address and its vendor's own queries, and returns the extension that they are under.
func (l listing) vendorInfo(answers info) (extension string) {
	cl := l.OpenCL
	s, located := slotOf(l.card)
	if located {
		answers[0x410F], extension = words(s.domain, s.bus, s.device, s.function), "cl_khr_pci_bus_info"
	}
	switch l.card.Vendor {
	case probe.NVIDIA:
		cc := l.card.ComputeCapability.Value
		answers[0x4000], answers[0x4001] = words(cc.Major), words(cc.Minor)
		if located {
			answers[0x4008], answers[0x4009], answers[0x400A] = words(s.bus), words(s.device<<3|s.function), words(s.domain)
		}
		return "cl_nv_device_attribute_query"
	case probe.AMD:
		answers[0x4038], answers[0x4039] = text(l.Name), longs(free(l.card)>>10, free(l.card)>>10)
		answers[0x4040], answers[0x4041], answers[0x4042] = words(cl.AMDSIMDPerComputeUnit), words(cl.AMDSIMDWidth), words(cl.AMDSIMDInstructionWidth)
		if located {
			answers[0x4037] = slices.Concat(words(1), make([]byte, 17), []byte{byte(s.bus), byte(s.device), byte(s.function)})
		}
		return "cl_amd_device_attribute_query"
	default:
		return extension
	}
}

package detect

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
)

// clinfoLine reads the keys that matter. Two programs go by the name clinfo:
// AMD's puts a colon after each key, and the other only spaces, which a forum may squeeze.
var clinfoLine = regexp.MustCompile(`(?i)^[\s>]*(` + strings.Join([]string{
	`Number of devices`, `NULL platform behavior`, `Platform (?:Name|Vendor|Version)`,
	`(?:Device )?(?:Board Name(?: \(AMD\))?|Name|Type|Vendor ID|Vendor|Version|Available|Extensions(?: with Version)?|UUID)`,
	`Device (?:Topology(?: \(\w+\))?|PCI bus info \(KHR\))`, `Driver Version`, `Max compute units`, `Max clock frequency`,
	`(?:Global|Local) memory size`, `Unified memory for Host and Device`, `Compute Capability \(NV\)`,
	`SIMD (?:per compute unit|width|instruction width) \(AMD\)`, `Double-precision Floating-point support`,
}, "|") + `)(?::|\s|$)\s*(.*)`)

// clinfoRecord holds a platform's or a device's values, by lower-case key without "device ".
type clinfoRecord map[string]string

// parseClinfo reads both layouts. Each describes the platforms first, and then
// names each again before its devices.
func parseClinfo(text string) (probe.Host, error) {
	r := clinfoReader{all: sightings{}, number: -1}
	for line := range strings.Lines(text) {
		m := clinfoLine.FindStringSubmatch(line[:min(len(line), 16384)])
		if m == nil {
			continue
		}
		key := strings.TrimPrefix(strings.ToLower(m[1]), "device ")
		if key == "null platform behavior" {
			break
		}
		if r.take(key, strings.TrimSpace(m[2])); r.seen > probe.MaxCards || len(r.platforms) > probe.MaxCards {
			return probe.Host{}, errTooManyCards
		}
	}
	if r.endDevice(); r.seen < r.promised {
		return probe.Host{}, fmt.Errorf("it is cut off: it counts %d devices and describes %d", r.promised, r.seen)
	}
	if r.number < 0 && len(r.platforms) > 0 {
		return probe.Host{}, errors.New("it is cut off before the first device")
	}
	return r.all.merge("clinfo tells nothing of CUDA, CAL or the memory on the board.")
}

type clinfoReader struct {
	all       sightings
	platforms []clinfoRecord
	device    clinfoRecord
	// number is that of the platform whose devices are being read, and gpus counts them.
	number, gpus   int
	promised, seen int
	current        string // the platform's name
}

func (r *clinfoReader) take(key, value string) {
	switch {
	case key == "number of devices":
		r.endDevice()
		r.number, r.gpus, r.promised = r.number+1, 0, r.promised+int(numberOf(value))
		r.current = r.lastNamed()
	case strings.HasPrefix(key, "platform "):
		r.endDevice()
		if n := len(r.platforms); n == 0 || r.platforms[n-1][key] != "" {
			r.platforms = append(r.platforms, clinfoRecord{})
		}
		r.platforms[len(r.platforms)-1][key] = value
	case r.number >= 0:
		// A key that comes again starts the next device.
		if _, again := r.device[key]; again && (key == "name" || key == "type") && r.device["name"] != "" && r.device["type"] != "" {
			r.endDevice()
		}
		if r.device == nil {
			r.device = clinfoRecord{}
		}
		if _, again := r.device[key]; !again {
			r.device[key] = value
		}
	}
}

func (r *clinfoReader) lastNamed() string {
	if len(r.platforms) == 0 {
		return ""
	}
	return r.platforms[len(r.platforms)-1]["platform name"]
}

func (r *clinfoReader) endDevice() {
	d := r.device
	if r.device = nil; d["type"] == "" || d["name"] == "" {
		return
	}
	r.seen++
	s := d.sighting()
	s.Platform, s.PlatformNumber = r.current, r.number
	if r.number < len(r.platforms) {
		s.PlatformVendor, s.OpenCL.PlatformVersion = r.platforms[r.number]["platform vendor"], r.platforms[r.number]["platform version"]
	}
	switch {
	case s.CPU:
	case strings.Contains(d["type"], "GPU"):
		s.Index, r.gpus = new(r.gpus), r.gpus+1
	default:
		return // an accelerator
	}
	r.all.add(probe.OpenCL, s)
}

var (
	leadingNumber = regexp.MustCompile(`^(\d+)`)
	hexAddress    = regexp.MustCompile(`((?:[0-9a-fA-F]+:)?[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.\d)`)
	amdTopology   = regexp.MustCompile(`B#(-?\d+), D#(\d+), F#(\d+)`)
)

func (d clinfoRecord) number(key string) int64 {
	n, _ := strconv.ParseInt(first(leadingNumber, d[key])[0], 10, 64)
	return n
}

func (d clinfoRecord) sighting() probe.Sighting {
	vendorID, _ := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(d["vendor id"], "0x"), "h"), 16, 64)
	capability := probe.ParseVersion(d["compute capability (nv)"])
	s := probe.Sighting{
		Name: cmp.Or(d["board name"], d["board name (amd)"]), UUID: d["uuid"], PCIAddress: d.address(), CPU: strings.Contains(d["type"], "CPU"),
		OpenCL: &probe.OpenCLInfo{
			Name: d["name"], Vendor: d["vendor"], VendorID: vendorID, Available: d["available"] != "No", EndianLittle: true,
			Extensions: d["extensions"], DeviceVersion: d["version"], DriverVersion: d["driver version"],
			GlobalMemSize: d.number("global memory size"), LocalMemSize: d.number("local memory size"),
			MaxClockMHz: int(d.number("max clock frequency")), ComputeUnits: int(d.number("max compute units")),
			NVCapabilityMajor: capability.Major, NVCapabilityMinor: capability.Minor,
			AMDSIMDPerComputeUnit: int(d.number("simd per compute unit (amd)")), AMDSIMDWidth: int(d.number("simd width (amd)")),
			AMDSIMDInstructionWidth: int(d.number("simd instruction width (amd)")),
		},
	}
	if strings.HasPrefix(s.Name, "<") { // clinfo's note of a failed query
		s.Name = ""
	}
	if support := d["double-precision floating-point support"]; support != "" {
		s.FP64 = new(support != "(n/a)")
	}
	if unified := d["unified memory for host and device"]; unified != "" {
		s.Integrated = new(slices.Contains([]string{"Yes", "1"}, unified))
	}
	return s
}

func (d clinfoRecord) address() string {
	if m := first(amdTopology, d["topology"]); m[0] != "" {
		// AMD's program prints the bus as a signed byte.
		return fmt.Sprintf("%02x:%02x.%x", uint8(int(numberOf(m[0]))), int(numberOf(m[1])), int(numberOf(m[2])))
	}
	return probe.NormalAddress(first(hexAddress, d["pci bus info (khr)"]+" "+d["topology (nv)"]+" "+d["topology (amd)"])[0])
}

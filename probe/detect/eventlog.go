package detect

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/cuda"
)

var (
	// gpuLine has the API, which clients before 7.0.40 left out, the vendor, the number, the name and the details.
	gpuLine = regexp.MustCompile(`(?:(CUDA|CAL|OpenCL): )?(NVIDIA|AMD/ATI|ATI|Intel|Apple)[^:]*? (\d+)(?: \([a-z ]+\))?: (?:\(not used\) )?` +
		`(.*?) ?\(((?:driver|CAL) version .*)`)
	driverVersion  = regexp.MustCompile(`driver version (.*?), (?:CUDA|device) version`)
	cudaVersion    = regexp.MustCompile(`CUDA version ([\d.]+)`)
	calVersion     = regexp.MustCompile(`CAL version ([\d.]+)`)
	capability     = regexp.MustCompile(`compute capability ([\d.]+)`)
	deviceVersion  = regexp.MustCompile(`device version (.*?), [\d.,]+ ?[MG]B`)
	totalMemory    = regexp.MustCompile(`, ([\d.,]+ ?[MG]B)(?:,|\))`)
	freeMemory     = regexp.MustCompile(`, ([\d.,]+ ?[MG]B) available`)
	peakSpeed      = regexp.MustCompile(`([\d.,]+) ([GTP])FLOPS peak`)
	platformLine   = regexp.MustCompile(`Starting BOINC client version \S+ for (\S+)`)
	processorLine  = regexp.MustCompile(`Processor: (\d+) (\S+) (.+)`)
	featuresLine   = regexp.MustCompile(`Processor features: (.+)`)
	osLine         = regexp.MustCompile(`\bOS: ([^:\n]+): (.+)`)
	memoryLine     = regexp.MustCompile(`Memory: ([\d.,]+ [MG]B) physical, ([\d.,]+ [MG]B) virtual`)
	whetstoneLine  = regexp.MustCompile(`(\d+) floating point MIPS`)
	dhrystoneLine  = regexp.MustCompile(`(\d+) integer MIPS`)
	errNoGPUsInLog = errors.New("this event log has none of the lines about GPUs; the client writes them as it starts")
)

// first returns the groups of a pattern's first match, which are empty if there is none.
func first(pattern *regexp.Regexp, text string) []string {
	groups := make([]string, pattern.NumSubexp())
	if m := pattern.FindStringSubmatch(text); m != nil {
		for i := range groups {
			groups[i] = strings.TrimSpace(m[i+1])
		}
	}
	return groups
}

// sizeOf reads "5.80GB" or "4096 MiB", and gives 0 for "N/A". The client writes
// a decimal comma under some locales, and never separates thousands.
func sizeOf(text string) (size probe.Size) {
	_ = size.UnmarshalText([]byte(strings.Replace(text, ",", ".", 1)))
	return size
}

func numberOf(text string) float64 {
	x, _ := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	return x
}

// parseLog reads the lines of the client's last start.
func parseLog(text string) (probe.Host, error) {
	text = text[max(strings.LastIndex(text, "Starting BOINC client"), 0):]
	all := sightings{}
	var facts strings.Builder
	for line := range strings.Lines(text) {
		// A log can be long, and only a few short lines matter.
		if len(line) > 8192 {
			continue
		}
		if strings.Contains(line, "(driver version") || strings.Contains(line, "(CAL version") {
			if m := gpuLine.FindStringSubmatch(line); m != nil {
				all.addLogLine(m[1], m[2], m[3], m[4], m[5])
			}
		} else if slices.ContainsFunc([]string{"Starting BOINC", "Processor", "OS: ", "Memory: ", " MIPS"}, func(s string) bool { return strings.Contains(line, s) }) {
			facts.WriteString(line)
		}
	}
	if len(all) == 0 && !strings.Contains(text, "No usable GPUs") && !strings.Contains(text, "Processor: ") {
		return probe.Host{}, errNoGPUsInLog
	}
	about := ""
	if len(all) > 0 {
		about = "An event log rounds memory sizes, and tells no PCI addresses."
	}
	h, err := all.merge(about)
	h.System, h.Benchmark = systemOfLog(facts.String())
	return h, err
}

func (all sightings) addLogLine(api, vendor, number, name, details string) {
	n := int(numberOf(number))
	memory, peak := sizeOf(first(totalMemory, details)[0]), first(peakSpeed, details)
	s := probe.Sighting{
		Vendor: probe.VendorOfName(vendor), Name: name, Index: new(n), StockNumber: new(n), UsableMemory: memory,
		PeakFLOPS: numberOf(peak[0]) * map[string]float64{"G": 1e9, "T": 1e12, "P": 1e15}[peak[1]],
	}
	if driver := first(driverVersion, details)[0]; driver != "unknown" {
		s.DriverVersion = driver
	}
	source, free := probe.OpenCL, sizeOf(first(freeMemory, details)[0])
	switch {
	case api == "OpenCL":
		s.Platform = vendor
		s.OpenCL = &probe.OpenCLInfo{
			Name: name, VendorID: s.Vendor.PCIID(), Available: true, GlobalMemSize: int64(memory),
			DeviceVersion: first(deviceVersion, details)[0], DriverVersion: s.DriverVersion,
		}
	case s.Vendor == probe.NVIDIA:
		source, s.CUDA, s.ComputeCapability = probe.CUDA, &probe.CUDAInfo{}, probe.ParseVersion(first(capability, details)[0])
		version := first(cudaVersion, details)[0]
		if s.CUDAVersion = probe.ParseVersion(version); !strings.Contains(version, ".") {
			s.CUDAVersion = cuda.Version(int(numberOf(version))) // as version 6 wrote it
		}
		if memory < 4<<30 || free > 4<<30 {
			s.FreeMemory = free
		}
	default:
		source, s.UsableMemory, s.FreeMemory = probe.CAL, 0, free
		s.CAL = &probe.CALInfo{CALVersion: first(calVersion, details)[0], Target: probe.CALTargetOf(name), LocalRAMMB: int(memory >> 20), ATIRuntime: true}
	}
	// A post may quote a line twice.
	if len(all[source]) <= probe.MaxCards && !slices.ContainsFunc(all[source], func(o probe.Sighting) bool { return o.Vendor == s.Vendor && *o.Index == n }) {
		all.add(source, s)
	}
}

func systemOfLog(text string) (probe.System, probe.Benchmark) {
	cpu, os, memory := first(processorLine, text), first(osLine, text), first(memoryLine, text)
	return probe.System{
			Platform: first(platformLine, text)[0], OSName: os[0], OSVersion: os[1], Memory: sizeOf(memory[0]), Swap: sizeOf(memory[1]),
			CPUs: int(numberOf(cpu[0])), CPUVendor: cpu[1], CPUModel: cpu[2], CPUFeatures: first(featuresLine, text)[0],
		}, probe.Benchmark{
			FLOPS: 1e6 * numberOf(first(whetstoneLine, text)[0]), IOPS: 1e6 * numberOf(first(dhrystoneLine, text)[0]),
		}
}

package detect

import (
	"regexp"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/probe"
)

// maxPageBytes is as much of a text as is searched for a host's page.
const maxPageBytes = 256 << 10

var (
	// pageCard has the count, the vendor, the name, the memory, and the versions of the driver and of OpenCL.
	pageCard   = regexp.MustCompile(`(?:\[(\d+)\] *)?\b(NVIDIA|AMD|ATI|INTEL|Intel|Apple|APPLE) +([^\n\[]{1,120}?) *\((\d+) ?MB\)(?:\s+driver: *([\d.]*\d))?(?:\s+OpenCL: *(\d\.\d+))?`)
	pageCPU    = regexp.MustCompile(`CPU type\s+(\S+)\s+([^\n]+)`)
	pageCPUs   = regexp.MustCompile(`Number of (?:processors|cores)\s+(\d+)`)
	pageMemory = regexp.MustCompile(`(?m)^\W*Memory\s+([\d.]+ [MG]B)`)
	pageSpeed  = regexp.MustCompile(`floating point speed\s+([\d.]+) ([mb])illion`)
)

// parseHostPage reads what a project's site shows of a host, or only its line of GPUs.
func parseHostPage(text string) (probe.Host, error) {
	all, about, seen := sightings{}, "A host's page tells no compute capability or CUDA version, and older clients give it at most 4095 MB.", map[probe.Vendor]bool{}
	for _, m := range pageCard.FindAllStringSubmatch(text, probe.MaxCards) {
		vendor, count := probe.VendorOfName(m[2]), max(numberOf(m[1]), 1)
		if count > probe.MaxCards {
			return probe.Host{}, errTooManyCards
		} else if seen[vendor] {
			continue
		}
		seen[vendor] = true
		all.addShown(probe.Sighting{Vendor: vendor, Name: m[3], UsableMemory: eventlog.Size(m[4] + " MiB"), DriverVersion: m[5]}, int(count), m[6])
		if count > 1 && !strings.HasSuffix(about, bestOnly) {
			about += " " + bestOnly
		}
	}
	h, err := all.merge(about)
	cpu, speed := first(pageCPU, text), first(pageSpeed, text)
	h.System = probe.System{CPUVendor: cpu[0], CPUModel: cpu[1], CPUs: int(numberOf(first(pageCPUs, text)[0])), Memory: eventlog.Size(first(pageMemory, text)[0])}
	h.Benchmark.FLOPS = numberOf(speed[0]) * map[string]float64{"m": 1e6, "b": 1e9}[speed[1]]
	return h, err
}

// addShown adds a vendor's best card, and the others that the page only counts.
func (all sightings) addShown(card probe.Sighting, count int, openCL string) {
	// An AMD card's driver version is CAL's.
	hasCUDA, hasCAL := card.Vendor == probe.NVIDIA, card.Vendor == probe.AMD && card.DriverVersion != ""
	hasOpenCL := openCL != "" || !hasCUDA && !hasCAL
	card.Index, card.StockNumber = new(0), new(0)
	if s := card; hasCUDA {
		s.CUDA = &probe.CUDAInfo{}
		all.add(probe.CUDA, s)
	}
	if s := card; hasCAL {
		s.CAL = &probe.CALInfo{CALVersion: s.DriverVersion, Target: probe.CALTargetOf(s.Name), LocalRAMMB: int(s.UsableMemory >> 20), ATIRuntime: true}
		all.add(probe.CAL, s)
	}
	if s := card; hasOpenCL {
		s.Platform, s.OpenCL = string(s.Vendor), &probe.OpenCLInfo{Name: s.Name, VendorID: s.Vendor.PCIID(), Available: true, GlobalMemSize: int64(s.UsableMemory)}
		if openCL != "" {
			s.OpenCL.DeviceVersion = "OpenCL " + openCL
		}
		all.add(probe.OpenCL, s)
	}
	for i := 1; i < count; i++ {
		card.Index, card.StockNumber = new(i), new(i)
		all.addUndescribed(card, hasCUDA, hasCAL, hasOpenCL)
	}
}

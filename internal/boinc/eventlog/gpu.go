package eventlog

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
)

// Announcement is the line in which the client, as it starts, tells what one API says of one card.
type Announcement struct {
	probe.Sighting
	// Unused is "not used" or "ignored by config" for a card that gets no tasks.
	Unused string
}

var (
	// gpuLine has the API, which clients before 7.0.40 left out, the vendor, the
	// number, a remark in one of two places, the name and the details.
	gpuLine = regexp.MustCompile(`(?:(CUDA|CAL|OpenCL): )?(NVIDIA|AMD/ATI|ATI|Intel|Apple)[^:]*? (\d+)(?: \(([a-z ]+)\))?: (?:\((not used)\) )?` +
		`(.*?) ?\(((?:driver|CAL) version .*)`)
	driverVersion = regexp.MustCompile(`driver version (.*?), (?:CUDA|device) version`)
	cudaVersion   = regexp.MustCompile(`CUDA version ([\d.]+)`)
	calVersion    = regexp.MustCompile(`CAL version ([\d.]+)`)
	capability    = regexp.MustCompile(`compute capability ([\d.]+)`)
	deviceVersion = regexp.MustCompile(`device version (.*?), [\d.,]+ ?[MG]B`)
	totalMemory   = regexp.MustCompile(`, ([\d.,]+ ?[MG]B)(?:,|\))`)
	freeMemory    = regexp.MustCompile(`, ([\d.,]+ ?[MG]B) available`)
	peakSpeed     = regexp.MustCompile(`([\d.,]+) ([GTP])FLOPS peak`)
)

// Announced reads a line about a GPU, whatever stands before it.
func Announced(line string) (a Announcement, ok bool) {
	// A log can be long, and only a few short lines matter.
	if len(line) > 8192 || !strings.Contains(line, "(driver version") && !strings.Contains(line, "(CAL version") {
		return a, false
	}
	m := gpuLine.FindStringSubmatch(line)
	if m == nil {
		return a, false
	}
	a.Unused, a.Vendor, a.Name = m[4]+m[5], probe.VendorOfName(m[2]), m[6]
	a.Index, a.StockNumber = new(atoi(m[3])), new(atoi(m[3]))
	a.describe(m[1], m[7])
	return a, true
}

func (a *Announcement) describe(api, details string) {
	detail := func(pattern *regexp.Regexp) string {
		if m := pattern.FindStringSubmatch(details); m != nil {
			return strings.TrimSpace(m[1])
		}
		return ""
	}
	if m := peakSpeed.FindStringSubmatch(details); m != nil {
		a.PeakFLOPS = decimal(m[1]) * map[string]float64{"G": 1e9, "T": 1e12, "P": 1e15}[m[2]]
	}
	if driver := detail(driverVersion); driver != "unknown" {
		a.DriverVersion = driver
	}
	switch memory, free := Size(detail(totalMemory)), Size(detail(freeMemory)); {
	case api == "OpenCL":
		a.Source, a.Platform, a.UsableMemory = probe.OpenCL, string(a.Vendor), memory
		a.OpenCL = &probe.OpenCLInfo{
			Name: a.Name, VendorID: a.Vendor.PCIID(), Available: true, GlobalMemSize: int64(memory),
			DeviceVersion: detail(deviceVersion), DriverVersion: a.DriverVersion,
		}
	case a.Vendor == probe.NVIDIA:
		a.Source, a.CUDA, a.UsableMemory, a.FreeMemory = probe.CUDA, &probe.CUDAInfo{}, memory, free
		n := atoi(detail(cudaVersion)) // version 6 wrote 3.2 as 3020
		a.CUDAVersion = cmp.Or(probe.ParseVersion(detail(cudaVersion)), probe.Version{Major: n / 1000, Minor: n % 1000 / 10})
		a.ComputeCapability = probe.ParseVersion(detail(capability))
	default:
		a.Source, a.BoardMemory, a.FreeMemory = probe.CAL, memory, free
		a.CAL = &probe.CALInfo{CALVersion: detail(calVersion), Target: probe.CALTargetOf(a.Name), LocalRAMMB: int(memory >> 20), ATIRuntime: true}
	}
}

// Size reads "5.80GB" or "4096 MiB", and gives 0 for anything else. The client
// writes a decimal comma under some locales, and never separates thousands.
func Size(text string) (size probe.Size) {
	_ = size.UnmarshalText([]byte(strings.Replace(text, ",", ".", 1)))
	return size
}

// GPU is a card, from all its announcements. Zero is unknown.
type GPU struct {
	Line   int
	Vendor probe.Vendor
	Number int // the client's device number
	Name   string
	Unused string
	Memory int64 // bytes; rounded, and the largest that any driver gave
	// Capability is NVIDIA's compute capability: 7.5 is 705. OpenCL is the device's version: 1.2 is 102.
	Capability, OpenCL int
	Sightings          []probe.Sighting
}

// LastRun returns the events from the client's latest start on.
func (l *Log) LastRun() []Line {
	for i := len(l.Lines) - 1; i > 0; i-- {
		if l.Lines[i].Kind == ClientStarted {
			return l.Lines[i:]
		}
	}
	return l.Lines
}

// GPUs returns the cards of the client's latest start in the log.
func (l *Log) GPUs() []GPU {
	var all []GPU
	for _, line := range l.LastRun() {
		if line.Kind != CardFound {
			continue
		}
		a, _ := Announced(line.Text)
		i := slices.IndexFunc(all, func(g GPU) bool { return g.Vendor == a.Vendor && g.Number == *a.StockNumber })
		if i < 0 && len(all) == probe.MaxCards {
			continue
		} else if i < 0 {
			// The vendor's own API comes first, and is the one that tells why a card is unused.
			i, all = len(all), append(all, GPU{Line: line.Number, Vendor: a.Vendor, Number: *a.StockNumber, Name: a.Name, Unused: a.Unused})
		}
		all[i].add(&a.Sighting)
	}
	return all
}

func (g *GPU) add(s *probe.Sighting) {
	hundreds := func(v probe.Version) int { return 100*v.Major + v.Minor }
	g.Sightings = append(g.Sightings, *s)
	g.Memory = max(g.Memory, int64(s.BoardMemory), int64(s.UsableMemory))
	g.Capability = cmp.Or(g.Capability, hundreds(s.ComputeCapability))
	if s.OpenCL != nil {
		g.OpenCL = cmp.Or(g.OpenCL, hundreds(probe.ParseVersion(s.OpenCL.DeviceVersion)))
	}
}

// Device returns what names the card.
func (g GPU) Device() *probe.Device {
	const logged = probe.Source("event-log")
	return &probe.Device{
		ID: fmt.Sprint(g.Vendor, "-", g.Number), Vendor: g.Vendor, Sightings: g.Sightings,
		Name: probe.Fact[string]{Value: g.Name, Source: logged}, StockNumber: probe.Fact[int]{Value: g.Number, Source: logged},
	}
}

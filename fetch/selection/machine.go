package selection

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// machine is the host as the server understands it from one request.
type machine struct {
	*wire.HostInfo
	request   *wire.Request
	client    int
	platforms []string // those that the project knows, the preferred one first
	custom    map[string]string

	cards [kinds]*wire.Coproc
	count [kinds]int // usable processors
	// cappedFLOPS is the CPU speed that plan classes see.
	cappedFLOPS float64
	memory      float64 // usable bytes
	features    string  // built on first use
}

// typicalFLOPS is the server's figure for a project with too few hosts to tell.
const typicalFLOPS = 3.3e9

func newMachine(req *wire.Request, p *Project) machine {
	m := machine{HostInfo: &req.Host, request: req, client: req.ClientVersion(), custom: p.User.Preferences.Custom}
	prefs := m.preferences()

	cpus := m.CPUs
	if share := prefs.MaxCPUsPercent; share != 0 && share < 100 {
		cpus = int(float64(cpus) * share / 100)
	}
	m.count[cpu] = min(max(min(cpus, p.Config.MaxCPUs), 1), 4096)
	if own := p.User.Preferences.MaxCPUs; own > 0 {
		m.count[cpu] = min(m.count[cpu], own)
	}
	for k := nvidia; k < kinds; k++ {
		if card := req.Coprocs.Of(k.resource()); card != nil && card.Count > 0 {
			m.cards[k], m.count[k] = card, min(card.Count, 64)
		}
	}

	m.cappedFLOPS = min(m.FLOPS, 1.1*cmp.Or(p.FLOPS95, typicalFLOPS))
	if m.FLOPS <= 0 {
		m.cappedFLOPS = typicalFLOPS
	}
	if m.memory = float64(m.Memory); m.memory <= 0 {
		m.memory = 64e6
	}
	if busy, idle := prefs.RAMMaxBusyPercent, prefs.RAMMaxIdlePercent; busy > 0 && idle > 0 {
		m.memory *= min(max(busy, idle)/100, 1)
	}
	return m
}

var noPreferences wire.Preferences

func (m *machine) preferences() *wire.Preferences {
	return cmp.Or(m.request.Preferences, m.request.AccountPreferences, &noPreferences)
}

// present is the number of processors, whether or not they may be used.
func (m *machine) present(k kind) int {
	if card := m.cards[k]; card != nil {
		return card.Count
	}
	if k == cpu {
		return max(m.CPUs, 1)
	}
	return 1
}

func (m *machine) gpus() int {
	return m.count[nvidia] + m.count[amd] + m.count[intel] + m.count[apple]
}

func (m *machine) freeDisk(minFreeGB float64) float64 {
	prefs := m.preferences()
	free := float64(m.DiskFree) - max(prefs.DiskMinFreeGB, minFreeGB)*gb
	if used := float64(m.request.DiskUsage.UsedTotal); used != 0 {
		if prefs.DiskMaxUsedPct > 0 {
			free = min(free, float64(m.DiskTotal)*prefs.DiskMaxUsedPct/100-used)
		}
		if prefs.DiskMaxUsedGB > 0 {
			free = min(free, prefs.DiskMaxUsedGB*gb-used)
		}
	}
	return max(free, 0)
}

// availability is the share of the time in which a resource computes.
func (m *machine) availability(k kind) float64 {
	stats := &m.request.TimeStats
	active := stats.GPUActiveFraction
	if m.client <= lastClient4 {
		active = 1
	} else if k == cpu {
		active = stats.ActiveFraction
	}
	return min(max(stats.OnFraction*active, 0.1), 1)
}

// addressSpace is the most memory that a job may need and still go to a 32-bit version.
func (m *machine) addressSpace() float64 {
	switch name := m.request.Platform; {
	case strings.Contains(name, "windows"):
	case strings.Contains(name, "linux"):
		return 3 * gb
	case strings.Contains(name, "darwin"), strings.Contains(name, "solaris"):
		return 4 * gb
	}
	return 2 * gb
}

func (m *machine) runs(system string) bool { return strings.Contains(m.OSName, system) }

func (m *machine) hasVMExtensions() bool {
	return !m.VMExtensionsDisabled && (strings.Contains(m.CPUFeatures, "vmx") || strings.Contains(m.CPUFeatures, "svm"))
}

// hasFeature also looks in the model's last brackets, where old clients list features.
func (m *machine) hasFeature(name string) bool {
	if m.features == "" {
		listed, _, _ := strings.Cut(afterLast(m.CPUModel, "["), "]")
		m.features = strings.ToLower(" " + m.CPUFeatures + " " + listed + " ")
	}
	return strings.Contains(m.features, " "+name+" ")
}

const digits = "0123456789"

func after(s, mark string) string {
	_, rest, _ := strings.Cut(s, mark)
	return rest
}

func afterLast(s, mark string) string {
	if i := strings.LastIndex(s, mark); i >= 0 {
		return s[i+len(mark):]
	}
	return ""
}

// numbers reads the dotted numbers with which s starts.
func numbers(s string) []int {
	parts := make([]int, 0, 4)
	for more := true; more; {
		rest := strings.TrimLeft(s, digits)
		n, err := strconv.Atoi(s[:len(s)-len(rest)])
		if err != nil {
			break
		}
		parts = append(parts, n)
		s, more = strings.CutPrefix(rest, ".")
	}
	return parts
}

// encode weighs the dotted numbers with which s starts. With fewer than least of them it is 0.
func encode(s string, least int, weights ...int) (sum int) {
	parts := numbers(s)
	if len(parts) < least {
		return 0
	}
	for i, n := range parts[:min(len(parts), len(weights))] {
		sum += n * weights[i]
	}
	return sum
}

func osVersion(h *wire.HostInfo) float64 {
	is := func(name string) bool { return strings.Contains(h.OSName, name) }
	text := h.OSVersion
	switch {
	case is("Darwin"), is("Android"):
	case is("Windows"):
		return float64(encode(afterLast(text, "("), 4, 1e8, 1e6, 100, 1))
	case is("Linux"):
		text = cmp.Or(after(text, "["), text) // the kernel's, after the distribution's
	default:
		return 0
	}
	return float64(encode(text, 3, 10000, 100, 1))
}

func capability(card *wire.Coproc) int { return 100*card.Major + card.Minor }

func calVersion(card *wire.Coproc) int { return encode(card.CALVersion, 3, 1e7, 1e4, 1) }

var noOpenCL wire.OpenCL

func openCL(card *wire.Coproc) *wire.OpenCL { return cmp.Or(card.OpenCL, &noOpenCL) }

func openCLVersion(device *wire.OpenCL) int {
	version, ok := strings.CutPrefix(device.DeviceVersion, "OpenCL")
	if !ok {
		return 0
	}
	return encode(strings.TrimSpace(version), 2, 100, 1)
}

func openCLRevision(device *wire.OpenCL) int {
	text := afterLast(device.DeviceVersion, "(")
	text = text[:len(text)-len(strings.TrimLeft(text, digits+"."))]
	parts := strings.SplitN(text, ".", 3)
	revision, _ := strconv.ParseFloat(strings.Join(parts[:min(len(parts), 2)], "."), 32)
	return int(math.Round(float64(float32(revision) * 100)))
}

// peakFLOPS works the figure out for clients of before 2011, which do not send it.
func peakFLOPS(k kind, card *wire.Coproc) float64 {
	device := openCL(card)
	openCLCycles := float64(device.ComputeUnits) * float64(device.MaxClockMHz) * 1e6
	switch {
	case card.PeakFLOPS != 0:
		return card.PeakFLOPS
	case k == nvidia:
		return cmp.Or(float64(card.Multiprocessors)*float64(card.ClockRateKHz)*1e3, openCLCycles) * flopPerCycle(capability(card))
	case k == amd:
		return cmp.Or(float64(card.SIMDs*card.WavefrontSize*card.EngineClockMHz)*5e6, 80*openCLCycles)
	}
	return 8 * openCLCycles
}

// flopPerCycle is for one of NVIDIA's multiprocessors.
func flopPerCycle(capability int) float64 {
	switch major := capability / 100; {
	case major == 1:
		return 24
	case capability == 200:
		return 64
	case major == 2:
		return 96
	case major == 3:
		return 384
	case major == 7 || slices.Contains([]int{600, 800}, capability):
		return 128
	}
	return 256
}

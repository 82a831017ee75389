package eventlog

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// GPU is a card as the client announces it when it starts. Zero is unknown.
type GPU struct {
	Line     int
	Resource wire.Resource
	Number   int // the client's device number
	Name     string
	// Unused is "not used" or "ignored by config" for a card that gets no tasks.
	Unused string
	Memory int64 // bytes; rounded, and the largest that any driver gave
	// Capability is NVIDIA's compute capability: 7.5 is 705. OpenCL is the device's version: 1.2 is 102.
	Capability, OpenCL int
}

var (
	gpuLine    = regexp.MustCompile(`^(?:(?:CUDA|CAL|OpenCL): )?(NVIDIA|ATI|AMD/ATI|Intel|Apple) GPU (\d+)(?: \((.+?)\))?: (.+?) \(((?:driver|CAL) version.*)\)$`)
	gpuMemory  = regexp.MustCompile(`, (\d+(?:[.,]\d+)?) ?([MG])B`)
	capability = regexp.MustCompile(`compute capability (\d+)\.(\d+)`)
	openCL     = regexp.MustCompile(`device version OpenCL (\d+)\.(\d+)`)
)

// GPUs returns the cards of the client's latest start in the log.
func (l *Log) GPUs() []GPU {
	var all []GPU
	for _, line := range l.Lines {
		if strings.HasPrefix(line.Text, "Starting BOINC client") {
			all = nil
		}
		if !strings.Contains(line.Text, " GPU ") {
			continue
		}
		m := gpuLine.FindStringSubmatch(line.Text)
		if m == nil {
			continue
		}
		r, _ := resourceNamed(m[1])
		i := slices.IndexFunc(all, func(g GPU) bool { return g.Resource == r && g.Number == atoi(m[2]) })
		if i < 0 {
			// The vendor's own API comes first, and is the one that tells why a card is unused.
			i, all = len(all), append(all, GPU{Line: line.Number, Resource: r, Number: atoi(m[2]), Name: m[4], Unused: m[3]})
		}
		all[i].describe(m[5])
	}
	return all
}

func (g *GPU) describe(details string) {
	if m := gpuMemory.FindStringSubmatch(details); m != nil {
		unit := float64(1 << 20)
		if m[2] == "G" {
			unit = 1 << 30
		}
		g.Memory = max(g.Memory, int64(decimal(m[1])*unit))
	}
	version := func(pattern *regexp.Regexp) int {
		if m := pattern.FindStringSubmatch(details); m != nil {
			return 100*atoi(m[1]) + atoi(m[2])
		}
		return 0
	}
	g.Capability = cmp.Or(g.Capability, version(capability))
	g.OpenCL = cmp.Or(g.OpenCL, version(openCL))
}

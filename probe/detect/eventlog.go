package detect

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/probe"
)

var (
	platformLine   = regexp.MustCompile(`Starting BOINC client version \S+ for (\S+)`)
	processorLine  = regexp.MustCompile(`Processor: (\d+) (\S+) (.+)`)
	featuresLine   = regexp.MustCompile(`Processor features: (.+)`)
	osLine         = regexp.MustCompile(`\bOS: ([^:\n]+): (.+)`)
	memoryLine     = regexp.MustCompile(`Memory: ([\d.,]+ [MG]B) (?:physical|RAM)(?:, ([\d.,]+ [MG]B) (?:virtual|swap))?`)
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

func numberOf(text string) float64 {
	x, _ := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	return x
}

// OfLog returns the host of the client's last start in an event log.
func OfLog(lines []eventlog.Line) (probe.Host, error) {
	all := sightings{}
	var facts strings.Builder
	for _, line := range (&eventlog.Log{Lines: lines}).LastRun() {
		switch line.Kind {
		case eventlog.Unknown, eventlog.Routine, eventlog.Daemon, eventlog.ClientStarted, eventlog.NoGPUs, eventlog.CardFound:
		default:
			continue
		}
		if a, ok := eventlog.Announced(line.Text); ok {
			all.addOnce(a.Sighting)
		} else if len(line.Text) <= 8192 && slices.ContainsFunc([]string{"Starting BOINC", "Processor", "OS: ", "Memory: ", " MIPS", "No usable"}, func(s string) bool { return strings.Contains(line.Text, s) }) {
			facts.WriteString(line.Text + "\n")
		}
	}
	if len(all) == 0 && !strings.Contains(facts.String(), "No usable GPUs") && !strings.Contains(facts.String(), "Processor: ") {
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

// addOnce allows for a post that quotes a line twice.
func (all sightings) addOnce(s probe.Sighting) {
	seen := all[s.Source]
	if len(seen) <= probe.MaxCards && !slices.ContainsFunc(seen, func(o probe.Sighting) bool { return o.Vendor == s.Vendor && *o.Index == *s.Index }) {
		all.add(s.Source, s)
	}
}

func systemOfLog(text string) (probe.System, probe.Benchmark) {
	cpu, os, memory := first(processorLine, text), first(osLine, text), first(memoryLine, text)
	return probe.System{
			Platform: first(platformLine, text)[0], OSName: os[0], OSVersion: os[1], Memory: eventlog.Size(memory[0]), Swap: eventlog.Size(memory[1]),
			CPUs: int(numberOf(cpu[0])), CPUVendor: cpu[1], CPUModel: cpu[2], CPUFeatures: first(featuresLine, text)[0],
		}, probe.Benchmark{
			FLOPS: 1e6 * numberOf(first(whetstoneLine, text)[0]), IOPS: 1e6 * numberOf(first(dhrystoneLine, text)[0]),
		}
}

package detect

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/probe"
)

// A forum squeezes the spaces of what nvidia-smi prints, so nothing here goes by columns or indentation.

var (
	smiDriver = regexp.MustCompile(`(?:Driver|KMD) Version *: *(\d+(?:\.\d+)+)`)
	smiCUDA   = regexp.MustCompile(`CUDA (?:UMD )?Version *: *(\d+\.\d+)`)
	// smiRow has the number, the name, the mode of persistence or of the driver, and the address.
	smiRow    = regexp.MustCompile(`^\|? *(\d+) +(.+?) +(?:On|Off|WDDM|TCC|MCDM|N/A) *\| *([0-9A-Fa-f:.]+|N/A) `)
	smiMemory = regexp.MustCompile(`(\d+) ?MiB */ *(\d+) ?MiB`)
	smiListed = regexp.MustCompile(`^GPU (\d+): (.+) \(UUID: (GPU-[^)]+)\)`)
	smiGPU    = regexp.MustCompile(`^GPU +([0-9A-Fa-f]+:[0-9A-Fa-f:.]+)$`)
)

func smiCard(text string) probe.Sighting {
	return probe.Sighting{DriverVersion: first(smiDriver, text)[0], CUDAVersion: probe.ParseVersion(first(smiCUDA, text)[0])}
}

func unquoted(line string) string {
	return strings.Join(strings.Fields(strings.TrimLeft(line, "> \t")), " ")
}

// parseSMITable reads plain nvidia-smi, and its list of -L.
func parseSMITable(text string) (probe.Host, error) {
	var cards []probe.Sighting
	blank, about, open := smiCard(text), aboutSMI, false
	// A post may have the table twice, or both forms.
	numbered := func(number string) *probe.Sighting {
		n := int(numberOf(number))
		i := slices.IndexFunc(cards, func(c probe.Sighting) bool { return *c.Index == n })
		if i < 0 {
			i, cards = len(cards), append(cards, blank)
			cards[i].Index, cards[i].CUDA = &n, &probe.CUDAInfo{}
		}
		return &cards[i]
	}
	var card *probe.Sighting
	for line := range strings.Lines(text) {
		if line = unquoted(line[:min(len(line), 1024)]); len(cards) > probe.MaxCards {
			return probe.Host{}, errTooManyCards
		}
		if m := smiRow.FindStringSubmatch(line); m != nil {
			card, open = numbered(m[1]), true
			card.Name, card.PCIAddress = cmp.Or(card.Name, m[2]), probe.NormalAddress(m[3])
		} else if m := smiListed.FindStringSubmatch(line); m != nil {
			card = numbered(m[1])
			card.Name, card.UUID = m[2], m[3]
		} else if m := smiMemory.FindStringSubmatch(line); m != nil && open {
			card.BoardMemory, open = eventlog.Size(m[2]+" MiB"), false
		}
	}
	if cards == nil {
		return probe.Host{}, errors.New("this table of nvidia-smi has no row for a card; post it unwrapped, or the output of nvidia-smi -q -x")
	}
	if slices.ContainsFunc(cards, func(c probe.Sighting) bool { return strings.Contains(c.Name, "...") }) {
		about += " Its table cuts long names short; nvidia-smi -q has them whole."
	}
	return sightings{probe.NVML: cards}.merge(about)
}

// parseSMIQuery reads nvidia-smi -q. A value belongs to the last heading above it.
func parseSMIQuery(text string) (probe.Host, error) {
	var cards []probe.Sighting
	blank, heading, promised := smiCard(text), "", 0
	for line := range strings.Lines(text) {
		line = unquoted(line[:min(len(line), 1024)])
		key, value, isValue := strings.Cut(line, " : ")
		if m := smiGPU.FindStringSubmatch(line); m != nil && len(cards) <= probe.MaxCards {
			card := blank
			card.Index, card.PCIAddress, card.CUDA = new(len(cards)), probe.NormalAddress(m[1]), &probe.CUDAInfo{}
			cards = append(cards, card)
		}
		switch {
		case line == "" || value == "N/A":
		case !isValue:
			heading = line
		case key == "Attached GPUs":
			promised = int(numberOf(value))
		case cards != nil:
			takeSMIValue(&cards[len(cards)-1], heading, key, value)
		}
	}
	if cards == nil && promised > 0 {
		return probe.Host{}, errors.New("it is cut off before the first card")
	}
	about := aboutSMI
	if len(cards) < promised {
		about += fmt.Sprintf(" It counts %d cards, and describes only %d.", promised, len(cards))
	}
	return sightings{probe.NVML: cards}.merge(about)
}

func takeSMIValue(card *probe.Sighting, heading, key, value string) {
	// A MIG slice's memory comes before the card's, so the last counts.
	switch ofMemory := heading == "FB Memory Usage" || heading == "Memory Usage"; {
	case key == "Product Name":
		card.Name = cmp.Or(card.Name, value)
	case key == "GPU UUID":
		card.UUID = value
	case key == "Device Id" && card.PCIID == "":
		card.PCIID = pciID(value)
	case ofMemory && key == "Total":
		card.BoardMemory, card.UsableMemory = eventlog.Size(value), 0
	case ofMemory && key == "Reserved":
		card.UsableMemory = card.BoardMemory - eventlog.Size(value)
	case ofMemory && key == "Free":
		card.FreeMemory = eventlog.Size(value)
	}
}

// smiErrors begin what nvidia-smi prints instead of its cards.
var smiErrors = []string{
	"Failed to initialize NVML", "NVIDIA-SMI has failed", "NVIDIA-SMI couldn't find", "Unable to determine the device handle", "No devices were found",
}

func smiFailure(text string) probe.Host {
	for _, start := range smiErrors {
		if at := strings.Index(text, start); at >= 0 {
			text, _, _ = strings.Cut(text[at:], "\n\n")
			break
		}
	}
	var lines []string
	for line := range strings.Lines(text[:min(len(text), 1024)]) {
		lines = append(lines, unquoted(line))
	}
	h := probe.Merge([]probe.Observation{{Source: probe.NVML, Outcome: probe.Failed, Detail: strings.TrimRight(strings.Join(lines, " "), ". ")}})
	h.About = "nvidia-smi gave only an error, so the cards are unknown."
	return h
}

package detect

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/probe"
)

var (
	// smiAsked finds the columns in the command, which is all that names them under noheader.
	smiAsked   = regexp.MustCompile(`--query-gpu[= ]["']?([\w.,]+)`)
	smiHeading = regexp.MustCompile(`^([a-z][\w.]*)(?: \[[^\]]+\])?$`)
	smiBareRow = regexp.MustCompile(`(?m), \d+ MiB(?:,|$)`)
	smiBrand   = regexp.MustCompile(`^(?:NVIDIA|GeForce|Quadro|Tesla|TITAN|GRID) `)
)

// smiColumns returns the columns that a line announces, as a command or as a header, or nil.
func smiColumns(line string) (columns []string) {
	if m := smiAsked.FindStringSubmatch(line); m != nil {
		line = m[1]
	}
	for cell := range strings.SplitSeq(line, ",") {
		m := smiHeading.FindStringSubmatch(strings.TrimSpace(cell))
		if m == nil {
			return nil
		}
		columns = append(columns, strings.TrimPrefix(m[1], "gpu_"))
	}
	if !slices.Contains(columns, "name") && !slices.Contains(columns, "memory.total") {
		return nil
	}
	return columns
}

// smiRows returns the rows of nvidia-smi --query-gpu, by column. Each has its "place" under its header.
func smiRows(text string) (rows []map[string]string) {
	var columns []string
	place := 0
	for line := range strings.Lines(text[:min(len(text), maxPageBytes)]) {
		line = unquoted(line)
		if announced := smiColumns(line); announced != nil {
			columns, place = announced, 0
			continue
		}
		cells := strings.Split(line, ",")
		if len(cells) != len(columns) {
			continue
		}
		row := map[string]string{"place": strconv.Itoa(place)}
		for i, cell := range cells {
			// "[N/A]" and "[Not Supported]" are no values.
			if cell = strings.TrimSpace(cell); cell != "N/A" && !strings.HasPrefix(cell, "[") {
				row[columns[i]] = cell
			}
		}
		// Prose, a prompt and another program's table have neither.
		if smiBrand.MatchString(row["name"]) || mebibytes(row["memory.total"]) > 0 {
			rows, place = append(rows, row), place+1
		}
	}
	return rows
}

// mebibytes reads a size with its unit or, as under nounits, without.
func mebibytes(cell string) probe.Size {
	return eventlog.Size(strings.TrimSpace(strings.TrimSuffix(cell, "MiB")) + " MiB")
}

// parseSMIRows makes one card of all the rows that tell of it, as a loop or a second query repeats them.
func parseSMIRows(rows []map[string]string) (probe.Host, error) {
	var cards []probe.Sighting
	for _, row := range rows {
		address := probe.NormalAddress(cmp.Or(row["pci.bus_id"], row["bus_id"]))
		index, err := strconv.Atoi(row["index"])
		if err != nil {
			index, _ = strconv.Atoi(row["place"])
		}
		if row["timestamp"] != "" && err != nil && address == "" && row["uuid"] == "" && index > 0 {
			return probe.Host{}, errors.New("these timed rows of nvidia-smi may be of one card or of several; add index to --query-gpu")
		}
		i := slices.IndexFunc(cards, func(c probe.Sighting) bool {
			return *c.Index == index || address != "" && c.PCIAddress == address || c.UUID != "" && c.UUID == row["uuid"]
		})
		if i < 0 {
			i, cards = len(cards), append(cards, probe.Sighting{Index: &index, CUDA: &probe.CUDAInfo{}})
		}
		if len(cards) > probe.MaxCards {
			return probe.Host{}, errTooManyCards
		}
		c := &cards[i]
		c.Name, c.UUID, c.PCIAddress = cmp.Or(c.Name, row["name"]), cmp.Or(c.UUID, row["uuid"]), cmp.Or(c.PCIAddress, address)
		c.PCIID, c.DriverVersion = cmp.Or(c.PCIID, pciID(row["pci.device_id"])), smiVersion(c.DriverVersion, row["driver_version"])
		c.ComputeCapability = cmp.Or(c.ComputeCapability, probe.ParseVersion(row["compute_cap"]))
		c.BoardMemory, c.FreeMemory = cmp.Or(c.BoardMemory, mebibytes(row["memory.total"])), cmp.Or(c.FreeMemory, mebibytes(row["memory.free"]))
		if reserved := mebibytes(row["memory.reserved"]); reserved > 0 && reserved < c.BoardMemory {
			c.UsableMemory = c.BoardMemory - reserved
		}
	}
	return sightings{probe.NVML: cards}.merge("nvidia-smi --query-gpu tells only the columns asked for, and nothing of OpenCL or CUDA's version and order. CUDA is taken to offer every card.")
}

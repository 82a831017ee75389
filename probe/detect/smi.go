package detect

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/probe"
)

// parseSMI reads nvidia-smi -q -x, which is NVML's view.
func parseSMI(text string) (probe.Host, error) {
	doc, err := boincxml.Parse(text, "nvidia_smi_log")
	if err != nil {
		return probe.Host{}, err
	}
	if !doc.Complete {
		return probe.Host{}, errors.New("it is cut off inside <nvidia_smi_log>")
	}
	all, index := sightings{}, 0
	for gpu := range doc.Root.All("gpu") {
		card := probe.Sighting{
			Name: smiText(gpu.Child("product_name")), UUID: smiText(gpu.Child("uuid")), Index: new(index),
			PCIAddress:    probe.NormalAddress(cmp.Or(smiText(gpu.Child("pci").Child("pci_bus_id")), gpu.Attr("id"))),
			DriverVersion: smiVersion(smiText(doc.Root.Child("kmd_version")), smiText(doc.Root.Child("driver_version"))),
			CUDAVersion:   probe.ParseVersion(smiVersion(doc.Root.Child("cuda_umd_version").Text(), doc.Root.Child("cuda_version").Text())),
			CUDA:          &probe.CUDAInfo{}, PCIID: pciID(gpu.Child("pci").Child("pci_device_id").Text()),
		}
		slices := 0
		for mig := range gpu.Child("mig_devices").All("mig_device") {
			s := withMemory(card, mig)
			s.Slice, s.UUID, s.Index = true, "", new(slices)
			units := mig.Child("device_attributes").Child("shared").Child("multiprocessor_count")
			s.CUDA = &probe.CUDAInfo{Multiprocessors: int(numberOf(units.Text()))}
			all.add(probe.NVML, s)
			slices++
		}
		if index++; slices == 0 {
			all.add(probe.NVML, withMemory(card, gpu))
		}
	}
	return all.merge(aboutSMI)
}

const aboutSMI = "nvidia-smi tells nothing of OpenCL, compute capability or CUDA's order. CUDA is taken to offer every card."

var dotted = regexp.MustCompile(`^\d+(?:\.\d+)+`)

// smiVersion takes the first that is a version. Drivers from 610 on have new names for theirs, and a note after the old.
func smiVersion(texts ...string) (version string) {
	for _, text := range texts {
		version = cmp.Or(version, dotted.FindString(text))
	}
	return version
}

// pciID turns nvidia-smi's 0x21C410DE into 10de:21c4.
func pciID(text string) string {
	if id := strings.TrimPrefix(strings.ToLower(text), "0x"); len(id) == 8 {
		return id[4:] + ":" + id[:4]
	}
	return ""
}

func smiText(e *boincxml.Element) string {
	if text := e.Text(); text != "N/A" {
		return text
	}
	return ""
}

func withMemory(s probe.Sighting, e *boincxml.Element) probe.Sighting {
	memory := cmp.Or(e.Child("fb_memory_usage"), e.Child("memory_usage")) // the name before driver 331
	s.BoardMemory, s.FreeMemory = eventlog.Size(memory.Child("total").Text()), eventlog.Size(memory.Child("free").Text())
	if reserved := memory.Child("reserved"); smiText(reserved) != "" {
		s.UsableMemory = s.BoardMemory - eventlog.Size(reserved.Text())
	}
	return s
}

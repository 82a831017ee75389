package detect

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/nvml"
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
	var readings []probe.Reading
	for gpu := range doc.Root.All("gpu") {
		card := probe.Sighting{
			Name: smiText(gpu.Child("product_name")), UUID: smiText(gpu.Child("uuid")), Index: new(index),
			PCIAddress:    probe.NormalAddress(cmp.Or(smiText(gpu.Child("pci").Child("pci_bus_id")), gpu.Attr("id"))),
			DriverVersion: smiVersion(smiText(doc.Root.Child("kmd_version")), smiText(doc.Root.Child("driver_version"))),
			CUDAVersion:   probe.ParseVersion(smiVersion(doc.Root.Child("cuda_umd_version").Text(), doc.Root.Child("cuda_version").Text())),
			CUDA:          &probe.CUDAInfo{}, PCIID: pciID(gpu.Child("pci").Child("pci_device_id").Text()),
		}
		parts := 0
		for mig := range gpu.Child("mig_devices").All("mig_device") {
			s := withMemory(card, mig)
			s.Slice, s.UUID, s.Index = true, "", new(parts)
			units := mig.Child("device_attributes").Child("shared").Child("multiprocessor_count")
			s.CUDA = &probe.CUDAInfo{Multiprocessors: int(numberOf(units.Text()))}
			all.add(probe.NVML, s)
			parts++
		}
		if index++; parts == 0 {
			all.add(probe.NVML, withMemory(card, gpu))
			readings = append(readings, smiReading(card.PCIAddress, gpu))
		}
	}
	h, err := all.merge(aboutSMI)
	h.Readings = slices.DeleteFunc(readings, func(r probe.Reading) bool { return h.Device(r.Card) == nil })
	return h, err
}

// smiReading takes each value by the names that it has had, the newest first.
func smiReading(id string, gpu *boincxml.Element) probe.Reading {
	per := func(unit float64, e *boincxml.Element, names ...string) *float64 {
		for _, name := range names {
			number, _, _ := strings.Cut(e.Child(name).Text(), " ")
			if x, err := strconv.ParseFloat(number, 64); err == nil {
				return new(x / unit)
			}
		}
		return nil
	}
	power := cmp.Or(gpu.Child("gpu_power_readings"), gpu.Child("power_readings"))
	r := probe.Reading{
		Card: id, Utilization: per(100, gpu.Child("utilization"), "gpu_util"), Celsius: per(1, gpu.Child("temperature"), "gpu_temp"),
		Watts:     per(1, power, "average_power_draw", "instant_power_draw", "power_draw"),
		WattLimit: per(1, power, "current_power_limit", "enforced_power_limit", "power_limit"), ClockMHz: per(1, gpu.Child("clocks"), "graphics_clock"),
	}
	for _, prefix := range []string{"clocks_event_reason", "clocks_throttle_reason"} {
		r.Throttle = cmp.Or(r.Throttle, nvml.ThrottleNamed(func(reason string) string { return gpu.Child(prefix + "s").Child(prefix + "_" + reason).Text() }))
	}
	return r.Clean()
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

package sysfs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
)

// KFD lists the AMD GPUs that the kernel offers to ROCm.
func KFD(root string) probe.Observation {
	dir := filepath.Join(root, "sys/class/kfd/kfd/topology/nodes")
	nodes, err := os.ReadDir(dir)
	if err != nil {
		return unreadable(err)
	}
	var o probe.Observation
	for _, node := range nodes {
		properties := fields(read(dir, node.Name(), "properties"), " ")
		get := func(key string) int {
			n, _ := strconv.Atoi(properties[key])
			return n
		}
		if get("simd_count") == 0 { // a CPU
			continue
		}
		s := probe.Sighting{Denied: denied(filepath.Join(root, "dev/kfd")), PCIAddress: kfdAddress(properties)}
		if v := get("gfx_target_version"); v != 0 {
			s.GFXTarget = fmt.Sprintf("gfx%d%x%x", v/10000, v/100%100, v%100)
		}
		if get("cpu_cores_count") > 0 {
			s.Integrated = new(true)
		}
		o.Cards = append(o.Cards, s)
	}
	return o
}

func kfdAddress(properties map[string]string) string {
	domain, _ := strconv.Atoi(properties["domain"])
	if at, _ := strconv.Atoi(properties["location_id"]); at != 0 {
		return probe.Address(domain, at>>8, at>>3&31, at&7)
	}
	return ""
}

var moduleVersion = regexp.MustCompile(`\s(\d{2,}\.\d+(?:\.\d+)?)\s`)

// ProcNVIDIA lists the cards that NVIDIA's kernel module has taken.
func ProcNVIDIA(root string) probe.Observation {
	dir := filepath.Join(root, "proc/driver/nvidia")
	gpus, err := os.ReadDir(filepath.Join(dir, "gpus"))
	if err != nil {
		return unreadable(err)
	}
	var version string
	if m := moduleVersion.FindStringSubmatch(read(dir, "version") + "\n"); m != nil {
		version = m[1]
	}
	var o probe.Observation
	for _, gpu := range gpus {
		info := fields(read(dir, "gpus", gpu.Name(), "information"), ":")
		s := probe.Sighting{DriverVersion: version, PCIAddress: probe.NormalAddress(gpu.Name())}
		if s.PCIAddress == "" {
			// Old modules number the directories, and write the address as 0000:01.00.0.
			at := info["Bus Location"]
			if strings.Count(at, ".") == 2 {
				at = strings.Replace(at, ".", ":", 1)
			}
			s.PCIAddress = probe.NormalAddress(at)
		}
		// Until the card is first opened, these read "Unknown" and "GPU-????".
		if model := info["Model"]; model != "Unknown" {
			s.Name = model
		}
		if uuid := info["GPU UUID"]; !strings.Contains(uuid, "?") {
			s.UUID = uuid
		}
		o.Cards = append(o.Cards, s)
	}
	return o
}

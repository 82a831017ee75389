// Package sysfs reads what the Linux kernel says of GPUs: PCI and DRM, AMD's
// KFD, and NVIDIA's files in /proc. Each function takes the root to look under.
package sysfs

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/jaypipes/ghw"
	"github.com/jaypipes/pcidb"

	"github.com/fetchagent/fetchagent/probe"
)

const displayClass = "03"

// PCI lists the display controllers, whether or not a driver serves them.
func PCI(root string) probe.Observation {
	dir := filepath.Join(root, "sys/bus/pci/devices")
	entries, err := os.ReadDir(dir)
	if err != nil {
		return unreadable(err)
	}
	// With an empty database ghw needs no pci.ids, and can fetch none.
	info, err := ghw.PCI(ghw.WithChroot(root), ghw.WithPCIDB(&pcidb.PCIDB{}), ghw.WithDisableTopology(),
		ghw.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return unreadable(err)
	}
	var o probe.Observation
	for _, entry := range entries {
		device := filepath.Join(dir, entry.Name())
		class, id := identify(info, device)
		// AMD's Instinct cards are "processing accelerators".
		if strings.HasPrefix(class, displayClass) || strings.HasPrefix(class, "12") && strings.HasPrefix(id, "1002:") {
			o.Cards = append(o.Cards, describe(root, device, id))
		}
	}
	return o
}

func identify(info *ghw.PCIInfo, device string) (class, id string) {
	for _, d := range info.Devices {
		if d.Address == filepath.Base(device) {
			return d.Class.ID, strings.ToLower(d.Vendor.ID + ":" + d.Product.ID)
		}
	}
	// A single device without a modalias empties ghw's list.
	return strings.TrimPrefix(read(device, "class"), "0x"), fmt.Sprintf("%04x:%04x", number(device, "vendor"), number(device, "device"))
}

func describe(root, device, id string) probe.Sighting {
	s := probe.Sighting{PCIAddress: filepath.Base(device), PCIID: id}
	if link, err := os.Readlink(filepath.Join(device, "driver")); err == nil {
		s.KernelDriver = filepath.Base(link)
	} else {
		s.KernelDriver = fields(read(device, "uevent"), "=")["DRIVER"]
	}
	sum := func(pattern string) (total int64) {
		for _, file := range glob(device, pattern) {
			total += number(file)
		}
		return total
	}
	s.Name = read(device, "product_name")
	s.BoardMemory = probe.Size(cmp.Or(sum("mem_info_vram_total"), sum("tile*/physical_vram_size_bytes"), sum("drm/card*/lmem_total_bytes")))
	if used := probe.Size(number(device, "mem_info_vram_used")); used > 0 && used < s.BoardMemory {
		s.FreeMemory = s.BoardMemory - used
	}
	nodes := []string{"nvidiactl"}
	if s.KernelDriver != "nvidia" {
		nodes = nil
		for _, node := range glob(device, "drm/renderD*") {
			nodes = append(nodes, filepath.Join("dri", filepath.Base(node)))
		}
	}
	for _, node := range nodes {
		s.Denied = s.Denied || denied(filepath.Join(root, "dev", node))
	}
	return s
}

// Name names the cards of a PCI observation from the machine's pci.ids, if it
// has one. Reading that takes longer than the rest of a probe.
func Name(cards []probe.Sighting) {
	db, err := pcidb.New(&pcidb.WithOption{EnableNetworkFetch: new(false)})
	if err != nil {
		return
	}
	for i := range cards {
		if product := db.Products[strings.ReplaceAll(cards[i].PCIID, ":", "")]; product != nil && cards[i].Name == "" {
			cards[i].Name = product.Name
		}
	}
}

func unreadable(err error) probe.Observation {
	if os.IsNotExist(err) {
		return probe.Observation{Outcome: probe.Absent}
	}
	return probe.Observation{Outcome: probe.Failed, Detail: "its files cannot be read", Evidence: err.Error()}
}

// read returns an attribute, or "": any may be missing, by kernel and driver.
func read(path ...string) string {
	f, err := os.Open(filepath.Join(path...))
	if err != nil {
		return ""
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, 1<<20))
	return strings.TrimSpace(string(text))
}

func number(path ...string) int64 {
	n, _ := strconv.ParseInt(read(path...), 0, 64)
	return n
}

// fields reads lines of a key, a separator and a value.
func fields(text, separator string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		if key, value, ok := strings.Cut(line, separator); ok {
			values[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return values
}

// glob takes dir literally, as filepath.Glob would not.
func glob(dir, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(dir), pattern)
	for i, name := range names {
		names[i] = filepath.Join(dir, name)
	}
	return names
}

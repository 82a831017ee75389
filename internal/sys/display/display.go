// Package display tells which cards drive one.
package display

import (
	"io/fs"
	"path"
	"strings"
)

// Cards says by PCI address whether a card drives a display, given a tree like /sys. It leaves
// out a card whose driver does not tell, as NVIDIA's does not without kernel mode setting.
func Cards(sys fs.FS) map[string]bool {
	read := func(name string) string {
		content, _ := fs.ReadFile(sys, name)
		return strings.TrimSpace(string(content))
	}
	const devices = "bus/pci/devices"
	cards := map[string]bool{}
	entries, _ := fs.ReadDir(sys, devices)
	for _, entry := range entries {
		address := entry.Name()
		class := read(path.Join(devices, address, "class"))
		if strings.HasPrefix(class, "0x0302") || strings.HasPrefix(class, "0x12") { // made without outputs
			cards[address] = false
		} else if !strings.HasPrefix(class, "0x03") {
			continue
		}
		outputs, _ := fs.Glob(sys, path.Join(devices, address, "drm/card*/card*-*/status"))
		for _, status := range outputs {
			// An output that is driven blindly says "unknown", as do those that only write to memory.
			connected := read(status)
			cards[address] = cards[address] || connected == "connected" || connected == "unknown" && read(path.Dir(status)+"/enabled") == "enabled"
		}
	}
	return cards
}

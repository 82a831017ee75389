//go:build unix

package power

import (
	"io/fs"
	"os"
	"strings"
)

// OnBattery reports whether the machine is running on a battery. It says no where it cannot tell.
func OnBattery() bool { return onBattery(os.DirFS("/sys/class/power_supply")) }

func onBattery(supplies fs.FS) (draining bool) {
	entries, _ := fs.ReadDir(supplies, ".")
	for _, entry := range entries {
		says := func(attribute, value string) bool {
			content, _ := fs.ReadFile(supplies, entry.Name()+"/"+attribute)
			return strings.TrimSpace(string(content)) == value
		}
		switch {
		case says("scope", "Device"): // a mouse or a headset
		case says("type", "Battery"), says("type", "UPS"):
			draining = draining || says("status", "Discharging")
		case says("online", "1"):
			return false
		}
	}
	return draining
}

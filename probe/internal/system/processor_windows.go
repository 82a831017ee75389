package system

import (
	"context"
	"fmt"

	"github.com/shirou/gopsutil/v3/cpu"
	"golang.org/x/sys/windows/registry"
)

// processor reads the registry. The library asks WMI, which can be too slow for it, as just after a log-on.
func processor(context.Context) (info cpu.InfoStat) {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, `HARDWARE\DESCRIPTION\System\CentralProcessor\0`, registry.QUERY_VALUE)
	if err != nil {
		return info
	}
	defer key.Close()
	info.VendorID, _, _ = key.GetStringValue("VendorIdentifier")
	info.ModelName, _, _ = key.GetStringValue("ProcessorNameString")
	identifier, _, _ := key.GetStringValue("Identifier")
	_, _ = fmt.Sscanf(identifier, "%s Family %s Model %s Stepping %d", new(string), &info.Family, &info.Model, &info.Stepping) // ARM's has another form
	return info
}

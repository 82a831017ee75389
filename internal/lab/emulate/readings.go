package emulate

import (
	"fmt"
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/probe"
)

// answerReading leaves what is unknown unanswered, which the library gives as "not supported".
func answerReading(o object, r probe.Reading) {
	in := func(unit float64, query string, value *float64, rest ...int) {
		if value != nil {
			o.set(query, words(append([]int{int(math.Round(*value * unit))}, rest...)...))
		}
	}
	in(100, "utilization", r.Utilization, 0)
	in(1, "temperature", r.Celsius)
	in(1000, "power", r.Watts)
	in(1000, "power-limit", r.WattLimit)
	in(1, "clock", r.ClockMHz)
	if r.Throttle != "" {
		o.set("reasons", longs(map[probe.Throttle]int64{probe.PowerCap: 0x04, probe.Brake: 0x88, probe.Heat: 0x20}[r.Throttle]))
	}
	if r.Users == nil {
		return
	}
	lists := map[bool][]byte{}
	for _, u := range r.Users {
		memory := int64(-1) // not available
		if u.Memory != nil {
			memory = int64(*u.Memory)
		}
		lists[u.Bystander] = slices.Concat(lists[u.Bystander], words(u.PID, 0), longs(memory), words(-1, -1))
	}
	o.set("computing", lists[false])
	o.set("drawing", lists[true])
}

// addReading adds the files by which the kernel would tell a reading. Counters cannot move, so every card has amdgpu's gauges.
func addReading(files map[string]string, dir string, d *probe.Device, r probe.Reading) {
	if r.Asleep {
		files[dir+"power/control"], files[dir+"power/runtime_status"] = "auto\n", "suspended\n"
	}
	if d.Vendor == probe.NVIDIA {
		return
	}
	in := func(unit float64, name string, value *float64) {
		if value != nil {
			files[dir+name] = fmt.Sprintf("%.0f\n", *value*unit)
		}
	}
	in(100, "gpu_busy_percent", r.Utilization)
	in(1e3, "hwmon/hwmon0/temp1_input", r.Celsius)
	in(1e6, "hwmon/hwmon0/power1_average", r.Watts)
	in(1e6, "hwmon/hwmon0/power1_cap", r.WattLimit)
	in(1e6, "hwmon/hwmon0/freq1_input", r.ClockMHz)
	if r.Throttle == probe.Heat {
		in(1e3, "hwmon/hwmon0/temp1_crit", r.Celsius)
	}
	if r.UsedMemory != nil {
		files[dir+"mem_info_vram_used"] = fmt.Sprintln(int64(*r.UsedMemory))
	}
	for _, u := range r.Users {
		info := fmt.Sprintf("drm-pdev:\t%s\ndrm-client-id:\t%d\n", d.PCIAddress.Value, u.PID)
		if u.Memory != nil {
			info += fmt.Sprintf("drm-resident-vram:\t%d\n", *u.Memory)
		}
		files[fmt.Sprintf("root/proc/%d/fdinfo/%d", u.PID, len(files))] = info
	}
}

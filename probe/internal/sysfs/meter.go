package sysfs

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/probe"
)

// Power tells whether the kernel has powered a card down, and whether it may. Asking does not wake it.
func Power(root, address string) (asleep, maySleep bool) {
	if address == "" {
		return false, false
	}
	dir := filepath.Join(deviceDir(root, address), "power")
	if asleep = strings.HasPrefix(read(dir, "runtime_status"), "suspend"); asleep || read(dir, "control") != "auto" {
		return asleep, asleep
	}
	// Many a desktop's card is allowed to, and never does.
	return false, read(dir, "runtime_suspended_time") != "0" || len(glob(root, "sys/class/power_supply/BAT*")) > 0
}

func deviceDir(root, address string) string {
	return filepath.Join(root, "sys/bus/pci/devices", address)
}

// Meter reads the cards of amdgpu, i915 and xe, time and again. Intel's drivers give
// counters in place of rates, so that their load and power are known from the second reading.
type Meter struct {
	Root string
	// HostPIDs says that our process IDs are the kernel's own, by which KFD goes.
	HostPIDs bool

	counters map[string]counter // by file
	clients  clients
}

type counter struct {
	value float64
	at    time.Time
}

// Read returns a reading for each card. families has the processes of each followed head.
func (m *Meter) Read(cards []probe.Target, families map[int][]int, now time.Time) []probe.Reading {
	readings := make([]probe.Reading, len(cards))
	for i, card := range cards {
		readings[i] = m.gauges(deviceDir(m.Root, card.PCIAddress), now)
		readings[i].Card = card.ID
	}
	m.addUsers(readings, cards, families, now)
	return readings
}

// per returns the first of some attributes that can be read, in a larger unit.
func per(unit float64, dir string, names ...string) *float64 {
	for _, name := range names {
		if n, err := strconv.ParseUint(read(dir, name), 10, 64); err == nil {
			return new(float64(n) / unit)
		}
	}
	return nil
}

// rate returns how much a counter has risen in a second, since it was last read.
func (m *Meter) rate(unit float64, file string, now time.Time) *float64 {
	value, last := per(unit, file, ""), m.counters[file]
	if value == nil {
		return nil
	}
	if m.counters == nil {
		m.counters = map[string]counter{}
	}
	if m.counters[file] = (counter{*value, now}); last.at.IsZero() || *value < last.value || !now.After(last.at) {
		return nil
	}
	return new((*value - last.value) / now.Sub(last.at).Seconds())
}

func (m *Meter) gauges(device string, now time.Time) probe.Reading {
	r := probe.Reading{Utilization: per(100, device, "gpu_busy_percent")}
	if used := per(1, device, "mem_info_vram_used"); used != nil {
		r.UsedMemory = new(probe.Size(*used))
		if total := per(1, device, "mem_info_vram_total"); total != nil && *total > 0 && *total >= *used {
			r.FreeMemory = new(probe.Size(*total - *used))
		}
	}
	if r.Utilization == nil {
		m.addIntel(&r, device, now)
	}
	// i915 has further sensors for parts of the card, which come later.
	if sensors := glob(device, "hwmon/hwmon*"); len(sensors) > 0 {
		whole := slices.IndexFunc(sensors, func(dir string) bool { return len(sensors) == 1 || !strings.Contains(read(dir, "name"), "_gt") })
		m.addSensors(&r, sensors[max(whole, 0)], now)
	}
	return r
}

// addSensors reads hwmon, whose units are millidegrees, microwatts, microjoules and hertz.
func (m *Meter) addSensors(r *probe.Reading, dir string, now time.Time) {
	// amdgpu's are the edge, the hottest spot and the memory. Its own flags, in gpu_metrics, change their layout with each chip.
	for _, channel := range []string{"temp1", "temp2", "temp3"} {
		celsius := probe.Reading{Celsius: per(1e3, dir, channel+"_input")}.Clean().Celsius
		if r.Celsius = cmp.Or(r.Celsius, celsius); celsius == nil {
			continue
		}
		if limit := per(1e3, dir, channel+"_crit"); limit != nil && *limit > 0 && *celsius >= *limit {
			r.Throttle = probe.Heat
		}
	}
	// xe's first channel is the card, and its second the chip, which is all that many cards measure.
	if r.Watts = per(1e6, dir, "power1_average", "power1_input"); r.Watts == nil {
		r.Watts = cmp.Or(m.rate(1e6, filepath.Join(dir, "energy1_input"), now), m.rate(1e6, filepath.Join(dir, "energy2_input"), now))
	}
	// The lasting limit is Intel's "max" and amdgpu's "cap". xe's "cap" is for bursts.
	r.WattLimit = per(1e6, dir, "power1_max", "power2_max", "power1_cap")
	r.ClockMHz = cmp.Or(r.ClockMHz, per(1e6, dir, "freq1_input"))
}

// intelFiles names the attributes of the first graphics tile.
var intelFiles = []struct{ dir, idleMilliseconds, clockMHz, reason string }{
	{"drm/card*/gt/gt0", "rc6_residency_ms", "rps_act_freq_mhz", "throttle_reason_"},      // i915
	{"tile0/gt0", "gtidle/idle_residency_ms", "freq0/act_freq", "freq0/throttle/reason_"}, // xe
}

// intelReasons has the gravest first. Chips differ in their reasons, so each is a part of a name.
var intelReasons = []struct {
	name     string
	throttle probe.Throttle
}{
	{"thermal", probe.Heat}, {"ratl", probe.Heat}, {"prochot", probe.Brake}, {"crit", probe.Brake},
	{"pl", probe.PowerCap}, {"tdc", probe.PowerCap}, {"iccmax", probe.PowerCap},
}

func intelThrottle(dir, prefix string) (throttle probe.Throttle) {
	var set []string
	for _, file := range glob(dir, prefix+"*") {
		switch read(file) {
		case "1":
			set = append(set, filepath.Base(file))
		case "0":
			throttle = probe.Unthrottled
		}
	}
	for _, reason := range intelReasons {
		if strings.Contains(strings.Join(set, " "), reason.name) {
			return reason.throttle
		}
	}
	return throttle
}

// addIntel takes for load the time that the chip was out of its idle state, which any account may read.
func (m *Meter) addIntel(r *probe.Reading, device string, now time.Time) {
	for _, files := range intelFiles {
		for _, dir := range glob(device, files.dir) {
			if idle := m.rate(1e3, filepath.Join(dir, files.idleMilliseconds), now); idle != nil && read(dir, "rc6_enable") != "0" {
				r.Utilization = new(max(1-*idle, 0))
			}
			r.ClockMHz, r.Throttle = per(1, dir, files.clockMHz), intelThrottle(dir, files.reason)
		}
	}
}

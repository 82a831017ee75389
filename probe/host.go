package probe

import "slices"

// Host is a machine and its GPUs. Its methods never change it, so copies may share slices.
type Host struct {
	// About says what a replayed host is, or what its file could not tell.
	About     string
	System    System
	Benchmark Benchmark
	// Devices holds every card, usable or not: by vendor, then in the stock client's order.
	Devices []Device
	// OpenCLCPUs are the CPU as OpenCL platforms offer it.
	OpenCLCPUs []OpenCLCPU
	// Observations are the answers that were merged.
	Observations []Observation
	// Readings stand in for what the cards are doing, when the host is replayed or emulated.
	Readings []Reading `json:",omitzero"`
}

// System is what a host has apart from its GPUs. A zero field is unknown.
type System struct {
	Platform     string   `yaml:"platform,omitempty"` // BOINC's name: "x86_64-pc-linux-gnu"
	AltPlatforms []string `yaml:"alt_platforms,omitempty,flow"`
	OSName       string   `yaml:"os_name,omitempty"`
	OSVersion    string   `yaml:"os_version,omitempty"`
	CPUs         int      `yaml:"cpus,omitempty"` // logical
	CPUVendor    string   `yaml:"cpu_vendor,omitempty"`
	CPUModel     string   `yaml:"cpu_model,omitempty"`
	CPUFeatures  string   `yaml:"cpu_features,omitempty"` // separated by spaces
	Cache        Size     `yaml:"cache,omitempty"`
	Memory       Size     `yaml:"memory,omitempty"`
	Swap         Size     `yaml:"swap,omitempty"`
}

// Benchmark is the speed of one CPU, on the scale of the stock client's.
type Benchmark struct {
	FLOPS      float64 `yaml:"flops,omitempty"`
	IOPS       float64 `yaml:"iops,omitempty"`
	MeasuredAt int64   `yaml:"measured_at,omitempty"` // Unix seconds
}

// OpenCLCPU is the CPU as one OpenCL platform describes it.
type OpenCLCPU struct {
	PlatformVendor string
	Info           OpenCLInfo
}

// Device returns the card with an ID, or nil.
func (h Host) Device(id string) *Device {
	if i := slices.IndexFunc(h.Devices, func(d Device) bool { return d.ID == id }); i >= 0 {
		return &h.Devices[i]
	}
	return nil
}

// Usable returns a vendor's usable cards.
func (h Host) Usable(v Vendor) []*Device {
	var cards []*Device
	for i := range h.Devices {
		if d := &h.Devices[i]; d.Vendor == v && d.Usable() {
			cards = append(cards, d)
		}
	}
	return cards
}

// Described returns the host without the cards that are only counted.
func (h Host) Described() Host { return h.Keep(func(d *Device) bool { return !d.Undescribed() }) }

// Keep returns the host with only the cards that keep accepts.
func (h Host) Keep(keep func(*Device) bool) Host {
	h.Devices = slices.DeleteFunc(slices.Clone(h.Devices), func(d Device) bool { return !keep(&d) })
	return h
}

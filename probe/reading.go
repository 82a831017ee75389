package probe

import (
	"math"
	"slices"
)

// Reading is what a card is doing at one moment. A nil or empty field is unknown.
type Reading struct {
	Card string `yaml:"card"` // its ID
	// Asleep is set for a card that the kernel has powered down, which is not asked lest it wake.
	// MaySleep is set for one that it may power down.
	Asleep   bool `yaml:"asleep,omitempty"`
	MaySleep bool `yaml:"-"`

	// Utilization is the part of the time in which it computed, from 0 to 1.
	Utilization *float64 `yaml:"utilization,omitempty"`
	UsedMemory  *Size    `yaml:"used_memory,omitempty"`
	FreeMemory  *Size    `yaml:"free_memory,omitempty"`
	Celsius     *float64 `yaml:"temperature_celsius,omitempty"`
	Watts       *float64 `yaml:"power_watts,omitempty"`
	WattLimit   *float64 `yaml:"power_limit_watts,omitempty"`
	ClockMHz    *float64 `yaml:"clock_mhz,omitempty"`
	Throttle    Throttle `yaml:"throttle,omitempty"`

	// Users is empty if the card has none, and nil if they cannot be told.
	// Partial is set when it may lack those of other accounts.
	Users   []User `yaml:"processes,omitempty"`
	Partial bool   `yaml:"-"`
}

// Throttle is the gravest reason for which a card's clock is held down.
type Throttle string

// The reasons, the gravest last.
const (
	Unthrottled Throttle = "none"
	PowerCap    Throttle = "power-cap" // ordinary under full load
	Brake       Throttle = "brake"     // the board's own protection, mostly against its power supply
	Heat        Throttle = "heat"
)

// User is a process that has a card open.
type User struct {
	PID    int    `yaml:"pid"`
	Name   string `yaml:"name,omitempty"`
	Memory *Size  `yaml:"memory,omitempty"`
	// Bystander is set for one that only draws on the card, or has merely opened it.
	Bystander bool `yaml:"bystander,omitempty"`
	// Head is the followed process that it is or descends from, or 0.
	Head int `yaml:"-"`
}

// maxUsers is the most processes that are believed of one card.
const maxUsers = 1024

// Clean returns the reading without what no card can mean. Drivers write "not available" as
// the largest number, and a sensor that is not wired as 0.
func (r Reading) Clean() Reading {
	keep(&r.Utilization, 0, 1)
	keep(&r.UsedMemory, 0, maxMemory)
	keep(&r.FreeMemory, 0, maxMemory)
	keep(&r.Celsius, 1, 200)
	keep(&r.Watts, 1e-3, 5000)
	keep(&r.WattLimit, 1, 5000)
	keep(&r.ClockMHz, 1, 20_000)
	if r.Users = slices.Clone(r.Users); len(r.Users) > maxUsers || slices.ContainsFunc(r.Users, func(u User) bool { return u.PID <= 0 }) {
		r.Users = nil
	}
	for i := range r.Users {
		keep(&r.Users[i].Memory, 0, maxMemory)
		r.Users[i].Name = bounded(r.Users[i].Name, maxText)
	}
	return r
}

func keep[N Size | float64](n **N, low, high N) {
	if *n != nil && (**n < low || **n > high || math.IsNaN(float64(**n))) {
		*n = nil
	}
}

// Recorded returns what a host's description says that a card is doing: its entry of
// Readings, completed by the memory that NVML or the kernel called free. Other sources'
// figures for that are cut off, or those of a client's start.
func (h Host) Recorded(d *Device) Reading {
	r := Reading{Card: d.ID}
	if i := slices.IndexFunc(h.Readings, func(r Reading) bool { return r.Card == d.ID }); i >= 0 {
		r = h.Readings[i].Clean()
	}
	total := d.UsableMemory.Or(d.BoardMemory)
	if d.Integrated.Value {
		total = d.BoardMemory
	}
	if free := d.FreeMemory; r.FreeMemory == nil && r.UsedMemory == nil && (free.Source == NVML || free.Source == Sysfs) {
		r.FreeMemory = new(Size(free.Value))
	}
	switch {
	case !total.Known():
	case r.UsedMemory == nil && r.FreeMemory != nil:
		r.UsedMemory = new(max(Size(total.Value)-*r.FreeMemory, 0))
	case r.UsedMemory != nil && r.FreeMemory == nil:
		r.FreeMemory = new(max(Size(total.Value)-*r.UsedMemory, 0))
	}
	return r
}

// Target is a card that is to be read.
type Target struct {
	ID, PCIAddress, UUID string
	Slice                bool
	// Index is where NVML listed it when it was probed.
	Index int
	// Busy is set while it has a task, and so will not sleep.
	Busy bool
}

// CPUUse is what a process and its descendants had of the CPUs, as parts of the time since the last sample.
type CPUUse struct {
	// Running may exceed 1. Waiting is that of the thread which was kept longest from a CPU.
	Running, Waiting float64
}

// Sample is one round of readings.
type Sample struct {
	// Readings lacks the cards that could not be asked.
	Readings []Reading
	// CPU is by the head of each followed family, where it is known.
	CPU map[int]CPUUse
	// Faults has the drivers that do not answer.
	Faults []Observation
}

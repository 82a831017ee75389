package nvml

import (
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/internal/dynlib"
)

// gauges is the part of NVML that tells what a card is doing, in nvml.h's units.
type gauges[H any] interface {
	stop()
	busyPercent(H) (uint32, bool)
	celsius(H) (uint32, bool)
	milliwatts(H) (uint32, bool)
	milliwattLimit(H) (uint32, bool)
	clockMHz(H) (uint32, bool)
	clockReasons(H) (uint64, bool)
	computing(H) ([]processInfo, bool)
	drawing(H) ([]processInfo, bool)
}

// processInfo is nvmlProcessInfo_v2_t, which the calls of versions 2 and 3 fill.
type processInfo struct {
	pid, _ uint32
	memory uint64 // all ones if it is not available, as under WDDM
	_, _   uint32
}

// processInfoV1 is nvmlProcessInfo_v1_t.
type processInfoV1 struct {
	pid, _ uint32
	memory uint64
}

// The bits of nvmlClocksEventReasons. The others are settings, not trouble.
const (
	reasonIdle       = 0x01
	reasonPowerCap   = 0x04
	reasonSlowdown   = 0x08
	reasonSoftHeat   = 0x20
	reasonHardHeat   = 0x40
	reasonPowerBrake = 0x80
)

// Meter reads cards time and again.
type Meter interface {
	// Read returns a reading for each card that NVML has, or else why there is none.
	Read([]probe.Target) ([]probe.Reading, probe.Observation)
	// Release lets go of the cards, which cannot power down while they are held.
	Release()
}

// NewMeter returns nil if there is no library, and then why.
func NewMeter() (Meter, probe.Observation) {
	lib, err := dynlib.Open(library)
	if err != nil {
		return nil, dynlib.Unopened(err)
	}
	return newMeter(newAPI(lib)), probe.Observation{}
}

type meter[H any] struct {
	api[H]
	handles map[string]H // by card ID; nil until NVML has started
}

func newMeter[H any](a api[H]) Meter { return &meter[H]{api: a} }

func (m *meter[H]) Release() {
	if m.handles != nil {
		m.stop()
		m.handles = nil
	}
}

func (m *meter[H]) Read(cards []probe.Target) (all []probe.Reading, _ probe.Observation) {
	if m.handles == nil && len(cards) > 0 {
		if status := m.start(); status != 0 {
			return nil, dynlib.Failure("nvmlInit", status, meanings)
		}
		m.handles = map[string]H{}
	}
	for _, card := range cards {
		h, ok := m.handles[card.ID]
		if !ok {
			h, ok = m.find(card)
		}
		if !ok {
			continue
		}
		r := m.read(h)
		r.Card, m.handles[card.ID] = card.ID, h
		if all = append(all, r); r.FreeMemory == nil && r.Celsius == nil {
			delete(m.handles, card.ID) // a reset, or a change of MIG, ends a handle
		}
	}
	return all, probe.Observation{}
}

// find begins where the card was last listed, since taking a handle wakes its card.
func (m *meter[H]) find(card probe.Target) (found H, ok bool) {
	n, _ := m.count()
	n = min(n, probe.MaxCards)
	for i := range n {
		h, ok := m.device((max(card.Index, 0) + i) % n)
		if !ok {
			continue
		}
		if card.Slice {
			parts := m.slices(h)
			if at := slices.IndexFunc(parts, func(part H) bool { return card.UUID != "" && m.uuid(part) == card.UUID }); at >= 0 {
				return parts[at], true
			}
		} else if m.is(h, card, i == 0) {
			return h, true
		}
	}
	return found, false
}

func (m *meter[H]) is(h H, card probe.Target, inItsPlace bool) bool {
	if p, ok := m.pci(h); ok && card.PCIAddress != "" {
		return probe.Address(int(p.domain), int(p.bus), int(p.device), 0) == card.PCIAddress
	}
	if uuid := m.uuid(h); uuid != "" && card.UUID != "" {
		return uuid == card.UUID
	}
	return inItsPlace
}

func (m *meter[H]) read(h H) probe.Reading {
	per := func(unit float64, gauge func(H) (uint32, bool)) *float64 {
		if n, ok := gauge(h); ok {
			return new(float64(n) / unit)
		}
		return nil
	}
	r := probe.Reading{
		Utilization: per(100, m.busyPercent), Celsius: per(1, m.celsius), ClockMHz: per(1, m.clockMHz),
		Watts: per(1000, m.milliwatts), WattLimit: per(1000, m.milliwattLimit), Users: m.users(h),
	}
	if mem := m.memory(h); int64(mem.total) > 0 && mem.free <= mem.total && mem.reserved <= mem.total-mem.free {
		r.FreeMemory, r.UsedMemory = new(probe.Size(mem.free)), new(probe.Size(mem.total-mem.reserved-mem.free))
	}
	if reasons, ok := m.clockReasons(h); ok {
		r.Throttle = throttleOf(reasons)
	}
	return r
}

func throttleOf(reasons uint64) probe.Throttle {
	switch {
	case int64(reasons) < 0: // not available
		return ""
	case reasons&reasonIdle != 0: // whatever else is set, nothing is being slowed
		return probe.Unthrottled
	case reasons&(reasonSoftHeat|reasonHardHeat) != 0:
		return probe.Heat
	case reasons&(reasonSlowdown|reasonPowerBrake) != 0:
		return probe.Brake
	case reasons&reasonPowerCap != 0:
		return probe.PowerCap
	}
	return probe.Unthrottled
}

// ThrottleNamed takes the reasons as nvidia-smi words them.
func ThrottleNamed(state func(reason string) string) probe.Throttle {
	var reasons uint64
	var known bool
	for name, bit := range map[string]uint64{
		"gpu_idle": reasonIdle, "sw_power_cap": reasonPowerCap, "hw_slowdown": reasonSlowdown,
		"sw_thermal_slowdown": reasonSoftHeat, "hw_thermal_slowdown": reasonHardHeat, "hw_power_brake_slowdown": reasonPowerBrake,
	} {
		if known = known || strings.HasSuffix(state(name), "Active"); state(name) == "Active" {
			reasons |= bit
		}
	}
	if !known {
		return ""
	}
	return throttleOf(reasons)
}

func (m *meter[H]) users(h H) []probe.User {
	computing, ok := m.computing(h)
	if !ok {
		return nil
	}
	drawing, _ := m.drawing(h)
	users := []probe.User{}
	for i, p := range slices.Concat(computing, drawing) {
		// One that does both is in both lists, each time with all its memory.
		if !slices.ContainsFunc(users, func(u probe.User) bool { return u.PID == int(int32(p.pid)) }) {
			users = append(users, probe.User{PID: int(int32(p.pid)), Memory: new(probe.Size(p.memory)), Bystander: i >= len(computing)})
		}
	}
	return users
}

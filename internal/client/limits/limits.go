// Package limits turns what the volunteer has set into what tasks and transfers
// may do. Readings go in and limits come out: it senses nothing and reads no clock.
// Instants are Unix seconds, durations seconds and sizes bytes.
package limits

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe"
)

// Facts are all that limits follow from.
type Facts struct {
	Prefs    *appconfig.Preferences
	Client   *appconfig.ClientConfig
	Modes    state.Modes
	Host     *probe.Host
	Traffic  []state.Traffic
	Readings Readings
	// Local is Now as the volunteer's clock shows it, to the second.
	Now   float64
	Local time.Time
}

// Readings are what is known of the machine's use. What is unknown is zero, and holds nothing back.
type Readings struct {
	// Began is when the agent began to run tasks.
	Began     float64
	OnBattery bool
	// LastInput is when a key or the mouse was last touched.
	LastInput float64
	// Load is the part of all the CPUs' time that other programs take, from 0 to 1.
	Load float64
	// Programs are the exclusive applications that run, as cc_config.xml spells them.
	Programs []string
	// Displays says by PCI address whether a card drives one. A card that is left out may.
	Displays map[string]bool
	// Remote is set while the desktop is not at the machine's own screen, and Sleeping when the machine is about to sleep.
	Remote, Sleeping bool
}

// Limits are what may go on.
type Limits struct {
	Computing, Network Hold
	// Cards holds by ID those that are kept from work for a reason of their own.
	Cards map[string]Hold
	InUse bool

	CPUs   Cap
	Memory Cap
	// Duty is the part of the time in which tasks run.
	Duty Cap
	// Swap, and Up and Down a second, are 0 where there is no limit.
	Swap, Up, Down Cap
	// MostMemory is the larger of the limits in use and not in use. A task that needs more can never run.
	MostMemory float64

	// Next is when time alone may change any of this; +Inf if it cannot.
	Next float64
}

// Cap is an amount, and the tag that sets it. That is "" if nothing is held back.
type Cap struct {
	Value   float64
	Setting string
}

// Same reports whether two limits allow the same for the same reasons, however long they last.
func (l *Limits) Same(o *Limits) bool {
	same := func(a, b Hold) bool { return a.Reason == b.Reason && a.Program == b.Program }
	return same(l.Computing, o.Computing) && same(l.Network, o.Network) && maps.EqualFunc(l.Cards, o.Cards, same) &&
		l.caps() == o.caps()
}

func (l *Limits) caps() [6]Cap { return [...]Cap{l.CPUs, l.Memory, l.Duty, l.Swap, l.Up, l.Down} }

// Decide returns the limits in force.
func Decide(f Facts) Limits {
	p := f.Prefs
	l := Limits{Computing: f.computing(), Network: f.network(), Cards: f.cards(), InUse: f.inUse(), Next: f.next()}
	cpus, memory := f.cpus(), float64(f.Host.System.Memory)
	l.CPUs = capOf(float64(p.UsableCPUs(cpus, l.InUse)), float64(cpus), f.either("max_ncpus_pct", p.MaxCPUsPct, p.IdleMaxCPUsPct).Setting)
	duty := f.either("cpu_usage_limit", p.CPUUsageLimitPct, p.IdleCPUUsagePct)
	l.Duty = capOf(cmp.Or(duty.Value, 100)/100, 1, duty.Setting)
	if l.Memory = capOf(p.UsableRAM(memory, false), memory, "ram_max_used_idle_pct"); l.InUse {
		l.Memory = capOf(p.UsableRAM(memory, true), memory, "ram_max_used_busy_pct")
	}
	l.MostMemory = max(p.UsableRAM(memory, true), p.UsableRAM(memory, false))
	if pct := p.SwapMaxUsedPct; pct < 100 && f.Host.System.Swap > 0 {
		l.Swap = Cap{max(float64(f.Host.System.Swap)*pct/100, 1), "vm_max_used_pct"}
	}
	if p.MaxBytesPerSecondUp > 0 {
		l.Up = Cap{p.MaxBytesPerSecondUp, "max_bytes_sec_up"}
	}
	if p.MaxBytesPerSecondDown > 0 {
		l.Down = Cap{p.MaxBytesPerSecondDown, "max_bytes_sec_down"}
	}
	return l
}

func capOf(value, all float64, setting string) Cap {
	if value >= all {
		return Cap{Value: value}
	}
	return Cap{value, setting}
}

func (f *Facts) cpus() int {
	if f.Client.NCPUs > 0 {
		return f.Client.NCPUs
	}
	return f.Host.System.CPUs
}

// either chooses between a preference and its niu_ twin, which is named only where they differ.
func (f *Facts) either(tag string, inUse, notInUse float64) Cap {
	if inUse == notInUse || f.inUse() {
		return Cap{inUse, tag}
	}
	return Cap{notInUse, "niu_" + tag}
}

// afterInput returns the instant some minutes after the last input, or 0 on a host that has none.
func (f *Facts) afterInput(minutes float64) float64 {
	if f.Readings.LastInput == 0 || minutes <= 0 {
		return 0
	}
	return f.Readings.LastInput + 60*minutes
}

func (f *Facts) inUse() bool { return f.Now < f.afterInput(f.Prefs.IdleMinutes) }

func (f *Facts) next() float64 {
	next := math.Inf(1)
	for _, at := range [...]float64{
		f.Modes.Computing.Until, f.Modes.GPUs.Until, f.Modes.Network.Until, f.startAt(),
		f.afterInput(f.Prefs.IdleMinutes), f.afterInput(f.Prefs.SuspendNoInputMinutes),
		f.turn(f.Prefs.Computing), f.turn(f.Prefs.Network), f.volume().Until,
	} {
		if at > f.Now {
			next = min(next, at)
		}
	}
	return next
}

// Needs are the readings that could change a limit. No other need be taken.
type Needs struct {
	Battery, Input, Load, Displays bool
	Programs                       []string
}

// Needed returns what to sense, given the most memory that the tasks held could take at once.
func Needed(f Facts, taskMemory float64) (n Needs) {
	p, memory := f.Prefs, float64(f.Host.System.Memory)
	// Sensing goes on through a pause, so that its end starts nothing that is to wait.
	computing, network := f.Modes.Computing.At(f.Now) != state.Always, f.Modes.Network.At(f.Now) != state.Always
	gpus := f.Modes.GPUs.At(f.Now) != state.Always && len(f.Host.Devices) > 0 && !f.Client.NoGPUs
	busy, idle := p.UsableRAM(memory, true), p.UsableRAM(memory, false)

	n.Battery = computing && !p.RunOnBatteries
	n.Load = computing && (p.SuspendCPUUsagePct > 0 || p.IdleSuspendUsagePct > 0)
	n.Displays = gpus && (!p.RunGPUIfUserActive || len(f.Client.ExclusiveGPUApps) > 0)
	n.Input = !p.RunIfUserActive && (computing || network) || gpus && !p.RunGPUIfUserActive ||
		computing && (p.SuspendNoInputMinutes > 0 || p.SuspendCPUUsagePct != p.IdleSuspendUsagePct) ||
		p.UsableCPUs(f.cpus(), true) != p.UsableCPUs(f.cpus(), false) || p.CPUUsageLimitPct != p.IdleCPUUsagePct ||
		busy != idle && taskMemory > min(busy, idle)
	if computing || network {
		n.Programs = f.Client.ExclusiveApps
	}
	if gpus {
		n.Programs = slices.Concat(n.Programs, f.Client.ExclusiveGPUApps)
	}
	return n
}

package limits

import (
	"cmp"
	"slices"

	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/probe"
)

// Reason is why something may not go on.
type Reason string

// The reasons; "" is none.
const (
	Paused     Reason = "paused"
	Battery    Reason = "battery"
	Hours      Reason = "hours"
	InUse      Reason = "in-use"
	NoInput    Reason = "no-input"
	StartDelay Reason = "start-delay"
	Exclusive  Reason = "exclusive-app"
	Load       Reason = "cpu-load"
	Volume     Reason = "transfer-volume"
	Remote     Reason = "remote-desktop"
	Sleep      Reason = "sleep"
)

// Hold keeps something from going on. The zero Hold does not.
type Hold struct {
	Reason Reason
	// Setting is the tag that asks for it; "" for a pause.
	Setting string
	// Program is the exclusive application that runs.
	Program string
	// Until is when it ends if nothing else happens; 0 if time alone does not end it.
	Until float64
}

// Allows reports that there is no hold.
func (h Hold) Allows() bool { return h.Reason == "" }

// Passing reports whether the hold comes of what someone is doing, and so may end at any moment.
func (h Hold) Passing() bool {
	return h.Reason == InUse || h.Reason == Exclusive || h.Reason == Load || h.Reason == StartDelay || h.Reason == Remote || h.Reason == Sleep
}

func when(applies bool, h Hold) Hold {
	if applies {
		return h
	}
	return Hold{}
}

// under returns what a mode makes of the preferences' first hold.
func (f *Facts) under(s state.Switch, preferred ...Hold) Hold {
	switch s.At(f.Now) {
	case state.Always:
		return Hold{}
	case state.Never:
		if s.Until > f.Now && s.Lasting != state.Never {
			return Hold{Reason: Paused, Until: s.Until}
		}
		return Hold{Reason: Paused}
	case state.Auto:
	}
	return cmp.Or(preferred...)
}

// computing puts the load and sleep last, as tasks only stand still under those holds.
func (f *Facts) computing() Hold {
	p, r := f.Prefs, &f.Readings
	deserted := f.afterInput(p.SuspendNoInputMinutes)
	most := f.either("suspend_cpu_usage", p.SuspendCPUUsagePct, p.IdleSuspendUsagePct)
	return cmp.Or(
		f.under(f.Modes.Computing,
			when(r.OnBattery && !p.RunOnBatteries, Hold{Reason: Battery, Setting: "run_on_batteries"}),
			f.hours(p.Computing, "start_hour"),
			f.program(f.Client.ExclusiveApps, "exclusive_app"),
			f.user(p.RunIfUserActive, "run_if_user_active"),
			when(deserted > 0 && f.Now >= deserted, Hold{Reason: NoInput, Setting: "suspend_if_no_recent_input"}),
			when(most.Value > 0 && 100*r.Load > most.Value, Hold{Reason: Load, Setting: most.Setting}),
		),
		when(f.Now < f.startAt(), Hold{Reason: StartDelay, Setting: "start_delay", Until: f.startAt()}),
		when(r.Sleeping, Hold{Reason: Sleep}),
	)
}

func (f *Facts) network() Hold {
	return f.under(f.Modes.Network,
		f.volume(),
		f.hours(f.Prefs.Network, "net_start_hour"),
		f.program(f.Client.ExclusiveApps, "exclusive_app"),
		f.user(f.Prefs.RunIfUserActive, "run_if_user_active"),
	)
}

// cards spares each card that is known to have no part in what the volunteer sees.
func (f *Facts) cards() (held map[string]Hold) {
	game, user := f.program(f.Client.ExclusiveGPUApps, "exclusive_gpu_app"), f.user(f.Prefs.RunGPUIfUserActive, "run_gpu_if_user_active")
	remote := when(f.Readings.Remote && !f.Client.NoRDPCheck, Hold{Reason: Remote, Setting: "no_rdp_check"})
	// With no display on a card of some power, as on a laptop, a game is drawn on one that has none.
	drawnWhereShown := slices.ContainsFunc(f.Host.Devices, func(d probe.Device) bool {
		return f.Readings.Displays[d.PCIAddress.Value] && discrete(&d)
	})
	for i := range f.Host.Devices {
		d := &f.Host.Devices[i]
		drives, known := f.Readings.Displays[d.PCIAddress.Value]
		shows := drives || !known
		if h := f.under(f.Modes.GPUs, remote, when(shows || !drawnWhereShown, game), when(shows, user)); !h.Allows() {
			if held == nil {
				held = map[string]Hold{}
			}
			held[d.ID] = h
		}
	}
	return held
}

func discrete(d *probe.Device) bool {
	if d.Integrated.Known() {
		return !d.Integrated.Value
	}
	return d.Vendor == probe.NVIDIA
}

func (f *Facts) user(allowed bool, tag string) Hold {
	return when(!allowed && f.inUse(), Hold{Reason: InUse, Setting: tag, Until: f.afterInput(f.Prefs.IdleMinutes)})
}

func (f *Facts) program(names []string, tag string) Hold {
	for _, name := range names {
		if slices.Contains(f.Readings.Programs, name) {
			return Hold{Reason: Exclusive, Setting: tag, Program: name}
		}
	}
	return Hold{}
}

func (f *Facts) startAt() float64 {
	if f.Readings.Began == 0 || f.Client.StartDelaySeconds <= 0 {
		return 0
	}
	return f.Readings.Began + f.Client.StartDelaySeconds
}

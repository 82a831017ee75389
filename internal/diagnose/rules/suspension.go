package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// suspensions gives each reason its words and its cure.
var suspensions = map[guirpc.Suspension][2]string{
	guirpc.UserRequest:     {"you have suspended it (by user request)", "In the Manager's Activity menu, choose to run and to use the GPU."},
	guirpc.OnBatteries:     {"the computer is on batteries", "Plug it in, or: fetchagent config set run_on_batteries 1"},
	guirpc.UserActive:      {"the computer is in use", "To compute regardless, set run_gpu_if_user_active and run_if_user_active to 1 with `fetchagent config set`. That also helps where the client never sees the computer go idle."},
	guirpc.TimeOfDay:       {"your preferences rule out this time of day", "Change start_hour and end_hour with `fetchagent config set`."},
	guirpc.Benchmarks:      {"the client is measuring the CPU", "Wait a minute."},
	guirpc.StartDelay:      {"the client's start_delay has not passed", "Wait for it."},
	guirpc.DiskFull:        {"BOINC has used its share of the disk space", "Free some space, or allow more in your computing preferences."},
	guirpc.NoRecentInput:   {"there has been no recent user activity", "fetchagent config set suspend_if_no_recent_input 0"},
	guirpc.ExclusiveApp:    {"an exclusive app runs, which cc_config.xml lists", "Close it, or remove it from the list."},
	guirpc.CPUBusy:         {"the CPU is busy with other programs", "Raise the threshold, or to compute regardless: fetchagent config set suspend_cpu_usage 0"},
	guirpc.TransferQuota:   {"the network transfer limit is exceeded", "Raise daily_xfer_limit_mb with `fetchagent config set`, or wait for the period to pass."},
	guirpc.BySystem:        {"the operating system has asked for that", "Restart the client if the computer is awake."},
	guirpc.NoWiFi:          {"the device is not connected to WiFi", "Connect it, or switch network_wifi_only off."},
	guirpc.BatteryLow:      {"the battery is low", "Charge it, or lower battery_charge_min_pct."},
	guirpc.BatteryHot:      {"the battery is too hot (thermal protection)", "Let it cool, or use fewer CPUs."},
	guirpc.BatteryCharging: {"the client waits for the battery to charge", "Wait, or lower battery_charge_min_pct."},
	guirpc.BatteryCooling:  {"the client waits for the battery to lose heat", "Wait, or use fewer CPUs."},
	guirpc.NoGUI:           {"the GUI is not active", "Open the BOINC app, and exempt it from battery optimisation."},
	guirpc.PodmanStarting:  {"Podman is initializing", "That takes minutes. If it has been longer, mend Podman's machine (podman machine start), or set dont_use_docker in cc_config.xml; then restart the client."},
	diagnose.RemoteDesktop: {"a Remote Desktop session hides the cards", "Log in at the computer itself, or use a tool such as VNC instead. If the driver works under Remote Desktop, set no_rdp_check in cc_config.xml."},
}

// networkCures replaces the cures that differ for the network.
var networkCures = map[guirpc.Suspension]string{
	guirpc.UserRequest: "In the Manager's Activity menu, allow network activity.",
	guirpc.TimeOfDay:   "Change net_start_hour and net_end_hour with `fetchagent config set`.",
}

// halted words a suspension. Format has a place for "because ...".
func halted(d *diagnose.Diagnosis, h diagnose.Halt, format string) finding.Finding {
	why := cmp.Or(suspensions[h.Reason][0], fmt.Sprint("of the client's reason ", h.Reason))
	if h.Reason == diagnose.OtherReason {
		why = "of " + quoted(h.Logged[0].Args[0])
	}
	f := finding.Finding{Message: fmt.Sprintf(format, why), Fix: cmp.Or(suspensions[h.Reason][1], "See the client's event log, and its computing preferences.")}
	if h.Logged != nil {
		if age := d.Age(h.Logged[0].Line); age >= time.Minute {
			f.Message += " By the end of the log that has lasted " + words.Span(age.Seconds()) + "."
		}
		f = fromLog(d, h.Logged, f.Message, f.Fix)
	}
	f.Severity = infoIf(h.Reason == guirpc.Benchmarks || h.Reason == guirpc.StartDelay || comesAndGoes(d, h))
	return f
}

// comesAndGoes reports whether computing has just given way to the user, as it has before and then resumed.
// Whoever copies a log is using the computer.
func comesAndGoes(d *diagnose.Diagnosis, h diagnose.Halt) bool {
	if h.Reason != guirpc.UserActive || h.Logged == nil || d.Age(h.Logged[0].Line) > 10*time.Minute {
		return false
	}
	resumed, open := 0, false
	for i := range d.Log.Lines {
		switch line := &d.Log.Lines[i]; line.Kind {
		case eventlog.Suspended, eventlog.GPUSuspended:
			open = diagnose.ReasonOf(line) == guirpc.UserActive
		case eventlog.Resumed, eventlog.GPUResumed:
			if open {
				resumed, open = resumed+1, false
			}
		}
	}
	return resumed >= 3
}

var computingSuspended = Table.Add(rule{
	Code: "computing-suspended", Topic: finding.Client, Severity: finding.Warning,
	Meaning: "The client has suspended all computing, and says why. Info for benchmarks, `start_delay`, and a fresh pause for a user to whom it has given way before. A log can show it",
	Check: func(d *diagnose.Diagnosis, report report) {
		if d.Computing.Reason != 0 {
			report(halted(d, d.Computing, "Nothing computes, because %s."))
		}
	},
})

// Suspended is a client that lets no GPU compute.
var Suspended = Table.Add(rule{
	Code: "gpu-suspended", Topic: finding.Client, Severity: finding.Warning,
	Meaning: "The client has suspended GPU computing, and says why. Info as for `computing-suspended`. A log can show it",
	Check: func(d *diagnose.Diagnosis, report report) {
		switch {
		// A client says so even if it has no card.
		case d.GPUs.Reason != 0 && (len(d.Cards) > 0 || d.GPUs.Logged != nil && d.Standing(eventlog.NoGPUs) == nil):
			report(halted(d, d.GPUs, "No GPU computes, because %s."))
		case d.Computing.Reason != 0 && d.Computing.Logged == nil && len(d.Cards) > 0:
			report(halted(d, d.Computing, "No GPU computes, because %s."))
		}
	},
})

var networkSuspended = Table.Add(rule{
	Code: "network-suspended", Topic: finding.Client, Severity: finding.Warning,
	Meaning: "The client has suspended network activity, and says why. A log can show it",
	Check: func(d *diagnose.Diagnosis, report report) {
		// What suspends computing often takes the network with it.
		if why := d.Network.Reason; why != 0 && (why != d.Computing.Reason || networkCures[why] != "") {
			f := halted(d, d.Network, "No result goes up and no task comes: the network is suspended, because %s.")
			f.Fix = cmp.Or(networkCures[why], f.Fix)
			report(f)
		}
	},
})

var _ = Table.Add(rule{
	Code: "suspended-often", Topic: finding.Client, Severity: finding.Warning,
	Meaning: "Within the last day of the log, computing was suspended 10 times or more in an hour. Info if that was over 2 hours before its end",
	Check: func(d *diagnose.Diagnosis, report report) {
		const often = 10
		var hour, worst []*eventlog.Line
		for i := range d.Log.Lines {
			if line := &d.Log.Lines[i]; line.Kind == eventlog.Suspended && !line.Time.IsZero() && d.Age(line) <= day && d.Recent(line.Number) {
				hour = append(hour, line)
				if hour = hour[slices.IndexFunc(hour, func(l *eventlog.Line) bool { return line.Time.Sub(l.Time) <= time.Hour }):]; len(hour) >= often {
					worst = hour
				}
			}
		}
		if worst == nil {
			return
		}
		last, count := worst[len(worst)-1], map[guirpc.Suspension]int{}
		usual := last
		for _, line := range worst {
			if count[diagnose.ReasonOf(line)]++; count[diagnose.ReasonOf(line)] > count[diagnose.ReasonOf(usual)] {
				usual = line
			}
		}
		f := fromLog(d, []eventlog.Condition{{Line: last, Events: worst}},
			fmt.Sprintf("Computing was suspended %d times in %s, mostly with %s. A task that leaves memory goes back to its checkpoint each time.",
				len(worst), words.Span(last.Time.Sub(worst[0].Time).Seconds()), quoted(usual.Args[0])),
			cmp.Or(suspensions[diagnose.ReasonOf(usual)][1], "Set leave_apps_in_memory to 1 with `fetchagent config set`."))
		f.Severity = infoIf(d.Age(last) > 2*time.Hour)
		report(f)
	},
})

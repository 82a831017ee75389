package rules

import (
	"cmp"
	"fmt"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/diagnose"
)

// NotRunning is this machine's client, stopped.
var NotRunning = Table.Add(rule{
	Code: "client-not-running", Topic: finding.Client, Severity: finding.Warning, Hides: []finding.Code{NoProjects, Suspended},
	Meaning: "This machine's client is not running",
	Check: func(d *diagnose.Diagnosis, report report) {
		if d.Stopped() {
			report(finding.Finding{Message: "The client is not running.", Fix: "Start it: with systemd, `sudo systemctl start boinc-client`; elsewhere, open the Manager."})
		}
	},
})

// NoProjects is a client that is attached to nothing.
var NoProjects = Table.Add(rule{
	Code: "no-projects", Topic: finding.Client, Severity: finding.Warning, Hides: []finding.Code{Suspended},
	Meaning: "The client is attached to no project",
	Check: func(d *diagnose.Diagnosis, report report) {
		if d.Dir.Path != "" && len(d.Dir.Projects) == 0 {
			report(finding.Finding{Message: "The client is attached to no project.", Fix: "Add one in the Manager."})
		}
	},
})

// Suspended is a client that lets no GPU compute.
var Suspended = Table.Add(rule{
	Code: "gpu-suspended", Topic: finding.Client, Severity: finding.Warning,
	Meaning: "The client has suspended GPU computing, and says why. Info for benchmarks and `start_delay`",
	Check: func(d *diagnose.Diagnosis, report report) {
		if why := d.Suspension(); why != 0 && len(d.Cards) > 0 {
			report(finding.Finding{
				Severity: infoIf(why == guirpc.Benchmarks || why == guirpc.StartDelay),
				Message:  fmt.Sprintf("No GPU computes, because %s.", cmp.Or(suspensions[why][0], fmt.Sprint("of the client's reason ", why))),
				Fix:      cmp.Or(suspensions[why][1], "See the client's event log."),
			})
		}
	},
})

var suspensions = map[guirpc.Suspension][2]string{
	guirpc.UserRequest:   {"you have suspended it", "In the Manager's Activity menu, choose to run and to use the GPU."},
	guirpc.OnBatteries:   {"the computer is on batteries", "Plug it in, or: fetchagent config set run_on_batteries 1"},
	guirpc.UserActive:    {"the computer is in use", "To compute regardless, set run_gpu_if_user_active and run_if_user_active to 1 with `fetchagent config set`."},
	guirpc.TimeOfDay:     {"your preferences rule out this time of day", "Change start_hour and end_hour with `fetchagent config set`."},
	guirpc.Benchmarks:    {"the client is measuring the CPU", "Wait a minute."},
	guirpc.StartDelay:    {"the client's start_delay has not passed", "Wait for it."},
	guirpc.DiskFull:      {"BOINC has used its share of the disk", "Free some space, or allow more in your computing preferences."},
	guirpc.NoRecentInput: {"there has been no input for a while", "fetchagent config set suspend_if_no_recent_input 0"},
	guirpc.ExclusiveApp:  {"a program runs that cc_config.xml lists as exclusive", "Close it, or remove it from the list."},
	guirpc.CPUBusy:       {"other programs are using the CPU", "To compute regardless: fetchagent config set suspend_cpu_usage 0"},
}

// Unread is a source that could not be read.
var Unread = Table.Add(rule{
	Code: "source-unreadable", Topic: finding.Sources, Severity: finding.Warning,
	Meaning: "A file or the GUI RPC could not be read, so the diagnosis is incomplete",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, err := range d.Unread {
			report(finding.Finding{Message: fmt.Sprintf("The diagnosis is incomplete: %v.", err), Fix: "Give access as it says, or name the client's port with --gui-rpc-port."})
		}
	},
})

package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
)

const (
	startFix      = "Start it: with systemd, `sudo systemctl start boinc-client`; elsewhere, open the Manager."
	addProjectFix = "Add one in the Manager."
)

// NotRunning is this machine's client, stopped.
var NotRunning = Table.Add(rule{
	Code: "client-not-running", Topic: finding.Client, Severity: finding.Warning, Hides: []finding.Code{NoProjects, Suspended, computingSuspended, networkSuspended},
	Meaning: "This machine's client is not running",
	Check: func(d *diagnose.Diagnosis, report report) {
		if d.Stopped() {
			report(finding.Finding{Message: "The client is not running.", Fix: startFix})
		}
	},
})

// NoProjects is a client that is attached to nothing.
var NoProjects = Table.Add(rule{
	Code: "no-projects", Topic: finding.Client, Severity: finding.Warning, Hides: []finding.Code{Suspended, computingSuspended},
	Meaning: "The client is attached to no project",
	Check: func(d *diagnose.Diagnosis, report report) {
		if d.HasState() && len(d.Dir.Projects) == 0 || !d.HasState() && d.Standing(eventlog.NoProjects) != nil {
			report(finding.Finding{Message: "The client is attached to no project.", Fix: addProjectFix})
		}
	},
})

var _ = Table.Add(rule{
	Code: "client-cannot-start", Topic: finding.Client, Severity: finding.Error, Hides: []finding.Code{NotRunning},
	Meaning: "The client ends at once: another instance runs, it may not write its lock file, or its port is in use. Needs a log",
	Check: func(d *diagnose.Diagnosis, report report) {
		all := d.Standing(eventlog.CannotStart)
		if all == nil || d.Running {
			return
		}
		cause, fix := all[0].Events[0], "Stop the other client, which may be a service. If there is none, the client may not write its lock file: start it in its data directory, as the user who owns that."
		if i := slices.IndexFunc(all[0].Events, func(e *eventlog.Line) bool { return strings.Contains(e.Text, "GUI RPC") }); i >= 0 {
			cause, fix = all[0].Events[i], "Stop whatever listens on that port, most likely another client, or give this one another with --gui_rpc_port."
		}
		report(fromLog(d, all, fmt.Sprintf("The client ends as soon as it starts, saying %s.", quoted(cause.Event())), fix))
	},
})

var _ = Table.Add(rule{
	Code: "data-directory-unwritable", Topic: finding.Client, Severity: finding.Error,
	Meaning: "Within the last day of its log, the client could not write its state or make a slot",
	Check: func(d *diagnose.Diagnosis, report report) {
		// The client writes all the time, so a fault that lasts is logged again.
		if all := within(d, day, d.Standing(eventlog.Unwritable)); all != nil {
			f := fromLog(d, all, fmt.Sprintf("The client cannot write in its data directory, so it loses its work: %s.", sayings(all)),
				"Give the data directory and all in it to the client's user (on Linux: sudo chown -R boinc:boinc /var/lib/boinc-client), check that the disk is neither full nor read-only, and restart the client.")
			report(f)
		}
	},
})

var _ = Table.Add(rule{
	Code: "config-rejected", Topic: finding.Client, Severity: finding.Warning,
	Meaning: "The log has the client's complaint about a configuration file, which it has not read again since",
	Check: func(d *diagnose.Diagnosis, report report) {
		// A client that is not running will read the files as they are now, and those have been checked.
		if !d.Stopped() {
			eachProject(d.Standing(eventlog.ConfigRejected, eventlog.AppInfoRejected), func(all []eventlog.Condition) {
				report(fromLog(d, all, fmt.Sprintf("The client rejects all or part of a configuration file: %s.", sayings(all)),
					"Run `fetchagent config check` on the file. Once it is mended, have the client read it again (in the Manager: Options, Read config files), or restart it."))
			})
		}
	},
})

// ofLoggedOptions returns the harmful options that the client announces, unless its cc_config.xml is at hand to tell.
func ofLoggedOptions(d *diagnose.Diagnosis) (all []finding.Finding) {
	if file := d.File(appconfig.KindClientConfig, ""); d.Local || file != nil && file.Content != nil {
		return nil
	}
	for _, c := range d.Standing(eventlog.OptionOn) {
		f := fromLog(d, []eventlog.Condition{c}, appconfig.Harm(c.Args[0]), "Run `fetchagent config unset "+c.Args[0]+"`, which has the client read cc_config.xml again.")
		f.Code, f.Severity = appconfig.Harmful, finding.Warning
		all = append(all, f)
	}
	return all
}

// Unread is a source that could not be read.
var Unread = Table.Add(rule{
	Code: "source-unreadable", Topic: finding.Sources, Severity: finding.Warning,
	Meaning: "A file or the GUI RPC could not be read, so the diagnosis is incomplete",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, err := range d.Unread {
			report(finding.Finding{Message: fmt.Sprintf("The diagnosis is incomplete: %v.", err), Fix: unreadFix(err)})
		}
	},
})

func unreadFix(err error) string {
	if errors.Is(err, diagnose.ErrSilent) {
		return "The client hangs, or is very busy. If that lasts, restart it."
	}
	return "Give access as it says, or name the client's port with --gui-rpc-port."
}

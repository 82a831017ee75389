package rules

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// causeWording gives each reason its name, the wording of its number, and its
// cure. RESOURCE stands for the resource's name, and N for the number.
var causeWording = map[audit.Reason]struct{ name, evidence, cure string }{
	audit.Quota: {"the daily quota", "N failed lately, and each failure lowers it",
		"See the quota under \"Application details\" on this host's page at the project. It starts afresh each day, and valid results raise it; cure any failing tasks first."},
	audit.Limit: {"a limit on tasks in progress", "the host holds N",
		"Nothing to do while the devices have work: more comes as tasks are reported. A smaller buffer avoids the refusals."},
	audit.OwnLimit:     {"your own limit on tasks", "it is N", "Raise \"Max # jobs\" in your preferences on the project's site."},
	audit.SharedCap:    {"a limit that resources share", "N", ""},
	audit.SwitchedOff:  {"your project preferences switch RESOURCE off", "", "To get that work, allow it in your preferences on the project's site."},
	audit.AppSelection: {"your preferences, such as the choice of apps", "N selected", "Select more apps, or accept work from others, in your preferences on the project's site."},
	audit.NoApp:        {"the project has no app for RESOURCE", "", "Attach a project that has one, if the device should work."},
	audit.NoWork:       {"the project's feeder is empty", "", "Wait, or look at the project's server status page. A second project keeps the devices busy meanwhile."},
	audit.Taken:        {"the project's work ran out, and went to whichever resource was served first", "N in all", ""},
	audit.Pairing: {"the project pairs tasks only among devices of one type, and has none for this type now", "",
		"Wait: tasks come when a host with a similar device needs a partner."},
	audit.Deadline: {"new tasks would miss their deadlines", "N of work is queued or wanted in store",
		"Shrink the work buffer to well under the project's deadlines, or compute for more of the day."},
	audit.Unsuited: {"no version accepts RESOURCE", "", "`fetchagent explain` shows each version's tests. Otherwise choose a project that suits the device."},
	audit.GPURequired: {"the project needs a GPU, and the request offered none that it uses", "",
		"If the computer has such a card, the client has not found it: install its driver and restart the client; `fetchagent probe` shows what is missing. Otherwise choose a project with CPU apps."},
	audit.Bandwidth:  {"the measured download rate is too low", "", "Lift max_bytes_sec_down in the computing preferences, or choose an app with smaller files."},
	audit.Driver:     {"the driver is too old", "", "Install the vendor's current driver."},
	audit.HostMemory: {"too little memory is allowed", "", "Let BOINC use more memory in the computing preferences (ram_max_used_busy_pct and ram_max_used_idle_pct), or choose a smaller app."},
	audit.Disk:       {"too little disk space is allowed", "", "Free some disk space, or allow more in the computing preferences: the tightest of disk_max_used_gb, disk_max_used_pct and disk_min_free_gb counts. The server always keeps 1 GB free."},
	audit.Software:   {"software is missing or too old", "", "Install or update what the server names (of VirtualBox and Docker, either may do), or choose an app that does without it."},
	audit.TooSoon:    {"the last request was too recent", "", "Wait for the delay that the project asks for. Each early request starts it again."},
	audit.Down:       {"the project is down", "", "Wait; the request is repeated later."},
	audit.Account:    {"the project does not accept this account or host", "", "Detach from the project and attach again."},
	audit.Platform:   {"the project has no app for this kind of computer", "", "Choose a project that supports it. If this computer can run another platform's programs, name that in cc_config.xml as <alt_platform>."},
	audit.BadRequest: {"the server could not read the request", "", "Check for a proxy or virus scanner that alters uploads, and check app_info.xml if there is one."},
	audit.OldServer: {"a server that reads only work_req_seconds, which was 0", "its version is N",
		"Allow CPU work for this project, or fetch with `fetchagent run`, which always sets the field."},
}

func cureOf(r audit.Reason, ours bool) string {
	// Under fetchagent the device has been described truly, so there is nothing to find out.
	return either(ours && r == audit.Unsuited, "Attach a project that has an app for this device, or select such an app on this project's site.", causeWording[r].cure)
}

// caused is a finding with the cure of its likeliest cause. The resource is "" unless it concerns only one.
func caused(message string, top audit.Cause, r wire.Resource, ours bool) finding.Finding {
	f := finding.Finding{Subject: ofResource(r), Cause: string(top.Reason), Message: message, Fix: cureOf(top.Reason, ours)}
	// What others took first can be had by asking before them.
	if top.Reason == audit.SharedCap || top.Reason == audit.Taken {
		f.Fix = either(ours, "Nothing to do: the next requests favour the resource that went short.",
			fmt.Sprintf("Shrink the work buffer, so that those served first ask for less, or allow only %s in your project preferences for one request. `fetchagent run` steers its requests by itself.", words.Resource(r)))
	}
	return f
}

// explained also ends the message with the causes, in their order.
func explained(message string, causes []audit.Cause, r wire.Resource, ours bool) finding.Finding {
	lead, worded := " Cause: ", output.List(causes, func(c audit.Cause) string { return causeWords(c, r) })
	switch {
	case causes[0].Likelihood >= audit.Certain:
	case len(worded) == 1:
		lead = " Likely cause: "
	default:
		lead = " Causes, the likeliest first: "
		for i := range worded {
			worded[i] = fmt.Sprintf("(%d) %s", i+1, worded[i])
		}
	}
	return caused(message+lead+strings.Join(worded, "; ")+".", causes[0], r, ours)
}

// OfOurRefusal words why fetchagent got no work for a resource, as a clause, and gives the cure.
func OfOurRefusal(causes []audit.Cause, r wire.Resource) (why, fix string) {
	worded := output.List(causes, func(c audit.Cause) string { return causeWords(c, r) })
	switch causes[0].Likelihood {
	case audit.Stated:
		why = "the server says " + words.And(output.List(causes, func(c audit.Cause) string { return quoted(c.Text) }))
	case audit.Certain:
		why = worded[0]
	default:
		why = "no task came, and no reason was given (likeliest first: " + strings.Join(worded, "; ") + ")"
	}
	return why, caused("", causes[0], r, true).Fix
}

func failedTests(tests []selection.Failure) string {
	return strings.Join(output.List(tests, selection.Failure.Text), "; ")
}

func causeWords(c audit.Cause, r wire.Resource) string {
	w, devices := causeWording[c.Reason], "these devices"
	if named := cmp.Or(c.Resource, r); named != "" {
		devices = words.Resource(named)
	}
	text := strings.ReplaceAll(w.name, "RESOURCE", devices)
	if c.Resource != "" && r == "" && text == w.name {
		text = "for " + devices + ", " + text
	}
	switch {
	case c.Likelihood == audit.Stated:
		return fmt.Sprintf("%s (the server says %q)", text, c.Text)
	case len(c.Tests) > 0 && c.Reason != audit.Taken && c.Reason != audit.NoApp && c.Reason != audit.SwitchedOff:
		return fmt.Sprintf("%s (%s)", text, failedTests(c.Tests))
	case c.Number > 0 && w.evidence != "":
		return fmt.Sprintf("%s (%s)", text, strings.ReplaceAll(w.evidence, "N", evidenceNumber(c)))
	}
	return text
}

func evidenceNumber(c audit.Cause) string {
	switch c.Reason {
	case audit.Deadline:
		return words.Span(c.Number)
	case audit.AppSelection:
		return words.Count(int(c.Number), "app")
	case audit.OldServer:
		return fmt.Sprintf("%.2f", c.Number/100)
	}
	return words.Count(int(c.Number), "task")
}

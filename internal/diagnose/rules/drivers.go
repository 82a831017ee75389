package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// These rules find what went wrong when the client looked for GPUs.

// searchFailed matches the warnings of a driver that is there and broke: a crash, or an error from a call that lists its cards.
var searchFailed = regexp.MustCompile(`^Caught SIG\w+ in (\w+)|^(cu)(?:Init|DeviceGet(?:Count|Name)?)\(\d*\) returned`)

var _ = Table.Add(rule{
	Code: "gpu-detection-failed", Topic: finding.Cards, Severity: finding.Warning,
	Meaning: "The client's search for GPUs failed, or a driver crashed in it, by the log or `coproc_info.xml`. A library that is merely absent is no failure",
	Check: func(d *diagnose.Diagnosis, report report) {
		const fix = "`fetchagent probe -v` shows which driver is at fault. Reinstall it, or remove it if no card needs it, and restart the client."
		var said []string
		for _, warning := range d.Warnings {
			if m := searchFailed.FindStringSubmatch(warning); m != nil {
				said = append(said, fmt.Sprintf("its %s driver failed (%s)", strings.Replace(m[1]+m[2], "cu", "NVIDIA", 1), quoted(warning)))
			}
		}
		if said != nil {
			report(finding.Finding{Message: "When the client looked for GPUs, " + words.And(said[:min(len(said), 3)]) + ". It uses nothing that this driver offers.", Fix: fix})
		} else if all := d.Standing(eventlog.DetectionFailed); all != nil {
			report(fromLog(d, all, "The client's search for GPUs failed, so it may use none: "+sayings(all)+".", fix))
		}
	},
})

var _ = Table.Add(rule{
	Code: "gpu-disabled-by-service", Topic: finding.Cards, Severity: finding.Warning, Hides: []finding.Code{missed},
	Meaning: "The client runs as a Windows service, which has no GPUs. Info if a probe finds none either. Needs a log",
	Check: func(d *diagnose.Diagnosis, report report) {
		if all := d.Standing(eventlog.ServiceWithoutGPUs); all != nil {
			f := fromLog(d, all, "The client runs as a Windows service, and a service can use no GPU.", `To use one, install BOINC again without "Service install". Projects and tasks are kept.`)
			f.Severity = infoIf(d.Probed != nil && len(d.Probed.Devices) == 0)
			report(f)
		}
	},
})

var _ = Table.Add(rule{
	Code: "opencl-missing", Topic: finding.Cards, Severity: finding.Warning, Hides: []finding.Code{Idle},
	Meaning: "A card lacks OpenCL, and an app needs it. A log can show it",
	Check: func(d *diagnose.Diagnosis, report report) {
		fix := "Install the vendor's OpenCL driver (on Debian, nvidia-opencl-icd for NVIDIA; on Windows, the vendor's own package, not Windows Update's), and restart the client."
		if d.Config.NoOpenCL {
			fix = "Run `fetchagent config unset no_opencl`, and restart the client."
		}
		told := false
		for _, a := range d.Apps {
			if d.LacksOpenCL(a) {
				told = true
				report(finding.Finding{
					Subject: finding.Subject{Project: a.Project.URL, App: a.Name, Resource: string(a.Resource)}, Fix: fix,
					Message: fmt.Sprintf("%s needs OpenCL, and the client has found none for its %s card, so %s cannot start.",
						appWords(a.Project, a.Name), words.Resource(a.Resource), words.Count(len(a.Tasks), "task")),
				})
			}
		}
		if all := d.Standing(eventlog.OpenCLMissing); all != nil && !told {
			message := "An app needs OpenCL, and the client has found none for the card."
			if tasks := subjects(d.Standing(eventlog.TaskWithoutGPU), eventlog.TaskWithoutGPU); tasks != nil {
				message += fmt.Sprintf(" So %s cannot start: %s.", words.Count(len(tasks), "task"), names(tasks))
			}
			report(fromLog(d, all, message, fix))
		}
	},
})

var _ = Table.Add(rule{
	Code: "gpu-speed-implausible", Topic: finding.Cards, Severity: finding.Warning,
	Meaning: "The client puts a card above 1 PFLOPS, so that its tasks are aborted at the time limit. A log can show it",
	Check: func(d *diagnose.Diagnosis, report report) {
		const fastest = 1e15
		for _, r := range wire.GPUs() {
			name, peak := "", 0.0
			for _, g := range d.Log.GPUs {
				if i := slices.IndexFunc(g.Sightings, func(s probe.Sighting) bool { return s.PeakFLOPS > fastest }); i >= 0 && g.Vendor == probe.Vendor(r) && g.Unused == "" {
					name, peak = g.Name, g.Sightings[i].PeakFLOPS
				}
			}
			if block := d.Dir.Coprocs.Of(r); block != nil && block.PeakFLOPS > fastest {
				name, peak = block.Name, block.PeakFLOPS
			}
			if peak > 0 {
				report(finding.Finding{
					Subject: ofResource(r),
					Message: fmt.Sprintf("The client rates the %s at %.0f GFLOPS, which no card reaches. Projects then allow its tasks only seconds, and they are aborted at the time limit.", cmp.Or(name, words.Resource(r)+" card"), peak/1e9),
					Fix:     "The driver gives a false clock rate. Reset the card's clock to its default, or upgrade the driver and the client; then restart the client.",
				})
			}
		}
	},
})

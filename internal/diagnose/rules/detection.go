package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// These rules hold the cards that the client has found against those that are there.

// ofItsUse are the findings about how a card is used, which are beside the point for one that is miscounted.
var ofItsUse = []finding.Code{unused, Idle, Overstated}

// unwanted reports whether a card is probably not meant to compute. Few want their
// processor's graphics to, and a card passed to a virtual machine is meant to be.
func unwanted(c *diagnose.Card) bool {
	return c.Integrated.Value && c.Vendor != probe.Apple || c.Unusable == probe.PassedOn
}

// ofProbe returns what the rules of [probe] say of the cards that the client lacks too, and of the drivers of those that it uses.
func ofProbe(d *diagnose.Diagnosis) (all []finding.Finding) {
	var used probe.Host
	for _, c := range d.Cards {
		if c.Unused == "" {
			used.Devices = append(used.Devices, *c.Device)
		}
	}
	for _, g := range d.Log.GPUs {
		if g.Unused == "" && len(d.Cards) == 0 {
			used.Devices = append(used.Devices, *g.Device())
		}
	}
	if all = probe.Rules.Check(used); d.Described != nil {
		all = append(all, slices.DeleteFunc(probe.Rules.Check(*d.Described), func(f finding.Finding) bool {
			return slices.ContainsFunc(all, func(told finding.Finding) bool { return told.Code == f.Code })
		})...)
	}
	for _, c := range d.Cards {
		if !c.Unseen || d.Config.NoGPUs {
			continue
		}
		for _, f := range probe.Rules.Check(probe.Host{Devices: []probe.Device{*c.Device}}) {
			f.Severity, f.Fix = cmp.Or(infoIf(unwanted(c)), f.Severity), f.Fix+" Then restart the client."
			all = append(all, f)
		}
	}
	return all
}

var missed = Table.Add(rule{
	Code: "device-missed", Topic: finding.Cards, Severity: finding.Error,
	Meaning: "We can use a card that the client has not found. Info for integrated graphics",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, c := range d.Cards {
			if c.Unseen && c.Usable() && !d.Config.NoGPUs {
				report(finding.Finding{
					Subject: ofCard(c.Device), Severity: infoIf(unwanted(c)), Message: "The " + words.Card(c.Device) + " works, and the client has not found it.",
					Fix: "Restart the client: it looks for cards only then, and may have started before the driver. If that does not help, add its user to the groups video and render; on Windows, do not install it as a service.",
				})
			}
		}
	},
})

var _ = Table.Add(rule{
	Code: "device-doubled", Topic: finding.Cards, Severity: finding.Error, Hides: ofItsUse,
	Meaning: "The client counts one card twice. A warning if only the client's own files disagree",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, twice := range d.Doubles {
			f := finding.Finding{
				Subject: ofCard(twice.Card.Device),
				Message: fmt.Sprintf("The client counts %s where there is %d. The %s is there twice, as when two OpenCL drivers offer one card, and gets twice the tasks.",
					words.Count(twice.Counted, words.Resource(twice.Card.Resource())+" card"), twice.Present, words.Card(twice.Card.Device)),
				Fix: "Remove the second OpenCL driver (`fetchagent probe -v` lists them), or have the client ignore the second device with `fetchagent config exclude`. Then restart it.",
			}
			if twice.Doubtful {
				f.Severity = finding.Warning
			}
			report(f)
		}
	},
})

var _ = Table.Add(rule{
	Code: "device-gone", Topic: finding.Cards, Severity: finding.Warning, Hides: ofItsUse,
	Meaning: "The client found a card that no driver offers now",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, c := range d.Cards {
			if c.Gone {
				report(finding.Finding{
					Subject: ofCard(c.Device), Message: "The " + words.Card(c.Device) + " was there when the client started, and no driver offers it now.",
					Fix: "Run `fetchagent probe -v`. If the driver was updated or has crashed, restart the computer; if the card is gone, the client.",
				})
			}
		}
	},
})

var _ = Table.Add(rule{
	Code: "restart-needed", Topic: finding.Cards, Severity: finding.Warning, Hides: ofItsUse,
	Meaning: "`cc_config.xml` has changed which cards are used since the client started",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, c := range d.Cards {
			if c.Changed {
				verb := map[bool]string{true: "is still in use", false: "is not yet in use"}[c.Unused == diagnose.Ignored]
				report(finding.Finding{
					Subject: ofCard(c.Device), Fix: "Restart the client.",
					Message: fmt.Sprintf("The %s %s: cc_config.xml has changed, and the client chooses its cards only when it starts.", words.Card(c.Device), verb),
				})
			}
		}
	},
})

var _ = Table.Add(rule{
	Code: "tasks-without-device", Topic: finding.Tasks, Severity: finding.Error,
	Meaning: "Tasks wait for a kind of card that is gone, or from all of which they are excluded. A log can show it",
	Check: func(d *diagnose.Diagnosis, report report) {
		all := withoutDevice(d)
		if all == nil {
			all = withoutDeviceInLog(d)
		}
		for _, f := range all {
			report(f)
		}
	},
})

func withoutDevice(d *diagnose.Diagnosis) (all []finding.Finding) {
	for _, a := range d.Apps {
		// Where the card is there, what keeps it from the client is told instead.
		unseen := slices.ContainsFunc(d.Cards, func(c *diagnose.Card) bool { return c.Unseen && c.Resource() == a.Resource })
		if len(a.Tasks) == 0 || len(d.Allowed(a)) > 0 || unseen || d.Config.NoGPUs || !slices.Contains(new(wire.GPUs())[:], a.Resource) {
			continue
		}
		f := finding.Finding{Subject: finding.Subject{Project: a.Project.URL, App: a.Name, Resource: string(a.Resource)}}
		held := appWords(a.Project, a.Name) + " has " + words.Count(len(a.Tasks), "task")
		if len(d.CardsOf(a.Resource)) > 0 {
			f.Message = fmt.Sprintf("%s, and is excluded from every %s card.", held, words.Resource(a.Resource))
			f.Fix = "Let it onto a card with `fetchagent config include` and restart the client, or abort the tasks."
		} else {
			f.Message = fmt.Sprintf("%s for %s, and the client uses no such card.", held, words.Resource(a.Resource))
			f.Fix = "Run `fetchagent probe` to see why, then restart the client. If the card is gone for good, abort the tasks."
		}
		all = append(all, f)
	}
	return all
}

func withoutDeviceInLog(d *diagnose.Diagnosis) (found []finding.Finding) {
	all := d.Standing(eventlog.TaskWithoutGPU, eventlog.GPUMissing)
	// A client that is stopped looks again when it starts, and one without OpenCL has the card.
	if all == nil || d.Stopped() || d.Config.NoGPUs || d.Standing(eventlog.OpenCLMissing) != nil {
		return nil
	}
	kind, fix := "GPU", "Restart the client: it looks for cards only then, and may have started before the driver. If that does not help, run `fetchagent probe`. If the card is gone for good, abort the tasks."
	if missing := d.Standing(eventlog.GPUMissing); missing != nil {
		r, _ := wire.ResourceOfType(latest(missing).Args[0])
		kind = words.Resource(r) + " card"
	}
	switch {
	case d.Standing(eventlog.GPUsSwitchedOff) != nil:
		fix = "Run `fetchagent config unset no_gpus` and restart the client, or abort the tasks."
	case d.Standing(eventlog.ServiceWithoutGPUs) != nil:
		fix = "Restart the client once it is no longer installed as a service, or abort the tasks."
	}
	// The client says it once of itself, and again of each project.
	if ofProjects := slices.DeleteFunc(slices.Clone(all), func(c eventlog.Condition) bool { return c.Project == "" }); len(ofProjects) > 0 {
		all = ofProjects
	}
	eachProject(all, func(own []eventlog.Condition) {
		tasks := subjects(own, eventlog.TaskWithoutGPU)
		what := "An app needs one."
		if tasks != nil {
			what = fmt.Sprintf("Until it has, %s cannot run: %s.", words.Count(len(tasks), "task"), names(tasks))
		}
		f := fromLog(d, own, fmt.Sprintf("The client has no %s that it can use. %s", kind, what), fix)
		f.Tasks = tasks
		found = append(found, f)
	})
	return found
}

package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

var unused = Table.Add(rule{
	Code: "device-unused", Topic: finding.Cards, Severity: finding.Warning,
	Meaning: "A card is never used: it is a lesser one, ignored, excluded from everything or ruled out by preferences, or `no_gpus` is set. " +
		`In a log the client marks it "not used" or "ignored by config". For a lesser card, ` + "`--fix` sets `use_all_gpus` with exclusions",
	Check: func(d *diagnose.Diagnosis, report report) {
		if d.Config.NoGPUs {
			report(finding.Finding{Message: "No GPU is ever used, because cc_config.xml has <no_gpus>.", Fix: "If that is not what you want, run `fetchagent config unset no_gpus` and restart the client."})
			return
		}
		for _, c := range d.Cards {
			if c.ShutOut() != "" && !c.Unseen {
				f := whyUnused(d, c)
				f.Subject, f.Message = ofCard(c.Device), "The "+words.Card(c.Device)+" "+f.Message
				report(f)
			}
		}
		for _, g := range loggedCards(d) {
			f := finding.Finding{
				Lines: []int{g.Line}, Subject: ofCard(g.Device()), Message: fmt.Sprintf("The client marks the %s %q, so it gets no tasks.", words.Card(g.Device()), g.Unused),
				Fix: "If that is not what you want, remove the card's ignore option from cc_config.xml or set use_all_gpus there, and restart the client.",
			}
			if g.Unused == "not used" {
				f.Fix = "Run " + doctorFix + ", which sets use_all_gpus together with the exclusions that make it safe."
			}
			if g.Unused != "" {
				report(placed(d, "", f))
			}
		}
	},
})

// loggedCards returns those that a log announces, unless more is known of the cards.
func loggedCards(d *diagnose.Diagnosis) []eventlog.GPU {
	if len(d.Cards) > 0 {
		return nil
	}
	return d.Log.GPUs
}

// whyUnused gives a message that goes on from the card's name.
func whyUnused(d *diagnose.Diagnosis, c *diagnose.Card) (f finding.Finding) {
	const suit = "Select an app, or attach a project, that suits the card."
	f.Fix = fmt.Sprintf("If that is not what you want: fetchagent config include %s:%d", c.Vendor, c.Number())
	switch c.ShutOut() {
	case diagnose.Ignored:
		f.Message = "is never used, because cc_config.xml has it ignored."
	case diagnose.Forbidden:
		f.Message = "is never used, because your preferences rule out its kind at each project that has an app for it."
		f.Fix = "Allow it in your project preferences on a project's site, then update the project."
	case diagnose.Excluded:
		f.Message = "gets no work, because cc_config.xml excludes every app that it could get."
		if !slices.ContainsFunc(c.Uses, func(u diagnose.Use) bool { return u.Reason == diagnose.Excluded && u.Need <= c.Memory().Value }) {
			f.Message, f.Fix = "gets no work. It is rightly excluded from every app that it could get, as each needs more memory.", suit
		}
	case diagnose.NotSeen:
		f.Message, f.Fix = "is never used, because it lacks the OpenCL that the best card has.", "Install an OpenCL driver that covers it, and restart the client."
	default:
		f.Message = "is never used: without <use_all_gpus>, the client takes only cards that are like its best."
		enabling := d.Enabling(c)
		if enabling == nil {
			f.Message, f.Fix = f.Message+" It could run none of your present apps.", suit+" Then run "+doctorFix+"."
			break
		}
		f.Fix, f.Cure = doctorFix+" sets <use_all_gpus>.", func() error { return d.Edit(appconfig.KindClientConfig, "", enabling.Edit) }
		if n := len(enabling.Exclusions); n > 0 {
			f.Fix = fmt.Sprintf("%s sets <use_all_gpus>, with %s for what a lesser card cannot run.", doctorFix, words.Count(n, "exclusion"))
		}
		if enabling.Unknown != nil {
			f.Fix += fmt.Sprintf(" The memory needed by %s is not known; `fetchagent watch` sees whether it fails there.", words.And(enabling.Unknown))
		}
	}
	return f
}

// Idle is a card without a task.
var Idle = Table.Add(rule{
	Code: "device-idle", Topic: finding.Cards, Severity: finding.Warning,
	Meaning: "A card has no task. The message gives each project's reason",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, c := range d.Cards {
			if d.Idle(c) {
				report(whyIdle(d, c))
			}
		}
	},
})

var idleCures = map[diagnose.Reason]string{
	diagnose.ProjectSuspended: "Resume the project in the Manager.",
	diagnose.NoOpenCL:         "Install the vendor's OpenCL driver, and restart the client.",
	diagnose.TasksSuspended:   "Resume or abort the suspended tasks.",
	diagnose.Downloading:      "See the Manager's Transfers tab, and retry any that are stalled.",
	diagnose.Limited:          "Raise the limit with `fetchagent appconfig limit`.",
	diagnose.LimitSpreads:     "If the other CPUs should work, raise the limit with `fetchagent appconfig limit`, deselect that app on the project's site, or attach a second project.",
	diagnose.Waiting:          "Allow the client more CPUs or memory in your computing preferences. If a task says \"GPU missing\", restart the client.",
	diagnose.NoTasks:          "`fetchagent plan --policy stock` shows when the client will ask whom. A second project covers for one that has no work.",
}

func idleCure(why diagnose.Reason, p *stock.Project) string {
	switch {
	case why == diagnose.NoTasks && p.Ended:
		return "Remove " + p.Title() + ", and add another project."
	case why == diagnose.NoTasks && p.NoNewWork:
		return "Allow new tasks for " + p.Title() + " in the Manager."
	}
	return idleCures[why]
}

func whyIdle(d *diagnose.Diagnosis, c *diagnose.Card) finding.Finding {
	var causes, cures []string
	for _, u := range c.Uses {
		if cause := u.Project.Title() + ": " + d.Why(c, u); !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
		if cure := idleCure(u.Reason, u.Project); cure != "" && !slices.Contains(cures, cure) {
			cures = append(cures, cure)
		}
	}
	return finding.Finding{
		Subject: ofCard(c.Device), Message: fmt.Sprintf("The %s is idle. %s.", words.Card(c.Device), strings.Join(causes, ". ")),
		Fix: cmp.Or(strings.Join(cures, " "), "Attach a project that has apps for it."),
	}
}

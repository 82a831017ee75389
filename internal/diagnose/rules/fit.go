package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// These rules hold what tasks need against the cards that they may start on. A client's
// apps are judged with its exclusions in hand, and a reply's tasks where no more is known.

// ofFailures are what follows when an app's tasks fail. Failures cut the daily quota, and so bring refusals.
var ofFailures = []finding.Code{failing, Refused, UnexplainedRefusal, VagueRefusal, WorkRequestZero, Starved, SharedLimit}

// TaskUnfit is a task that needs more than a card has.
var TaskUnfit = Table.Add(rule{
	Code: "task-unfit-for-device", Topic: finding.Tasks, Severity: finding.Error, Hides: append(slices.Clone(ofFailures), FailsOnCard),
	Meaning: "A task needs more than a card that it may be run on has. For the stock client that is any card that the request counts. " +
		"Needs the cards, unless even the described card is too small; and the project, for needs other than memory. " +
		"`--fix` excludes the app there, unless no card would be left",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, a := range d.Apps {
			unfitApp(d, a, report)
		}
		if len(d.Cards) == 0 {
			eachBatch(d, report, unfitBatch)
		}
	},
})

func unfitApp(d *diagnose.Diagnosis, a *diagnose.App, report report) {
	cards, failures := d.Allowed(a), ""
	fitting := slices.IndexFunc(cards, func(c *diagnose.Card) bool { return a.Room(c) != coproc.TooSmall })
	// The cause takes over the count of the failures, as evidence.
	for _, name := range failedApps(d, a.Project) {
		if t := d.Tally(a.Project, name, nil); failures == "" && len(t.Failed) > 0 && (name == a.Name || name == "") {
			failures = " It failed " + diagnose.OfLast(len(t.Failed), t.Total) + "."
		}
	}
	for _, c := range cards {
		if a.Room(c) != coproc.TooSmall {
			continue
		}
		f := finding.Finding{
			Subject: ofApp(a, c), Cause: string(diagnose.TooSmall),
			Message: fmt.Sprintf("%s needs %s of GPU memory, and the client starts it on the %s, which has %s.%s",
				appWords(a.Project, a.Name), words.Megabytes(a.Need()), words.Card(c.Device), words.Megabytes(c.Memory().Value), failures),
			Fix: fmt.Sprintf("No card that it may use has enough. Deselect %s in your preferences on the project's site, and abort its tasks.", a.Name),
		}
		// Excluding the last card would strand the tasks, and the client would go on fetching more.
		if failures = ""; fitting >= 0 {
			f.Fix, f.Cure = keepOff(d, a, c, cards[fitting])
		}
		report(f)
	}
}

func keepOff(d *diagnose.Diagnosis, a *diagnose.App, c, better *diagnose.Card) (fix string, cure func() error) {
	return fmt.Sprintf("Keep %s off that card, so that it runs on the %s: %s adds the <exclude_gpu>.", a.Name, words.Card(better.Device), doctorFix),
		func() error {
			return d.Edit(appconfig.KindClientConfig, "", func(ed *appconfig.Editor) { diagnose.Exclude(ed, c, a.Project, a.Name) })
		}
}

func unfitBatch(x *audit.Result, b audit.Batch, report report) {
	need, described := b.Version.GPURAM, x.Described(b.Resource)
	deselect := fmt.Sprintf("Deselect %s in your preferences on the project's site, and tell the project.", b.Version.App)
	tooSmall := func(card string, have int64) string {
		return fmt.Sprintf("%s: each needs %s of video memory, and the %s has %s.", batchWords(b), words.Megabytes(need), card, words.Megabytes(have))
	}
	const noOther = " No other card that was asked for can take them."
	if x.Request.Coprocs.Of(b.Resource) == nil && slices.Contains(new(wire.GPUs())[:], b.Resource) {
		report(finding.Finding{Message: fmt.Sprintf("%s came for %s, and the request has no such card.", batchWords(b), words.Resource(b.Resource)), Fix: deselect})
	}
	// A version can say that it uses more memory than its plan class tests for.
	if total := max(described.Memory, described.OpenCLMemory, described.UsableMemory); len(x.Counted[b.Resource]) == 0 && total > 0 && need > total {
		report(finding.Finding{Message: tooSmall(words.Resource(b.Resource)+" card that the request describes", total) + either(x.Ours, noOther, " They will probably fail."), Fix: deselect})
	}
	for _, card := range x.Counted[b.Resource] {
		tests, message := failedOn(x, b, card), ""
		if room, short := coproc.RoomFor(need, card); room == coproc.TooSmall && slices.Contains(x.AtRisk(b), card) {
			message = tooSmall(words.Card(card), short.Have)
			if tests = slices.DeleteFunc(tests, func(f selection.Failure) bool { return f.Check == selection.CheckGPURAM }); len(tests) > 0 {
				message += " It fails other tests too: " + failedTests(tests) + "."
			}
		} else if len(tests) > 0 {
			message = fmt.Sprintf("%s: the %s fails the tests of their plan class (%s).", batchWords(b), words.Card(card), failedTests(tests))
		} else {
			continue
		}
		report(finding.Finding{
			Subject: ofCard(card), Message: message + either(x.Ours, noOther, " The stock client starts them there all the same, and they fail."),
			Fix: either(x.Ours, deselect, "Run "+doctorFix+", or put this among the options in cc_config.xml: "+exclusion(x, b, card)),
		})
	}
}

// failedOn holds a version's plan class against a card that may run it and is less than its description.
func failedOn(x *audit.Result, b audit.Batch, card *probe.Device) []selection.Failure {
	if x.Model != nil && b.VerdictIn(x.Model) != nil && slices.Contains(b.Tasks[0].Devices, card) && len(x.Shortfalls(b.Resource, card)) > 0 {
		if v := b.VerdictIn(x.AsCard(b.Resource, card)); v != nil {
			return audit.DeviceTests(v)
		}
	}
	return nil
}

// exclusion is the element of cc_config.xml that keeps a batch's app off a card.
func exclusion(x *audit.Result, b audit.Batch, card *probe.Device) string {
	parts := []string{"<exclude_gpu>", "<url>" + boincxml.Escape(cmp.Or(x.Reply.MasterURL, "PROJECT URL")) + "</url>", "<type>" + b.Resource.Type() + "</type>"}
	if card.StockNumber.Known() {
		parts = append(parts, fmt.Sprintf("<device_num>%d</device_num>", card.StockNumber.Value))
	}
	return strings.Join(append(parts, "<app>"+boincxml.Escape(b.Version.App)+"</app>", "</exclude_gpu>"), " ")
}

// MemoryTight is a task that may not find the memory that it needs.
var MemoryTight = Table.Add(rule{
	Code: "gpu-memory-tight", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "A task needs more than a card's driver leaves, and no more than its board has. Needs the cards",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, a := range d.Apps {
			for _, c := range d.Allowed(a) {
				if room, short := coproc.RoomFor(a.Need(), c.Device); room == coproc.Tight {
					report(finding.Finding{
						Subject: ofApp(a, c),
						Message: fmt.Sprintf("%s needs %s of GPU memory. The %s has that on its board, but its driver leaves only %s.",
							appWords(a.Project, a.Name), words.Megabytes(short.Need), words.Card(c.Device), words.Megabytes(short.Have)),
						Fix: fmt.Sprintf("If its tasks fail there: fetchagent config exclude %s:%d --app %s", c.Vendor, c.Number(), words.Shell(a.Name)),
					})
				}
			}
		}
		if len(d.Cards) == 0 {
			eachBatch(d, report, tightBatch)
		}
	},
})

func tightBatch(x *audit.Result, b audit.Batch, report report) {
	for _, card := range x.AtRisk(b) {
		if room, short := coproc.RoomFor(b.Version.GPURAM, card); room == coproc.Tight {
			report(finding.Finding{
				Subject: ofCard(card),
				Message: fmt.Sprintf("%s: each needs %s of video memory, and the driver leaves %s of the %s on the %s. They may fail.",
					batchWords(b), words.Megabytes(short.Need), words.Megabytes(short.Have), words.Megabytes(card.Memory().Value), words.Card(card)),
				Fix: "Keep other programs off that card. " + either(x.Ours, "If one fails, the project is told the usable memory from then on.",
					"If they fail, put this among the options in cc_config.xml: "+exclusion(x, b, card)),
			})
		}
	}
}

// Overcommitted is more tasks on a card than its memory holds.
var Overcommitted = Table.Add(rule{
	Code: "gpu-usage-overcommits-memory", Topic: finding.Tasks, Severity: finding.Error, Hides: append(slices.Clone(ofFailures), FailsOnCard, Overstated),
	Meaning: "`gpu_usage` puts more tasks on a card than its memory holds. `--fix` sets one that fits",
	Check: func(d *diagnose.Diagnosis, report report) {
		for _, a := range d.Apps {
			if c := d.Crowding(a); c != nil {
				report(finding.Finding{
					Subject: ofApp(a, c.Card), Cause: string(diagnose.TooMany),
					Message: fmt.Sprintf("%s runs %d tasks at once on a card. Each needs %s, and the %s has %s.",
						appWords(a.Project, a.Name), c.Tasks, words.Megabytes(c.Need), words.Card(c.Card.Device), words.Megabytes(c.Have)),
					Fix: fmt.Sprintf("Run %d at a time, with a gpu_usage of %g in app_config.xml: %s sets it.", appconfig.TasksPerGPU(c.Fitting.GPUs), c.Fitting.GPUs, doctorFix),
					Cure: func() error {
						return d.Edit(appconfig.KindAppConfig, a.Project.URL, func(ed *appconfig.Editor) { ed.SetUsage(a.Name, c.Fitting) })
					},
				})
			}
		}
	},
})

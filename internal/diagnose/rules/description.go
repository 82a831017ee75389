package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// These rules hold what projects are told of the cards against the cards.

// Overstated is a card that projects take for a better one.
var Overstated = Table.Add(rule{
	Code: "report-overstates-device", Topic: finding.Cards, Severity: finding.Warning,
	Meaning: "Projects take a card for a better one: a request counts a card that does not meet its description, or more cards than there are. " +
		"Needs the cards, or a log. In a data directory it is info, unless an app of unknown need has not yet succeeded there",
	Check: func(d *diagnose.Diagnosis, to report) {
		for _, c := range d.Cards {
			overstatedInUse(d, c, to)
		}
		for _, f := range overstatedInLog(loggedCards(d)) {
			to(placed(d, "", f))
		}
		// A client's own cards were judged above, with its exclusions in hand.
		if len(d.Cards) == 0 {
			eachExchange(d, to, overstatedInRequest)
		}
	},
})

func overstated(card *probe.Device, as string, short []coproc.Shortfall) finding.Finding {
	return finding.Finding{
		Subject: ofCard(card), Message: fmt.Sprintf("The project is told that the %s is another %s, but it has %s.", words.Card(card), cmp.Or(as, "like the best"), words.Lacks(short)),
		Fix: "Keep apps that need the better card off it: " + doctorFix + " writes the exclusions. `fetchagent run` describes each kind of card truthfully.",
	}
}

func overstatedInUse(d *diagnose.Diagnosis, c *diagnose.Card, report report) {
	unfit := slices.ContainsFunc(d.Apps, func(a *diagnose.App) bool { return slices.Contains(d.Allowed(a), c) && a.Room(c) == coproc.TooSmall })
	if short := d.Shortfalls(c); short != nil && c.ShutOut() == "" && !d.Idle(c) && !unfit {
		f := overstated(c.Device, d.Dir.Coprocs.Of(c.Resource()).Name, short)
		f.Severity = infoIf(!slices.ContainsFunc(c.Uses, func(u diagnose.Use) bool {
			return u.App != "" && u.Reason != diagnose.Excluded && u.Need == 0 && u.Finished == u.Failed
		}))
		f.Fix = "Leave `fetchagent watch` running. It learns what each app needs, and sees whether one fails on this card."
		report(f)
	}
}

// overstatedInLog holds each card in use against the best of its vendor, which is the one that the client reports.
func overstatedInLog(cards []eventlog.GPU) (all []finding.Finding) {
	cards = slices.DeleteFunc(slices.Clone(cards), func(g eventlog.GPU) bool { return g.Unused != "" })
	for _, g := range cards {
		best := slices.MaxFunc(slices.DeleteFunc(slices.Clone(cards), func(p eventlog.GPU) bool { return p.Vendor != g.Vendor }), func(a, b eventlog.GPU) int {
			return cmp.Or(cmp.Compare(a.Capability, b.Capability), cmp.Compare(a.OpenCL, b.OpenCL), cmp.Compare(a.Memory, b.Memory))
		})
		short := slices.DeleteFunc([]coproc.Shortfall{
			{Property: coproc.Memory, Need: best.Memory, Have: g.Memory},
			{Property: coproc.ComputeCapability, Need: int64(best.Capability), Have: int64(g.Capability)},
			{Property: coproc.OpenCLVersion, Need: int64(best.OpenCL), Have: int64(g.OpenCL)},
		}, func(s coproc.Shortfall) bool {
			// A display takes a few percent from one of two equal boards.
			return s.Have == 0 || s.Have >= s.Need || s.Property == coproc.Memory && float64(s.Have) > 0.95*float64(s.Need)
		})
		if len(short) > 0 {
			f := overstated(g.Device(), best.Name, short)
			f.Lines = []int{g.Line}
			all = append(all, f)
		}
	}
	return all
}

func overstatedInRequest(x *audit.Result, report report) {
	for _, r := range wire.GPUs() {
		block, counted := x.Request.Coprocs.Of(r), x.Counted[r]
		if block != nil && x.Host != nil && len(counted) < block.Count {
			report(finding.Finding{
				Subject: ofResource(r), Message: fmt.Sprintf("The request counts %s, and the host has %d that can compute.", words.Count(block.Count, words.Resource(r)+" card"), len(counted)),
				Fix: "Run `fetchagent probe` to see which cards work, and check that the request is this host's.",
			})
		}
		for _, card := range counted {
			if short := x.Shortfalls(r, card); len(short) > 0 {
				report(overstated(card, cmp.Or(block.Name, block.Model), short))
			}
		}
	}
}

var _ = Table.Add(rule{
	Code: "report-understates-memory", Topic: finding.Cards, Severity: finding.Info,
	Meaning: "The board has over 5% more memory than is reported. Needs the cards",
	Check: func(d *diagnose.Diagnosis, to report) {
		// Drivers keep 1 to 3% of a modern board, which no project's minimum falls into.
		const noticeable = 1.05
		eachExchange(d, to, func(x *audit.Result, report report) {
			for _, r := range wire.GPUs() {
				board, card := x.Board(r)
				// Where that has cost a faster version, slower-version tells of it.
				costly := slices.ContainsFunc(x.Batches, func(b audit.Batch) bool { return b.Resource == r && withheldByMemory(x, b) != nil })
				if reported := x.Described(r).Memory; !x.Ours && reported > 0 && float64(board) > noticeable*float64(reported) && !costly {
					report(finding.Finding{
						Subject: ofResource(r),
						Message: fmt.Sprintf("The request gives %s for %s, and %s. Versions whose minimum lies between are withheld.", words.Megabytes(reported), words.Resource(r), boardWords(board, card)),
						Fix:     "`fetchagent explain` shows whether the project has such a version; `fetchagent run` reports the memory on the board.",
					})
				}
			}
		})
	},
})

func boardWords(bytes int64, card *probe.Device) string {
	if card == nil {
		return "the board almost surely has " + words.Megabytes(bytes)
	}
	return "the board has " + words.Megabytes(bytes)
}

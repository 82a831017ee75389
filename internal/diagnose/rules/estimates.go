package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// FLOPSOff is a version whose estimate of speed is far from the truth.
var FLOPSOff = Table.Add(rule{
	Code: "flops-far-from-measured", Topic: finding.Versions, Severity: finding.Warning,
	Meaning: "`flops` is off the measured rate by a factor of 2.5 or more. Info if it is too low. Needs finished tasks, or the project",
	Check:   func(d *diagnose.Diagnosis, report report) { eachBatch(d, report, flopsOff) },
})

func flopsOff(x *audit.Result, b audit.Batch, report report) {
	// Estimates that are off by 2 are ordinary, and run times vary with the data.
	const far = 2.5
	stated, measured := b.Tasks[0].Usage().FLOPS, x.Measured(b.Version.VersionID)
	if stated <= 0 || measured <= 0 || max(stated/measured, measured/stated) < far {
		return
	}
	effect := fmt.Sprintf("%s times as long as the server thinks, so it sends too many", words.Decimal(stated/measured, 1))
	if stated < measured {
		effect = fmt.Sprintf("1/%s of the time that the server thinks, so it sends too few", words.Decimal(measured/stated, 1))
	}
	report(finding.Finding{
		Severity: infoIf(stated < measured), // servers start low on purpose, and no task is at risk from that
		Message:  fmt.Sprintf("%s is rated at %s and has run at %s here. Tasks take %s.", words.Version(b.Version.VersionID), words.Speed(stated), words.Speed(measured), effect),
		Fix: either(x.Ours, "Nothing to do: the queue is sized by the measured rate, and the server's settles after 11 valid results.",
			"Keep the work buffer small until this version has 11 valid results; the server then uses the measured rate."),
	})
}

var _ = Table.Add(rule{
	Code: "deadline-unreachable", Topic: finding.Versions, Severity: finding.Warning,
	Meaning: "A task will be late even if the tasks are spread perfectly over the devices, under the limits in force",
	Check: func(d *diagnose.Diagnosis, to report) {
		// A state has the last reply's tasks, and knows what has become of them.
		if d.HasState() {
			heldTooLong(d, to)
			return
		}
		eachExchange(d, to, func(x *audit.Result, report report) {
			for _, r := range wire.Resources() {
				if f := unreachable(x, r); f.Tasks != nil && !x.Now.IsZero() {
					report(f)
				}
			}
		})
	},
})

// unreachable runs a resource's new tasks in order of deadline, spread
// perfectly over its devices. What is late even then is certain to be.
func unreachable(x *audit.Result, r wire.Resource) (f finding.Finding) {
	var tasks []*audit.Task
	for _, b := range x.Batches {
		if b.Resource == r {
			tasks = append(tasks, b.Tasks...)
		}
	}
	slices.SortStableFunc(tasks, func(a, b *audit.Task) int { return cmp.Compare(a.Result.Deadline, b.Result.Deadline) })
	var worst wire.VersionID
	var queued, worstNeeds, worstHas float64
	for _, t := range tasks {
		u := t.Usage()
		duration := x.Duration(t, cmp.Or(x.Measured(t.Version.VersionID), u.FLOPS))
		queued += duration * u.Instances() / float64(x.Instances(r))
		needs, has := x.Request.Demand(r).EstimatedDelay+max(duration, queued), t.Result.Deadline-float64(x.Now.Unix())
		if needs > has {
			f.Tasks = append(f.Tasks, t.Result.Name)
		}
		if needs-has > worstNeeds-worstHas {
			worst, worstNeeds, worstHas = t.Version.VersionID, needs, has
		}
	}
	due := "is due in " + words.Span(worstHas)
	if worstHas <= 0 {
		due = "was due " + words.Span(-worstHas) + " ago"
	}
	f.Subject = ofResource(r)
	f.Message = fmt.Sprintf("%s for %s cannot finish in time. The worst, of %s, needs %s with what is ahead of it and %s.",
		words.Count(len(f.Tasks), "task"), words.Resource(r), words.Version(worst), words.Span(worstNeeds), due)
	f.Fix = "Abort them, so that they go to another host. Then shrink the work buffer, compute for more of the day, or deselect this app; if the deadline is absurd, check the clock and tell the project."
	return f
}

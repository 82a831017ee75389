// Package rules holds one rule for each diagnosis.
package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/probe/coproc"
)

// The codes that other packages act on.
const (
	TaskDamaged         = audit.TaskDamaged
	TaskUnfit           = audit.TaskUnfit
	Refused             = audit.Refused
	UnrequestedResource = audit.UnrequestedResource
	UnexplainedRefusal  = audit.UnexplainedRefusal
	LostExpired         = audit.LostExpired
	SlowerVersion       = audit.SlowerVersion
	FLOPSOff            = audit.FLOPSOff
	Starved             = audit.Starved
	SharedLimit         = audit.SharedLimit
	WorkRequestZero     = audit.WorkRequestZero
	CALTarget           = audit.CALTarget
)

// OfExchange returns the findings of a lone exchange, the gravest first.
func OfExchange(r audit.Result) []finding.Finding { return AuditFindings(r.Findings) }

// AuditFindings words the findings of an audit.
func AuditFindings(findings []audit.Finding) []finding.Finding {
	return output.List(findings, func(f audit.Finding) finding.Finding {
		message, fix := auditWording[f.Code](audited{f})
		return finding.Finding{Code: f.Code, Severity: f.Severity, Message: audited{f}.where() + message, Fix: fix, Tasks: f.Tasks}
	})
}

// audited gives an audit's finding its words.
type audited struct{ audit.Finding }

var auditWording = map[finding.Code]func(audited) (message, fix string){
	audit.TaskDamaged:         audited.damaged,
	audit.TaskRepeated:        audited.repeated,
	audit.TaskUnfit:           audited.unfit,
	audit.MemoryTight:         audited.tight,
	audit.Overstated:          audited.overstated,
	audit.MemoryUnderstated:   audited.understated,
	audit.CALTarget:           audited.calTarget,
	audit.SlowerVersion:       audited.slower,
	audit.ChosenByHistory:     audited.chosenByHistory,
	audit.ModelDiffers:        audited.modelDiffers,
	audit.FLOPSOff:            audited.flopsOff,
	audit.DeadlineUnreachable: audited.unreachable,
	audit.UnrequestedResource: audited.unrequested,
	audit.LostExpired:         audited.expired,
	audit.LostMoved:           audited.moved,
	audit.Starved:             audited.starved,
	audit.SharedLimit:         audited.sharedLimit,
	audit.UnexplainedRefusal:  audited.refusal,
	audit.VagueRefusal:        audited.refusal,
	audit.Refused:             audited.refused,
	audit.WorkRequestZero:     audited.workRequestZero,
	audit.HostReset:           audited.hostReset,
	audit.DeviceUnused:        audited.unused,
	audit.TasksFailing:        audited.failing,
	audit.TimeLimit:           audited.timeLimit,
	audit.DeadlineMissed:      audited.missed,
	audit.RequestFailed:       audited.requestFailed,
	audit.NotAsking:           audited.notAsking,
}

// where places a finding in an event log.
func (f audited) where() string {
	if len(f.Lines) == 0 {
		return ""
	}
	place := fmt.Sprintf("line %d", f.Lines[len(f.Lines)-1])
	if len(f.Lines) > 1 {
		place = fmt.Sprintf("%d times, last at %s", len(f.Lines), place)
	}
	if f.Project != "" {
		return f.Project + ", " + place + ": "
	}
	return strings.ToUpper(place[:1]) + place[1:] + ": "
}

// either picks the cure for the client that made the request.
func (f audited) either(ours, stock string) string {
	if f.Ours {
		return ours
	}
	return stock
}

func (f audited) batch() string {
	return words.Count(len(f.Tasks), "task") + " of " + words.Version(f.Version)
}

// names lists the first few tasks.
func (f audited) names() string {
	if len(f.Tasks) > 4 {
		return fmt.Sprintf("%s and %d more", strings.Join(f.Tasks[:3], ", "), len(f.Tasks)-3)
	}
	return words.And(f.Tasks)
}

func (f audited) card() string {
	if f.Card == nil {
		return "the " + words.Resource(f.Resource) + " card that the request describes"
	}
	return "the " + words.Card(f.Card)
}

func (f audited) damaged() (string, string) {
	return fmt.Sprintf("Task %s cannot be run: %s.", f.names(), f.Text),
		f.either("Nothing to do: it is reported to the project as an error, so that it is not sent again. If more come, tell the project.",
			"Tell the project. The stock client drops such a task without reporting it, so it may be resent for ever.")
}

func (f audited) repeated() (string, string) {
	return fmt.Sprintf("The reply holds %s more than once: %s.", words.Count(len(f.Tasks), "task"), f.names()),
		"Nothing to do: each is kept once. If it goes on, tell the project."
}

// exclusion is the element of cc_config.xml that keeps the finding's app off its card.
func (f audited) exclusion() string {
	parts := []string{"<exclude_gpu>", "<url>" + boincxml.Escape(cmp.Or(f.Project, "PROJECT URL")) + "</url>", "<type>" + f.Resource.Type() + "</type>"}
	if f.Card != nil && f.Card.StockNumber.Known() {
		parts = append(parts, fmt.Sprintf("<device_num>%d</device_num>", f.Card.StockNumber.Value))
	}
	return strings.Join(append(parts, "<app>"+boincxml.Escape(f.Version.App)+"</app>", "</exclude_gpu>"), " ")
}

func (f audited) unfit() (string, string) {
	deselect := fmt.Sprintf("Deselect %s in your preferences on the project's site, and tell the project.", f.Version.App)
	var message string
	switch {
	case len(f.Shortfalls) > 0 && f.Shortfalls[0].Property == coproc.Vendor:
		return fmt.Sprintf("%s came for %s, and the request has no such card.", f.batch(), words.Resource(f.Resource)), deselect
	case len(f.Shortfalls) > 0:
		s := f.Shortfalls[0]
		message = fmt.Sprintf("%s: each needs %s of video memory, and %s has %s.", f.batch(), words.Megabytes(s.Need), f.card(), words.Megabytes(s.Have))
		if len(f.Tests) > 0 {
			message += " It fails other tests too: " + failedTests(f.Tests) + "."
		}
	default:
		message = fmt.Sprintf("%s: %s fails the tests of their plan class (%s).", f.batch(), f.card(), failedTests(f.Tests))
	}
	switch {
	case f.Ours:
		return message + " No other card that was asked for can take them.", deselect
	case f.Card == nil:
		return message + " They will probably fail.", deselect
	}
	return message + " The stock client starts them there all the same, and they fail.",
		"Run `fetchagent doctor --fix`, or put this among the options in cc_config.xml: " + f.exclusion()
}

func (f audited) tight() (string, string) {
	s := f.Shortfalls[0]
	return fmt.Sprintf("%s: each needs %s of video memory, and the driver leaves %s of the %s on %s. They may fail.",
			f.batch(), words.Megabytes(s.Need), words.Megabytes(s.Have), words.Megabytes(f.Card.Memory().Value), f.card()),
		f.either("Keep other programs off that card. If one fails, the project is told the usable memory from then on.",
			"Keep other programs off that card. If they fail, put this among the options in cc_config.xml: "+f.exclusion())
}

func (f audited) overstated() (string, string) {
	if f.Card == nil {
		return fmt.Sprintf("The request counts %s, and the host has %g that can compute.", words.Count(int(f.Actual), words.Resource(f.Resource)+" card"), f.Expected),
			"Run `fetchagent probe` to see which cards work, and check that the request is this host's."
	}
	return fmt.Sprintf("The project is told that %s is another %s, but it has %s.", f.card(), cmp.Or(f.Text, "like the best"), words.Lacks(f.Shortfalls)),
		"Keep apps that need the better card off it: `fetchagent doctor --fix` writes the exclusions. `fetchagent run` describes each kind of card truthfully."
}

func (f audited) board(bytes float64) string {
	if f.Card == nil {
		return "the board almost surely has " + words.Megabytes(bytes)
	}
	return "the board has " + words.Megabytes(bytes)
}

func (f audited) understated() (string, string) {
	return fmt.Sprintf("The request gives %s for %s, and %s. Versions whose minimum lies between are withheld.", words.Megabytes(f.Actual), words.Resource(f.Resource), f.board(f.Expected)),
		"`fetchagent explain` shows whether the project has such a version; `fetchagent run` reports the memory on the board."
}

func (f audited) flopsOff() (string, string) {
	effect := fmt.Sprintf("%s times as long as the server thinks, so it sends too many", words.Decimal(f.Actual/f.Expected, 1))
	if f.Actual < f.Expected {
		effect = fmt.Sprintf("1/%s of the time that the server thinks, so it sends too few", words.Decimal(f.Expected/f.Actual, 1))
	}
	return fmt.Sprintf("%s is rated at %s and has run at %s here. Tasks take %s.", words.Version(f.Version), words.Speed(f.Actual), words.Speed(f.Expected), effect),
		f.either("Nothing to do: the queue is sized by the measured rate, and the server's settles after 11 valid results.",
			"Keep the work buffer small until this version has 11 valid results; the server then uses the measured rate.")
}

func (f audited) unreachable() (string, string) {
	due := "is due in " + words.Span(f.Expected)
	if f.Expected <= 0 {
		due = "was due " + words.Span(-f.Expected) + " ago"
	}
	return fmt.Sprintf("%s for %s cannot finish in time. The worst, of %s, needs %s with what is ahead of it and %s.",
			words.Count(len(f.Tasks), "task"), words.Resource(f.Resource), words.Version(f.Version), words.Span(f.Actual), due),
		"Abort them, so that they go to another host. Then shrink the work buffer, compute for more of the day, or deselect this app; if the deadline is absurd, check the clock and tell the project."
}

// split returns the flow of the finding's resource, and the others that keep accepts.
func (f audited) split(keep func(audit.Flow) bool) (own audit.Flow, others []audit.Flow) {
	for _, flow := range f.Flows {
		if flow.Resource == f.Resource {
			own = flow
		} else if keep(flow) {
			others = append(others, flow)
		}
	}
	return own, others
}

// demands words what was asked for: "64 s of CPU work and 63 min of AMD work".
func demands(flows []audit.Flow) string {
	asking := slices.DeleteFunc(slices.Clone(flows), func(f audit.Flow) bool { return f.Asked.Seconds <= 0 })
	return words.And(output.List(asking, func(f audit.Flow) string {
		return words.Span(f.Asked.Seconds) + " of " + words.Resource(f.Resource) + " work"
	}))
}

func (f audited) unrequested() (string, string) {
	own, _ := f.split(func(audit.Flow) bool { return false })
	message := fmt.Sprintf("%s asked for 0 s and got %s; the request was for %s.", words.Resource(f.Resource), own.Got(), demands(f.Flows))
	if own.Asked.Instances > 0 {
		message += fmt.Sprintf(" It reported %s idle, which the server counts as asking.", words.Decimal(own.Asked.Instances, 2))
	} else {
		message += " Older servers resend lost tasks to the fastest resource, whatever was asked for."
	}
	return message, "Let the tasks run if that device has time for them, and otherwise abort them. To stop it for good, switch " +
		words.Resource(f.Resource) + " off in your preferences on the project's site."
}

func (f audited) expired() (string, string) {
	message := fmt.Sprintf("The server expired %s instead of resending: %s. ", words.Count(len(f.Tasks), "lost task"), f.names())
	if len(f.Tests) > 0 {
		message += "Cause: " + strings.Join(slices.Compact(output.List(f.Tests, expiryCause)), "; ")
	} else {
		message += "It does so when a task is too near its deadline, or has no version for a resource that is still asking"
	}
	if asked := demands(f.Flows); asked != "" {
		message += "; this request was for " + asked
	}
	return message + ".", "These go to other hosts, at no cost but time. " + f.either("If replies are often lost, check the connection.",
		"After a request that timed out, let the next ask for the same resource alone (suspend the GPU for CPU tasks), as `fetchagent run` does.")
}

func (f audited) moved() (string, string) {
	return fmt.Sprintf("%s first sent for %s came back for %s: %s. A resend forgets the first version, and takes the fastest on offer.",
			words.Count(len(f.Tasks), "lost task"), words.Resource(f.From), words.Resource(f.Resource), f.names()),
		"Let them run, unless the project keeps such tasks off that device. " + f.either("Abort them if they run badly there.",
			"After a request that timed out, let the next ask for "+words.Resource(f.From)+" work alone, as `fetchagent run` does.")
}

func (f audited) imbalance() string {
	own, others := f.split(func(flow audit.Flow) bool { return flow.Tasks > 0 || flow.Seconds > 0 })
	return fmt.Sprintf("%s asked for %s and got %s, while %s.", words.Resource(f.Resource), words.Span(own.Asked.Seconds), own.Got(),
		words.And(output.List(others, func(o audit.Flow) string { return words.Resource(o.Resource) + " got " + o.Got() })))
}

func (f audited) starved() (string, string) {
	return f.imbalance() + " " + f.causes(), f.cure()
}

func (f audited) sharedLimit() (string, string) {
	verb := "are"
	if f.Causes[0].Likelihood < audit.Certain {
		verb = "seem to be"
	}
	return fmt.Sprintf("%s They %s under one limit of %s, which goes to whichever is served first.", f.imbalance(), verb, words.Count(int(f.Actual), "task")), f.cure()
}

func (f audited) refusal() (string, string) {
	asked := demands(f.Flows)
	if asked == "" && f.Resource != "" {
		asked = words.Resource(f.Resource) + " work"
	}
	answer := "no task and no message"
	if f.Text != "" {
		answer = fmt.Sprintf("no task, and only %q", f.Text)
	} else if f.Code == audit.VagueRefusal {
		answer = "no task and no reason"
	}
	return fmt.Sprintf("A request for %s got %s. %s", cmp.Or(asked, "work"), answer, f.causes()), f.cure()
}

func (f audited) refused() (string, string) {
	stated := slices.DeleteFunc(slices.Clone(f.Causes), func(c audit.Cause) bool { return c.Likelihood != audit.Stated })
	said := output.List(stated, func(c audit.Cause) string {
		quoted := `"` + strings.TrimSuffix(c.Text, ".") + `"`
		if len(c.Tests) > 0 {
			return quoted + " (" + failedTests(c.Tests) + ")"
		}
		return quoted
	})
	message := "No task came. The server says " + words.And(said) + "."
	if rest := f.Causes[len(stated):]; len(rest) > 0 {
		message += " The model adds: " + strings.Join(output.List(rest, f.cause), "; ") + "."
	}
	return message, f.cure()
}

func (f audited) workRequestZero() (string, string) {
	return "Only GPU work was asked for, so the stock client sent a work_req_seconds of 0. A current server then keeps its reasons to itself, and an old one sees no request at all.",
		"Allow CPU work for this project for one request, and press Update: the reply then has the reason, or the work. `fetchagent run` always sets the field."
}

func (f audited) hostReset() (string, string) {
	message := fmt.Sprintf("The server looked for host %.0f anew, as it does when rpc_seqno has gone back, and wrote off any tasks in progress.", f.Expected)
	if f.Expected == 0 {
		message = fmt.Sprintf("The request had no host id. The server took it for host %.0f attaching anew.", f.Actual)
	} else if f.Actual != f.Expected {
		message = fmt.Sprintf("The server did not accept host id %.0f, as happens when rpc_seqno has gone back, and now knows this computer as host %.0f.", f.Expected, f.Actual)
	}
	if len(f.Tasks) > 0 {
		message += " Written off: " + f.names() + "."
	}
	return message, "Do not restore a data directory from a backup or copy it to another computer. Duplicate hosts can be merged on the project's site."
}

func (f audited) unused() (string, string) {
	fix := "Run `fetchagent doctor --fix`, which sets use_all_gpus together with the exclusions that make it safe."
	if f.Text != "not used" {
		fix = "If that is not what you want, remove the card's ignore option from cc_config.xml or set use_all_gpus there, and restart the client."
	}
	return fmt.Sprintf("The client marks %s %q, so it gets no tasks.", f.card(), f.Text), fix
}

func (f audited) failing() (string, string) {
	message := fmt.Sprintf("%d of %s failed: %s. The log says %q.", len(f.Tasks), words.Count(int(f.Expected), "finished task"), f.names(), f.Text)
	if len(f.Causes) > 0 {
		return message + " " + f.causes(), f.cure()
	}
	return message, "Read the error output on a task's page on the project's site, or run `fetchagent doctor`. Each failure lowers the daily quota."
}

func (f audited) timeLimit() (string, string) {
	return fmt.Sprintf("The client aborted %s at the time limit (%s), which follows from the server's estimate of speed. The log says %q.", words.Count(len(f.Tasks), "task"), f.names(), f.Text),
		"If the tasks were making progress, flops is far too high: tell the project, and remove any <flops> from app_info.xml. If they hung, update the driver."
}

func (f audited) missed() (string, string) {
	return fmt.Sprintf("The deadline passed for %s: %s.", words.Count(len(f.Tasks), "task"), f.names()), "Abort them, and shrink the work buffer."
}

func (f audited) requestFailed() (string, string) {
	return fmt.Sprintf("The last request got no reply: %s. If the server did handle it, the tasks that it sent are lost until it resends them.", f.Text),
		"Check the connection and the project's status page. The client tries again by itself."
}

func (f audited) notAsking() (string, string) {
	return fmt.Sprintf("The client is not asking for work: %s.", f.Text), "If it should be, `fetchagent plan --policy stock` gives its reason for each resource."
}

// resourceOf names the resource of a cause, or else of its finding.
func (f audited) resourceOf(c audit.Cause) string {
	if r := cmp.Or(c.Resource, f.Resource); r != "" {
		return words.Resource(r)
	}
	return "these devices"
}

package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// These rules find why less work comes than was asked for. What a later reply has
// ended is not told, and while no card goes idle for it, a warning is only info,
// unless the server names a lack that only the volunteer can cure.

func eachShortage(d *diagnose.Diagnosis, to report, key func(finding.Finding) string, check func(reply, report)) {
	eachReply(d, to, key, func(x reply, report report) {
		if !x.Cleared {
			check(x, func(f finding.Finding) {
				f.Severity = cmp.Or(infoIf(x.supplied && f.Severity != finding.Error && !x.lacks()), f.Severity)
				report(f)
			})
		}
	})
}

// lacks reports whether the server has refused for something that finishing the tasks held will not bring.
func (x reply) lacks() bool {
	return slices.ContainsFunc(x.Refusal, func(c audit.Cause) bool {
		return c.Likelihood == audit.Stated && slices.Contains([]audit.Reason{audit.Disk, audit.HostMemory, audit.Software, audit.GPURequired, audit.Driver, audit.Bandwidth}, c.Reason)
	})
}

// Starved is a resource that got no work while another did.
var Starved = Table.Add(rule{
	Code: "resource-starved", Topic: finding.Requests, Severity: finding.Info,
	Meaning: "A resource got nothing, or under a tenth of another's tasks and of its own request, while another got work. " +
		"A warning if it would have had work alone, or its cause needs action. A log can show it",
	Check: func(d *diagnose.Diagnosis, report report) { eachShortage(d, report, byResource, starved) },
})

func starved(x reply, report report) {
	for _, s := range x.Starved() {
		f := explained(imbalance(x, s.Flow), s.Causes, s.Resource, x.ours())
		switch top := s.Causes[0]; {
		case top.Reason == audit.SharedCap:
			continue
		// A device that no version suits was passed over, not starved. We ask for every card, suited or not.
		case top.Reason == audit.Unsuited, top.Reason == audit.Software, x.ours() && !x.Served[s.Resource] && top.Likelihood < audit.Certain:
		case top.Likelihood >= audit.Certain:
			f.Severity = top.Reason.Severity()
		// A guess is worth a warning only if a device stands idle that the project could have served, and that is not asked for next.
		case top.Reason == audit.Taken && !x.ours() && s.Asked.Instances >= 0.5 && (s.Resource == wire.CPU || x.Served[s.Resource]):
			f.Severity = finding.Warning
		}
		report(f)
	}
}

func imbalance(x reply, own audit.Flow) string {
	others := slices.DeleteFunc(slices.Clone(x.Flows), func(f audit.Flow) bool { return f == own || !f.Served() })
	return fmt.Sprintf("%s asked for %s and got %s, while %s.", words.Resource(own.Resource), words.Span(own.Asked.Seconds), own.Got(),
		words.And(output.List(others, func(f audit.Flow) string { return words.Resource(f.Resource) + " got " + f.Got() })))
}

// SharedLimit is a resource starved by a limit that others used up.
var SharedLimit = Table.Add(rule{
	Code: "shared-limit-used-up", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "A resource was starved because others used up a limit that they share. Info if fetchagent asked, since its next requests make up for it. A log can show it",
	Check: func(d *diagnose.Diagnosis, to report) {
		eachShortage(d, to, byResource, func(x reply, report report) {
			for _, s := range x.Starved() {
				if top := s.Causes[0]; top.Reason == audit.SharedCap {
					verb := map[bool]string{true: "are", false: "seem to be"}[top.Likelihood >= audit.Certain]
					f := caused(fmt.Sprintf("%s They %s under one limit of %s, which goes to whichever is served first.",
						imbalance(x, s.Flow), verb, words.Count(int(top.Number), "task")), top, s.Resource, x.ours())
					f.Severity = infoIf(x.ours())
					report(f)
				}
			}
		})
	},
})

// refusedResource is the only one that was asked for, or "".
func (x reply) refusedResource() wire.Resource {
	if len(x.Wanted) != 1 {
		return ""
	}
	return x.Wanted[0]
}

// unexplained reports whether nothing came, and the server gave no reason.
func (x reply) unexplained() bool { return x.Refusal != nil && x.Refusal[0].Likelihood != audit.Stated }

// Refused is a refusal whose reason the server gave.
var Refused = Table.Add(rule{
	Code: "refused", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "The server gave its reason for sending nothing. An error for a bad key, platform or request; info for no work, a limit or a wait. A log can show it",
	Check: func(d *diagnose.Diagnosis, to report) {
		eachShortage(d, to, func(f finding.Finding) string { return f.Cause }, func(x reply, report report) { refused(d, x, report) })
	},
})

func refused(d *diagnose.Diagnosis, x reply, report report) {
	if x.Refusal == nil || x.unexplained() {
		return
	}
	var said, modelled []string
	for _, c := range x.Refusal {
		switch quoted := `"` + strings.TrimSuffix(c.Text, ".") + `"`; {
		case c.Likelihood != audit.Stated:
			modelled = append(modelled, causeWords(c, x.refusedResource()))
		case len(c.Tests) > 0:
			said = append(said, quoted+" ("+failedTests(c.Tests)+")")
		default:
			said = append(said, quoted)
		}
	}
	f := caused("No task came. The server says "+words.And(said)+".", x.Refusal[0], x.refusedResource(), x.ours())
	if f.Severity = x.Refusal[0].Reason.Severity(); modelled != nil {
		f.Message += " The model adds: " + strings.Join(modelled, "; ") + "."
	}
	for _, c := range x.Refusal {
		switch cure := cureOf(c.Reason, x.ours()); {
		case c.Likelihood != audit.Stated:
		case c.Reason == audit.Disk && diskLimits(d, x, c.Text, &f):
		case c.Reason == audit.GPURequired && d.Standing(eventlog.NoGPUs) != nil:
			f.Message += " The client found no usable GPU when it started."
		case c.Reason.Severity() != finding.Info && !strings.Contains(f.Fix, cure):
			f.Fix += " " + cure
		}
	}
	report(f)
}

// UnexplainedRefusal is a request for work that got neither a task nor a message.
var UnexplainedRefusal = Table.Add(rule{
	Code: "unexplained-refusal", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "Work was asked for, none came, and the reply has no message. Info if fetchagent asked and the cause is certain and harmless. A log can show it",
	Check: func(d *diagnose.Diagnosis, to report) {
		eachShortage(d, to, byResource, func(x reply, report report) {
			if x.unexplained() && len(x.Messages) == 0 {
				report(guessed(x, "no task and no message", x.ours()))
			}
		})
	},
})

// VagueRefusal is a refusal whose messages give no reason.
var VagueRefusal = Table.Add(rule{
	Code: "vague-refusal", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: `Work was asked for, none came, and the messages give no reason, such as "No tasks sent". Info if the cause is harmless and certain or, under fetchagent, likely. A log can show it`,
	Check: func(d *diagnose.Diagnosis, to report) {
		eachShortage(d, to, byResource, func(x reply, report report) {
			if !x.unexplained() || len(x.Messages) == 0 {
				return
			}
			answer := "no task and no reason"
			said := slices.DeleteFunc(slices.Clone(x.Messages), func(m string) bool { return strings.HasPrefix(m, expiryPrefix) })
			if text := strings.Join(slices.Compact(said), "; "); text != "" {
				answer = fmt.Sprintf("no task, and only %q", text)
			}
			report(guessed(x, answer, true))
		})
	},
})

func guessed(x reply, answer string, mayBeHarmless bool) finding.Finding {
	asked, r, top := demands(x.Flows), x.refusedResource(), x.Refusal[0]
	if asked == "" && r != "" {
		asked = words.Resource(r) + " work"
	}
	f := explained(fmt.Sprintf("A request for %s got %s.", cmp.Or(asked, "work"), answer), x.Refusal, r, x.ours())
	sure := top.Likelihood >= audit.Certain || x.ours() && top.Likelihood == audit.Likely && top.Reason == audit.NoWork
	f.Severity = infoIf(mayBeHarmless && sure && top.Reason.Severity() == finding.Info)
	return f
}

// WorkRequestZero is a refusal that may have no reason because only GPU work was asked for.
var WorkRequestZero = Table.Add(rule{
	Code: "work-request-zero", Topic: finding.Requests, Severity: finding.Info,
	Meaning: "A refused request for GPU work had `work_req_seconds` 0. A log can show it",
	Check: func(d *diagnose.Diagnosis, to report) {
		eachShortage(d, to, byResource, func(x reply, report report) {
			if x.unexplained() && x.WorkSecondsZero && x.Said(wire.TopicDriverAdvice) == "" && (x.Refusal[0].Likelihood < audit.Certain || x.Refusal[0].Reason == audit.OldServer) {
				report(finding.Finding{
					Subject: ofResource(x.refusedResource()),
					Message: "Only GPU work was asked for, so the stock client sent a work_req_seconds of 0. A current server then keeps its reasons to itself, and an old one sees no request at all.",
					Fix:     "Allow CPU work for this project for one request, and press Update: the reply then has the reason, or the work. `fetchagent run` always sets the field.",
				})
			}
		})
	},
})

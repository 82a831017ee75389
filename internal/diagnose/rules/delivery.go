package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/text/output"
	"github.com/fetchagent/fetchagent/internal/text/words"
)

// These rules find replies that bring something other than what was asked for.

// TaskDamaged is a task that cannot be run.
var TaskDamaged = Table.Add(rule{
	Code: "task-damaged", Topic: finding.Tasks, Severity: finding.Error,
	Meaning: "A task has no workunit, absurd numbers, or a file name that leaves its directory",
	Check: func(d *diagnose.Diagnosis, to report) {
		eachExchange(d, to, func(x *audit.Result, report report) {
			for _, t := range x.Tasks {
				if t.Damage != nil {
					report(finding.Finding{
						Tasks: []string{t.Result.Name}, Message: fmt.Sprintf("Task %s cannot be run: %v.", t.Result.Name, t.Damage),
						Fix: either(x.Ours, "Nothing to do: it is reported to the project as an error, so that it is not sent again. If more come, tell the project.",
							"Tell the project. The stock client drops such a task without reporting it, so it may be resent for ever."),
					})
				}
			}
		})
	},
})

var _ = Table.Add(rule{
	Code: "task-repeated", Topic: finding.Tasks, Severity: finding.Warning,
	Meaning: "The reply holds a task twice",
	Check: func(d *diagnose.Diagnosis, to report) {
		eachExchange(d, to, func(x *audit.Result, report report) {
			var repeated []string
			for _, t := range x.Tasks {
				if t.Repeated {
					repeated = append(repeated, t.Result.Name)
				}
			}
			if repeated != nil {
				report(finding.Finding{
					Tasks: repeated, Message: fmt.Sprintf("The reply holds %s more than once: %s.", words.Count(len(repeated), "task"), names(repeated)),
					Fix: "Nothing to do: each is kept once. If it goes on, tell the project.",
				})
			}
		})
	},
})

var _ = Table.Add(rule{
	Code: "host-record-reset", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "The server wrote off the host's tasks, or made a second host",
	Check:   func(d *diagnose.Diagnosis, report report) { eachExchange(d, report, hostReset) },
})

// hostReset notices the only sign that a server gives of having lost track of a host.
func hostReset(x *audit.Result, report report) {
	sent, got := x.Request.HostID, x.Reply.HostID
	f := finding.Finding{Fix: "Do not restore a data directory from a backup or copy it to another computer. Duplicate hosts can be merged on the project's site."}
	if x.Agrees() {
		f.Tasks = x.Model.Abandoned
	}
	switch listed := x.Request.Held != nil && len(x.Request.Held.Tasks) > 0; {
	case got == 0 || f.Tasks == nil && (sent == 0 || got == sent && listed):
		return
	case sent == 0:
		f.Message = fmt.Sprintf("The request had no host id. The server took it for host %d attaching anew.", got)
	case got != sent:
		f.Message = fmt.Sprintf("The server did not accept host id %d, as happens when rpc_seqno has gone back, and now knows this computer as host %d.", sent, got)
	default:
		f.Message = fmt.Sprintf("The server looked for host %d anew, as it does when rpc_seqno has gone back, and wrote off any tasks in progress.", sent)
	}
	if len(f.Tasks) > 0 {
		f.Message += " Written off: " + names(f.Tasks) + "."
	}
	report(f)
}

// UnrequestedResource is work for a resource that asked for none.
var UnrequestedResource = Table.Add(rule{
	Code: "unrequested-resource", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "Tasks came for a resource that was asked for 0 seconds, while another was asked for more. A log can show it",
	Check:   func(d *diagnose.Diagnosis, report report) { eachReply(d, report, byResource, unrequested) },
})

func unrequested(x reply, report report) {
	for _, f := range x.Flows {
		if !f.Served() || f.Asked.Seconds > 0 || demands(x.Flows) == "" {
			continue
		}
		why := "Older servers resend lost tasks to the fastest resource, whatever was asked for."
		if f.Asked.Instances > 0 {
			why = fmt.Sprintf("It reported %s idle, which the server counts as asking.", words.Decimal(f.Asked.Instances, 2))
		}
		report(finding.Finding{
			Subject: ofResource(f.Resource), Tasks: x.Names[f.Resource],
			Message: fmt.Sprintf("%s asked for 0 s and got %s; the request was for %s. %s", words.Resource(f.Resource), f.Got(), demands(x.Flows), why),
			Fix: "Let the tasks run if that device has time for them, and otherwise abort them. To stop it for good, switch " +
				words.Resource(f.Resource) + " off in your preferences on the project's site.",
		})
	}
}

// demands words what was asked for: "64 s of CPU work and 63 min of AMD work".
func demands(flows []audit.Flow) string {
	asking := slices.DeleteFunc(slices.Clone(flows), func(f audit.Flow) bool { return f.Asked.Seconds <= 0 })
	return words.And(output.List(asking, func(f audit.Flow) string {
		return words.Span(f.Asked.Seconds) + " of " + words.Resource(f.Resource) + " work"
	}))
}

// LostExpired is a lost task that the server did not resend.
var LostExpired = Table.Add(rule{
	Code: "lost-task-expired", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "The server expired a lost task instead of resending it. A log can show it",
	Check:   func(d *diagnose.Diagnosis, report report) { eachReply(d, report, byResource, expired) },
})

const expiryPrefix = "Didn't resend lost "

func expired(x reply, report report) {
	var tasks []string
	for _, m := range x.Messages {
		if rest, ok := strings.CutPrefix(m, expiryPrefix); ok {
			_, name, _ := strings.Cut(rest, " ") // "task", or "result" from old servers
			tasks = append(tasks, strings.TrimSuffix(strings.TrimSpace(name), " (expired)"))
		}
	}
	if tasks == nil {
		return
	}
	why := "It does so when a task is too near its deadline, or has no version for a resource that is still asking"
	if len(x.Expiries) > 0 {
		why = "Cause: " + strings.Join(slices.Compact(output.List(x.Expiries, func(test selection.Failure) string {
			if test.Check == selection.CheckAsked || test.Check == selection.CheckHasVersion {
				return "they have no version for a resource that was still asking when their turn came"
			}
			return test.Text()
		})), "; ")
	}
	if asked := demands(x.Flows); asked != "" {
		why += "; this request was for " + asked
	}
	report(finding.Finding{
		Tasks: tasks, Message: fmt.Sprintf("The server expired %s instead of resending: %s. %s.", words.Count(len(tasks), "lost task"), names(tasks), why),
		Fix: "These go to other hosts, at no cost but time. " + either(x.ours(), "If replies are often lost, check the connection.",
			"After a request that timed out, let the next ask for the same resource alone (suspend the GPU for CPU tasks), as `fetchagent run` does."),
	})
}

var _ = Table.Add(rule{
	Code: "lost-task-moved", Topic: finding.Requests, Severity: finding.Warning,
	Meaning: "A lost task came back for another resource. Needs the earlier exchange, the project or a log",
	Check:   func(d *diagnose.Diagnosis, report report) { eachReply(d, report, byResource, moved) },
})

func moved(x reply, report report) {
	for left := slices.Sorted(maps.Keys(x.Moved)); len(left) > 0; {
		move := x.Moved[left[0]]
		tasks := slices.DeleteFunc(slices.Clone(left), func(name string) bool { return x.Moved[name] != move })
		left = slices.DeleteFunc(left, func(name string) bool { return x.Moved[name] == move })
		report(finding.Finding{
			Subject: ofResource(move[1]), Tasks: tasks,
			Message: fmt.Sprintf("%s first sent for %s came back for %s: %s. A resend forgets the first version, and takes the fastest on offer.",
				words.Count(len(tasks), "lost task"), words.Resource(move[0]), words.Resource(move[1]), names(tasks)),
			Fix: "Let them run, unless the project keeps such tasks off that device. " + either(x.ours(), "Abort them if they run badly there.",
				"After a request that timed out, let the next ask for "+words.Resource(move[0])+" work alone, as `fetchagent run` does."),
		})
	}
}

package rules

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/diagnose"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/internal/sys/activity"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Standing returns the state of one of the client's cards, or with nil of its CPU, and all that keeps
// it from work. Each fix is that of the finding which tells of the cause, so it needs a whole diagnosis.
func Standing(d *diagnose.Diagnosis, c *diagnose.Card, work *diagnose.Work) activity.Standing {
	s := activity.Standing{State: activity.Idle, Causes: []activity.Cause{}}
	halt := d.Computing
	if c != nil && halt.Reason == 0 {
		halt = d.GPUs
	}
	switch {
	case c != nil && c.Unused != "":
		s.State = activity.Unused
		s.Add(activity.Cause{Code: string(c.Unused), Why: c.Unused.Words(), Fix: fixForCard(d, c)})
	case c != nil && c.State == diagnose.StateFailing:
		s.State = activity.Failing
		s.Add(ofUses(d, c)...)
	case d.Stopped():
		s.Add(activity.Cause{Code: string(diagnose.Stopped), Why: diagnose.Stopped.Words(), Fix: startFix})
	case d.Live == nil:
		s.State = activity.Unknown
		s.Add(silence(d))
	case len(work.Running) > 0:
		s.State = activity.Working
		if load := d.CPULoad(); c == nil && load.Wanted-load.Busy >= 1 {
			s.SpareCPUs = int(load.Wanted - load.Busy)
			s.Add(ofCPU(d, load.Projects, false)...)
		}
	case len(d.Dir.Projects) == 0:
		s.Add(activity.Cause{Code: "no-projects", Why: "the client is attached to no project", Fix: addProjectFix})
	case halt.Reason != 0:
		f := halted(d, halt, "the client has suspended it, because %s")
		s.State = activity.Paused
		s.Add(activity.Cause{Code: string(diagnose.Paused), Why: f.Message, Fix: f.Fix})
	case c == nil:
		s.Add(ofCPU(d, d.Dir.Projects, true)...)
	default:
		s.Add(ofUses(d, c)...)
	}
	return s
}

// silence says why the client has not told what runs.
func silence(d *diagnose.Diagnosis) activity.Cause {
	c := activity.Cause{Code: "no-answer", Why: "no client runs in this directory, which seems to be a copy", Fix: "Name the running client's directory with --boinc-dir, or its port with --gui-rpc-port."}
	if i := slices.IndexFunc(d.Gaps, func(err error) bool { return errors.Is(err, diagnose.ErrCannotAsk) }); i >= 0 {
		c.Why, c.Fix = d.Gaps[i].Error(), unreadFix(d.Gaps[i])
	}
	return c
}

func fixOf(d *diagnose.Diagnosis, concerns func(finding.Finding) bool) string {
	if i := slices.IndexFunc(d.Findings, func(f finding.Finding) bool { return f.Fix != "" && concerns(f) }); i >= 0 {
		return d.Findings[i].Fix
	}
	return ""
}

func fixForCard(d *diagnose.Diagnosis, c *diagnose.Card) string {
	return cmp.Or(
		fixOf(d, func(f finding.Finding) bool { return f.Subject.Device == c.ID }),
		fixOf(d, func(f finding.Finding) bool { return f.Code == unused && f.Subject.Device == "" }),
		"Restart the client, and then see `fetchagent doctor`.")
}

func ofUses(d *diagnose.Diagnosis, c *diagnose.Card) (all []activity.Cause) {
	for _, u := range c.Uses {
		if u.State != c.State {
			continue
		}
		cause := caseOf(d, u.Project, c.Resource(), u.Reason, d.Why(c, u))
		if u.State == diagnose.StateFailing {
			cause.Fix = cmp.Or(fixOf(d, func(f finding.Finding) bool { return f.Cause == string(u.Reason) && f.Subject.Project == u.Project.URL }), fixForCard(d, c))
		}
		all = append(all, cause)
	}
	return all
}

func ofCPU(d *diagnose.Diagnosis, projects []*stock.Project, empty bool) (all []activity.Cause) {
	for _, p := range projects {
		reason, why := d.WhyNoCPUWork(p)
		held := func(state stock.TaskState) bool {
			return slices.ContainsFunc(p.Tasks, func(t stock.Task) bool { u := t.Usage(); return t.State == state && !t.Suspended && u.GPUs() == 0 })
		}
		switch {
		case !empty || p.Suspended:
		case held(stock.Downloaded):
			reason, why = diagnose.Waiting, "its tasks are held and not started, as when memory is short or tasks on cards take the CPUs"
		case held(stock.Downloading):
			reason, why = diagnose.Downloading, diagnose.Downloading.Words()
		case slices.Contains(slices.Concat(p.Forbidden, p.ForbiddenByManager), wire.CPU):
			reason, why = diagnose.Forbidden, "your preferences for the project rule out CPU work"
		case slices.Contains(p.NoApps, wire.CPU):
			reason, why = diagnose.NoApps, "the project has no app for the CPU"
		}
		all = append(all, caseOf(d, p, wire.CPU, reason, why))
	}
	return all
}

// caseOf adds to a lack of tasks what the project last answered, for which the client only backs off.
func caseOf(d *diagnose.Diagnosis, p *stock.Project, r wire.Resource, reason diagnose.Reason, why string) activity.Cause {
	c := activity.Cause{Code: string(reason), Why: p.Title() + ": " + why, Fix: cmp.Or(idleCure(reason, p), otherCures[reason], "Attach a project that has work for it.")}
	answers := []finding.Code{Refused, UnexplainedRefusal, VagueRefusal, Starved, SharedLimit, requestFailed, certificateRejected}
	if i := slices.IndexFunc(d.Findings, func(f finding.Finding) bool {
		// A guess that is not worth a warning is no cause.
		return slices.Contains(answers, f.Code) && (f.Code == Refused || f.Severity != finding.Info) && f.Subject.Project == p.URL && cmp.Or(f.Subject.Resource, string(r)) == string(r)
	}); i >= 0 && reason == diagnose.NoTasks && !p.NoNewWork {
		f := d.Findings[i]
		c.Why, c.Fix = c.Why+". "+strings.TrimSuffix(f.Message, "."), f.Fix
	}
	return c
}

// otherCures are for the reasons that the volunteer may well want, and so that no finding presses.
var otherCures = map[diagnose.Reason]string{
	diagnose.Excluded:  "`fetchagent config include` takes the exclusion back.",
	diagnose.Forbidden: "Allow it in your preferences on the project's site, then update the project.",
}

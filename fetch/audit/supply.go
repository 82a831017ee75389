package audit

import (
	"maps"
	"slices"
	"strings"

	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// check compares what came with what was asked for.
func (o *outline) check() []Finding {
	findings := slices.Concat(o.unrequested(), o.lost(), o.starved(), o.refusal())
	for i := range findings {
		findings[i].Flows = o.flows
	}
	return findings
}

func (o *outline) unrequested() (findings []Finding) {
	if !slices.ContainsFunc(o.flows, func(f Flow) bool { return f.Asked.Seconds > 0 }) {
		return nil
	}
	for _, f := range o.flows {
		if f.served() && f.Asked.Seconds <= 0 {
			findings = append(findings, Finding{Code: UnrequestedResource, Severity: finding.Warning, Resource: f.Resource, Tasks: o.names[f.Resource]})
		}
	}
	return findings
}

func (o *outline) lost() (findings []Finding) {
	var expired []string
	for _, m := range o.messages {
		if rest, ok := strings.CutPrefix(m, "Didn't resend lost "); ok {
			_, name, _ := strings.Cut(rest, " ") // "task", or "result" from old servers
			expired = append(expired, strings.TrimSuffix(strings.TrimSpace(name), " (expired)"))
		}
	}
	if expired != nil {
		findings = append(findings, Finding{Code: LostExpired, Severity: finding.Warning, Tasks: expired})
	}
	for _, name := range slices.Sorted(maps.Keys(o.moved)) {
		from, to := o.moved[name][0], o.moved[name][1]
		i := slices.IndexFunc(findings, func(f Finding) bool { return f.From == from && f.Resource == to })
		if i < 0 {
			i, findings = len(findings), append(findings, Finding{Code: LostMoved, Severity: finding.Warning, From: from, Resource: to})
		}
		findings[i].Tasks = append(findings[i].Tasks, name)
	}
	return findings
}

// resent reports whether the reply is a resend, beside which a server sends nothing new.
func (o *outline) resent() bool {
	return slices.ContainsFunc(o.messages, func(m string) bool { return strings.HasPrefix(m, "Resent lost ") })
}

func (o *outline) starved() (findings []Finding) {
	if o.resent() {
		return nil
	}
	for _, f := range o.flows {
		if !o.isStarved(f) || o.noApp[f.Resource] || o.switchedOff[f.Resource] {
			continue
		}
		found := Finding{Code: Starved, Severity: finding.Info, Resource: f.Resource, Causes: o.starvationCauses(f.Resource)}
		switch top := found.Causes[0]; {
		case top.Reason == SharedCap:
			found.Code, found.Severity, found.Actual = SharedLimit, finding.Warning, top.Number
		case top.Likelihood >= Certain && top.Reason != NoWork:
			found.Severity = top.Reason.severity()
		// We ask for every card, also where a project has never had work that suits it.
		case f.Asked.Instances > 0 && (!o.ours || o.served[f.Resource]):
			found.Severity = finding.Warning
		}
		findings = append(findings, found)
	}
	return findings
}

// isStarved reports whether a resource got nothing while another got work, or
// under a tenth of another's tasks and of its own request.
func (o *outline) isStarved(f Flow) bool {
	return f.Asked.Seconds > 0 && slices.ContainsFunc(o.flows, func(other Flow) bool {
		return other.served() && (!f.served() || f.Tasks > 0 && 10*f.Tasks <= other.Tasks && 10*f.Seconds < f.Asked.Seconds)
	})
}

func (o *outline) refusal() []Finding {
	if o.tasks > 0 {
		return nil
	}
	stated := statedCauses(o.messages)
	// A bad key or a stopped project matters to a request that only reports, too.
	if !o.wantsWork && !slices.ContainsFunc(stated, func(c Cause) bool { return c.Reason.severity() == finding.Error || c.Reason == Down }) {
		return nil
	}
	// Servers add that a resource is switched off whether or not it was asked for.
	stated = slices.DeleteFunc(stated, func(c Cause) bool { return c.Reason == SwitchedOff && !o.wants(c.Resource) })
	f := Finding{Code: Refused, Causes: stated}
	if len(o.wanted) == 1 {
		f.Resource = o.wanted[0]
	}
	if len(stated) > 0 {
		f.Severity = stated[0].Reason.severity()
		return []Finding{f}
	}
	f.Code, f.Severity, f.Causes = UnexplainedRefusal, finding.Warning, o.refusalCauses()
	if len(o.messages) > 0 {
		f.Code, f.Text = VagueRefusal, strings.Join(o.messages, "; ")
	}
	if top := f.Causes[0]; top.Likelihood >= Certain && top.Reason.severity() == finding.Info && (o.ours || f.Code == VagueRefusal) {
		f.Severity = finding.Info
	}
	if o.workSecondsZero {
		return []Finding{f, {Code: WorkRequestZero, Severity: finding.Info, Resource: f.Resource}}
	}
	return []Finding{f}
}

func (o *outline) wants(r wire.Resource) bool {
	return len(o.wanted) == 0 || slices.Contains(o.wanted, r)
}

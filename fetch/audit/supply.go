package audit

import (
	"cmp"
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

const expiryPrefix = "Didn't resend lost "

func (o *outline) lost() (findings []Finding) {
	var expired []string
	for _, m := range o.messages {
		if rest, ok := strings.CutPrefix(m, expiryPrefix); ok {
			_, name, _ := strings.Cut(rest, " ") // "task", or "result" from old servers
			expired = append(expired, strings.TrimSuffix(strings.TrimSpace(name), " (expired)"))
		}
	}
	if expired != nil {
		findings = append(findings, Finding{Code: LostExpired, Severity: finding.Warning, Tasks: expired, Tests: o.expiries})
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
		// A device that no version suits was passed over, not starved. We ask for every card, suited or not.
		case top.Reason == Unsuited, top.Reason == Software, o.ours && !o.served[f.Resource] && top.Likelihood < Certain:
		case top.Likelihood >= Certain:
			found.Severity = top.Reason.severity()
		// A guess is worth a warning only if a device stands idle that the project could have served.
		case top.Reason == Taken && f.Asked.Instances >= 0.5 && (f.Resource == wire.CPU || o.served[f.Resource]):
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
		f.Severity, f.Causes = stated[0].Reason.severity(), o.withModel(stated)
		return []Finding{f}
	}
	f.Code, f.Severity, f.Causes = UnexplainedRefusal, finding.Warning, o.refusalCauses()
	if len(o.messages) > 0 {
		said := slices.DeleteFunc(slices.Clone(o.messages), func(m string) bool { return strings.HasPrefix(m, expiryPrefix) })
		f.Code, f.Text = VagueRefusal, strings.Join(slices.Compact(said), "; ")
	}
	if top := f.Causes[0]; top.Likelihood >= Certain && top.Reason.severity() == finding.Info && (o.ours || f.Code == VagueRefusal) {
		f.Severity = finding.Info
	}
	if o.workSecondsZero && (f.Causes[0].Likelihood < Certain || f.Causes[0].Reason == OldServer) {
		return []Finding{f, {Code: WorkRequestZero, Severity: finding.Info, Resource: f.Resource}}
	}
	return []Finding{f}
}

// withModel adds to the server's reasons, which need not cover every resource
// and seldom have numbers, what the model knows beyond them.
func (o *outline) withModel(stated []Cause) []Cause {
	all := slices.Clone(stated)
	for _, r := range o.wanted {
		for _, c := range o.modelled[r] {
			switch i := slices.IndexFunc(stated, func(s Cause) bool { return s.Reason == c.Reason && cmp.Or(s.Resource, r) == r }); {
			case i < 0:
				all = append(all, c)
			case slices.Contains([]Reason{Quota, Limit, Deadline, Driver, Unsuited}, c.Reason):
				all[i].Tests = c.Tests
			}
		}
	}
	return all
}

func (o *outline) wants(r wire.Resource) bool {
	return len(o.wanted) == 0 || slices.Contains(o.wanted, r)
}

package diagnose

import (
	"slices"
	"time"

	"github.com/fetchagent/fetchagent/fetch/audit"
	"github.com/fetchagent/fetchagent/finding"
	"github.com/fetchagent/fetchagent/internal/boinc/eventlog"
	"github.com/fetchagent/fetchagent/internal/boinc/guirpc"
	"github.com/fetchagent/fetchagent/internal/stock"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// checkCards says of each card that does no work what keeps it from it: the
// widest cause first, and nothing that follows from one.
func (x *examiner) checkCards() {
	halted := x.checkClient()
	if x.config.NoGPUs {
		x.add(Finding{Code: Unused, Severity: finding.Warning, Reason: NoGPUs})
		return
	}
	x.checkStranded()
	for _, c := range x.Cards {
		all := func(reasons ...Reason) bool {
			return len(c.Uses) > 0 && !slices.ContainsFunc(c.Uses, func(u Use) bool { return !slices.Contains(reasons, u.Reason) })
		}
		f := Finding{Code: Unused, Severity: finding.Warning, Card: c, Reason: c.Unused}
		switch {
		case x.found(func(f Finding) bool { return f.Card == c }, Missed, Unusable, RestartNeeded, Doubled, Gone):
			continue
		case c.Unused == Lesser:
			f.Remedy, f.Unknown = x.enabling(c)
		case c.Unused != "":
		case all(Excluded, Forbidden, NoApps) && !all(NoApps):
			if f.Reason = Excluded; all(Forbidden, NoApps) {
				f.Reason = Forbidden
			}
		case c.State == StateIdle && !halted:
			f.Code = Idle
		default:
			x.checkDescription(c)
			continue
		}
		x.add(f)
	}
}

// checkClient reports whether something keeps every card from working.
func (x *examiner) checkClient() bool {
	switch why := x.suspension(); {
	case x.stopped():
		x.add(Finding{Code: NotRunning, Severity: finding.Warning})
	case len(x.Dir.Projects) == 0:
		x.add(Finding{Code: NoProjects, Severity: finding.Warning})
	case why != 0 && len(x.Cards) > 0:
		f := Finding{Code: Suspended, Severity: finding.Warning, Suspension: why}
		if why == guirpc.Benchmarks || why == guirpc.StartDelay {
			f.Severity = finding.Info
		}
		x.add(f)
	default:
		return false
	}
	return true
}

// checkStranded finds tasks that no card in use may run.
func (x *examiner) checkStranded() {
	for _, a := range x.apps {
		missed := x.found(func(f Finding) bool { return f.Card.Resource() == a.resource }, Missed, Unusable)
		if len(a.tasks) > 0 && len(x.allowed(a)) == 0 && !missed && slices.Contains(new(wire.GPUs())[:], a.resource) {
			f := Finding{Code: GPUMissing, Severity: finding.Error, Project: a.project, App: a.name, Resource: a.resource, Count: len(a.tasks)}
			if len(x.cardsOf(a.resource)) > 0 {
				f.Reason = Excluded
			}
			x.add(f)
		}
	}
}

// checkDescription finds a working card that projects take for a better one.
func (x *examiner) checkDescription(c *Card) {
	short := x.shortfalls(c)
	if short == nil || x.found(func(f Finding) bool { return f.Card == c }, Unfit, FailsOnCard, Overcommitted) {
		return
	}
	f := audit.Finding{Code: audit.Overstated, Severity: finding.Info, Resource: c.Resource(), Card: c.Device, Shortfalls: short, Text: x.Dir.Coprocs.Of(c.Resource()).Name}
	if slices.ContainsFunc(c.Uses, func(u Use) bool { return u.App != "" && u.Reason != Excluded && u.Need == 0 && u.Finished == u.Failed }) {
		f.Severity = finding.Warning
	}
	x.add(Finding{Code: f.Code, Severity: f.Severity, Card: c, Audit: &f})
}

// Host returns the cards that the client uses, as well as they are known.
func (d *Diagnosis) Host() *probe.Host {
	var host probe.Host
	for _, c := range d.Cards {
		if c.Unused == "" {
			host.Devices = append(host.Devices, *c.Device)
		}
	}
	if host.Devices == nil {
		return nil
	}
	return &host
}

// checkExchanges audits each project's last exchange.
func (x *examiner) checkExchanges() {
	lastFailure := map[*stock.Project]string{}
	for _, logged := range eventlog.Parse(x.Log, time.Local).Exchanges() {
		if logged.Answered || logged.Failure != "" {
			lastFailure[x.projectNamed(logged.Project)] = logged.Failure
		}
	}
	for _, p := range x.Dir.Projects {
		var found []audit.Finding
		if exchange := x.Exchanges[p.URL]; lastFailure[p] != "" {
			found = []audit.Finding{{Code: audit.RequestFailed, Severity: finding.Warning, Text: lastFailure[p]}}
		} else if exchange != nil && exchange.Paired {
			found = audit.Check(audit.Exchange{Request: exchange.Request, Reply: exchange.Reply, Host: x.Host()}).Findings
		}
		for _, f := range found {
			if x.weigh(p, &f) {
				x.add(Finding{Code: f.Code, Severity: f.Severity, Project: p, Audit: &f})
			}
		}
	}
}

// weigh sets an audit's finding against the rest, and reports whether it adds anything.
func (x *examiner) weigh(p *stock.Project, f *audit.Finding) bool {
	switch f.Code {
	case audit.Overstated:
		return false // judged above, with the exclusions in hand
	case audit.TaskUnfit, audit.MemoryTight:
		return f.Card == nil && len(x.cardsOf(f.Resource)) == 0 && len(x.Cards) == 0
	case audit.UnexplainedRefusal, audit.VagueRefusal, audit.Refused, audit.WorkRequestZero, audit.Starved, audit.SharedLimit:
		// Failures cut the daily quota, so a refusal follows from them.
		if x.found(func(other Finding) bool { return other.Project == p && other.Severity == finding.Error }, Unfit, Overcommitted, FailsOnCard, Failing) {
			return false
		}
		if slices.ContainsFunc(p.Tasks, func(t stock.Task) bool { return !t.Computed() }) && !x.found(func(Finding) bool { return true }, Idle) {
			f.Severity = finding.Info
		}
	}
	return true
}

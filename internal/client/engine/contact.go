package engine

import (
	"math"
	"slices"

	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/state"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// reportTime returns when a task that is done should be reported. Results wait
// up to an hour, so that one request carries many.
func (e *Engine) reportTime(t *Task, now float64) float64 {
	p := t.project
	if e.cfg.UntilIdle || t.ReportAtOnce || !t.Started || p.Detaching || p.DetachWhenDone ||
		e.cfg.Client.ReportResultsImmediately || p.setup.Apps.ReportResultsImmediately || p.setup.Apps.App(t.Version.App).ReportResultsImmediately {
		return now
	}
	return min(t.End.At+hour, t.Deadline-day)
}

// due returns when a project is to be contacted even if no work is wanted.
func (p *Project) due() float64 {
	if p.abandoned {
		return never
	}
	at := p.reportAt
	if p.ContactBy > 0 && !p.Paused && !p.Ended {
		at = min(at, p.ContactBy)
	}
	return max(at, p.NextRequest())
}

// startCall begins the most pressing request, if any, and otherwise returns when to look again.
func (e *Engine) startCall(now float64) float64 {
	if e.call != nil {
		return never
	}
	next := never
	var call *Call
	for _, p := range e.projects {
		if at := p.due(); at > now {
			next = min(next, at)
		} else if call == nil {
			_, d := e.Plan(p, fetch.Reporting, now)
			call = e.Begin(&d.Requests[0], now)
		}
	}
	if call == nil && now >= e.planAt && len(e.projects) > 0 {
		_, d := e.Plan(nil, fetch.Named, now)
		e.planAt, e.planKeepsUntil = d.Next, now+e.shelfLife(&d)
		e.lastPlan = LastPlan{e.basis(), d}
		e.delayed = slices.ContainsFunc(d.Asks, e.worthWaitingFor)
		if len(d.Requests) > 0 {
			call = e.Begin(&d.Requests[0], now)
		}
	}
	switch {
	case call != nil:
		e.actions = append(e.actions, Action{Kind: Contact, Project: call.Project, Call: call})
		return never
	case len(e.projects) == 0:
		return never
	}
	return min(next, e.planAt)
}

// LastPlan is a decision of work fetch, with the snapshot that its indexes refer to, less the tasks.
type LastPlan struct {
	Snapshot fetch.Snapshot
	Decision fetch.Decision
}

// LastPlan returns what the engine last decided by itself, to read only.
func (e *Engine) LastPlan() *LastPlan { return &e.lastPlan }

// Foresee brings [Engine.LastPlan] up to date, for a driver that does not call [Engine.Step].
func (e *Engine) Foresee(now float64) {
	if len(e.projects) > 0 {
		_, d := e.Plan(nil, fetch.Named, now)
		e.lastPlan = LastPlan{e.basis(), d}
	}
}

// basis keeps the snapshot of the plan just made, which the next one overwrites.
func (e *Engine) basis() fetch.Snapshot {
	s := e.snapshot
	s.Projects, s.Tasks = slices.Clone(s.Projects), nil
	return s
}

// An UntilIdle run that holds no task gives up on a project after so many
// failures in a row, or when told to wait longer than projects ask between requests.
const (
	patientFailures = 4
	patientSeconds  = 30 * minute
)

// worthWaitingFor reports whether only a wait stands between an ask and a request that may bring work.
func (e *Engine) worthWaitingFor(a fetch.Ask) bool {
	p := e.projects[a.Project]
	waits := a.Reason.Code == fetch.RequestDelay || a.Reason.Code == fetch.Unreachable
	return waits && p.History.Failures < patientFailures && a.Reason.Until-e.snapshot.Now < patientSeconds &&
		!slices.Contains(p.passed, e.wayOf(a))
}

// Idle reports, after a [Engine.Step], that no task is held and none can be expected.
func (e *Engine) Idle() bool {
	return len(e.tasks) == 0 && e.call == nil && !e.delayed && !e.limits.Computing.Passing() && !e.limits.Network.Passing()
}

// Pass keeps the ways in which a call asked for work from being asked again,
// until a task for the same resource is done, or [Engine.ClearPasses].
func (e *Engine) Pass(c *Call) { c.Project.passed = append(c.Project.passed, c.asked...) }

// liftPass undoes [Engine.Pass] for the resource of a task that is done:
// under a limit on tasks in progress, its report makes room for another.
func (t *Task) liftPass() {
	if t.Stage == state.Done && t.End.State == wire.Uploaded && !t.Carrier {
		t.project.passed = slices.DeleteFunc(t.project.passed, func(w way) bool { return w.resource == t.Usage.Resource })
	}
}

// PassProject is [Engine.Pass] for every way of asking a project.
func (e *Engine) PassProject(p *Project) {
	for _, r := range wire.Resources() {
		p.passed = append(p.passed, way{resource: r})
	}
}

// ClearPasses undoes [Engine.Pass].
func (e *Engine) ClearPasses() {
	for _, p := range e.projects {
		p.passed = nil
	}
	e.planAt = 0
}

// CallFailure is a request that got no usable reply.
type CallFailure struct {
	// Delivered means that the server may have acted on it.
	Delivered  bool
	RetryAfter float64 // seconds that the server asked for
	// Ours means that the project is not at fault, and so is not backed off.
	Ours bool
}

// Failed answers [Contact].
func (e *Engine) Failed(c *Call, f CallFailure, now float64) {
	p := c.Project
	e.endCall(c, now)
	if !f.Delivered {
		p.History, p.NotBefore = p.History.NotSent(&c.Plan), c.waitBefore
	}
	if !f.Ours {
		e.backOff(p, now)
	}
	if f.RetryAfter > 0 {
		p.NotBefore = max(p.NotBefore, now+f.RetryAfter)
	}
}

func (e *Engine) backOff(p *Project, now float64) {
	p.History = p.History.Failed(e.cfg.Policy, now, e.cfg.Random())
	e.shortenBackoff(p, now)
}

// shortenBackoff leaves an UntilIdle run only enough of our own wait that it does not spin.
func (e *Engine) shortenBackoff(p *Project, now float64) {
	if e.cfg.UntilIdle {
		p.History.RetryAt = min(p.History.RetryAt, now+math.Ldexp(0.25, min(p.History.Failures, 20)))
	}
}

func (e *Engine) endCall(c *Call, now float64) {
	if e.call = nil; c.Plan.WantsWork() {
		e.planAt = now
	}
	e.planSoon(now)
	e.saveProject(c.Project)
}

// rescheduleReport finds when the tasks that are still to be reported are due.
func (e *Engine) rescheduleReport(p *Project, now float64) {
	p.reportAt = never
	if len(p.Trickles) > 0 || p.askedTheTime {
		p.reportAt = now
	}
	for _, t := range e.tasks {
		if t.project == p && t.reportable() {
			p.reportAt = min(p.reportAt, e.reportTime(t, now))
		}
	}
}

func (t *Task) reportable() bool { return t.Stage == state.Done }
